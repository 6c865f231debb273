"""The selected quasars' stack against everyone else's, or the stacks along a path."""

from typing import Any

import numpy as np
from bokeh.events import DoubleTap
from bokeh.models import (
    BasicTickFormatter,
    CustomJS,
    FixedTicker,
    Range1d,
)

from fiberscope.dashboard.inspect import queues
from fiberscope.dashboard.inspect.navigator import Navigator
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, add_zoom, draws, limits, source
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.dashboard.runtime.theme import FONT
from fiberscope.viewing.lines import lines
from fiberscope.viewing.stacking import REST_WAVE, Stack, stack_quasars

SAMPLE = 150  # quasars to a stack, drawn at random: each is a read from disk
_SHOWN = 1020.0, 2050.0  # rest Å, which most of these quasars cover
_PATH_FACTOR = 1.5  # between one stop's stack and the next, on a logarithmic axis
_FLOOR = 0.55

_LEGEND = """
{% for text, colour in entries %}<span><i style="background: {{ colour }}"></i>{{ text }}</span>
{% endfor %}<span>{{ note }}</span>
"""


class StackPlot(View):
    name = "stack"
    area = "beside"
    tab = "Stack"
    frame = """
    <div class="bar legend" role="status" aria-label="Stack" data-slot="stack">Stacking…</div>
    <div class="plot" role="img" aria-label="Stacked spectra" data-root="stack"></div>
    <button class="quiet" data-action="enlarge" data-key="*" data-keys="Compare"
      aria-label="Enlarge" title="Enlarge the stack, or shrink it">⤢</button>
    """

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self._curves = source("wave", "values", "colour", "width", "dash")
        self._names = source("x", "y", "text")
        self._plot = plot = self.theme.figure(
            x_range=Range1d(start=_SHOWN[0], end=_SHOWN[1], syncable=False),
            y_range=Range1d(start=_FLOOR, end=5, syncable=False),
            x_axis_label="Rest wavelength (Å)",
            y_axis_type="log",
            y_axis_label="Relative flux",
            lod_threshold=None,
        )
        plot.xgrid.visible = False
        plot.yaxis[0].update(
            ticker=FixedTicker(ticks=[1, 2, 4, 8, 16, 32]), formatter=BasicTickFormatter()
        )
        plot.ygrid.ticker = plot.yaxis[0].ticker
        plot.multi_line(
            "wave",
            "values",
            source=self._curves,
            color="colour",
            line_width="width",
            line_dash="dash",
        )
        plot.text(
            source=self._names,
            text_color=self.theme.muted,
            text_font={"value": FONT},
            text_font_size="11px",
            text_align="center",
            text_baseline="top",
        )
        add_zoom(plot)
        plot.js_on_event(DoubleTap, CustomJS(args={"plot": plot}, code="plot.reset.emit()"))
        self.figures = {"stack": plot}

    def on_enlarge(self, state: State) -> State:
        return self.navigator.change(state, enlarge="" if state["enlarge"] else "1")

    @draws("enlarge")
    def size(self, state: State) -> Update:
        return Update(hidden={"enlarged": not state["enlarge"]})

    @draws("queue", slow=True)
    def stacks(self, state: State) -> Update:
        theme, points = self.theme, state.points
        if not len(points):
            return self.fill("No quasars")
        if state["path"]:
            groups = queues.path_groups(points, state.options)
            colours = [
                theme.ramp[int(i)] for i in np.linspace(30, len(theme.ramp) - 1, len(groups))
            ]
            stacks = [stack_quasars(self.navigator.workspace, points.keys(rows)) for rows in groups]
            entries = [(str(number + 1), colour) for number, colour in enumerate(colours)]
            note = f"up the plot along the path; the {len(groups[0])} nearest to each stop"
            return self._draw(stacks, colours, _PATH_FACTOR, entries, note)
        chosen = np.zeros(len(points), bool)
        chosen[state.queue.rows] = True
        shuffled = points.order("random")
        groups = [shuffled[chosen[shuffled]], shuffled[~chosen[shuffled]]]
        names = ["Selection" if len(groups[1]) else "All", "Everyone else"]
        stacks, colours, entries = [], [], []
        for rows, name, colour in zip(groups, names, (theme.red, theme.blue), strict=True):
            if len(rows):
                stacks.append(stack_quasars(self.navigator.workspace, points.keys(rows[:SAMPLE])))
                colours.append(colour)
                entries.append((f"{name} ({stacks[-1].size} of {len(rows):,})", colour))
        return self._draw(stacks, colours, 1, entries, "mean flux; dashed: continuum")

    def _draw(
        self, stacks: list[Stack], colours: list[str], factor: float, entries: Any, note: str
    ) -> Update:
        rows = [
            (
                REST_WAVE.astype("f4"),
                (values.clip(0.01) * factor**number).astype("f4"),
                colour,
                width,
                dash,
            )
            for number, (stack, colour) in enumerate(zip(stacks, colours, strict=True))
            for values, width, dash in ((stack.flux, 1.3, "solid"), (stack.continuum, 1, "dashed"))
        ]
        curves = dict(zip(self._curves.data, map(list, zip(*rows, strict=True)), strict=True))
        top = 1.5 * max(float(np.nan_to_num(curves["values"]).max()), 1)
        marked = {line.name: line.wave for line in lines("emission") if line.wave < REST_WAVE[-1]}
        names = {"x": list(marked.values()), "y": [top] * len(marked), "text": list(marked)}
        return Update(
            html={self.name: render(_LEGEND, entries=entries, note=note)},
            models=[
                (self._curves, {"data": curves}),
                (self._names, {"data": names}),
                (self._plot.y_range, {"reset_start": _FLOOR, "reset_end": top}),
                limits(self._plot.y_range, _FLOOR, top),
            ],
        )
