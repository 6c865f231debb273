"""Published composites and principal components, which lend mock quasars nature's detail."""

from dataclasses import dataclass
from pathlib import Path

import fitsio
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter, zoom

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.simulate.quasar_emission import REST, emission_lines

_FILES = ("rrtemplate-QSO-HIZ-v1.1.fits", "Selsing2015.dat", "suzuki2005_tab3.txt")
_OPTIONAL = ("rrtemplate-QSO-LOZ-v1.1.fits", "paris2011_hand_fitted.npz")
_REDDEST = 7200.0


def _window(low: float, high: float, edge: float) -> np.ndarray:
    """1 between `low` and `high`, falling to 0 over the `edge` Å inside each end."""
    return np.interp(REST, [low, low + edge, high - edge, high], [0, 1, 1, 0])


def _detail(log_ratio: np.ndarray, low: float, high: float) -> np.ndarray:
    """A log ratio between two wavelengths without its slope, which the disk draws by itself."""
    inside = (low < REST) & (high > REST)
    slope = np.polyval(np.polyfit(np.log(REST[inside]), log_ratio[inside], 1), np.log(REST))
    return (log_ratio - slope) * _window(low, high, 25)


def _redrock(path: Path) -> np.ndarray:
    """(4, n) a redrock basis on `REST`."""
    basis, header = fitsio.read(str(path), header=True)
    wave = 10 ** (header["CRVAL1"] + header["CDELT1"] * np.arange(basis.shape[1]))
    return gaussian_filter1d([np.interp(REST, wave, vector) for vector in basis], 2)


def _variations(basis: np.ndarray, low: float, high: float) -> np.ndarray:
    """(3, n) a basis's further components over its first, each of unit rms."""
    shapes = np.array([_detail(each / basis[0].clip(1e-6), low, high) for each in basis[1:]])
    return shapes / shapes[:, (low < REST) & (high > REST)].std(axis=1, keepdims=True)


def _wiggles(speed: float, rng: np.random.Generator) -> np.ndarray:
    """A random curve on `REST` of unit rms, smooth over `speed` km/s."""
    knots = rng.standard_normal(int(len(REST) * 120 / speed))
    return 1.1 * zoom(knots, len(REST) / len(knots))


@dataclass(frozen=True)
class Templates:
    """Shapes on `REST`.

    Attributes:
        composites: (2, n) log of redrock's and Selsing's composites over our nearest quasar.
        variations: (k, n) redrock's further components over its first, each of unit rms.
        hubble: (11, n) Suzuki's mean continuum, then its components scaled to their spread.
        hand_fitted: (k, n) logs of real quasars' continua over 1020-1968 Å; there may be none.
    """

    composites: np.ndarray
    variations: np.ndarray
    hubble: np.ndarray
    hand_fitted: np.ndarray

    @classmethod
    def read(cls, folder: PathLike) -> "Templates":
        """From a folder that holds the three published files, and any optional, at any depth."""
        paths = [next(Path(folder).rglob(name), None) for name in _FILES]
        if missing := [name for name, path in zip(_FILES, paths, strict=True) if path is None]:
            raise InputError(f"{folder} lacks the quasar templates {', '.join(missing)}")
        low_z, by_hand = (next(Path(folder).rglob(name), None) for name in _OPTIONAL)
        redrock = _redrock(Path(str(paths[0])))
        variations = _variations(redrock, 1225, 3400)
        composite = redrock[0]
        if low_z:
            basis, join = _redrock(low_z), _window(3000, 9000, 400)
            variations = np.vstack([variations, _variations(basis, 2000, _REDDEST)])
            scale = np.median((composite / basis[0])[np.abs(REST - 3200) < 200])
            composite = composite + join * (scale * basis[0] - composite)
        reddest = _REDDEST if low_z else 3400
        selsing = np.interp(REST, *np.loadtxt(str(paths[1]), usecols=(0, 1)).T)
        selsing = gaussian_filter1d(median_filter(selsing, 11), 2)  # it has narrow absorbers
        table = np.loadtxt(str(paths[2]), skiprows=23)
        spread = np.sqrt(np.linalg.lstsq(table[:, 3:] ** 2, table[:, 2] ** 2)[0])
        hubble = [table[:, 1], *(table[:, 3:] * spread).T]

        # Both composites carry the forest's imprint, so only their red side is used.
        rng = np.random.default_rng(0)
        lines = np.log1p([emission_lines(rng) for _ in range(300)])
        ours = np.array([_detail(each, 1225, reddest) for each in lines])
        observed = np.log(np.maximum([composite, selsing], 1e-6))
        composites = np.array([_detail(each, 1225, reddest) for each in observed])
        composites -= ours.mean(axis=0)
        composites -= gaussian_filter1d(composites, 400) * _window(1225, reddest, 100)  # the disk's
        # The composites are of luminous quasars, whose lines are weak. Keep only what our own
        # main axes cannot make, or a quasar that is weak-lined already would get hollow lines.
        axes = np.linalg.svd(ours - ours.mean(axis=0), full_matrices=False)[2][:8]
        composites -= composites @ axes.T @ axes
        hubble = [np.interp(REST, table[:, 0], each) for each in hubble]
        fitted = np.zeros((0, len(REST)))
        if by_hand:
            with np.load(by_hand) as file:
                fitted = np.log([np.interp(REST, file["rest"], each) for each in file["continuum"]])
        return cls(composites, variations, np.array(hubble), fitted)

    def vary(self, flux: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One quasar on `REST`, drawn towards the published shapes by a random amount."""
        share = rng.beta(2, 1)
        log_factor = rng.uniform(0.6, 1.1) * np.array([share, 1 - share]) @ self.composites
        log_factor += rng.normal(0, 0.02, len(self.variations)) @ self.variations
        flux, source = flux * np.exp(log_factor), rng.random()
        if source > 0.6 and len(self.hand_fitted) > 1:
            flux *= np.exp(rng.uniform(0.7, 1) * self._towards_hand_fitted(np.log(flux), rng))
        elif source < 0.2:
            seen = self.hubble[0] + rng.normal(0, 0.8, 10) @ self.hubble[1:]
            ratio = np.log(np.maximum(seen, 0.3) / flux)
            anchors = [ratio[np.abs(REST - centre) < 10].mean() for centre in (1280, 1460)]
            ratio -= np.interp(REST, [1280, 1460], anchors)
            flux *= np.exp(rng.uniform(0.3, 1) * ratio * _window(1020, 1600, 20))
        # What no template has. Without it, a model would take the red side to fix the forest.
        wiggles = 0.007 * _wiggles(3000, rng) + 0.012 * _wiggles(15000, rng)
        return flux * np.exp(wiggles * np.interp(REST, [1180, 1260], [2, 1]))

    def _towards_hand_fitted(self, log_flux: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The log ratio to a draw from the Gaussian that has the real continua's moments."""
        mean, count = self.hand_fitted.mean(axis=0), len(self.hand_fitted)
        ratio = mean + rng.normal(0, (count - 1) ** -0.5, count) @ (self.hand_fitted - mean)
        ratio -= log_flux
        ends = [ratio[np.abs(REST - centre) < 25].mean() for centre in (1050, 1940)]
        inside = _window(1020, 1968, 12)
        return inside * ratio + (1 - inside) * np.interp(REST, [1050, 1940], ends)
