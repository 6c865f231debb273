"""Batches of spectra as float32 arrays, before and after they are compared with a model."""

from typing import NamedTuple

import numpy as np


class Inputs(NamedTuple):
    """N normalised spectra on a network's own grid of n elements.

    Attributes:
        flux: (N, n), divided by `scale`.
        weight: (N, n) inverse variance of `flux`.
        keep: (N, n) from 1 where an element is free of absorption to 0 where it is left out.
        z: (N,).
        scale: (N,) in the input's flux units.
    """

    flux: np.ndarray
    weight: np.ndarray
    keep: np.ndarray
    z: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, flux: np.ndarray, ivar: np.ndarray, z: np.ndarray, scale: np.ndarray) -> "Inputs":
        """Normalise spectra, with nothing left out yet."""
        with np.errstate(all="ignore"):
            unit = scale.astype("f4")[:, None]
            flux, weight = np.divide(flux, unit, dtype="f4"), (ivar * unit * unit).astype("f4")
        # No detector gives numbers beyond these, and they would overflow further on.
        wild = ~((np.abs(flux) < 1e5) & (weight < 1e12))
        flux[wild] = weight[wild] = 0
        return cls(flux, weight, np.ones_like(flux), z.astype("f4"), unit[:, 0])

    def take(self, rows: np.ndarray) -> "Inputs":
        return Inputs(*(each[rows] for each in self))

    def first(self, count: int) -> "Inputs":
        """Only the first `count` elements."""
        flux, weight, keep = (np.ascontiguousarray(each[:, :count]) for each in self[:3])
        return Inputs(flux, weight, keep, self.z, self.scale)


class Residuals(NamedTuple):
    """Spectra over their models on the first M bins of `rest_frame.WAVE`.

    Attributes:
        excess: (N, M) flux / model - 1.
        weight: (N, M) its inverse variance, the forest's scatter included.
        model: (N, M) the normalised continuum under the forest's mean absorption.
    """

    excess: np.ndarray
    weight: np.ndarray
    model: np.ndarray

    def take(self, rows: np.ndarray) -> "Residuals":
        return Residuals(*(each[rows] for each in self))
