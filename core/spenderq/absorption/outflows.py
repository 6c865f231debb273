"""Broad absorption: the evidence for troughs, summed over every way to lay them out."""

from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import EDGES, FINE_STEP, WAVE, WIDTH

IONS = {"CIV": 1549.5, "SiIV": 1396.8, "NV": 1240.1, "Lya": 1215.67, "OVI": 1033.8}
# Lines that only deep troughs have: the other member of a wide doublet, P V, S IV, Lyβ and C III.
_WEAK_LINES = (1402.8, 1175.7, 1128.0, 1118.0, 1073.0, 1062.7, 1025.7, 977.0)
SPEED = np.arange(-3000, 27000, FINE_STEP)  # km/s towards us; below 0 allows for redshift errors
DEPTHS = np.array([0.17, 0.3, 0.45, 0.6, 0.75, 0.92])
_SHORTEST, _LONGEST = 7, 40  # cells in a trough: a BAL is 2,000 km/s wide by definition
_PRIOR_ODDS = 0.17  # about one quasar in seven
_CERTAIN = 5.0  # log odds: a probability of 0.993
_DAMPED_ODDS = 0.05  # of a damped system within 20,000 km/s of the quasar
_NARROW_ODDS = 0.02  # of a narrow absorber in one cell
# The scatter of a cell about a flat trough or a good continuum, beyond the noise.
_SCATTER = np.array([0.06, 0.12, 0.2, 0.2, 0.25])


class Outflows(NamedTuple):
    """What is known of each spectrum's broad absorption.

    Attributes:
        log_odds: (N,) for a BAL against none.
        inside: (N, len(SPEED)) the probability that a speed lies in a trough.
        depth: (N, len(SPEED)) the share of the C IV continuum that troughs absorb there.
    """

    log_odds: Tensor
    inside: Tensor
    depth: Tensor

    def probability(self) -> Tensor:
        """(N,) of a BAL. No model is right to one part in a million, so long odds are tempered."""
        beyond = (self.log_odds - _CERTAIN).clamp(min=0)
        return torch.sigmoid(self.log_odds - beyond + beyond.log1p())

    def strength(self) -> Tensor:
        """(N,) 0 without a certain BAL, else the log of 1 + its equivalent width in km/s."""
        width = self.depth.sum(dim=1) * FINE_STEP
        return (self.log_odds > _CERTAIN) * torch.log1p(width.clamp(min=400))


def _bins(line: float) -> np.ndarray:
    return np.searchsorted(EDGES, line * np.exp(-SPEED / LIGHT_SPEED)).clip(1) - 1


_ION_BINS = np.array([_bins(line) for line in IONS.values()])


def _layout_prior() -> np.ndarray:
    """(widths, first cells): narrow, slow troughs are the commoner; sums to 1."""
    cells = np.arange(_SHORTEST, _LONGEST + 1)[:, None]
    prior = np.exp(-cells / 9 - np.abs(SPEED - 2000) / np.where(SPEED < 2000, 2000, 11000))
    prior *= np.arange(len(SPEED)) + cells <= len(SPEED)
    return prior / prior.sum()


_LAYOUT_PRIOR = _layout_prior()


def _footprint(lines: tuple[float, ...]) -> Tensor:
    """(cells, M): 1 where a bin lies in or next to a cell's absorption in any of the lines."""
    speeds = LIGHT_SPEED * np.log(np.array(lines)[:, None] / WAVE)
    reach = WIDTH / 2 + 1.5 * FINE_STEP
    near = np.abs(SPEED[:, None, None] - speeds) < reach
    return torch.tensor((near * FINE_STEP / (2 * reach)).sum(axis=1), dtype=torch.float32)


_STRONG, _WEAK = _footprint(tuple(IONS.values())), _footprint(_WEAK_LINES)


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


def _cells(residuals: Residuals) -> tuple[Tensor, Tensor]:
    """The excess and its weight, each (N, ions, cells)."""
    device = residuals.excess.device
    bins = torch.as_tensor(_ION_BINS, device=device)
    share = torch.as_tensor(FINE_STEP / WIDTH[_ION_BINS], dtype=torch.float32, device=device)
    scatter = torch.as_tensor(_SCATTER[:, None] ** 2, dtype=torch.float32, device=device)
    weight = residuals.weight[:, bins] * share
    return residuals.excess[:, bins], weight / (1 + weight * scatter)


def find_outflows(residuals: Residuals, ratios: Tensor, log_odds: Tensor | None = None) -> Outflows:
    """Weigh the evidence for broad troughs at one speed in all the `IONS` together.

    Args:
        residuals: Of the spectra against their continua.
        ratios: (ions,) the depth of a trough in each ion relative to C IV.
        log_odds: (N,) if they are already settled, so that only the troughs are sought.
    """
    excess, weight = _cells(residuals)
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
    odds = _PRIOR_ODDS * evidence / np.expm1(1)  # the number of troughs is Poisson, but not 0
    if log_odds is None:
        log_odds = torch.from_numpy(np.log(odds)).to(excess)
    inside = torch.from_numpy(chance).to(excess).clamp(0, 1) * log_odds.sigmoid()[:, None]
    inside *= inside > 1e-4  # denormal numbers would slow what follows tenfold
    return Outflows(log_odds, inside, inside * (-excess[:, 0]).clamp(0, 1))


def against_damped(outflows: Outflows, residuals: Residuals) -> Outflows:
    """Lower the odds where a damped system beside the quasar could explain the troughs.

    It would absorb where Lyα and N V do, so against it only C IV and Si IV are evidence.
    """
    rows, log_odds = (outflows.log_odds > 0).nonzero()[:, 0], outflows.log_odds.clone()
    if len(rows):
        suspects = Residuals(*(each[rows] for each in residuals))
        metals = find_outflows(suspects, log_odds.new_tensor([1, 0.4, 0, 0, 0])).log_odds
        log_odds[rows] = torch.minimum(log_odds[rows], metals - np.log(_DAMPED_ODDS))
    return outflows._replace(log_odds=log_odds)


def clear_of_outflows(outflows: Outflows) -> Tensor:
    """(N, M) the probability that a rest-frame bin is in no line's trough."""
    strong = outflows.inside @ _STRONG.to(outflows.inside)
    weak = outflows.depth**2 @ _WEAK.to(outflows.inside)
    # The factor carries the mask out to the ends of the footprint, where a trough has wings.
    return (1 - 1.5 * strong - 2 * weak).clamp(0, 1)


def measure_ratios(residuals: Residuals, outflows: Outflows, current: Tensor) -> Tensor:
    """(ions,) how deep the certain troughs are in each ion, relative to C IV."""
    excess, weight = _cells(residuals)
    weight = weight * (outflows.inside * (outflows.log_odds > _CERTAIN)[:, None])[:, None]
    absorbed = (weight * -excess).sum(dim=(0, 2))
    in_carbon = (weight * -excess[:, :1]).sum(dim=(0, 2))
    trust = 300.0  # in the current ratios, as a weight: about two clear troughs
    return ((absorbed + trust * current) / (in_carbon + trust)).clamp(0, 1)
