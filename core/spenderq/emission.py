"""Emission lines, slope and luminosity, measured on the unabsorbed continuum, with their errors."""

import numpy as np

from fiberscope.spectra import LIGHT_SPEED

# Rest Å. A line lies on the power law through two of the windows that are clear of lines.
_CLEAR = [(1445, 1465), (1700, 1705), (2650, 2670), (3000, 3040), (1280, 1290), (1345, 1360)]
_CLEAR += [(1970, 2010), (2220, 2250), (4000, 4050), (5080, 5120), (5600, 5650)]
_LINES = {"CIV": ((1500, 1600), 0, 1), "HEII": ((1620, 1650), 0, 1), "MGII": ((2740, 2860), 2, 3)}
_CARBON = 1549.48  # from which the blueshift is taken
_LUMINOSITIES = 1450, 3000
_HUBBLE, _MATTER = 67.7, 0.31  # km/s/Mpc, and Ωm of a flat universe
_MEGAPARSEC = 3.0857e24  # cm
COLUMNS = [
    *("CIV_EW", "CIV_FWHM", "CIV_BLUESHIFT", "HEII_EW", "MGII_EW", "MGII_FWHM", "SLOPE"),
    *(f"LOG_L{wave}" for wave in _LUMINOSITIES),
]


def _overlap(wave: np.ndarray, low: float, high: float) -> np.ndarray:
    """How many Å of each bin lie between two wavelengths."""
    edges = np.concatenate([wave[:1], (wave[1:] + wave[:-1]) / 2, wave[-1:]])
    return np.diff(edges.clip(low, high))


def _luminosity_distance(z: np.ndarray) -> np.ndarray:
    """In cm."""
    edges = np.linspace(0, 8, 801)
    middles, step = (edges[1:] + edges[:-1]) / 2, edges[1]
    steps = step * LIGHT_SPEED / _HUBBLE / np.sqrt(_MATTER * (1 + middles) ** 3 + 1 - _MATTER)
    return (1 + z) * np.interp(z, edges, np.append(0, steps.cumsum())) * _MEGAPARSEC


class Emission:
    """Measures continua on one rest-frame grid. It reads only the bins `at`."""

    def __init__(self, rest_wave: np.ndarray) -> None:
        near = [(wave - 10, wave + 10) for wave in _LUMINOSITIES]
        windows = [*_CLEAR, *near, *(window for window, _, _ in _LINES.values())]
        shares = np.array([_overlap(rest_wave, *window) for window in windows])
        self.at = np.flatnonzero(shares.any(axis=0))
        self._wave, shares = rest_wave[self.at], shares[:, self.at]
        self._windows, means = np.array(windows), len(_CLEAR) + len(near)
        self._means = (shares[:means] / shares[:means].sum(axis=1)[:, None].clip(1e-9)).astype("f4")
        self._log_wave = np.log(self._windows[: len(_CLEAR)].mean(axis=1))
        self._lines = shares[means:]
        steps = LIGHT_SPEED * np.gradient(np.log(rest_wave))
        self._blur = {name: np.interp(w[0][0], rest_wave, steps) for name, w in _LINES.items()}
        self._reach = rest_wave[-1]

    def measure(
        self, continuum: np.ndarray, modes: np.ndarray, floor: np.ndarray, z: np.ndarray,
        observed: np.ndarray,
    ) -> dict[str, np.ndarray]:  # fmt: skip
        """Each of `COLUMNS` and its _ERROR, (N,); NaN where it was not observed.

        Args:
            continuum: (N, len(at)) in 1e-17 erg/s/cm²/Å.
            modes: (N, k, len(at)) its independent errors.
            floor: (len(at),) its fractional error beyond those.
            z: (N,).
            observed: (N, 2) the bluest and reddest good wavelength, in observed Å.
        """
        # The floor is taken to hold over a line or over several, at any phase.
        phase = LIGHT_SPEED * np.log(self._wave) / 6000
        ripples = np.array([np.sin(phase), np.cos(phase), np.sin(phase / 3), np.cos(phase / 3)])
        ripples = (floor * ripples / np.sqrt(2)).astype("f4") * continuum[:, None]
        curves = np.concatenate([np.zeros_like(modes[:, :1]), modes, ripples], axis=1)
        curves += continuum[:, None]
        rest = (observed / (1 + z[:, None])).clip(max=self._reach)
        seen = (rest[:, :1] < self._windows[:, 0] + 5) & (rest[:, 1:] > self._windows[:, 1] - 5)
        with np.errstate(all="ignore"):
            values = self._values(curves, z, seen)
        found = np.array([values[name] for name in COLUMNS])
        errors = np.sqrt(np.nansum((found[..., 1:] - found[..., :1]) ** 2, axis=2))
        # A peak that is sharper than the bins cannot show.
        blur = [[self._blur.get(name.removesuffix("_FWHM"), 0)] for name in COLUMNS]
        errors = np.where(np.isnan(found[..., 0]), np.nan, np.hypot(errors, blur))
        names = [*COLUMNS, *(f"{name}_ERROR" for name in COLUMNS)]
        return dict(zip(names, np.vstack([found[..., 0], errors]).astype("f4"), strict=True))

    def _values(self, curves: np.ndarray, z: np.ndarray, seen: np.ndarray) -> dict[str, np.ndarray]:
        """(N, curves) by column."""
        levels, clear = np.log(np.tensordot(curves, self._means, (2, 1))), len(_CLEAR)
        values: dict[str, np.ndarray] = {}
        lines = zip(_LINES.items(), self._lines, seen.T[-len(_LINES) :], strict=True)
        for (name, (_, *ends)), share, wanted in lines:
            bins, found = np.flatnonzero(share), np.full((3, *curves.shape[:2]), np.nan)
            along = np.log(self._wave[bins]) - self._log_wave[ends[0]]
            along /= np.diff(self._log_wave[ends])
            inside = curves[wanted, :, bins[0] : bins[-1] + 1].reshape(-1, len(bins)).T
            windows = levels[wanted][..., ends].reshape(-1, 2).T
            measures = _line(inside, windows, along, self._wave[bins], share[bins])
            found[:, wanted] = np.reshape(measures, (3, -1, curves.shape[1]))
            values |= {f"{name}_EW": found[0], f"{name}_FWHM": found[1]}
            values[f"{name}_BLUESHIFT"] = LIGHT_SPEED * (1 - found[2] / _CARBON)

        used = seen[:, :clear]
        offset = used * (self._log_wave - (used @ self._log_wave / used.sum(axis=1))[:, None])
        offset /= np.where(used.sum(axis=1) > 1, (offset**2).sum(axis=1), np.nan)[:, None]
        values["SLOPE"] = (np.where(used[:, None], levels[..., :clear], 0) @ offset[..., None])[
            ..., 0
        ]
        sphere = 4 * np.pi * _luminosity_distance(z) ** 2 * (1 + z) * 1e-17
        for number, wave in enumerate(_LUMINOSITIES, clear):
            factor = np.where(seen[:, number], np.log10(sphere * wave), np.nan)
            values[f"LOG_L{wave}"] = levels[..., number] / np.log(10) + factor[:, None]
        return values


def _line(
    curves: np.ndarray, ends: np.ndarray, along: np.ndarray, wave: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(K,) each: a line's equivalent width, its FWHM and the wavelength that halves its flux.

    Args:
        curves: (bins, K) over the line.
        ends: (2, K) the log of the flux in the two windows.
        along: (bins,) from 0 at the first window to 1 at the second, in the log of the wavelength.
        wave, width: (bins,) Å.
    """
    bare = np.exp(np.column_stack([1 - along, along]).astype("f4") @ ends)
    flux, each, last = np.subtract(curves, bare, order="C"), np.arange(len(bare.T)), len(wave) - 1
    ew = width.astype("f4") @ np.divide(flux, bare, out=bare)
    areas = np.tril(np.tile(width.astype("f4"), (len(wave), 1))) @ np.maximum(flux, 0, out=bare)
    half_area = np.where(areas[-1] > 0, areas[-1] / 2, np.nan)
    at = (areas < half_area).sum(axis=0, dtype="i2")
    middle = wave[at] + width[at] / 2 - (areas[at, each] - half_area) / flux[at, each]

    half = flux.max(axis=0) / 2
    above, count = flux >= half, np.arange(len(wave), dtype="i2")[:, None]

    def crossing(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        share = (flux[inner, each] - half) / (flux[inner, each] - flux[outer, each])
        return wave[inner] + np.where(inner == outer, 0, share) * (wave[outer] - wave[inner])

    blue, red = last - (above * count[::-1]).max(axis=0), (above * count).max(axis=0)
    rise, fall = crossing(blue, (blue - 1).clip(0)), crossing(red, (red + 1).clip(max=last))
    return ew, np.where(half > 0, LIGHT_SPEED * np.log(fall / rise), np.nan), middle
