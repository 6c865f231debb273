"""The map: datashaded points, with candidates, labels and the current spectrum marked."""

from typing import Any

import numpy as np
from bokeh.events import DoubleTap, MouseWheel, Pan, PanEnd, PanStart, RangesUpdate, Tap
from bokeh.models import CustomJS, LinearColorMapper, PanTool, Range1d, WheelZoomTool

from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect import queues, raster
from fiberscope.dashboard.inspect.navigator import Navigator
from fiberscope.dashboard.inspect.raster import Window
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws, limits, marker, source
from fiberscope.dashboard.inspect.views.map_controls import colouring_of, legend
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import notice
from fiberscope.dashboard.runtime.theme import FONT
from fiberscope.viewing.geometry import nearest, stations

_MARKED = 400  # candidates in view, the worst first; more would hide the map
_TAP_REACH = 16  # pixels


class MapView(View):
    name = "map"
    area = "map"
    frame = """
    <div class="bar legend" data-slot="map">Drawing the map…</div>
    <div class="plot" role="img" aria-label="Map" data-root="map"></div>
    <div class="cover" data-slot="unplaced"></div>
    """

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        theme = self.theme
        ranges = {name: Range1d(syncable=False) for name in ("x_range", "y_range")}
        self._plot = plot = theme.figure(**ranges, min_border=4, lod_threshold=None)
        plot.grid.visible = plot.axis.visible = False
        plot.xaxis[0].ticker.desired_num_ticks = 3  # a small patch of sky has long numbers
        self._image = source("image", "x", "y", "dw", "dh")
        self._palette = LinearColorMapper(palette=[theme.faint], low=0, high=256)
        plot.image("image", "x", "y", "dw", "dh", source=self._image, color_mapper=self._palette)
        self._candidates, self._ring, self._outline, drawing = (source("x", "y") for _ in range(4))
        self._labelled, self._stations = (
            source("x", "y", "colour", "marker"),
            source("x", "y", "text"),
        )
        plot.scatter(
            source=self._candidates, size=8, line_alpha=0.55, fill_color=None, line_color=theme.text
        )
        plot.scatter(
            source=self._labelled,
            marker="marker",
            size=10,
            color="colour",
            line_color=theme.surface,
        )
        for shape in (self._outline, drawing):
            plot.line(source=shape, color=theme.accent, line_width=1.5)
        plot.scatter(source=self._stations, size=17, color=theme.accent)
        plot.text(
            source=self._stations,
            text_color=theme.on_accent,
            text_font={"value": FONT},
            text_font_size="11px",
            text_align="center",
            text_baseline="middle",
        )
        for colour, width in ((theme.surface, 5), (theme.text, 2)):
            plot.scatter(
                source=self._ring, size=18, line_width=width, fill_color=None, line_color=colour
            )
        wheel, self._pan = WheelZoomTool(zoom_on_axis=False, speed=1 / 300), PanTool()
        plot.add_tools(wheel, self._pan)
        plot.toolbar.update(active_scroll=wheel, active_drag=None)
        arguments = {"plot": plot, "drawing": drawing}
        drag = CustomJS(args=arguments, code="fiberscope.dragOnMap(cb_obj, drawing)")
        for event in (PanStart, Pan, PanEnd):
            plot.js_on_event(event, drag)
        plot.js_on_event(Tap, CustomJS(code="fiberscope.send('tap', {x: cb_obj.x, y: cb_obj.y})"))
        plot.js_on_event(DoubleTap, CustomJS(code="fiberscope.send('whole_map')"))
        moved = CustomJS(args=arguments, code="fiberscope.mapMoved(plot)")
        for change in (RangesUpdate, MouseWheel):  # after a zoom, the first waits half a second
            plot.js_on_event(change, moved)
        resized = CustomJS(args=arguments, code="fiberscope.mapResized(plot)")
        for size in ("inner_width", "inner_height"):
            plot.js_on_change(size, resized)
        self.figures = {"map": plot}

    def on_window(
        self, state: State, window: list[float] | None = None, pixels: list[float] | None = None
    ) -> State:
        """The user moved the map, or the page gave it another size."""
        if pixels:
            width, height, ratio = np.clip(pixels, 1, [3000, 3000, 2]).tolist()
            state = state.but(pixels=(int(width), int(height), float(ratio)))
        return state.but(window=tuple(map(float, window))) if window else state

    def on_whole_map(self, state: State) -> State:
        return state.but(window=None)

    def on_select(self, state: State, tool: str, corners: list[list[float]]) -> State:
        """A lasso, a box or a path takes everything in it, candidate or not."""
        cleared = dict.fromkeys(url.SELECTION, "")
        cleared["drawn_on"] = queues.axes_of(state.points, state.options).name
        drawn = {"path" if tool == "path" else "lasso": url.shape_text(np.array(corners, float))}
        shown = {} if queues.is_wide(state.options) else {"show": "all"}
        beside = {"beside": "stack"} if self.navigator.kind == "quasars" else {}
        if tool == "path":
            beside["enlarge"] = "1"
        selected = self.navigator.change(state, **cleared | drawn | shown | beside)
        return selected if len(selected.queue) else state.but(status="No spectrum is in that shape")

    def on_tap(self, state: State, x: float, y: float) -> State:
        if state.pixels is None or not len(state.points):
            return state
        window, (xs, ys) = self._window(state), self._places(state)
        across = (xs - x) * (state.pixels[0] / (window.right - window.left))
        up = (ys - y) * (state.pixels[1] / (window.top - window.bottom))
        rows = [
            row
            for row in nearest(across, up, np.zeros(2))
            if np.hypot(across[row], up[row]) < _TAP_REACH
        ]
        return self.navigator.show(state, state.points.observations(rows)[0]) if rows else state

    @draws("points", "axes", "unmoved")
    def axes(self, state: State) -> Update:
        axes, plot = queues.axes_of(state.points, state.options), self._plot
        models: list[Any] = [
            (axis, {"visible": bool(label), "axis_label": label})
            for axis, label in zip(plot.axis, axes.labels, strict=True)
        ]
        if state.window is None:
            window = self._window(state)
            models += [limits(plot.x_range, *window[:2]), limits(plot.y_range, *window[2:])]
        points, excuse = state.points, ""
        if len(points) and not (points.has_values(axes.x) and points.has_values(axes.y)):
            what = " and ".join(axes.labels) if all(axes.labels) else "place on a UMAP"
            advice = "Choose other axes under View, or go through the queue."
            excuse = notice(f"These spectra have no {what}", advice)
        return Update(html={"unplaced": excuse}, models=models)

    @draws("tool")
    def tool(self, state: State) -> Update:
        return Update(models=[(self._pan, {"active": state["tool"] == "pan"})])

    @draws("queue", "axes", "colour", "window", "pixels", "labels_shown", slow=True)
    def image(self, state: State) -> Update:
        if state.pixels is None:
            return Update()
        points, window, (x, y) = state.points, self._window(state), self._places(state)
        colouring = colouring_of(state, self.theme)
        narrowed = set(state.options) & {*url.FILTERS, *url.SELECTION}
        chosen = state.queue.rows if narrowed and len(state.queue) < len(points) else None
        image = raster.rasterise(x, y, colouring, chosen, window, state.pixels)
        left, right, bottom, top = window
        data = {
            "image": [image],
            "x": [left],
            "y": [bottom],
            "dw": [right - left],
            "dh": [top - bottom],
        }
        marked = np.empty(0, int)
        if self.navigator.kind == "inspect" and not queues.is_wide(state.options):
            flag = "FOF_CANDIDATE" if state["show"] == "fof" else "CANDIDATE"
            marked = np.flatnonzero(points.numbers(flag) == 1)
            there = (
                (x[marked] > left) & (x[marked] < right) & (y[marked] > bottom) & (y[marked] < top)
            )
            marked = marked[there]
            marked = marked[np.argsort(-points.numbers("SCORE")[marked])[:_MARKED]]
        return Update(
            html={self.name: legend(state, colouring, has_candidates=bool(len(marked)))},
            models=[
                (self._palette, {"palette": raster.full_palette(colouring, self.theme)}),
                (self._image, {"data": data}),
                (self._candidates, {"data": {"x": x[marked], "y": y[marked]}}),
            ],
        )

    @draws("queue", "axes")
    def outline(self, state: State) -> Update:
        points, options = state.points, state.options
        here = queues.selection_axes(points, options) == queues.axes_of(points, options)
        lasso, path = (url.shape(options if here else {}, name) for name in ("lasso", "path"))
        corners = stops = np.empty((0, 2))
        if path is not None:
            corners, stops = path, stations(path, queues.PATH_STATIONS)
        elif lasso is not None:
            corners = np.vstack([lasso, lasso[:1]])
        numbers = [str(number + 1) for number in range(len(stops))]
        return Update(
            models=[
                (self._outline, {"data": _xy(corners)}),
                (self._stations, {"data": _xy(stops) | {"text": numbers}}),
            ]
        )

    @draws("points", "axes", "current", "labels")
    def marks(self, state: State) -> Update:
        (x, y), labels = self._places(state), state.labels
        rows = state.points.rows_of(each for each in labels.of if labels.verdict(each))
        verdicts, places = [str(labels.verdict(each)) for each in rows], list(rows.values())
        labelled = {
            "x": x[places].tolist(),
            "y": y[places].tolist(),
            "colour": [self.paint(verdict) for verdict in verdicts],
            "marker": [marker(self.navigator.scheme, verdict) for verdict in verdicts],
        }
        here = list(state.points.rows_of(filter(None, [state.current])).values())
        ring = {"x": x[here].tolist(), "y": y[here].tolist()}
        return Update(models=[(self._labelled, {"data": labelled}), (self._ring, {"data": ring})])

    def _places(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        axes = queues.axes_of(state.points, state.options)
        return state.points.numbers(axes.x), state.points.numbers(axes.y)

    def _window(self, state: State) -> Window:
        if state.window:
            return Window(*state.window)
        axes, ends = queues.axes_of(state.points, state.options), []
        for name in (axes.x, axes.y):
            low, high = np.nan_to_num(state.points.extent(name)).tolist()
            margin = 0.05 * (high - low) or 1.0
            ends += [low - margin, high + margin]
        return Window(*ends)


def _xy(corners: np.ndarray) -> dict[str, list]:
    return {"x": corners[:, 0].tolist(), "y": corners[:, 1].tolist()}
