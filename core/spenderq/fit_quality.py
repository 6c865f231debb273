"""Whether a continuum describes its spectrum, judged redward of Lyα where the two should agree."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fiberscope.spenderq.absorption.outflows import clear_of_outflows
from fiberscope.spenderq.network import Fit, Network
from fiberscope.spenderq.rest_frame import FOREST_BINS, WAVE

MAX_CHI2 = 3.0
_FARTHEST = 9.0  # beyond this `distance`, the decoder's shapes are no quasar's
_BLOCK = 5  # bins: a wrong continuum errs over a line's width, and noise does not
_FEWEST_BLOCKS = 20
_TOLERANCE = 0.03  # the error of a good continuum in one block


class Quality(NamedTuple):
    """Each (N,). `evidence` is the chi-squared by which the model's lines beat a smooth curve."""

    chi2: Tensor
    fitted: Tensor
    evidence: Tensor


def judge_fit(network: Network, fit: Fit) -> Quality:
    """The reduced chi-squared outside BAL troughs, and whether each spectrum counts as fitted."""
    residuals, distance = network.residuals(fit.inputs, fit.code), fit.distance
    keep = clear_of_outflows(fit.outflows, residuals.excess.shape[1])
    red = slice(FOREST_BINS, keep.shape[1] - (keep.shape[1] - FOREST_BINS) % _BLOCK)
    excess, weight, log_model = (each[:, red] for each in residuals)
    # Narrow absorbers and cosmic rays are no fault of the continuum's.
    limit = 3 * weight.clamp(min=1e-20).rsqrt()
    excess, weight = excess.clamp(-limit, limit), weight * keep[:, red]
    total = weight.unflatten(1, (-1, _BLOCK)).sum(dim=2)
    mean = (weight * excess).unflatten(1, (-1, _BLOCK)).sum(dim=2) / total.clamp(min=1e-20)
    blocks = (total > 0).sum(dim=1)
    chi2 = (mean**2 * total / (1 + total * _TOLERANCE**2)).sum(dim=1) / blocks

    # Noise hides a bad fit from chi-squared, and the decoder can shrink its lines. But in a star, a
    # galaxy or a quasar at another redshift, the lines then explain little that a curve would not.
    model = log_model.exp()
    flux, ivar = (1 + excess) * model, weight / model**2
    curves = torch.tensor(np.polynomial.legendre.legvander(np.log(WAVE[red] / 2500), 4))
    curves = curves.to(flux.device)
    normal = ivar.double() @ (curves[:, :, None] * curves[:, None]).flatten(1)
    normal = normal.unflatten(1, (curves.shape[1], -1))
    normal += torch.diag_embed(1e-10 * normal.diagonal(dim1=1, dim2=2) + 1e-20)
    smooth = (torch.linalg.solve_ex(normal, (ivar * flux).double() @ curves)[0] @ curves.T).float()
    explained = (ivar * (flux - smooth) ** 2 - weight * excess**2).sum(dim=1)
    unexplained = 1.5 * ((mean**2 * total).sum(dim=1) - blocks).clamp(min=0)
    evidence = explained - unexplained - distance**2
    detected = (weight * (1 + excess)).sum(dim=1) > 5 * weight.sum(dim=1).sqrt()
    fitted = (chi2 < MAX_CHI2) & (distance < _FARTHEST) & (evidence > 0) & detected
    return Quality(chi2, fitted & (blocks >= _FEWEST_BLOCKS), evidence)
