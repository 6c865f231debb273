"""Keeping damped Lyα systems out of a continuum's fit. `damped_systems` measures them."""

import numpy as np

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import FOREST_BINS, WAVE, WIDTH
from fiberscope.transitions import LYA

_SPACING = 600.0  # km/s between trial centres
# The km/s from the centre at which the damping wing has an optical depth of 1, for log N(H I) of
# 20.34, 20.74, 21.14 and 21.54.
_REACHES = (750, 1200, 1900, 3000)
RATES = (0.1, 0.06, 0.03, 0.01)  # of each kind per unit of redshift, until training measures them
_PATH = 3.5 * _SPACING / LIGHT_SPEED  # redshift between trial centres


def _trials() -> np.ndarray:
    """(kinds · centres, FOREST_BINS) each trial system's absorption."""
    speed = LIGHT_SPEED * np.log(LYA / WAVE[:FOREST_BINS])
    within = speed[:, None] + WIDTH[:FOREST_BINS, None] * np.linspace(-0.4, 0.4, 5)
    offset = np.abs(within - np.arange(0, speed[0], _SPACING)[:, None, None]) + 1
    absorption = [-np.expm1(-((reach / offset) ** 2)).mean(axis=2) for reach in _REACHES]
    return np.concatenate(absorption).astype("f4")


_ABSORPTION = _trials()
_CORES = np.split(_ABSORPTION, len(_REACHES))[0].argmax(axis=1)
_SQUARED, _MASKED = _ABSORPTION**2, (_ABSORPTION > 0.06).astype("f4")


def _gains(residuals: Residuals, keep: np.ndarray) -> np.ndarray:
    """(N, kinds, centres) log likelihood of each trial system against none."""
    weight = residuals.weight[:, :FOREST_BINS] * keep[:, :FOREST_BINS]
    gain = -(weight * residuals.excess[:, :FOREST_BINS]) @ _ABSORPTION.T - weight / 2 @ _SQUARED.T
    gain = gain.reshape(len(gain), len(_REACHES), len(_CORES))
    # A wing whose core is out of sight looks just like a continuum that is too high.
    unseen = weight[:, None, _CORES] == 0
    return np.minimum(gain, 0, out=gain, where=unseen)


def _chances(gains: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The probability of each trial, if a spectrum has one system or none."""
    odds = gains + np.log(rates[:, None] * _PATH)
    peak = odds.max(axis=(1, 2), keepdims=True, initial=0)
    # Floored, as denormal numbers would slow what follows tenfold.
    odds, none = (np.exp(np.maximum(each - peak, -30)) for each in (odds, 0))
    return odds / (none + odds.sum(axis=(1, 2), keepdims=True))


def clear_of_damped(residuals: Residuals, keep: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """(N, FOREST_BINS) the probability that a bin is outside the likeliest damped system.

    Args:
        residuals: Of the spectra against their continua and the mean forest.
        keep: (N, M) low where other absorption has been found.
        rates: (kinds,) systems per unit of redshift.
    """
    chance = _chances(_gains(residuals, keep), rates).reshape(len(keep), len(_MASKED))
    return (1 - chance @ _MASKED).clip(0, 1)


def measure_rates(residuals: Residuals, keep: np.ndarray) -> np.ndarray:
    """The most likely `rates`. Too high a guess would mask, and so lift, every noisy forest."""
    gains, rates = _gains(residuals, keep), np.array(RATES, "f4")
    # Only where a system would be plain to see.
    weight = (residuals.weight * keep)[:, :FOREST_BINS]
    plain = (weight @ _SQUARED.T > 25).reshape(gains.shape)
    found, path = plain * _chances(gains, rates), _PATH * plain.sum(axis=(0, 2))
    return (found.sum(axis=(0, 2)) + 20 * rates) / (path + 20)
