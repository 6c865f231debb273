"""A step in flux where two arms meet."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fiberscope.qa.faults.cells import CELL, Binned
from fiberscope.qa.faults.evidence import (
    CheckResult,
    Description,
    Evidence,
    excess_scatter,
    pedestal,
)

# Å on each side of a join, and the share of the flux by which a model errs over that reach.
_REACHES = ((250, 0.02), (800, 0.06))
_UNMODELLED = 4  # times that error, for a spectrum with no model
_CALIBRATION = 0.015  # of the flux: the least by which healthy arms are taken to disagree


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Measure each step twice: in the arms' overlap, and across the join against the model."""
    for blue, red in pairwise(evidence.arms):
        if evidence.arms[red].cell_wave[0] - evidence.arms[blue].cell_wave[-1] < 50:
            yield _join(evidence, blue, red)


def _join(evidence: Evidence, blue: str, red: str) -> CheckResult:
    arms = evidence.arms[blue], evidence.arms[red]
    join = (arms[0].arm.wave[-1] + arms[1].arm.wave[0]) / 2
    near = [np.abs(arm.block_wave - join) < 200 for arm in arms]
    sides = [arm.continuum[:, part].mean(axis=1) for arm, part in zip(arms, near, strict=True)]
    level = np.abs(sides[0] + sides[1]) / 2

    direct, direct_variance = _overlap(*arms)
    wide, wide_variance = np.zeros(evidence.count), np.full(evidence.count, np.inf)
    trust = np.where(evidence.fit.kind >= 0, 1, _UNMODELLED)
    for reach, error in _REACHES:
        step, variance, misfit = _across(evidence, (blue, red), join, reach)
        variance = (
            variance * misfit + (error * trust * np.maximum(level, evidence.fit.level / 2)) ** 2
        )
        wide = np.where(variance < wide_variance, step, wide)
        wide_variance = np.minimum(variance, wide_variance)
    # A real break or line can sit on the join, but it cannot make the overlap disagree.
    margin = 2 * np.sqrt(direct_variance)
    wide = np.clip(wide, np.minimum(direct - margin, 0), np.maximum(direct + margin, 0))
    variance = 1 / (1 / direct_variance + 1 / wide_variance)
    step = (direct / direct_variance + wide / wide_variance) * variance
    # An error that is confined to the very end of an arm shows in the overlap alone.
    alone = direct**2 / direct_variance > 9 + step**2 / variance
    step, variance = np.where(alone, direct, step), np.where(alone, direct_variance, variance)

    weight = arms[1].weight[:, np.abs(arms[1].cell_wave - join) < 400].mean(axis=1)
    noise = np.sqrt(CELL / (weight + 1e-12))
    offset, faint = pedestal(join, noise), level < 2 * noise
    gain = excess_scatter(step[~faint], (variance + offset**2)[~faint], level[~faint], 0.05)
    variance += (max(gain, _CALIBRATION) * level) ** 2
    variance += (max(excess_scatter(step, variance, offset, 3), 1) * offset) ** 2

    def describe(row: int) -> Description:
        way = "up" if step[row] > 0 else "down"
        reason = (
            f"The flux steps {way} by {abs(step[row]):.2f} from the {blue} arm to the {red} arm "
            f"at {join:.0f} Å, where its level is {level[row]:.2f}."
        )
        return Description(join - 150, join + 150, reason)

    return CheckResult("arm_step", np.abs(step) / np.sqrt(variance), describe)


def _overlap(blue: Binned, red: Binned) -> tuple[np.ndarray, np.ndarray]:
    """Red less blue where both see the same wavelengths, and its variance; each (N,)."""
    first, second = blue.arm, red.arm
    shared = int(np.searchsorted(second.wave, first.wave[-1] + 0.01))
    pixels = np.searchsorted(first.wave, second.wave[:shared] - 0.01)
    ivars = first.ivar[:, pixels].astype("f8"), second.ivar[:, :shared]
    weight = ivars[0] * ivars[1] / (ivars[0] + ivars[1] + 1e-20)
    difference = second.flux[:, :shared] - first.flux[:, pixels].astype("f8")
    variance = 1 / (weight.sum(axis=1) + 1e-12)
    step = (weight * difference).sum(axis=1) * variance
    # A spike in one arm is not a step: it shows as scatter about the mean.
    chi2 = (weight * (difference - step[:, None]) ** 2).sum(axis=1)
    return step, variance * np.maximum(chi2 / max(shared, 1) / 1.3, 1)


def _across(
    evidence: Evidence, names: tuple[str, str], join: float, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a line and a step to the residuals: the step, its variance, and the reduced χ²."""
    normal = np.tile(1e-9 * np.eye(3), (evidence.count, 1, 1))
    right, chi2, cells = np.zeros((evidence.count, 3)), np.zeros(evidence.count), 0
    for side, name in enumerate(names):
        arm = evidence.arms[name]
        near = slice(*np.searchsorted(arm.cell_wave, [join - reach, join + reach]))
        x = (arm.cell_wave[near] - join) / reach
        design = np.stack([np.full_like(x, side - 0.5), np.ones_like(x), x], axis=1)
        weight, residual = arm.weight[:, near].astype("f8"), evidence.residuals[name][:, near]
        normal += (weight @ (design[:, :, None] * design[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
        weight *= residual
        right += weight @ design
        chi2 += np.einsum("ij,ij->i", weight, residual)
        cells += len(x)
    normal *= 1 + 1e-9 * np.eye(3)  # stays invertible when one side is all masked
    covariance = np.linalg.inv(normal)
    solution = np.einsum("nij,nj->ni", covariance, right)
    chi2 -= np.einsum("ni,ni->n", solution, right)
    # Residuals that are not noise come in runs of several cells, and weigh on the step as such.
    return solution[:, 0], covariance[:, 0, 0], 1 + 5 * np.maximum(chi2 / cells - 1.3, 0)
