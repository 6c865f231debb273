"""A map of spectra: a batch's embedding, the quasars' latents, or any two columns."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from fiberscope.columns import COLUMNS
from fiberscope.dashboard.plot.style import styled, theme_named
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.selecting.fields import Fields
from fiberscope.spectra import KEY
from fiberscope.viewing.points import Points
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists

MAX_DRAWN = 100_000  # points; of more, a random sample


def embedding(
    workspace: Workspace | PathLike | pd.DataFrame,
    *,
    colour: str | None = None,
    mark: str = "",
    x: str = "UMAP_X",
    y: str = "UMAP_Y",
    theme: str = "light",
    **which: Any,
) -> hv.Overlay:
    """A map, with a point for each spectrum.

    Args:
        workspace: What was scanned; or a table, such as `quasar_catalogue`'s or `selection`.
        colour: Any name that a filter takes; "" for none. By default SCORE, or BAL_PROBABILITY
            for the quasars.
        mark: A column of flags whose spectra get a ring, such as CANDIDATE or FOF_CANDIDATE.
        x, y: Any columns of numbers.
        theme: "light" or "dark".
        **which: `tile`, `batch` and `production`; `list`; or `map` ("quasars", or one that
            `embed` made). By default, the latest night's batch with the most candidates.
    """
    if unknown := set(which) - {"tile", "batch", "production", "list", "map"}:
        raise InputError(
            f"A map is chosen by tile, batch, production, list or map, not {min(unknown)}"
        )
    if colour is None:
        colour = "BAL_PROBABILITY" if which.get("map") == "quasars" else "SCORE"
        colour *= not isinstance(workspace, pd.DataFrame) or colour in workspace
    if isinstance(workspace, pd.DataFrame):
        table = workspace
    else:
        fields = Fields(workspace)
        rows = _rows(fields.workspace, which)
        x, y, colour, mark = (_named(n, rows, fields) for n in (x, y, colour, mark))
        lacking = [fields[name] for name in {x, y, colour, mark} if name and name not in rows]
        table = rows.assign(**fields.values(lacking, rows))
    if absent := [name for name in (x, y, colour, mark) if name and name not in table]:
        raise InputError(f"The table has no column named {absent[0]}")
    if wordy := [name for name in (x, y) if not pd.api.types.is_numeric_dtype(table[name])]:
        raise InputError(f"{wordy[0]} is no column of numbers, so it cannot be an axis")
    return draw_map(table, x, y, colour, mark, theme_named(theme))


def table_of(points: Points, *names: str) -> pd.DataFrame:
    """TARGETID and some columns of `points`."""
    return pd.DataFrame({name: points.column(name) for name in ("TARGETID", *names) if name})


def draw_map(
    table: pd.DataFrame, x: str, y: str, colour: str, mark: str, theme: Theme, **options: Any
) -> hv.Overlay:
    """Points with no value of `colour` are grey. `options` are HoloViews' own."""
    table = table.dropna(subset=[x, y])
    if table.empty:
        raise InputError(f"None of these spectra has both {x} and {y}; a batch may be too small")
    title = f"{MAX_DRAWN:,} of {len(table):,} spectra, at random" * (len(table) > MAX_DRAWN)
    table = table.sample(MAX_DRAWN, random_state=0) if title else table
    size = float(np.clip(160 / np.sqrt(len(table)), 1.5, 7))

    def points(rows: pd.DataFrame, label: str = "", shades: Any = None, **style: Any) -> Any:
        data = {name: rows[name].to_numpy("f8") for name in (x, y)}
        if shades is not None:
            data[colour] = shades
        if "TARGETID" in rows:  # as text, since a browser's numbers cannot hold one
            data["TARGETID"] = rows["TARGETID"].to_numpy().astype(str)
        axes, others = [_dimension(x), _dimension(y)], list(map(_dimension, list(data)[2:]))
        style = {"size": size, "line_alpha": 0, "tools": ["hover"]} | style
        return hv.Points(data, axes, others, label=label).opts(backend="bokeh", **style)

    known = table[colour].notna() if colour else pd.Series(False, table.index)
    layers = [] if known.all() else [points(table[~known], color=theme.faint)]
    if known.any() and _is_class(table[colour]):
        for name, shade, rows in _classes(table[known], colour, theme):
            layers.append(points(rows, name, color=shade))
    elif known.any():
        rows = table[known]
        if colour in COLUMNS and COLUMNS[colour].pool == "highest":  # lest a rare one be hidden
            rows = rows.sort_values(colour)
        values = rows[colour].to_numpy("f8")
        scale: dict[str, Any] = {
            "cmap": theme.ramp,
            "clim": tuple(np.percentile(values, [1, 99.5])),
        }
        scale |= {"colorbar": True, "clabel": _dimension(colour).pprint_label}
        layers.append(points(rows, shades=values, color=colour, **scale))
    if mark and (marked := table[mark].fillna(False).astype(bool)).any():
        ring = {"fill_color": None, "line_color": theme.text, "line_alpha": 0.8, "size": size + 4}
        layers.append(points(table[marked], _dimension(mark).label, **ring))
    styled(layers[0], theme, height=420, show_grid=False, title=title, **options)
    return hv.Overlay(layers)


def _rows(workspace: Workspace, which: dict[str, Any]) -> pd.DataFrame:
    if "map" in which:
        return workspace.map(which["map"])
    if "list" in which:
        lists, name = Lists(workspace), which["list"]
        rows = lists.rows(name)
        if lists.map_name(name) in workspace.maps():
            rows = rows.merge(workspace.map(lists.map_name(name))[[*KEY, "UMAP_X", "UMAP_Y"]])
        return rows
    asked = {name: which.get(name) for name in ("tile", "production")}
    batches = workspace.counted(everything="batch" in which, parts=True, **asked).batches
    batches = batches[batches["BATCH"] == which["batch"]] if "batch" in which else batches
    if batches.empty:
        raise InputError(f"No such batch has been scanned into {workspace.path}")
    latest = batches.sort_values(["NIGHT", "CANDIDATES"], na_position="first")[-1:]
    return workspace.table(latest, columns=KEY)


def _named(name: str, rows: pd.DataFrame, fields: Fields) -> str:
    """As the column spells it. A map's own come before the stored ones."""
    own = (column for column in rows if column.casefold() == name.casefold())
    return name and (next(own, None) or fields[name].name)


def _dimension(name: str) -> hv.Dimension:
    return hv.Dimension(name, label=COLUMNS[name].label if name in COLUMNS else name)


def _is_class(column: pd.Series) -> bool:
    if (known := COLUMNS.get(str(column.name))) is not None:
        return known.pool == "class"
    return pd.api.types.is_bool_dtype(column) or not pd.api.types.is_numeric_dtype(column)


def _classes(rows: pd.DataFrame, colour: str, theme: Theme) -> list[tuple[str, str, pd.DataFrame]]:
    """The commonest first, so that it lies under the rest. The rarest may share a colour."""
    column, colours = rows[colour], theme.categories
    values = column.value_counts().index.tolist()
    own = values if len(values) <= len(colours) else values[: len(colours) - 1]
    prefix = "" if pd.api.types.is_string_dtype(column) else f"{_dimension(colour).label} "
    classes = [(f"{prefix}{value}", rows[column == value]) for value in own]
    classes += [("others", rows[~column.isin(own)])] * (own is not values)
    return [(name, shade, part) for (name, part), shade in zip(classes, colours, strict=False)]
