"""Faults that a whole petal or a run of neighbouring fibers shares."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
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


def shared_faults(
    targets: pd.DataFrame, suspects: pd.DataFrame
) -> Iterator[tuple[Finding, np.ndarray, str]]:
    """Find the petals and runs of fibers that have more of one fault than chance allows.

    Args:
        targets: The batch's; rows with no PETAL or FIBER take no part.
        suspects: KIND, WAVE_MIN and WAVE_MAX of the suspect spectra, indexed by position.

    Yields:
        The finding, the positions of its spectra, and its place in words.
    """
    slit = targets.reindex(columns=["PETAL", "FIBER"]).reset_index(drop=True).dropna().astype(int)
    slit = slit.sort_values(["PETAL", "FIBER"], kind="stable")
    petals, fibers, kinds = slit["PETAL"].to_numpy(), slit["FIBER"].to_numpy(), suspects["KIND"]
    on_petal = [np.flatnonzero(petals == petal) for petal in np.unique(petals)]
    for kind in sorted(set(kinds)) if on_petal else ():
        flagged = slit.index.isin(kinds.index[kinds == kind])
        usual = np.median([flagged[rows].mean() for rows in on_petal])
        chance = np.clip(usual, CONSTANTS.chance, 5 * CONSTANTS.chance)
        for rows in on_petal:
            # A fiber's several exposures are one witness.
            numbers, fiber = np.unique(fibers[rows], return_inverse=True)
            hit = np.bincount(fiber, flagged[rows]) > 0
            for first, last, whole in _stretches(hit, chance):
                inside = rows[(fiber >= first) & (fiber <= last)]
                members = slit.index[inside[flagged[inside]]].to_numpy()
                petal, ends = int(petals[rows[0]]), (int(numbers[first]), int(numbers[last]))
                place = f"petal {petal}" if whole else f"fibers {ends[0]}–{ends[1]}"
                low, high = suspects.loc[members, ["WAVE_MIN", "WAVE_MAX"]].median().tolist()
                reason = (
                    f"{len(members)} of the {len(inside)} spectra of {place} show "
                    f"{kind} at {low:.0f}–{high:.0f} Å."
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
