"""The figures of the QA paper's results, for the Survey screen and the report."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from bokeh import models
from bokeh.plotting import figure

from fiberscope.dashboard.plot.survey_plot import RATE_LABEL, Plotter
FIBERS = 5000

_BATCH = ["BATCH", "PRODUCTION"]


def _fibers(draw: Plotter) -> figure:
    fibers, theme = draw.survey.fibers, draw.theme
    plot = draw.axes("Fiber", RATE_LABEL, x_range=(-20, FIBERS + 20))
    plot.xaxis.ticker = plot.xgrid.ticker = models.FixedTicker(
        ticks=list(range(0, FIBERS + 1, 500))
    )
    plot.xgrid.grid_line_color = theme.faint  # the petals' boundaries
    failing = fibers.index.isin(draw.survey.failing_fibers.index)
    draw.points(plot, fibers[~failing], "FIBER", names=["FIBER"], color=theme.muted, alpha=0.6)
    marked: dict[str, Any] = {"color": theme.anomaly, "marker": "diamond", "size": 9}
    draw.points(plot, fibers[failing], "FIBER", names=["FIBER"], bars=True, **marked)
    return plot


def _petals(draw: Plotter) -> figure:
    petals = draw.survey.petals
    plot = draw.axes("Petal", RATE_LABEL, x_range=(-0.6, 9.6))
    plot.xaxis.ticker = list(range(10))
    number = petals.groupby("PROGRAM").ngroup()
    placed = petals.assign(X=petals["PETAL"] + 0.18 * (number - number.max() / 2))
    draw.by_program(plot, placed, "X", "RATE", names=["PETAL", "PROGRAM"], bars=True)
    return plot


def _focal_plane(draw: Plotter) -> figure:
    plot = draw.axes("X (mm)", "Y (mm)", match_aspect=True, height=330)
    draw.rate_map(plot, draw.survey.fibers.dropna(subset="X"), "X", "Y", names=["FIBER"], size=4)
    return plot


def _sky(draw: Plotter) -> figure:
    plot = draw.axes("Right ascension (°)", "Declination (°)", height=330)
    plot.x_range.update(flipped=True)
    draw.rate_map(plot, draw.survey.tiles.dropna(subset="RA"), "RA", "DEC", names=_BATCH)
    return plot


def _nights(draw: Plotter) -> figure:
    nights = draw.survey.nights
    dates = pd.to_datetime(nights["NIGHT"].astype(str), format="%Y%m%d", errors="coerce")
    plot = draw.axes("Night", RATE_LABEL, x_axis_type="datetime")
    plot.x_range.update(
        default_span=6 * 86_400_000, range_padding=0.2 if len(nights) < 50 else 0.04
    )
    plot.xaxis.formatter = models.DatetimeTickFormatter(days="%d %b", months="%b %Y")
    options: dict[str, Any] = {"names": ["NIGHT", "PROGRAM"], "bars": len(nights) < 300}
    draw.by_program(plot, nights.assign(DATE=dates), "DATE", "RATE", **options)
    return plot


def _programs(draw: Plotter) -> figure:
    programs = draw.survey.programs
    plot = draw.axes("Program", RATE_LABEL, x_range=programs["PROGRAM"].tolist())
    draw.by_program(plot, programs, "PROGRAM", "RATE", names=["PROGRAM"], bars=True, size=10)
    return plot


def _zwarn(draw: Plotter) -> figure:
    common = draw.survey.zwarn.nlargest(8, ["FLAGGED", "SPECTRA"]).sort_values("ZWARN")
    common = common.assign(VALUE=common["ZWARN"].astype(str))
    plot = draw.axes("ZWARN", RATE_LABEL, x_range=common["VALUE"].tolist())
    draw.points(plot, common, "VALUE", names=["ZWARN"], bars=True, color=draw.theme.muted, size=10)
    return plot


def _tile_rates(draw: Plotter) -> figure:
    tiles = draw.survey.tiles
    return draw.histogram(RATE_LABEL, "Tiles", 100 * tiles["RATE"], tiles["PROGRAM"])


def _fiber_rates(draw: Plotter) -> figure:
    fibers = draw.survey.fibers_by_program
    return draw.histogram(RATE_LABEL, "Fibers", 100 * fibers["RATE"], fibers["PROGRAM"])


def _counts(draw: Plotter) -> figure:
    plot = draw.axes("Spectra in the tile", "Flagged spectra")
    draw.by_program(plot, draw.survey.tiles, "SPECTRA", "FLAGGED", names=_BATCH, alpha=0.7)
    return plot


def _times(draw: Plotter) -> figure:
    tiles = draw.survey.tiles
    return draw.histogram("Seconds", "Tiles", tiles["SECONDS"].astype(np.float64), tiles["PROGRAM"])


class Chart(NamedTuple):
    """A figure, the `Survey` table and column that it needs, and its width in sixths of a page."""

    title: str
    draw: Callable[[Plotter], figure]
    table: str
    column: str
    width: int


CHARTS = [
    Chart("By fiber; diamonds fail more often than chance", _fibers, "fibers", "FIBER", 4),
    Chart("By petal", _petals, "petals", "PETAL", 2),
    Chart("On the focal plane", _focal_plane, "fibers", "X", 2),
    Chart("On the sky", _sky, "tiles", "RA", 4),
    Chart("By night", _nights, "nights", "NIGHT", 2),
    Chart("By program", _programs, "programs", "PROGRAM", 2),
    Chart("By the pipeline's warning", _zwarn, "zwarn", "ZWARN", 2),
    Chart("Spread of the tiles' rates", _tile_rates, "tiles", "RATE", 3),
    Chart("Spread of the fibers' rates", _fiber_rates, "fibers", "RATE", 3),
    Chart("Flagged against scanned", _counts, "tiles", "SPECTRA", 3),
    Chart("Time to scan a tile", _times, "tiles", "SECONDS", 3),
]


def figures(draw: Plotter) -> Iterator[tuple[Chart, figure]]:
    """Those of `CHARTS` that the data can fill: SDSS has no petals, a healpix file no night."""
    for chart in CHARTS:
        if getattr(draw.survey, chart.table)[chart.column].notna().any():
            yield chart, chart.draw(draw)
