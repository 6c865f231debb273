"""From the units that a file states to ours: Å, and 1e-17 erg/s/cm²/Å."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fiberscope.errors import InputError
from fiberscope.instruments import FLUX_UNIT

# As DESI and SDSS spell ours. These need no astropy, which is slow to import.
_OUR_FLUX = FLUX_UNIT, "1E-17 erg/cm^2/s/Ang"


def stated(header: Any) -> str:
    return str(header.get("BUNIT") or "").strip()


def flux_scale(unit: str, wave: np.ndarray, path: Path) -> np.ndarray | None:
    """What turns flux in `unit` into ours, at each of (n,) Å; None if it is ours already."""
    if unit in _OUR_FLUX:
        return None
    scale = _convert(np.ones(len(wave)), unit, FLUX_UNIT, path, wave)
    return None if np.allclose(scale, 1, rtol=1e-9) else scale


def angstroms(wave: np.ndarray, unit: str, path: Path) -> np.ndarray:
    return wave if unit in ("", "Angstrom") else _convert(wave, unit, "Angstrom", path)


def _convert(values: np.ndarray, unit: str, ours: str, path: Path, wave: Any = None) -> np.ndarray:
    from astropy import units

    spelled = re.sub(r"(?i)\b(ang(strom)?s?|aa?|å)\b", "Angstrom", unit)  # A is never an ampere
    spelled = re.sub(r"(?i)\bergs?\b", "erg", spelled)
    densities = [] if wave is None else units.spectral_density(wave * units.AA)
    try:
        with warnings.catch_warnings(action="ignore", category=units.UnitsWarning):
            return units.Unit(spelled).to(ours, values, densities)
    except ValueError as error:
        raise InputError(
            f"{path}: its unit {unit[:60]!r} cannot be turned into {ours}; correct BUNIT"
        ) from error
