"""From a URL's options to the spectra on the map, and to the queue among them."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.columns import COLUMNS, HIDDEN_COLUMNS
from fiberscope.dashboard.inspect import listed
from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.options import Options
from fiberscope.errors import InputError
from fiberscope.labels.blinding import Blinding
from fiberscope.spectra import KEY
from fiberscope.viewing.geometry import inside, nearest, stations
from fiberscope.viewing.points import Points
from fiberscope.workspace import Workspace
from fiberscope.workspace.counting import Counted, count_once
from fiberscope.workspace.lists import Lists

QUASAR_MAP = "quasars"
MAX_POINTS = 20_000_000
PATH_STATIONS = 6
_LISTS_OWN = "listed", "preview"  # a batch's PART, where only a list's targets were read


class Axes(NamedTuple):
    name: str
    title: str
    x: str
    y: str

    @property
    def labels(self) -> tuple[str, str]:
        """Empty for a UMAP, whose coordinates mean nothing."""
        x, y = (COLUMNS[name].label if name in COLUMNS else name for name in (self.x, self.y))
        return ("", "") if self.name == "umap" else (x, y)


AXES = {
    axes.name: axes
    for axes in (
        Axes("umap", "UMAP", "UMAP_X", "UMAP_Y"),
        Axes("sky", "Sky", "RA", "DEC"),
        Axes("focal", "Focal plane", "FIBER_X", "FIBER_Y"),
        Axes("redshift", "z and S/N", "Z", "SNR"),
        Axes("fiber", "Fiber and score", "FIBER", "SCORE"),
        Axes("civ", "C IV plane", "CIV_BLUESHIFT", "CIV_EW"),
    )
}

# Name: title, column, and whether the highest come first.
ORDERS = {
    "listed": ("As listed", "listed", False),
    "score": ("Worst first", "SCORE", True),
    "novelty": ("Most unusual first", "NOVELTY", True),
    "bal": ("Likeliest BAL first", "BAL_PROBABILITY", True),
    "outlier": ("Latent outliers first", "LATENT_OUTLIER", True),
    "snr": ("Highest S/N first", "SNR", True),
    "fiber": ("By fiber", "FIBER", False),
    "z": ("By redshift", "Z", False),
    "random": ("Random order", "random", False),
}


@dataclass(frozen=True, eq=False)
class Queue:
    """The positions among the points of the spectra to inspect, in order."""

    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def position(self, row: int | None) -> int | None:
        places = np.flatnonzero(self.rows == (-1 if row is None else row))
        return int(places[0]) if len(places) else None


def is_wide(options: Options) -> bool:
    """Whether the filters reach across the whole workspace, or a whole production."""
    return not any(name in options for name in url.PLACES)


def is_listed(options: Options) -> bool:
    """Whether the spectra were named one by one, and so have an order of their own."""
    return any(name in options for name in url.LISTED)


def _named(workspace: Workspace, options: Options) -> pd.DataFrame:
    """The batches of the tile, the production and the nights that the options name."""
    tile = int(options["tile"]) if "tile" in options else None
    batches = workspace.batches(tile=tile, production=options.get("production"))
    for night in (test for test in url.filters(options) if test.column == "NIGHT"):
        batches = batches[batches["NIGHT"].between(night.low, night.high).fillna(False)]
    return batches


def counted(workspace: Workspace, options: Options) -> Counted:
    """Those that count among the batches that the options name, as on the Survey screen."""
    batches = _named(workspace, options)
    if "everything" in options:
        return Counted(batches, batches[:0].assign(REASON=""))
    return count_once(batches)


def left_out(workspace: Workspace, options: Options) -> str:
    """A sentence on the batches or targets that could be on this map, and are not."""
    if is_listed(options):
        return listed.missing(workspace, options)
    if is_wide(options):
        return counted(workspace, options).note
    batches = workspace.batches(production=options.get("production", ""))
    tiles = batches["TILEID"][batches["BATCH"] == options.get("batch", "")].dropna()
    if "map" in options or tiles.empty:
        return ""
    of_tile = count_once(batches[batches["TILEID"].isin(tiles)])
    if options["batch"] in set(of_tile.left_out["BATCH"]):
        return "Survey and the exports do not count this batch."
    return of_tile.note


def name_batch(workspace: Workspace, options: dict[str, str]) -> dict[str, str]:
    """Spell out which batch is meant by a batch's name, or by a tile: the latest that counts."""
    if options.keys() & {"map", "campaign"} or is_listed(options) or is_wide(options):
        return options
    if "batch" in options:
        batches = workspace.batches(production=options.get("production"))
        batches = batches[batches["BATCH"] == options["batch"]]
    else:
        batches = _preferred(counted(workspace, options))
    if batches.empty:
        names = [name for name in ("batch", "tile", "night", "production") if name in options]
        asked = ", ".join(f"{name} {options[name][:100]}" for name in names)
        raise InputError(f"No {asked} has been scanned here")
    if "production" not in options and (batches["PRODUCTION"] == "").any():
        batches = batches[batches["PRODUCTION"] == ""]
    batch = batches.sort_values("NIGHT", kind="stable", na_position="first").iloc[-1]
    return url.tidy(
        options | {"tile": "", "batch": batch["BATCH"], "production": batch["PRODUCTION"]}
    )


def first_batch(workspace: Workspace) -> dict[str, str]:
    """Where to begin: the latest night's batch with the most candidates, else the largest.

    Where only lists' targets were scanned, it is the newest list.
    """
    batches = _preferred(workspace.counted())
    if (lists := Lists(workspace).newest_first()) and batches["PART"].isin(_LISTS_OWN).all():
        return {"list": lists[0]}
    if batches.empty:
        raise InputError("Nothing has been scanned yet: run `fiberscope scan`")
    flagged = batches[batches["CANDIDATES"] > 0]
    if flagged.empty:
        batch = batches.sort_values("SPECTRA").iloc[-1]
    else:
        batch = flagged.sort_values(["NIGHT", "CANDIDATES"], na_position="first").iloc[-1]
    return {"batch": batch["BATCH"], "production": batch["PRODUCTION"]}


def _preferred(found: Counted) -> pd.DataFrame:
    """The batches that count or, while none is scored yet, the rest."""
    return found.left_out if found.batches.empty else found.batches


def batch_points(workspace: Workspace, production: str, batch: str) -> Points:
    """One batch with all its columns, in the order of INDEX."""
    path = workspace.result_path(production, batch)
    if not path.exists():
        raise InputError(f"The batch {batch} is no longer in the workspace: scan it again")
    return _batch_points(workspace, production, batch, path.stat().st_mtime_ns)


@lru_cache(maxsize=24)
def _batch_points(workspace: Workspace, production: str, batch: str, modified: int) -> Points:
    named = pd.DataFrame({"PRODUCTION": [production], "BATCH": [batch]})
    return Points(workspace, workspace.table(named))


_loading = threading.Lock()  # so that two visitors do not each load ten million rows


def load_points(workspace: Workspace, options: Options, blinding: Blinding) -> Points:
    """The spectra on the map as one person may see them, for anything but a campaign."""
    if is_listed(options):
        return Points(workspace, listed.rows(workspace, options, blinding)).seen_through(blinding)
    if "batch" in options and "map" not in options:
        points = batch_points(workspace, options.get("production", ""), options["batch"])
        return points.seen_through(blinding)
    asked = ("map",) if "map" in options else (*url.SOURCE, *url.FILTERS, "show")
    choice = tuple((name, options[name]) for name in asked if name in options)
    with _loading:
        points = _wide_points(workspace, choice, workspace.version())
    chosen_by_score = any(test.column in HIDDEN_COLUMNS for test in url.filters(dict(choice)))
    return points.seen_through(blinding, drop=chosen_by_score)


@lru_cache(maxsize=3)
def _wide_points(workspace: Workspace, choice: tuple[tuple[str, str], ...], version: Any) -> Points:
    options = dict(choice)
    if name := options.get("map"):
        if name == QUASAR_MAP and name not in workspace.maps():
            raise InputError("There is no quasar map yet: scan some quasars")
        points = Points.of_map(workspace, name)
        points.fetch("BAL_PROBABILITY" if name == QUASAR_MAP else "SCORE", "CANDIDATE")
        return points
    filters, batches = url.filters(options), counted(workspace, options).batches
    where = " AND ".join(f'"{test.column}" BETWEEN ? AND ?' for test in filters) or "true"
    limits = [limit for test in filters for limit in test[1:]]
    tested, flagged = [test.column for test in filters], options.get("show", "all") != "all"
    if batches["SPECTRA"].sum() > MAX_POINTS and not flagged:
        query = f"SELECT count(*) AS n FROM spectra WHERE {where}"
        if (count := workspace.sql(query, limits, batches, columns=tested)["n"][0]) > MAX_POINTS:
            raise InputError(
                f"{count:,} spectra pass; add a filter, as the limit is {MAX_POINTS:,}"
            )
    columns = list(dict.fromkeys([*KEY[2:], "RA", "DEC", "SCORE", *tested]))
    return Points.of_batches(
        workspace, batches, columns=columns, where=where, params=limits, flagged=flagged
    )


def named_axes(name: str) -> Axes | None:
    """One of `AXES`, or any two columns as `X,Y`."""
    x, _, y = name.partition(",")
    return Axes(name, "Other columns", x, y) if y else AXES.get(name)


def axes_of(points: Points, options: Options) -> Axes:
    """The axes asked for, else the first on which some spectrum has a place."""
    usable, asked = (
        [AXES[name] for name in axes_names(options)],
        named_axes(options.get("axes", "")),
    )
    if asked and (asked in usable or asked.name not in AXES):
        return asked
    placed = (axes for axes in usable if points.has_values(axes.x) and points.has_values(axes.y))
    return next(placed, usable[0])


def selection_axes(points: Points, options: Options) -> Axes:
    """The axes on which the lasso or the path was drawn."""
    return named_axes(options.get("drawn_on", "")) or axes_of(points, options)


def axes_names(options: Options) -> list[str]:
    # Each batch has a UMAP of its own, and they cannot be laid over one another.
    offered = {
        "umap": not options.keys() & {"campaign", "search", "like"} and not is_wide(options),
        "civ": options.get("map") == QUASAR_MAP,
    }
    return [name for name in AXES if offered.get(name, True)]


def order_name(options: Options) -> str:
    usual = "bal" if options.get("map") == QUASAR_MAP else next(iter(orders(options)))
    return options["order"] if options.get("order") in orders(options) else usual


def orders(options: Options) -> dict[str, tuple[str, str, bool]]:
    """Those on offer."""
    return {name: order for name, order in ORDERS.items() if name != "listed" or is_listed(options)}


def make_queue(points: Points, options: Options) -> Queue:
    """The points that pass the filters and lie in the selection."""
    if "campaign" in options:
        return Queue(np.arange(len(points)))
    chosen = points.passing(url.filters(options))
    if (lasso := url.shape(options, "lasso")) is not None:
        axes = selection_axes(points, options)
        chosen &= inside(points.numbers(axes.x), points.numbers(axes.y), lasso)
    if "cluster" in options:
        chosen &= points.numbers("CLUSTER") == int(options["cluster"])
    if "path" in options:
        along = pd.unique(np.concatenate(path_groups(points, options)))
        return Queue(along[chosen[along]])
    _, column, descending = ORDERS[order_name(options)]
    order = points.order(column, descending=descending)
    return Queue(order if chosen.all() else order[chosen[order]])


def path_groups(points: Points, options: Options) -> list[np.ndarray]:
    """The points nearest to each of the stations along the path."""
    axes, path = selection_axes(points, options), url.shape(options, "path")
    assert path is not None
    x, y = points.numbers(axes.x), points.numbers(axes.y)
    count = int(np.clip(len(points) // 20, 3, 40))
    return [nearest(x, y, place, count) for place in stations(path, PATH_STATIONS)]
