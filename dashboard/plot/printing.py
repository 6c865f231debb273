"""Drawing with HoloViews' matplotlib backend what was styled for its Bokeh one."""

from collections.abc import Iterator
from typing import Any

import holoviews as hv
import holoviews.plotting.mpl  # `hv.extension` would also change the user's own backend
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, is_color_like

_POINTS = 0.6  # in print, for each pixel on screen
_LETTER = 0.075  # inches
_MANY = 5000  # marks, beyond which a vector file is slow to open
_FRAME = "title xlabel ylabel xlim ylim logx logy xticks yticks invert_xaxis invert_yaxis padding"
_MARKERS = {"circle": "o", "square": "s", "triangle": "^", "inverted_triangle": "v"}
_MARKERS |= {"diamond": "D", "hex": "h", "star": "*", "cross": "+", "x": "x"}
_TABULAR = hv.element.Chart, hv.element.Geometry, hv.Labels


def draw_panel(panel: Any, axes: Axes) -> None:
    """Draw an element or an overlay on `axes`."""
    layers, stated = panel.traverse(specs=[hv.Element]), dict[str, Any]()
    for part in (*reversed(layers), panel):
        stated |= part.opts.get("plot", "bokeh", False).kwargs
    frame = {name: stated[name] for name in _FRAME.split() if name in stated}
    places = _Places(layers)
    parts = [_restyled(*part, places) for layer in layers for part in _by_class(layer)]
    overlay, renderer = hv.Overlay(parts), hv.Store.renderers["matplotlib"]
    plot = renderer.plotting_class(overlay)(
        overlay,
        **{"fig": axes.figure, "axis": axes, "renderer": renderer},
        **{"title": "", "show_frame": True} | places.frame(frame),
    )
    plot.initialize_plot()

    places.label(axes)
    for axis, name in ((axes.xaxis, "xticks"), (axes.yaxis, "yticks")):
        if axis.get_scale() == "log":  # matplotlib's own labels are formulae
            axis.set_minor_formatter(ticker.NullFormatter())
            if name not in frame:
                axis.set_major_formatter("{x:g}")
    axes.tick_params(top=not axes.texts, right=True)
    for text in axes.texts:
        text.set(clip_on=True, in_layout=False)
    if "xticks" in frame:
        _thin_labels(axes)
    # The focal plane is kept round by a hook of Bokeh's, which cannot run here.
    to_scale = all(label.endswith("(mm)") for label in (axes.get_xlabel(), axes.get_ylabel()))
    axes.set_aspect(stated.get("data_aspect") or ("equal" if to_scale else "auto"))
    if (legend := axes.get_legend()) is not None:
        legend.remove()
        named = plot.handles["legend_data"]
        axes.legend(list(named), list(named.values()), ncols=1 + len(named) // 7)
    for drawn in plot.subplots.values():
        artist, layer = drawn.handles.get("artist"), drawn.current_frame
        if isinstance(layer, hv.Points | hv.Scatter) and artist is not None:
            artist.set_rasterized(len(layer) > _MANY)
            if artist.get_array() is not None:
                label = stated.get("clabel") or layer.vdims[0].pprint_label
                axes.figure.colorbar(artist, ax=axes, label=label, pad=0.01, aspect=30)


def _thin_labels(axes: Axes) -> None:
    """Label every second or third of the chosen ticks, if the panel has no room for all."""
    labels = axes.get_xticklabels()
    inches = axes.bbox.width / axes.figure.dpi
    needed = len(labels) * _LETTER * max((len(each.get_text()) + 1 for each in labels), default=0)
    for number, label in enumerate(labels):
        label.set_visible(number % int(1 + needed / inches) == 0)


class _Places:
    """Numbers for an x axis of names or dates, which several of the backend's plots refuse."""

    def __init__(self, layers: list[Any]) -> None:
        columns = [pd.Series(e.dimension_values(0)) for e in layers if isinstance(e, _TABULAR)]
        self._dated = any(map(pd.api.types.is_datetime64_any_dtype, columns))
        texts = (column for column in columns if pd.api.types.is_string_dtype(column))
        names = dict.fromkeys(name for column in texts for name in column)
        self._named = {name: number for number, name in enumerate(names)}

    def of(self, layer: Any) -> Any:
        if not (self._dated or self._named) or not isinstance(layer, _TABULAR):
            return layer
        table = layer.dframe()
        for dimension in layer.kdims[::2]:
            x = table[dimension.name]
            table[dimension.name] = dates.date2num(x) if self._dated else x.map(self._named)
        return layer.clone(table)

    def frame(self, options: dict[str, Any]) -> dict[str, Any]:
        if self._dated and "xlim" in options:
            return options | {"xlim": tuple(dates.date2num(options["xlim"]))}
        if self._named:
            ticks = list(enumerate(self._named))
            return options | {"xticks": ticks, "xlim": (-0.5, len(ticks) - 0.5)}
        return options

    def label(self, axes: Axes) -> None:
        if self._dated:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(3, integer=True))
            axes.xaxis.set_major_formatter(dates.DateFormatter("%Y-%m-%d"))


def _by_class(layer: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """A layer and its Bokeh style; one for each class if a column of text colours it."""
    style = dict(layer.opts.get("style", "bokeh", False).kwargs)
    in_legend = layer.opts.get("plot", "bokeh", False).kwargs.get("show_legend", True)
    colour = style.get("color")
    if not isinstance(colour, str) or colour not in layer.dimensions(label="name"):
        yield layer.relabel(layer.label * in_legend), style
        return
    values = pd.Series(layer.dimension_values(colour, expanded=False))
    if pd.api.types.is_numeric_dtype(values):
        yield layer.clone(vdims=[layer.get_dimension(colour)], label=""), style
        return
    palette = style.pop("cmap", None)
    palette = palette if isinstance(palette, dict) else {}
    for number, name in enumerate(values.unique()):
        literal = not palette and is_color_like(name)  # the column holds the colours themselves
        part = layer.select(**{colour: name}).relabel(str(name) * (in_legend and not literal))
        own = {"color": name if literal else palette.get(name, f"C{number}")}
        if isinstance(style.get("marker"), hv.dim):
            own["marker"] = style["marker"].apply(part)[0]
        yield part, style | own


def _restyled(layer: Any, style: dict[str, Any], places: _Places) -> Any:
    """`layer`, with those of matplotlib's options that mean the same as Bokeh's `style`."""
    colour = style.get("fill_color", style.get("color", style.get("line_color")))
    outlined = style.get("line_alpha") != 0 and "line_color" in style and style["line_color"]
    options = {
        "color": colour,
        "alpha": style.get("fill_alpha", style.get("alpha")),
        "linewidth": _POINTS * style.get("line_width", 1.2),
        "linestyle": style.get("line_dash"),
    }
    if isinstance(layer, hv.Points | hv.Scatter):
        options["s"] = (_POINTS * style.get("size", 4)) ** 2
        options["marker"] = _MARKERS.get(style.get("marker", "circle"), "o")
        options["edgecolors"] = outlined or "none"
        if "fill_color" in style and colour is None:
            options["facecolors"] = "none"
        if isinstance(palette := style.get("cmap"), list):
            options["cmap"] = ListedColormap(palette)
        options["clim"] = layer.opts.get("plot", "bokeh", False).kwargs.get("clim")
    elif isinstance(layer, hv.Area):  # it inherits a curve's `color`, which overrules the face's
        options |= {"facecolor": colour, "edgecolor": "none", "linewidth": 0}
    elif isinstance(layer, hv.Rectangles | hv.Histogram):
        options |= {"color": None, "facecolor": colour, "edgecolor": outlined or "none"}
    elif isinstance(layer, hv.Labels):
        baseline = style.get("text_baseline", "middle").replace("middle", "center")
        options = {"color": style.get("text_color"), "size": 6, "verticalalignment": baseline}
        options["horizontalalignment"] = style.get("text_align")
    known = hv.Store.options("matplotlib")[type(layer).__name__].groups
    allowed = {*known["style"].allowed_keywords, *known["plot"].allowed_keywords}
    options = {k: v for k, v in options.items() if v is not None and k in allowed}
    own = layer.opts.get(backend="matplotlib", defaults=False).kwargs  # the user's come first
    return places.of(layer).options(backend="matplotlib", **options | own)
