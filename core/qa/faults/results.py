"""What a check hands back, and the score that puts all checks on one scale."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from fiberscope.qa.faults.constants import CONSTANTS

_FAMILIES = 10  # of tests, which share the false alarms equally
_GRID = np.geomspace(0.01, 1e6, 1000)  # a table is faster, and keeps absurd values finite


class NotApplicableError(Exception):
    """Raised by a check, with the reason, when the batch lacks what it needs."""


class Description(NamedTuple):
    """What is wrong with one spectrum: where (observed Å), and a sentence that says how."""

    wave_min: float
    wave_max: float
    reason: str


class CheckResult(NamedTuple):
    """One check's result for one kind of fault.

    Attributes:
        kind: The fault's name, as it goes into KIND.
        score: (N,) from `to_score`.
        describe: Describes the fault in the spectrum at a position. It is called only for the few
            that stand out, so it need not be fast.
    """

    kind: str
    score: np.ndarray
    describe: Callable[[int], Description]


def to_score(significance: np.ndarray, tests: float) -> np.ndarray:
    """−2 log₁₀ of the chance that a healthy spectrum does as badly as this worst of some `tests`.

    A scatter that is learned from a few dozen peers is itself uncertain, so the tails are
    Student's.
    """
    return np.interp(significance, _GRID, _scores(tests))


@lru_cache(maxsize=64)
def _scores(tests: float) -> np.ndarray:
    alarms = _FAMILIES * tests * 2 * stdtr(CONSTANTS.freedom, -_GRID)
    return np.abs(2 * np.log10(-np.expm1(-alarms)))


def strongest(
    kind: str, significance: np.ndarray, size: np.ndarray, limits: np.ndarray, reason: str
) -> CheckResult:
    """The result of T tests: `significance` and `size` (N, T), and `limits` (T, 2) in Å.

    `reason` may use {size}, {low} and {high}.
    """

    def describe(row: int) -> Description:
        best = significance[row].argmax()
        low, high = limits[best]
        return Description(low, high, reason.format(size=size[row, best], low=low, high=high))

    return CheckResult(kind, to_score(significance.max(axis=1), len(limits)), describe)
