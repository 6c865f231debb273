"""From the units that a file or an array states to ours: vacuum Å, and 1e-17 erg/s/cm²/Å."""

import re
import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from fiberscope.errors import InputError
from fiberscope.instruments import FLUX_UNIT

# As DESI and SDSS spell ours. These need no astropy, which is slow to import.
_OUR_FLUX = FLUX_UNIT, "1E-17 erg/cm^2/s/Ang"
_SPELLINGS = {
    r"ang(stroe?m)?s?|aa?|å": "Angstrom",  # A is never an ampere
    r"ergs?": "erg",
    r"microns?|µm|μm": "um",
    r"nanomet(er|re)s?|nm": "nm",
}


def stated(header: Any) -> str:
    return str(header.get("BUNIT") or "").strip()


def flux_scale(unit: str, wave: np.ndarray, source: object) -> np.ndarray | None:
    """What turns flux in `unit` into ours, at each of (n,) Å; None if it is ours already."""
    if unit in _OUR_FLUX:
        return None
    scale = _convert(np.ones(len(wave)), unit, FLUX_UNIT, source, wave)
    return None if np.allclose(scale, 1, rtol=1e-9) else scale


def noise_scale(unit: str, flux_unit: str, power: int) -> float:
    """What turns noise in `unit` into a `power` of the flux's unit; 1 if it is no such unit."""
    with suppress(ValueError, TypeError):
        if unit and flux_unit and unit != flux_unit:
            return _parsed(unit).to(_parsed(flux_unit) ** power)
    return 1.0


def angstroms(wave: np.ndarray, unit: str, source: object) -> np.ndarray:
    """From wavelengths, frequencies or energies."""
    return wave if unit in ("", "Angstrom") else _convert(wave, unit, "Angstrom", source)


def air_to_vacuum(wave: np.ndarray) -> np.ndarray:
    """Å, by the refractive index of standard air (Morton 2000). Below 2000 Å all is vacuum."""
    vacuum = wave
    for _ in range(2):
        s2 = (1e4 / vacuum.clip(2000)) ** 2
        vacuum = wave * (1 + 8.34254e-5 + 2.406147e-2 / (130 - s2) + 1.5998e-4 / (38.9 - s2))
    return np.where(wave > 2000, vacuum, wave)


def _convert(values: np.ndarray, unit: str, ours: str, source: object, wave: Any = None) -> Any:
    from astropy import units

    known = units.spectral() if wave is None else units.spectral_density(wave * units.AA)
    try:
        if isinstance(_parsed(unit), units.FunctionUnitBase):
            raise ValueError("magnitudes are no multiple of a flux")
        return _parsed(unit).to(_parsed(ours), values, known)
    except ValueError as error:
        raise InputError(
            f"{source}: its unit {unit[:60]!r} cannot be turned into {ours}; correct the unit"
        ) from error


@lru_cache(maxsize=64)
def _parsed(unit: str) -> Any:
    from astropy import units

    spelled = unit.translate(str.maketrans("⁻−⁰¹²³⁴⁵⁶⁷⁸⁹·", "--0123456789 "))
    spelled = re.sub(r"[\s,]*[x×*] ?(?=1[0e])", " ", spelled).strip()
    for pattern, name in _SPELLINGS.items():
        spelled = re.sub(rf"(?i)(?<![^\W\d])({pattern})(?![^\W\d])", name, spelled)
    with warnings.catch_warnings(action="ignore", category=units.UnitsWarning):
        return units.Unit(spelled)
