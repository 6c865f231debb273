"""What else can pass for a BAL's troughs: a damped system, a fault, or a wrong continuum."""

import numpy as np

from fiberscope.spenderq.absorption.outflows import (
    IONS,
    Outflows,
    find_carbon,
    footprint,
    trough_levels,
)
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import FIRST_BINS, WAVE
from fiberscope.transitions import IRON_LINES, LOW_LINES

_DAMPED_ODDS = 0.05  # of a damped system within 20,000 km/s of the quasar

BELOW_ZERO = 0.15  # of the continuum: flux that sinks further was not absorbed, but lost to a fault
_BLOCK = 4  # bins, in which the explanations are compared
_SCATTER = 0.04  # of a block about a good model
_APART = 0.12  # in the log of the wavelength, between a baseline's knots: more than a trough spans
_AT_JOIN = 0.015  # likewise, between a step and a join of two arms
_STEPS = 2  # one at each end of an arm
# What an explanation must gain in log likelihood, for its rarity and for the noise that it fits.
_FAULT_COST, _BAL_COST = 20.0, 5.0
_CELL_COST = 0.1  # for each cell of a trough; twice that on a wrong baseline
_SHARED = 3.0  # blocks that one error of a bad model spans

_LOG_WAVE = np.log(WAVE / 1700).reshape(-1, _BLOCK).mean(axis=1)
_KNOTS = np.arange(_LOG_WAVE[0], _LOG_WAVE[-1] + _APART, _APART)
_HATS = (1 - np.abs(_LOG_WAVE - _KNOTS[:, None]) / _APART).clip(0)


def _blocks(values: np.ndarray) -> np.ndarray:
    """Means along the last axis."""
    means = values.reshape(-1, _BLOCK) @ np.full(_BLOCK, 1 / _BLOCK, "f4")
    return means.reshape(*values.shape[:-1], -1)


_CARBON, _SILICON, *_BLUER = IONS.values()
_GROUPS = {_CARBON: 1.0}, {_SILICON: 1.0}, dict.fromkeys(_BLUER, 1.0), LOW_LINES, IRON_LINES
_FOOTPRINTS = np.hstack([footprint(lines, 0.5) for lines in _GROUPS])


def against_damped(outflows: Outflows, residuals: Residuals) -> Outflows:
    """Lower the odds where a damped system beside the quasar could explain the troughs.

    It would absorb where Lyα and N V do, so against it only C IV and Si IV are evidence.
    """
    rows, log_odds = (outflows.log_odds > 0) & ~outflows.low, outflows.log_odds.copy()
    if rows.any():
        metals = find_carbon(residuals.take(rows), np.array([1, 0.4, 0, 0, 0], "f4")).log_odds
        log_odds[rows] = np.minimum(log_odds[rows], metals - np.log(_DAMPED_ODDS))
    return outflows._replace(log_odds=log_odds)


def against_faults(
    outflows: Outflows, residuals: Residuals, usual: np.ndarray, joins: np.ndarray
) -> Outflows:
    """Lower the odds where a wrong baseline explains the troughs as well, or nothing fits.

    The spectrum is fitted with and without its troughs, each with and without such a baseline: a
    broad curve with two steps, as bad sky or a miscalibrated arm adds. So a true BAL may have a
    fault too. Where even the best fit is bad, a dip counts only against that misfit.

    Args:
        outflows: As they were found.
        residuals: Against continua that a fault may have bent.
        usual: (1 + k, len(WAVE)) the mean quasar's continuum, which may stand in for theirs, and
            k others that show how lines vary.
        joins: (N, J) rest Å at which one arm gives way to the next.
    """
    rows, log_odds = outflows.log_odds > 0, outflows.log_odds.copy()
    if not rows.any():
        return outflows
    found, residuals = outflows.take(rows), residuals.take(rows)
    (bare, bal), (fault, both), blocks = _misfits(found, residuals, usual, joins[rows])
    scale = -0.5 / (1 + _SHARED * (np.minimum(bal, both) / blocks - 1).clip(0))
    cost = _CELL_COST * found.inside.sum(axis=1)
    with_bal = np.logaddexp(scale * bal - cost, scale * both - 2 * cost - _FAULT_COST) - _BAL_COST
    without = np.logaddexp(scale * bare, scale * fault - _FAULT_COST)
    level, error = trough_levels(found, residuals)
    most = np.where(level < -BELOW_ZERO - 4 * error, -_BAL_COST, found.log_odds)
    log_odds[rows] = np.minimum(most, with_bal - without)
    return outflows._replace(log_odds=log_odds)


def _misfits(
    outflows: Outflows, residuals: Residuals, usual: np.ndarray, joins: np.ndarray
) -> list[np.ndarray]:
    """Chi-squared (2, N) without and with the troughs; that on a wrong baseline; (N,) its terms."""
    end = np.flatnonzero(residuals.weight.any(axis=0)).max(initial=0)
    bins = max(FIRST_BINS, end // _BLOCK * _BLOCK)
    excess, ivar, model = (each[:, :bins] for each in residuals)
    ivar, level, x = ivar / model**2, _blocks(model), _LOG_WAVE[: bins // _BLOCK]
    weight = _BLOCK * _blocks(ivar).astype("f8")
    flux = _BLOCK * _blocks(ivar * (1 + excess) * model) / weight.clip(1e-30)
    weight *= _blocks(ivar > 0) == 1
    weight /= 1 + weight * (_SCATTER * level) ** 2

    depth = outflows.depth / outflows.inside.max(axis=1, keepdims=True).clip(1e-3)
    depth = (depth @ _FOOTPRINTS).reshape(len(flux), len(_GROUPS), -1).clip(max=1)
    troughs = np.zeros((len(flux), len(_GROUPS), len(x)))
    troughs[..., : FIRST_BINS // _BLOCK] = _blocks(depth * model[:, None, :FIRST_BINS])
    usual = _blocks(usual[:, :bins])
    mean = np.broadcast_to(usual[0], level.shape)
    sound = np.stack([level, level * x, level * x**2, mean], axis=1)
    faulty, steps = _with_baseline(sound, flux, weight)
    misfits = [_left(basis, troughs, flux, weight) for basis in (sound, faulty)]
    # A step bends the lines of the continuum that was fitted over it. Where it lies at a join, and
    # so is no trough's edge, they may spring back.
    at_join = (np.abs(steps[..., None] - np.log(joins[:, None] / 1700)) < _AT_JOIN).any(axis=(1, 2))
    if at_join.any():
        lines = level[at_join, None] * (usual[1:] / usual[0] - 1)
        free = np.hstack([faulty[at_join], lines])
        misfits[1][:, at_join] = _left(free, troughs[at_join], flux[at_join], weight[at_join])
    return [*misfits, np.count_nonzero(weight, axis=1).clip(1)]


def _left(
    basis: np.ndarray, troughs: np.ndarray, flux: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """(2, N) the chi-squared that `basis` leaves, alone and with the `troughs`."""
    # The last row of the Cholesky factor says what each term explains beyond those before.
    terms = np.hstack([basis, troughs, flux[:, None]])
    parts = np.linalg.cholesky(_normal(terms * weight[:, None], terms))[:, -1] ** 2
    return np.array([parts[:, basis.shape[1] :].sum(axis=1), parts[:, -1]])


def _normal(weighted: np.ndarray, terms: np.ndarray) -> np.ndarray:
    normal = weighted @ terms.mT
    return normal + np.eye(terms.shape[1]) * (1e-8 * normal + 1e-8)


def _with_baseline(
    basis: np.ndarray, flux: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`basis` (N, k, blocks) with a baseline's curves and best steps; (N, _STEPS) their places."""
    hats, places = _HATS[:, : flux.shape[1]], _LOG_WAVE[: flux.shape[1]]
    hats = hats[hats @ weight.sum(axis=0) > 0]
    basis = np.hstack([basis, np.broadcast_to(hats, (len(basis), *hats.shape))])
    allowed, ends = np.ones(flux.shape, bool), []
    for _ in range(_STEPS):
        # What a step up to each block would gain, with all else fitted again.
        weighted = basis * weight[:, None]
        covariance = np.linalg.inv(_normal(weighted, basis))
        left = flux - ((covariance @ (weighted @ flux[..., None])).mT @ basis)[:, 0]
        shared, own = weighted.cumsum(axis=2), weight.cumsum(axis=1)
        norm = own - np.einsum("nkb,nkb->nb", covariance @ shared, shared)
        gain = (weight * left).cumsum(axis=1) ** 2 / np.maximum(norm, 1e-4 * own + 1e-30)
        end = places[(gain * allowed).argmax(axis=1), None]
        allowed &= np.abs(places - end) > _APART
        basis = np.hstack([basis, (places <= end)[:, None]])
        ends.append(end)
    return basis, np.hstack(ends)
