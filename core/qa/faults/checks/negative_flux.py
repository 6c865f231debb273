"""A continuum below zero, which no source has."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.faults.cells import BLOCK, windows
from fiberscope.qa.faults.evidence import CheckResult, Evidence, Strongest, pedestal

_BLUE_END = 5830  # Å
_BROAD = 350  # Å
_REASON = "The flux is below zero from {low:.0f} to {high:.0f} Å, at {size:.2f} on average"


def blue(evidence: Evidence) -> Iterator[CheckResult]:
    """The paper's third fault: a broad stretch of the B arm."""
    reason = _REASON + ": too much sky was subtracted."
    yield _lowest(evidence, broad_blue=True).result("negative_blue", reason, trials=3)


def elsewhere(evidence: Evidence) -> Iterator[CheckResult]:
    """Any shorter or redder stretch."""
    yield _lowest(evidence, broad_blue=False).result("negative_flux", _REASON + ".", trials=50)


def _lowest(evidence: Evidence, broad_blue: bool) -> Strongest:
    lowest = Strongest(evidence.count)
    for arm in evidence.arms.values():
        if broad_blue and arm.block_wave[0] > _BLUE_END - _BROAD:
            continue
        weight = arm.block_weight
        offset = pedestal(arm.block_wave.astype("f4"), np.sqrt(BLOCK / (weight + 1e-12)))
        sums = np.stack([weight * arm.block_flux, weight * offset, weight + 1e-12])
        for limits, (total, allowed, norm) in windows(arm.block_wave, sums):
            is_blue = (limits[:, 1] < _BLUE_END) & (np.diff(limits)[:, 0] > _BROAD)
            chosen = is_blue == broad_blue
            if chosen.any():
                significance = -total / np.sqrt(norm + allowed**2) * chosen
                lowest.offer(significance, total / norm, limits)
    return lowest
