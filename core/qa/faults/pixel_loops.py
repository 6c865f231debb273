"""The loops over every pixel, which `binning` runs.

They are written to vectorise, and to compile quickly: they allocate nothing, call no other kernel,
index by unsigned integers or through slices, and take a block's length as an argument, since a
constant one would be unrolled instead. R spectra of n pixels have C cells and B blocks, and the
scratch arrays have room for one block more.
"""

import numba
import numpy as np

CELL, BLOCK = 4, 32  # pixels
BOXES = 6  # peaks are sought with boxes of 1, 2, 4 ... 32 pixels
TINY = np.float32(1e-12)
HUGE = np.float32(1e6)  # flux and ivar are cut off here, so that no square overflows

_kernel = numba.njit(cache=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True)  # type: ignore[call-overload]
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


@_kernel
def sum_cells(flux: np.ndarray, ivar: np.ndarray, cells: np.ndarray, work: np.ndarray) -> None:
    """Fill `cells` (2, R, C) with Σ ivar × flux and Σ ivar. `work` is two rows of zeros."""
    for row in range(len(flux)):
        for i in range(flux.shape[1]):
            work[1, i] = weight = min(ivar[row, i], HUGE)
            work[0, i] = weight * min(max(flux[row, i], -HUGE), HUGE)
        for part in range(2):
            for cell in range(cells.shape[2]):
                total = _ZERO
                for offset in range(CELL):
                    total += work[part, np.uint64(cell * CELL + offset)]
                cells[part, row, cell] = total


@_kernel
def surroundings(
    fluxes: np.ndarray, ivars: np.ndarray, medians: np.ndarray, size: int, pixels: np.ndarray
) -> None:
    """Fill `pixels` (4, R, m) with the flux, the ivar, the continuum through `medians` (R, B), and
    the share of the variance within 4 pixels that a sky line, or a mask, makes."""
    blocks = medians.shape[1]
    for row in range(len(fluxes)):
        flux, ivar, continuum, near = pixels[0, row], pixels[1, row], pixels[2, row], pixels[3, row]
        for i in range(fluxes.shape[1]):
            flux[i], ivar[i] = min(max(fluxes[row, i], -HUGE), HUGE), min(ivars[row, i], HUGE)
        for i in range(blocks * size):
            least = ivar[i]
            for offset in range(1, 2 * CELL + 1):
                least = min(least, ivar[np.uint64(i + offset)])
            near[np.uint64(i + CELL)] = least
        for i in range(CELL):
            near[i] = 0
        earlier = best = TINY
        for block in range(-1, blocks):
            later = TINY
            for offset in range(0, BLOCK, CELL):
                later = max(later, ivar[np.uint64((block + 1) * size + offset)])
            if block >= 0:
                scale, here = _ONE / max(max(earlier, best), later), medians[row, block]
                before = here - medians[row, block - (block > 0)]
                after = medians[row, block + (block < blocks - 1)] - here
                for offset in range(size):
                    j = np.uint64(block * size + offset)
                    x = (np.float32(np.int32(offset)) + _HALF) / np.float32(BLOCK) - _HALF
                    continuum[j] = here + x * (before if x < 0 else after)
                    near[j] = max(_ONE - near[j] * scale, _ZERO)
            earlier, best = best, later


@_kernel
def roughness(
    pixels: np.ndarray,
    sky: np.ndarray,
    settings: np.ndarray,
    size: int,
    bends: np.ndarray,
    out: np.ndarray,
    whole: np.ndarray,
) -> None:
    """From `surroundings`, fill `out` (R, 2, B) with `Binned.clear` and `roughness`, and `whole`
    (R, 6) with `on_sky`, `troughs`, and the scatter on sky lines over that expected."""
    sky_line, outlier, normal = settings[0], settings[1], np.float32(np.pi / 2)
    for row in range(len(out)):
        flux, ivar, continuum, near = pixels[0, row], pixels[1, row], pixels[2, row], pixels[3, row]
        line = line_norm = slope = slope_norm = _ZERO
        for i in range(sky.shape[1]):
            j, k = np.uint64(i + 1), np.uint64(i + 2)
            pairs = ivar[j] * (ivar[i] + ivar[k]) + np.float32(4) * ivar[i] * ivar[k]
            weight = ivar[i] * ivar[j] * ivar[k] / (pairs + TINY * TINY)
            bends[i] = (flux[i] - flux[j] - flux[j] + flux[k]) * np.sqrt(weight * normal)
            limit = outlier * np.sqrt(ivar[i])  # so that one line does not pass for all
            excess = min(max((flux[i] - continuum[i]) * ivar[i], -limit), limit)
            line += sky[1, i] * excess
            slope += sky[2, i] * excess
            line_norm += sky[1, i] * sky[1, i] * ivar[i]
            slope_norm += sky[2, i] * sky[2, i] * ivar[i]
        on_lines = line_pixels = np.float32(BLOCK)  # a block's worth of plain noise, to steady it
        signed = squares = _ZERO
        for i in range(sky.shape[1]):
            bend = abs(bends[i])
            clear = bend if near[i] < sky_line else _ZERO
            signed += clear * bends[i]
            squares += clear * bend
            on_line = _ONE if (near[i] > (_ONE + sky_line) * _HALF) & (bend > 0) else _ZERO
            on_lines += on_line * min(bend, np.float32(5))
            line_pixels += on_line
            bends[i] = clear
        for block in range(out.shape[2]):
            count = total = _ZERO
            for offset in range(size):
                j = np.uint64(block * size + offset)
                count += _ONE if near[j] < sky_line else _ZERO
                total += bends[j]
            out[row, 0, block], out[row, 1, block] = count, total
        whole[row, 0], whole[row, 1] = line, line_norm
        whole[row, 2], whole[row, 3] = slope, slope_norm
        whole[row, 4], whole[row, 5] = signed / (squares + TINY), on_lines / line_pixels


@_kernel
def best_boxes(
    pixels: np.ndarray,
    doubt: np.ndarray,
    worth: float,
    size: int,
    levels: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    out: np.ndarray,
) -> None:
    """From `surroundings`, fill `out` (R, 4, B) with the fields of `Binned` from `height` to `box`.

    `doubt` (R,) lowers the weight of sky lines. Only a box whose χ² is above `worth` is placed to
    the pixel. `levels` counts the BOXES. `sums` (BOXES + 1, 2, m) is scratch for the excess and
    the weight in boxes of each length.
    """
    length = out.shape[2] * size
    for row in range(len(out)):
        flux, ivar, continuum, near = pixels[0, row], pixels[1, row], pixels[2, row], pixels[3, row]
        excess, weight, distrust = sums[0, 0], sums[0, 1], doubt[row]
        for i in range(length):  # halves, which the shortest box adds to themselves
            weight[i] = half = _HALF * ivar[i] / (_ONE + distrust * near[i] * near[i])
            excess[i], keys[i] = (flux[i] - continuum[i]) * half, 0
        for level in levels:  # with a range, LLVM would take the rows of `sums` to overlap
            shift, shorter = (1 << level) // 2, np.int32((BOXES - level) * BLOCK)
            first, second = sums[level, 0], sums[level, 1]
            excess, weight = sums[level + 1, 0], sums[level + 1, 1]
            for i in range(length):
                j = np.uint64(i + shift)
                total, norm = first[i] + first[j], second[i] + second[j]
                excess[i], weight[i] = total, norm
                # No absorption goes below zero, so a trough counts only as far as it does.
                total = max(total, _ZERO) + min(total + max(continuum[i], _ZERO) * norm, _ZERO)
                # Only an integer's maximum is vectorised: so take χ²'s bits, with the box's length
                # and place in the lowest 8.
                bits = np.float32(total * total / (norm + TINY)).view(np.int32)
                keys[i] = max(keys[i], np.int32(bits & -256 | shorter))
        for block in range(out.shape[2]):
            start, top = block * size, np.int32(0)
            for offset in range(size):
                top = max(top, np.int32(keys[np.uint64(start + offset)] | size - 1 - offset))
            level, chi2 = BOXES - (top >> 5 & 7), np.int32(top & -256).view(np.float32)
            if chi2 > worth:
                place = start + size - 1 - int(top & 31)
                variance = _ONE / sums[level + 1, 1, place]
            else:
                place, variance = start, np.float32(size >> level) / (sums[BOXES, 1, start] + TINY)
            height = np.sqrt(chi2 * variance)
            out[row, 0, block] = -height if sums[level + 1, 0, place] < 0 else height
            out[row, 1, block], out[row, 3, block] = variance, 1 << level
            out[row, 2, block] = place + (1 << level) // 2
