"""The `spec` files of SDSS, BOSS, eBOSS and SDSS-V, under any name. See `batches.Reader`."""

import re
from pathlib import Path
from typing import Any

import fitsio
import numpy as np

from fiberscope import units
from fiberscope.errors import InputError
from fiberscope.instruments import SDSS
from fiberscope.io import fits
from fiberscope.io.fits import opened as opened

INSTRUMENT = SDSS
NAME = re.compile(r"spec-(\d{4,5})-(\d{5})-(\d{1,4})", re.IGNORECASE)
_SDSS_V = re.compile(r"spec-(\d+)-(\d{5})-(\d{5,18})", re.IGNORECASE)
_PLATE, _CATALOGID = ("PLATE", "PLATEID", "FIELD", "FIELDID"), ("CATALOGID", "CATID")
_SUMMARY = {
    "Z": "Z",
    "Z_ERR": "ZERR",
    "ZWARNING": "ZWARN",
    "CLASS": "SPECTYPE",
    "SUBCLASS": "SUBTYPE",
    "FIBER_RA": "RA",
    "FIBER_DEC": "DEC",
    "PLUG_RA": "RA",  # the header's RA and DEC are the plate's
    "PLUG_DEC": "DEC",
}


def targetid(plate: Any, mjd: Any, fiber: Any) -> Any:
    return plate * 10**9 + mjd * 10**4 + fiber


def holds(path: Path) -> bool:
    return fits.is_fits(path) and _identity(path) is not None


def _identity(path: Path) -> tuple[int, int, int | None, int] | None:
    """Plate or field, MJD, fiber and TARGETID: from a name as SDSS gave it, or from the content."""
    if name := NAME.fullmatch(fits.stem(path)):
        plate, mjd, fiber = map(int, name.groups())
        return plate, mjd, fiber, targetid(plate, mjd, fiber)
    with fits.opened(path) as hdus:
        tables = [hdu for hdu in list(hdus)[1:3] if hdu.get_exttype() != "IMAGE_HDU"]
        if not tables or not {"LOGLAM", "IVAR"} <= set(map(str.upper, tables[0].get_colnames())):
            return None
        keys = [*_PLATE, *_CATALOGID, "MJD", "FIBERID"]
        found = dict(fits.primary_header(path, *keys))
        if len(tables) > 1 and tables[1].get_nrows():
            found |= {key: row[0] for key, row in fits.read_columns(tables[1], keys).items()}
    if name := _SDSS_V.fullmatch(fits.stem(path)):
        found |= dict(zip(("PLATE", "MJD", "CATALOGID"), name.groups(), strict=True))

    def number(*keys: str) -> int:
        texts = (str(found.get(key)).strip() for key in keys)
        return next((int(text) for text in texts if text.isdecimal() and int(text)), 0)

    plate, mjd, fiber = number(*_PLATE), number("MJD"), number("FIBERID")
    if not (plate and mjd and (number(*_CATALOGID) or fiber)):
        return None
    return plate, mjd, fiber or None, number(*_CATALOGID) or targetid(plate, mjd, fiber)


def _known_identity(path: Path) -> tuple[int, int, int | None, int]:
    if (identity := _identity(path)) is None:
        raise InputError(f"{path}: it no longer says which plate and fiber it holds")
    return identity


def batch_name(path: Path) -> str:
    """`PLATE-MJD`, or SDSS-V's `FIELD-MJD`."""
    return "{}-{}".format(*_known_identity(path))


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
    *_, fiber, number = _known_identity(path)
    summarised = len(hdus) > 2 and hdus[2].get_exttype() != "IMAGE_HDU"
    found = fits.read_columns(hdus[2], _SUMMARY) if summarised else {}
    targets = {_SUMMARY[name]: column[:1] for name, column in found.items()}
    return targets | {"TARGETID": [number], "FIBER": [fiber]}
