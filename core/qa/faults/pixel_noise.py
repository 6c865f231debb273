"""How one spectrum's pixels scatter, on sky lines and between them.

Real spectra ring on the flanks of sky lines by several times their errors, the more so the deeper
they are. So the noise is judged between the lines, and peaks on them are discounted.
"""

import numpy as np

from fiberscope.qa.faults.kernels import helper

BLOCK = 32  # pixels
_REACH = 4  # pixels on each side of a sky line that it disturbs
_CLEAR, _BRIGHT = 0.5, 0.75  # limits of `nearness` between the lines, and on the strong ones


@helper
def sky_nearness(ivar: np.ndarray, scratch: np.ndarray, nearness: np.ndarray) -> None:
    """Fill `nearness` (n,): the share of the variance nearby that a sky line makes, 0 to 1."""
    blocks, count = len(ivar) // BLOCK, len(ivar) - 2 * _REACH
    best = np.zeros(blocks + 2, np.float32)
    for block in range(blocks):
        top = np.float32(0)
        for offset in range(0, BLOCK, 2):
            top = max(top, ivar[np.uint32(block * BLOCK + offset)])
        best[block + 1] = top
    scratch[:] = 0
    worst = scratch[_REACH:]
    for i in range(count):
        least = ivar[i]
        for offset in range(1, 2 * _REACH + 1):
            least = min(least, ivar[np.uint64(i + offset)])
        worst[i] = least
    for block in range(blocks):
        scale = np.float32(1) / max(
            best[block], best[block + 1], best[block + 2], np.float32(1e-12)
        )
        for offset in range(BLOCK):
            pixel = np.uint64(block * BLOCK + offset)
            nearness[pixel] = np.float32(1) - scratch[pixel] * scale


@helper
def scatter_by_block(
    flux: np.ndarray,
    ivar: np.ndarray,
    continuum: np.ndarray,
    nearness: np.ndarray,
    bends: np.ndarray,
    out: np.ndarray,
) -> float:
    """Measure the scatter between sky lines.

    Fills `out` (3, B) with the number of such pixels, the χ² of their second differences, and
    their χ² about the continuum. `bends` (n,) is scratch.

    Returns:
        The second differences' mean χ² on the strong sky lines.
    """
    f1, f2, w1, w2, into = flux[1:], flux[2:], ivar[1:], ivar[2:], bends[1:]
    one, zero, tiny = np.float32(1), np.float32(0), np.float32(1e-12)
    for i in range(len(f2)):
        variance = one / (ivar[i] + tiny) + np.float32(4) / (w1[i] + tiny) + one / (w2[i] + tiny)
        bend = flux[i] - f1[i] - f1[i] + f2[i]
        into[i] = min(bend * bend / variance, np.float32(16))  # so that one spike counts little
    on_lines = line_chi2 = zero
    for i in range(len(bends)):
        bright = one if (nearness[i] > np.float32(_BRIGHT)) & (ivar[i] > 0) else zero
        on_lines += bright
        line_chi2 += bright * bends[i]
    for block in range(out.shape[1]):
        count = chi2 = spread = zero
        for offset in range(BLOCK):
            j = np.uint64(block * BLOCK + offset)
            clear = one if nearness[j] < np.float32(_CLEAR) else zero
            count += clear
            chi2 += clear * bends[j]
            spread += clear * min((flux[j] - continuum[j]) ** 2 * ivar[j], np.float32(100))
        out[0, block], out[1, block], out[2, block] = count, chi2, spread
    return float((line_chi2 + 30) / (on_lines + 30))


@helper
def project_on_sky(
    residual: np.ndarray, ivar: np.ndarray, patterns: np.ndarray, sums: np.ndarray
) -> None:
    """Fill `sums` (3, 2) from `residual`, which is ivar × (flux − continuum).

    The first two rows are its projection on each of `patterns` (2, n), with the variance; clipped
    at 3σ a pixel, so that one line on a sky line does not pass for all of them. The last is its
    χ² where the sky is bright, with the number of pixels.
    """
    lines, slopes, zero = patterns[0], patterns[1], np.float32(0)
    on_lines = on_slopes = lines_variance = slopes_variance = chi2 = count = zero
    for i in range(len(lines)):
        limit = np.float32(3) * np.sqrt(ivar[i])
        clipped = min(max(residual[i], -limit), limit)
        on_lines += clipped * lines[i]
        on_slopes += clipped * slopes[i]
        lines_variance += ivar[i] * lines[i] * lines[i]
        slopes_variance += ivar[i] * slopes[i] * slopes[i]
        bright = np.float32(1) if lines[i] * limit > np.float32(2) else zero
        chi2 += bright * min(residual[i] ** 2 / (ivar[i] + np.float32(1e-12)), np.float32(64))
        count += bright
    sums[0, 0], sums[0, 1], sums[1, 0] = on_lines, lines_variance, on_slopes
    sums[1, 1], sums[2, 0], sums[2, 1] = slopes_variance, chi2, count
