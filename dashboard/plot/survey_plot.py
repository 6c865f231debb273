"""The kinds of plot that the survey's figures are made of, and how their clicks lead on."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd
from bokeh import models
from bokeh.models.annotations.legends import ColorBar
from bokeh.plotting import figure

from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.survey.rates import Survey

RATE_LABEL = "Flagged (%)"
_RATE_TIP = "Flagged", "@FLAGGED of @SPECTRA: @RATE{0.00}% (@LOW{0.00}–@HIGH{0.00})"
_PROGRAMS = ["dark", "bright", "backup"]
_MARKERS = ["circle", "square", "triangle", "diamond", "inverted_triangle", "hex", "star"]
_FOLLOW = """
const [row] = source.selected.indices
if (row === undefined) return
const query = new URLSearchParams(scope)
for (const name of columns) query.set(name.toLowerCase(), source.data[name][row])
if (query.get("program") === "unknown") query.delete("program")
location.href = `inspect?${query}`
"""


@dataclass(frozen=True)
class Plotter:
    """Draws one survey in one theme. With `linked`, a click opens the spectra in Inspect."""

    survey: Survey
    theme: Theme
    linked: bool

    @property
    def scope(self) -> dict[str, Any]:
        """The query arguments that keep Inspect to what the survey shows."""
        survey = self.survey
        scope = {"show": survey.selection, "night": survey.night, "production": survey.production}
        return {name: value for name, value in scope.items() if value is not None}

    def link(self, **arguments: Any) -> str | None:
        return f"inspect?{urlencode(self.scope | arguments)}" if self.linked else None

    def axes(self, x_label: str, y_label: str, **options: Any) -> figure:
        options = {
            "height": 230,
            "sizing_mode": "stretch_width",
            "tools": "box_zoom,reset",
        } | options
        plot = self.theme.figure(x_axis_label=x_label, y_axis_label=y_label, **options)
        plot.update(toolbar_location="right")
        plot.toolbar.autohide = True
        if y_label == RATE_LABEL:
            plot.y_range.update(start=0, default_span=1)
        return plot

    def style(self, program: str) -> tuple[str, str]:
        """A program's colour and marker, the same in every figure."""
        order = dict.fromkeys([*_PROGRAMS, *self.survey.programs["PROGRAM"], program])
        number = list(order).index(program) % len(_MARKERS)
        return self.theme.categories[number], _MARKERS[number]

    def points(
        self,
        plot: figure,
        rates: pd.DataFrame,
        x: str,
        y: str = "RATE",
        *,
        names: list[str],
        bars: bool = False,
        **glyph: Any,
    ) -> None:
        """Draw rows of a `Survey` table; the columns `names` say what a click leads to."""
        percent = {name: (100 * rates[name]).astype("f4") for name in ("RATE", "LOW", "HIGH")}
        shown = rates.assign(**percent)
        columns = {x, y, *names, *percent, "FLAGGED", "SPECTRA"}
        source = models.ColumnDataSource({name: _plain(shown[name]) for name in columns})
        if bars:
            colour = glyph.get("color", self.theme.faint)
            plot.segment(x, "LOW", x, "HIGH", source=source, color=colour, alpha=0.55)
        glyph = {"size": 7 if len(rates) < 300 else 3, "line_color": None} | glyph
        marks = plot.scatter(x, y, source=source, **glyph)
        marks.nonselection_glyph = None
        tips = [(name.capitalize(), f"@{name}") for name in names if name != "PRODUCTION"]
        plot.add_tools(
            models.HoverTool(renderers=[marks], tooltips=[*tips, _RATE_TIP], visible=False)
        )
        if self.linked:
            arguments = {"source": source, "scope": urlencode(self.scope), "columns": names}
            source.selected.js_on_change("indices", models.CustomJS(args=arguments, code=_FOLLOW))
            if not plot.select_one({"type": models.TapTool}):
                plot.add_tools(models.TapTool(visible=False))

    def by_program(self, plot: figure, rates: pd.DataFrame, x: str, y: str, **options: Any) -> None:
        for program, rows in rates.groupby("PROGRAM"):
            colour, marker = self.style(str(program))
            self.points(plot, rows, x, y, color=colour, marker=marker, **options)

    def rate_map(self, plot: figure, rates: pd.DataFrame, x: str, y: str, **options: Any) -> None:
        """Points coloured by their rate. A few extreme ones do not set the scale."""
        top = 100 * (rates["RATE"].quantile(0.995) or rates["RATE"].max()) or 1
        palette = [self.theme.rule, *self.theme.ramp]  # nothing flagged: barely there
        colours = models.LinearColorMapper(palette=palette, low=0, high=top)
        fill = {"field": "RATE", "transform": colours}
        self.points(plot, rates.sort_values("RATE"), x, y, fill_color=fill, **options)
        text = {"text_color": self.theme.muted, "text_font_size": "11px"}
        bar = ColorBar(color_mapper=colours, width=8, title=RATE_LABEL, padding=4)
        bar.update(background_fill_color=None, title_text_font_style="normal")
        bar.update(
            **{f"{part}_{k}": v for part in ("title", "major_label") for k, v in text.items()}
        )
        plot.add_layout(bar, "right")

    def histogram(
        self, x_label: str, y_label: str, values: pd.Series, programs: pd.Series
    ) -> figure:
        """A histogram for each program. Counts are logarithmic, as the tail is what matters."""
        plot = self.axes(x_label, y_label, y_axis_type="log")
        edges = np.linspace(0, 1.02 * values.max() or 1, 41 if len(values) > 100 else 17)
        for program, part in values.groupby(programs):
            counts, colour = np.histogram(part, edges)[0], self.style(str(program))[0]
            bins = {"left": edges[:-1], "right": edges[1:], "top": counts}
            filled: dict[str, Any] = {name: column[counts > 0] for name, column in bins.items()}
            plot.quad(**filled, bottom=0.5, color=colour, fill_alpha=0.35)
        plot.y_range.update(start=0.5)
        plot.yaxis.formatter = models.NumeralTickFormatter(format="0,0")
        plot.yaxis.ticker = models.FixedTicker(ticks=[1, 3, 10, 30, 100, 300, 1000, 3000, 10000])
        return plot


def _plain(column: pd.Series) -> Any:
    """As an array that travels to the browser in binary, or as a list of text."""
    if pd.api.types.is_integer_dtype(column):
        return column.to_numpy("i4")
    return column.tolist() if pd.api.types.is_string_dtype(column) else column.to_numpy()
