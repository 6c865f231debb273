"""SCORE, CANDIDATE and KIND: every check run on a batch, and the results weighed."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from fiberscope.qa.faults.checks import (
    arm_step,
    emission,
    negative_flux,
    noise,
    ripple,
    sky_residual,
    unevenness,
    unexplained,
)
from fiberscope.qa.faults.evidence import CheckResult, Evidence
from fiberscope.qa.faults.findings import Finding, shared_faults
from fiberscope.spectra import Spectra

THRESHOLD = 5.5
SUSPECT = 3.0  # enough to count toward a fault shared with neighbouring fibers

# One fault often trips several checks. The first that is clearly tripped names it, so the more
# specific come first.
CHECKS: tuple[Callable[[Evidence], Iterator[CheckResult]], ...] = (
    noise.check,
    sky_residual.check,
    negative_flux.blue,
    arm_step.check,
    ripple.check,
    emission.check,
    negative_flux.elsewhere,
    unexplained.check,
    unevenness.check,
)
_CLEARLY = 0.4  # of the highest significance


def detect(spectra: Spectra) -> tuple[pd.DataFrame, list[Finding]]:
    """Score a batch. No seed is involved.

    Returns:
        A row a spectrum (SCORE, CANDIDATE, KIND, WAVE_MIN, WAVE_MAX, REASON, NOVELTY, SNR), and
        the faults that a petal or a run of fibers shares.
    """
    evidence = Evidence(spectra)
    score, snr = np.zeros((2, len(spectra)))
    novelty = np.full(len(spectra), np.nan)
    types = {"KIND": "str", "WAVE_MIN": "f4", "WAVE_MAX": "f4", "REASON": "str"}
    described = {}
    if evidence.arms:
        results = [result for check in CHECKS for result in check(evidence)]
        significance = np.nan_to_num([result.significance for result in results])
        score, snr = significance.max(axis=0), evidence.snr
        novelty = np.hypot(evidence.fit.misfit.clip(0), evidence.fit.rarity)
        for row in np.flatnonzero(score >= SUSPECT).tolist():
            result = _naming(results, significance[:, row], row)
            described[row] = (result.kind, *result.describe(row))
    suspects = pd.DataFrame(list(described.values()), list(described), list(types)).astype(types)

    findings = []
    for finding, rows, place in shared_faults(spectra.targets, suspects):
        # Weak evidence is enough where the neighbours have the same fault.
        score[rows] = np.maximum(score[rows], THRESHOLD)
        suspects.loc[rows, "REASON"] += f" Shared across {place}."
        findings.append(finding)
    candidate = score >= THRESHOLD
    table = pd.DataFrame({"SCORE": score.astype("f4"), "CANDIDATE": candidate})
    table = table.join(suspects[candidate[suspects.index.to_numpy(int)]])
    novelty = np.where(candidate, 0, novelty)
    return table.assign(NOVELTY=novelty.astype("f4"), SNR=snr.astype("f4")), findings


def _naming(results: list[CheckResult], significance: np.ndarray, row: int) -> CheckResult:
    """The result that names one spectrum's fault, from each result's `significance` there."""
    highest = significance.max()
    bar = max(_CLEARLY * highest, THRESHOLD if highest >= THRESHOLD else SUSPECT)
    kind = results[np.argmax(significance >= bar)].kind
    return max((each for each in results if each.kind == kind), key=lambda v: v.significance[row])
