"""What a BAL's troughs are called and where they lie: its type, speed, width and limits."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.absorption.outflows import SPEED, Outflows, find_magnesium, footprint
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import FINE_STEP, FIRST_BINS, WAVE
from fiberscope.transitions import IRON_LINES, LOW_LINES

# Mg II and Al III mark a LoBAL, and iron a FeLoBAL. Blueward of C IV their troughs mix with others.
_CLEAR = WAVE[:FIRST_BINS] > 1560
_MARKS = torch.stack([footprint(lines, 0.5) for lines in (LOW_LINES, IRON_LINES)], dim=1)
_LEAST = 0.12, 0.1  # of their depth over C IV's
_SIGMAS = 3.0
_SCATTER = 0.04
_OBSERVED_SPEED = -LIGHT_SPEED * np.expm1(-SPEED / LIGHT_SPEED)  # c · (1 - λ / λ₀), as DESI has it
_EDGES = np.append(_OBSERVED_SPEED, _OBSERVED_SPEED[-1] + FINE_STEP) - FINE_STEP / 2


def _types(residuals: Residuals, outflows: Outflows) -> np.ndarray:
    excess, weight = (each[:, :FIRST_BINS] for each in residuals[:2])
    weight = weight / (1 + weight * _SCATTER**2) * torch.as_tensor(_CLEAR).to(weight)
    marks = (outflows.depth @ _MARKS.to(excess).flatten(1)).unflatten(1, (2, -1)).clamp(max=1)
    weighted = marks * weight[:, None]
    covariance = torch.linalg.inv(weighted @ marks.mT + torch.eye(2).to(excess))
    depth = (covariance @ weighted @ -excess[..., None])[..., 0]
    least = (_SIGMAS * covariance.diagonal(dim1=1, dim2=2).sqrt()).maximum(depth.new_tensor(_LEAST))
    low, iron = (depth > least).cpu().numpy().T
    low |= outflows.low.cpu().numpy()
    return np.select(
        [iron & (low | (depth[:, 0] > 0.1).cpu().numpy()), low], ["FeLoBAL", "LoBAL"], "HiBAL"
    )


def _limits(line: str, inside: np.ndarray) -> list[dict[str, Any]]:
    """The runs of cells that are more likely than not in a trough."""
    ends = np.flatnonzero(np.convolve(inside > 0.5, [1, -1])).reshape(-1, 2)
    return [{"line": line, "v_min": low, "v_max": high} for low, high in _EDGES[ends].tolist()]


def kinematics(depth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The equivalent width of troughs (N, cells), their mean speed and its spread; all km/s."""
    speed, total = torch.as_tensor(_OBSERVED_SPEED).to(depth), depth.sum(dim=1).clamp(min=1e-6)
    mean = depth @ speed / total
    return total * FINE_STEP, mean, ((depth * (speed - mean[:, None]) ** 2).sum(1) / total).sqrt()


def describe_bals(residuals: Residuals, outflows: Outflows) -> dict[str, np.ndarray]:
    """BAL_TYPE, BAL_LINE, BAL_SPEED, BAL_WIDTH and OUTFLOWS; null unless a BAL is likely."""
    count, rows = len(outflows.log_odds), (outflows.log_odds > 0).nonzero()[:, 0]
    columns = {name: np.full(count, None) for name in ("BAL_TYPE", "BAL_LINE", "OUTFLOWS")}
    columns |= {name: np.full(count, np.nan, "f4") for name in ("BAL_SPEED", "BAL_WIDTH")}
    if not len(rows):
        return columns
    residuals, outflows, at = residuals.take(rows), outflows.take(rows), rows.cpu().numpy()
    chance = outflows.inside.amax(dim=1, keepdim=True).clamp(min=1e-3)  # that of being a BAL at all
    outflows = outflows._replace(inside=outflows.inside / chance, depth=outflows.depth / chance)
    width, speed, _ = kinematics(outflows.depth)
    columns["BAL_WIDTH"][at], columns["BAL_SPEED"][at] = width.cpu(), speed.cpu()
    columns["BAL_TYPE"][at] = kinds = _types(residuals, outflows)
    columns["BAL_LINE"][at] = lines = np.where(outflows.low.cpu(), "MgII", "CIV")
    for row, line, inside in zip(at, lines.tolist(), outflows.inside.cpu().numpy(), strict=True):
        columns["OUTFLOWS"][row] = _limits(line, inside)
    if len(both := np.flatnonzero((kinds != "HiBAL") & (lines == "CIV"))):
        # Only at the speeds of C IV's troughs, or iron's would pass for more of Mg II's.
        inside = find_magnesium(residuals.take(both)).inside * (outflows.inside[both] > 0.1)
        for row, each in zip(at[both], inside.cpu().numpy(), strict=True):
            columns["OUTFLOWS"][row] += _limits("MgII", each)
    return columns
