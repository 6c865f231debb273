"""The SpenderQ paper's figures of accuracy, from a `ContinuumComparison`."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from fiberscope.dashboard.plot.spectra import REST
from fiberscope.dashboard.plot.style import styled, theme_named
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.errors import InputError
from fiberscope.quasars.comparison import AFFE_RANGE, ContinuumComparison
from fiberscope.smoothing import in_pixels, smooth

_EXAMPLES, _PIXEL_QUASARS = 4, 200
_FEWEST = 5  # quasars at a wavelength, for its percentiles to be drawn
_FOREST = 912, 1300  # rest Å
_FLUX = hv.Dimension("flux", label="Flux (10⁻¹⁷ cgs)")  # the panels are too low for more
_RESIDUAL = hv.Dimension("residual", label="Estimate / reference − 1")


def continua(
    comparison: ContinuumComparison, figure: str = "residuals", *, theme: str = "light"
) -> Any:
    """How well continua agree with the true ones or, where those are unknown, picca's with ours.

    Args:
        comparison: From `compare_continua`. Its `take` chooses quasars.
        figure: "residuals", their median and 16th to 84th percentiles by wavelength; "affe", the
            distribution of the error in the forest; "pixels", that of the forest's pixels about
            our continuum, for the first 200 quasars; or, for the first four quasars, "spectra"
            with their continua, or "each" one's residuals.
        theme: "light" or "dark".
    """
    figures = {"residuals": _residuals, "affe": _affe, "pixels": _pixels}
    figures |= {"spectra": _spectra, "each": _each}
    if figure not in figures:
        raise InputError(f"No figure named {figure!r}; there are: {', '.join(figures)}")
    if comparison.quasars.empty:
        raise InputError("There is no quasar in this comparison")
    return figures[figure](comparison, theme_named(theme))


def _curve(x: Any, y: Any, label: str, colour: str, axis: Any = _RESIDUAL, **style: Any) -> Any:
    style = {"color": colour, "line_width": 1.5} | style
    return hv.Curve((x, y), REST, axis, label=label).opts(backend="bokeh", **style)


def _colour(method: str, theme: Theme) -> str:
    return theme.orange if method == "picca" else theme.blue


def _framed(layers: list[Any], theme: Theme, **options: Any) -> hv.Overlay:
    styled(layers[0], theme, **options)
    return hv.Overlay(layers)


def _zero(theme: Theme) -> Any:
    return hv.HLine(0).opts(backend="bokeh", color=theme.muted, line_width=1, line_dash="dotted")


def _residuals(comparison: ContinuumComparison, theme: Theme) -> Any:
    panels, bands = [], {}
    for method, residuals in comparison.residuals().items():
        table = pd.DataFrame(residuals, columns=comparison.rest_wave)
        bands[method] = table.loc[:, table.count() >= _FEWEST].quantile([0.16, 0.5, 0.84]).T
    for low, high, reach in ((*_FOREST, 0.3), (_FOREST[1], 3000, 0.15)):
        layers = []
        for method, band in bands.items():
            if len(band := band.loc[low:high]):
                # Between picca's regions there is nothing to shade.
                runs = (np.diff(band.index, prepend=0) > 4).cumsum()
                for _, run in band.groupby(runs):
                    ends = run.index, run[0.16], run[0.84]
                    area = hv.Area(ends, REST, [_RESIDUAL, "high"], group=f"{method} 16–84%")
                    look = {"color": _colour(method, theme), "fill_alpha": 0.25, "line_alpha": 0}
                    layers += [area.opts(backend="bokeh", **look)]
                    layers += [_curve(run.index, run[0.5], method, _colour(method, theme))]
        if layers:
            panels.append(_framed([*layers, _zero(theme)], theme, ylim=(-reach, reach)))
    if not panels:
        raise InputError(f"Percentiles need at least {_FEWEST} quasars; try the figure 'each'")
    return _layout(panels, 2)


def _affe(comparison: ContinuumComparison, theme: Theme) -> Any:
    """As in the paper, on the quasars that every method has."""
    columns = {"fiberscope": "AFFE", "picca": "PICCA_AFFE"}
    columns = {method: name for method, name in columns.items() if name in comparison.quasars}
    quasars, layers = comparison.quasars.dropna(subset=list(columns.values())), []
    edges, axis = np.linspace(0, 0.3, 31), ("AFFE", "Absolute fractional flux error")
    for method, name in columns.items():
        errors, colour = quasars[name].clip(upper=edges[-1]), _colour(method, theme)
        label = f"{method}, median {quasars[name].median():.3f}"
        bars = hv.Histogram(
            np.histogram(errors, edges), kdims=[axis], vdims=["Quasars"], label=label
        )
        layers.append(bars.opts(backend="bokeh", color=colour, fill_alpha=0.35, line_alpha=0))
        faint = np.histogram(errors[quasars["SNR"] < 1], edges)[0]
        steps = edges.repeat(2)[1:-1], faint.repeat(2)
        outline = hv.Curve(steps, axis, "Quasars", label=f"{method}, S/N < 1")
        layers.append(outline.opts(backend="bokeh", color=colour, line_width=1.5))
    return _framed(layers, theme, xlim=(0, edges[-1]), height=280)


def _pixels(comparison: ContinuumComparison, theme: Theme) -> Any:
    edges, counts = np.linspace(-5, 10, 76), np.zeros(75, int)
    for _, rows in comparison.quasars[:_PIXEL_QUASARS].groupby(["PRODUCTION", "BATCH"]):
        arm = comparison.workspace.load(rows).merged()
        for at, (row, z) in enumerate(rows["QSO_Z"].items()):
            rest = arm.wave / (1 + z)
            fitted = np.interp(rest, comparison.rest_wave, comparison.ours[row])
            depth = (fitted - arm.flux[at]) * np.sqrt(arm.ivar[at])
            used = (arm.ivar[at] > 0) & (rest > AFFE_RANGE[0]) & (rest < AFFE_RANGE[1])
            counts += np.histogram(depth[used], edges)[0]
    axis = "depth", "(Continuum − flux) / σ, in the Lyα forest"
    bars = hv.Histogram((edges, counts), kdims=[axis], vdims=["Pixels"])
    bars.opts(backend="bokeh", color=theme.blue, fill_alpha=0.6, line_alpha=0)
    return _framed([bars], theme, height=280)


def _each(comparison: ContinuumComparison, theme: Theme) -> Any:
    panels = []
    for row in range(min(len(comparison.quasars), _EXAMPLES)):
        one = comparison.take([row])
        layers = [
            _curve(one.rest_wave, residuals[0], method, _colour(method, theme), show_legend=not row)
            for method, residuals in one.residuals().items()
        ]
        frame = {"xlim": (_FOREST[0], 1600), "ylim": (-0.5, 0.5), "title": _title(one)}
        panels.append(_framed([*layers, _zero(theme)], theme, **frame))
    return _layout(panels, 2)


def _spectra(comparison: ContinuumComparison, theme: Theme) -> Any:
    panels: list[hv.Overlay] = []
    for row in range(min(len(comparison.quasars), _EXAMPLES)):
        one = comparison.take([row])
        arm = one.workspace.load(one.quasars).merged()
        wave = arm.wave / (1 + one.quasars["QSO_Z"].iloc[0])
        flux = smooth(arm.flux[0], arm.ivar[0], in_pixels(4, arm.wave))
        curves = {
            "Truth": (one.truth, theme.text),
            "fiberscope": (one.ours, theme.blue),
            "picca (mean flux)": (one.picca, theme.orange),
        }
        for limits in ((wave[0], min(wave[-1], one.rest_wave[-1])), (1020, 1260)):
            shown = {"axis": _FLUX, "show_legend": not panels}
            layers = [_curve(wave[::2], flux[::2], "Flux", theme.faint, line_width=0.8, **shown)]
            for label, (values, colour) in curves.items():
                if values is not None:
                    layers.append(_curve(one.rest_wave, values[0], label, colour, **shown))
            top = 1.3 * float(np.nanmax([v for v in (one.ours, one.truth) if v is not None]))
            frame = {"xlim": limits, "ylim": (-0.08 * top, top), "height": 170}
            panels.append(_framed(layers, theme, title=_title(one), **frame))
    return _layout(panels, 2)


def _title(one: ContinuumComparison) -> str:
    [quasar] = one.quasars.to_dict("records")
    return f"{quasar['TARGETID']}, z = {quasar['QSO_Z']:.2f}, S/N {quasar['SNR']:.1f}"


def _layout(panels: list[Any], columns: int) -> hv.Layout:
    layout = hv.Layout(panels).cols(columns)
    return layout.opts(backend="bokeh", shared_axes=False, sizing_mode="stretch_width")
