"""Narrow peaks in one spectrum, found by box filters of 1 to 32 pixels."""

import numpy as np

from fiberscope.qa.faults.kernels import helper

LEVELS = 6  # boxes of 2**level pixels
MAX_PEAKS = 16  # kept per arm, the strongest
FIELDS = ("pixel", "box", "height", "snr", "continuum")
_FOUND = 4.2  # in noise, before the surroundings are allowed for
_SAMPLES = 16  # boxes on each side that make the surroundings
_TEXTURE = 0.02  # of the continuum: structure that any bright spectrum has


@helper
def find_peaks(
    sums: np.ndarray, weights: np.ndarray, continuum: np.ndarray, found: np.ndarray
) -> None:
    """Find emission peaks, and troughs that go below zero, as no absorption line can.

    Args:
        sums: (LEVELS, n) float32 scratch; row 0 holds ivar × (flux − continuum).
        weights: The same, with ivar in row 0.
        continuum: (n,) float32.
        found: (MAX_PEAKS, 5) zeros, to be filled with `FIELDS`. A trough's height is negative.
    """
    length = len(continuum)
    best, best_level = np.zeros(length + 32, np.float32), np.zeros(length + 32, np.int32)
    zero, tiny = np.float32(0), np.float32(1e-20)
    for level in range(LEVELS):
        half, count = (1 << level) // 2, length - (1 << level) + 1
        s, w = sums[level], weights[level]
        if level:
            _add_shifted(sums[level - 1], half, count, s)
            _add_shifted(weights[level - 1], half, count, w)
        base, top, top_level = continuum[half:], best[half:], best_level[half:]
        for i in range(count):
            excess = max(s[i], zero) + min(s[i] + max(base[i], zero) * w[i], zero)
            power = excess * excess / (w[i] + tiny)
            top_level[i] = level if power > top[i] else top_level[i]
            top[i] = max(power, top[i])

    for centre in range(length):
        if best[centre] < _FOUND**2 or best_level[centre] == LEVELS - 1:
            continue  # what the widest box fits best is no narrow peak
        level = best_level[centre]
        box, highest = 1 << level, True
        for other in range(max(centre - box - 2, 0), min(centre + box + 3, length)):
            if best[other] > best[centre] or (best[other] == best[centre] and other < centre):
                highest = False
                break
        if highest:
            start = centre - box // 2
            height, snr = _stands_out(sums[level], weights[level], start, box, continuum[centre])
            slot = 0
            for other in range(MAX_PEAKS):
                slot = other if found[other, 3] < found[slot, 3] else slot
            if snr > max(found[slot, 3], 3.5):
                found[slot, 0], found[slot, 1] = start + (box - 1) / 2, box
                found[slot, 2], found[slot, 3], found[slot, 4] = height, snr, continuum[centre]


@helper
def _add_shifted(values: np.ndarray, shift: int, count: int, out: np.ndarray) -> None:
    shifted = values[shift:]
    for i in range(count):
        out[i] = values[i] + shifted[i]


@helper
def _stands_out(
    s: np.ndarray, w: np.ndarray, start: int, box: int, continuum: float
) -> tuple[float, float]:
    """A box's height, and its significance beside the boxes around it.

    The gaps in a forest or between molecular bands look like peaks, but so do their neighbours.
    """
    height, variance = s[start] / w[start], 1 / w[start]
    if height < 0:
        height += max(continuum, 0)
    if height**2 < (3.5 * _TEXTURE * continuum) ** 2:
        return height, 0.0
    # Clipping at a third of the peak keeps other lines from hiding it.
    limit = max(abs(height) / 3, 2 * np.sqrt(variance))
    shoulder = scatter = 0.0
    for side in range(-1, 2, 2):
        total = spread = count = 0.0
        for sample in range(2, _SAMPLES + 2):
            i = start + side * sample * max(box, 3)
            if 0 <= i <= len(s) - box and w[i] > 0:
                value = min(max(s[i] / w[i], -2 * limit), limit)
                total += value
                spread += min(abs(value), limit) - np.sqrt(1 / w[i])
                count += 1
        if count > 3:
            toward = total / count if height > 0 else -total / count
            shoulder = max(shoulder, toward - np.sqrt(variance) / 2)
            scatter += spread / count / 2
    rough = np.sqrt(variance) + 1.5 * max(scatter, 0)
    return height, (abs(height) - shoulder) / np.sqrt(rough**2 + (_TEXTURE * continuum) ** 2)
