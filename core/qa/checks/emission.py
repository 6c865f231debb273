"""Narrow peaks that are no line of the object, at the catalogue's redshift or at any other."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from fiberscope.qa import features, profiles
from fiberscope.qa.evidence import Account, Evidence, Verdict, after_trials
from fiberscope.qa.features import GALAXY, QSO, STAR, velocity_to

_Z_ARM = 7520  # Å
_WORTH_FITTING = 4.5
_PER_SPECTRUM = 6
_TRIALS = 3000
_REASONS = {
    "z_emission": "A narrow peak at {wave:.0f} Å in the Z arm matches no line at {redshift}.",
    "spurious_line": "A narrow peak at {wave:.0f} Å matches no line at {redshift}.",
    "spike": "A spike at {wave:.0f} Å is {how}.",
}


def check(evidence: Evidence) -> Iterator[Verdict]:
    """Set aside the peaks that the catalogue expects, then ask what else the rest could be."""
    peaks = evidence.peaks[evidence.peaks["snr"] > _WORTH_FITTING]
    peaks = peaks[~_expected(evidence, peaks)].sort_values("snr", ascending=False, kind="stable")
    peaks = profiles.fit_profiles(evidence, peaks.groupby("row").head(_PER_SPECTRUM))
    rows, wave = peaks["row"].to_numpy(), peaks["wave"].to_numpy()
    sure = _redshift_is_sure(evidence, rows)
    negative = peaks["height"].to_numpy() < 0
    spike = negative | (peaks["sharp"].to_numpy() > 16)

    significance = after_trials(peaks["snr"].to_numpy() * peaks["gain"].to_numpy(), _TRIALS)
    # Alone, a line may still be [O II] at another redshift, unless its shape rules that out.
    doubt = 4 + (peaks["single"].to_numpy() + np.where(sure, 12, 0)) / 2.5
    as_line = np.minimum(significance * np.where(sure, 1, 0.75), doubt.clip(0))
    as_line = np.where(wave < features.OII_BLEND, significance * 0.75, as_line)
    as_line[_natural(evidence, peaks, sure)] = 0
    significance = np.where(spike, significance, as_line)

    in_z = (wave >= _Z_ARM) & peaks["arm"].isin(["Z", "BRZ"]).to_numpy()
    kinds = np.select([in_z & ~negative, spike], ["z_emission", "spike"], "spurious_line")
    peaks = peaks.assign(significance=significance, kind=kinds)
    for kind in _REASONS:
        yield _verdict(evidence, kind, peaks[peaks["kind"] == kind])


def _verdict(evidence: Evidence, kind: str, peaks: pd.DataFrame) -> Verdict:
    rows = peaks["row"].to_numpy()
    strength, waves = peaks["significance"].to_numpy(), peaks["wave"].to_numpy()
    # Several middling peaks are as telling as one strong one.
    total = np.sqrt(np.bincount(rows, strength**2, evidence.count))
    heights = peaks["height"].to_numpy()

    def account(row: int) -> Account:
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
        return Account(clear.min() - 15, clear.max() + 15, reason)

    return Verdict(kind, total, account)


def _at_galaxy_line(peaks: pd.DataFrame, z: np.ndarray, brightest: np.ndarray) -> np.ndarray:
    """Which peaks are lines of a galaxy at `z` whose leading line has significance `brightest`."""
    wave, box = peaks["wave"].to_numpy(), peaks["box"].to_numpy()
    reach = 130 + 0.25 * box * 0.8 / wave * features.LIGHT_SPEED
    rest = wave / (1 + z)
    strong = velocity_to(rest, (*features.STRONG_LINES, *features.OII)) < reach
    faint = velocity_to(rest, features.FAINT_LINES) < reach
    # The wings and outflows of a bright line.
    wing = velocity_to(rest, features.STRONG_LINES) < 900
    snr = peaks["snr"].to_numpy()
    return strong | (faint & (snr < np.maximum(brightest, 8))) | (wing & (snr < brightest / 2))


def _expected(evidence: Evidence, peaks: pd.DataFrame) -> np.ndarray:
    """Which peaks are lines at the catalogue's redshift."""
    rows = peaks["row"].to_numpy()
    kind, z = evidence.kind[rows], evidence.z[rows]
    rest = peaks["wave"].to_numpy() / (1 + z)
    galaxy = _at_galaxy_line(peaks, z, evidence.line_support[rows])
    # A quasar's redshift comes from its broad lines, and its narrow ones lie some way off.
    quasar = velocity_to(rest, features.STRONG_LINES) < 700
    star = velocity_to(rest, features.STELLAR_EMISSION) < 400
    expected = np.select([kind == GALAXY, kind == QSO, kind == STAR], [galaxy, quasar, star], False)
    return expected & (peaks["height"].to_numpy() > 0)


def _natural(evidence: Evidence, peaks: pd.DataFrame, sure: np.ndarray) -> np.ndarray:
    """Which fitted peaks belong to a quasar or a star, or to a galaxy at some other redshift."""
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
    # With no redshift to go by, any peak in the blue may be a gap in a quasar's forest.
    unknown = (evidence.kind[rows] < 0) & (evidence.fit.kind[rows] < 0)
    natural |= unknown & ((speed > 130) | (wave < 6000))

    lead = peaks[peaks["height"] > 0].groupby("row").head(2)
    z, support = profiles.other_redshift(evidence, lead)
    needed = np.where(pd.Series(sure, peaks.index)[lead.index], 2, 1)
    for rank in range(2):
        chosen = (lead.groupby("row").cumcount().to_numpy() == rank) & (support >= needed)
        other, brightest = np.full((2, evidence.count), np.nan)
        other[lead["row"][chosen]], brightest[lead["row"][chosen]] = z[chosen], lead["snr"][chosen]
        natural |= _at_galaxy_line(peaks, other[rows], brightest[rows])
    return natural


def _redshift_is_sure(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """Whether lines, or the features of the continuum, bear out a redshift for each of `rows`."""
    fit = evidence.fit
    model, weight = fit.model[rows], fit.weight[rows]
    smooth = uniform_filter1d(model, 41, axis=1)
    shape, data = model - smooth, fit.flux[rows] - smooth
    match = (shape * data * weight).sum(axis=1) / np.sqrt((shape**2 * weight).sum(axis=1) + 1e-9)
    continuum = (match > 6) & (fit.misfit[rows] < match)
    return (evidence.line_support[rows] > 5) | continuum
