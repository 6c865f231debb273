"""A closer look at the few narrow peaks that need one: their shape, and their companions."""

from functools import cache

import numpy as np
from scipy.special import log_ndtr

from fiberscope.instruments import Instrument
from fiberscope.qa.faults import lines
from fiberscope.qa.faults.binning import Binned
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence
from fiberscope.qa.faults.peaks import Peaks
from fiberscope.qa.faults.pixel_loops import BLOCK, TINY

_OFFSETS = np.arange(-24, 25)  # pixels around a peak
_CENTRES = np.arange(-6, 6.1, 0.5)
_SIGMAS = np.geomspace(0.7, 7.5, 11)  # pixels
_SPLIT = np.ptp(lines.OII_DOUBLET) / lines.OII


def fit_profiles(arm: Binned, peaks: Peaks, instrument: Instrument) -> Peaks:
    """Fit each peak as one Gaussian, as an [O II] doublet, and as one or two hot pixels.

    Returns:
        The peaks with `centre` and `sigma` (Å) of the Gaussian; `doublet_centre`; the χ² by which
        the doublet (`doublet`) and hot pixels (`sharp`) fit better; `gain`, the best χ² over the
        box's; and `on_sky`.
    """
    grid, pixel = arm.arm.wave, peaks["pixel"]
    flux, ivar = _cutouts(arm, peaks["row"], pixel)
    flux *= np.sign(peaks["height"][:, None])
    wave, width = grid[pixel], np.gradient(grid)[pixel]

    def fit(shapes: np.ndarray, own: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(P, shapes) the χ² that each shape removes."""
        return ((flux * ivar)[own] @ shapes.T).clip(0) ** 2 / (ivar[own] @ shapes.T**2 + TINY)

    narrowest = 0.8 * wave / instrument.resolving_power(grid)[pixel] / 2.355 / width
    singles = fit(_gaussians(0)) * (np.tile(_SIGMAS, len(_CENTRES)) > narrowest[:, None] / 1.15)
    single, (centre, sigma) = singles.max(axis=1), np.divmod(singles.argmax(axis=1), len(_SIGMAS))
    pixels = np.eye(len(_OFFSETS))[np.abs(_OFFSETS) < 4]
    hot = fit(np.vstack([pixels, pixels[1:] + pixels[:-1]])).max(axis=1)
    doublet, doublet_centre = np.zeros((2, len(pixel)))
    gaps = np.rint(2 * wave * _SPLIT / width) / 2
    for gap in np.unique(gaps):
        blue, red, own = _gaussians(-gap / 2), _gaussians(gap / 2), gaps == gap
        doublets = np.maximum(fit(blue + red, own), fit(blue + 1.45 * red, own))
        doublets *= np.tile(_SIGMAS, len(_CENTRES)) < 5
        doublet[own] = doublets.max(axis=1)
        doublet_centre[own] = _CENTRES[doublets.argmax(axis=1) // len(_SIGMAS)]
    half = peaks["box"][:, None] / 2
    inside = ivar * ((-half <= _OFFSETS) & (half > _OFFSETS))
    box = (flux * inside).sum(axis=1) ** 2 / (inside.sum(axis=1) + TINY)
    # No real line is exactly Gaussian, so differences of shape count for less in a bright one.
    soften = 1 + single * CONSTANTS.least_share**2
    columns = {
        "centre": wave + _CENTRES[centre] * width,
        "sigma": _SIGMAS[sigma] * width,
        "doublet_centre": wave + doublet_centre * width,
        "doublet": (doublet - single) / soften,
        "sharp": (hot - single) / soften,
        "gain": (np.maximum(single, hot) / (box + TINY)).clip(1, 1.7),
        "on_sky": (arm.sky[pixel] > CONSTANTS.sky_line)
        | (np.abs(wave[:, None] - lines.SKY).min(axis=1) < 4 * width),
    }
    return peaks.assign(**columns)


def other_redshift(evidence: Evidence, peaks: Peaks) -> tuple[np.ndarray, np.ndarray]:
    """Try each fitted peak as a galaxy's leading line, and look for that galaxy's other lines.

    Returns:
        The best redshift (P,), and ln of the odds (P,) of that galaxy against a lone peak.
    """
    listed, typical = np.array(list(lines.TYPICAL_FLUX.items())).T
    is_oii = lines.LEADING == lines.OII
    z = (
        np.where(is_oii, peaks["doublet_centre"][:, None], peaks["centre"][:, None]) / lines.LEADING
        - 1
    )
    wave = (1 + z[:, :, None]) * listed
    rows = np.broadcast_to(peaks["row"][:, None, None], wave.shape)
    # A blended doublet is wider than its galaxy's other lines, by half its separation.
    spread = (peaks["sigma"] / peaks["centre"])[:, None, None] ** 2
    spread = spread + (_SPLIT / 2) ** 2 * ((listed == lines.OII) * 1.0 - is_oii[:, None])
    flux, error = _line_flux(evidence, rows, wave, wave * np.sqrt(spread.clip(1e-4**2)))

    own = listed == lines.LEADING[:, None]
    expected = (flux * own).sum(axis=2, keepdims=True).clip(0) * typical / typical[: len(own), None]
    # A line of the catalogue's redshift cannot vouch for another.
    taken = lines.speed_to(wave / (1 + evidence.z[rows]), listed) < 2 * CONSTANTS.line_tolerance
    taken &= evidence.has_lines[rows] & (np.abs(z[..., None] - evidence.z[rows]) > 0.003)
    # Each companion's flux is drawn from a half-normal law, whose scale is the expected flux.
    ratio = (expected / error) ** 2
    snr = flux / error * np.sqrt(ratio / (1 + ratio))
    each = snr**2 / 2 + log_ndtr(snr) + np.log(2) - np.log1p(ratio) / 2
    odds = (np.minimum(each, CONSTANTS.decisive / 2) * ~(own | taken)).sum(axis=2)
    best_lone = np.maximum(peaks["sharp"][:, None], 0)
    odds += (is_oii * peaks["doublet"][:, None] - best_lone) / 2
    odds[z < -0.005] = -np.inf
    best = np.arange(len(z)), odds.argmax(axis=1)
    return z[best], odds[best]


def _cutouts(arm: Binned, rows: np.ndarray, pixel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flux above the continuum, and its inverse variance, around whole pixels; each (P, 49)."""
    pixels, continuum = pixel[:, None] + _OFFSETS, arm.continuum[rows, pixel // BLOCK, None]
    inside = rows[:, None], pixels.clip(0, len(arm.arm.wave) - 1)
    ivar = arm.arm.ivar[inside].astype("f8") * (pixels == inside[1])
    ivar /= 1 + ivar * (CONSTANTS.fidelity * continuum) ** 2
    return arm.arm.flux[inside].astype("f8") - continuum, ivar


@cache
def _gaussians(offset: float) -> np.ndarray:
    """(centres × sigmas, 49)."""
    x = (_OFFSETS - offset - _CENTRES[:, None, None]) / _SIGMAS[:, None]
    return np.exp(-0.5 * x**2).reshape(-1, len(_OFFSETS))


def _line_flux(
    evidence: Evidence, rows: np.ndarray, wave: np.ndarray, sigma: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The flux of Gaussians at `wave` with widths `sigma` (Å), and its error; any one shape."""
    total, norm = np.zeros((2, *wave.shape))
    for arm in evidence.arms.values():
        grid = arm.arm.wave
        seen = (wave > grid[0]) & (wave < grid[-1])
        pixel = np.searchsorted(grid, wave[seen])
        flux, ivar = _cutouts(arm, rows[seen], pixel)
        x = grid[(pixel[:, None] + _OFFSETS).clip(0, len(grid) - 1)] - wave[seen, None]
        width = np.maximum(sigma[seen], np.gradient(grid)[pixel])[:, None]
        shape = np.exp(-0.5 * (x / width) ** 2) / (np.sqrt(2 * np.pi) * width)
        # Against the local level, so that a broad line does not pass for a narrow one.
        shape -= ((ivar * shape).sum(axis=1) / (ivar.sum(axis=1) + TINY))[:, None]
        total[seen] += (flux * ivar * shape).sum(axis=1)
        norm[seen] += (ivar * shape**2).sum(axis=1)
    return total / (norm + TINY), 1 / np.sqrt(norm + TINY)
