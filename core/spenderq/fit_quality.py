"""Whether a continuum describes its spectrum, judged redward of Lyα where the two should agree."""

from typing import NamedTuple

import numpy as np

from fiberscope.spenderq.absorption.outflows import clear_of_outflows
from fiberscope.spenderq.network import Fit
from fiberscope.spenderq.rest_frame import FOREST_BINS, WAVE

MAX_CHI2 = 3.0
_FARTHEST = 9.0  # beyond this `distance`, the decoder's shapes are no quasar's
_BLOCK = 5  # bins: a wrong continuum errs over a line's width, and noise does not
_FEWEST_BLOCKS = 20
_TOLERANCE = 0.03  # the error of a good continuum in one block
_CURVES = np.polynomial.legendre.legvander(np.log(WAVE / 2500), 4)
_CURVE_PAIRS = (_CURVES[:, :, None] * _CURVES[:, None]).reshape(len(WAVE), -1)


class Quality(NamedTuple):
    """Each (N,). `evidence` is the chi-squared by which the model's lines beat a smooth curve."""

    chi2: np.ndarray
    fitted: np.ndarray
    evidence: np.ndarray


def _in_blocks(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1, _BLOCK) @ np.ones(_BLOCK, "f4")


def judge_fit(fit: Fit) -> Quality:
    """The reduced chi-squared outside BAL troughs, and whether each spectrum counts as fitted."""
    residuals, distance = fit.remaining, fit.distance
    keep = clear_of_outflows(fit.outflows, residuals.excess.shape[1])
    red = slice(FOREST_BINS, keep.shape[1] - (keep.shape[1] - FOREST_BINS) % _BLOCK)
    excess, weight, model = (each[:, red] for each in residuals)
    # Narrow absorbers and cosmic rays are no fault of the continuum's.
    limit = 3 / np.sqrt(np.maximum(weight, 1e-20))
    excess, weight = excess.clip(-limit, limit), weight * keep[:, red]
    total = _in_blocks(weight)
    mean = _in_blocks(weight * excess) / total.clip(min=1e-20)
    blocks = (total > 0).sum(axis=1, dtype="f4")
    with np.errstate(invalid="ignore"):
        chi2 = (mean**2 * total / (1 + total * _TOLERANCE**2)).sum(axis=1) / blocks

    # Noise hides a bad fit from chi-squared, and the decoder can shrink its lines. But in a star, a
    # galaxy or a quasar at another redshift, the lines then explain little that a curve would not.
    flux, ivar = (1 + excess) * model, weight / model**2
    curves, size = _CURVES[red], _CURVES.shape[1]
    normal = (ivar.astype("f8") @ _CURVE_PAIRS[red]).reshape(-1, size, size)
    normal += np.eye(size) * (1e-10 * normal + 1e-20)
    amounts = np.linalg.solve(normal, ((ivar * flux).astype("f8") @ curves)[..., None])[..., 0]
    rough = flux - (amounts @ curves.T).astype("f4")
    explained = np.vecdot(ivar * rough, rough) - np.vecdot(weight * excess, excess)
    unexplained = 1.5 * ((mean**2 * total).sum(axis=1) - blocks).clip(min=0)
    evidence = explained - unexplained - distance**2
    detected = (total * (1 + mean)).sum(axis=1) > 5 * np.sqrt(total.sum(axis=1))
    fitted = (chi2 < MAX_CHI2) & (distance < _FARTHEST) & (evidence > 0) & detected
    return Quality(chi2, fitted & (blocks >= _FEWEST_BLOCKS), evidence)
