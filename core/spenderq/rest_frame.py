"""The rest-frame bins on which spectra are compared, whatever grid they were observed on."""

import numpy as np
from numba import njit

from fiberscope.spectra import LIGHT_SPEED

FINE_STEP = 300.0  # km/s


def _edges() -> np.ndarray:
    """Fine bins from Lyα to O III], where lines and troughs are sharp; coarser ones elsewhere."""
    edges = [912.0]
    blue = (1180, 3), (1680, 1), (2000, 2), (3170, 3)
    for end, step in (*blue, (4750, 4), (5080, 2), (6350, 8), (6750, 3), (7050, 8)):
        while edges[-1] < end:
            edges.append(edges[-1] * np.exp(step * FINE_STEP / LIGHT_SPEED))
    return np.array(edges)


# Part of the model format: weights are stored bin by bin.
EDGES = _edges()
WAVE = np.sqrt(EDGES[1:] * EDGES[:-1])  # Å
WIDTH = np.diff(np.log(EDGES)) * LIGHT_SPEED  # km/s
FIRST_BINS = int(np.searchsorted(EDGES, 3170))  # every network has these; some have the rest too
FOREST_BINS = int(np.searchsorted(WAVE, 1225))  # all that the forest can reach


@njit(cache=True, nogil=True, error_model="numpy")
def _rebin(
    wave: np.ndarray,
    flux: np.ndarray,
    ivar: np.ndarray,
    stretch: np.ndarray,
    starts: np.ndarray,
    edges: np.ndarray,
    mean: np.ndarray,
    weight: np.ndarray,
) -> None:
    # Unsigned, so that no index is checked for being negative.
    size, one = np.uint64(len(wave)), np.uint64(1)
    for row in range(len(stretch)):
        pixel = np.uint64(starts[row])
        for j in range(len(edges) - 1):
            first, end, total, moment = pixel, edges[j + 1] * stretch[row], 0.0, 0.0
            while pixel < size and wave[pixel] < end:
                total += ivar[row, pixel]
                moment += ivar[row, pixel] * flux[row, pixel]
                pixel += one
            if not total > 0:
                continue
            variance = total
            # Absorbed pixels have less photon noise, so plain weights would favour them and make
            # the forests of bright quasars deeper.
            if j < FOREST_BINS:
                cap, total, moment, variance = 0.7 * total / (pixel - first), 0.0, 0.0, 0.0
                for i in range(first, pixel):
                    trust = ivar[row, i] if ivar[row, i] < cap else cap
                    total += trust
                    moment += trust * flux[row, i]
                    variance += trust if trust < cap else cap * cap / ivar[row, i]
            mean[row, j], weight[row, j] = moment / total, total * total / variance


def rebin(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The noise-weighted mean flux in each rest-frame bin, and its inverse variance.

    Args:
        wave: (n,) observed Å, increasing.
        flux: (N, n).
        ivar: (N, n), zero where a pixel is bad.
        z: (N,).

    Returns:
        Two (N, len(WAVE)) float32 arrays, both zero in bins without a good pixel.
    """
    # One memory layout, so that the kernel is compiled once.
    wave, z = (np.array(each, "f8") for each in (wave, z))
    flux, ivar = (np.require(each, "f4", ["C", "W"]) for each in (flux, ivar))
    mean, weight = np.zeros((2, len(z), len(WAVE)), "f4")
    starts = np.searchsorted(wave, EDGES[0] * (1 + z))
    _rebin(wave, flux, ivar, 1 + z, starts, EDGES, mean, weight)
    return mean, weight


def to_observed(
    rest_wave: np.ndarray, values: np.ndarray, z: np.ndarray, wave: np.ndarray
) -> np.ndarray:
    """(N, len(wave)) float32: rest-frame rows interpolated at observed `wave`, NaN outside."""
    result, wave = np.empty((len(z), len(wave)), "f4"), np.asarray(wave, "f8")
    nudged = np.array(rest_wave, "f8")
    nudged[[0, -1]] *= 1 - 1e-12, 1 + 1e-12  # the ends are inside, however they were rounded
    for row, stretch in enumerate(1 + np.asarray(z, "f8")):
        result[row] = np.interp(wave, nudged * stretch, values[row], np.nan, np.nan)
    return result
