"""What a check is given, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from fiberscope.qa.faults import features
from fiberscope.qa.faults.cells import BLOCK, Binned, bin_arm
from fiberscope.qa.faults.population import Fit, fit_population
from fiberscope.spectra import Spectra

# Scales the significance of a check that real, healthy spectra trip more often than noise would.
HEAVY_TAILS = 0.83
_MIN_CALIBRATORS = 100


class Description(NamedTuple):
    """What is wrong with one spectrum: where (observed Å), and a sentence that says how."""

    wave_min: float
    wave_max: float
    reason: str


@dataclass(frozen=True)
class CheckResult:
    """One check's result for one kind of fault.

    Attributes:
        kind: The fault's name, as it goes into KIND.
        significance: (N,) in standard deviations of what healthy spectra show.
        describe: Describes the fault in the spectrum at a position. It is called only for the few
            that stand out, so it need not be fast.
    """

    kind: str
    significance: np.ndarray
    describe: Callable[[int], Description]


class Evidence:
    """A batch as the checks see it. What is costly is worked out once, when first asked for.

    Attributes:
        arms: By name, bluest first; an arm with no good pixel is left out.
        kind: (N,) the catalogue's class as an index of `features.CLASSES`; -1 if it gives none.
        z: (N,) the catalogue's redshift; 0 where `kind` is -1.
    """

    def __init__(self, spectra: Spectra) -> None:
        self.count = len(spectra)
        self.arms: dict[str, Binned] = {
            name: bin_arm(arm)
            for name, arm in spectra.arms.items()
            if len(arm.wave) >= 4 * BLOCK and any(row.any() for row in arm.ivar)
        }
        targets = spectra.targets.reindex(columns=["Z", "SPECTYPE"])
        z = targets["Z"].to_numpy("f8", na_value=np.nan)
        kind = pd.Index(features.CLASSES).get_indexer(targets["SPECTYPE"].astype(object))
        # A redshift with no class comes from a catalogue of quasars, if no galaxy could have it.
        kind[(kind < 0) & (z > features.MAX_REDSHIFT[features.GALAXY])] = features.QSO
        possible = (z > -0.01) & (z <= np.take(features.MAX_REDSHIFT, kind))
        self.kind = np.where(possible, kind, -1)
        self.z = np.where(self.kind >= 0, z, 0)

    @cached_property
    def peaks(self) -> pd.DataFrame:
        """The narrow peaks of all arms, with the arm's name in `arm`."""
        tables = [arm.peaks.assign(arm=name) for name, arm in self.arms.items()]
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def line_support(self) -> np.ndarray:
        """(N,) the significance of the strongest leading line at the catalogue's redshift."""
        peaks = self.peaks[self.peaks["height"] > 0]
        rows = peaks["row"].to_numpy()
        rest = peaks["wave"].to_numpy() / (1 + self.z[rows])
        galaxy = features.velocity_to(rest, features.LEADING_LINES) < 200
        star = features.velocity_to(rest, features.BALMER[:2]) < 300
        matched = np.choose(self.kind[rows] + 1, [False, galaxy, False, star])
        support = np.zeros(self.count)
        np.maximum.at(support, rows[matched], peaks["snr"].to_numpy()[matched])
        return support

    @cached_property
    def stray_peaks(self) -> pd.DataFrame:
        """The clear peaks that are no narrow line at the catalogue's redshift."""
        peaks = self.peaks[self.peaks["snr"] > 5]
        rows = peaks["row"].to_numpy()
        rest = peaks["wave"].to_numpy() / (1 + self.z[rows])
        by_class = [
            features.at_galaxy_line(peaks, self.z[rows], self.line_support[rows]),
            # A quasar's redshift comes from its broad lines, and its narrow ones lie some way off.
            features.velocity_to(rest, features.STRONG_LINES) < 700,
            features.velocity_to(rest, features.STELLAR_EMISSION) < 400,
        ]
        expected = np.select([self.kind[rows] == index for index in range(3)], by_class, False)
        return peaks[~expected | (peaks["height"] < 0)]

    @cached_property
    def fit(self) -> Fit:
        """Each spectrum's model, learned from the batch."""
        sure = self.line_support > 6
        return fit_population(list(self.arms.values()), self.kind, self.z, sure)

    @cached_property
    def confirmed(self) -> np.ndarray:
        """(N,) whether lines or the continuum's features bear out the catalogue's redshift."""
        fit = self.fit
        smooth = uniform_filter1d(fit.model, 41, axis=1)
        shape, data = fit.model - smooth, fit.flux - uniform_filter1d(fit.flux, 41, axis=1)
        weight = shape * fit.weight / (1 + fit.weight * (0.03 * fit.level[:, None]) ** 2)
        expected = np.einsum("ij,ij->i", weight, shape) + 1e-9
        found = np.einsum("ij,ij->i", weight, data)
        continuum = ~self.guessed & (found > 5 * np.sqrt(expected)) & (found > 0.6 * expected)
        continuum &= fit.misfit < 3 * found / np.sqrt(expected)
        return (self.line_support > 5) | continuum

    @cached_property
    def guessed(self) -> np.ndarray:
        """(N,) whether the model has another class or redshift than the catalogue."""
        return (self.fit.kind != self.kind) | (np.abs(self.fit.z - self.z) > 0.01)

    @cached_property
    def roughest_class(self) -> np.ndarray:
        """(N,) the class whose variety to allow for: a star's, the greatest, if in any doubt."""
        doubtful = self.fit.class_in_doubt | (~self.confirmed & (self.snr > 4))
        return np.where(doubtful, features.STAR, self.fit.kind)

    @cached_property
    def ill_modelled(self) -> np.ndarray:
        """(N,) whether the model may be of another kind of object, and so wrong all along."""
        fit = self.fit
        rare = (fit.rarity > 4) & (self.snr > 4) | (fit.kind == features.STAR) & (fit.misfit > 40)
        return self.guessed | rare | (self.roughest_class != fit.kind)

    @cached_property
    def residuals(self) -> dict[str, np.ndarray]:
        """By arm, the cells less the model (N, C); the cells themselves where there is none."""
        return {name: self.fit.residual(arm) for name, arm in self.arms.items()}

    @cached_property
    def snr(self) -> np.ndarray:
        """(N,) a pixel's signal-to-noise ratio, as a median over blocks; 0 with no good pixel."""
        flux = np.hstack([arm.block_flux for arm in self.arms.values()])
        weight = np.hstack([arm.block_weight for arm in self.arms.values()])
        ratio = np.sort(np.where(weight > 0, flux * np.sqrt(weight / BLOCK), np.inf), axis=1)
        good = np.count_nonzero(weight, axis=1)
        return np.where(good > 0, ratio[np.arange(self.count), good // 2], 0)


def pedestal(wave: np.ndarray, pixel_noise: np.ndarray | float) -> np.ndarray:
    """The offset that sky subtraction leaves in a healthy spectrum: 1σ, in flux units.

    It grows toward the ultraviolet, where little light gets through, near 4400 Å, where DESI's
    collimators reflect poorly, and under a bright sky.
    """
    ultraviolet = 0.1 * np.exp(-(wave - 3600).clip(0) / 350)
    collimator = 0.08 / (1 + ((wave - 4410) / 90) ** 4)
    return np.sqrt((0.025 + ultraviolet + collimator) ** 2 + (0.04 * pixel_noise) ** 2)


def excess_scatter(value: np.ndarray, variance: np.ndarray, unit: np.ndarray, most: float) -> float:
    """How much healthy spectra scatter beyond `variance`, in multiples of `unit`, up to `most`.

    It goes by the median, and has a ceiling, so that a fault shared by a petal or by the whole
    batch is not taken for normal. All arguments are (N,); a small batch gives 0.
    """
    usable = np.isfinite(variance) & (unit > 0)
    if np.count_nonzero(usable) < _MIN_CALIBRATORS:
        return 0.0
    needed = ((value[usable] / 0.6745) ** 2 - variance[usable]) / unit[usable] ** 2
    return float(np.sqrt(np.clip(np.median(needed), 0, most**2)))


class Strongest:
    """The most significant of many tests of each spectrum, with that test's range and size."""

    def __init__(self, count: int) -> None:
        self.significance, self.size = np.zeros((2, count))
        self.limits = np.zeros((count, 2))

    def offer(self, significance: np.ndarray, size: np.ndarray, limits: np.ndarray) -> None:
        """Consider T more tests: `significance` and `size` (N, T), `limits` (T, 2) in Å."""
        best = significance.argmax(axis=1)
        rows = np.flatnonzero(significance[np.arange(len(best)), best] > self.significance)
        self.significance[rows] = significance[rows, best[rows]]
        self.size[rows], self.limits[rows] = size[rows, best[rows]], limits[best[rows]]

    def result(self, kind: str, reason: str, trials: float = 1) -> CheckResult:
        """`reason` may use {size}, {low} and {high}; `trials` counts the independent tests."""

        def describe(row: int) -> Description:
            low, high = self.limits[row]
            return Description(low, high, reason.format(size=self.size[row], low=low, high=high))

        return CheckResult(kind, after_trials(self.significance, trials), describe)


def after_trials(significance: np.ndarray, trials: float) -> np.ndarray:
    """The significance of one test that is as unlikely as this best of `trials`."""
    return np.sqrt(np.maximum(np.maximum(significance, 0) ** 2 - 2 * np.log(trials), 0))
