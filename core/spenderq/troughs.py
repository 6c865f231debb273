"""Broad absorption troughs of C IV, and the indices BI and AI as DESI's catalogues define them."""

import numpy as np
import pandas as pd
from numba import njit

LIGHT = 299792.458  # km/s
_CIV = 1549.0
_FASTEST = 25000.0  # km/s
_BI_SLOWEST, _BI_WIDTH, _BI_TROUGHS = 3000.0, 2000.0, 5
_AI_WIDTH, _AI_TROUGHS = 450.0, 17


def measure_troughs(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, z: np.ndarray
) -> pd.DataFrame:
    """BI and AI (km/s), and AI's TROUGHS as lists of {v_min, v_max} (km/s blueward of C IV).

    As in DESI's catalogues, and unlike Hall et al. (2002), AI skips each trough's first 450 km/s.

    Args:
        wave: (n,) observed Å.
        flux, ivar, continuum: (N, n) on `wave`.
        z: (N,).
    """
    bi, ai, edges = _measure(wave, flux, ivar, continuum, np.array(z, "f8"))
    troughs: list[list[dict[str, float]]] = [[] for _ in z]
    for row, number in zip(*np.nonzero(edges[:, :, 1] > 0), strict=True):
        troughs[row].append({"v_min": edges[row, number, 0], "v_max": edges[row, number, 1]})
    return pd.DataFrame({"BI": bi, "AI": ai, "TROUGHS": troughs})


@njit(cache=True)
def _measure(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bi, ai = np.full(len(z), np.nan), np.full(len(z), np.nan)
    edges, unused = np.zeros((len(z), _AI_TROUGHS, 2)), np.zeros((_BI_TROUGHS, 2))
    speed, step, ratio, noise = np.empty((4, len(wave)))
    for row in range(len(z)):
        line, count, fast = _CIV * (1 + z[row]), 0, 0
        for i in range(max(np.searchsorted(wave, line * (1 - _FASTEST / LIGHT)), 1), len(wave)):
            if wave[i] >= line:
                break
            if ivar[row, i] > 0 and continuum[row, i] > 0:
                speed[count] = LIGHT * (1 - wave[i] / line)
                step[count] = LIGHT * (wave[i] - wave[i - 1]) / line
                ratio[count] = flux[row, i] / continuum[row, i]
                noise[count] = 1 / (np.sqrt(ivar[row, i]) * continuum[row, i])
                count += 1
                fast += speed[count - 1] > _BI_SLOWEST
        if count:
            bi[row] = _index(speed, step, ratio, noise, fast, False, unused)
            ai[row] = _index(speed, step, ratio, noise, count, True, edges[row])
    return bi, ai, edges


@njit(cache=True)
def _index(
    speed: np.ndarray,
    step: np.ndarray,
    ratio: np.ndarray,
    noise: np.ndarray,
    count: int,
    is_ai: bool,
    edges: np.ndarray,
) -> float:
    """Sum the troughs among the first `count` pixels, blue to red, noting each in `edges`."""
    width = _AI_WIDTH if is_ai else _BI_WIDTH
    low = 1 - ratio[:count] / 0.9 - 0.5 * noise[:count] > 0
    total, found, start = 0.0, 0, 0
    while start < count and found < len(edges):
        stop = start
        while stop < count:
            bridged = stop > start + is_ai and stop + 1 < count and low[stop + 1]
            if not (low[stop] or (bridged and (not is_ai or low[stop - 2]))):
                break
            stop += 1
        if stop > start and speed[start] - speed[stop - 1] > width:
            margin = 3 * noise[start:stop].mean() / np.sqrt(stop - start)
            if not is_ai or stop == count or ratio[start:stop].mean() + margin < 0.9:
                if not found and np.median(ratio[:count]) < np.median(noise[:count]):
                    return 0.0  # too noisy to tell
                area = 0.0
                for i in range(start, stop):
                    if speed[start] - speed[i] >= width:
                        area += (1 - ratio[i] / 0.9) * step[i]
                total += max(area, 0.0)
                edges[found, 0], edges[found, 1] = speed[stop - 1], speed[start]
                found += 1
        start = stop + 1
    return total
