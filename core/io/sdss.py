"""SDSS, BOSS and eBOSS `spec-PLATE-MJD-FIBER` files. See `batches.Reader`."""

import re
from pathlib import Path
from typing import Any

import fitsio
import numpy as np

from fiberscope.errors import InputError
from fiberscope.instruments import SDSS
from fiberscope.io import fits, units

INSTRUMENT = SDSS

_NAME = re.compile(r"spec-(\d{4,5})-(\d{5})-(\d{1,4})", re.IGNORECASE)
_SUMMARY = {
    "Z": "Z",
    "Z_ERR": "ZERR",
    "ZWARNING": "ZWARN",
    "CLASS": "SPECTYPE",
    "SUBCLASS": "SUBTYPE",
    "PLUG_RA": "RA",  # the header's RA and DEC are the plate's
    "PLUG_DEC": "DEC",
}


def targetid(plate: Any, mjd: Any, fiber: Any) -> Any:
    return plate * 10**9 + mjd * 10**4 + fiber


def batch_name(path: Path) -> str | None:
    """`PLATE-MJD`."""
    name = _NAME.fullmatch(fits.stem(path))
    return name and f"{int(name[1])}-{name[2]}"


def companions(path: Path) -> list[Path]:
    return []


def read_grids(hdus: fitsio.FITS, path: Path) -> dict[str, np.ndarray]:
    # HDUs go by position: eBOSS leaves them unnamed.
    if len(hdus) < 2 or hdus[1].get_exttype() == "IMAGE_HDU":
        raise InputError(f"{path}: holds no spectrum (HDU 1 is not a table)")
    found = fits.read_columns(hdus[1], ["LOGLAM", "FLUX", "IVAR"])
    if len(found) < 3 or len(found["LOGLAM"]) < 2:
        raise InputError(f"{path}: holds no spectrum (no LOGLAM, FLUX and IVAR in HDU 1)")
    # Every plate lies on one grid of step 1e-4, which float32 blurs.
    return {"SDSS": 10 ** found["LOGLAM"].astype("f8").round(4)}


def flux_unit(hdus: fitsio.FITS, path: Path, arm: str) -> str:
    return units.stated(fits.primary_header(path, "BUNIT"))


def read_pixels(hdus: fitsio.FITS, arm: str, rows: np.ndarray) -> list[np.ndarray | None]:
    names = ["FLUX", "IVAR", "AND_MASK"]
    found = fits.read_columns(hdus[1], names)
    return [found[name][None][rows] if name in found else None for name in names]


def read_targets(hdus: fitsio.FITS, path: Path, grids: dict[str, np.ndarray]) -> dict[str, Any]:
    plate, mjd, fiber = (int(number) for number in fits.stem(path).split("-")[1:])
    found = fits.read_columns(hdus[2], _SUMMARY) if len(hdus) > 2 else {}
    targets = {_SUMMARY[name]: column[:1] for name, column in found.items()}
    return targets | {"TARGETID": [targetid(plate, mjd, fiber)], "FIBER": [fiber]}
