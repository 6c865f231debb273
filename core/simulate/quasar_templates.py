"""Published composites and principal components, which lend mock quasars nature's detail."""

from dataclasses import dataclass
from pathlib import Path

import fitsio
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.simulate.quasar_emission import REST, emission_lines

_FILES = ("rrtemplate-QSO-HIZ-v1.1.fits", "Selsing2015.dat", "suzuki2005_tab3.txt")


def _window(low: float, high: float, edge: float) -> np.ndarray:
    """1 between `low` and `high`, falling to 0 over the `edge` Å inside each end."""
    return np.interp(REST, [low, low + edge, high - edge, high], [0, 1, 1, 0])


def _detail(log_ratio: np.ndarray, low: float, high: float) -> np.ndarray:
    """A log ratio between two wavelengths without its slope, which the disk draws by itself."""
    inside = (low < REST) & (high > REST)
    slope = np.polyval(np.polyfit(np.log(REST[inside]), log_ratio[inside], 1), np.log(REST))
    return (log_ratio - slope) * _window(low, high, 25)


@dataclass(frozen=True)
class Templates:
    """Shapes on `REST`.

    Attributes:
        composites: (2, n) log of redrock's and Selsing's composites over our nearest quasar.
        variations: (3, n) redrock's further components over its first, each of unit rms.
        hubble: (11, n) Suzuki's mean continuum, then its components scaled to their spread.
    """

    composites: np.ndarray
    variations: np.ndarray
    hubble: np.ndarray

    @classmethod
    def read(cls, folder: PathLike) -> "Templates":
        """From a folder that holds the three published files, at any depth."""
        paths = [next(Path(folder).rglob(name), None) for name in _FILES]
        if missing := [name for name, path in zip(_FILES, paths, strict=True) if path is None]:
            raise InputError(f"{folder} lacks the quasar templates {', '.join(missing)}")
        basis, header = fitsio.read(str(paths[0]), header=True)
        basis_wave = 10 ** (header["CRVAL1"] + header["CDELT1"] * np.arange(basis.shape[1]))
        redrock = np.array([np.interp(REST, basis_wave, vector) for vector in basis])
        redrock = gaussian_filter1d(redrock, 2)
        selsing = np.interp(REST, *np.loadtxt(str(paths[1]), usecols=(0, 1)).T)
        selsing = gaussian_filter1d(median_filter(selsing, 11), 2)  # it has narrow absorbers
        table = np.loadtxt(str(paths[2]), skiprows=23)
        spread = np.sqrt(np.linalg.lstsq(table[:, 3:] ** 2, table[:, 2] ** 2)[0])
        hubble = [table[:, 1], *(table[:, 3:] * spread).T]

        # Both composites carry the forest's imprint, so only their red side is used.
        rng = np.random.default_rng(0)
        ours = np.array([_detail(np.log1p(emission_lines(rng)), 1225, 3400) for _ in range(300)])
        observed = np.maximum([redrock[0], selsing], 1e-6)
        composites = np.array([_detail(np.log(each), 1225, 3400) for each in observed])
        composites -= ours.mean(axis=0)
        # The composites are of luminous quasars, whose lines are weak. Keep only what our own
        # main axes cannot make, or a quasar that is weak-lined already would get hollow lines.
        axes = np.linalg.svd(ours - ours.mean(axis=0), full_matrices=False)[2][:4]
        composites -= composites @ axes.T @ axes
        variations = np.array([_detail(each / observed[0], 1225, 3400) for each in redrock[1:]])
        variations /= variations[:, (REST > 1250) & (REST < 2000)].std(axis=1, keepdims=True)
        hubble = [np.interp(REST, table[:, 0], each) for each in hubble]
        return cls(composites, variations, np.array(hubble))

    def vary(self, flux: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One quasar on `REST`, drawn towards the published shapes by a random amount."""
        share = rng.beta(2, 1)
        log_factor = rng.uniform(0.6, 1.1) * np.array([share, 1 - share]) @ self.composites
        flux = flux * np.exp(log_factor + rng.normal(0, 0.02, 3) @ self.variations)
        if rng.random() < 0.25:
            seen = self.hubble[0] + rng.normal(0, 0.8, 10) @ self.hubble[1:]
            ratio = np.log(np.maximum(seen, 0.3) / flux)
            anchors = [ratio[np.abs(REST - centre) < 10].mean() for centre in (1280, 1460)]
            ratio -= np.interp(REST, [1280, 1460], anchors)
            flux *= np.exp(rng.uniform(0.3, 1) * ratio * _window(1020, 1600, 20))
        return flux
