"""A periodic wave along an arm: fringing, or electronic pickup."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from fiberscope.qa.faults.cells import BLOCK, CELL
from fiberscope.qa.faults.evidence import CheckResult, Evidence, Strongest

_FEWEST_CYCLES = 5
_TEXTURE = 0.012  # of the flux: the strongest wave in a healthy spectrum's residuals
_BANDS = 250  # Å: beyond this period, molecular bands make stronger ones


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Take the highest peak of the residuals' periodogram, beside the frequencies around it."""
    strongest = Strongest(evidence.count)
    rows, modelled = np.arange(evidence.count), evidence.fit.kind[:, None] >= 0
    for name, arm in evidence.arms.items():
        continuum = np.repeat(arm.continuum, BLOCK // CELL, axis=1)
        residual = evidence.residuals[name] - continuum * ~modelled
        weight = arm.weight / (1 + arm.weight * (0.05 * continuum) ** 2)
        norm, cells = weight.sum(axis=1) + 1e-12, weight.shape[1]
        length = fft.next_fast_len(int(1.7 * cells), real=True)
        lowest = min(_FEWEST_CYCLES * length // cells, length // 2)
        amplitude = np.abs(fft.rfft(residual * weight, length))
        peak = lowest + amplitude[:, lowest:].argmax(axis=1)
        # Any lone feature has power at all frequencies; only a wave stands above its neighbours.
        around = np.clip(peak[:, None] + np.r_[-18:-4, 5:19], 1, amplitude.shape[1] - 1)
        floor = np.maximum(
            np.median(amplitude[rows[:, None], around], axis=1) / 1.3, np.sqrt(norm / 2)
        )
        level = np.einsum("ij,ij->i", weight, np.abs(continuum))
        period = length / peak * np.median(np.diff(arm.cell_wave))
        texture = _TEXTURE * (1 + (period / _BANDS) ** 2 * np.where(evidence.ill_modelled, 4, 1))
        significance = amplitude[rows, peak] / np.hypot(floor, texture * level / 2)
        strongest.offer(significance[:, None], period[:, None], arm.arm.wave[None, [0, -1]])
    reason = "A wave with a period of {size:.0f} Å runs through the flux."
    yield strongest.result("ripple", reason, trials=2000)
