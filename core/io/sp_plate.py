"""SDSS's `spPlate-PLATE-MJD` files: a whole plate, with no redshifts. See `batches.Reader`."""

from pathlib import Path
from typing import Any

import numpy as np

from fiberscope.instruments import SDSS
from fiberscope.io import fits, sdss
from fiberscope.io.sdss import companions as companions
from fiberscope.io.sdss import flux_unit as flux_unit
from fiberscope.io.sdss import opened as opened

INSTRUMENT, NAME = SDSS, None


def holds(path: Path) -> bool:
    if not fits.is_fits(path):
        return False
    with fits.opened(path) as hdus:
        shapes = [
            list(hdu.get_dims()) for hdu in list(hdus)[:3] if hdu.get_exttype() == "IMAGE_HDU"
        ]
        named = {"COEFF0", "COEFF1", "PLATEID", "MJD"} <= set(hdus[0].read_header())
        return named and len(shapes[0]) == 2 and shapes[1:] == [shapes[0]] * 2


def _plate(path: Path) -> tuple[int, int]:
    header = fits.primary_header(path, "PLATEID", "MJD ")
    return int(header["PLATEID"]), int(header["MJD"])


def batch_name(path: Path) -> str:
    return "spPlate-{}-{}".format(*_plate(path))


def read_grids(hdus: fits.File, path: Path) -> dict[str, np.ndarray]:
    header = fits.primary_header(path, "COEFF")
    return {"SDSS": 10 ** (header["COEFF0"] + header["COEFF1"] * np.arange(hdus[0].get_dims()[1]))}


def read_pixels(hdus: fits.File, arm: str, rows: np.ndarray) -> list[np.ndarray | None]:
    return [hdus.image_rows(number, rows) for number in range(3)]


def read_targets(hdus: fits.File, path: Path, grids: dict[str, np.ndarray]) -> dict[str, Any]:
    fibers = 1 + np.arange(hdus[0].get_dims()[0])
    targets = {"TARGETID": sdss.targetid(*_plate(path), fibers), "FIBER": fibers}
    tables = [hdu for hdu in hdus if hdu.get_exttype() != "IMAGE_HDU"]
    if tables and tables[0].get_nrows() == len(fibers):  # the plug map
        targets |= fits.read_columns(tables[0], ["RA", "DEC", "OBJTYPE"])
    if "OBJTYPE" in targets:
        targets["OBJTYPE"] = np.where(targets["OBJTYPE"] == "SKY", "SKY", "TGT")
    return targets
