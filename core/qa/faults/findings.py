"""Faults that a whole petal or a run of neighbouring fibers shares."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from fiberscope.qa.faults.constants import CONSTANTS


class Finding(NamedTuple):
    """One fault in `count` spectra of a petal, between two fibers, over a range of observed Å."""

    kind: str
    petal: int
    fiber_min: int
    fiber_max: int
    count: int  # type: ignore[assignment]
    wave_min: float
    wave_max: float
    reason: str


class Suspect(NamedTuple):
    """What may be wrong with one spectrum, over a range of observed Å."""

    kind: str
    wave_min: float
    wave_max: float
    reason: str


def shared_faults(
    petals: np.ndarray, fibers: np.ndarray, suspects: Mapping[int, Suspect]
) -> Iterator[tuple[Finding, np.ndarray, str]]:
    """Find the petals and runs of fibers that have more of one fault than chance allows.

    Args:
        petals, fibers: (N,) of the batch's spectra; those with a NaN take no part.
        suspects: By position.

    Yields:
        The finding, the positions of its spectra, and its place in words.
    """
    known = np.isfinite(petals + fibers)
    on_petal = [np.flatnonzero(known & (petals == petal)) for petal in np.unique(petals[known])]
    for kind in sorted({each.kind for each in suspects.values()}) if on_petal else ():
        flagged = np.zeros(len(petals), bool)
        flagged[[row for row, each in suspects.items() if each.kind == kind]] = True
        usual = np.median([flagged[rows].mean() for rows in on_petal])
        chance = np.clip(usual, CONSTANTS.chance, 5 * CONSTANTS.chance)
        for rows in on_petal:
            # A fiber's several exposures are one witness.
            numbers, fiber = np.unique(fibers[rows], return_inverse=True)
            hit = np.bincount(fiber, flagged[rows]) > 0
            for first, last, whole in _stretches(hit, chance):
                inside = rows[(fiber >= first) & (fiber <= last)]
                members = inside[flagged[inside]]
                petal, ends = int(petals[rows[0]]), (int(numbers[first]), int(numbers[last]))
                place = f"petal {petal}" if whole else f"fibers {ends[0]}–{ends[1]}"
                low, high = np.median([suspects[row][1:3] for row in members], axis=0).tolist()
                reason = (
                    f"{len(members)} of the {len(inside)} spectra of {place} show "
                    f"{kind.replace('_', ' ')} at {low:.0f}–{high:.0f} Å."
                )
                yield Finding(kind, petal, *ends, len(members), low, high, reason), members, place


def _stretches(hit: np.ndarray, chance: float) -> list[tuple[int, int, bool]]:
    """First and last index of each afflicted stretch of one petal, and whether it is all of it."""
    if hit.sum() < 4:
        return []
    odds = np.where(
        hit, np.log(CONSTANTS.run_share / chance), np.log((1 - CONSTANTS.run_share) / (1 - chance))
    )
    runs, outside = [], np.ones(len(hit), bool)
    while True:
        total = np.r_[0, np.cumsum(np.where(outside, odds, -1e6))]
        end = int(np.argmax(total - np.minimum.accumulate(total)))
        start = int(np.argmin(total[: end + 1]))
        if total[end] - total[start] < CONSTANTS.finding_odds:
            break
        runs.append((start, end - 1, False))
        outside[start:end] = False
    spread = hit[outside].sum() >= CONSTANTS.petal_share * outside.sum()
    unlikely = bdtrc(hit.sum() - 1, len(hit), chance) < np.exp(-CONSTANTS.finding_odds)
    if unlikely and (spread or len(runs) > 3 or outside.mean() < 0.3):
        return [(0, len(hit) - 1, True)]
    return sorted(runs)
