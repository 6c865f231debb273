"""The rest-frame bins on which spectra are compared, whatever grid they were observed on."""

import numba
import numpy as np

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


@numba.njit(cache=True, nogil=True)
def _rebin(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, z: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    mean = np.zeros((len(z), len(edges) - 1), np.float32)
    weight = np.zeros_like(mean)
    for row in range(len(z)):
        pixel = np.searchsorted(wave, edges[0] * (1 + z[row]))
        for j in range(len(edges) - 1):
            first, end = pixel, edges[j + 1] * (1 + z[row])
            while pixel < len(wave) and wave[pixel] < end:
                pixel += 1
            # Absorbed pixels have less photon noise, so plain weights would favour them and make
            # the forests of bright quasars deeper.
            cap = np.inf
            if j < FOREST_BINS and pixel > first:
                cap = 0.7 * ivar[row, first:pixel].mean()
            total = moment = variance = 0.0
            for i in range(first, pixel):
                if ivar[row, i] > 0:
                    trust = min(np.float64(ivar[row, i]), cap)
                    total += trust
                    moment += trust * flux[row, i]
                    variance += trust * trust / ivar[row, i]
            if variance > 0:
                mean[row, j], weight[row, j] = moment / total, total * total / variance
    return mean, weight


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
    return _rebin(wave, flux, ivar, z, EDGES)


def to_observed(
    rest_wave: np.ndarray, values: np.ndarray, z: np.ndarray, wave: np.ndarray
) -> np.ndarray:
    """(N, len(wave)) float32: rest-frame rows interpolated at observed `wave`, NaN outside."""
    rest_wave, z, wave = (np.array(each, "f8") for each in (rest_wave, z, wave))
    return _interpolate(rest_wave, np.require(values, "f4", ["C", "W"]), z, wave)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _interpolate(
    rest: np.ndarray, values: np.ndarray, z: np.ndarray, wave: np.ndarray
) -> np.ndarray:
    result, steps = np.empty((len(z), len(wave)), np.float32), 1 / np.diff(rest)
    for row in range(len(z)):
        j, shrink = 0, 1 / (1 + z[row])
        for i in range(len(wave)):
            at = wave[i] * shrink
            while j < len(steps) - 1 and rest[j + 1] < at:
                j += 1
            while j > 0 and rest[j] > at:  # arms side by side overlap
                j -= 1
            along = (at - rest[j]) * steps[j]
            value = values[row, j] + along * (values[row, j + 1] - values[row, j])
            result[row, i] = value if -1e-9 <= along <= 1 + 1e-9 else np.nan
    return result
