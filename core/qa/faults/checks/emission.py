"""Narrow peaks that are no line of the object, at the catalogue's redshift or at any other."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fiberscope.qa.faults import features, profiles
from fiberscope.qa.faults.evidence import (
    HEAVY_TAILS,
    CheckResult,
    Description,
    Evidence,
    after_trials,
    pedestal,
)
from fiberscope.qa.faults.features import GALAXY, QSO, STAR, velocity_to

_Z_ARM = 7520  # Å
_PER_SPECTRUM = 6
_TRIALS = 3000
_REASONS = {
    "z_emission": "A narrow peak at {wave:.0f} Å in the Z arm matches no line at {redshift}.",
    "spurious_line": "A narrow peak at {wave:.0f} Å matches no line at {redshift}.",
    "spike": "A spike at {wave:.0f} Å is {how}.",
}


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Set aside the peaks that the catalogue expects, then ask what else the rest could be."""
    peaks = evidence.stray_peaks.sort_values("snr", ascending=False, kind="stable")
    peaks = profiles.fit_profiles(evidence, peaks.groupby("row").head(_PER_SPECTRUM))
    rows, wave = peaks["row"].to_numpy(), peaks["wave"].to_numpy()
    sure = evidence.confirmed[rows]
    negative = peaks["height"].to_numpy() < 0
    spike = negative | (peaks["sharp"].to_numpy() > 16)

    # Among crowded absorption lines, a gap is a peak.
    share = features.texture(evidence.kind[rows], wave / (1 + evidence.z[rows]))
    snr = (peaks["snr"] * peaks["gain"]).to_numpy()
    texture = 0.4 * share * (peaks["continuum"] / peaks["height"]).to_numpy()
    texture = np.hypot(texture, pedestal(wave, 0) / peaks["height"].to_numpy())
    significance = after_trials(1 / np.hypot(1 / snr, texture), _TRIALS)
    # Alone, a line may still be [O II] at another redshift, unless its shape rules that out.
    doubt = 4 + (peaks["single"].to_numpy() + np.where(sure, 12, 0)) / 2.5
    as_line = np.minimum(significance * np.where(sure, 1, 0.75), doubt.clip(0))

    # Blueward of the Z arm, absorption lines crowd and a lone line may be Lyα.
    in_z = (wave >= _Z_ARM) & peaks["arm"].isin(["Z", "BRZ"]).to_numpy()
    as_line *= np.where(in_z, 1, HEAVY_TAILS)
    tried = np.isin(rows, rows[(as_line > 1.5) & ~spike])
    as_line[tried] *= 1 - _natural(evidence, peaks[tried], sure[tried])
    significance = np.where(spike, significance, as_line)

    kinds = np.select([in_z & ~negative, spike], ["z_emission", "spike"], "spurious_line")
    peaks = peaks.assign(significance=significance, kind=kinds)
    for kind in _REASONS:
        yield _result(evidence, kind, peaks[peaks["kind"] == kind])


def _result(evidence: Evidence, kind: str, peaks: pd.DataFrame) -> CheckResult:
    rows = peaks["row"].to_numpy()
    strength, waves = peaks["significance"].to_numpy(), peaks["wave"].to_numpy()
    # Several middling peaks are as telling as one strong one.
    total = np.sqrt(np.bincount(rows, strength**2, evidence.count))
    heights = peaks["height"].to_numpy()

    def describe(row: int) -> Description:
        own = np.flatnonzero(rows == row)
        best = own[strength[own].argmax()]
        clear = waves[own[strength[own] >= min(5, strength[best])]]
        known = evidence.kind[row] >= 0
        reason = _REASONS[kind].format(
            wave=waves[best],
            redshift=f"z = {evidence.z[row]:.3f}, nor at another" if known else "any redshift",
            how="far below zero" if heights[best] < 0 else "sharper than the spectrograph allows",
        )
        if len(clear) > 1:
            reason = f"{reason[:-1]}; there are {len(clear)} such."
        return Description(clear.min() - 15, clear.max() + 15, reason)

    return CheckResult(kind, total, describe)


def _natural(evidence: Evidence, peaks: pd.DataFrame, sure: np.ndarray) -> np.ndarray:
    """From 0 to 1: whether a peak belongs to a quasar, a star, or a galaxy at another redshift."""
    rows, wave = peaks["row"].to_numpy(), peaks["wave"].to_numpy()
    speed = peaks["sigma"].to_numpy() / wave * features.LIGHT_SPEED
    natural = np.zeros(len(peaks), bool)
    for kind, z in ((evidence.kind, evidence.z), (evidence.fit.kind, evidence.fit.z)):
        rest = wave / (1 + z[rows])
        lines = (*features.QUASAR_LINES, *features.STRONG_LINES)
        core = (velocity_to(rest, lines) < 2000) & (speed > 110)
        absorbed = (rest < 1.03 * features.LYMAN_ALPHA) | ((rest < 1570) & (speed > 70))
        natural |= (kind[rows] == QSO) & (core | absorbed)
        natural |= (kind[rows] == STAR) & (velocity_to(rest, features.STELLAR_EMISSION) < 4 * speed)
    # The continuum may have told a better redshift than the catalogue's, to within a bin.
    refitted = (evidence.fit.kind[rows] == GALAXY) & evidence.guessed[rows]
    natural |= refitted & (velocity_to(rest, features.STRONG_LINES) < 700)
    # With no redshift to go by, any peak in the blue may be a gap in a quasar's forest.
    unknown = (evidence.kind[rows] < 0) & (evidence.fit.kind[rows] < 0)
    natural |= unknown & ((speed > 130) | (wave < 6000))

    lead = peaks[peaks["height"] > 0].groupby("row").head(2)
    z, support = profiles.other_redshift(evidence, lead)
    # Against a redshift that is borne out, it takes two companions to make a second galaxy.
    belief = (support - pd.Series(sure, peaks.index)[lead.index].to_numpy()).clip(0, 1)
    rank, believed = lead.groupby("row").cumcount().to_numpy(), natural.astype(float)
    for chosen in (rank == 0, rank == 1):
        by_row = np.full((evidence.count, 3), np.nan)
        by_row[lead["row"][chosen]] = np.c_[z, lead["snr"], belief][chosen]
        other, brightest, strength = by_row[rows].T
        believed = np.fmax(believed, strength * features.at_galaxy_line(peaks, other, brightest))
    return believed
