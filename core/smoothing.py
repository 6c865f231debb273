"""Smoothing and thinning spectra for the eye."""

import numpy as np
from scipy.ndimage import convolve1d, gaussian_filter1d


def smooth(values: np.ndarray, ivar: np.ndarray, sigma: float) -> np.ndarray:
    """The inverse-variance weighted Gaussian mean around each pixel.

    Smooth a model with the data's `ivar`, so that the two stay comparable.

    Args:
        values: (..., n) flux or model. NaN counts as masked.
        ivar: (..., n), zero where masked.
        sigma: The Gaussian's standard deviation in pixels; 0 leaves the values as they are.

    Returns:
        (..., n), NaN at masked pixels: nothing is drawn where nothing was measured.
    """
    good = (ivar > 0) & np.isfinite(values)
    if sigma <= 0:
        return np.where(good, values, np.nan)
    weight = np.where(good, ivar, 0).astype("f8")
    total = gaussian_filter1d(weight * np.where(good, values, 0), sigma, mode="constant")
    norm = gaussian_filter1d(weight, sigma, mode="constant")
    return np.divide(total, norm, out=np.full(total.shape, np.nan), where=good)


def smoothed_noise(ivar: np.ndarray, sigma: float) -> np.ndarray:
    """(..., n) standard deviation of `smooth`'s result, for independent pixels."""
    variance = np.divide(1.0, ivar, out=np.full(ivar.shape, np.nan), where=ivar > 0, dtype="f8")
    if sigma <= 0:
        return np.sqrt(variance)
    reach = int(4 * sigma + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    weight = ivar.astype("f8")
    total = convolve1d(weight, kernel**2, mode="constant")
    norm = convolve1d(weight, kernel, mode="constant")
    return np.divide(np.sqrt(total), norm, out=variance, where=ivar > 0)


def block_means(values: np.ndarray, ivar: np.ndarray, size: int) -> np.ndarray:
    """The weighted mean of each run of `size` of (n,) `values`; NaN where all are masked."""
    starts = np.arange(0, len(values), size)
    total, weight = np.add.reduceat(values * ivar, starts), np.add.reduceat(ivar, starts)
    return np.divide(total, weight, out=np.full(len(starts), np.nan), where=weight > 0)


def extremes(values: np.ndarray, bins: int) -> np.ndarray:
    """The positions of the lowest and highest of (n,) `values` in each of about `bins` runs.

    A line through these looks like a line through them all, so a one-pixel spike survives.
    A run of nothing but NaN gives one of its NaNs, which keeps the gap.
    """
    width = -(-len(values) // bins)
    if width <= 2:
        return np.arange(len(values))
    runs = np.pad(values, (0, -len(values) % width), constant_values=np.nan).reshape(-1, width)
    gaps = np.isnan(runs)
    low = np.where(gaps, np.inf, runs).argmin(axis=1)
    high = np.where(gaps, -np.inf, runs).argmax(axis=1)
    return (np.sort([low, high], axis=0) + width * np.arange(len(runs))).T.ravel()


def flagged_ranges(wave: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """(k, 2) first and last wavelength of each run of flagged pixels, to the pixels' edges."""
    steps = np.flatnonzero(np.diff(flags.astype("i1"), prepend=0, append=0))
    return pixel_edges(wave)[steps].reshape(-1, 2)


def pixel_edges(wave: np.ndarray) -> np.ndarray:
    """(n + 1,) boundaries of the pixels centred on (n,) `wave`."""
    middles = (wave[1:] + wave[:-1]) / 2
    return np.concatenate([[2 * wave[0] - middles[0]], middles, [2 * wave[-1] - middles[-1]]])
