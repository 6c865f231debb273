"""What the screen shows, as files for a paper: light, and with nothing that is hidden."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from fiberscope.columns import COLUMNS
from fiberscope.dashboard.inspect import queues
from fiberscope.dashboard.inspect.navigator import Navigator
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import marker, paint
from fiberscope.dashboard.inspect.views.map_controls import colour_name, colouring_of
from fiberscope.dashboard.inspect.views.spectrum import marks_shown, picture_shown, stretch_shown
from fiberscope.dashboard.inspect.views.stack import stacks_shown
from fiberscope.dashboard.plot import maps, sheets, spectra
from fiberscope.dashboard.plot.saving import figure_file
from fiberscope.dashboard.plot.stacks import draw_stacks
from fiberscope.dashboard.runtime.downloads import written_by
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.errors import InputError
from fiberscope.io.table_writer import write_table

_QUEUED = "In the queue"
_RINGED = 400  # points of a queue; of a longer one, the rest are grey instead


def file_of(
    figure: str, suffix: str, navigator: Navigator, state: State, limits: str
) -> tuple[str, bytes]:
    """A name and its content. `limits` are the spectrum's on the page: left,right,bottom,top."""
    if state.current is None:
        raise InputError("There is nothing to save: no spectrum is selected")
    if figure == "sheet":
        return f"fiberscope-sheet.{suffix}", _sheet(navigator, state, suffix)
    if figure == "spectrum":
        figure, draw = str(state.current.targetid), _spectrum(navigator, state, limits)
    elif figure == "map":
        draw = _map(state)
    else:
        draw = partial(draw_stacks, *stacks_shown(navigator.workspace, state, LIGHT)[:3], LIGHT)
    return f"fiberscope-{figure}.{suffix}", figure_file(draw, suffix=suffix)


def _spectrum(navigator: Navigator, state: State, limits: str) -> Any:
    spectrum = navigator.spectrum(state)
    assert spectrum is not None
    if spectrum.spectra is None:
        raise InputError(spectrum.problem)
    z = spectrum.redshift(state.options.get("z", ""))
    drawn = picture_shown(navigator, state, spectrum, LIGHT)
    marks = marks_shown(state, spectrum, LIGHT)
    title = spectra.title_of(spectrum) + f", drawn at z = {z:z.4f}" * bool(state["z"])
    window = [float(limit) for limit in limits.split(",")]
    stretch = stretch_shown(state, spectrum)
    return partial(spectra.draw_spectrum, drawn, marks, LIGHT, stretch, title, window)


def _map(state: State) -> Any:
    points, axes, colour = (
        state.points,
        queues.axes_of(state.points, state.options),
        colour_name(state),
    )
    table = maps.table_of(points, axes.x, axes.y)
    if colour == "DENSITY":
        colour = ""
    elif (colouring := colouring_of(state, LIGHT)).classes and colour not in COLUMNS:
        table[colour] = colouring.class_names()
    elif colour not in table:
        table[colour] = points.column(colour)
    table[_QUEUED] = np.isin(np.arange(len(points)), state.queue.rows)
    mark = _QUEUED if len(state.queue) < len(points) else ""
    if mark and colour not in ("", axes.x, axes.y) and len(state.queue) > _RINGED:
        table[colour], mark = table[colour].where(table[_QUEUED]), ""
    window = {}
    if state.window:
        window = {"xlim": state.window[:2], "ylim": state.window[2:]}
        table = table[
            table[axes.x].between(*window["xlim"]) & table[axes.y].between(*window["ylim"])
        ]

    def draw() -> hv.Overlay:
        drawn = maps.draw_map(table, axes.x, axes.y, colour, mark, LIGHT, **window)
        marks = [] if colour == "LABEL" else _label_marks(state, table, [axes.x, axes.y])
        return hv.Overlay([*drawn, *marks])

    return draw


def _label_marks(state: State, table: pd.DataFrame, axes: list[str]) -> Iterator[hv.Points]:
    """A layer for each class. `table` is indexed by position among the points."""
    labels, scheme = state.labels, state.labels.scheme
    rows = state.points.rows_of(labels.of)
    for name in (button.name for button in scheme.buttons):
        own = [row for each, row in rows.items() if labels.verdict(each) == name]
        if len(found := table[table.index.isin(own)].dropna(subset=axes)):
            style = {"color": paint(scheme, LIGHT, name), "marker": marker(scheme, name), "size": 9}
            data = {axis: found[axis].to_numpy("f8") for axis in axes}
            data["TARGETID"] = found["TARGETID"].to_numpy().astype(str)
            yield hv.Points(data, axes, ["TARGETID"], label=name).opts(backend="bokeh", **style)


def _sheet(navigator: Navigator, state: State, suffix: str) -> bytes:
    rows = state.queue.rows
    if suffix == "csv":
        listing = partial(write_table, state.points.keys(rows), provenance={})
        return written_by(listing, "sheet.csv")
    sheets.check_size(len(rows), f".{suffix}")
    wanted, rest = state.points.observations(rows), "rest" in state.layers
    write = partial(sheets.write_sheet, navigator.spectra, wanted, rest=rest)
    return written_by(write, f"sheet.{suffix}")
