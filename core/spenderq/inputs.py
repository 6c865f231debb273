"""Batches of spectra as tensors, before and after they are compared with a model."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Inputs(NamedTuple):
    """N normalised spectra on a network's own grid of n elements.

    Attributes:
        flux: (N, n), divided by `scale`.
        weight: (N, n) inverse variance of `flux`.
        keep: (N, n) from 1 where an element is free of absorption to 0 where it is left out.
        z: (N,).
        scale: (N,) in the input's flux units.
    """

    flux: Tensor
    weight: Tensor
    keep: Tensor
    z: Tensor
    scale: Tensor

    @classmethod
    def of(cls, flux: np.ndarray, ivar: np.ndarray, z: np.ndarray, scale: np.ndarray) -> "Inputs":
        """Normalise spectra, with nothing left out yet."""
        with np.errstate(all="ignore"):
            flux, weight = flux / scale[:, None], ivar * scale[:, None] ** 2
        # No detector gives numbers beyond these, and they would overflow further on.
        sane = (np.abs(flux) < 1e5) & (weight < 1e12)
        flux, weight = np.where(sane, flux, 0), np.where(sane, weight, 0)
        arrays = flux, weight, np.ones_like(flux), z, scale
        return cls(*(torch.from_numpy(np.array(each, "f4")) for each in arrays))

    def take(self, rows: Tensor | np.ndarray) -> "Inputs":
        return Inputs(*(each[rows] for each in self))

    def first(self, count: int) -> "Inputs":
        """Only the first `count` elements."""
        return Inputs(*(each[:, :count] if each.ndim > 1 else each for each in self))

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(each.to(device) for each in self))


class Residuals(NamedTuple):
    """Spectra over their models on the first M bins of `rest_frame.WAVE`.

    Attributes:
        excess: (N, M) flux / model - 1, the model including the forest's mean absorption.
        weight: (N, M) its inverse variance, the forest's scatter included.
        log_model: (N, M) the log of the model, up to a constant for each spectrum.
    """

    excess: Tensor
    weight: Tensor
    log_model: Tensor

    def take(self, rows: Tensor | np.ndarray) -> "Residuals":
        return Residuals(*(each[rows] for each in self))
