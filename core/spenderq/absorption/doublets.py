"""Narrow C IV, Si IV and Mg II absorption doublets redward of Lyα, found by a matched filter."""

from functools import lru_cache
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
_SHIFTS = np.array([-0.7, 0.0, 0.7])  # pixels, likewise
# A fitted area goes as the root of the width, whose error is uniform over one step of `_WIDTHS`.
_GRID_ERROR = float(np.log(_WIDTHS[1] / _WIDTHS[0]) / 2 / np.sqrt(12))
_RATIO = 0.75  # the second line is half as deep as the first when thin, as deep when saturated
_REACH = 5  # pixels of the filter on each side
_BLOCK = 24  # pixels; the local level is the median of five blocks' means
_LINES = np.array(list(DOUBLETS.values()))


@lru_cache(maxsize=1)
def _tables(grid: bytes) -> tuple[np.ndarray, np.ndarray]:
    """For a first line at each pixel, each species' second pixel, and the filter (taps, n)."""
    wave = np.frombuffer(grid)
    partner = np.searchsorted((wave[1:] + wave[:-1]) / 2, wave * (_LINES[:, 1:] / _LINES[:, :1]))
    offsets = np.arange(-_REACH, _REACH + 1)[:, None] * LIGHT_SPEED * np.gradient(wave) / wave
    return partner, np.exp(-0.5 * (offsets / _FILTER_WIDTH) ** 2).astype("f4")


def find_doublets(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, z: np.ndarray
) -> list[list[dict[str, Any]]]:
    """Each quasar's doublets: species, z, the first line's rest ew and ew_error (Å), significance.

    Args:
        wave: (n,) observed Å.
        flux, ivar, continuum: (N, n) on `wave`.
        z: (N,).
    """
    lines, (partner, kernel) = _LINES, _tables(wave.tobytes())
    firsts = np.searchsorted(wave, _BLUEST * (1 + z)).tolist()
    found: list[list[dict[str, Any]]] = [[] for _ in z]
    scratch, candidates = np.empty((5, len(wave)), "f4"), np.empty((3 * len(wave), 4))
    for row, first in enumerate(firsts):
        red, level = wave[first:], continuum[row, first:]
        if len(red) < 5 * _BLOCK:
            continue
        scratch.fill(0)
        depth, weight, signal, norm, means = scratch[:, first:]
        _depth(flux[row, first:], ivar[row, first:], level, means, depth, weight)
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


@njit(cache=True, error_model="numpy")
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
        if signal[i] * abs(signal[i]) > _EACH_LINE * _EACH_LINE * norm[i]:
            for kind in range(len(reddest)):
                j = partner[kind, first + i] - first
                if wave[i] < reddest[kind] and signal[j] > 0.6 * _EACH_LINE * np.sqrt(norm[j]) > 0:
                    both = (signal[i] + _RATIO * signal[j]) / np.sqrt(
                        norm[i] + _RATIO * _RATIO * norm[j]
                    )
                    if both > 0.8 * THRESHOLD:
                        candidates[count, 0], candidates[count, 1] = both, i
                        candidates[count, 2], candidates[count, 3] = j, kind
                        count += 1
    return count


@njit(cache=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _depth(
    flux: np.ndarray,
    ivar: np.ndarray,
    continuum: np.ndarray,
    means: np.ndarray,
    depth: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Fill in fractional absorption and its weight, with the continuum scaled to the local flux."""
    zero, one = np.float32(0), np.float32(1)
    blocks = len(flux) // _BLOCK
    for i in range(blocks * _BLOCK):
        covered = continuum[i] > zero
        depth[i] = flux[i] / continuum[i] if covered else zero
        weight[i] = ivar[i] * continuum[i] * continuum[i] if covered else zero
    means[0] = means[1] = means[blocks + 2] = means[blocks + 3] = one
    for block in range(blocks):
        total, norm = zero, zero
        for i in range(np.uint64(block * _BLOCK), np.uint64((block + 1) * _BLOCK)):
            total += weight[i] * depth[i]
            norm += weight[i]
        # A faint quasar's blocks are noisier than its continuum is wrong, so they lean towards 1.
        means[block + 2] = (total + 100) / (norm + 100)
    for block in range(blocks):
        a, b, c, d, e = (
            means[block],
            means[block + 1],
            means[block + 2],
            means[block + 3],
            means[block + 4],
        )
        low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
        level = max(min(low, high), min(max(low, high), e))  # the median of the five
        scale = level * level if level > 0.7 else zero  # else inside a broad trough
        for i in range(np.uint64(block * _BLOCK), np.uint64((block + 1) * _BLOCK)):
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
    roots = np.sqrt(weight, dtype="f8")
    flat = 1 - (1 - depth) * np.fmax(continuum, 0) / continuum[len(wave) // 2]
    rows = np.vstack([_parabola(len(wave)), depth, flat]) * roots
    trials = np.zeros((3, len(_WIDTHS) * len(_SHIFTS)))
    centres = start + _SHIFTS * (wave[1] - wave[0])
    gain, centre, is_doublet = _try(wave, roots, rows, centres, _WIDTHS, lines, trials)
    if not is_doublet:
        return centre, 0, 0, 0
    # The area is averaged over the trials by their likelihood, so its error has the width's too.
    # However well the data tell the trials apart, the true width may lie anywhere between two.
    chance = np.exp((trials[0] - gain) / 2)
    chance /= chance.sum()
    area = float(chance @ trials[1])
    variance = float(chance @ (trials[2] + (trials[1] - area) ** 2)) + (_GRID_ERROR * area) ** 2
    return centre, area, variance**0.5, gain**0.5


@lru_cache
def _parabola(size: int) -> np.ndarray:
    return (np.arange(size) / size - 0.5) ** np.arange(3)[:, None]


@njit(cache=True, fastmath=True, error_model="numpy")
def _try(
    wave: np.ndarray,
    roots: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    widths: np.ndarray,
    lines: np.ndarray,
    trials: np.ndarray,
) -> tuple[float, float, bool]:
    """Fill `trials` with each one's gain in chi-squared, first line's area, and its variance.

    `rows` are a parabola's three terms, the depth, and the depth against a flat continuum, all
    times `roots` of the weights. Returns the best's gain and centre, and whether it is a doublet.
    """
    size, count, squares = len(wave), 0, 0.0
    # Gram-Schmidt makes the three terms orthonormal, and takes them off the other rows.
    for row in range(5):
        for term in range(min(row + 1, 3)):
            share = 0.0
            for k in range(size):
                share += rows[row, k] * rows[term, k]
            share = share if term < row else 1 - 1 / np.sqrt(share + 1e-30)
            for k in range(size):
                rows[row, k] -= share * rows[term, k]
    for k in range(size):
        count, squares = count + (roots[k] > 0), squares + rows[3, k] * rows[3, k]

    best, place, is_doublet = 0.0, 0.0, False
    for trial in range(trials.shape[1]):
        centre = centres[trial % len(centres)]
        sigma = centre * widths[trial // len(centres)] / LIGHT_SPEED
        second = centre * lines[1] / lines[0]
        # Each line's products with the lines and with the rows.
        aa = ab = bb = a0 = a1 = a2 = ay = af = b0 = b1 = b2 = by = bf = 0.0
        for k in range(size):
            a, b = (wave[k] - centre) / sigma, (wave[k] - second) / sigma
            if a * a < 16 or b * b < 16:
                a = roots[k] * np.exp(-a * a / 2) if a * a < 16 else 0.0
                b = roots[k] * np.exp(-b * b / 2) if b * b < 16 else 0.0
                aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
                r0, r1, r2, y, f = rows[0, k], rows[1, k], rows[2, k], rows[3, k], rows[4, k]
                a0, a1, a2, ay, af = a0 + a * r0, a1 + a * r1, a2 + a * r2, ay + a * y, af + a * f
                b0, b1, b2, by, bf = b0 + b * r0, b1 + b * r1, b2 + b * r2, by + b * y, bf + b * f
        aa -= a0 * a0 + a1 * a1 + a2 * a2
        ab -= a0 * b0 + a1 * b1 + a2 * b2
        bb -= b0 * b0 + b1 * b1 + b2 * b2
        determinant, area = aa * bb - ab * ab, sigma * np.sqrt(2 * np.pi)
        if determinant <= 0:
            continue
        strong, weak = (ay * bb - by * ab) / determinant, (by * aa - ay * ab) / determinant
        error, weak_error = np.sqrt(bb / determinant), np.sqrt(aa / determinant)
        trials[0, trial] = gain = strong * ay + weak * by
        trials[1, trial], trials[2, trial] = strong * area, area * area * error * error
        if gain > best:
            best, place = gain, centre
            slack = 2 * np.sqrt((aa + bb) / determinant) + 0.15 * strong
            is_doublet = (
                (strong > _EACH_LINE * error)
                & (weak > _EACH_LINE * weak_error)
                & (weak > (strong - slack) / 2)
                & (weak < strong + slack)
                & (strong < 1.4 + 2 * error)  # flux cannot be less than none
                # The edge or the ripples of a broad trough leave much unexplained.
                & (squares - gain < count + 3 * np.sqrt(2.0 * count) + 0.1 * gain)
                # A real one is as deep against a flat continuum; a misfitted peak is not.
                & (abs((strong * af + weak * bf) / gain - 1) < 0.4)
            )
    return best, place, is_doublet
