"""A closer look at the few narrow peaks that need one: their shape, and their companions."""

import numpy as np
import pandas as pd

from fiberscope.qa.faults import features
from fiberscope.qa.faults.cells import BLOCK, Binned
from fiberscope.qa.faults.evidence import Evidence

_OFFSETS = np.arange(-24, 25)  # pixels around a peak
_CENTRES = np.arange(-7, 7.1, 0.5)
_SIGMAS = np.array([0.7, 0.9, 1.15, 1.5, 1.9, 2.4, 3.0, 3.8, 4.8, 6.0, 7.5])  # pixels
_DOUBLET_SIGMAS = _SIGMAS[2:9]
_BLUE_SHARES = (0.4, 0.5)  # of [O II], from low density to high


def fit_profiles(evidence: Evidence, peaks: pd.DataFrame) -> pd.DataFrame:
    """Fit each peak as one Gaussian, as an [O II] doublet, and as one or two hot pixels.

    Returns:
        `peaks` with `wave` refined, and: `sigma` (Å); `gain`, the Gaussian's significance over
        the box's; `single`, the χ² by which it beats the doublet; `doublet_wave`; and `sharp`,
        the χ² by which hot pixels beat any profile that the spectrograph can pass.
    """
    columns = np.zeros((6, len(peaks)))
    for name, arm in evidence.arms.items():
        own = np.flatnonzero(peaks["arm"] == name)
        columns[:, own] = _fit(arm, peaks.iloc[own])
    names = ("wave", "sigma", "gain", "single", "doublet_wave", "sharp")
    return peaks.assign(**dict(zip(names, columns, strict=True)))


def other_redshift(evidence: Evidence, peaks: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Try each fitted peak as a galaxy's leading line, and look for that galaxy's other lines.

    Returns:
        The best redshift (P,), and its support (P,): 1 for each clear companion, less for a hint.
    """
    lines, leading = np.array(features.STRONG_LINES), np.array(features.LEADING_LINES)
    is_oii = leading == features.OII_BLEND
    z = np.where(is_oii, peaks[["doublet_wave"]], peaks[["wave"]]) / leading - 1
    wave = (1 + z[:, :, None]) * lines
    rows = np.broadcast_to(peaks["row"].to_numpy()[:, None, None], wave.shape)
    speed = (peaks["sigma"] / peaks["wave"]).to_numpy()[:, None, None]
    # A blended doublet is wider than its galaxy's other lines, by half its separation.
    split = (np.diff(features.OII)[0] / features.OII_BLEND / 2) ** 2
    spread = speed**2 + split * ((lines == features.OII_BLEND) * 1.0 - is_oii[:, None])
    sigma = np.maximum(wave * np.sqrt(spread.clip(1e-4**2)), 0.9)
    flux, error = _line_flux(evidence, rows, wave, sigma)

    own = lines == leading[:, None]
    lead_flux = (flux * own).sum(axis=2, keepdims=True)
    snr = flux / np.hypot(error, 0.01 * lead_flux)
    # A line of the catalogue's redshift cannot vouch for another.
    taken = features.velocity_to(wave / (1 + evidence.z[rows]), features.STRONG_LINES) < 250
    distinct = np.abs(z - evidence.z[rows[..., 0]])[..., None] > 0.003
    snr[own | (taken & distinct & (evidence.line_support[rows] > 5))] = 0
    # Lines that are a fixed part of the leading one must be there, if they could be seen.
    least = np.zeros(own.shape)
    for lead, line, share in _REQUIRED:
        least[leading == lead, lines == line] = share
    possible = (flux + 3 * error > least * lead_flux) | (least == 0)
    support = np.minimum((snr.clip(0) ** 2 - 3).clip(0) / 13, 1).sum(axis=2)
    support += is_oii * np.clip(-peaks[["single"]].to_numpy() / 9, 0, 1)
    support *= possible.all(axis=2) & (z > -0.005)
    best = np.arange(len(peaks)), support.argmax(axis=1)
    return z[best], support[best]


_REQUIRED = (
    (features.OIII, features.OIII_WEAK, 0.22),
    (features.NII, 6549.86, 0.2),
    (features.NII, features.HALPHA, 0.15),
)


def _cutouts(arm: Binned, rows: np.ndarray, pixel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flux above the continuum, and its inverse variance, around whole pixels; each (P, 49)."""
    pixels, rows = pixel[:, None] + _OFFSETS, rows[:, None]
    inside = pixels.clip(0, len(arm.arm.wave) - 1)
    place = ((inside - (BLOCK - 1) / 2) / BLOCK).clip(0, len(arm.block_wave) - 1.001)
    block = place.astype(int)
    left, right = arm.continuum[rows, block], arm.continuum[rows, block + 1]
    continuum = left + (place - block) * (right - left)
    ivar = arm.arm.ivar[rows, inside] * (pixels == inside)
    return arm.arm.flux[rows, inside] - continuum, ivar / (1 + ivar * (0.02 * continuum) ** 2)


def _gaussians(centres: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """(centres × sigmas, 49)."""
    x = (_OFFSETS - centres[:, None, None]) / sigmas[:, None]
    return np.exp(-0.5 * x**2).reshape(-1, len(_OFFSETS))


def _best(flux: np.ndarray, ivar: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The χ² (P,) that the best of the shapes removes, and which shape that is."""
    gain = ((flux * ivar) @ shapes.T).clip(0) ** 2 / (ivar @ shapes.T**2 + 1e-12)
    return gain.max(axis=1), gain.argmax(axis=1)


def _fit(arm: Binned, peaks: pd.DataFrame) -> list[np.ndarray]:
    pixel = peaks["pixel"].to_numpy().round().astype(int)
    flux, ivar = _cutouts(arm, peaks["row"].to_numpy(), pixel)
    flux *= np.sign(peaks[["height"]].to_numpy())
    wave, width = arm.arm.wave[pixel], np.gradient(arm.arm.wave)[pixel]

    single, which = _best(flux, ivar, _gaussians(_CENTRES, _SIGMAS))
    centre, sigma = _CENTRES[which // len(_SIGMAS)], _SIGMAS[which % len(_SIGMAS)]
    pixels = np.eye(len(_OFFSETS))[21:28]
    hot, _ = _best(flux, ivar, np.vstack([pixels, pixels[1:] + pixels[:-1]]))
    inside = (
        np.abs(_OFFSETS + (pixel - peaks["pixel"].to_numpy())[:, None])
        < peaks[["box"]].to_numpy() / 2
    )
    box = (flux * ivar * inside).sum(axis=1) ** 2 / ((ivar * inside).sum(axis=1) + 1e-12)

    doublet, doublet_centre = np.zeros((2, len(peaks)))
    gaps = np.rint(2 * wave * np.diff(features.OII)[0] / features.OII_BLEND / width) / 2
    for gap in np.unique(gaps):
        blue, red = (_gaussians(_CENTRES + part * gap, _DOUBLET_SIGMAS) for part in (-0.54, 0.46))
        shapes = np.vstack([share * blue + (1 - share) * red for share in _BLUE_SHARES])
        own = gaps == gap
        doublet[own], which = _best(flux[own], ivar[own], shapes)
        doublet_centre[own] = _CENTRES[which // len(_DOUBLET_SIGMAS) % len(_CENTRES)]
    gain = np.sqrt(np.maximum(single, hot) / (box + 1e-9)).clip(0.8, 1.3)
    # No real line is exactly Gaussian, so differences of shape count for less in a bright one.
    soften = 1 + single / 3000
    shape = (single - doublet) / soften, wave + doublet_centre * width, (hot - single) / soften
    return [wave + centre * width, sigma * width, gain, *shape]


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
        shape = np.exp(-0.5 * (x / sigma[seen, None]) ** 2) / (2.507 * sigma[seen, None])
        total[seen] += (flux * ivar * shape).sum(axis=1)
        norm[seen] += (ivar * shape**2).sum(axis=1)
    return total / (norm + 1e-12), 1 / np.sqrt(norm + 1e-12)
