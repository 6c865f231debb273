"""A continuum below zero. No source has one, so nothing is learned from the batch here."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence, windows
from fiberscope.qa.faults.pixel_loops import TINY
from fiberscope.qa.faults.results import CheckResult, Description, to_score

_BLUE_END, _BROAD = 5830, 350  # Å: only to tell the two kinds apart
_REASON = "The flux is below zero from {low:.0f} to {high:.0f} Å, at {size} on average"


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
            weight = arm.weight @ inside[:, chosen] + TINY
            total = (arm.weight * arm.flux) @ inside[:, chosen]
            zero = (arm.weight * zero) @ inside[:, chosen]
            parts.append(-total / np.sqrt(weight) / np.sqrt(1 + zero))
            ends.append(limits[chosen])
    if not parts:
        return
    significance, limits = np.hstack(parts), np.vstack(ends)

    def describe(row: int) -> Description:
        low, high, size = _whole_stretch(evidence, row, *limits[significance[row].argmax()])
        words = reason.format(size=evidence.worded(row, size), low=low, high=high)
        return Description(low, high, words)

    yield CheckResult(kind, to_score(significance.max(axis=1), len(limits)), describe)


def _whole_stretch(evidence: Evidence, row: int, low: float, high: float) -> tuple[float, ...]:
    """A window widened, across arms too, for as long as the flux stays below zero; and its mean."""
    arms = evidence.arms.values()
    blocks = [
        [a.block_wave, np.gradient(a.block_wave) / 2, a.flux[row], a.weight[row]] for a in arms
    ]
    table = np.hstack(blocks)
    wave, half, flux, weight = table[:, np.argsort(table[0])]
    # Each block costs half a σ, so that the stretch does not wander on through mere noise.
    gain = np.r_[0, np.cumsum(-flux * np.sqrt(weight) - (weight > 0) / 2)]
    first, stop = np.searchsorted(wave, [low, high])
    first, stop = first - gain[first::-1].argmin(), stop + gain[stop:].argmax()
    mean = flux[first:stop] @ weight[first:stop] / (weight[first:stop].sum() + TINY)
    return min(low, (wave - half)[first]), max(high, (wave + half)[stop - 1]), mean
