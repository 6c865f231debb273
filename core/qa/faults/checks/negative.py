"""A continuum below zero. No source has one, so nothing is learned from the batch here."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence, windows
from fiberscope.qa.faults.pixel_loops import TINY
from fiberscope.qa.faults.results import CheckResult, strongest

_BLUE_END, _BROAD = 5830, 350  # Å: only to tell the two kinds apart
_REASON = "The flux is below zero from {low:.0f} to {high:.0f} Å, at {size:.2f} on average"


def blue(evidence: Evidence) -> Iterator[CheckResult]:
    """The paper's third fault: a broad stretch in the blue."""
    return _lowest(evidence, "negative_blue", _REASON + ": too much sky was subtracted.")


def elsewhere(evidence: Evidence) -> Iterator[CheckResult]:
    """Any shorter or redder stretch."""
    return _lowest(evidence, "negative_flux", _REASON + ".")


def _lowest(evidence: Evidence, kind: str, reason: str) -> Iterator[CheckResult]:
    parts, ends = [], []
    for name, arm in evidence.arms.items():
        limits, inside = windows(arm.block_wave)
        is_blue = (limits[:, 1] < _BLUE_END) & (limits[:, 1] - limits[:, 0] > _BROAD)
        if (chosen := is_blue == (kind == "negative_blue")).any():
            zero = (CONSTANTS.pedestal * evidence.noise[name]) ** 2
            zero += evidence.artefacts(arm.block_wave).sum(axis=0) ** 2
            variance = 1 / (arm.weight @ inside[:, chosen] + TINY)
            flux, zero = (arm.weight * [arm.flux, zero]) @ inside[:, chosen] * variance
            parts.append((-flux / np.sqrt(variance + zero), flux))
            ends.append(limits[chosen])
    if parts:
        significance, flux = map(np.hstack, zip(*parts, strict=True))
        yield strongest(kind, significance, flux, np.vstack(ends), reason)
