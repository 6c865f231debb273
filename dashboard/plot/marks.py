"""The kinds of HoloViews element that the survey's figures are made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from fiberscope.dashboard.plot.style import styled
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.survey.rates import Survey

RATE = hv.Dimension("RATE", label="Flagged", unit="%")
ZOOM = {"default_tools": ["box_zoom", "reset"]}

_RATE_TIP = "Flagged", "@FLAGGED of @SPECTRA: @RATE{0.00}% (@LOW{0.00}–@HIGH{0.00})"
_PROGRAMS = ["dark", "bright", "backup"]
_MARKERS = ["circle", "square", "triangle", "diamond", "inverted_triangle", "hex", "star"]


@dataclass(frozen=True)
class Marks:
    """Draws the tables of one survey in one theme. Rates are in percent."""

    survey: Survey
    theme: Theme

    def style(self, program: str) -> tuple[str, str]:
        """A program's colour and marker, the same in every figure."""
        order = dict.fromkeys([*_PROGRAMS, *self.survey.programs["PROGRAM"], program])
        number = list(order).index(program) % len(_MARKERS)
        return self.theme.categories[number], _MARKERS[number]

    def points(
        self, rates: pd.DataFrame, x: Any, y: Any = RATE, *, names: Sequence[str], **style: Any
    ) -> hv.Points:
        """Rows of a `Survey` table. The columns `names` say what each point is."""
        axes = [hv.Dimension(x), hv.Dimension(y)]
        placed = [axis.name for axis in axes]
        others = dict.fromkeys([*names, "RATE", "LOW", "HIGH", "FLAGGED", "SPECTRA"])
        carried = [name for name in others if name not in placed]
        tips = [(name.capitalize(), f"@{name}") for name in names if name != "PRODUCTION"]
        style = {"size": 7 if len(rates) < 300 else 3, "line_alpha": 0} | ZOOM | style
        points = hv.Points(_shown(rates, [*placed, *carried]), axes, carried)
        return points.opts(backend="bokeh", hover_tooltips=[*tips, _RATE_TIP], **style)

    def intervals(self, rates: pd.DataFrame, x: Any, colour: str = "") -> hv.Segments:
        """The 95% interval of each rate, in one colour or else in its program's."""
        x = hv.Dimension(x)
        rows = _shown(rates, [x.name, "LOW", "HIGH"])
        ends = rows[x.name], rows["LOW"], rows[x.name], rows["HIGH"]
        colours = [colour] * len(rates) if colour else [self.style(p)[0] for p in rates["PROGRAM"]]
        bars = hv.Segments((*ends, colours), [x, RATE, "x1", "y1"], "colour")
        return bars.opts(backend="bokeh", color="colour", alpha=0.55, show_legend=False, **ZOOM)

    def by_program(self, rates: pd.DataFrame, x: Any, y: Any = RATE, **options: Any) -> hv.Points:
        """Points in their programs' colours and shapes."""
        styles = {name: self.style(name) for name in rates["PROGRAM"].unique()}
        options["names"] = list(dict.fromkeys([*options["names"], "PROGRAM"]))
        return self.points(
            rates,
            x,
            y,
            color="PROGRAM",
            cmap={name: colour for name, (colour, _) in styles.items()},
            marker=hv.dim("PROGRAM").categorize(
                {name: shape for name, (_, shape) in styles.items()}
            ),
            **options,
        )

    def rate_plot(self, *layers: Any, hooks: Sequence[Any] = (), **options: Any) -> hv.Overlay:
        """Layers on an axis of rates, which starts from zero."""
        tops = [layer.range("y1" if "y1" in layer.kdims else RATE)[1] for layer in layers]
        top = 1.06 * np.nanmax([0, *tops]) or 1
        figure = hv.Overlay(layers)
        return styled(figure, self.theme, *hooks, ylim=(-0.02 * top, top), **options)

    def rate_map(self, rates: pd.DataFrame, x: Any, y: Any, **style: Any) -> hv.Points:
        """Points coloured by their rate. A few extreme ones do not set the scale."""
        top = 100 * (rates["RATE"].quantile(0.995) or rates["RATE"].max()) or 1
        points = self.points(rates.sort_values("RATE"), x, y, color="RATE", **style)
        return points.opts(
            backend="bokeh",
            cmap=[self.theme.rule, *self.theme.ramp],  # nothing flagged: barely there
            clim=(0, top),
            colorbar=True,
            clabel=RATE.pprint_label,
            colorbar_opts={"width": 8, "padding": 4, "bar_line_color": None, "major_tick_in": 0},
        )

    def histogram(self, x: Any, counted: str, values: pd.Series, programs: pd.Series) -> Any:
        """A histogram for each program. Counts are logarithmic, as the tail is what matters."""
        edges = np.linspace(0, 1.02 * values.max() or 1, 41 if len(values) > 100 else 17)
        boxes = [
            (left, 0.5, right, count, program)
            for program, part in values.groupby(programs)
            for left, right, count in zip(
                edges, edges[1:], np.histogram(part, edges)[0], strict=False
            )
            if count
        ]
        colours = {program: self.style(program)[0] for *_, program in boxes}
        figure = hv.Rectangles(boxes, [x, counted, "x1", "y1"], "PROGRAM")
        ticks = [(count, f"{count:,}") for count in (1, 3, 10, 30, 100, 300, 1000, 3000, 10000)]
        top = 1.3 * max(box[3] for box in boxes)
        axis = {"logy": True, "xlim": (0, edges[-1]), "ylim": (0.5, top), "yticks": ticks}
        look = {"color": "PROGRAM", "cmap": colours, "alpha": 0.45, "line_color": None}
        return styled(figure, self.theme, **axis, **look, **ZOOM)


def _shown(rates: pd.DataFrame, columns: list[str]) -> dict[str, np.ndarray]:
    """Columns as plain arrays, of the types that travel to the browser in binary."""
    shown = {}
    for name, column in rates[columns].items():
        if name in ("RATE", "LOW", "HIGH"):
            shown[name] = 100 * column.to_numpy("f4")
        elif pd.api.types.is_integer_dtype(column):
            shown[name] = column.to_numpy("i4")
        elif pd.api.types.is_string_dtype(column):  # HoloViews is slow over objects
            shown[name] = np.array(column.tolist(), str)
        else:
            shown[name] = column.to_numpy("f4" if pd.api.types.is_float_dtype(column) else None)
    return shown
