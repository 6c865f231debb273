"""A step in flux where two arms meet."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fiberscope.qa.faults.binning import Binned
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence
from fiberscope.qa.faults.pixel_loops import TINY
from fiberscope.qa.faults.results import CheckResult, Description, NotApplicableError, to_score
from fiberscope.qa.faults.scatter import Departures


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Measure each step twice: in the arms' overlap, and across the join against the model."""
    arms = evidence.arms
    joins = [(a, b) for a, b in pairwise(arms) if arms[b].arm.wave[0] < arms[a].arm.wave[-1] + 50]
    if not joins:
        raise NotApplicableError("no two arms meet")
    for blue, red in joins:
        yield _join(evidence, blue, red)


def _join(evidence: Evidence, blue: str, red: str) -> CheckResult:
    first, second = evidence.arms[blue], evidence.arms[red]
    ends = second.arm.wave[0], first.arm.wave[-1]
    # The noise soars in the last few blocks of an arm, so take the lowest level near the join.
    sides = evidence.levels[blue][:, -8:], evidence.levels[red][:, :8]
    level, join = (sides[0].min(axis=1) + sides[1].min(axis=1)) / 2, sum(ends) / 2

    direct, direct_variance = _overlap(first, second)
    near, far = (_across(evidence, ends, k * CONSTANTS.join_reach, level) for k in (1, 3))
    wide, wide_variance = np.where(near[1] < far[1], near, far)
    # A real break or line can sit on the join, but it cannot make the overlap disagree.
    margin = 2 * np.sqrt(direct_variance)
    wide = np.clip(wide, np.minimum(direct - margin, 0), np.maximum(direct + margin, 0))
    variance = 1 / (1 / direct_variance + 1 / wide_variance)
    step = (direct / direct_variance + wide / wide_variance) * variance
    # An error that is confined to the very end of an arm shows in the overlap alone.
    found = Departures(np.c_[step, direct], np.c_[variance, direct_variance], np.c_[level, level])
    significance = evidence.as_bright.judge(found)

    def describe(row: int) -> Description:
        size = found.size[row, significance[row].argmax()]
        by = evidence.worded(row, abs(size))
        flux = evidence.worded(row, (first.continuum[row, -1] + second.continuum[row, 0]) / 2)
        reason = (
            f"The flux steps {'up' if size > 0 else 'down'} by {by} from the {blue} arm "
            f"to the {red} arm at {join:.0f} Å, where its level is {flux}."
        )
        return Description(join - 150, join + 150, reason)

    score = to_score(significance.max(axis=1), 2 * (len(evidence.arms) - 1))
    return CheckResult("arm_step", score, describe)


def _overlap(blue: Binned, red: Binned) -> tuple[np.ndarray, np.ndarray]:
    """Red less blue where both see the same wavelengths, and its variance; each (N,)."""
    first, second = blue.arm, red.arm
    shared = int(np.searchsorted(second.wave, first.wave[-1], "right"))
    pixels = np.searchsorted((first.wave[1:] + first.wave[:-1]) / 2, second.wave[:shared])
    ivars = first.ivar.take(pixels, 1).astype("f8"), second.ivar[:, :shared]
    weight = ivars[0] * ivars[1] / (ivars[0] + ivars[1] + TINY)
    difference = second.flux[:, :shared] - first.flux.take(pixels, 1).astype("f8")
    variance = 1 / (weight.sum(axis=1) + TINY)
    step = np.einsum("ij,ij->i", weight, difference) * variance
    # A spike in one arm is not a step: it shows as scatter about the mean.
    difference -= step[:, None]
    chi2 = np.einsum("ij,ij,ij->i", weight, difference, difference)
    return step, variance * np.maximum(chi2 / max(shared, 1), 1)


def _across(
    evidence: Evidence, ends: tuple[float, float], reach: float, level: np.ndarray
) -> np.ndarray:
    """Fit a line and a step to the residuals beside the overlap: (2, N) step and variance."""
    bins, models, (low, high) = evidence.bins, evidence.models, sorted(ends)
    x = np.log(bins.wave / np.sqrt(low * high)) / reach
    near = np.flatnonzero((np.abs(x) < 1) & ((bins.wave < low) | (bins.wave > high)))
    design = np.c_[np.sign(x) / 2, np.ones(len(x)), x][near]
    weight, residual = bins.weight[:, near].astype("f8"), bins.flux[:, near] - models.flux[:, near]
    normal = (weight @ (design[:, :, None] * design[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
    covariance = np.linalg.inv(normal * (1 + 1e-9 * np.eye(3)) + 1e-9 * np.eye(3))
    solution = np.einsum("nij,nj->ni", covariance, (weight * residual) @ design)
    chi2 = np.einsum("ij,ij->i", weight, (residual - solution @ design.T) ** 2) / max(len(near), 1)
    # Residuals that are not noise come in runs of several bins, and weigh on the step as such.
    variance = covariance[:, 0, 0] * (1 + 3 * (chi2 - 1.3).clip(0))
    share = reach * CONSTANTS.join_slope * np.where(models.kind < 0, 5, 1)
    return np.array([solution[:, 0], variance + (share * level) ** 2])
