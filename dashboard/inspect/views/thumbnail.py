"""A spectrum as a small inline SVG."""

import numpy as np
from markupsafe import Markup

from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum
from fiberscope.smoothing import block_means, extremes
from fiberscope.spectra import Arm

_WIDTH, _HEIGHT = 120, 100
_BINS = 160
_SPIKE = 5.0  # σ


def thumbnail(spectrum: LoadedSpectrum) -> Markup:
    if spectrum.spectra is None:
        return Markup('<svg viewBox="0 0 120 40"><text x="60" y="22">cannot be read</text></svg>')
    if "thumbnail" not in spectrum.extras:
        suspect = spectrum.get("WAVE_MIN"), spectrum.get("WAVE_MAX")
        spectrum.extras["thumbnail"] = sketch(spectrum.merged, None if None in suspect else suspect)
    return spectrum.extras["thumbnail"]


def sketch(arm: Arm, suspect: tuple[float, float] | None = None) -> Markup:
    """An arm's first spectrum, binned, with a stroke for any pixel that stands out from that."""
    flux, ivar, size = arm.flux[0], arm.ivar[0], -(-len(arm.wave) // _BINS)
    means = block_means(flux, ivar, size)
    x = (arm.wave - arm.wave[0]) * (_WIDTH / (arm.wave[-1] - arm.wave[0]))
    shapes = ""
    if suspect:
        left, right = np.interp(suspect, arm.wave, x)
        shapes += f'<rect x="{left - 1:.0f}" width="{right - left + 2:.0f}" height="{_HEIGHT}"/>'
    if len(ordered := np.sort(means[np.isfinite(means)])):
        low = min(ordered[len(ordered) // 100], 0)
        span = max(ordered[-1 - len(ordered) // 100] - low, 1e-6)
        y, raw = (_HEIGHT * (0.88 - 0.7 * (v - low) / span).clip(0, 1) for v in (means, flux))
        sigmas = (flux - means.repeat(size)[: len(flux)]) * np.sqrt(ivar)
        spikes = extremes(sigmas, 40)
        spikes = spikes[np.abs(sigmas[spikes]) > _SPIKE]
        strokes = "".join(f"M{x[i]:.1f} {y[i // size]:.0f}V{raw[i]:.0f}" for i in spikes)
        line = _path(x[::size] + _WIDTH / _BINS / 2, y)
        zero = _HEIGHT * (0.88 + 0.7 * low / span)
        shapes += f'<path class="zero" d="M0 {zero:.0f}H{_WIDTH}"/>'
        shapes += f'<path class="spikes" d="{strokes}"/><path d="{line}"/>'
    box = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none"'
    return Markup(f'<svg {box} aria-hidden="true">{shapes}</svg>')


def _path(x: np.ndarray, y: np.ndarray) -> str:
    """Straight lines, with the pen lifted at NaN."""
    drawn = np.isfinite(y)
    starts = drawn & ~np.r_[False, drawn[:-1]]
    steps = zip(starts[drawn].tolist(), x[drawn].tolist(), y[drawn].tolist(), strict=True)
    return "".join(f"{'M' if start else ' '}{a:.1f} {b:.0f}" for start, a, b in steps)
