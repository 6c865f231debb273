"""Broad absorption troughs of C IV, and the indices BI and AI as DESI's catalogues define them."""

import numpy as np
import pandas as pd
from numba import njit

from fiberscope.spectra import LIGHT_SPEED

_CIV = 1549.0
_FASTEST = 25000.0  # km/s
_BI_SLOWEST, _BI_WIDTH, _BI_TROUGHS = 3000.0, 2000.0, 5
_AI_WIDTH, _AI_TROUGHS = 450.0, 17
_COVERED = 0.8  # of its window, for an index to be measured
_RATIO, _NOISE, _SPAN = 0, 1, 3  # rows of the kernel's scratch array


def measure_troughs(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, z: np.ndarray
) -> pd.DataFrame:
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
    indices = np.full((len(z), 2), np.nan)
    troughs: list[list[dict[str, float]]] = [[] for _ in z]
    scratch, found = np.empty((5, len(wave))), np.empty((_AI_TROUGHS, 3))
    for row, (start, *stops) in enumerate(ends.tolist()):
        pixels = wave, step, flux[row], ivar[row], continuum[row]
        for is_ai, stop in enumerate(stops):
            used, count = _find(*pixels, lines[row], start, stop, is_ai, scratch, found)
            if used and _measurable(scratch, used, _FASTEST - (0 if is_ai else _BI_SLOWEST)):
                indices[row, is_ai] = found[:count, 2].sum() if count else 0
            else:
                count = 0
        troughs[row] = [{"v_min": low, "v_max": high} for low, high, _ in found[:count].tolist()]
    return pd.DataFrame({"BI": indices[:, 0], "AI": indices[:, 1], "TROUGHS": troughs})


@njit(cache=True)
def _measurable(scratch: np.ndarray, used: int, window: float) -> bool:
    """Whether the good pixels fill their window, and their median flux is above their noise's."""
    if scratch[_SPAN, :used].sum() < _COVERED * window:
        return False
    noise = np.sort(scratch[_NOISE, :used:4])  # it varies slowly
    return 2 * (scratch[_RATIO, :used] >= noise[len(noise) // 2]).sum() >= used


@njit(cache=True)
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
) -> tuple[int, int]:
    """Walk one index's window from blue to red, putting (v_min, v_max, area) into `found`.

    Returns:
        The number of good pixels, which are left in `scratch`, and of troughs.
    """
    ratio, noise, speed, span, low = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    used = 0
    for i in range(first, last):
        if ivar[i] > 0 and continuum[i] > 0:
            speed[used], span[used] = (
                LIGHT_SPEED * (1 - wave[i] / line),
                LIGHT_SPEED * step[i] / line,
            )
            ratio[used], noise[used] = flux[i] / continuum[i], 1 / (ivar[i] ** 0.5 * continuum[i])
            low[used] = 1 - ratio[used] / 0.9 - 0.5 * noise[used] > 0
            used += 1
    width, most = (_AI_WIDTH, _AI_TROUGHS) if is_ai else (_BI_WIDTH, _BI_TROUGHS)
    count, start = 0, 0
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
            is_deep = ratios + 3 * noises / (stop - start) ** 0.5 < 0.9 * (stop - start)
            if not is_ai or stop == used or is_deep:
                found[count, 0], found[count, 1] = speed[stop - 1], speed[start]
                found[count, 2] = max(area, 0.0)
                count += 1
        start = stop + 1
    return used, count
