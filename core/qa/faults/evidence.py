"""A batch as the checks see it."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from fiberscope.qa.faults.binning import Binned, banded, bin_arm, in_range
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.model import GALAXY, MAX_REDSHIFT, QSO, Models, fit_models
from fiberscope.qa.faults.peaks import Peaks, find_peaks, on_lines
from fiberscope.qa.faults.pixel_loops import BLOCK, TINY
from fiberscope.qa.faults.scatter import Peers, nearest_in_class, nearest_in_rank
from fiberscope.spectra import CLASSES, Spectra


class Bins(NamedTuple):
    """All arms in n bins even in log wavelength. Those with a narrow peak have no weight."""

    wave: np.ndarray  # (n,)
    flux: np.ndarray  # (N, n), as are the rest
    weight: np.ndarray
    noise: np.ndarray  # of a pixel

    def holding(self, wave: np.ndarray) -> np.ndarray:
        """The bins that hold `wave`."""
        place = np.rint(np.log(wave / self.wave[0]) / CONSTANTS.bin_width)
        return place.astype(int).clip(0, len(self.wave) - 1)


class Evidence:
    """What is costly is worked out once, when a check first asks for it.

    Attributes:
        spectra, unit: The batch, and (N,) what each flux was divided by: see `in_range`.
        arms: By name, bluest first; an arm with no good pixel, or of very few, is left out.
        kind: (N,) the catalogue's class as an index of `CLASSES`; -1 if it gives none.
        z: (N,) the catalogue's redshift; 0 where `kind` is -1.
        petal, fiber: (N,) NaN where they are not known.
    """

    def __init__(self, spectra: Spectra) -> None:
        self.count, self.instrument = len(spectra), spectra.instrument
        self.spectra, self.unit = in_range(spectra)
        self.arms: dict[str, Binned] = {
            name: bin_arm(arm)
            for name, arm in self.spectra.arms.items()
            if len(arm.wave) >= 4 * BLOCK and arm.usable().any()
        }
        z, petal, self.fiber = (_numbers(spectra, name) for name in ("Z", "PETAL", "FIBER"))
        self.petal = petal
        kind = np.full(self.count, -1)
        if "SPECTYPE" in spectra.targets:
            classes = spectra.targets["SPECTYPE"].to_numpy(object, na_value=None)
            kind = np.select([classes == name for name in CLASSES], range(len(CLASSES)), -1)
        # A redshift with no class comes from a catalogue of quasars, if no galaxy could have it.
        kind[(kind < 0) & (z > MAX_REDSHIFT[GALAXY])] = QSO
        self.kind = np.where((z > -0.01) & (z <= np.take(MAX_REDSHIFT, kind)), kind, -1)
        self.z = np.where(self.kind >= 0, z, 0)
        # Peers come from other petals if there are any, so that a bad one is not its own norm.
        several = len(np.unique(petal[petal >= 0])) > 2
        self._group = np.where(several & (petal >= 0), petal, -1 - np.arange(self.count))

    def worded(self, row: int, flux: float) -> str:
        """A flux of one spectrum, in the unit that it came in."""
        return f"{flux:.2f}" if self.unit[row] == 1 else f"{flux * self.unit[row]:.3g}"

    @cached_property
    def snr(self) -> np.ndarray:
        """(N,) a pixel's signal-to-noise ratio, as a median over blocks; 0 with no good pixel."""
        flux = np.hstack([arm.flux for arm in self.arms.values()])
        weight = np.hstack([arm.weight for arm in self.arms.values()])
        ratio = np.sort(np.where(weight > 0, flux * np.sqrt(weight / BLOCK), np.inf), axis=1)
        good = np.count_nonzero(weight, axis=1)
        return np.where(good > 0, ratio[np.arange(self.count), good // 2], 0)

    @cached_property
    def noise(self) -> dict[str, np.ndarray]:
        """By arm, (N, B) a pixel's noise, by the best block nearby: a gap does not raise it."""
        return {
            name: np.sqrt(BLOCK / (maximum_filter1d(arm.weight, 3, axis=1) + TINY))
            for name, arm in self.arms.items()
        }

    @cached_property
    def levels(self) -> dict[str, np.ndarray]:
        """By arm, (N, B) `level_of` each block."""
        return {name: level_of(arm.continuum, self.noise[name]) for name, arm in self.arms.items()}

    def artefacts(self, wave: np.ndarray) -> np.ndarray:
        """(A, n) the size of each offset that this instrument is known to leave, at `wave` (n,)."""
        offsets = [
            each.offset / (1 + ((wave - each.centre) / each.half_width) ** 4)
            for each in self.instrument.artefacts
        ]
        return np.array(offsets, "f4").reshape(-1, len(wave))

    @cached_property
    def as_bright(self) -> Peers:
        """Those of the nearest S/N, of any class: they show what the reduction leaves."""
        nearest = nearest_in_rank(self.snr, 3 * CONSTANTS.peers)
        return Peers(nearest, self._group, CONSTANTS.reduction_quantile, CONSTANTS.most_share)

    @cached_property
    def alike(self) -> Peers:
        """Those of the nearest class, redshift, S/N and shape: they show what nature does."""
        models = self.models
        # A tenth in 1 + z, or a factor of 1.6 in S/N, is as far as 1σ in a factor's amplitude.
        traits = np.c_[10 * np.log1p(models.z), 2 * np.arcsinh(self.snr), np.arcsinh(models.shape)]
        nearest = nearest_in_class(traits, models.kind, CONSTANTS.peers)
        return Peers(nearest, self._group, CONSTANTS.nature_quantile, np.inf)

    @cached_property
    def peaks(self) -> Peaks:
        """`find_peaks` of each `arm`, and whether each is `expected` at the catalogue's z."""
        parts = [find_peaks(arm) for arm in self.arms.values()]
        arms = np.repeat(list(self.arms), [len(part["row"]) for part in parts])
        peaks = Peaks.joined(parts).assign(arm=arms)
        rows = peaks["row"]
        return peaks.assign(expected=on_lines(peaks, self.kind[rows], self.z[rows]))

    @cached_property
    def has_lines(self) -> np.ndarray:
        """(N,) whether a clear line bears out the catalogue's redshift."""
        clear = self.peaks["expected"] & (self.peaks["snr"] > CONSTANTS.peak + 1)
        return np.bincount(self.peaks["row"], clear, self.count) > 0

    def touched(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows (P, 1) of an arm's peaks, and pixels (P, 5) from end to end of each."""
        own = self.peaks["arm"] == name
        row, pixel, box = (self.peaks[each][own, None] for each in ("row", "pixel", "box"))
        pixels = pixel + (box + 2) * np.arange(-2, 3) // 2
        return row, pixels.clip(0, len(self.arms[name].arm.wave) - 1)

    @cached_property
    def smooth(self) -> dict[str, np.ndarray]:
        """By arm, (N, B) the blocks that no narrow peak touches."""
        smooth = {name: np.ones(arm.flux.shape, bool) for name, arm in self.arms.items()}
        for name, blocks in smooth.items():
            rows, pixels = self.touched(name)
            blocks[rows, pixels // BLOCK] = False
        return smooth

    @cached_property
    def bins(self) -> Bins:
        ends = np.log([arm.cell_wave[[0, -1]] for arm in self.arms.values()]) / CONSTANTS.bin_width
        wave = np.exp(CONSTANTS.bin_width * np.arange(round(ends.min()), round(ends.max()) + 1))
        blocks = np.hstack([arm.block_wave for arm in self.arms.values()])
        noise = np.hstack(list(self.noise.values()))
        noise = noise.take(np.abs(blocks[:, None] - wave).argmin(axis=0), axis=1)
        bins = Bins(wave, np.zeros_like(noise), np.zeros_like(noise), noise)
        for arm in self.arms.values():
            inside = (bins.holding(arm.cell_wave)[:, None] == np.arange(len(wave))).astype("f4")
            bins.flux[:] += banded(arm.cell_sum, inside)
            bins.weight[:] += banded(arm.cell_weight, inside)
        bins.flux[:] /= bins.weight + TINY
        for name, arm in self.arms.items():
            rows, pixels = self.touched(name)
            bins.weight[rows, bins.holding(arm.arm.wave[pixels])] = 0
        bins.flux[bins.weight == 0] = 0
        return bins

    @cached_property
    def models(self) -> Models:
        return fit_models(*self.bins[:3], self.kind, self.z, self.has_lines)

    @cached_property
    def refitted(self) -> np.ndarray:
        """(N,) whether the model has another class or redshift than the catalogue."""
        moved = np.abs(np.log1p(self.z) / CONSTANTS.bin_width - self.models.shift) > 2
        return moved | (self.models.kind != self.kind)

    def confirmed(self, rows: np.ndarray) -> np.ndarray:
        """(P,) whether lines, or else the continuum, bear out the catalogue's redshift.

        The continuum does if the model fits decisively better with its features than smoothed.
        """
        bins, models = self.bins, self.models
        model, weight = models.flux[rows], bins.weight[rows]
        weight = weight / (1 + weight * (CONSTANTS.fidelity * models.level[rows, None]) ** 2)
        both = np.array([model, (bins.flux[rows] - model) * (weight > 0)])
        features, residual = both - uniform_filter1d(both, 41)
        gain = np.einsum("ij,ij,ij->i", weight, features, features + 2 * residual)
        seen = gain > CONSTANTS.decisive + 3 * models.misfit[rows].clip(0)
        return self.has_lines[rows] | (seen & ~self.refitted[rows])


def _numbers(spectra: Spectra, name: str) -> np.ndarray:
    """(N,) a column of the targets; NaN where there is none."""
    if name not in spectra.targets:
        return np.full(len(spectra), np.nan)
    return spectra.targets[name].to_numpy("f8", na_value=np.nan)


def level_of(flux: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """What a healthy departure is a share of: the flux, or if that is faint, a pixel's noise."""
    return np.sqrt(flux**2 + (CONSTANTS.noise_level * noise) ** 2)


def windows(wave: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Windows of 2, 4, 8... of the blocks centred at `wave` (B,), which overlap by half.

    Returns:
        Their limits (W, 2) in Å, and the matrix (B, W) that sums blocks over them.
    """
    (first, last, inside), half = _windows(len(wave)), np.gradient(wave) / 2
    return np.column_stack([(wave - half)[first], (wave + half)[last]]), inside


@cache
def _windows(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, last = np.transpose(
        [
            (start, min(start + 2 * stride, count) - 1)
            for stride in (2**level for level in range((count - 1).bit_length()))
            for start in range(0, count - stride, stride)
        ]
    )
    inside = (np.arange(count)[:, None] >= first) & (np.arange(count)[:, None] <= last)
    return first, last, inside.astype("f4")
