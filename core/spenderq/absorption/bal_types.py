"""What a BAL's troughs are called and where they lie: its type, speed, width and limits."""

from typing import Any

import numpy as np

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.absorption.outflows import SPEED, Outflows, find_magnesium, footprint
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import FINE_STEP, FIRST_BINS, WAVE
from fiberscope.transitions import IRON_LINES, LOW_LINES

# Mg II and Al III mark a LoBAL, and iron a FeLoBAL. Blueward of C IV their troughs mix with others.
_CLEAR = WAVE[:FIRST_BINS] > 1560
_MARKS = np.hstack([footprint(lines, 0.5) for lines in (LOW_LINES, IRON_LINES)])
_LEAST = 0.12, 0.1  # of their depth over C IV's
_SIGMAS = 3.0
_SCATTER = 0.04
_OBSERVED_SPEED = -LIGHT_SPEED * np.expm1(-SPEED / LIGHT_SPEED)  # c · (1 - λ / λ₀), as DESI has it
_EDGES = np.append(_OBSERVED_SPEED, _OBSERVED_SPEED[-1] + FINE_STEP) - FINE_STEP / 2


def _types(residuals: Residuals, outflows: Outflows) -> np.ndarray:
    excess, weight = (each[:, :FIRST_BINS] for each in residuals[:2])
    weight = weight / (1 + weight * _SCATTER**2) * _CLEAR
    marks = (outflows.depth @ _MARKS).reshape(len(excess), 2, -1).clip(max=1)
    weighted = marks * weight[:, None]
    covariance = np.linalg.inv(weighted @ marks.mT + np.eye(2))
    depth = (covariance @ (weighted @ -excess[..., None]))[..., 0]
    least = np.maximum(_SIGMAS * np.sqrt(covariance.diagonal(0, 1, 2)), _LEAST)
    low, iron = (depth > least).T
    low |= outflows.low
    return np.select([iron & (low | (depth[:, 0] > 0.1)), low], ["FeLoBAL", "LoBAL"], "HiBAL")


def _limits(line: str, inside: np.ndarray) -> list[dict[str, Any]]:
    """The runs of cells that are more likely than not in a trough."""
    ends = np.flatnonzero(np.convolve(inside > 0.5, [1, -1])).reshape(-1, 2)
    return [{"line": line, "v_min": low, "v_max": high} for low, high in _EDGES[ends].tolist()]


def kinematics(depth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The equivalent width of troughs (N, cells), their mean speed and its spread; all km/s."""
    speed, total = _OBSERVED_SPEED.astype("f4"), depth.sum(axis=1).clip(min=1e-6)
    mean = depth @ speed / total
    return total * FINE_STEP, mean, np.sqrt(np.vecdot(depth, (speed - mean[:, None]) ** 2) / total)


def describe_bals(residuals: Residuals, outflows: Outflows) -> dict[str, np.ndarray]:
    """BAL_TYPE, BAL_LINE, BAL_SPEED, BAL_WIDTH and OUTFLOWS; null unless a BAL is likely."""
    count, at = len(outflows.log_odds), np.flatnonzero(outflows.log_odds > 0)
    columns = {name: np.full(count, None) for name in ("BAL_TYPE", "BAL_LINE", "OUTFLOWS")}
    columns |= {name: np.full(count, np.nan, "f4") for name in ("BAL_SPEED", "BAL_WIDTH")}
    if not len(at):
        return columns
    residuals, outflows = residuals.take(at), outflows.take(at)
    chance = outflows.inside.max(axis=1, keepdims=True).clip(min=1e-3)  # that of being a BAL at all
    outflows = outflows._replace(inside=outflows.inside / chance, depth=outflows.depth / chance)
    width, speed, _ = kinematics(outflows.depth)
    columns["BAL_WIDTH"][at], columns["BAL_SPEED"][at] = width, speed
    columns["BAL_TYPE"][at] = kinds = _types(residuals, outflows)
    columns["BAL_LINE"][at] = lines = np.where(outflows.low, "MgII", "CIV")
    for row, line, inside in zip(at, lines.tolist(), outflows.inside, strict=True):
        columns["OUTFLOWS"][row] = _limits(line, inside)
    if len(both := np.flatnonzero((kinds != "HiBAL") & (lines == "CIV"))):
        # Only at the speeds of C IV's troughs, or iron's would pass for more of Mg II's.
        inside = find_magnesium(residuals.take(both)).inside * (outflows.inside[both] > 0.1)
        for row, each in zip(at[both], inside, strict=True):
            columns["OUTFLOWS"][row] += _limits("MgII", each)
    return columns
