"""How far healthy spectra stray, learned from each spectrum's peers in its batch.

A check measures a departure r, whose variance from noise alone is v, where the spectrum's level
is l. Its significance is r / √(v + s² l²), and the share s is what the peers need there.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fiberscope.qa.faults.constants import CONSTANTS

Lookup = Callable[[np.ndarray], np.ndarray]


class Departures(NamedTuple):
    """T measurements of each of N spectra: r, v and l, each (N, T)."""

    size: np.ndarray
    variance: np.ndarray
    level: np.ndarray

    def at(self, rows: np.ndarray, tests: np.ndarray) -> "Departures":
        flat = rows * self.size.shape[1] + tests
        return Departures(*(each.ravel().take(flat) for each in self))

    def significance(self, share: np.ndarray | float) -> np.ndarray:
        return np.abs(self.size) / np.sqrt(self.variance + (share * self.level) ** 2)

    def usual_share(self, quantile: float, counted: np.ndarray | bool = True) -> np.ndarray:
        """(N,) the s that `quantile` of each row's `counted` need; NaN if too few are unmasked."""
        # The s² at which each would lie just at that quantile of a normal law.
        needed = (
            (self.size / float(ndtri((1 + quantile) / 2))) ** 2 - self.variance
        ) / self.level**2
        known = counted & (self.variance < (10 * self.level) ** 2)
        count = np.einsum("ij->i", known, dtype="i2")
        needed[~known] = np.inf
        needed.sort(axis=1)
        square = needed[np.arange(len(needed)), (quantile * count).astype(int)]
        return np.where(count >= CONSTANTS.fewest // 2, np.sqrt(square.clip(0)), np.nan)


class Peers(NamedTuple):
    """The spectra most like each one, and how to read their departures.

    Attributes:
        nearest: From positions (P,), those of their peers (P, K); -1 where there are no more.
        group: (N,) spectra of one group are not each other's peers.
        quantile: Of the peers' departures, which sets the scatter.
        most: The greatest share that they can teach.
        unlearned: The share where they are too few.
    """

    nearest: Lookup
    group: np.ndarray
    quantile: float
    most: float
    unlearned: float = CONSTANTS.unlearned_share

    def of(self, rows: np.ndarray) -> np.ndarray:
        """(P, K) the peers of the spectra at `rows` (P,); -1 is none."""
        rows, back = np.unique(rows, return_inverse=True)
        peers = self.nearest(rows)
        return np.where(self.group[peers] == self.group[rows, None], -1, peers)[back]

    def share(self, found: Departures, peers: np.ndarray, tests: np.ndarray) -> np.ndarray:
        """(P,) s from the `tests` of `peers`, both (P, K) or broadcast to it; -1 is none."""
        theirs = found.at(peers.clip(0), tests.clip(0))
        share = theirs.usual_share(self.quantile, (peers >= 0) & (tests >= 0))
        return np.nan_to_num(share.clip(CONSTANTS.least_share, self.most), nan=self.unlearned)

    def judge(self, found: Departures) -> np.ndarray:
        """(N, T) significances. Peers can only lower one, so they are asked about the high ones."""
        significance = found.significance(CONSTANTS.least_share)
        worth = min(CONSTANTS.worth_a_look, np.sqrt(2 * np.log(found.size.shape[1])))
        rows, tests = np.nonzero(significance > worth)
        share = self.share(found, self.of(rows), tests[:, None])
        significance[rows, tests] = found.at(rows, tests).significance(share)
        return significance


def nearest_in_rank(values: np.ndarray, count: int) -> Lookup:
    """`Peers.nearest` by the rank of `values` (N,)."""
    order, count = np.argsort(values, kind="stable"), min(count, len(values))
    first = (np.argsort(order) - count // 2).clip(0, len(values) - count)
    return lambda rows: order[first[rows, None] + np.arange(count)]


def nearest_in_class(traits: np.ndarray, kind: np.ndarray, count: int) -> Lookup:
    """`Peers.nearest` by the distance between `traits` (N, D), among those of one `kind` (N,)."""
    known, done = np.full((len(traits), count), -1), np.zeros(len(traits), bool)
    traits = traits.astype("f4")

    def nearest(rows: np.ndarray) -> np.ndarray:
        new = rows[~done[rows]]
        for index in np.unique(kind[new]):
            members, asked = np.flatnonzero(kind == index), new[kind[new] == index]
            taken, offset = min(count, len(members)), (traits[members] ** 2).sum(axis=1) / 2
            for part in np.array_split(asked, len(asked) // 256 + 1):  # to bound the memory
                distance = offset - traits[part] @ traits[members].T
                known[part, :taken] = members[np.argpartition(distance, taken - 1)[:, :taken]]
        done[new] = True
        return known[rows]

    return nearest
