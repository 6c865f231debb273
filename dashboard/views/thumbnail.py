"""A spectrum as a small inline SVG."""

import numpy as np
from markupsafe import Markup

from fiberscope.dashboard.library import Item
from fiberscope.smoothing import extremes, smooth
from fiberscope.spectra import Arm

_WIDTH, _HEIGHT = 120, 100
_SPIKE = 5.0  # σ


def thumbnail(item: Item) -> Markup:
    if item.spectra is None:
        return Markup('<svg viewBox="0 0 120 40"><text x="60" y="22">cannot be read</text></svg>')
    if "thumbnail" not in item.extras:
        suspect = item.get("WAVE_MIN"), item.get("WAVE_MAX")
        item.extras["thumbnail"] = sketch(item.merged, None if None in suspect else suspect)
    return item.extras["thumbnail"]


def sketch(arm: Arm, suspect: tuple[float, float] | None = None) -> Markup:
    """An arm's first spectrum, smoothed, with a stroke for any pixel that stands out from that."""
    flux, ivar = arm.flux[0], arm.ivar[0]
    even = smooth(flux, ivar, len(flux) / 600)
    x = np.interp(arm.wave, arm.wave[[0, -1]], [0, _WIDTH])
    shapes = ""
    if suspect:
        left, right = np.interp(suspect, arm.wave, x)
        shapes += f'<rect x="{left - 1:.0f}" width="{right - left + 2:.0f}" height="{_HEIGHT}"/>'
    if np.isfinite(even).any():
        low, high = np.nanpercentile(even, [0.5, 99.8])
        low, span = min(low, 0), max(high - min(low, 0), 1e-6)
        y, raw = (
            np.clip(_HEIGHT * (0.88 - 0.72 * (v - low) / span), 0, _HEIGHT) for v in (even, flux)
        )
        sigmas = (flux - even) * np.sqrt(ivar)
        spikes = (i for i in extremes(sigmas, 60) if abs(sigmas[i]) > _SPIKE)
        strokes = "".join(f"M{x[i]:.1f} {y[i]:.0f}V{raw[i]:.0f}" for i in spikes)
        kept = extremes(even, 70)
        shapes += f'<path class="spikes" d="{strokes}"/><path d="{_path(x[kept], y[kept])}"/>'
    box = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none"'
    return Markup(f'<svg {box} aria-hidden="true">{shapes}</svg>')


def _path(x: np.ndarray, y: np.ndarray) -> str:
    """Straight lines, with the pen lifted at NaN."""
    drawn = np.isfinite(y)
    starts = drawn & ~np.r_[False, drawn[:-1]]
    steps = zip(starts[drawn].tolist(), x[drawn].tolist(), y[drawn].tolist(), strict=True)
    return "".join(f"{'M' if start else ' '}{a:.1f} {b:.0f}" for start, a, b in steps)
