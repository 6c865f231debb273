"""Scatter between pixels that the inverse variance does not describe."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence, windows
from fiberscope.qa.faults.pixel_loops import TINY
from fiberscope.qa.faults.results import CheckResult, strongest
from fiberscope.qa.faults.scatter import Departures

_VARIANCE = 1.06  # of `Binned.roughness` a pixel, in white noise: neighbours are correlated
_WHERE = "From {low:.0f} to {high:.0f} Å the pixels scatter "


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Too much scatter is a noisy amplifier; too little is data replaced by something else."""
    parts, ends = [], []
    for name, arm in evidence.arms.items():
        limits, inside = windows(arm.block_wave)
        clear, roughness = arm.clear * evidence.smooth[name], arm.roughness * evidence.smooth[name]
        each = 1 / (clear @ inside + TINY)
        ratio = roughness @ inside * each
        # Crowded absorption lines make pixels scatter too, but only downward.
        natural = CONSTANTS.troughs * (arm.troughs - 1.5 / np.sqrt(clear.sum(axis=1) + 1))
        excess = (ratio * (1 - natural.clip(0, 1))[:, None] - 1).clip(0)
        level = (evidence.levels[name] / evidence.noise[name] * clear) @ inside * each + TINY
        # Errors that are overstated all along are no fault of the fluxes.
        usual = np.minimum(roughness.sum(axis=1) / (clear.sum(axis=1) + TINY), 1)
        relative = (ratio + TINY) / (usual[:, None] + TINY)
        parts.append((ratio, excess, _VARIANCE * each, level, relative))
        ends.append(limits)
    ratio, excess, variance, level, relative = map(np.hstack, zip(*parts, strict=True))

    # A spectrum that is far from its model is not like its peers.
    unlike = (evidence.models.error - CONSTANTS.fidelity).clip(0).astype("f4")[:, None] * level
    peers = evidence.alike._replace(quantile=CONSTANTS.noise_quantile)
    found = Departures(excess, variance + unlike**2, level)
    noisy = peers._replace(unlearned=CONSTANTS.least_share).judge(found)
    reason = _WHERE + "{size:.1f} times as much as their errors."
    yield strongest("excess_noise", noisy, ratio, np.vstack(ends), reason)
    quiet = -np.log(relative.clip(0.01)) / np.sqrt(2 * variance + CONSTANTS.quiet**2)
    reason = _WHERE + "only {size:.0%} as much as elsewhere: these are not measured fluxes."
    yield strongest("dropout", quiet, relative, np.vstack(ends), reason)
