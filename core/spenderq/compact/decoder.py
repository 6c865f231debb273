"""The default network's decoder: from a code to the log of a continuum."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.compact.parts import Layer, Part
from fiberscope.spenderq.rest_frame import WAVE

# A code is amplitude, tilt, curvature, a break in the far ultraviolet and redshift error, which say
# nothing of the emission lines, then the latents that do.
NUISANCES = 5
SHIFT = NUISANCES - 1
_BENDS = 12  # shapes whose strength is a non-linear function of the code
_HIDDEN = 48
_LOG_WAVE = np.log(WAVE / 1700)


class Tables(NamedTuple):
    """What follows from a decoder's weights.

    Attributes:
        fixed: (NUISANCES, M) the shapes that are not learned.
        basis: (M, NUISANCES) an orthonormal one of those.
        shapes: (shapes, M).
        products: (pairs, M / 4) of two shapes, averaged over four bins; see `Decoder.pair_of`.
        paths: (bends · code, hidden) through each hidden unit, from the code to a bend.
        precision: (code, code) the prior's.
        least_pivots: (code,) the squared diagonal of its Cholesky factor.
    """

    fixed: np.ndarray
    basis: np.ndarray
    shapes: np.ndarray
    products: np.ndarray
    paths: np.ndarray
    precision: np.ndarray
    least_pivots: np.ndarray


class Decoder(Part):
    """Log continuum = mean + shapes weighted by the code and by a small network of the code."""

    def __init__(self, bins: int, latents: int) -> None:
        self.size = NUISANCES + latents
        self.mean = (-1.5 * _LOG_WAVE[:bins]).astype("f4")
        self.learned = np.zeros((latents + _BENDS, bins), "f4")
        self.hidden = Layer(self.size - SHIFT, _HIDDEN)
        self.bends = Layer(_HIDDEN, _BENDS, bias=False)
        self.prior_covariance = np.diag(
            np.array([2, 0.4, 0.2, 0.3, 0.5] + [1] * latents, "f4") ** 2
        )
        self._pairs = np.triu_indices(self.size + _BENDS)
        self._pair_of = np.empty((self.size + _BENDS,) * 2, int)
        self._pair_of[self._pairs] = self._pair_of.T[self._pairs] = range(len(self._pairs[0]))

    @property
    def pair_of(self) -> np.ndarray:
        """(shapes, shapes) the row of their product."""
        return self._pair_of

    @cached_property
    def tables(self) -> Tables:
        """Kept until `changed`."""
        fixed = self._fixed()
        basis = np.linalg.qr(fixed.T).Q
        shapes = self.all_shapes(fixed, basis)
        grouped = np.ascontiguousarray(shapes.reshape(len(shapes), -1, 4).swapaxes(0, 1))
        products = np.ascontiguousarray((grouped @ grouped.mT / 4)[:, *self._pairs].T)
        paths = self.bends.weight[:, None] * np.pad(self.hidden.weight.T, [(SHIFT, 0), (0, 0)])
        precision = np.linalg.inv(self.prior_covariance)
        least = np.linalg.cholesky(precision).diagonal() ** 2
        return Tables(fixed, basis, shapes, products, paths.reshape(-1, _HIDDEN), precision, least)

    def changed(self) -> None:
        """To be called when the weights have."""
        vars(self).pop("tables", None)

    def _fixed(self) -> np.ndarray:
        """A redshift error moves the mean spectrum, in units of 1,000 km/s."""
        x = _LOG_WAVE[: len(self.mean)]
        slope = np.gradient(np.convolve(self.mean, np.ones(3) / 3, "same"), x)
        slope[:3], slope[-3:] = 0, 0
        blue = 0.03 * np.logaddexp(0, (np.log(1250 / 1700) - x) / 0.03)
        return np.array([np.ones_like(x), x, x**2, blue, -slope * 1000 / LIGHT_SPEED], "f4")

    def all_shapes(self, fixed: Any, basis: Any) -> Any:
        # The learned shapes hold none of the fixed ones, or the two could grow without bound.
        return self.xp.concatenate([fixed, self.learned - self.learned @ basis @ basis.T])

    def strengths(self, code: Any) -> Any:
        """(..., shapes) how much of each shape a code has."""
        bends = self.bends(self.xp.tanh(self.hidden(code[..., SHIFT:])))
        return self.xp.concatenate([code, bends], axis=-1)

    def __call__(
        self, code: Any, bins: slice | np.ndarray = slice(None), shapes: Any = None
    ) -> Any:
        """(..., M) the log of the continuum. A twin brings its own `shapes`."""
        log = self.strengths(code) @ (self.tables.shapes if shapes is None else shapes)[:, bins]
        log += self.mean[bins]
        return log

    def slopes(self, code: np.ndarray) -> np.ndarray:
        """(bends, code, N) the derivative of the bends' strengths."""
        gain = 1 - np.tanh(self.hidden(code[:, SHIFT:])) ** 2
        return (self.tables.paths @ gain.T).reshape(_BENDS, self.size, len(code))

    def distance(self, code: np.ndarray) -> np.ndarray:
        """(N,) how far codes lie from the mean quasar's, in widths of the prior."""
        return np.sqrt(np.vecdot(code @ self.tables.precision, code))

    def colours(self, code: np.ndarray) -> np.ndarray:
        """(N, 2) tilt and curvature, in widths of the prior."""
        return code[:, 1:3] @ np.linalg.inv(np.linalg.cholesky(self.prior_covariance[1:3, 1:3])).T

    def update_prior(self, draws: np.ndarray, rate: float) -> None:
        """Move the prior towards the spread of draws (n, code) from spectra's posteriors.

        The latents' prior stays a unit Gaussian: their mean and spread go into the weights
        instead, which gradient descent alone would take very long to do. The amplitude keeps its
        wide prior, as it only tells how a spectrum was normalised.
        """
        draws = draws / (self.distance(draws) / 7).clip(1)[:, None]  # outliers count for less
        centre = np.append(0, rate * draws[:, 1:].mean(axis=0))
        self.mean += centre @ self.tables.shapes[: self.size]
        self.hidden.bias += self.hidden.weight @ centre[SHIFT:]

        covariance = self.prior_covariance[1:, 1:]
        covariance += rate * (np.cov(draws[:, 1:].T) + 1e-4 * np.eye(self.size - 1) - covariance)
        root = np.linalg.cholesky(self.prior_covariance[NUISANCES:, NUISANCES:])
        self.learned[: len(root)] = root.T @ self.learned[: len(root)]
        self.hidden.weight[:, 1:] = self.hidden.weight[:, 1:] @ root
        whiten = np.eye(self.size)
        whiten[NUISANCES:, NUISANCES:] = np.linalg.inv(root)
        self.prior_covariance[:] = whiten @ self.prior_covariance @ whiten.T
        self.changed()
