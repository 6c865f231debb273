"""Narrow C IV, Si IV and Mg II absorption doublets redward of Lyα, found by a matched filter."""

from typing import Any

import numpy as np
from numba import njit

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.transitions import DOUBLETS

THRESHOLD = 5.0  # σ, of both lines together

_EACH_LINE = 2.5  # σ
_BLUEST = 1225.0  # rest Å: the forest would fill the list with chance pairs
_INFALL = 3000.0  # km/s: how far behind its quasar an absorber may seem
_FILTER_WIDTH = 60.0  # km/s, Gaussian σ: the spectrograph's, and a little of the absorber's
_WIDTHS = np.geomspace(35, 210, 7)  # km/s, tried once a doublet is found
_SHIFTS = (-0.7, 0.0, 0.7)  # pixels, likewise
# A fitted area goes as the root of the width, whose error is uniform over one step of `_WIDTHS`.
_GRID_ERROR = float(np.log(_WIDTHS[1] / _WIDTHS[0]) / 2 / np.sqrt(12))
_RATIO = 0.75  # the second line is half as deep as the first when thin, as deep when saturated
_REACH = 5  # pixels of the filter on each side
_BLOCK = 24  # pixels; the local level is the median of five blocks' means


def find_doublets(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, z: np.ndarray
) -> list[list[dict[str, Any]]]:
    """Each quasar's doublets: species, z, the first line's rest ew and ew_error (Å), significance.

    Args:
        wave: (n,) observed Å.
        flux, ivar, continuum: (N, n) on `wave`.
        z: (N,).
    """
    lines = np.array(list(DOUBLETS.values()))
    middles = (wave[1:] + wave[:-1]) / 2
    partner = np.searchsorted(middles, wave * (lines[:, 1:] / lines[:, :1]))
    pixel_speed = LIGHT_SPEED * np.gradient(wave) / wave
    offsets = np.arange(-_REACH, _REACH + 1)[:, None] * pixel_speed
    kernel = np.exp(-0.5 * (offsets / _FILTER_WIDTH) ** 2).astype("f4")
    firsts = np.searchsorted(wave, _BLUEST * (1 + z)).tolist()
    found: list[list[dict[str, Any]]] = [[] for _ in z]
    scratch, candidates = np.empty((4, len(wave)), "f4"), np.empty((3 * len(wave), 4))
    for row, first in enumerate(firsts):
        red, level = wave[first:], continuum[row, first:]
        if len(red) < 5 * _BLOCK:
            continue
        scratch.fill(0)
        depth, weight, signal, norm = scratch[:, first:]
        _depth(flux[row, first:], ivar[row, first:], level, depth, weight)
        _filter(depth, weight, kernel, first, signal, norm)
        reddest = lines[:, 0] * (1 + z[row]) * (1 + _INFALL / LIGHT_SPEED)
        count = _pairs(red, signal, norm, partner, first, reddest, candidates)
        # Strongest first: a line that one doublet explains cannot be half of another.
        taken: set[int] = set()
        tried: set[tuple[int, int]] = set()
        for _, *numbers in sorted(candidates[:count].tolist(), reverse=True):
            i, j, kind = map(int, numbers)
            beside = (i - 1, kind) in tried or (i + 1, kind) in tried  # the same dip again
            tried.add((i, kind))
            if beside or i in taken or j in taken:
                continue
            near = slice(max(i - _BLOCK, 0), j + _BLOCK)
            pixels = red[near], depth[near], weight[near], level[near]
            centre, area, error, significance = _fit(*pixels, red[i], lines[kind])
            if significance > THRESHOLD:
                stretch = centre / lines[kind, 0]
                doublet = {"species": list(DOUBLETS)[kind], "z": stretch - 1, "ew": area / stretch}
                found[row].append(
                    doublet | {"ew_error": error / stretch, "significance": significance}
                )
                taken.update(*(range(at - _REACH, at + _REACH + 1) for at in (i, j)))
    return found


@njit(cache=True)
def _pairs(
    wave: np.ndarray,
    signal: np.ndarray,
    norm: np.ndarray,
    partner: np.ndarray,
    first: int,
    reddest: np.ndarray,
    candidates: np.ndarray,
) -> int:
    """Fill `candidates` with (significance, first pixel, second pixel, species); say how many."""
    count = 0
    for i in range(len(wave)):
        if signal[i] * abs(signal[i]) > _EACH_LINE**2 * norm[i]:
            for kind in range(len(reddest)):
                j = partner[kind, first + i] - first
                if wave[i] < reddest[kind] and signal[j] > 0.6 * _EACH_LINE * norm[j] ** 0.5 > 0:
                    both = (signal[i] + _RATIO * signal[j]) / (norm[i] + _RATIO**2 * norm[j]) ** 0.5
                    if both > 0.8 * THRESHOLD:
                        candidates[count, 0], candidates[count, 1] = both, i
                        candidates[count, 2], candidates[count, 3] = j, kind
                        count += 1
    return count


@njit(cache=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _depth(
    flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, depth: np.ndarray, weight: np.ndarray
) -> None:
    """Fill in fractional absorption and its weight, with the continuum scaled to the local flux."""
    zero, one = np.float32(0), np.float32(1)
    blocks = len(flux) // _BLOCK
    for i in range(blocks * _BLOCK):
        covered = continuum[i] > zero
        depth[i] = flux[i] / continuum[i] if covered else zero
        weight[i] = ivar[i] * continuum[i] * continuum[i] if covered else zero
    means = np.ones(blocks + 4, np.float32)
    for block in range(blocks):
        total, norm = zero, zero
        for i in range(block * _BLOCK, (block + 1) * _BLOCK):
            total += weight[i] * depth[i]
            norm += weight[i]
        # A faint quasar's blocks are noisier than its continuum is wrong, so they lean towards 1.
        means[block + 2] = (total + 100) / (norm + 100)
    for block in range(blocks):
        a, b, c, d, e = means[block : block + 5]
        low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
        level = max(min(low, high), min(max(low, high), e))  # the median of the five
        scale = level * level if level > 0.7 else zero  # else inside a broad trough
        for i in range(block * _BLOCK, (block + 1) * _BLOCK):
            depth[i] = one - depth[i] / max(level, np.float32(0.7))
            weight[i] *= scale


@njit(cache=True, fastmath=True)
def _filter(
    depth: np.ndarray,
    weight: np.ndarray,
    kernel: np.ndarray,
    first: int,
    signal: np.ndarray,
    norm: np.ndarray,
) -> None:
    """For a line at each pixel, add Σ w·depth·profile to `signal` and Σ w·profile² to `norm`."""
    inner = len(depth) - 2 * _REACH
    signals, norms = signal[_REACH:], norm[_REACH:]
    for tap in range(len(kernel)):
        profile, depths, weights = kernel[tap, first + _REACH :], depth[tap:], weight[tap:]
        for i in range(inner):
            signals[i] += profile[i] * weights[i] * depths[i]
            norms[i] += profile[i] * profile[i] * weights[i]


@njit(cache=True, fastmath=True, error_model="numpy")
def _fit(
    wave: np.ndarray,
    depth: np.ndarray,
    weight: np.ndarray,
    continuum: np.ndarray,
    start: float,
    lines: np.ndarray,
) -> tuple[float, float, float, float]:
    """Fit a stretch of pixels with two Gaussians of one width, the first near `start` Å.

    Returns:
        The first line's centre, observed equivalent width and its error (Å), and the pair's
        significance, which is 0 if it does not look like a doublet.
    """
    # Rows: a parabola's three terms, the depth, the depth against a flat continuum.
    rows, pixel = np.zeros((5, len(wave))), wave[1] - wave[0]
    middle, count = continuum[len(wave) // 2], 0
    for k in range(len(wave)):
        if weight[k] > 0:
            root, count = np.sqrt(weight[k]), count + 1
            for power in range(3):
                rows[power, k] = root * (k / len(wave) - 0.5) ** power
            rows[3, k] = root * depth[k]
            rows[4, k] = root * (1 - (1 - depth[k]) * continuum[k] / middle)
    for row in range(5):
        _take_off(rows, row)
    norms = np.sqrt(np.array([_dot(rows, term, term) for term in range(3)]) + 1e-30)
    roots, products = np.sqrt(weight), np.empty((2, 5))

    best, result = 0.0, (0.0, 0.0)
    trials = np.zeros((3, len(_WIDTHS), len(_SHIFTS)))  # gain, area, and its variance
    for wide, width in enumerate(_WIDTHS):
        for moved, shift in enumerate(_SHIFTS):
            centre = start + shift * pixel
            second, sigma = centre * lines[1] / lines[0], centre * width / LIGHT_SPEED
            # Each line's products with the rows, and with the lines, less the parabola's part.
            products[:], aa, ab, bb = 0, 0.0, 0.0, 0.0
            for k in range(len(wave)):
                a, b = ((wave[k] - centre) / sigma) ** 2, ((wave[k] - second) / sigma) ** 2
                if a < 16 or b < 16:
                    a = roots[k] * np.exp(-a / 2) if a < 16 else 0.0
                    b = roots[k] * np.exp(-b / 2) if b < 16 else 0.0
                    aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
                    for row in range(5):
                        products[0, row] += a * rows[row, k]
                        products[1, row] += b * rows[row, k]
            for term in range(3):
                a, b = products[0, term] / norms[term], products[1, term] / norms[term]
                aa, ab, bb = aa - a * a, ab - a * b, bb - b * b
            ay, by, determinant = products[0, 3], products[1, 3], aa * bb - ab * ab
            if determinant <= 0:
                continue
            strong, weak = (ay * bb - by * ab) / determinant, (by * aa - ay * ab) / determinant
            gain = strong * ay + weak * by
            area = sigma * np.sqrt(2 * np.pi)
            trials[:, wide, moved] = gain, strong * area, area * area * bb / determinant
            if gain > best:
                error, weak_error = np.sqrt(bb / determinant), np.sqrt(aa / determinant)
                slack = 2 * np.sqrt(error**2 + weak_error**2) + 0.15 * strong
                is_doublet = (
                    min(strong / error, weak / weak_error) > _EACH_LINE
                    and 0.5 * strong - slack / 2 < weak < strong + slack
                    and strong < 1.4 + 2 * error  # flux cannot be less than none
                    # The edge or the ripples of a broad trough leave much unexplained.
                    and _dot(rows, 3, 3) - gain < count + 3 * np.sqrt(2 * count) + 0.1 * gain
                    # A real one is as deep against a flat continuum; a misfitted peak is not.
                    and 0.6 < (strong * products[0, 4] + weak * products[1, 4]) / gain < 1.4
                )
                best, result = gain, (centre, np.sqrt(gain) * is_doublet)
    # The area is averaged over the trials by their likelihood, so its error has the width's too.
    # However well the data tell the trials apart, the true width may lie anywhere between two.
    chance = np.exp((trials[0] - best) / 2)
    chance /= chance.sum()
    area = (chance * trials[1]).sum()
    variance = (chance * (trials[2] + (trials[1] - area) ** 2)).sum() + (_GRID_ERROR * area) ** 2
    return result[0], area, np.sqrt(variance), result[1]


@njit("f8(f8[:, ::1], i8, i8)", cache=True, fastmath=True)  # typed, or each literal compiles anew
def _dot(rows: np.ndarray, one: int, other: int) -> float:
    total = 0.0
    for k in range(rows.shape[1]):
        total += rows[one, k] * rows[other, k]
    return total


@njit(cache=True, fastmath=True)
def _take_off(rows: np.ndarray, row: int) -> None:
    """Remove from a row what the first three explain (Gram-Schmidt), which fits the parabola."""
    for term in range(min(row, 3)):
        share = _dot(rows, row, term) / (_dot(rows, term, term) + 1e-30)
        for k in range(rows.shape[1]):
            rows[row, k] -= share * rows[term, k]
