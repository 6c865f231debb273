"""Broad absorption troughs of C IV, and the indices BI and AI as DESI's catalogues define them."""

import numpy as np
from numba import njit

from fiberscope.spectra import LIGHT_SPEED

_CIV = 1549.0
_FASTEST = 25000.0  # km/s
_BI_SLOWEST, _BI_WIDTH, _BI_TROUGHS = 3000.0, 2000.0, 5
_AI_WIDTH, _AI_TROUGHS = 450.0, 17
_COVERED = 0.8  # of its window, for an index to be measured


def measure_troughs(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, z: np.ndarray
) -> dict[str, np.ndarray]:
    """BI and AI (km/s), and AI's TROUGHS as lists of {v_min, v_max} (km/s blueward of C IV).

    As in DESI's catalogues, and unlike Hall et al. (2002), AI skips each trough's first 450 km/s.
    An index is NaN where its window is too noisy or too little of it has data.

    Args:
        wave: (n,) observed Å.
        flux, ivar, continuum: (N, n) on `wave`.
        z: (N,).
    """
    lines = _CIV * (1 + z)
    ends = np.searchsorted(
        wave, np.outer(lines, 1 - np.array([_FASTEST, _BI_SLOWEST, 0]) / LIGHT_SPEED)
    )
    step = np.diff(wave, prepend=2 * wave[0] - wave[1])
    indices, troughs = np.full((2, len(z)), np.nan), np.fromiter(([] for _ in z), object)
    scratch, found = np.empty((6, len(wave))), np.empty((_AI_TROUGHS, 2))
    for row, (start, *stops) in enumerate(ends.tolist()):
        if stops[1] > start:
            pixels = wave, step, flux[row], ivar[row], continuum[row]
            for is_ai, stop in enumerate(stops):
                index, count = _find(*pixels, lines[row], start, stop, is_ai, scratch, found)
                indices[is_ai, row] = index
            troughs[row] = [{"v_min": low, "v_max": high} for low, high in found[:count].tolist()]
    return {"BI": indices[0], "AI": indices[1], "TROUGHS": troughs}


@njit(cache=True, error_model="numpy")
def _find(
    wave: np.ndarray,
    step: np.ndarray,
    flux: np.ndarray,
    ivar: np.ndarray,
    continuum: np.ndarray,
    line: float,
    first: int,
    last: int,
    is_ai: int,
    scratch: np.ndarray,
    found: np.ndarray,
) -> tuple[float, int]:
    """Walk one index's window from blue to red, putting (v_min, v_max) into `found`.

    Returns:
        The index and the number of troughs.
    """
    ratio, noise, speed, span, low = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    used, covered, sample = 0, 0.0, scratch[5]
    for i in range(first, last):
        if ivar[i] > 0 and continuum[i] > 0:
            speed[used] = LIGHT_SPEED - wave[i] * (LIGHT_SPEED / line)
            span[used] = step[i] * (LIGHT_SPEED / line)
            ratio[used], noise[used] = flux[i] / continuum[i], 1 / (np.sqrt(ivar[i]) * continuum[i])
            low[used] = ratio[used] + 0.45 * noise[used] < 0.9
            sample[used // 4] = noise[used // 4 * 4]  # it varies slowly
            covered += span[used]
            used += 1
    median, sampled = 0.0, (used + 3) // 4
    for i in range(sampled):  # by counting, as a sort would take seconds to compile
        if sample[i] > median:
            less = 0
            for j in range(sampled):
                less += sample[j] < sample[i]
            median = sample[i] if less <= sampled // 2 else median
    above = 0
    for i in range(used):
        above += ratio[i] >= median
    if 2 * above < used or covered < _COVERED * (_FASTEST - (0 if is_ai else _BI_SLOWEST)):
        return np.nan, 0

    width, most = (_AI_WIDTH, _AI_TROUGHS) if is_ai else (_BI_WIDTH, _BI_TROUGHS)
    index, count, start = 0.0, 0, 0
    while start < used and count < most:
        stop, ratios, noises, area = start, 0.0, 0.0, 0.0
        while stop < used:
            bridged = stop > start + is_ai and stop + 1 < used and low[stop + 1] > 0
            if not (low[stop] > 0 or (bridged and (not is_ai or low[stop - 2] > 0))):
                break
            ratios += ratio[stop]
            noises += noise[stop]
            if speed[start] - speed[stop] >= width:
                area += (1 - ratio[stop] / 0.9) * span[stop]
            stop += 1
        if stop > start and speed[start] - speed[stop - 1] > width:
            is_deep = ratios + 3 * noises / np.sqrt(stop - start) < 0.9 * (stop - start)
            if not is_ai or stop == used or is_deep:
                found[count, 0], found[count, 1] = speed[stop - 1], speed[start]
                index += area if area > 0 else 0.0
                count += 1
        start = stop + 1
    return index, count
