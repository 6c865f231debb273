"""Narrow peaks that are no line of the object, at the catalogue's redshift or at any other."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.faults import lines, profiles
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence
from fiberscope.qa.faults.model import GALAXY, QSO
from fiberscope.qa.faults.peaks import Peaks, highest_by_row, on_lines
from fiberscope.qa.faults.results import CheckResult, Description, to_score
from fiberscope.qa.faults.scatter import Departures
from fiberscope.spectra import LIGHT_SPEED

_PER_SPECTRUM = 6
_FARTHEST = 4.5  # the redshift of a quasar, where the catalogue gives none
_REASONS = {
    "sky_residual": "The sky line at {wave:.0f} Å is badly subtracted.",
    "z_emission": "A narrow peak at {wave:.0f} Å in the Z arm matches no line at {redshift}.",
    "spike": "A spike at {wave:.0f} Å is {how}.",
    "spurious_line": "A narrow peak at {wave:.0f} Å matches no line at {redshift}.",
}


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Set aside the peaks that the catalogue expects, then ask what else the rest could be."""
    if (peaks := _strays(evidence)) is None:
        return
    height = peaks["height"]
    significance = np.abs(height) / np.sqrt(peaks["variance"] / peaks["gain"] + peaks["usual"])
    pixels = sum(len(arm.arm.wave) for arm in evidence.arms.values())
    score = to_score(significance, pixels)
    score = np.where(height < 0, score, np.minimum(score, _as_real_line(evidence, peaks)))

    # The paper's second fault is any false peak in DESI's Z arm, on a sky line or not.
    z_arm = evidence.instrument.arms.get("Z")
    in_z = (peaks["wave"] > (z_arm.wave[0] if z_arm else np.inf)) & (peaks["arm"] != "R")
    in_z &= height > 0
    spike = (height < 0) | (peaks["sharp"] > CONSTANTS.decisive)
    kinds = np.select([peaks["on_sky"] & ~in_z, in_z, spike], list(_REASONS)[:3], "spurious_line")
    for kind in _REASONS:
        yield _result(evidence, kind, peaks.assign(score=score).take(kinds == kind))


def _strays(evidence: Evidence) -> Peaks | None:
    """The unexpected peaks that stand above the `usual` variance, strongest first, and fitted."""
    peaks, fitted = evidence.peaks, []
    # Beside bright lines there are faint ones that no list has.
    heights = peaks["height"] * peaks["expected"]
    unlisted = CONSTANTS.unlisted * highest_by_row(peaks["row"], heights)
    peaks = peaks.assign(usual=unlisted**2).take(~peaks["expected"])
    for name, arm in evidence.arms.items():
        own = peaks.take(peaks["arm"] == name)
        if len(own["row"]):
            own["usual"] = own["usual"] + _usual(evidence, name, own)
            own = own.take(
                own["height"] ** 2 > CONSTANTS.peak**2 * (own["variance"] + own["usual"])
            )
        if len(own["row"]):
            fitted.append(profiles.fit_profiles(arm, own, evidence.instrument))
    if not fitted:
        return None
    peaks = Peaks.joined(fitted)
    peaks = peaks.take(np.argsort(-peaks["snr"], kind="stable"))
    return peaks.take(peaks.ranks() < _PER_SPECTRUM)


def _usual(evidence: Evidence, name: str, peaks: Peaks) -> np.ndarray:
    """(P,) the variance of healthy peaks, where each of one arm's stray `peaks` lies."""
    arm, level, models = evidence.arms[name], evidence.levels[name], evidence.models
    rows, blocks, wave = (peaks[each] for each in ("row", "block", "wave"))
    heights = np.zeros_like(level)
    heights[rows, blocks] = peaks["height"]
    found, peers = Departures(heights, arm.variance, level), evidence.alike
    share = np.hypot(peers.share(found, peers.of(rows), blocks[:, None]), models.error[rows] / 2)
    here = arm.continuum[rows, blocks]
    modelled = models.flux[rows, evidence.bins.holding(wave)] - here
    # In a quasar's troughs, a gap may reach as high as the continuum on both sides, or as a
    # broad line close by.
    sides = (blocks + np.outer([-1, 1], np.arange(2, 11))[..., None]).clip(0, level.shape[1] - 1)
    both = arm.continuum[rows, sides].max(axis=1).min(axis=0)
    depth = (np.maximum(both, arm.flux[rows, sides[:, :2]].max(axis=(0, 1))) - here).clip(0)
    z = np.where(evidence.kind < 0, _FARTHEST, np.where(evidence.kind == QSO, evidence.z, -1))
    depth *= wave < lines.C_IV * (1 + z[rows]) * (1 + 2 * CONSTANTS.line_zone / LIGHT_SPEED)
    natural = CONSTANTS.envelope * np.maximum(modelled, depth)
    return (share * level[rows, blocks]) ** 2 + natural**2


def _as_real_line(evidence: Evidence, peaks: Peaks) -> np.ndarray:
    """(P,) the score of each peak as a real line: how rarely a healthy spectrum has such a one.

    That is the chance of a galaxy at another redshift, times how much likelier the pixels are with
    that galaxy's lines than with a lone peak.
    """
    rows, models = peaks["row"], evidence.models
    refitted, sure = evidence.refitted, evidence.confirmed(rows)
    prior = np.where(sure, CONSTANTS.second_galaxy, CONSTANTS.wrong_redshift)
    prior[evidence.kind[rows] < 0] = 1
    z, odds = profiles.other_redshift(evidence, peaks)
    # A quasar's Lyα needs no other narrow line, but it is never narrow itself.
    resolved = (peaks["sigma"] / peaks["wave"]) * LIGHT_SPEED > CONSTANTS.resolved
    lyman = resolved & ~sure & (peaks["wave"] < lines.LYMAN_ALPHA * (1 + _FARTHEST))
    odds = np.where(lyman, odds.clip(0), odds)
    score = -2 * (np.log10(prior) + odds / np.log(10))
    # Whatever explains one of a spectrum's two strongest peaks explains its other lines too.
    rank = peaks.ranks()
    for chosen in (rank == 0, rank == 1):
        lead = np.full((2, evidence.count), np.nan)
        lead[:, rows[chosen]] = z[chosen], score[chosen]
        its_lines = on_lines(peaks, np.full(len(rows), GALAXY), lead[0, rows])
        score = np.where(its_lines, np.fmin(score, lead[1, rows]), score)
    # The continuum may have told a better class or redshift than the catalogue's, to within a bin.
    blur = CONSTANTS.bin_width * LIGHT_SPEED / 2
    of_the_model = refitted[rows] & on_lines(peaks, models.kind[rows], models.z[rows], blur)
    return np.where(of_the_model, 0, score.clip(0))


def _result(evidence: Evidence, kind: str, peaks: Peaks) -> CheckResult:
    rows, score, waves, heights = (peaks[n] for n in ("row", "score", "wave", "height"))

    def describe(row: int) -> Description:
        own = np.flatnonzero(rows == row)
        best = own[score[own].argmax()]
        clear = waves[own[score[own] >= min(CONSTANTS.threshold, score[best])]]
        known = evidence.kind[row] >= 0
        reason = _REASONS[kind].format(
            wave=waves[best],
            redshift=f"z = {evidence.z[row]:z.3f}, nor at another" if known else "any redshift",
            how="far below zero" if heights[best] < 0 else "sharper than the spectrograph allows",
        )
        if len(clear) > 1:
            reason = f"{reason[:-1]}; there are {len(clear)} such."
        return Description(clear.min() - 15, clear.max() + 15, reason)

    # The chances of several peaks multiply.
    return CheckResult(kind, np.bincount(rows, score, evidence.count), describe)
