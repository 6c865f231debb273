"""The figures of the QA paper's results: where the candidates are."""

from collections.abc import Callable
from typing import Any, NamedTuple

import holoviews as hv
import pandas as pd
from bokeh import models

from fiberscope.dashboard.plot.marks import RATE, ZOOM, Marks
from fiberscope.dashboard.plot.style import overlayable, styled, theme_named
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.survey.rates import Survey
from fiberscope.workspace import Workspace

_BATCH = ("BATCH", "PRODUCTION")
_LEAST_SPAN = pd.Timedelta(days=5)
_WARNING = hv.Dimension("VALUE", label="ZWARN value")


def _fibers(draw: Marks) -> Any:
    survey, theme, x = draw.survey, draw.theme, ("FIBER", "Fiber")
    failing = survey.failing_fibers
    layers = [
        draw.points(
            survey.fibers.drop(failing.index), x, names=["FIBER"], color=theme.muted, alpha=0.6
        )
    ]
    if len(failing):
        marked: dict[str, Any] = {"color": theme.anomaly, "marker": "diamond", "size": 9}
        bars = draw.intervals(failing, x, theme.anomaly)
        layers += [bars, draw.points(failing, x, names=["FIBER"], **marked)]
    count = max(survey.instrument.fibers or 1, survey.fibers["FIBER"].max())
    axis: dict[str, Any] = {"xlim": (-0.005 * count, 1.005 * count)}
    if petal := survey.instrument.fibers_per_petal:
        axis["xticks"] = list(range(0, count + 1, petal))
        axis["hooks"] = [lambda plot: plot.xgrid[0].update(grid_line_color=theme.faint)]
    return draw.rate_plot(*layers, **axis)


def _petals(draw: Marks) -> Any:
    petals, instrument, x = draw.survey.petals, draw.survey.instrument, ("X", "Petal")
    number = petals.groupby("PROGRAM").ngroup()
    placed = petals.assign(X=petals["PETAL"] + 0.18 * (number - number.max() / 2))
    built = (instrument.fibers or 0) // (instrument.fibers_per_petal or 10**9)
    count = int(max(built, petals["PETAL"].max() + 1))
    layers = draw.intervals(placed, x), draw.by_program(placed, x, names=["PETAL"])
    return draw.rate_plot(*layers, xlim=(-0.6, count - 0.4), xticks=list(range(count)))


def _focal_plane(draw: Marks) -> Any:
    placed = draw.survey.fibers.dropna(subset="X")
    figure = draw.rate_map(placed, ("X", "X (mm)"), ("Y", "Y (mm)"), names=["FIBER"], size=4)

    def round_plane(plot: Any) -> None:  # `data_aspect` would fix the plot's shape as well
        plot.update(x_range=models.DataRange1d(), y_range=models.DataRange1d(), match_aspect=True)

    return styled(figure, draw.theme, round_plane, height=330)


def _sky(draw: Marks) -> Any:
    axes = ("RA", "Right ascension (°)"), ("DEC", "Declination (°)")
    figure = draw.rate_map(draw.survey.tiles.dropna(subset="RA"), *axes, names=_BATCH)
    return styled(figure, draw.theme, height=330, invert_xaxis=True, padding=0.05)


def _nights(draw: Marks) -> Any:
    nights, x = draw.survey.nights, ("DATE", "Night")
    dates = pd.to_datetime(nights["NIGHT"].astype(str), format="%Y%m%d", errors="coerce")
    nights = nights.assign(DATE=dates).dropna(subset="DATE")
    bars = [draw.intervals(nights, x)] if len(nights) < 300 else []
    margin = _LEAST_SPAN / 2 + 0.02 * (dates.max() - dates.min())
    limits = dates.min() - margin, dates.max() + margin
    points = draw.by_program(nights, x, names=["NIGHT"])
    return draw.rate_plot(*bars, points, xlim=limits, hooks=[_in_whole_days])


def _in_whole_days(plot: Any) -> None:
    """Four ticks over five days or more never come down to hours, which a night does not have."""
    plot.x_range.min_interval = _LEAST_SPAN.to_pytimedelta()
    plot.xaxis[0].ticker.desired_num_ticks = 4
    plot.xaxis[0].formatter = models.DatetimeTickFormatter(days="%d %b", months="%b %Y")


def _programs(draw: Marks) -> Any:
    rates = draw.survey.surveys
    if (rates["SURVEY"] == "unknown").all():
        x, names = ("GROUP", "Program"), rates["PROGRAM"]
    else:
        x, names = ("GROUP", "Survey and program"), rates["SURVEY"] + "\n" + rates["PROGRAM"]
    rates = rates.assign(GROUP=names)
    points = draw.by_program(rates, x, names=["SURVEY"], size=10, show_legend=False)
    return draw.rate_plot(draw.intervals(rates, x), points, xrotation=60 * (len(rates) > 8))


def _common_warnings(draw: Marks) -> pd.DataFrame:
    common = draw.survey.zwarn.nlargest(8, ["FLAGGED", "SPECTRA"]).sort_values("ZWARN")
    return common.assign(VALUE=common["ZWARN"].astype(str))


def _zwarn(draw: Marks) -> Any:
    common = _common_warnings(draw)
    points = draw.points(common, _WARNING, names=["ZWARN"], color=draw.theme.muted, size=10)
    return draw.rate_plot(draw.intervals(common, _WARNING, draw.theme.muted), points)


def _zwarn_shares(draw: Marks) -> Any:
    common, y = _common_warnings(draw), ("SHARE", "Of the flagged spectra (%)")
    names, shares = common["VALUE"].tolist(), (100 * common["SHARE"]).tolist()
    if (rest := draw.survey.zwarn["SHARE"].drop(common.index).sum()) > 0:
        names, shares = [*names, "other"], [*shares, 100 * rest]
    bars = hv.Bars((names, shares), _WARNING, y)
    bars.opts(backend="bokeh", color=draw.theme.faint, line_color=None, bar_width=0.6, **ZOOM)
    above = [share + 0.02 * max(shares) for share in shares]
    labels = hv.Labels((names, above, [f"{share:.1f}" for share in shares]), [_WARNING, y], "text")
    text = {"text_color": draw.theme.muted, "text_font_size": "11px", "text_baseline": "bottom"}
    labels.opts(backend="bokeh", **text, **ZOOM)
    return styled(bars * labels, draw.theme, ylim=(0, 1.15 * max(shares)))


def _tile_rates(draw: Marks) -> Any:
    tiles = draw.survey.tiles
    return draw.histogram(RATE, "Tiles", 100 * tiles["RATE"], tiles["PROGRAM"])


def _fiber_rates(draw: Marks) -> Any:
    fibers = draw.survey.fibers_by_program
    return draw.histogram(RATE, "Fibers", 100 * fibers["RATE"], fibers["PROGRAM"])


def _counts(draw: Marks) -> Any:
    axes = ("SPECTRA", "Spectra in the tile"), ("FLAGGED", "Flagged spectra")
    figure = draw.by_program(draw.survey.tiles, *axes, names=_BATCH, alpha=0.7)
    return styled(figure, draw.theme, padding=0.06)


def _times(draw: Marks) -> Any:
    tiles = draw.survey.tiles
    return draw.histogram("Seconds", "Tiles", tiles["SECONDS"].astype(float), tiles["PROGRAM"])


class Chart(NamedTuple):
    """One figure of a survey.

    Attributes:
        table, column: What it needs of the `Survey`.
        width: In sixths of a page.
        picks: The columns that select the spectra behind one of its points.
    """

    title: str
    draw: Callable[[Marks], Any]
    table: str
    column: str
    width: int
    picks: tuple[str, ...] = ()


CHARTS = {
    "fibers": Chart(
        "By fiber; diamonds fail more often than chance", _fibers, "fibers", "FIBER", 4, ("FIBER",)
    ),
    "petals": Chart("By petal", _petals, "petals", "PETAL", 2, ("PETAL", "PROGRAM")),
    "focal_plane": Chart("On the focal plane", _focal_plane, "fibers", "X", 2, ("FIBER",)),
    "sky": Chart("On the sky", _sky, "tiles", "RA", 4, _BATCH),
    "nights": Chart("By night", _nights, "nights", "NIGHT", 3, ("NIGHT", "PROGRAM")),
    "programs": Chart(
        "By survey and program", _programs, "surveys", "PROGRAM", 3, ("SURVEY", "PROGRAM")
    ),
    "zwarn": Chart("By the pipeline's warning", _zwarn, "zwarn", "ZWARN", 3, ("ZWARN",)),
    "zwarn_shares": Chart("Warnings on the flagged spectra", _zwarn_shares, "zwarn", "SHARE", 3),
    "tile_rates": Chart("Spread of the tiles' rates", _tile_rates, "tiles", "RATE", 3),
    "fiber_rates": Chart("Spread of the fibers' rates", _fiber_rates, "fibers", "RATE", 3),
    "counts": Chart("Flagged against scanned", _counts, "tiles", "SPECTRA", 3, _BATCH),
    "times": Chart("Time to scan a tile", _times, "tiles", "SECONDS", 3),
}


def charts_of(rates: Survey) -> dict[str, Chart]:
    """Those of `CHARTS` that the data can fill: SDSS has no petals, a healpix file no night."""
    return {
        name: chart
        for name, chart in CHARTS.items()
        if getattr(rates, chart.table)[chart.column].notna().any()
    }


def survey(rates: Survey | Workspace | PathLike, figure: str = "", *, theme: str = "light") -> Any:
    """The Survey screen's figures as a HoloViews `Layout`, or one of them alone.

    Args:
        rates: A `Survey`, or a workspace for its default one.
        figure: One of fibers, petals, focal_plane, sky, nights, programs, zwarn, zwarn_shares,
            tile_rates, fiber_rates, counts and times. By default, all that the data can fill.
        theme: "light" or "dark".
    """
    rates = rates if isinstance(rates, Survey) else Survey(rates)
    charts, draw = charts_of(rates), Marks(rates, theme_named(theme))
    if not charts:
        raise InputError(f"Nothing was scanned into {rates.workspace.path}")
    if figure and figure not in charts:
        raise InputError(f"This survey has no figure {figure!r}; it has: {', '.join(charts)}")
    titled = [
        overlayable(chart.draw(draw).opts(backend="bokeh", title=chart.title))
        for name, chart in charts.items()
        if figure in ("", name)
    ]
    if figure:
        return titled[0]
    layout = hv.Layout(titled).cols(2)
    return layout.opts(backend="bokeh", shared_axes=False, sizing_mode="stretch_width")
