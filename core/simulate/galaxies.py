"""Schematic galaxy spectra: a dusty mixture of stars, and the emission lines of their gas."""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fiberscope.simulate.instrument import LINE_SIGMA, WAVE
from fiberscope.simulate.stars import LOG_STEP, REST_WAVE, photosphere
from fiberscope.spectra import LIGHT_SPEED

_TEMPERATURES = [25000, 9500, 6300, 5200, 4400, 3500]
_YOUNG = np.array([0.22, 0.30, 0.20, 0.12, 0.12, 0.04])  # shares of the light at 5500 Å
_OLD = np.array([0.003, 0.01, 0.12, 0.42, 0.35, 0.10])
_DISPERSIONS = [60, 110, 170, 250]  # km/s
_PIXELS = np.rint(np.log(WAVE / WAVE[0]) / LOG_STEP).astype(int)


@cache
def _stars(dispersion: int) -> np.ndarray:
    stars = np.array([photosphere(temperature) for temperature in _TEMPERATURES], "f4")
    return gaussian_filter1d(stars, dispersion / LIGHT_SPEED / LOG_STEP)


def starlight(z: float, youth: float, rng: np.random.Generator) -> np.ndarray:
    """(7781,) a galaxy's continuum on `WAVE`, in arbitrary units.

    Args:
        z: Redshift, up to 2.
        youth: From 0 (passive) to 1 (starburst).
        rng: Draws the mixture, the dust and the velocity dispersion.
    """
    shares = (youth * _YOUNG + (1 - youth) * _OLD) * rng.lognormal(0, 0.4, len(_OLD))
    dispersion = _DISPERSIONS[rng.integers(2) + (2 if youth < 0.2 else 0)]
    first = round(np.log(WAVE[0] / (1 + z) / REST_WAVE[0]) / LOG_STEP)
    seen = slice(first, first + _PIXELS[-1] + 1)
    dust = np.exp(-rng.uniform(0, 0.2 + 0.5 * youth) * 5500 / REST_WAVE[seen])
    return (shares.astype("f4") @ _stars(dispersion)[:, seen] * dust)[_PIXELS]


def add_nebular_lines(flux: np.ndarray, z: float, oii: float, rng: np.random.Generator) -> None:
    """Add emission lines to `flux` (7781,); `oii` is the [O II] flux in 1e-17 erg/s/cm²."""
    beta = oii * rng.lognormal(np.log(0.33), 0.35)
    alpha = beta * rng.uniform(2.9, 5.5)
    excitation = rng.normal()
    oiii = beta * np.exp(0.3 + 0.9 * excitation)
    nii = alpha * np.exp(-1.5 - 0.6 * excitation + rng.normal(0, 0.3))
    sii, blue_share = alpha * rng.uniform(0.1, 0.25), rng.uniform(0.4, 0.5)
    lines = {
        3727.09: oii * blue_share,
        3729.88: oii * (1 - blue_share),
        3869.86: 0.08 * oiii,
        3971.20: 0.15 * beta,
        4102.89: 0.25 * beta,
        4341.68: 0.45 * beta,
        4862.68: beta,
        4960.30: oiii / 3,
        5008.24: oiii,
        5877.25: 0.04 * alpha,
        6302.05: 0.04 * alpha,
        6549.86: nii / 3,
        6564.61: alpha,
        6585.27: nii,
        6718.29: sii,
        6732.67: 0.72 * sii,
        7137.77: 0.02 * alpha,
        9071.10: 0.05 * alpha,
    }
    dispersion = np.clip(rng.lognormal(np.log(60), 0.4), 20, 220) / LIGHT_SPEED
    centre = np.array(list(lines))[:, None] * (1 + z)
    width = np.hypot(centre * dispersion, LINE_SIGMA)
    pixels = np.rint((centre - WAVE[0]) / 0.8).astype(int) + np.arange(-35, 36)
    profile = np.exp(-0.5 * ((WAVE[0] + 0.8 * pixels - centre) / width) ** 2) / (2.507 * width)
    seen = (pixels >= 0) & (pixels < len(WAVE))
    np.add.at(flux, pixels[seen], (np.array(list(lines.values()))[:, None] * profile)[seen])
