"""The paper's absorption mask: coarse bins in which the flux lies well below the continuum."""

from typing import NamedTuple

import numpy as np

from fiberscope.transitions import LYA, LYB


class Thresholds(NamedTuple):
    """Sigmas below the continuum that count as absorption, in three rest-frame ranges."""

    beta: float = 0.8  # blueward of Lyβ
    alpha: float = 1.1  # between Lyβ and Lyα
    red: float = 3.0


PAPER_THRESHOLDS = Thresholds()


def deficits(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(continuum - flux) / sigma in bins of 8 Å over the forest's S/N, but 4 to 16 Å wide.

    The arguments are those of `absorption_mask`.

    Returns:
        For each pixel, its bin's value (NaN without data) and its index in `Thresholds`.
    """
    deficit, zone = np.empty(flux.shape, "f4"), np.empty(flux.shape, "u1")
    for row, stretch in enumerate(1 + z):
        good = (ivar[row] > 0) & (wave < LYA * stretch)
        snr = np.median(flux[row, good] * np.sqrt(ivar[row, good])) if good.any() else 0
        bins = (wave - wave[0]) * np.clip(snr, 0.5, 2) / 8 + 1e-6
        _, firsts, bins = np.unique(bins.astype(int), return_index=True, return_inverse=True)
        weight = ivar[row] * np.isfinite(continuum[row])
        lack = np.bincount(bins, weight * np.nan_to_num(continuum[row] - flux[row]))
        with np.errstate(invalid="ignore"):
            deficit[row] = (lack / np.sqrt(np.bincount(bins, weight)))[bins]
        zone[row] = np.searchsorted([LYB, LYA], wave[firsts] / stretch, "right")[bins]
    return deficit, zone


def absorption_mask(
    wave: np.ndarray,
    flux: np.ndarray,
    ivar: np.ndarray,
    continuum: np.ndarray,
    z: np.ndarray,
    thresholds: Thresholds = PAPER_THRESHOLDS,
) -> np.ndarray:
    """Which pixels lie in a bin with significant absorption.

    Args:
        wave: (n,) observed Å, increasing.
        flux: (N, n).
        ivar: (N, n), zero where a pixel is bad.
        continuum: (N, n) in the units of `flux`; NaN where there is none.
        z: (N,).
        thresholds: By default the paper's.

    Returns:
        (N, n) bool.
    """
    deficit, zone = deficits(wave, flux, ivar, continuum, z)
    return deficit > np.array(thresholds, "f4")[zone]
