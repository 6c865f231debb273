"""One pass over a batch's pixels, which leaves all that the checks need at a coarser scale."""

from typing import NamedTuple

import numba
import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from fiberscope.qa.faults import lines
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.spectra import Arm

CELL, BLOCK = 4, 32  # pixels
BOXES = 6  # peaks are sought with boxes of 1, 2, 4 ... 32 pixels
TINY = np.float32(1e-12)
_HUGE = np.float32(1e6)  # flux and ivar are cut off here, so that no square overflows


class Binned(NamedTuple):
    """One arm of N spectra, in C cells of 4 pixels and B blocks of 32. Arrays are float32.

    Attributes:
        arm: The pixels.
        sky: (n,) the typical share of the variance near each pixel that sky lines make.
        cell_wave, block_wave: (C,) and (B,) centres, Å.
        cell_sum, cell_weight: (N, C) Σ ivar × flux, and Σ ivar.
        flux, weight: (N, B) the mean flux and its inverse variance.
        continuum: (N, B) a running median of `flux`.
        clear: (N, B) how many pixels lie between sky lines.
        roughness: (N, B) the sum of their second differences' sizes; in noise alone, 1 a pixel.
        troughs: (N,) their skew: 0 in noise, and up to 1/3 where they come from absorption lines.
        height, variance, pixel, box: (N, B) of each block's most significant box: its mean above
            the continuum, or else below zero; that mean's variance; its centre; its length.
        on_sky: (N, 2, 2) the projection on the sky's lines and on their slope, with variances.
    """

    arm: Arm
    sky: np.ndarray
    cell_wave: np.ndarray
    block_wave: np.ndarray
    cell_sum: np.ndarray
    cell_weight: np.ndarray
    flux: np.ndarray
    weight: np.ndarray
    continuum: np.ndarray
    clear: np.ndarray
    roughness: np.ndarray
    height: np.ndarray
    variance: np.ndarray
    pixel: np.ndarray
    box: np.ndarray
    troughs: np.ndarray
    on_sky: np.ndarray


def bin_arm(arm: Arm) -> Binned:
    count, length = arm.flux.shape
    padded = -(-length // BLOCK) * BLOCK
    cells = np.empty((2, count, padded // CELL), "f4")
    blocks = np.empty((9, count, padded // BLOCK), "f4")
    troughs, on_sky = np.empty(count, "f4"), np.empty((count, 2, 2), "f4")
    flux, ivar = np.ascontiguousarray(arm.flux, "f4"), np.ascontiguousarray(arm.ivar, "f4")
    sky = _sky_lines(ivar) * (arm.wave > lines.SKY.min() - 10)
    sky = np.pad(sky, [(0, 0), (0, padded - length)])
    settings = CONSTANTS.sky_line, CONSTANTS.ringing, CONSTANTS.outlier, CONSTANTS.peak
    _summarise(flux, ivar, sky, np.array(settings, "f4"), cells, blocks, troughs, on_sky)
    waves = (
        np.interp(np.arange(0, padded, size) + (size - 1) / 2, np.arange(length), arm.wave)
        for size in (CELL, BLOCK)
    )
    return Binned(arm, sky[0, :length], *waves, *cells, *blocks, troughs, on_sky)  # type: ignore[call-arg]


def banded(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`values @ matrix`, skipping the zeros of a matrix whose neighbouring columns are alike."""
    product = np.zeros((len(values), matrix.shape[1]), "f4")
    for start in range(0, matrix.shape[1], BLOCK):
        part = matrix[:, start : start + BLOCK]
        if len(used := np.flatnonzero(part.any(axis=1))):
            band = slice(used[0], used[-1] + 1)
            np.matmul(values[:, band], part[band], out=product[:, start : start + BLOCK])
    return product


def _sky_lines(ivar: np.ndarray) -> np.ndarray:
    """(3, n) `Binned.sky`, the lines' shape and its slope: all read off the typical variance."""
    sample = ivar[:: max(len(ivar) // BLOCK, 1)].clip(0, _HUGE)
    typical = np.median(sample[sample.any(axis=1)] if sample.any() else sample, axis=0)
    if not len(known := np.flatnonzero(typical > TINY)):
        return np.zeros((3, len(typical)), "f4")
    variance = np.interp(np.arange(len(typical)), known, 1 / typical[known])
    floor = maximum_filter1d(minimum_filter1d(variance, BLOCK + 1), BLOCK + 1)
    shape = (variance / floor - 1.3).clip(0, 100) * np.sqrt(floor)
    near = 1 - floor / maximum_filter1d(variance, 2 * CELL + 1)
    return np.array([near, shape, np.gradient(shape)], "f4")


# The loops index by unsigned integers and by slices, which lets them be vectorised.
_FAST = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_helper = numba.njit(no_cpython_wrapper=True, **_FAST)  # type: ignore[call-overload]


@numba.njit(cache=True, **_FAST)  # type: ignore[call-overload]
def _summarise(
    fluxes: np.ndarray,
    ivars: np.ndarray,
    sky: np.ndarray,
    settings: np.ndarray,
    cells: np.ndarray,
    blocks: np.ndarray,
    troughs: np.ndarray,
    on_sky: np.ndarray,
) -> None:
    length, padded = fluxes.shape[1], sky.shape[1]
    work = np.zeros((BOXES + 2, 2, padded + BLOCK), np.float32)
    excess, weight, continuum = work[0, 0], work[0, 1], work[-2, 0]
    flux, ivar = work[-1, 0], work[-1, 1]
    sky_line, distrust, outlier, peak = settings[0], settings[1], settings[2], settings[3]
    near, zero, one = work[-2, 1], np.float32(0), np.float32(1)
    for row in range(len(fluxes)):
        raw_flux, raw_ivar = fluxes[row], ivars[row]
        for i in range(length):
            flux[i], ivar[i] = min(max(raw_flux[i], -_HUGE), _HUGE), min(raw_ivar[i], _HUGE)
        cell_sum, cell_weight = cells[0, row], cells[1, row]
        for cell in range(len(cell_sum)):
            total = norm = zero
            for offset in range(CELL):
                j = np.uint64(cell * CELL + offset)
                total += flux[j] * ivar[j]
                norm += ivar[j]
            cell_sum[cell], cell_weight[cell] = total, norm
        for block in range(blocks.shape[2]):
            total = norm = zero
            for offset in range(BLOCK // CELL):
                j = np.uint64(block * (BLOCK // CELL) + offset)
                total += cell_sum[j]
                norm += cell_weight[j]
            blocks[0, row, block], blocks[1, row, block] = total / (norm + TINY), norm
        _running_median(blocks[0, row], blocks[1, row], blocks[2, row], continuum)
        _near_sky(ivar, near)
        ringing, troughs[row] = _roughness(flux, ivar, near, sky_line, weight, blocks[3:5, row])
        for pattern in range(2):
            shape, total, norm = sky[1 + pattern], zero, zero
            for i in range(padded):
                limit = outlier * np.sqrt(ivar[i])  # so that one line does not pass for all
                total += shape[i] * min(max((flux[i] - continuum[i]) * ivar[i], -limit), limit)
                norm += shape[i] * shape[i] * ivar[i]
            on_sky[row, pattern, 0], on_sky[row, pattern, 1] = total, norm
        doubt = np.float32(sky_line + distrust * (ringing**2 - 1))
        for i in range(padded):
            weight[i] = ivar[i] / (one + doubt * near[i] * near[i])
            excess[i] = (flux[i] - continuum[i]) * weight[i]
        _best_boxes(work, continuum, peak * peak, blocks[5:, row])


@_helper
def _running_median(
    mean: np.ndarray, weight: np.ndarray, median: np.ndarray, continuum: np.ndarray
) -> None:
    """The median of each 7 blocks, by block and interpolated to the pixels."""
    blocks = len(mean)
    shifted, last = np.zeros((7, blocks), np.float32), np.float32(0)
    for block in range(blocks - 1, -1, -1):  # a gap takes the value before it, or else after
        last = mean[block] if weight[block] > 0 else last
    for block in range(blocks):
        median[block] = last = mean[block] if weight[block] > 0 else last
    for shift in range(7):
        for block in range(blocks):
            source = abs(block + shift - 3)  # mirrored at both ends
            shifted[shift, block] = median[max(min(source, 2 * blocks - 2 - source), 0)]
    for done in range(4):  # four passes of a bubble sort, all blocks at once
        for shift in range(6 - done):
            low, high = shifted[shift], shifted[shift + 1]
            for block in range(blocks):
                low[block], high[block] = min(low[block], high[block]), max(low[block], high[block])
    for block in range(blocks):
        median[block] = here = shifted[3, block]
        before = (here - shifted[3, max(block - 1, 0)]) / np.float32(BLOCK)
        after = (shifted[3, min(block + 1, blocks - 1)] - here) / np.float32(BLOCK)
        for offset in range(BLOCK):
            x = np.float32(offset - (BLOCK - 1) / 2)
            continuum[np.uint64(block * BLOCK + offset)] = here + x * (before if x < 0 else after)


@_helper
def _near_sky(ivar: np.ndarray, near: np.ndarray) -> None:
    """Fill `near`: the share of the variance within 4 pixels that a sky line, or a mask, makes."""
    blocks = len(ivar) // BLOCK - 1
    best, worst = np.zeros(blocks + 2, np.float32), near[CELL:]
    for block in range(blocks):
        for offset in range(0, BLOCK, CELL):
            best[block + 1] = max(best[block + 1], ivar[block * BLOCK + offset])
    near[:CELL] = 0
    for i in range(blocks * BLOCK):
        least = ivar[i]
        for offset in range(1, 2 * CELL + 1):
            least = min(least, ivar[np.uint64(i + offset)])
        worst[i] = least
    for block in range(blocks):
        scale = np.float32(1) / max(best[block], best[block + 1], best[block + 2], TINY)
        for offset in range(BLOCK):
            j = np.uint64(block * BLOCK + offset)
            near[j] = max(np.float32(1) - near[j] * scale, np.float32(0))


@_helper
def _roughness(
    flux: np.ndarray,
    ivar: np.ndarray,
    near: np.ndarray,
    sky_line: float,
    bends: np.ndarray,
    out: np.ndarray,
) -> tuple[np.float32, np.float32]:
    """Fill `out` (2, B) with a row of `Binned.clear` and `roughness`; `bends` is scratch.

    Returns:
        The scatter on sky lines over that expected, at least 1; and `Binned.troughs`.
    """
    f1, f2, w1, w2 = flux[1:], flux[2:], ivar[1:], ivar[2:]
    zero, one, normal = np.float32(0), np.float32(1), np.float32(np.pi / 2)
    for i in range(len(f2)):
        weight = ivar[i] * w1[i] * w2[i]
        weight /= w1[i] * (ivar[i] + w2[i]) + np.float32(4) * ivar[i] * w2[i] + TINY * TINY
        bends[i] = (flux[i] - f1[i] - f1[i] + f2[i]) * np.sqrt(weight * normal)
    on_lines = line_pixels = np.float32(BLOCK)  # a block's worth of plain noise, to steady it
    signed = squares = zero
    for block in range(out.shape[1]):
        count = roughness = zero
        for offset in range(BLOCK):
            j = np.uint64(block * BLOCK + offset)
            size, clear = abs(bends[j]), one if near[j] < sky_line else zero
            count += clear
            roughness += clear * size
            signed += clear * size * bends[j]
            squares += clear * size * size
            on_line = one if (near[j] > (one + sky_line) / np.float32(2)) & (size > 0) else zero
            on_lines += on_line * min(size, np.float32(5))
            line_pixels += on_line
        out[0, block], out[1, block] = count, roughness
    return max(on_lines / line_pixels, one), signed / (squares + TINY)


@_helper
def _power(excess: np.float32, weight: np.float32, continuum: np.float32) -> np.float32:
    """A box's χ². No absorption goes below zero, so a trough counts only as far as it does."""
    zero = np.float32(0)
    total = max(excess, zero) + min(excess + max(continuum, zero) * weight, zero)
    return total * total / (weight + TINY)


@_helper
def _best_boxes(sums: np.ndarray, continuum: np.ndarray, worth: float, out: np.ndarray) -> None:
    """Fill `out` (4, B) with a row of `Binned.height`, `variance`, `pixel` and `box`.

    `sums` (BOXES, 2, n) is scratch, and begins with ivar × the flux above the continuum, and ivar.
    Only a box whose χ² is above `worth` is placed to the pixel.
    """
    padded, most = out.shape[1] * BLOCK, out[0]
    for level in range(BOXES):
        half = (1 << level) // 2
        for part in range(2 if level else 0):
            into, left, right = (
                sums[level, part],
                sums[level - 1, part],
                sums[level - 1, part, half:],
            )
            for i in range(padded):
                into[i] = left[i] + right[i]
        excess, weight = sums[level, 0], sums[level, 1]
        for block in range(len(most)):
            top = np.int32(0)  # as only an integer's maximum is vectorised
            for offset in range(BLOCK):
                j = np.uint64(block * BLOCK + offset)
                chi2 = min(_power(excess[j], weight[j], continuum[j]), _HUGE)
                top = max(top, np.int32(chi2 * np.float32(256)))
            power = np.float32(top) / np.float32(256)
            better = (power > most[block]) | (level == 0)
            out[3, block] = level if better else out[3, block]
            most[block] = power if better else most[block]
    for block in range(len(most)):
        best, start, power = int(out[3, block]), block * BLOCK, np.float32(0)
        excess, weight = sums[best, 0], sums[best, 1]
        place, variance = start, BLOCK / (1 << best) / (sums[BOXES - 1, 1, start] + TINY)
        if most[block] > worth:
            for i in range(start, start + BLOCK):
                here = _power(excess[i], weight[i], continuum[i])
                if here > power:
                    power, place, variance = here, i, 1 / weight[i]
        height = np.sqrt(max(power, most[block]) * variance)
        out[0, block], out[1, block] = -height if excess[place] < 0 else height, variance
        out[2, block], out[3, block] = place + (1 << best) // 2, 1 << best
