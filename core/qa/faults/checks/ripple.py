"""A periodic wave along an arm: fringing, or electronic pickup."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence
from fiberscope.qa.faults.pixel_loops import BLOCK, CELL, TINY
from fiberscope.qa.faults.results import CheckResult, strongest, to_score

_FEWEST_CYCLES = 5
_AROUND = np.r_[-20:-4, 5:21]  # frequencies beside a peak
_MIDDLE = slice(len(_AROUND) // 2 - 1, len(_AROUND) // 2 + 1)  # np.median is slower


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Take the highest peak of the residuals' periodogram, beside the frequencies around it."""
    rows, models = np.arange(evidence.count), evidence.models
    for name, arm in evidence.arms.items():
        level, by_block = evidence.levels[name], (evidence.count, -1, BLOCK // CELL)
        trust = evidence.smooth[name] / (1 + arm.weight * (CONSTANTS.least_share * level) ** 2)
        cells = models.flux.take(evidence.bins.holding(arm.cell_wave), axis=1)
        cells.reshape(by_block)[models.kind < 0] = arm.continuum[models.kind < 0, :, None]
        cells *= arm.cell_weight
        cells -= arm.cell_sum
        cells *= np.repeat(trust, BLOCK // CELL, axis=1)
        count, weight = len(arm.cell_wave), arm.weight * trust
        length = fft.next_fast_len(3 * count // 2, real=True)
        amplitude, lowest = np.abs(fft.rfft(cells, length)), _FEWEST_CYCLES * length // count
        peak = lowest + amplitude[:, lowest:].argmax(axis=1)
        # Any lone feature has power at all frequencies; only a wave stands above its neighbours.
        around = np.abs(peak[:, None] + _AROUND).clip(1, amplitude.shape[1] - 1)
        middle = np.sort(np.take_along_axis(amplitude, around, 1))[:, _MIDDLE]
        variance = middle.mean(axis=1) ** 2 / np.log(4)
        variance = np.maximum(variance, np.einsum("ij,ij->i", weight, trust) / 2) + TINY
        # A model's error is spread over all its frequencies.
        variance += (CONSTANTS.least_share * np.einsum("ij,ij->i", weight, level)) ** 2 / BLOCK
        significance = amplitude[rows, peak] / np.sqrt(variance)
        period = length / peak[:, None] * np.median(np.diff(arm.cell_wave))
        reason = "A wave with a period of {size:.0f} Å runs through the flux."
        limits = arm.arm.wave[None, [0, -1]]
        result = strongest("ripple", significance[:, None], period, limits, reason)
        yield result._replace(score=to_score(significance, count * len(evidence.arms)))
