"""Smoothing and thinning spectra for the eye."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import convolve1d

Width = float | np.ndarray  # in pixels: one for all, or (n,), one for each


def in_pixels(sigma: float, wave: np.ndarray) -> Width:
    """A width in Å as a number of pixels, which changes along a logarithmic grid."""
    widths = sigma / np.gradient(wave)
    return round(float(widths.mean()), 3) if np.ptp(widths) <= 0.01 * widths[0] else widths


def smooth(values: np.ndarray, ivar: np.ndarray, sigma: Width) -> np.ndarray:
    """The inverse-variance weighted Gaussian mean around each pixel.

    Smooth a model with the data's `ivar`, so that the two stay comparable.

    Args:
        values: (..., n) flux or model. NaN counts as masked.
        ivar: (..., n), zero where masked.
        sigma: The Gaussian's standard deviation; 0 leaves the values as they are.

    Returns:
        (..., n), NaN at masked pixels: nothing is drawn where nothing was measured.
    """
    good = (ivar > 0) & np.isfinite(values)
    if not np.any(sigma):
        return np.where(good, values, np.nan)
    weight, kernel = np.where(good, ivar, 0).astype("f8"), _kernel(sigma)
    total, norm = _convolve(weight * np.where(good, values, 0), kernel), _convolve(weight, kernel)
    return np.divide(total, norm, out=np.full(total.shape, np.nan), where=good)


def smoothed_noise(ivar: np.ndarray, sigma: Width) -> np.ndarray:
    """(..., n) standard deviation of `smooth`'s result, for independent pixels."""
    variance = np.divide(1.0, ivar, out=np.full(ivar.shape, np.nan), where=ivar > 0, dtype="f8")
    if not np.any(sigma):
        return np.sqrt(variance)
    weight, kernel = ivar.astype("f8"), _kernel(sigma)
    total, norm = _convolve(weight, kernel**2), _convolve(weight, kernel)
    return np.divide(np.sqrt(total), norm, out=variance, where=ivar > 0)


def _kernel(sigma: Width) -> np.ndarray:
    """(k,) a Gaussian out to 4σ, or (n, k) one for each pixel."""
    reach = int(4 * np.max(sigma) + 0.5)
    return np.exp(-0.5 * (np.arange(-reach, reach + 1) / np.asarray(sigma)[..., None]) ** 2)


def _convolve(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    if kernel.ndim == 1:
        return convolve1d(values, kernel, mode="constant")
    size = kernel.shape[1]
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(size // 2, size // 2)])
    return np.einsum("...nk,nk->...n", sliding_window_view(padded, size, axis=-1), kernel)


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
