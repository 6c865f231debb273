"""Narrow C IV, Si IV and Mg II absorption doublets redward of Lyα, found by a matched filter."""

from typing import Any

import numpy as np
from numba import njit

from fiberscope.spenderq.troughs import LIGHT

DOUBLETS = {"CIV": (1548.20, 1550.78), "SiIV": (1393.76, 1402.77), "MgII": (2796.35, 2803.53)}
THRESHOLD = 5.0  # σ, of both lines together

_EACH_LINE = 2.5  # σ
_BLUEST = 1225.0  # rest Å: the forest would fill the list with chance pairs
_INFALL = 3000.0  # km/s: how far behind its quasar an absorber may seem
_FILTER_WIDTH = 60.0  # km/s, Gaussian σ: the spectrograph's, and a little of the absorber's
_WIDTHS = np.array(
    [35.0, 47.0, 63.0, 85.0, 115.0, 155.0, 210.0]
)  # km/s, tried once a doublet is found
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
    pixel_speed = LIGHT * np.gradient(wave) / wave
    offsets = np.arange(-_REACH, _REACH + 1)[:, None] * pixel_speed
    kernel = np.exp(-0.5 * (offsets / _FILTER_WIDTH) ** 2).astype("f4")
    found: list[list[dict[str, Any]]] = [[] for _ in z]
    names, species = ("z", "ew", "ew_error", "significance"), list(DOUBLETS)
    rows = _search(wave, flux, ivar, continuum, np.array(z, "f8"), lines, partner, kernel)
    for row, kind, *values in rows:
        found[row].append({"species": species[kind]} | dict(zip(names, values, strict=True)))
    return found


@njit(cache=True)
def _search(
    wave: np.ndarray,
    flux: np.ndarray,
    ivar: np.ndarray,
    continuum: np.ndarray,
    z: np.ndarray,
    lines: np.ndarray,
    partner: np.ndarray,
    kernel: np.ndarray,
) -> list[tuple[int, int, float, float, float, float]]:
    found = []
    for row in range(len(z)):
        first = np.searchsorted(wave, _BLUEST * (1 + z[row]))
        if len(wave) - first < 5 * _BLOCK:
            continue
        red = wave[first:]
        depth, weight = _depth(flux[row, first:], ivar[row, first:], continuum[row, first:])
        signal, norm = _filter(depth, weight, kernel, first)
        candidates = []
        for i in np.flatnonzero(signal * np.abs(signal) > np.float32(_EACH_LINE**2) * norm):
            for kind in range(len(lines)):
                j = partner[kind, first + i] - first
                in_front = red[i] / lines[kind, 0] < (1 + z[row]) * (1 + _INFALL / LIGHT)
                if in_front and signal[j] > 0.6 * _EACH_LINE * np.sqrt(norm[j]) > 0:
                    both = (signal[i] + _RATIO * signal[j]) / np.sqrt(norm[i] + _RATIO**2 * norm[j])
                    if both > 0.8 * THRESHOLD:
                        candidates.append((-both, i, j, kind))
        # Strongest first: a line that one doublet explains cannot be half of another.
        taken = np.zeros(len(red), np.bool_)
        for _, i, j, kind in sorted(candidates):
            if not (taken[i] or taken[j]):
                centre, area, error, significance = _fit(red, depth, weight, i, j, lines[kind])
                if significance > THRESHOLD:
                    stretch = centre / lines[kind, 0]
                    found.append(
                        (row, kind, stretch - 1, area / stretch, error / stretch, significance)
                    )
                    taken[max(i - _REACH, 0) : i + _REACH + 1] = True
                    taken[max(j - _REACH, 0) : j + _REACH + 1] = True
    return found


@njit(cache=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _depth(
    flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fractional absorption and its weight, against the continuum scaled to the local flux."""
    zero, one = np.float32(0), np.float32(1)
    depth, weight = np.zeros(len(flux), np.float32), np.zeros(len(flux), np.float32)
    for i in range(len(flux)):
        covered = continuum[i] > zero
        depth[i] = flux[i] / continuum[i] if covered else zero
        weight[i] = ivar[i] * continuum[i] * continuum[i] if covered else zero
    blocks = len(flux) // _BLOCK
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
    weight[blocks * _BLOCK :] = 0
    return depth, weight


@njit(cache=True, fastmath=True)
def _filter(
    depth: np.ndarray, weight: np.ndarray, kernel: np.ndarray, first: int
) -> tuple[np.ndarray, np.ndarray]:
    """For a line at each pixel: Σ w·depth·profile and Σ w·profile²."""
    signal, norm = np.zeros_like(depth), np.zeros_like(depth)
    inner = len(depth) - 2 * _REACH
    signals, norms = signal[_REACH:], norm[_REACH:]
    for tap in range(len(kernel)):
        profile, depths, weights = kernel[tap, first + _REACH :], depth[tap:], weight[tap:]
        for i in range(inner):
            signals[i] += profile[i] * weights[i] * depths[i]
            norms[i] += profile[i] * profile[i] * weights[i]
    return signal, norm


@njit(cache=True, fastmath=True)
def _fit(
    wave: np.ndarray, depth: np.ndarray, weight: np.ndarray, i: int, j: int, lines: np.ndarray
) -> tuple[float, float, float, float]:
    """Fit two Gaussians of one width, on a constant level, near pixels i and j.

    Returns:
        The first line's centre, observed equivalent width and its error (Å), and the pair's
        significance, which is 0 if it does not look like a doublet.
    """
    pixels = range(max(i - _BLOCK, 0), min(j + _BLOCK, len(wave)))
    total, mean, scatter, count = 0.0, 0.0, 0.0, 0
    for k in pixels:
        total += weight[k]
        mean += weight[k] * depth[k]
        scatter += weight[k] * depth[k] ** 2
        count += weight[k] > 0
    mean /= total
    scatter -= total * mean**2
    best, result = 0.0, (0.0, 0.0, 0.0, 0.0)
    for width in _WIDTHS:
        for shift in (-0.8, -0.4, 0.0, 0.4, 0.8):
            centre = wave[i] + shift * (wave[i + 1] - wave[i])
            second, sigma = centre * lines[1] / lines[0], centre * width / LIGHT
            sa, sb, aa, ab, bb, ay, by = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for k in pixels:
                u, v = ((wave[k] - centre) / sigma) ** 2, ((wave[k] - second) / sigma) ** 2
                a = np.exp(-u / 2) if u < 16 else 0.0
                b = np.exp(-v / 2) if v < 16 else 0.0
                sa += weight[k] * a
                sb += weight[k] * b
                aa += weight[k] * a * a
                ab += weight[k] * a * b
                bb += weight[k] * b * b
                ay += weight[k] * a * (depth[k] - mean)
                by += weight[k] * b * (depth[k] - mean)
            # The level is fitted too, by taking the mean off each profile.
            aa -= sa * sa / total
            ab -= sa * sb / total
            bb -= sb * sb / total
            determinant = aa * bb - ab * ab
            if determinant <= 0:
                continue
            strong, weak = (ay * bb - by * ab) / determinant, (by * aa - ay * ab) / determinant
            gain = strong * ay + weak * by
            if gain > best:
                error, weak_error = np.sqrt(bb / determinant), np.sqrt(aa / determinant)
                slack = 2 * np.sqrt(error**2 + weak_error**2) + 0.15 * strong
                level = 1 - mean + (strong * sa + weak * sb) / total
                is_doublet = (
                    min(strong / error, weak / weak_error) > _EACH_LINE
                    and 0.5 * strong - slack / 2 < weak < strong + slack
                    and strong < 1.4 + 2 * error  # flux cannot be less than none
                    # The edge or the ripples of a broad trough leave much unexplained.
                    and scatter - gain < count + 3 * np.sqrt(2 * count) + 0.15 * gain
                    and level > 0.5
                )
                area = sigma * np.sqrt(2 * np.pi) / max(level, 0.5)
                best = gain
                result = centre, strong * area, error * area, np.sqrt(gain) * is_doublet
    return result
