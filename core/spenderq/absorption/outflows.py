"""Broad absorption: the evidence for troughs, summed over every way to lay them out."""

from collections.abc import Mapping
from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import EDGES, FINE_STEP, FIRST_BINS, WAVE, WIDTH
from fiberscope.transitions import LYA, LYB

IONS = {"CIV": 1549.5, "SiIV": 1396.8, "NV": 1240.1, "Lya": LYA, "OVI": 1033.8}
_LOW_IONS = {"MgII": 2799.1, "AlIII": 1858.8}  # searched where C IV is out of range
# Lines that only deep troughs have: the other member of a wide doublet, P V, S IV, Lyβ and C III.
_WEAK_LINES = (1402.8, 1175.7, 1128.0, 1118.0, 1073.0, 1062.7, LYB, 977.0)
SPEED = np.arange(-3000, 27000, FINE_STEP)  # km/s towards us; below 0 allows for redshift errors
DEPTHS = np.array([0.17, 0.3, 0.45, 0.6, 0.75, 0.92])
_SHORTEST, _LONGEST = 7, 40  # cells in a trough: a BAL is 2,000 km/s wide by definition
_CERTAIN = 5.0  # log odds: a probability of 0.993
_DAMPED_ODDS = 0.05  # of a damped system within 20,000 km/s of the quasar
_NARROW_ODDS = 0.02  # of a narrow absorber in one cell


class _Search(NamedTuple):
    """Troughs in some ions, the first being the deepest.

    Attributes:
        bins: (ions, cells) the rest-frame bin of each speed.
        scatter: (ions,) of a cell about a flat trough or a good continuum, beyond the noise.
        odds: Of a BAL, before the spectrum is seen.
    """

    bins: np.ndarray
    scatter: np.ndarray
    odds: float

    @classmethod
    def of(cls, lines: dict[str, float], scatter: list[float], odds: float) -> "_Search":
        seen = np.outer(list(lines.values()), np.exp(-SPEED / LIGHT_SPEED))
        return cls(np.searchsorted(EDGES, seen).clip(1) - 1, np.array(scatter), odds)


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

    log_odds: Tensor
    inside: Tensor
    depth: Tensor
    low: Tensor

    def take(self, rows: Tensor) -> "Outflows":
        return Outflows(*(each[rows] for each in self))

    def put(self, rows: Tensor, others: "Outflows") -> None:
        for mine, theirs in zip(self, others, strict=True):
            mine[rows] = theirs

    def certain(self) -> Tensor:
        return self.log_odds > _CERTAIN

    def probability(self) -> Tensor:
        """(N,) of a BAL. No model is right to one part in a million, so long odds are tempered."""
        beyond = (self.log_odds - _CERTAIN).clamp(min=0)
        return torch.sigmoid(self.log_odds - beyond + beyond.log1p())

    def strength(self) -> Tensor:
        """(N,) 0 without a certain BAL, else the log of 1 + its equivalent width in km/s."""
        width = self.depth.sum(dim=1) * FINE_STEP
        return self.certain() * torch.log1p(width.clamp(min=400))


def _layout_prior() -> np.ndarray:
    """(widths, first cells): narrow, slow troughs are the commoner; sums to 1."""
    cells = np.arange(_SHORTEST, _LONGEST + 1)[:, None]
    prior = np.exp(-cells / 9 - np.abs(SPEED - 2000) / np.where(SPEED < 2000, 2000, 11000))
    prior *= np.arange(len(SPEED)) + cells <= len(SPEED)
    return prior / prior.sum()


_LAYOUT_PRIOR = _layout_prior()


def footprint(lines: Mapping[float, float], blur: float = 1.5) -> Tensor:
    """(cells, FIRST_BINS) each cell's absorption in lines of these strengths, `blur` cells wide."""
    speeds = LIGHT_SPEED * np.log(np.array(list(lines))[:, None] / WAVE[:FIRST_BINS])
    reach = WIDTH[:FIRST_BINS] / 2 + blur * FINE_STEP
    near = (np.abs(SPEED[:, None, None] - speeds) < reach) * FINE_STEP / (2 * reach)
    return torch.tensor(np.array(list(lines.values())) @ near, dtype=torch.float32)


_STRONG, _WEAK, _LOW = (
    footprint(dict.fromkeys(lines, 1.0))
    for lines in (IONS.values(), _WEAK_LINES, _LOW_IONS.values())
)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sum_layouts(ratio: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The forward-backward sums over all sets of flat troughs that do not overlap.

    Args:
        ratio: (N, depths, cells) likelihood of a cell in a trough over that outside one.
        prior: (widths, cells) of a trough by its width and first cell.

    Returns:
        The likelihood of one trough or more over that of none (N,), and the probability that a
        cell is in a trough, given that there is one (N, cells).
    """
    count, depths, cells = ratio.shape
    evidence, inside = np.empty(count), np.zeros((count, cells))
    trough, run = np.empty(prior.shape), np.empty(cells)
    before, after = np.ones(cells + 1), np.ones(cells + _LONGEST + 1)
    for row in range(count):
        trough[:] = 0
        for depth in range(depths):
            run[:] = 1 / depths
            for width in range(1, _LONGEST + 1):
                last = ratio[row, depth, width - 1 :]
                for first in range(len(last)):
                    run[first] *= last[first]
                if width >= _SHORTEST:
                    for first in range(len(last)):
                        trough[width - _SHORTEST, first] += run[first]
        trough *= prior
        some = 0.0  # kept apart from the 1 of no trough, which would round it away
        for end in range(1, cells + 1):
            for width in range(_SHORTEST, min(_LONGEST, end) + 1):
                some += before[end - width] * trough[width - _SHORTEST, end - width]
            before[end] = 1 + some
        for first in range(cells - 1, -1, -1):
            total = after[first + 1]
            for k in range(len(prior)):
                total += trough[k, first] * after[first + _SHORTEST + k]
            after[first] = total
        # Troughs that have begun by a cell, less those that have ended.
        some += 1e-300
        for cell in range(cells):
            begun = before[cell] * (after[cell] - after[cell + 1]) / some
            ended = after[cell] * (before[cell] - before[max(cell - 1, 0)]) / some
            inside[row, cell] = (inside[row, cell - 1] if cell else 0.0) + begun - ended
        evidence[row] = some
    return evidence, inside


def _cells(residuals: Residuals, search: _Search) -> tuple[Tensor, Tensor]:
    """The excess and its weight, each (N, ions, cells)."""
    device = residuals.excess.device
    bins = torch.as_tensor(search.bins, device=device)
    share = torch.as_tensor(FINE_STEP / WIDTH[search.bins], dtype=torch.float32, device=device)
    scatter = torch.as_tensor(search.scatter[:, None] ** 2, dtype=torch.float32, device=device)
    weight = residuals.weight[:, bins] * share
    return residuals.excess[:, bins], weight / (1 + weight * scatter)


def find_outflows(
    residuals: Residuals, ratios: Tensor, settled: Outflows | None = None
) -> Outflows:
    """Weigh the evidence for broad troughs at one speed in all the `IONS` together.

    Where most of C IV's range has no data, and the rest shows none, Mg II is searched instead.

    Args:
        residuals: Of the spectra against their continua.
        ratios: (ions,) the depth of a trough in each ion relative to C IV.
        settled: An earlier result whose odds are to stand, so that only the troughs are sought.
    """
    log_odds = None if settled is None else settled.log_odds.clone()
    found = _search(residuals, _CARBON, ratios, log_odds)
    if settled is None:
        carbon, magnesium = (residuals.weight[:, s.bins[0]] > 0 for s in (_CARBON, _MAGNESIUM))
        low = (carbon.sum(dim=1) < len(SPEED) / 2) & magnesium.any(dim=1) & ~found.certain()
    else:
        low = settled.low
    if low.any():
        found.put(
            low, find_magnesium(residuals.take(low), None if log_odds is None else log_odds[low])
        )
    return found


def find_magnesium(residuals: Residuals, log_odds: Tensor | None = None) -> Outflows:
    """The broad troughs of Mg II and Al III."""
    return _search(residuals, _MAGNESIUM, residuals.excess.new_tensor([1, 0.6]), log_odds)


def _search(
    residuals: Residuals, search: _Search, ratios: Tensor, log_odds: Tensor | None = None
) -> Outflows:
    excess, weight = _cells(residuals, search)
    depths = torch.as_tensor(DEPTHS[:, None], dtype=torch.float32, device=excess.device)
    pull, stiffness = -excess * weight * ratios[:, None], weight * ratios[:, None] ** 2

    def gain(ions: slice) -> Tensor:
        linear, square = (each[:, ions].sum(dim=1, keepdim=True) for each in (pull, stiffness))
        return depths * linear - depths**2 / 2 * square

    # Outside a trough a cell may still hold a narrow line, or doublets would pass for troughs.
    alone = gain(slice(1))
    narrow = torch.log1p(_NARROW_ODDS * alone.clamp(-30, 80).exp().mean(dim=1, keepdim=True))
    log_ratio = gain(slice(None))
    # Troughs are not flat: a cell may be deeper than its trough.
    log_ratio = torch.maximum(log_ratio, log_ratio.amax(dim=1, keepdim=True) - 6) - narrow
    # The limits keep a product over all cells within double precision.
    ratio = log_ratio.clamp(-12, 6).exp().cpu().numpy().astype("f8")
    evidence, chance = _sum_layouts(ratio, _LAYOUT_PRIOR)
    odds = search.odds * evidence / np.expm1(1)  # the number of troughs is Poisson, but not 0
    if log_odds is None:
        log_odds = torch.from_numpy(np.log(odds)).to(excess)
    inside = torch.from_numpy(chance).to(excess).clamp(0, 1) * log_odds.sigmoid()[:, None]
    inside *= inside > 1e-4  # denormal numbers would slow what follows tenfold
    low = torch.full_like(log_odds, search is _MAGNESIUM, dtype=torch.bool)
    return Outflows(log_odds, inside, inside * (-excess[:, 0]).clamp(0, 1), low)


def against_damped(outflows: Outflows, residuals: Residuals) -> Outflows:
    """Lower the odds where a damped system beside the quasar could explain the troughs.

    It would absorb where Lyα and N V do, so against it only C IV and Si IV are evidence.
    """
    rows, log_odds = (outflows.log_odds > 0) & ~outflows.low, outflows.log_odds.clone()
    if rows.any():
        ratios = log_odds.new_tensor([1, 0.4, 0, 0, 0])
        metals = _search(residuals.take(rows), _CARBON, ratios).log_odds
        log_odds[rows] = torch.minimum(log_odds[rows], metals - np.log(_DAMPED_ODDS))
    return outflows._replace(log_odds=log_odds)


def clear_of_outflows(outflows: Outflows, bins: int) -> Tensor:
    """(N, bins) the probability that a rest-frame bin is in no line's trough."""
    strong = outflows.inside @ _STRONG.to(outflows.inside)
    if outflows.low.any():
        strong[outflows.low] += outflows.inside[outflows.low] @ _LOW.to(strong)
    weak = outflows.depth**2 @ _WEAK.to(outflows.inside)
    # The factor carries the mask out to the ends of the footprint, where a trough has wings.
    clear = (1 - 1.5 * strong - 2 * weak).clamp(0, 1)
    return torch.nn.functional.pad(clear, (0, bins - FIRST_BINS), value=1.0)


def measure_ratios(residuals: Residuals, outflows: Outflows, current: Tensor) -> Tensor:
    """(ions,) how deep the certain troughs are in each ion, relative to C IV."""
    excess, weight = _cells(residuals, _CARBON)
    weight = weight * (outflows.inside * (outflows.certain() & ~outflows.low)[:, None])[:, None]
    absorbed = (weight * -excess).sum(dim=(0, 2))
    in_carbon = (weight * -excess[:, :1]).sum(dim=(0, 2))
    trust = 300.0  # in the current ratios, as a weight: about two clear troughs
    return ((absorbed + trust * current) / (in_carbon + trust)).clamp(0, 1)
