"""One queue and one map for spectra that fall into many small batches, as SDSS's do by plate."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.io import desi
from fiberscope.io.batches import files_under, reader_of
from fiberscope.io.target_lists import MAX_ENTRIES
from fiberscope.scanning.progress import announcing
from fiberscope.scanning.scanner import Scanner
from fiberscope.scanning.settings import Settings
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists

_FIRST_FILES = 10
_SMALL_BATCH = 20  # spectra: too few for a map of their own
_SMALL_SCAN = 5000  # spectra: a tile's worth


def first_view(scanner: Scanner, paths: list[Path]) -> dict[str, str]:
    """`Scanner.preview`; but of several small batches, as a list for `gather` to complete."""
    view = scanner.preview(paths)
    workspace = scanner.workspace
    if "list" in view or len(workspace.result(view["production"], view["batch"])) >= _SMALL_BATCH:
        return view
    batches = scanner.search(list(islice(files_under(paths), _FIRST_FILES))).batches
    if len(batches) < 2 or all(reader_of(batch.files[0]) is desi for batch in batches):
        return view  # a production may begin with a small file
    for batch in batches:
        with suppress(InputError):  # the scan will report it
            scanner.preview(list(batch.files))
    keys = _keys(workspace, pd.DataFrame([batch[:2] for batch in batches], columns=KEY[:2]))
    lists, first = Lists(workspace), paths[0].resolve().name
    name = lists.fitted(f"{first}/" if len(paths) == 1 else _and_more(first, len(paths)))
    if name not in lists.names() or len(keys.merge(lists.rows(name))) < len(keys):
        lists.save_keys(name, keys)
    return {"list": name}


def view_of(workspace: Workspace, batches: pd.DataFrame) -> dict[str, str]:
    """The URL options that show what a scan found: all of it, unless that is much."""
    batches = batches.merge(workspace.batches())
    if batches.empty:
        raise InputError("None of these spectra could be scanned")
    production, first = batches[KEY[:2]].iloc[0]
    if len(batches) > 1 and batches["SPECTRA"].sum() <= _SMALL_SCAN:
        name = Lists(workspace).save_keys(_and_more(first, len(batches)), _keys(workspace, batches))
        gather(workspace, name, batches)
        return {"list": name}
    return {"production": production, "batch": first, "show": "all"}


def gather(workspace: Workspace, name: str, batches: pd.DataFrame) -> None:
    """Add the spectra of these batches to such a list, and draw its map."""
    from fiberscope.survey.maps import map_list

    lists = Lists(workspace)
    with announcing(workspace, "Drawing the map"):
        lists.save_keys(name, _keys(workspace, pd.concat([batches, lists.rows(name)])))
        map_list(workspace, name, Settings().seed)


def _and_more(first: str, count: int) -> str:
    return f"{first} and {count - 1} more"


def _keys(workspace: Workspace, batches: pd.DataFrame) -> pd.DataFrame:
    return workspace.table(batches, columns=KEY)[:MAX_ENTRIES]
