"""The spectrum's Bokeh figure, empty. The scripts in `assets/inspect` find its parts by name."""

from functools import cache
from typing import Any

from bokeh.core.json_encoder import serialize_json
from bokeh.embed import json_item
from bokeh.models import CustomJS, Range1d

from fiberscope.dashboard.inspect.view import lightened, source
from fiberscope.dashboard.plot.curves import FLUX_LABEL, Curve
from fiberscope.dashboard.plot.spectrum_marks import Box, Name, Tick
from fiberscope.dashboard.runtime.theme import FONT, Theme

PLACED = "x_offset", "y_offset", "alpha"  # the columns of names that `plots.js` fills in


def blank_figure(theme: Theme, name: str, **options: Any) -> Any:
    ranges = {
        "x_range": Range1d(start=3600, end=9824, syncable=False, name=f"{name}-x"),
        "y_range": Range1d(syncable=False, name=f"{name}-y"),
    }
    figure = theme.figure(**ranges, name=name, lod_threshold=None, **options)
    figure.xgrid.visible = False
    return figure


class SpectrumFigure:
    """The `plot`, and the sources that it draws."""

    def __init__(self, theme: Theme) -> None:
        self.curves = source(*Curve._fields, "tint", name="curves")
        self.band = source("wave", "low", "high", name="band")
        self.boxes = source(*Box._fields, name="boxes")
        self.ticks = source(*Tick._fields, name="ticks")
        self.names = source(*Name._fields, *PLACED, name="names")
        # Room for the widest usual ticks: a frame that moves is laid out and painted twice more.
        self.plot = plot = blank_figure(theme, "spectrum", min_border_left=68, min_border_top=2)
        plot.xaxis[0].update(name="x-axis", axis_label="Observed wavelength (Å)")
        plot.xaxis[0].update(axis_label_standoff=1, major_label_standoff=3)
        plot.yaxis[0].update(name="y-axis", axis_label=FLUX_LABEL)
        # Marks keep their height whatever the flux axis does.
        frame = plot.subplot(
            x_source=plot.x_range, x_target=plot.x_range, y_source=Range1d(), y_target=plot.y_range
        )
        paint = {"color": "colour", "alpha": "alpha"}
        plot.multi_line("wave", "values", source=self.curves, line_width="width", color="tint")
        frame.quad("left", "right", "top", "bottom", source=self.boxes, line_width=0, **paint)
        plot.varea("wave", "low", "high", source=self.band, color=theme.orange, alpha=0.25)
        frame.segment("wave", "bottom", "wave", "top", source=self.ticks, **paint)
        frame.text(
            "wave",
            "height",
            "text",
            source=self.names,
            x_offset="x_offset",
            y_offset="y_offset",
            text_alpha="alpha",
            text_color="colour",
            text_font={"value": FONT},
            text_font_size="11px",
            text_align="center",
            text_baseline="middle",
        )
        crowded = CustomJS(code="fiberscope.placeNames(cb_obj.document)")
        for model, name in ((plot, "inner_width"), (plot, "inner_height"), (plot.x_range, "end")):
            model.js_on_change(name, crowded)


@cache
def twin(theme: Theme) -> str:
    """A copy for `Bokeh.embed.embed_item`, in which the page draws the next spectrum ahead."""
    return serialize_json(json_item(lightened(SpectrumFigure(theme).plot)))
