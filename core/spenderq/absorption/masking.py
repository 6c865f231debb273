"""The paper's absorption mask: coarse bins in which the flux lies well below the continuum."""

from typing import NamedTuple

import numba
import numpy as np

from fiberscope.transitions import LYA, LYB


class Thresholds(NamedTuple):
    """Sigmas below the continuum that count as absorption, in three rest-frame ranges."""

    beta: float = 0.8  # blueward of Lyβ
    alpha: float = 1.1  # between Lyβ and Lyα
    red: float = 3.0


PAPER_THRESHOLDS = Thresholds()


@numba.njit(cache=True, nogil=True)
def _deficits(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    deficit, zone = np.zeros(flux.shape, np.float32), np.zeros(flux.shape, np.uint8)
    for row in range(len(z)):
        blue = np.searchsorted(wave, LYA * (1 + z[row]))
        good = np.flatnonzero(ivar[row, :blue] > 0)
        snr = np.median(flux[row][good] * np.sqrt(ivar[row][good])) if len(good) else 0.0
        width = 8 / min(max(snr, 0.5), 2.0)  # 4 to 16 Å
        first = 0
        while first < len(wave):
            end = wave[0] + width * (np.floor((wave[first] - wave[0]) / width + 1e-6) + 1)
            last, total, lack = first, 0.0, 0.0
            while last == first or (last < len(wave) and wave[last] < end - 1e-6 * width):
                if np.isfinite(continuum[row, last]):
                    total += ivar[row, last]
                    lack += ivar[row, last] * (continuum[row, last] - flux[row, last])
                last += 1
            rest = wave[first] / (1 + z[row])
            deficit[row, first:last] = lack / np.sqrt(total) if total > 0 else np.nan
            zone[row, first:last] = (rest >= LYB) + (rest >= LYA)
            first = last
    return deficit, zone


def deficits(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(continuum - flux) / sigma in bins of 8 Å over the forest's S/N, but 4 to 16 Å wide.

    The arguments are those of `absorption_mask`.

    Returns:
        For each pixel, its bin's value (NaN without data) and its index in `Thresholds`.
    """
    arrays = (np.require(each, "f4", ["C", "W"]) for each in (flux, ivar, continuum))
    flux, ivar, continuum = arrays
    return _deficits(np.array(wave, "f8"), flux, ivar, continuum, np.array(z, "f8"))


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
