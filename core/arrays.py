"""Making any arrays of wavelength, flux and weight fit for an `Arm`."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fiberscope import units
from fiberscope.errors import InputError

MIN_PIXELS, MAX_PIXELS = 10, 1_000_000
_NOISE_WINDOW = 151  # pixels
_CALIBRATED = re.compile(r"erg|jy|jansky|mag\b|\bW\b", re.IGNORECASE)


class Pixels(NamedTuple):
    """(n,) vacuum Å, increasing; (N, n) float32 flux and ivar, as in an `Arm`.

    `estimated` (N,) says whose ivar was measured from the flux.
    """

    wave: np.ndarray
    flux: np.ndarray
    ivar: np.ndarray
    estimated: np.ndarray


@np.errstate(all="ignore")
def clean(
    wave: Any,
    flux: Any,
    ivar: Any = None,
    *,
    wave_unit: str = "",
    flux_unit: str = "",
    air: bool = False,
    source: object = "the arrays",
) -> Pixels:
    """Convert units, sort the pixels, merge repeated ones, and take the weight off bad ones.

    Args:
        wave: (n,), in any order.
        flux: (n,) or (N, n). Masked and non-finite values get no weight.
        ivar: In the inverse square of the flux's unit. None, or none positive, has it estimated.
        wave_unit, flux_unit: For arrays that are no astropy quantities.
        air: The wavelengths are in air.
        source: For messages.
    """
    if hasattr(flux, "unit") and getattr(ivar, "unit", None):
        if not ivar.unit.is_equivalent(flux.unit**-2):
            raise InputError(f"{source}: ivar is in {ivar.unit}, not 1 / flux²; is it an error?")
        ivar = (1 * ivar.unit).to_value(flux.unit**-2) * _numbers(ivar, "ivar", source)
    wave_unit, flux_unit = _unit_of(wave) or wave_unit, _unit_of(flux) or flux_unit
    wave, flux = _numbers(wave, "wave", source), np.atleast_2d(_numbers(flux, "flux", source))
    ivar = np.zeros(flux.shape) if ivar is None else _numbers(ivar, "ivar", source)
    if wave.ndim != 1 or flux.shape[1:] != wave.shape or ivar.shape != flux.shape[2 - ivar.ndim :]:
        raise InputError(
            f"{source}: expected wave (n,), with flux and ivar (n,) or (N, n); "
            f"got {wave.shape}, {flux.shape} and {ivar.shape}"
        )
    order = np.flatnonzero((wave > 0) & (wave < np.inf))
    if not MIN_PIXELS <= len(np.unique(wave[order])) <= MAX_PIXELS:
        raise InputError(f"{source}: needs {MIN_PIXELS} to {MAX_PIXELS:,} different wavelengths")
    if not wave_unit and np.median(wave[order]) < 950:
        raise InputError(
            f"{source}: wavelengths near {np.median(wave[order]):g} are hardly Å; state their "
            "unit, as in a column named wavelength_nm, or loglam for their logarithm"
        )
    wave = units.angstroms(wave, wave_unit, source)
    order = order[np.argsort(wave[order], kind="stable")]
    wave = units.air_to_vacuum(wave[order]) if air else wave[order]
    flux, ivar = flux[:, order], np.broadcast_to(ivar, flux.shape)[:, order]

    scale = _scale(flux_unit, wave, flux, source)
    flux, ivar = (flux * scale).astype("f4"), (ivar / scale**2).astype("f4")
    estimated = np.full(len(flux), not ((ivar > 0) & np.isfinite(ivar)).any())
    for row in np.flatnonzero(estimated):
        ivar[row] = estimate_noise(flux[row]) ** -2.0
    ivar[~(np.isfinite(flux) & np.isfinite(ivar) & (ivar > 0))] = 0
    flux[~np.isfinite(flux)] = 0
    return Pixels(*_merge_repeats(wave, flux, ivar), estimated)


def estimate_noise(flux: np.ndarray) -> np.ndarray:
    """(n,) σ from the scatter of (n,) flux about its neighbours two pixels away; NaN where none.

    A running form of DER_SNR (Stoehr et al. 2008). A run of zeros is padding, and gets none.
    """
    from scipy.ndimage import median_filter

    noise = np.full(len(flux), np.nan)
    good = np.isfinite(flux) & ((flux != 0) | ((np.roll(flux, 1) != 0) & (np.roll(flux, -1) != 0)))
    if len(values := flux[good].astype("f8")) >= MIN_PIXELS:
        scatter = np.pad(np.abs(2 * values[2:-2] - values[:-4] - values[4:]), 2, "edge")
        sigma = 1.4826 / np.sqrt(6) * median_filter(scatter, _NOISE_WINDOW, mode="mirror")
        noise[good] = np.maximum(sigma, 1e-4 * np.abs(values).mean())  # a model has no scatter
    return noise


def _unit_of(array: Any) -> str:
    return str(getattr(array, "unit", None) or "")


def _numbers(array: Any, name: str, source: object) -> np.ndarray:
    try:
        values = np.asarray(getattr(array, "unmasked", array), "f8")
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: {name} must be an array of numbers") from error
    mask = getattr(array, "mask", None)
    return np.where(mask, np.nan, values) if isinstance(mask, np.ndarray) else values


def _scale(unit: str, wave: np.ndarray, flux: np.ndarray, source: object) -> Any:
    """What turns the flux into ours. Counts, and flux that was normalised, stay as they are."""
    # A unit of energy that cannot be read is an error, and any other is no calibration.
    with suppress(*[InputError] * (not _CALIBRATED.search(unit))):
        if unit:
            scale = units.flux_scale(unit, wave, source)
            return 1.0 if scale is None else scale
    sizes = np.abs(flux[np.isfinite(flux) & (flux != 0)])
    return 1e17 if len(sizes) and np.median(sizes) < 1e-8 else 1.0  # so small is cgs


def _merge_repeats(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Arms that were laid end to end have some wavelengths twice."""
    firsts = np.flatnonzero(np.diff(wave, prepend=0) > 1e-7 * wave)
    if len(firsts) == len(wave):
        return wave, flux, ivar
    weight, weighted = (np.add.reduceat(part, firsts, axis=1) for part in (ivar, flux * ivar))
    return wave[firsts], np.divide(weighted, weight, out=flux[:, firsts], where=weight > 0), weight
