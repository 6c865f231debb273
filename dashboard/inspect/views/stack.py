"""The selected quasars' stack against everyone else's, or the stacks along a path."""

from functools import lru_cache
from typing import Any

import numpy as np
from bokeh.events import DoubleTap
from bokeh.models import CustomJS

from fiberscope.dashboard.inspect import queues
from fiberscope.dashboard.inspect.navigator import Navigator
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, add_zoom, draws, limits
from fiberscope.dashboard.inspect.views.clusters import cluster_names
from fiberscope.dashboard.plot import style
from fiberscope.dashboard.plot.stacks import draw_stacks
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.labels.label import key_frame
from fiberscope.spectra import Observation
from fiberscope.viewing.points import Points
from fiberscope.viewing.stacking import NOTHING, Stack, stack_quasars
from fiberscope.workspace import Workspace

SAMPLE = 150  # quasars to a stack, drawn at random: each is a read from disk
_PATH_FACTOR = 1.5  # between one stop's stack and the next, on a logarithmic axis

_LEGEND = """
{% for text, colour in entries %}<span><i style="background: {{ colour }}"></i>{{ text }}</span>
{% endfor %}<span>{{ note }}</span>
"""


def _stack(workspace: Workspace, points: Points, rows: np.ndarray) -> Stack:
    return _read_stack(workspace, tuple(points.observations(rows)), workspace.version())


@lru_cache(maxsize=32)
def _read_stack(workspace: Workspace, quasars: tuple[Observation, ...], version: Any) -> Stack:
    """A new order, or another visitor, has the same sample."""
    return stack_quasars(workspace, key_frame(quasars))


def stacks_shown(
    workspace: Workspace, state: State, theme: Theme
) -> tuple[dict[str, Stack], list[str], float, str]:
    """The stacks by name, their colours, the factor from one to the next, and a note."""
    points = state.points
    if state["path"]:
        groups = queues.path_groups(points, state.options)
        shades = np.linspace(30, len(theme.ramp) - 1, len(groups)).astype(int)
        stacks = {str(stop): _stack(workspace, points, rows) for stop, rows in enumerate(groups, 1)}
        note = f"up the plot along the path; the {len(groups[0])} nearest to each stop"
        return stacks, [theme.ramp[shade] for shade in shades], _PATH_FACTOR, note
    chosen = np.zeros(len(points), bool)
    chosen[state.queue.rows] = True
    shuffled = points.order("random")
    groups = [shuffled[chosen[shuffled]], shuffled[~chosen[shuffled]]]
    name, cluster = "Selection", state.options.get("cluster", "-1")
    if cluster != "-1":
        name = f"Cluster {cluster_names(points).get(cluster, cluster)}"
    names = [name if len(groups[1]) else "All", "Everyone else"]
    stacks, colours = {}, []
    for rows, name, colour in zip(groups, names, (theme.red, theme.blue), strict=True):
        if len(rows):
            stack = _stack(workspace, points, rows[:SAMPLE])
            stacks[f"{name} ({stack.size} of {len(rows):,})"] = stack
            colours.append(colour)
    return stacks, colours, 1, "mean flux; dashed: continuum"


class StackPlot(View):
    """The page keeps one plot, and takes the data of each new figure, so the zoom stays."""

    name = "stack"
    area = "beside"
    tab = "Stack"
    frame = """
    <div class="bar legend" role="status" aria-label="Stack" data-slot="stack">Stacking…</div>
    <div class="plot" role="img" aria-label="Stacked spectra" data-root="stack"></div>
    """

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self._plot = plot = style.render(
            draw_stacks, {"": NOTHING}, [self.theme.blue], 1, self.theme
        )
        plot.update(sizing_mode="stretch_both", height=None, min_height=0, lod_threshold=None)
        plot.update(tools=[], toolbar_location=None)
        plot.x_range.syncable = plot.y_range.syncable = False
        add_zoom(plot)
        plot.js_on_event(DoubleTap, CustomJS(args={"plot": plot}, code="plot.reset.emit()"))
        self.figures = {"stack": plot}

    @draws("queue", slow=True)
    def stacks(self, state: State) -> Update:
        if not len(state.points):
            return self.fill("No quasars")
        stacks, colours, factor, note = stacks_shown(self.navigator.workspace, state, self.theme)
        shown, fresh = self._plot, style.render(draw_stacks, stacks, colours, factor, self.theme)
        low, high = fresh.y_range.start, fresh.y_range.end
        palette = {"factors": list(stacks), "palette": list(colours)}
        legend = render(_LEGEND, entries=zip(stacks, colours, strict=True), note=note)
        return Update(
            html={self.name: legend},
            models=[
                *((lines.glyph.line_color.transform, palette) for lines in shown.renderers[:2]),
                *(
                    (old.data_source, {"data": dict(new.data_source.data)})
                    for old, new in zip(shown.renderers, fresh.renderers, strict=True)
                ),
                (shown.y_range, {"reset_start": low, "reset_end": high}),
                limits(shown.y_range, low, high),
            ],
        )
