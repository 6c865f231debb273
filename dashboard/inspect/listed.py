"""Spectra that the user named one by one: a list, a search, or more like this."""

import pandas as pd

from fiberscope.dashboard.inspect.kept_orders import kept
from fiberscope.dashboard.inspect.options import Options
from fiberscope.errors import InputError
from fiberscope.io.target_lists import parse_targets
from fiberscope.labels.blinding import Blinding
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists, find_targets

_PLACES = ["UMAP_X", "UMAP_Y"]
_NAMED = 200  # missing entries


def rows(workspace: Workspace, options: Options, blinding: Blinding) -> pd.DataFrame:
    """Their `KEY` columns in the order given and, for a list, their places on its own map."""
    if "like" in options:
        return kept(workspace, options["like"], blinding)
    if "list" not in options:
        if (found := find_targets(workspace, options["search"])).empty:
            raise InputError(f"No scanned spectrum matches {options['search'][:100]}")
        return found
    keys, name = Lists(workspace).rows(options["list"])[KEY], Lists.map_name(options["list"])
    if name not in workspace.maps():  # a place on its batch's map would mean nothing here
        return keys.assign(**dict.fromkeys(_PLACES, float("nan")))
    return keys.merge(workspace.map(name)[KEY + _PLACES], "left", on=KEY)


def missing(workspace: Workspace, options: Options) -> str:
    """A sentence that names the entries without a spectrum; empty if there are none."""
    if "like" in options:
        return ""
    lists, state = Lists(workspace), "not found"
    if "list" in options:
        entries = lists.missing(options["list"])["ENTRY"].tolist()
        state += "" if lists.is_searched(options["list"]) else " so far"
    else:
        typed = parse_targets(options["search"], "The search").table["TARGETID"].dropna()
        found = find_targets(workspace, options["search"])["TARGETID"]
        entries = typed[~typed.isin(found)].astype(str).tolist()
    more = ", …" * (len(entries) > _NAMED)
    return f"{len(entries):,} {state}: {', '.join(entries[:_NAMED])}{more}" if entries else ""
