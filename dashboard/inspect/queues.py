"""From a URL's options to the spectra on the map, and to the queue among them."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.options import Options
from fiberscope.errors import InputError
from fiberscope.spectra import KEY
from fiberscope.viewing.geometry import inside, nearest, stations
from fiberscope.viewing.points import Filter, Points
from fiberscope.workspace import Workspace

QUASAR_MAP = "quasars"
MAX_POINTS = 20_000_000
PATH_STATIONS = 6


class Axes(NamedTuple):
    title: str
    x: str
    y: str
    x_label: str
    y_label: str


AXES = {
    "umap": Axes("UMAP", "UMAP_X", "UMAP_Y", "", ""),
    "sky": Axes("Sky", "RA", "DEC", "RA (°)", "Dec (°)"),
    "focal": Axes("Focal plane", "FIBER_X", "FIBER_Y", "x (mm)", "y (mm)"),
    "redshift": Axes("z and S/N", "Z", "SNR", "Redshift", "S/N per pixel"),
    "fiber": Axes("Fiber and score", "FIBER", "SCORE", "Fiber", "Score"),
}

# Name: title, column, and whether the highest come first.
ORDERS = {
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
    """Whether the filters reach across the whole workspace."""
    return not any(name in options for name in url.SOURCE)


def name_batch(workspace: Workspace, options: dict[str, str]) -> dict[str, str]:
    """Spell out which batch is meant by a tile or a batch's name: the latest that fits."""
    if "map" in options or "campaign" in options or is_wide(options):
        return options
    batches = workspace.batches()
    for name, column in (("production", "PRODUCTION"), ("batch", "BATCH"), ("tile", "TILEID")):
        if name in options:
            value = int(options[name]) if name == "tile" else options[name]
            batches = batches[(batches[column] == value).fillna(False)]
            if batches.empty:
                raise InputError(f"No {name} {options[name][:100]} has been scanned here")
    if "production" not in options and (batches["PRODUCTION"] == "").any():
        batches = batches[batches["PRODUCTION"] == ""]
    for night in (test for test in url.filters(options) if test.column == "NIGHT"):
        that_night = batches["NIGHT"].between(night.low, night.high).fillna(False)
        batches = batches[that_night] if that_night.any() else batches
    batch = batches.sort_values("NIGHT", kind="stable", na_position="first").iloc[-1]
    return url.tidy(
        options | {"tile": "", "batch": batch["BATCH"], "production": batch["PRODUCTION"]}
    )


def first_batch(workspace: Workspace) -> dict[str, str]:
    """Where to begin: the latest night's batch with the most candidates, else the largest."""
    batches = workspace.batches()
    if batches.empty:
        raise InputError("Nothing has been scanned yet: run `fiberscope scan`, then reload")
    flagged = batches[batches["CANDIDATES"] > 0]
    if flagged.empty:
        batch = batches.sort_values("SPECTRA").iloc[-1]
    else:
        batch = flagged.sort_values(["NIGHT", "CANDIDATES"], na_position="first").iloc[-1]
    return {"batch": batch["BATCH"], "production": batch["PRODUCTION"]}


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


def load_points(workspace: Workspace, options: Options) -> Points:
    """The spectra on the map, for anything but a campaign."""
    if "batch" in options and "map" not in options:
        return batch_points(workspace, options.get("production", ""), options["batch"])
    # Results are renamed into place, which changes the time of their folder.
    modified = tuple(each.stat().st_mtime_ns for each in sorted(workspace.path.glob("[bm]a*s/")))
    filters = () if "map" in options else tuple(url.filters(options))
    with _loading:
        return _wide_points(workspace, options.get("map"), filters, modified)


@lru_cache(maxsize=3)
def _wide_points(
    workspace: Workspace, name: str | None, filters: tuple[Filter, ...], modified: Any
) -> Points:
    if name == QUASAR_MAP and name not in workspace.maps():
        raise InputError("There is no quasar map yet: scan some quasars with 2.1 < z < 3.5")
    if name:
        points = Points(workspace, workspace.map(name))
        points.fetch("BAL_PROBABILITY" if name == QUASAR_MAP else "SCORE", "CANDIDATE")
        return points
    where = " AND ".join(f'"{test.column}" BETWEEN ? AND ?' for test in filters) or "true"
    limits = [limit for test in filters for limit in test[1:]]
    count = workspace.sql(f"SELECT count(*) AS n FROM spectra WHERE {where}", limits)["n"][0]
    if count > MAX_POINTS:
        raise InputError(f"{count:,} spectra pass; add a filter, as the limit is {MAX_POINTS:,}")
    columns = {*KEY, "RA", "DEC", "SCORE", "CANDIDATE", *(test.column for test in filters)}
    return Points(workspace, workspace.table(columns=sorted(columns), where=where, params=limits))


def axes_of(points: Points, options: Options) -> Axes:
    """The axes asked for, else the first on which some spectrum has a place."""
    usable = [AXES[name] for name in axes_names(options)]
    if (asked := AXES.get(options.get("axes", ""))) in usable:
        return asked
    placed = (axes for axes in usable if points.has_values(axes.x) and points.has_values(axes.y))
    return next(placed, usable[0])


def axes_names(options: Options) -> list[str]:
    # Each batch has a UMAP of its own, and they cannot be laid over one another.
    shares_map = "campaign" not in options and not is_wide(options)
    return [name for name in AXES if name != "umap" or shares_map]


def order_name(options: Options) -> str:
    usual = "bal" if options.get("map") == QUASAR_MAP else "score"
    return options["order"] if options.get("order") in ORDERS else usual


def make_queue(points: Points, options: Options) -> Queue:
    """The points that pass the filters and lie in the selection."""
    if "campaign" in options:
        return Queue(np.arange(len(points)))
    chosen = points.passing(url.filters(options))
    axes = axes_of(points, options)
    if (lasso := url.shape(options, "lasso")) is not None:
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
    axes, path = axes_of(points, options), url.shape(options, "path")
    assert path is not None
    x, y = points.numbers(axes.x), points.numbers(axes.y)
    count = int(np.clip(len(points) // 20, 3, 40))
    return [nearest(x, y, place, count) for place in stations(path, PATH_STATIONS)]
