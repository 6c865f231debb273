"""Broad absorption: the evidence for troughs, summed over every way to lay them out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numba import njit

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import EDGES, FINE_STEP, FIRST_BINS, WAVE, WIDTH
from fiberscope.transitions import LYA, LYB

IONS = {"CIV": 1549.5, "SiIV": 1396.8, "NV": 1240.1, "Lya": LYA, "OVI": 1033.8}
_LOW_IONS = {"MgII": 2799.1, "AlIII": 1858.8}  # searched where C IV is out of range
# Lines that only deep troughs have: the other member of a wide doublet, P V, S IV, Lyβ and C III.
_WEAK_LINES = (1402.8, 1175.7, 1128.0, 1118.0, 1073.0, 1062.7, LYB, 977.0)
SPEED = np.arange(-3000, 27000, FINE_STEP)  # km/s towards us; below 0 allows for redshift errors
DEPTHS = np.array([0.17, 0.3, 0.45, 0.6, 0.75, 0.92], "f4")
_SHORTEST, _LONGEST = 7, 40  # cells in a trough: a BAL is 2,000 km/s wide by definition
_CERTAIN = 5.0  # log odds: a probability of 0.993
_NARROW_ODDS = 0.02  # of a narrow absorber in one cell


class _Search(NamedTuple):
    """Troughs in some ions, the first being the deepest.

    Attributes:
        bins: (ions, cells) the rest-frame bin of each speed.
        share: (ions, cells) of that bin's width.
        scatter: (ions, 1) of a cell about a flat trough or a good continuum, beyond the noise.
        odds: Of a BAL, before the spectrum is seen.
    """

    bins: np.ndarray
    share: np.ndarray
    scatter: np.ndarray
    odds: float

    @classmethod
    def of(cls, lines: dict[str, float], scatter: list[float], odds: float) -> "_Search":
        seen = np.outer(list(lines.values()), np.exp(-SPEED / LIGHT_SPEED))
        bins = np.searchsorted(EDGES, seen).clip(1) - 1
        share = (FINE_STEP / WIDTH[bins]).astype("f4")
        return cls(bins, share, np.array(scatter, "f4")[:, None], odds)


_CARBON = _Search.of(IONS, [0.06, 0.12, 0.2, 0.2, 0.25], 0.17)  # about one quasar in seven
_MAGNESIUM = _Search.of(_LOW_IONS, [0.09, 0.12], 0.02)  # iron's emission makes its continuum rough


class Outflows(NamedTuple):
    """What is known of each spectrum's broad absorption.

    Attributes:
        log_odds: (N,) for a BAL against none.
        inside: (N, len(SPEED)) the probability that a speed lies in a trough.
        depth: (N, len(SPEED)) the share of the C IV continuum that troughs absorb there.
        low: (N,) where C IV is out of range, so that all this is of Mg II.
    """

    log_odds: np.ndarray
    inside: np.ndarray
    depth: np.ndarray
    low: np.ndarray

    def take(self, rows: np.ndarray) -> "Outflows":
        return Outflows(*(each[rows] for each in self))

    def put(self, rows: np.ndarray, others: "Outflows") -> None:
        for mine, theirs in zip(self, others, strict=True):
            mine[rows] = theirs

    def certain(self) -> np.ndarray:
        return self.log_odds > _CERTAIN

    def probability(self) -> np.ndarray:
        """(N,) of a BAL. No model is right to one part in a million, so long odds are tempered."""
        beyond = (self.log_odds - _CERTAIN).clip(min=0)
        return _sigmoid(self.log_odds - beyond + np.log1p(beyond))


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds.clip(-80)))


def _layout_prior() -> np.ndarray:
    """(widths, first cells): narrow, slow troughs are the commoner; sums to 1."""
    cells = np.arange(_SHORTEST, _LONGEST + 1)[:, None]
    prior = np.exp(-cells / 9 - np.abs(SPEED - 2000) / np.where(SPEED < 2000, 2000, 11000))
    prior *= np.arange(len(SPEED)) + cells <= len(SPEED)
    return prior / prior.sum()


_LAYOUT_PRIOR = _layout_prior()


def footprint(lines: Mapping[float, float], blur: float = 1.5) -> np.ndarray:
    """(cells, FIRST_BINS) each cell's absorption in lines of these strengths, `blur` cells wide."""
    speeds = LIGHT_SPEED * np.log(np.array(list(lines))[:, None] / WAVE[:FIRST_BINS])
    reach = WIDTH[:FIRST_BINS] / 2 + blur * FINE_STEP
    near = (np.abs(SPEED[:, None, None] - speeds) < reach) * FINE_STEP / (2 * reach)
    return (np.array(list(lines.values())) @ near).astype("f4")


_STRONG, _WEAK, _LOW = (
    footprint(dict.fromkeys(lines, 1.0))
    for lines in (IONS.values(), _WEAK_LINES, _LOW_IONS.values())
)


def _sum_layouts(ratio: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The forward-backward sums over all sets of flat troughs that do not overlap.

    Args:
        ratio: (N, depths, cells) likelihood of a cell in a trough over that outside one.
        prior: (widths, cells) of a trough by its width and first cell.

    Returns:
        The likelihood of one trough or more over that of none (N,), and the probability that a
        cell is in a trough, given that there is one (N, cells).
    """
    count, _, cells = ratio.shape
    evidence, inside = np.empty(count), np.empty((count, cells))
    scratch = np.ones((len(prior) + 3, cells + _LONGEST + 1))
    run, before, after = scratch[:3]
    _forward_backward(ratio, prior, scratch[3:], run, before, after, evidence, inside)
    return evidence, inside


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _forward_backward(
    ratio: np.ndarray,
    prior: np.ndarray,
    trough: np.ndarray,
    run: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    evidence: np.ndarray,
    inside: np.ndarray,
) -> None:
    count, depths, cells = ratio.shape
    for row in range(count):
        for k in range(len(prior)):
            for first in range(cells):
                trough[k, first] = 0
        for depth in range(depths):
            for first in range(cells):
                run[first] = 1 / depths
            for width in range(1, min(_LONGEST, cells) + 1):
                last, k = ratio[row, depth, width - 1 :], width - _SHORTEST
                for first in range(len(last)):
                    run[first] *= last[first]
                    if k >= 0:
                        trough[k, first] += run[first] * prior[k, first]
        some = 0.0  # kept apart from the 1 of no trough, which would round it away
        for end in range(1, cells + 1):
            for width in range(_SHORTEST, min(_LONGEST, end) + 1):
                start, kind = np.uint64(end - width), np.uint64(width - _SHORTEST)
                some += before[start] * trough[kind, start]
            before[end] = 1 + some
        for first in range(cells - 1, -1, -1):
            total, ends = after[first + 1], after[first + _SHORTEST :]
            for k in range(len(prior)):
                total += trough[k, first] * ends[k]
            after[first] = total
        # Troughs that have begun by a cell, less those that have ended.
        evidence[row], chance = some + 1e-300, 0.0
        for cell in range(cells):
            begun = before[cell] * (after[cell] - after[cell + 1])
            ended = after[cell] * (before[cell] - before[max(cell - 1, 0)])
            inside[row, cell] = chance = chance + (begun - ended) / evidence[row]


def _cells(residuals: Residuals, search: _Search) -> tuple[np.ndarray, np.ndarray]:
    """The excess and its weight, each (N, ions, cells)."""
    weight = residuals.weight.take(search.bins, axis=1) * search.share
    return residuals.excess.take(search.bins, axis=1), weight / (1 + weight * search.scatter**2)


def find_outflows(
    residuals: Residuals, ratios: np.ndarray, settled: Outflows | None = None
) -> Outflows:
    """Weigh the evidence for broad troughs at one speed in all the `IONS` together.

    Where most of C IV's range has no data, and the rest shows none, Mg II is searched instead.

    Args:
        residuals: Of the spectra against their continua.
        ratios: (ions,) the depth of a trough in each ion relative to C IV.
        settled: An earlier result whose odds are to stand, so that only the troughs are sought.
    """
    log_odds = None if settled is None else settled.log_odds.copy()
    found = _search(residuals, _CARBON, ratios, log_odds)
    if settled is None:
        carbon, magnesium = (residuals.weight[:, s.bins[0]] > 0 for s in (_CARBON, _MAGNESIUM))
        low = (carbon.sum(axis=1) < len(SPEED) / 2) & magnesium.any(axis=1) & ~found.certain()
    else:
        low = settled.low
    if low.any():
        found.put(
            low, find_magnesium(residuals.take(low), None if log_odds is None else log_odds[low])
        )
    return found


def find_carbon(residuals: Residuals, ratios: np.ndarray) -> Outflows:
    """The broad troughs of the `IONS`."""
    return _search(residuals, _CARBON, ratios)


def find_magnesium(residuals: Residuals, log_odds: np.ndarray | None = None) -> Outflows:
    """The broad troughs of Mg II and Al III."""
    return _search(residuals, _MAGNESIUM, np.array([1, 0.6], "f4"), log_odds)


def _search(
    residuals: Residuals, search: _Search, ratios: np.ndarray, log_odds: np.ndarray | None = None
) -> Outflows:
    excess, weight = _cells(residuals, search)
    depths = DEPTHS[:, None]
    pull, stiffness = -excess * weight * ratios[:, None], weight * ratios[:, None] ** 2

    def gain(ions: slice) -> np.ndarray:
        linear, square = (each[:, ions].sum(axis=1, keepdims=True) for each in (pull, stiffness))
        return depths * linear - depths**2 / 2 * square

    # Outside a trough a cell may still hold a narrow line, or doublets would pass for troughs.
    alone = gain(slice(1))
    narrow = np.log1p(_NARROW_ODDS * np.exp(alone.clip(-30, 80)).mean(axis=1, keepdims=True))
    log_ratio = gain(slice(None))
    # Troughs are not flat: a cell may be deeper than its trough.
    log_ratio = np.maximum(log_ratio, log_ratio.max(axis=1, keepdims=True) - 6) - narrow
    # The limits keep a product over all cells within double precision.
    ratio = np.exp(log_ratio.clip(-12, 6)).astype("f8")
    evidence, chance = _sum_layouts(ratio, _LAYOUT_PRIOR)
    odds = search.odds * evidence / np.expm1(1)  # the number of troughs is Poisson, but not 0
    if log_odds is None:
        log_odds = np.log(odds).astype("f4")
    inside = chance.clip(0, 1).astype("f4") * _sigmoid(log_odds)[:, None]
    inside *= inside > 1e-4  # denormal numbers would slow what follows tenfold
    low = np.full(len(log_odds), search is _MAGNESIUM)
    return Outflows(log_odds, inside, inside * (-excess[:, 0]).clip(0, 1), low)


def trough_levels(outflows: Outflows, residuals: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """(N,) the mean of flux over continuum in the troughs of C IV or Mg II, and its error."""
    cells = np.where(outflows.low[:, None], _MAGNESIUM.bins[0], _CARBON.bins[0])
    excess, weight = (np.take_along_axis(each, cells, 1) for each in residuals[:2])
    share = outflows.inside * (weight > 0)  # not by weight, which an emission line would take
    share /= share.sum(axis=1, keepdims=True).clip(1e-9)
    return 1 + np.vecdot(share, excess), np.sqrt(np.vecdot(share, share / weight.clip(1e-9)))


def clear_of_outflows(outflows: Outflows, bins: int) -> np.ndarray:
    """(N, bins) the probability that a rest-frame bin is in no line's trough."""
    clear = np.ones((len(outflows.inside), bins), "f4")
    rows = np.flatnonzero(outflows.inside.any(axis=1))
    _, inside, depth, low = outflows.take(rows)
    strong = inside @ _STRONG
    strong[low] += inside[low] @ _LOW
    # The factor carries the mask out to the ends of the footprint, where a trough has wings.
    clear[rows, :FIRST_BINS] = (1 - 1.5 * strong - 2 * depth**2 @ _WEAK).clip(0, 1)
    return clear


def measure_ratios(residuals: Residuals, outflows: Outflows, current: np.ndarray) -> np.ndarray:
    """(ions,) how deep the certain troughs are in each ion, relative to C IV."""
    excess, weight = _cells(residuals, _CARBON)
    weight = weight * (outflows.inside * (outflows.certain() & ~outflows.low)[:, None])[:, None]
    absorbed = (weight * -excess).sum(axis=(0, 2))
    in_carbon = (weight * -excess[:, :1]).sum(axis=(0, 2))
    trust = 300.0  # in the current ratios, as a weight: about two clear troughs
    return ((absorbed + trust * current) / (in_carbon + trust)).clip(0, 1)
