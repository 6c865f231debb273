"""Fractions and intervals under each way of sampling. docs/methods/statistics.md derives them."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fiberscope.intervals import clopper_pearson


class Share(NamedTuple):
    """`k` of `n`, and the fraction with its 95% interval: NaN when `n` is 0.

    In a weighted estimate the fraction is not k / n.
    """

    k: int
    n: int
    fraction: float
    low: float
    high: float

    @classmethod
    @lru_cache(maxsize=4096)  # thousands of tiles have a few different counts between them
    def of(cls, k: int, n: int) -> "Share":
        """With the Clopper–Pearson interval."""
        if n == 0:
            return cls(0, 0, math.nan, math.nan, math.nan)
        low, high = clopper_pearson(k, n)
        return cls(k, n, k / n, float(low), float(high))

    @property
    def rest(self) -> "Share":
        """The share of the others."""
        return Share(self.n - self.k, self.n, 1 - self.fraction, 1 - self.high, 1 - self.low)

    def __str__(self) -> str:
        if self.n == 0:
            return "–"
        return f"{self.fraction:.1%} ({100 * self.low:.1f}–{100 * self.high:.1f})"


class Unit(NamedTuple):
    """What was drawn at random: one spectrum, or one tile.

    Of its `size` spectra with a verdict, `n` are in the group in question; `k` of those are hits.
    The sample has `times` such units.
    """

    stratum: str
    size: int
    n: int
    k: int
    times: int = 1


def weighted_share(units: Iterable[Unit], sizes: Mapping[str, int], growth: float = 1) -> Share:
    """The fraction of hits in a population of known strata, with the Korn–Graubard interval.

    The variance comes from the scatter between units, so it holds when the spectra of a tile
    resemble each other. A stratum of tiles needs two of them.

    Args:
        units: The sample.
        sizes: The population's size in each stratum.
        growth: Forecast the interval of a sample like this one, but so many times larger.
    """
    from scipy.special import stdtrit

    rows = defaultdict(list)
    for unit in units:
        if unit.size:
            rows[unit.stratum].append(unit[1:])
    strata = {name: np.array(values, float).T for name, values in rows.items()}
    sums = np.array([values[:3] @ values[3] for values in strata.values()]).reshape(-1, 3)
    seen, counts, hits = sums.T
    weight = [sizes[name] for name in strata] / seen
    if counts.sum() == 0:
        return Share.of(0, 0)
    total = weight @ counts
    fraction = float(weight @ hits / total)

    variances, freedoms = [], []
    for scale, (size, n, k, times) in zip(weight / total, strata.values(), strict=True):
        residual, drawn = scale * (k - fraction * n), times.sum()
        residual -= size * (residual @ times) / (size @ times)
        freedoms.append(max(drawn * growth - 1, 1))
        variances.append(residual**2 @ times * drawn / max(drawn - 1, 1) / growth)
    variance = sum(variances)

    # A sample that happens to look uniform is worth no more than its weights allow (Kish).
    effective, freedom = growth * total**2 / (weight**2 @ counts), float(sum(freedoms))
    if variance > 1e-18:
        effective = min(effective, fraction * (1 - fraction) / variance)
        freedom = variance**2 / sum(v**2 / f for v, f in zip(variances, freedoms, strict=True))
    own, ideal = stdtrit([freedom, max(counts.sum() * growth - 1, 1)], 0.975)
    effective /= max(own / ideal, 1) ** 2
    low, high = clopper_pearson(fraction * effective, effective)
    return Share(int(hits.sum()), int(counts.sum()), fraction, float(low), float(high))


def size_needed(
    forecast: Callable[[int], tuple[float, float]], start: int, precision: float
) -> int:
    """The smallest sample, from `start` up, whose interval has a half-width within `precision`.

    Args:
        forecast: The interval to expect from a sample of a given size.
        start: The present size.
        precision: As a fraction: 0.05 for ±5%.
    """

    def enough(size: int) -> bool:
        low, high = forecast(size)
        return bool(high - low <= 2 * precision)

    return start + bisect_left(range(start, 10**9), True, key=enough)


def krippendorff_alpha(counts: np.ndarray) -> float:
    """Agreement beyond chance on nominal values: 1 is perfect, 0 is chance.

    Args:
        counts: (spectra, verdicts), how often each spectrum was given each verdict.

    Returns:
        NaN unless some spectrum has two verdicts and two different ones are in use.
    """
    counts = counts[counts.sum(axis=1) > 1]
    votes, totals = counts.sum(axis=1), counts.sum(axis=0)
    observed = ((votes**2 - (counts**2).sum(axis=1)) / (votes - 1)).sum()
    expected = totals.sum() ** 2 - totals @ totals
    return float(1 - (totals.sum() - 1) * observed / expected) if expected else math.nan
