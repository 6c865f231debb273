"""Whether a continuum describes its spectrum, judged redward of Lyα where the two should agree."""

import numpy as np
import torch
from torch import Tensor

from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import FOREST_BINS, WAVE

MAX_CHI2 = 3.0
_FARTHEST = 9.0  # beyond this `distance`, the decoder's shapes are no quasar's
_BLOCK = 5  # bins: a wrong continuum errs over a line's width, and noise does not
_TOLERANCE = 0.03  # the error of a good continuum in one block
_RED = slice(FOREST_BINS, FOREST_BINS + (len(WAVE) - FOREST_BINS) // _BLOCK * _BLOCK)
_SMOOTH = np.polynomial.legendre.legvander(np.log(WAVE[_RED] / 1970) / 0.48, 4)


def judge(residuals: Residuals, keep: Tensor, distance: Tensor) -> tuple[Tensor, Tensor]:
    """The reduced chi-squared (N,), and whether each spectrum counts as fitted (N,).

    Args:
        residuals: Of the spectra against their continua.
        keep: (N, M) low in the troughs of outflows.
        distance: (N,) of the codes from the mean quasar's, in widths of the prior.
    """
    excess, weight, log_model = (each[:, _RED] for each in residuals)
    # Narrow absorbers and cosmic rays are no fault of the continuum's.
    limit = 3 * weight.clamp(min=1e-20).rsqrt()
    excess, weight = excess.clamp(-limit, limit), weight * keep[:, _RED]
    total = weight.unflatten(1, (-1, _BLOCK)).sum(dim=2)
    mean = (weight * excess).unflatten(1, (-1, _BLOCK)).sum(dim=2) / total.clamp(min=1e-20)
    blocks = (total > 0).sum(dim=1)
    chi2 = (mean**2 * total / (1 + total * _TOLERANCE**2)).sum(dim=1) / blocks

    # Noise hides a bad fit from chi-squared, and the decoder can shrink its lines. But in a star, a
    # galaxy or a quasar at another redshift, the lines then explain little that a curve would not.
    model = log_model.exp()
    flux, ivar = (1 + excess) * model, weight / model**2
    curves = torch.as_tensor(_SMOOTH).to(flux)
    normal = (ivar @ (curves[:, :, None] * curves[:, None]).flatten(1)).double()
    normal = normal.unflatten(1, (curves.shape[1], -1))
    normal += torch.diag_embed(1e-6 * normal.diagonal(dim1=1, dim2=2) + 1e-20)
    smooth = torch.linalg.solve_ex(normal, ((ivar * flux) @ curves).double())[0].float() @ curves.T
    explained = (ivar * (flux - smooth) ** 2 - weight * excess**2).sum(dim=1)
    unexplained = 1.5 * ((mean**2 * total).sum(dim=1) - blocks).clamp(min=0)
    has_lines = explained > unexplained + distance**2
    detected = (weight * (1 + excess)).sum(dim=1) > 5 * weight.sum(dim=1).sqrt()
    return chi2, (chi2 < MAX_CHI2) & (distance < _FARTHEST) & has_lines & detected & (blocks >= 20)
