"""The Lyα forest: transmitted flux, its mean and its fluctuations."""

from typing import NamedTuple

import numpy as np

from fiberscope.spectra import Arm
from fiberscope.transitions import LYA

REGIONS = {"A": (1040.0, 1205.0), "B": (920.0, 1020.0)}  # rest Å
GRID_STEP = 0.8
GRID = 3600 + GRID_STEP * np.arange(2716)  # observed Å, as DESI's deltas have it
_TYPICAL_VARIANCE = 0.06  # of transmission; keeps a bright quasar from outweighing all the rest
_LEVEL_SCATTER = 0.08  # of a whole forest's mean transmission, the continuum's error included
_STACK_ERROR = 0.1  # a pixel of the stack that is known better than this is used as it is


def usual_depth(wave: np.ndarray, line: float) -> np.ndarray:
    """The forest's mean optical depth in Lyα or Lyβ at observed `wave` (Kamble et al. 2020)."""
    return 0.00554 * (wave / line) ** 3.182 * (1 if line == LYA else 1 / 3)


class Forests(NamedTuple):
    """Flux over continuum, its inverse variance (0 outside a forest) and the continuum: (N, n)."""

    transmission: np.ndarray
    ivar: np.ndarray
    continuum: np.ndarray

    @classmethod
    def of(cls, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray) -> "Forests":
        usable = (ivar > 0) & (continuum > 0)
        level = np.where(usable, continuum, np.float32(1))
        return cls(flux / level, ivar * usable * level**2, level)

    def take(self, rows: np.ndarray) -> "Forests":
        return Forests(*(part[rows] for part in self))

    def weights(self, variance: float | np.ndarray = _TYPICAL_VARIANCE) -> np.ndarray:
        """Inverse of the noise's variance plus the forest's own."""
        return self.ivar / (1 + self.ivar * variance)

    def mean(self) -> np.ndarray:
        """Each quasar's mean transmission, (N,); NaN with no forest pixel."""
        weights = self.weights()
        with np.errstate(invalid="ignore"):
            return np.einsum("ij,ij->i", weights, self.transmission) / weights.sum(axis=1)

    def levels(self) -> np.ndarray:
        """(N, 3) each forest's middle pixel, `mean`, and that mean's error."""
        weights = self.weights()
        total = weights.sum(axis=1)
        middle = weights @ np.arange(weights.shape[1]) / total
        return np.column_stack([middle, self.mean(), total**-0.5])

    def on_grid(self, wave: np.ndarray) -> "Forests":
        """From `wave` to `GRID`, each pixel going to the nearest, so that noise stays white."""
        nearest = np.rint((wave[: self.ivar.shape[1]] - GRID[0]) / GRID_STEP).astype(int)
        inside = np.flatnonzero((nearest >= 0) & (nearest < len(GRID)))
        pixels, starts = np.unique(nearest[inside], return_index=True)
        sums = np.zeros((3, len(self.ivar), len(GRID)), "f4")
        parts = self.ivar * self.transmission, self.ivar, self.ivar * self.continuum
        for total, part in zip(sums, parts, strict=True):
            if len(inside):
                total[:, pixels] = np.add.reduceat(part[:, inside], starts, axis=1)
        ivar = np.where(sums[1] > 0, sums[1], np.inf)
        return Forests(sums[0] / ivar, sums[1], sums[2] / ivar)


def cut_forests(arm: Arm, continuum: np.ndarray, z: np.ndarray, region: str = "A") -> Forests:
    """One region of each quasar, on `arm.wave` up to the reddest forest's end."""
    low, high = (np.searchsorted(arm.wave, edge * (1 + z))[:, None] for edge in REGIONS[region])
    pixel = np.arange(high.max(initial=0))
    blue = np.s_[:, : len(pixel)]
    inside = (pixel >= low) & (pixel < high)
    return Forests.of(arm.flux[blue], arm.ivar[blue] * inside, continuum[blue])


def mean_transmission(arm: Arm, continuum: np.ndarray, z: np.ndarray) -> np.ndarray:
    """(N,) `Forests.mean` of region A, for which only that region's pixels are touched."""
    low, high = (np.searchsorted(arm.wave, edge * (1 + z)) for edge in REGIONS["A"])
    pixel = low[:, None] + np.arange((high - low).max(initial=0))
    at = np.minimum(pixel, len(arm.wave) - 1) + len(arm.wave) * np.arange(len(z))[:, None]
    flux, ivar, level = (each.take(at) for each in (arm.flux, arm.ivar, continuum))
    return Forests.of(flux, ivar * (pixel < high[:, None]), level).mean()


def implausible(levels: np.ndarray) -> np.ndarray:
    """(N,) which `Forests.levels` lie over 4σ from those of the forests at like wavelengths."""
    from scipy.ndimage import median_filter

    order = np.argsort(levels[:, 0])
    usual = np.empty(len(levels))
    usual[order] = median_filter(levels[order, 1], min(len(levels) | 1, 101), mode="mirror")
    return np.abs(levels[:, 1] - usual.clip(0.15, 1)) > 4 * np.hypot(levels[:, 2], _LEVEL_SCATTER)


class ForestStack:
    """The mean and variance of transmission along `GRID`, measured from the forests added."""

    def __init__(self) -> None:
        self._sums = np.zeros((5, len(GRID)))

    def add(self, forests: Forests) -> None:
        weights, flux = forests.weights(), forests.transmission
        noise = np.divide(1, forests.ivar, out=np.zeros_like(flux), where=weights > 0)
        squares = weights**2  # the right weights for a variance
        terms = weights, weights * flux, squares, squares * flux, squares * (flux**2 - noise)
        self._sums += [term.sum(axis=0, dtype="f8") for term in terms]

    def mean(self) -> np.ndarray:
        """Pixel by pixel, so that it takes out what all spectra share, such as Galactic Ca II.

        Where forests are so few that this would take out their own structure, it is a parabola.
        """
        weight, total = self._sums[:2]
        smooth = _smooth(total, weight)
        share = 1 - 1 / (1 + (weight * _STACK_ERROR**2) ** 2)
        return (smooth + share * (total / weight.clip(1e-30) - smooth)).clip(0.05)

    def variance(self) -> np.ndarray:
        """Of the forest itself, the noise's taken off."""
        mean, (weight, first, second) = self.mean(), self._sums[2:]
        return _smooth(second - 2 * mean * first + mean**2 * weight, weight).clip(0.005)


def _smooth(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A parabola through `total / weight`: stiff, so that it absorbs no real structure."""
    seen = weight > 0
    wave, values = GRID[seen], total[seen] / weight[seen]
    curve = np.polynomial.Polynomial.fit(wave, values, 2, w=np.sqrt(weight[seen]))
    return curve(GRID.clip(wave[0], wave[-1]))
