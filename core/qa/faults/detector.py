"""SCORE, CANDIDATE, KIND and NOVELTY: every check run on a batch, and the results weighed."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.qa import likeness
from fiberscope.qa.faults import lines
from fiberscope.qa.faults.checks import arm_step, broad, narrow, negative, noise, ripple, sky
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence
from fiberscope.qa.faults.findings import Finding, Suspect, shared_faults
from fiberscope.qa.faults.peaks import highest_by_row
from fiberscope.qa.faults.results import CheckResult, NotApplicableError
from fiberscope.spectra import Spectra

# One fault often trips several checks. The first that is clearly tripped names it, so the more
# specific come first.
CHECKS: dict[str, Callable[[Evidence], Iterator[CheckResult]]] = {
    "noise": noise.check,
    "sky_residual": sky.check,
    "negative_blue": negative.blue,
    "arm_step": arm_step.check,
    "ripple": ripple.check,
    "narrow": narrow.check,
    "negative_flux": negative.elsewhere,
    "broad": broad.check,
}
_DESCRIBED = {"KIND": "str", "WAVE_MIN": "f4", "WAVE_MAX": "f4", "REASON": "str"}


class Assessment(NamedTuple):
    """What a batch was found to hold.

    Attributes:
        table: A row for each spectrum.
        findings: The faults that a petal or a run of fibers shares.
        skipped: By name, each check that does not apply to the batch, and why.
    """

    table: pd.DataFrame
    findings: list[Finding]
    skipped: dict[str, str]


def detect(spectra: Spectra) -> Assessment:
    """A batch's SCORE, CANDIDATE, KIND, WAVE_MIN, WAVE_MAX, REASON, NOVELTY and SNR."""
    evidence = Evidence(spectra)
    by_check, skipped = run_checks(evidence)
    results = [result for each in by_check.values() for result in each]
    scores = np.nan_to_num([result.score for result in results]).reshape(len(results), len(spectra))
    score = scores.max(axis=0, initial=0).astype("f4")
    suspects = {}
    for row in np.flatnonzero(score >= CONSTANTS.suspect).tolist():
        result = _naming(results, scores[:, row], row)
        suspects[row] = Suspect(result.kind, *result.describe(row))

    findings = []
    for finding, rows, place in shared_faults(evidence.petal, evidence.fiber, suspects):
        # Weak evidence is enough where the neighbours have the same fault.
        score[rows] = np.maximum(score[rows], CONSTANTS.threshold)
        for row in rows:
            reason = f"{suspects[row].reason} Shared across {place}."
            suspects[row] = suspects[row]._replace(reason=reason)
        findings.append(finding)
    candidate = score >= CONSTANTS.threshold
    columns: dict[str, Any] = {"SCORE": score, "CANDIDATE": candidate}
    for field, (name, kind) in enumerate(_DESCRIBED.items()):
        values = np.full(len(score), None)
        values[candidate] = [suspects[row][field] for row in np.flatnonzero(candidate).tolist()]
        columns[name] = pd.array(values, "str") if kind == "str" else values.astype(kind)
    columns |= {"NOVELTY": np.full_like(score, np.nan), "SNR": np.zeros_like(score)}
    if evidence.arms:
        columns["NOVELTY"] = np.where(candidate, 0, _novelty(evidence)).astype("f4")
        columns["SNR"] = evidence.snr.astype("f4")
        z = np.where(evidence.models.kind < 0, evidence.z, evidence.models.z)
        columns |= likeness.describe(evidence.spectra, *evidence.bins[:3], evidence.models.flux, z)
    return Assessment(pd.DataFrame(columns, copy=False), findings, skipped)


def run_checks(evidence: Evidence) -> tuple[dict[str, list[CheckResult]], dict[str, str]]:
    """By name, the results of each check that applies, and why each of the others does not."""
    if not evidence.arms:
        return {}, dict.fromkeys(CHECKS, "no arm has enough good pixels")
    results, skipped = {}, {}
    for name, check in CHECKS.items():
        try:
            results[name] = list(check(evidence))
        except NotApplicableError as reason:
            skipped[name] = str(reason)
    return results, skipped


def _naming(results: list[CheckResult], scores: np.ndarray, row: int) -> CheckResult:
    """The result that names one spectrum's fault, from each result's score there."""
    least = CONSTANTS.threshold if scores.max() >= CONSTANTS.threshold else CONSTANTS.suspect
    bar = min(max(CONSTANTS.naming * scores.max(), least), scores.max())
    kind = results[np.argmax(scores >= bar)].kind
    return max((each for each in results if each.kind == kind), key=lambda each: each.score[row])


def _novelty(evidence: Evidence) -> np.ndarray:
    """(N,) misfit, rarity and uncommon lines, each in σ, in quadrature; NaN with none of them."""
    peaks, models = evidence.peaks.take(evidence.peaks["expected"]), evidence.models
    rows, height = peaks["row"], peaks["height"]
    rest = peaks["wave"] / (1 + evidence.z[rows])
    common = np.r_[lines.NEBULAR, lines.BALMER, lines.QUASAR]
    uncommon = lines.speed_to(rest, common) > CONSTANTS.line_zone / 2
    # Any bright nebula has faint lines: they are news only if they rival its strongest.
    usual = peaks["variance"] + (CONSTANTS.least_share * highest_by_row(rows, height)) ** 2
    squared = np.bincount(rows, uncommon * height**2 / usual, evidence.count)
    modelled = models.misfit.clip(0) ** 2 + models.rarity**2
    return np.sqrt(np.where(squared > 0, squared + np.nan_to_num(modelled), modelled))
