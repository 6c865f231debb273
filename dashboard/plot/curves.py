"""The curves of one spectrum: data, noise, model and continuum, as flux or relative to a fit."""

from dataclasses import dataclass, field
from itertools import cycle
from typing import NamedTuple

import numpy as np

from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.smoothing import Width, in_pixels, smooth, smoothed_noise
from fiberscope.spectra import Arm

PLOTS = {"flux": "Flux", "ratio": "Flux / continuum", "residual": "Residuals"}
FLUX_LABEL = "Flux (10⁻¹⁷ erg/s/cm²/Å)"
_SMOOTH_STEP = 4  # pixels between the points of a curve that has no fine detail
_UNABSORBED = 0.98


class Curve(NamedTuple):
    """`sets_scale` curves must fit in the plot; the others may run off it."""

    name: str
    wave: np.ndarray
    values: np.ndarray
    colour: str
    alpha: float = 1.0
    width: float = 1.0
    sets_scale: bool = False


class Band(NamedTuple):
    wave: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass
class Picture:
    """What to draw, in observed Å, back to front. `note` says why it is not what was asked for."""

    label: str = FLUX_LABEL
    curves: list[Curve] = field(default_factory=list)
    band: Band | None = None
    note: str = ""

    def span(self) -> tuple[float, float]:
        """Wavelengths that frame the curves."""
        waves = [curve.wave for curve in self.curves]
        return min(wave[0] for wave in waves) - 20.0, max(wave[-1] for wave in waves) + 20.0

    def limits(self, first: float, last: float) -> tuple[float, float]:
        """Values that frame the curves between two wavelengths, with room above for names."""
        parts = [
            c.values[(c.wave >= first) & (c.wave <= last)] for c in self.curves if c.sets_scale
        ]
        values = np.concatenate([np.zeros(1), *parts])
        values = values[np.isfinite(values)]
        low, high = np.percentile(values, [0.5, 99.5])
        # An emission line is worth its full height; the noise at an arm's end is not.
        span = max(high - low, 1e-6)
        low, high = min(low, 0), min(values.max(), high + 1.2 * span)
        span = max(high, 0) - low or 1.0
        return float(low - 0.1 * span), float(max(high, 0) + 0.2 * span)


def picture(
    spectrum: LoadedSpectrum,
    theme: Theme,
    plot: str,
    layers: frozenset[str],
    smoothing: float,
    z: float,
) -> Picture:
    """Draw `spectrum`, whose pixels are at hand. `smoothing` is in Å; the model moves to `z`."""
    assert spectrum.spectra is not None
    arms = spectrum.spectra.arms if "arms" in layers else {"": spectrum.merged}
    result, note = Picture(), ""
    if plot == "ratio":
        if isinstance(spectrum.continuum, str):
            note = spectrum.continuum
        else:
            return _relative(spectrum, arms, theme, layers, smoothing, z, ratio=True)
    elif plot == "residual":
        if isinstance(spectrum.model, str) and isinstance(spectrum.continuum, str):
            note = f"Residuals need a model. {spectrum.model}"
        else:
            return _relative(spectrum, arms, theme, layers, smoothing, z, ratio=False)
    result.note = note
    _add_data(result, arms, theme, layers, smoothing)
    if "model" in layers and not isinstance(spectrum.model, str):
        for name, arm in arms.items():
            sigma = in_pixels(smoothing, arm.wave)
            model = smooth(_model_on(spectrum, name, arm, z), _model_weights(arm), sigma)
            wave, model = arm.wave[:: _step(sigma)], model[:: _step(sigma)]
            result.curves.append(Curve("Model", wave, model, theme.text, 0.85, sets_scale=True))
    if "continuum" in layers and not isinstance(spectrum.continuum, str):
        wave = spectrum.merged.wave[::_SMOOTH_STEP]
        continuum, std = spectrum.continuum.observed(wave)
        # Under the smoothed flux, whose narrow lines it would hide.
        first = next(i for i, curve in enumerate(result.curves) if curve.sets_scale)
        result.curves.insert(
            first, Curve("Continuum", wave, continuum[0], theme.orange, 1, 2, sets_scale=True)
        )
        if std is not None:
            result.band = Band(wave, continuum[0] - std[0], continuum[0] + std[0])
        if "absorbers" in layers:
            result.curves += _absorbed(spectrum, continuum[0], theme)
    return result


def _absorbed(spectrum: LoadedSpectrum, level: np.ndarray | float, theme: Theme) -> list[Curve]:
    """The continuum `level` under its outflow and damped systems, where they take any of it."""
    if spectrum.absorption is None:
        return []
    wave, bal, damped = (v[::_SMOOTH_STEP] for v in (spectrum.merged.wave, *spectrum.absorption))
    values = np.where(bal * damped < _UNABSORBED, level * bal * damped, np.nan)
    return [Curve("Absorption model", wave, values, theme.red, 1, 1.5)]


def _step(sigma: Width) -> int:
    """Pixels between a smoothed curve's points. At half a σ, a spike keeps 97% of its height."""
    return max(int(np.min(sigma) / 2), 1)


def _add_data(
    result: Picture, arms: dict[str, Arm], theme: Theme, layers: frozenset[str], smoothing: float
) -> None:
    behind, front = [], []
    bluest_first = sorted(arms.values(), key=lambda arm: arm.wave[0])
    for arm, colour in zip(bluest_first, cycle([theme.blue, theme.green, theme.purple])):
        flux, ivar = arm.flux[0], arm.ivar[0]
        sigma = in_pixels(smoothing, arm.wave)
        step = _step(sigma)
        if "pixels" in layers and smoothing:
            behind.append(Curve("Pixels", arm.wave, smooth(flux, ivar, 0), colour, 0.18))
        if "noise" in layers:
            noise = smoothed_noise(ivar, sigma)
            front.append(Curve("Noise", arm.wave[::step], noise[::step], theme.muted, 0.75))
        even = smooth(flux, ivar, sigma)
        front.append(Curve("Flux", arm.wave[::step], even[::step], colour, sets_scale=True))
    result.curves += behind + front


def _relative(
    spectrum: LoadedSpectrum,
    arms: dict[str, Arm],
    theme: Theme,
    layers: frozenset[str],
    smoothing: float,
    z: float,
    *,
    ratio: bool,
) -> Picture:
    """Flux over the continuum, or flux minus the model (failing that, the continuum)."""
    use_model = not ratio and not isinstance(spectrum.model, str)
    changed = {}
    for name, arm in arms.items():
        if use_model:
            fit = _model_on(spectrum, name, arm, z)
        else:
            assert not isinstance(spectrum.continuum, str)
            fit = spectrum.continuum.observed(arm.wave)[0][0]
        usable = fit > 0 if ratio else np.isfinite(fit)
        fit = np.where(usable, fit, 1)
        flux, ivar = (arm.flux / fit, arm.ivar * fit**2) if ratio else (arm.flux - fit, arm.ivar)
        changed[name] = Arm(arm.wave, flux, ivar * usable, arm.mask)
    against = "model" if use_model else "continuum"
    result = Picture(PLOTS["ratio"] if ratio else f"Flux − {against} (10⁻¹⁷ erg/s/cm²/Å)")
    _add_data(result, changed, theme, layers, smoothing)
    ends = spectrum.merged.wave[[0, -1]]
    colour = theme.text if use_model else theme.orange
    result.curves.append(Curve(against.title(), ends, np.full(2, float(ratio)), colour, 1, 1.5))
    if ratio and "absorbers" in layers:
        result.curves += _absorbed(spectrum, 1.0, theme)
    return result


def _model_on(spectrum: LoadedSpectrum, name: str, arm: Arm, z: float) -> np.ndarray:
    """(n,) redrock's model on an arm's pixels, moved to redshift `z`."""
    assert not isinstance(spectrum.model, str)
    parts = spectrum.model.arms
    # A trial redshift that is not given arrives as the catalogue's, which may not be redrock's.
    shift = 1.0 if z == spectrum.redshift() else (1 + z) / (1 + spectrum.model.z)
    if shift == 1 and name in parts:
        wave, flux = parts[name]
    else:
        wave, flux = (np.concatenate(values) for values in zip(*parts.values(), strict=True))
        order = np.argsort(wave, kind="stable")
        wave, flux = wave[order], flux[order]
    return np.interp(arm.wave, wave * shift, flux, np.nan, np.nan)


def _model_weights(arm: Arm) -> np.ndarray:
    """The data's weights, but never quite zero, so that the model runs on through masks."""
    return np.maximum(arm.ivar[0], 1e-12)
