"""All that the checks need of a batch's pixels, at a coarser scale."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from fiberscope.qa.faults import lines
from fiberscope.qa.faults import pixel_loops as loops
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.pixel_loops import BLOCK, BOXES, CELL, HUGE, TINY
from fiberscope.spectra import Arm, Spectra

_BAND = 32  # columns
_AT_ONCE = 32  # spectra whose pixels stay in the cache from one loop to the next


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


def in_range(spectra: Spectra) -> tuple[Spectra, np.ndarray]:
    """The spectra, each divided by its noise (N,) if that is far from 1, and else by 1.

    The loops are in float32 and cut off at `HUGE`, which counts, janskys or a bright star pass.
    """
    some = np.sort(np.hstack([arm.ivar[:, :: 2 * BLOCK] for arm in spectra.arms.values()]))
    typical = some[np.arange(len(some)), -1 - np.count_nonzero(some, axis=1) // 2]
    odd = (typical > HUGE / 100) | ((typical < 100 / HUGE) & (typical > 0))
    unit = np.where(odd, typical, np.float32(1)) ** -0.5
    if not odd.any():
        return spectra, unit
    arms, by = {}, unit[:, None]
    for name, arm in spectra.arms.items():
        with np.errstate(over="ignore"):
            flux, ivar = (each.clip(-HUGE, HUGE) for each in (arm.flux / by, arm.ivar * by * by))
        arms[name] = Arm(arm.wave, flux, ivar, arm.mask)
    return Spectra(arms, spectra.targets), unit


def bin_arm(arm: Arm) -> Binned:
    count, length = arm.flux.shape
    padded = -(-length // BLOCK) * BLOCK
    flux, ivar = np.ascontiguousarray(arm.flux, "f4"), np.ascontiguousarray(arm.ivar, "f4")
    cells = np.empty((2, count, padded // CELL), "f4")
    loops.sum_cells(flux, ivar, cells, np.zeros((2, padded), "f4"))
    each = np.ones(BLOCK // CELL, "f4")
    total, weight = (cells.reshape(-1, len(each)) @ each).reshape(2, count, -1)
    mean = total / (weight + TINY)
    continuum = _running_median(mean, weight)
    sky = np.zeros((3, padded), "f4")
    sky[:, :length] = _sky_lines(ivar) * (arm.wave > lines.SKY.min() - 10)
    waves = (
        np.interp(np.arange(0, padded, size) + (size - 1) / 2, np.arange(length), arm.wave)
        for size in (CELL, BLOCK)
    )
    details = _details(flux, ivar, continuum, sky)
    return Binned(arm, sky[0, :length], *waves, *cells, mean, weight, continuum, *details)  # type: ignore[call-arg]


def _details(
    flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, sky: np.ndarray
) -> list[np.ndarray]:
    """The fields of `Binned` from `clear` on."""
    (count, blocks), room = continuum.shape, sky.shape[1] + BLOCK
    rough, boxes = np.empty((count, 2, blocks), "f4"), np.empty((count, 4, blocks), "f4")
    whole, levels = np.empty((count, 6), "f4"), np.arange(BOXES)
    settings = np.array([CONSTANTS.sky_line, CONSTANTS.outlier], "f4")
    pixels, bends = np.zeros((4, min(count, _AT_ONCE), room), "f4"), np.empty(room, "f4")
    sums, keys = np.zeros((BOXES + 1, 2, room), "f4"), np.empty(room, "i4")
    for start in range(0, count, _AT_ONCE):
        rows = slice(start, start + _AT_ONCE)
        loops.surroundings(flux[rows], ivar[rows], continuum[rows], BLOCK, pixels)
        loops.roughness(pixels, sky, settings, BLOCK, bends, rough[rows], whole[rows])
        doubt = CONSTANTS.sky_line + CONSTANTS.ringing * (np.maximum(whole[rows, 5], 1) ** 2 - 1)
        loops.best_boxes(pixels, doubt, CONSTANTS.peak**2, BLOCK, levels, sums, keys, boxes[rows])
    by_block = [each.copy() for part in (rough, boxes) for each in part.swapaxes(0, 1)]
    return [*by_block, whole[:, 4], whole[:, :4].reshape(count, 2, 2)]


def banded(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`values @ matrix`, skipping the zeros of a matrix whose neighbouring columns are alike."""
    if len(values) < _BAND:
        return values @ matrix
    product = np.zeros((len(values), matrix.shape[1]), "f4")
    for start in range(0, matrix.shape[1], _BAND):
        part = matrix[:, start : start + _BAND]
        if len(used := np.flatnonzero(part.any(axis=1))):
            band = slice(used[0], used[-1] + 1)
            np.matmul(values[:, band], part[band], out=product[:, start : start + _BAND])
    return product


def _sky_lines(ivar: np.ndarray) -> np.ndarray:
    """(3, n) `Binned.sky`, the lines' shape and its slope: all read off the typical variance."""
    sample = ivar[:: max(len(ivar) // BLOCK, 1)].clip(0, HUGE)
    ranked = np.sort(sample[sample.any(axis=1)] if sample.any() else sample, axis=0)
    typical = (ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) / 2  # np.median is slower
    if not len(known := np.flatnonzero(typical > TINY)):
        return np.zeros((3, len(typical)), "f4")
    variance = np.interp(np.arange(len(typical)), known, 1 / typical[known])
    floor = maximum_filter1d(minimum_filter1d(variance, BLOCK + 1), BLOCK + 1)
    shape = (variance / floor - 1.3).clip(0, 100) * np.sqrt(floor)
    near = 1 - floor / maximum_filter1d(variance, 2 * CELL + 1)
    return np.array([near, shape, np.gradient(shape)], "f4")


def _running_median(mean: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(N, B) the median of each 7 blocks. A gap takes the value before it, or else after."""
    filled, gappy, blocks = mean.copy(), (weight <= 0).any(axis=1), np.arange(mean.shape[1])
    good = weight[gappy] > 0
    source = np.maximum.accumulate(np.where(good, blocks, good.argmax(axis=1)[:, None]), axis=1)
    filled[gappy] = np.take_along_axis(mean[gappy], source, 1)
    mirrored = np.abs(blocks[-1] - np.abs(blocks[-1] - np.abs(np.arange(-3, len(blocks) + 3))))
    columns = filled.T[mirrored]
    shifted = [columns[shift : shift + len(blocks)] for shift in range(7)]
    for done in range(4):  # four passes of a bubble sort, all blocks at once
        for low in range(6 - done):
            pair = shifted[low], shifted[low + 1]
            shifted[low : low + 2] = np.minimum(*pair), np.maximum(*pair)
    return np.ascontiguousarray(shifted[3].T)
