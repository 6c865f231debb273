"""One pass over a batch's pixels, which leaves all that the checks need at a coarser scale."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from fiberscope.qa.faults.kernels import helper, kernel
from fiberscope.qa.faults.peaks import FIELDS, LEVELS, MAX_PEAKS, find_peaks
from fiberscope.qa.faults.pixel_noise import BLOCK, project_on_sky, scatter_by_block, sky_nearness
from fiberscope.spectra import Arm

CELL = 8  # pixels
_MASKED_PEAK = 4.5
_MOST = 1e6  # flux and ivar are cut off here, far beyond any real one, so that no square overflows
_EDGE = 8  # pixels at each end of the data, where extraction is unreliable


@dataclass(frozen=True)
class Binned:
    """One arm of N spectra, in C cells of 8 pixels and B blocks of 32. Arrays are float32.

    Attributes:
        arm: The pixels.
        cell_wave, block_wave: (C,) and (B,) centres, Å.
        flux, weight: (N, C) mean flux and its inverse variance, narrow peaks left out.
        block_flux, block_weight: (N, B) the same by block, with every pixel.
        continuum: (N, B) a running median of `block_flux`.
        scatter: (3, N, B) the sums of `pixel_noise.scatter_by_block`.
        sky: (N, 3, 2) the sums of `pixel_noise.project_on_sky`.
        peaks: A row a narrow peak: row, wave, and `peaks.FIELDS`.
    """

    arm: Arm
    cell_wave: np.ndarray
    block_wave: np.ndarray
    flux: np.ndarray
    weight: np.ndarray
    block_flux: np.ndarray
    block_weight: np.ndarray
    continuum: np.ndarray
    scatter: np.ndarray
    sky: np.ndarray
    peaks: pd.DataFrame


def bin_arm(arm: Arm) -> Binned:
    """Summarise an arm of at least 32 pixels."""
    count, length = arm.flux.shape
    blocks = -(-length // BLOCK)
    cells = np.empty((2, count, blocks * BLOCK // CELL), "f4")
    by_block = np.empty((6, count, blocks), "f4")
    sky, found = np.empty((count, 3, 2), "f4"), np.zeros((count, MAX_PEAKS, len(FIELDS)), "f4")
    flux, ivar = np.ascontiguousarray(arm.flux, "f4"), np.ascontiguousarray(arm.ivar, "f4")
    _summarise(flux, ivar, _sky_patterns(ivar), cells, by_block, sky, found)

    def wave_at(pixel: np.ndarray) -> np.ndarray:
        return np.interp(pixel, np.arange(length), arm.wave)

    rows, slots = np.nonzero(found[..., FIELDS.index("snr")])
    peaks = pd.DataFrame(found[rows, slots], columns=list(FIELDS))
    return Binned(
        arm=arm,
        cell_wave=wave_at(np.arange(0, blocks * BLOCK, CELL) + (CELL - 1) / 2),
        block_wave=wave_at(np.arange(0, blocks * BLOCK, BLOCK) + (BLOCK - 1) / 2),
        flux=cells[0],
        weight=cells[1],
        block_flux=by_block[0],
        block_weight=by_block[1],
        continuum=by_block[2],
        scatter=by_block[3:],
        sky=sky,
        peaks=peaks.assign(row=rows, wave=wave_at(peaks["pixel"].to_numpy())),
    )


def windows(wave: np.ndarray, sums: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sum blocks over windows of 2, 4, 8... blocks, which overlap by half.

    Args:
        wave: (B,) centres of the blocks.
        sums: (..., B) anything additive.

    Yields:
        For each size, the windows' limits (W, 2) in Å and their sums (..., W).
    """
    half = np.gradient(wave) / 2 if len(wave) > 1 else 0
    low, high = wave - half, wave + half
    while len(low) > 1:
        pairs = sums[..., :-1] + sums[..., 1:]
        yield np.stack([low[:-1], high[1:]], axis=1), pairs
        odd = len(low) % 2  # the last one is then left without a partner, and goes on alone
        sums = np.concatenate([pairs[..., ::2], sums[..., len(low) - odd :]], axis=-1)
        low, high = low[::2], np.r_[high[1::2], high[len(low) - odd :]]


def _sky_patterns(ivar: np.ndarray) -> np.ndarray:
    """(2, n) the sky's lines, read off the variance that they add, and their derivative."""
    sample = ivar[:: max(len(ivar) // 24, 1)]
    typical = np.median(sample[sample.any(axis=1)], axis=0) if sample.any() else sample[0]
    known = np.flatnonzero(typical > 1e-12)
    if not len(known):
        return np.zeros((2, len(typical)), "f4")
    variance = np.interp(np.arange(len(typical)), known, 1 / typical[known].clip(0, _MOST))
    floor = uniform_filter1d(minimum_filter1d(variance, 31), 31)
    lines = np.clip(variance / floor - 1.3, 0, 100) * np.sqrt(floor)
    return np.array([lines, np.gradient(lines)], "f4")


@kernel
def _summarise(
    fluxes: np.ndarray,
    ivars: np.ndarray,
    patterns: np.ndarray,
    cells: np.ndarray,
    by_block: np.ndarray,
    sky: np.ndarray,
    found: np.ndarray,
) -> None:
    length, padded = fluxes.shape[1], by_block.shape[2] * BLOCK
    flux, continuum = np.zeros(padded, np.float32), np.zeros(padded, np.float32)
    sums, weights = np.zeros((LEVELS, padded), np.float32), np.zeros((LEVELS, padded), np.float32)
    nearness, bends = np.zeros(padded, np.float32), np.zeros(padded, np.float32)
    scratch = np.zeros(padded, np.float32)
    residual, ivar, huge = sums[0], weights[0], np.float32(_MOST)
    scatter = np.zeros((3, by_block.shape[2]), np.float32)
    for row in range(len(fluxes)):
        raw_flux, raw_ivar = fluxes[row], ivars[row]
        for i in range(length):
            flux[i], ivar[i] = min(max(raw_flux[i], -huge), huge), min(raw_ivar[i], huge)
        _trim(ivar[:length])
        _trim(ivar[length - 1 :: -1])
        _means(flux, ivar, BLOCK, by_block[0, row], by_block[1, row])
        _running_median(by_block[0, row], by_block[1, row], by_block[2, row], continuum)
        for i in range(padded):
            residual[i] = (flux[i] - continuum[i]) * ivar[i]
        project_on_sky(residual, ivar, patterns, sky[row])
        sky_nearness(ivar, scratch, nearness)
        ringing = scatter_by_block(flux, ivar, continuum, nearness, bends, scatter)
        for term in range(3):
            for block in range(scatter.shape[1]):
                by_block[3 + term, row, block] = scatter[term, block]
        distrust = np.float32(0.5 + 8 * max(ringing - 1.25, 0))
        for i in range(padded):
            trust = np.float32(1) / (np.float32(1) + distrust * nearness[i] ** 2)
            residual[i] *= trust
            ivar[i] *= trust
        find_peaks(sums, weights, continuum, found[row])
        for peak in range(MAX_PEAKS):
            if found[row, peak, 3] > _MASKED_PEAK:
                pixel, reach = found[row, peak, 0], found[row, peak, 1] + 2
                for i in range(max(int(pixel - reach), 0), min(int(pixel + reach + 1), length)):
                    ivar[i] = 0
        _means(flux, ivar, CELL, cells[0, row], cells[1, row])


@helper
def _trim(ivar: np.ndarray) -> None:
    """Mask the first few good pixels."""
    left = _EDGE
    for i in range(len(ivar)):
        left -= ivar[i] > 0
        ivar[i] = 0
        if not left:
            break


@helper
def _means(
    flux: np.ndarray, ivar: np.ndarray, size: int, mean: np.ndarray, weight: np.ndarray
) -> None:
    for group in range(len(mean)):
        total = norm = np.float32(0)
        for start in range(group * size, (group + 1) * size, CELL):
            for offset in range(CELL):
                i = np.uint32(start + offset)
                total += flux[i] * ivar[i]
                norm += ivar[i]
        mean[group], weight[group] = total / (norm + np.float32(1e-20)), norm


@helper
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
        median[block] = shifted[3, block]
    for block in range(blocks):
        here = median[block]
        before = (here - median[max(block - 1, 0)]) / np.float32(BLOCK)
        after = (median[min(block + 1, blocks - 1)] - here) / np.float32(BLOCK)
        for offset in range(BLOCK):
            x = np.float32(offset - (BLOCK - 1) / 2)
            continuum[np.uint32(block * BLOCK + offset)] = here + x * (before if x < 0 else after)
