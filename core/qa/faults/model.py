"""What each spectrum should look like, to judge by the batch's other spectra of its class.

Bins are even in log wavelength, so a shift by a whole number of them takes a spectrum to its rest
frame. There a few factors are learned for each class. A fault stays put in the observed frame, so
it is scattered in the rest frame and is not learned with them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.factors import best_shifts, fit_extra, fit_factors, learn_factors
from fiberscope.qa.faults.lines import LYMAN_ALPHA
from fiberscope.spectra import CLASSES

GALAXY, QSO, STAR = range(3)
MAX_REDSHIFT = (1.8, 7.0, 0.01)


@dataclass
class Models:
    """The models of N spectra in n bins.

    Attributes:
        flux: (N, n); zero for a spectrum that has none.
        level: (N,) a typical flux. A model errs by a share of this, even where it is faint.
        kind: (N,) the model's index in `CLASSES`, or -1 for none.
        shift: (N,) the model's redshift, in bins: the catalogue's, unless another fits far better.
        misfit: (N,) χ² above its expectation, in standard deviations; NaN with no model.
        shape: (N, K) the factors' amplitudes, each of unit variance in its class.
        classes: The factors of each class that has them, by its index.
    """

    flux: np.ndarray
    level: np.ndarray
    kind: np.ndarray
    shift: np.ndarray
    misfit: np.ndarray
    shape: np.ndarray
    classes: dict[int, "Factors"]

    def beside(
        self, rows: np.ndarray, flux: np.ndarray, weight: np.ndarray, faults: np.ndarray
    ) -> tuple["Models", np.ndarray]:
        """Fit some spectra (P, n) again, each as a model plus a multiple of its `faults` (P, n).

        Returns:
            Their models, and the faults as fitted (P, n).
        """
        flux, weight, level = _to_unit_level(flux, weight)
        copies = (each[rows] for each in (self.kind, self.shift, self.misfit, self.shape))
        part = Models(np.zeros_like(flux), level, *copies, classes={})  # type: ignore[misc]
        faults = faults.copy()
        for index, factors in self.classes.items():
            own = part.kind == index
            offsets = factors.top - part.shift[own]
            data, trust = _place(flux[own], weight[own], offsets, factors.forest)
            extra = _place(faults[own], weight[own], offsets, factors.forest)[0]
            faults[own] *= fit_extra(data, trust, factors.basis, extra)[:, None]
            cleaned = flux[own] - faults[own]
            model, part.misfit[own], shape = factors.fit(cleaned, weight[own], part.shift[own])
            part.flux[own], part.shape[own, : shape.shape[1]] = model * level[own, None], shape
        return part, faults * level[:, None]

    def uncertainty(self, rows: np.ndarray) -> np.ndarray:
        """(P, n) how many times its usual error each model has, where few spectra shaped it."""
        found = np.ones((len(rows), self.flux.shape[1]), "f4")
        for index, factors in self.classes.items():
            own, by_bin = self.kind[rows] == index, np.hypot(1, CONSTANTS.factors / factors.seen)
            offsets = factors.top - self.shift[rows[own]]
            found[own] = sliding_window_view(by_bin, found.shape[1])[offsets]
        return found

    @property
    def rarity(self) -> np.ndarray:
        """(N,) the distance from the middle of the class, in standard deviations."""
        return np.linalg.norm(self.shape, axis=1)

    @property
    def error(self) -> np.ndarray:
        """(N,) the least share of the level by which each model errs, to judge by its misfit."""
        excess = np.nan_to_num(self.misfit).clip(0) * np.sqrt(2 / self.flux.shape[1])
        return CONSTANTS.fidelity * np.sqrt(excess)

    @property
    def z(self) -> np.ndarray:
        return np.expm1(self.shift * CONSTANTS.bin_width)


class Factors(NamedTuple):
    """One class's factors (K, M) over rest-frame bins, which begin where a shift of `top` does."""

    basis: np.ndarray
    top: int
    forest: np.ndarray  # (M,) the variance that a quasar's forest adds
    seen: np.ndarray  # (M,) how many spectra it was learned from, and at least 1

    @classmethod
    def learn(
        cls, wave: np.ndarray, flux: np.ndarray, weight: np.ndarray, shift: np.ndarray, kind: int
    ) -> "Factors":
        """From spectra (N, n) of unit level, at observed `wave` (n,) and redshifts `shift` (N,)."""
        # The best-measured few at each redshift, which is all there are where they are scarce.
        order = np.lexsort((-weight.sum(axis=1), shift))
        rank = np.arange(len(order)) - np.searchsorted(shift[order], shift[order])
        top = shift.max()
        rest = wave[0] * np.exp(CONSTANTS.bin_width * np.arange(-top, len(wave) - shift.min()))
        rows = order[np.argsort(rank, kind="stable")[: CONSTANTS.training // len(rest)]]
        forest = (CONSTANTS.forest**2 * (rest < LYMAN_ALPHA) * (kind == QSO)).astype("f4")
        placed = _place(flux[rows], weight[rows], top - shift[rows], forest)
        count = min(len(flux) // 15, CONSTANTS.factors)
        seen = np.count_nonzero(placed[1], axis=0).clip(1).astype("f4")
        return cls(learn_factors(*placed, count), top, forest, seen)

    def fit(
        self, flux: np.ndarray, weight: np.ndarray, shift: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Models (N, n), misfits (N,) and amplitudes (N, K) of spectra of unit level."""
        offsets, length = self.top - shift, flux.shape[1]
        # What noise alone would add to χ², under weights that `fidelity` has lowered.
        lowered = weight * CONSTANTS.fidelity**2 * np.maximum(flux**2, 1)
        expected, bins = np.sum(np.sign(weight) - lowered, axis=1), np.count_nonzero(weight, axis=1)
        flux, weight = _place(flux, weight, offsets, self.forest)
        amplitudes = fit_factors(flux, weight, self.basis)
        flux -= (model := amplitudes @ self.basis)
        chi2 = np.einsum("ij,ij,ij->i", flux, flux, weight) + (amplitudes[:, 1:] ** 2).sum(axis=1)
        model = sliding_window_view(model, length, axis=1)[np.arange(len(flux)), offsets]
        return model, (chi2 - expected) / np.sqrt(2 * bins + 1), amplitudes[:, 1:]


def fit_models(
    wave: np.ndarray,
    flux: np.ndarray,
    weight: np.ndarray,
    kind: np.ndarray,
    z: np.ndarray,
    sure: np.ndarray,
) -> Models:
    """Model every spectrum whose class has enough members.

    Args:
        wave, flux, weight: (n,), (N, n) and (N, n) the bins.
        kind: (N,) the catalogue's class as an index of `CLASSES`, or -1.
        z: (N,) the catalogue's redshift.
        sure: (N,) whose redshift is beyond doubt, so that no other is to be tried.
    """
    flux, weight, level = _to_unit_level(flux, weight)
    count, shift = len(z), np.rint(np.log1p(z) / CONSTANTS.bin_width).astype(int)
    amplitudes = np.zeros((count, CONSTANTS.factors), "f4")
    misfit = np.full(count, np.nan)
    models = Models(np.zeros_like(flux), level, np.full(count, -1), shift, misfit, amplitudes, {})
    classes = models.classes

    def adopt(rows: np.ndarray, index: int, shifts: np.ndarray, bar: np.ndarray | float) -> None:
        """Fit `rows` with a class's factors; keep the fits whose misfit is under `bar`."""
        model, misfits, found = classes[index].fit(flux[rows], weight[rows], shifts)
        plausible = np.linalg.norm(found, axis=1) < CONSTANTS.rarest
        better = (misfits < bar) & (plausible | np.isinf(bar))
        rows = rows[better]
        models.flux[rows], models.kind[rows] = model[better] * level[rows, None], index
        misfit[rows], shift[rows], amplitudes[rows] = misfits[better], shifts[better], 0
        amplitudes[rows, : found.shape[1]] = found[better]

    for index in range(len(CLASSES)):
        rows = np.flatnonzero((kind == index) & weight.any(axis=1))
        if len(rows) >= CONSTANTS.fewest:
            classes[index] = Factors.learn(wave, flux[rows], weight[rows], shift[rows], index)
            adopt(rows, index, shift[rows], np.inf)

    # A wrong or missing redshift is no fault of the spectrum: the worst fits may try any other.
    doubt = np.where(kind < 0, np.inf, np.nan_to_num(misfit)) * ~sure
    rows = np.argsort(-doubt, kind="stable")[: int(CONSTANTS.refits * count) + CONSTANTS.peers]
    rows = rows[doubt[rows] > 1.5]
    bar = np.minimum(doubt[rows] / 2, doubt[rows] - 1.5)
    for index, factors in classes.items() if len(rows) else ():
        shifts = factors.top - best_shifts(flux[rows], weight[rows], factors.basis)
        adopt(rows, index, shifts, np.fmin(bar, misfit[rows]))
    return models


def _place(
    flux: np.ndarray, weight: np.ndarray, offsets: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Flux and weight (N, n) at their offsets in zeros (N, M), with `variance` (M,) added."""
    placed = np.zeros((2, len(flux), len(variance)), "f4")
    windows = sliding_window_view(placed, flux.shape[1], axis=2, writeable=True)
    for window, values in zip(windows, (flux, weight), strict=True):
        window[np.arange(len(flux)), offsets] = values
    if variance.any():
        placed[1] /= 1 + placed[1] * variance
    return placed[0], placed[1]


def _to_unit_level(
    flux: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flux and weight (N, n) in units of each spectrum's level (N,), and that level."""
    total = weight.sum(axis=1) + 1e-12
    noise = np.maximum(np.count_nonzero(weight, axis=1), 1).astype("f4") / total
    power = np.einsum("ij,ij,ij->i", flux, flux, weight) / total
    level = np.sqrt(np.maximum(power - noise, noise / 4))[:, None]
    flux, weight = flux / level, weight * level**2
    weight /= 1 + weight * CONSTANTS.fidelity**2 * np.maximum(flux**2, 1)
    return flux, weight, level[:, 0]
