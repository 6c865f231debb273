"""What each spectrum should look like, to judge by the batch's other spectra of its class.

Spectra are binned evenly in log wavelength, each with its bins placed so that a whole number of
them takes it to the rest frame. There a few factors are learned for each class. A fault stays put
in the observed frame, so it is scattered in the rest frame and is not learned with them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fiberscope.qa.faults import features
from fiberscope.qa.faults.cells import Binned
from fiberscope.qa.faults.factors import best_shifts, fit_factors, learn_factors
from fiberscope.qa.faults.kernels import kernel

STEP = 0.003  # of ln λ in a bin: 900 km/s
MIN_CLASS = 20  # spectra of a class needed to model it
_MAX_FACTORS = 6
_RAREST = (4.5, 4.5, 30)  # by class: rare stars are many, and worth learning
_EXTREME = 0.025  # of a class, at each end of its redshifts
_TRAINING_SIZE = 600  # spectra that a class is learned from
_FIDELITY = 0.04  # of a spectrum's level: no bin is taken to be more exact
_FOREST = 0.35  # of the level: the scatter of a bin in the Lyα forest
_PLAUSIBLE = 8  # the greatest rarity at which another redshift or class is believed
_SECOND_CHANCES = 0.04  # of the batch


@dataclass
class Fit:
    """N spectra and their models in n bins of log wavelength. Arrays are float32.

    Attributes:
        start: (N,) ln of the observed wavelength at the centre of a spectrum's first bin.
        flux, weight: (N, n) the data and their inverse variance.
        model: (N, n); zero for a spectrum that has none.
        level: (N,) a typical flux. A model errs by a share of this, even where it is faint.
        kind: (N,) the model's index in `features.CLASSES`, or -1 for none.
        z: (N,) the model's redshift, which is the catalogue's unless another fits far better.
        misfit: (N,) χ² above its expectation, in standard deviations.
        rarity: (N,) the length of the factors' amplitudes, each of unit variance.
        class_in_doubt: (N,) whether the catalogue gave no class, or another class fits clearly
            better, or few of the class have a more extreme redshift to teach the ends of the model.
        classes: The model of each class that has one, by its index.
    """

    start: np.ndarray
    flux: np.ndarray
    weight: np.ndarray
    model: np.ndarray
    level: np.ndarray
    kind: np.ndarray
    z: np.ndarray
    misfit: np.ndarray
    rarity: np.ndarray
    class_in_doubt: np.ndarray
    classes: dict[int, "ClassModel"] = field(default_factory=dict)

    def without(self, rows: np.ndarray, hidden: np.ndarray) -> "Fit":
        """Some spectra, each modelled again without the bins that are `hidden` (len(rows), n)."""
        arrays = {name: value[rows] for name, value in vars(self).items() if name != "classes"}
        part = replace(self, **arrays)
        flux, weight, level = _to_unit_level(part.flux, part.weight * ~hidden)
        for index, model in self.classes.items():
            own = part.kind == index
            part.model[own] = (
                model.fit(flux[own], weight[own], part.rest_bins()[own])[0] * level[own]
            )
        return part

    def residual(self, arm: Binned) -> np.ndarray:
        """(N, C) an arm's cells less the model."""
        return _less_model(arm.flux, np.log(arm.cell_wave) / STEP, self.start / STEP, self.model)

    def rest_bins(self) -> np.ndarray:
        """(N,) each spectrum's first bin, counted from a rest wavelength of 1 Å."""
        return np.rint((self.start - np.log1p(self.z)) / STEP).astype(int)


def fit_population(
    arms: Sequence[Binned], kind: np.ndarray, z: np.ndarray, sure: np.ndarray
) -> Fit:
    """Model every spectrum whose class has enough members.

    Args:
        arms: The batch.
        kind: (N,) the catalogue's class as an index of `features.CLASSES`, or -1.
        z: (N,) the catalogue's redshift; any number where `kind` is -1.
        sure: (N,) whose redshift is beyond doubt, so that no other is to be tried.
    """
    fit = _rebin(arms, z)
    flux, weight, level = _to_unit_level(fit.flux, fit.weight)
    first, models, fit.level = fit.rest_bins(), fit.classes, level[:, 0]

    def adopt(rows: np.ndarray, index: int, starts: np.ndarray, bar: np.ndarray | float) -> None:
        """Fit `rows` with a class's model; keep the fits whose misfit is under `bar`."""
        model, misfit, rarity = models[index].fit(flux[rows], weight[rows], starts)
        better = (misfit < bar) & ((rarity < _PLAUSIBLE) | np.isinf(bar))
        fit.class_in_doubt[rows] |= (kind[rows] != index) & (misfit < 0.8 * doubt[rows])
        rows = rows[better]
        fit.model[rows], fit.kind[rows] = model[better] * level[rows], index
        fit.misfit[rows], fit.rarity[rows] = misfit[better], rarity[better]
        fit.z[rows] = np.expm1(fit.start[rows] - starts[better] * STEP)

    doubt = np.zeros(len(z))
    for index in range(len(features.CLASSES)):
        rows = np.flatnonzero((kind == index) & weight.any(axis=1))
        if len(rows) >= MIN_CLASS:
            models[index] = ClassModel.learn(flux[rows], weight[rows], first[rows], index)
            adopt(rows, index, first[rows], np.inf)
            low, high = np.quantile(first[rows], [_EXTREME, 1 - _EXTREME])
            fit.class_in_doubt[rows] = (first[rows] < low) | (first[rows] > high)

    # A wrong or missing redshift is no fault of the spectrum: the worst fits may try any other.
    doubt[~sure] = np.where(kind < 0, np.inf, np.nan_to_num(fit.misfit))[~sure]
    rows = np.argsort(-doubt, kind="stable")[: int(_SECOND_CHANCES * len(z)) + 40]
    rows = rows[doubt[rows] > 1.5]
    bar = np.minimum(0.5 * doubt[rows], doubt[rows] - 1.5)
    for index, model in models.items() if len(rows) else ():
        starts = model.first + best_shifts(flux[rows], weight[rows], model.basis)
        adopt(rows, index, starts, np.fmin(bar, fit.misfit[rows]))
    return fit


@dataclass(frozen=True)
class ClassModel:
    """Factors (K, M) over rest-frame bins, of which the first is bin number `first`."""

    basis: np.ndarray
    first: int
    forest: np.ndarray  # (M,) the variance that a quasar's forest adds

    @classmethod
    def learn(
        cls, flux: np.ndarray, weight: np.ndarray, starts: np.ndarray, kind: int
    ) -> "ClassModel":
        """From spectra (N, n) of unit level whose first rest-frame bins are `starts` (N,)."""
        first, length = int(starts.min()), int(np.ptp(starts)) + flux.shape[1]
        # The best-measured few at each redshift, which is all there are where they are scarce.
        order = np.lexsort((-weight.sum(axis=1), starts))
        rank = np.arange(len(order)) - np.searchsorted(starts[order], starts[order])
        rows = order[np.argsort(rank, kind="stable")[:_TRAINING_SIZE]]
        rest = np.exp(STEP * (first + np.arange(length)))
        forest = (_FOREST**2 * (rest < features.LYMAN_ALPHA) * (kind == features.QSO)).astype("f4")
        placed = _place(flux[rows], weight[rows], starts[rows] - first, forest)
        return cls(
            learn_factors(placed[0], placed[1], min(len(flux) // 15, _MAX_FACTORS), _RAREST[kind]),
            first,
            forest,
        )

    def fit(
        self, flux: np.ndarray, weight: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Models (N, n), misfits (N,) and rarities (N,) of spectra that begin at `starts`."""
        offsets, length = starts - self.first, flux.shape[1]
        flux, weight = _place(flux, weight, offsets, self.forest)
        amplitudes, model = fit_factors(flux, weight, self.basis)
        bins = np.maximum(np.count_nonzero(weight, axis=1), 1)
        flux -= model
        chi2 = np.einsum("ij,ij,ij->i", flux, flux, weight)
        model = _windows(model, length)[np.arange(len(flux)), offsets]
        return model, (chi2 - bins) / np.sqrt(2 * bins), np.linalg.norm(amplitudes[:, 1:], axis=1)


def _windows(array: np.ndarray, length: int) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(array, length, axis=1, writeable=True)


def _place(
    flux: np.ndarray, weight: np.ndarray, offsets: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Flux and weight (N, n) at their offsets in zeros (2, N, M), with `variance` (M,) added."""
    placed = np.zeros((2, len(flux), len(variance)), "f4")
    for into, values in zip(placed, (flux, weight), strict=True):
        _windows(into, values.shape[1])[np.arange(len(values)), offsets] = values
    if variance.any():
        placed[1] /= 1 + placed[1] * variance
    return placed


def _to_unit_level(
    flux: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flux and weight (N, n) in units of each spectrum's level (N, 1), and that level."""
    total = weight.sum(axis=1) + 1e-12
    noise = np.maximum(np.count_nonzero(weight, axis=1), 1).astype("f4") / total
    power = np.einsum("ij,ij,ij->i", flux, flux, weight) / total
    level = np.sqrt(np.maximum(power - noise, noise / 4))[:, None]
    flux, weight = flux / level, weight * level**2
    return flux, weight / (1 + weight * _FIDELITY**2 * np.maximum(flux**2, 1)), level


def _rebin(arms: Sequence[Binned], z: np.ndarray) -> Fit:
    """The data in their bins, with no model yet."""
    low = min(np.log(arm.cell_wave[0]) for arm in arms)
    high = max(np.log(arm.cell_wave[-1]) for arm in arms)
    start = np.log1p(z) + STEP * np.rint((low - np.log1p(z)) / STEP)
    flux, weight, model = np.zeros((3, len(z), int((high - low) / STEP) + 3), "f4")
    for arm in arms:
        _accumulate(arm.flux, arm.weight, np.log(arm.cell_wave) / STEP, start / STEP, flux, weight)
    flux /= weight + 1e-20
    level, misfit, rarity = np.full((3, len(z)), np.nan, "f4")
    return Fit(
        start,
        flux,
        weight,
        model,
        level,
        np.full(len(z), -1),
        z.copy(),
        misfit,
        rarity,
        np.zeros(len(z), bool),
    )


@kernel
def _accumulate(
    flux: np.ndarray,
    weight: np.ndarray,
    position: np.ndarray,
    start: np.ndarray,
    total: np.ndarray,
    norm: np.ndarray,
) -> None:
    for row in range(len(flux)):
        for cell in range(len(position)):
            nearest = np.uint32(max(position[cell] - start[row] + 0.5, 0))
            total[row, nearest] += flux[row, cell] * weight[row, cell]
            norm[row, nearest] += weight[row, cell]


@kernel
def _less_model(
    flux: np.ndarray, position: np.ndarray, start: np.ndarray, model: np.ndarray
) -> np.ndarray:
    residual = np.empty_like(flux)
    for row in range(len(flux)):
        for cell in range(len(position)):
            place = max(position[cell] - start[row], 0)
            left = np.uint32(place)
            low, high = model[row, left], model[row, left + np.uint32(1)]
            residual[row, cell] = flux[row, cell] - low - np.float32(place - left) * (high - low)
    return residual
