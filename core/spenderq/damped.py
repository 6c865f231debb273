"""Damped Lyα systems, which absorb far more than the forest's scatter allows for."""

import numpy as np
import torch
from torch import Tensor

from fiberscope.spenderq.network import Residuals
from fiberscope.spenderq.rest_frame import FOREST_BINS, LIGHT_SPEED, LYA, WAVE, WIDTH

_SPACING = 600.0  # km/s between trial centres
# The km/s from the centre at which the damping wing has an optical depth of 1 (log N(H I) of
# 20.2, 20.6, 21 and 21.4), and the number of such systems per unit of redshift.
_KINDS = ((750, 0.15), (1200, 0.1), (1900, 0.05), (3000, 0.015))


def _trials() -> tuple[Tensor, Tensor]:
    """Each trial system's absorption (trials, FOREST_BINS) and its log prior odds (trials,)."""
    speed = LIGHT_SPEED * np.log(LYA / WAVE[:FOREST_BINS])
    within = speed[:, None] + WIDTH[:FOREST_BINS, None] * np.linspace(-0.4, 0.4, 5)
    centres = np.arange(0, speed[0], _SPACING)
    offset = np.abs(within - centres[:, None, None]) + 1
    absorption = [-np.expm1(-((reach / offset) ** 2)).mean(axis=2) for reach, _ in _KINDS]
    odds = np.repeat([rate * 3.5 * _SPACING / LIGHT_SPEED for _, rate in _KINDS], len(centres))
    return torch.tensor(np.concatenate(absorption)).float(), torch.tensor(np.log(odds)).float()


_ABSORPTION, _LOG_ODDS = _trials()


def clear_of_damped(residuals: Residuals, keep: Tensor) -> Tensor:
    """(N, FOREST_BINS) the probability that a bin is outside the likeliest damped system.

    Args:
        residuals: Of the spectra against their continua and the mean forest.
        keep: (N, M) low where other absorption has been found.
    """
    absorption = _ABSORPTION.to(keep)
    weight = (residuals.weight * keep)[:, :FOREST_BINS]
    gain = -(weight * residuals.excess[:, :FOREST_BINS]) @ absorption.T
    gain += _LOG_ODDS.to(keep) - weight @ (absorption**2 / 2).T
    gain = torch.nn.functional.pad(gain, (0, 1))  # no system at all
    # Floored, as denormal numbers slow the product below tenfold.
    chance = (gain - gain.amax(dim=1, keepdim=True)).clamp(min=-30).softmax(dim=1)[:, :-1]
    return (1 - chance @ (absorption > 0.06).to(keep)).clamp(0, 1)
