"""Keeping damped Lyα systems out of a continuum's fit. `damped_systems` measures them."""

import numpy as np
import torch
from torch import Tensor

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


def _trials() -> Tensor:
    """(kinds · centres, FOREST_BINS) each trial system's absorption."""
    speed = LIGHT_SPEED * np.log(LYA / WAVE[:FOREST_BINS])
    within = speed[:, None] + WIDTH[:FOREST_BINS, None] * np.linspace(-0.4, 0.4, 5)
    offset = np.abs(within - np.arange(0, speed[0], _SPACING)[:, None, None]) + 1
    absorption = [-np.expm1(-((reach / offset) ** 2)).mean(axis=2) for reach in _REACHES]
    return torch.tensor(np.concatenate(absorption)).float()


_ABSORPTION = _trials()
_CORES = _ABSORPTION.chunk(len(_REACHES))[0].argmax(dim=1)


def _gains(residuals: Residuals, keep: Tensor) -> Tensor:
    """(N, kinds, centres) log likelihood of each trial system against none."""
    absorption = _ABSORPTION.to(keep)
    weight = (residuals.weight * keep)[:, :FOREST_BINS]
    gain = -(weight * residuals.excess[:, :FOREST_BINS]) @ absorption.T
    gain = (gain - weight @ (absorption**2 / 2).T).unflatten(1, (len(_REACHES), -1))
    # A wing whose core is out of sight looks just like a continuum that is too high.
    unseen = weight[:, None, _CORES.to(keep.device)] == 0
    return torch.where(unseen, gain.clamp(max=0), gain)


def _chances(gains: Tensor, rates: Tensor) -> Tensor:
    """The probability of each trial, if a spectrum has one system or none."""
    odds = torch.nn.functional.pad((gains + (rates[:, None] * _PATH).log()).flatten(1), (0, 1))
    # Floored, as denormal numbers would slow what follows tenfold.
    odds = (odds - odds.amax(dim=1, keepdim=True)).clamp(min=-30)
    return odds.softmax(dim=1)[:, :-1].view_as(gains)


def clear_of_damped(residuals: Residuals, keep: Tensor, rates: Tensor) -> Tensor:
    """(N, FOREST_BINS) the probability that a bin is outside the likeliest damped system.

    Args:
        residuals: Of the spectra against their continua and the mean forest.
        keep: (N, M) low where other absorption has been found.
        rates: (kinds,) systems per unit of redshift.
    """
    chance = _chances(_gains(residuals, keep), rates).flatten(1)
    return (1 - chance @ (_ABSORPTION > 0.06).to(keep)).clamp(0, 1)


def measure_rates(residuals: Residuals, keep: Tensor) -> Tensor:
    """The most likely `rates`. Too high a guess would mask, and so lift, every noisy forest."""
    gains, rates = _gains(residuals, keep), keep.new_tensor(RATES)
    # Only where a system would be plain to see.
    weight = (residuals.weight * keep)[:, :FOREST_BINS]
    plain = (weight @ (_ABSORPTION**2).to(keep).T > 25).view_as(gains)
    found, path = plain * _chances(gains, rates), _PATH * plain.sum(dim=(0, 2))
    return (found.sum(dim=(0, 2)) + 20 * rates) / (path + 20)
