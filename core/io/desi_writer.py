"""Writing spectra and redshifts in DESI's own layout."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.files import PathLike, atomic
from fiberscope.instruments import FLUX_UNIT
from fiberscope.io import fits
from fiberscope.spectra import Spectra

# Our column: DESI's name and type.
_FIBERMAP = {
    "TARGETID": ("TARGETID", "i8"),
    "PETAL": ("PETAL_LOC", "i2"),
    "FIBER": ("FIBER", "i4"),
    "FIBERSTATUS": ("COADD_FIBERSTATUS", "i4"),
    "RA": ("TARGET_RA", "f8"),
    "DEC": ("TARGET_DEC", "f8"),
    "OBJTYPE": ("OBJTYPE", "S3"),
    "FIBER_X": ("FIBERASSIGN_X", "f4"),
    "FIBER_Y": ("FIBERASSIGN_Y", "f4"),
    "TARGET_BITS": ("DESI_TARGET", "i8"),
    **{name: (name, "i4") for name in ("TILEID", "EXPID")},
    **{f"FLUX_{band}": (f"FLUX_{band}", "f4") for band in ("G", "R", "Z", "W1", "W2")},
}
_REDSHIFTS = {
    **{name: (name, "i8") for name in ("TARGETID", "ZWARN")},
    **{name: (name, "f8") for name in ("Z", "ZERR", "DELTACHI2")},
    "SPECTYPE": ("SPECTYPE", "S6"),
    "SUBTYPE": ("SUBTYPE", "S20"),
}


def _records(targets: pd.DataFrame, layout: dict[str, tuple[str, str]]) -> np.ndarray:
    present = [name for name in layout if name in targets and not targets[name].isna().all()]
    records = np.zeros(len(targets), [layout[name] for name in present or ["TARGETID"]])
    for name in present:
        theirs, kind = layout[name]
        # A fiber with no recorded status or type passed the cuts, and should pass them again.
        null = {"FIBERSTATUS": 0, "OBJTYPE": "TGT"}.get(
            name, {"i": -1, "S": ""}.get(kind[0], np.nan)
        )
        records[theirs] = targets[name].fillna(null).to_numpy(kind)
    return records


def write_coadd(
    path: PathLike,
    spectra: Spectra,
    header: dict[str, Any],
    resolution: dict[str, np.ndarray] | None = None,
) -> None:
    """Write a coadd file.

    Args:
        path: The file; a name ending in `.gz` is compressed.
        spectra: Their `targets` become the FIBERMAP; missing columns are left out.
        header: Primary keywords. SPECPROD is written the way DESI does, as a dependency.
        resolution: Band matrices (N, 11, n) by arm.
    """
    header = dict(header)
    if production := header.pop("SPECPROD", None):
        header |= {"DEPNAM00": "SPECPROD", "DEPVER00": production}
    with atomic(Path(path)) as partial, fits.created(partial) as hdus:
        hdus.write(None, header=header)
        hdus.write(_records(spectra.targets, _FIBERMAP), extname="FIBERMAP")
        write_arms(hdus, spectra, resolution)


def write_arms(
    hdus: Any, spectra: Spectra, resolution: dict[str, np.ndarray] | None = None
) -> None:
    for name, arm in spectra.arms.items():
        images = {
            "WAVELENGTH": (arm.wave.astype("f8"), "Angstrom"),
            "FLUX": (arm.flux.astype("f4", copy=False), FLUX_UNIT),
            "IVAR": (arm.ivar.astype("f4", copy=False), "10**+34 (s2 cm4 Angstrom2) / erg2"),
            "MASK": (arm.mask.astype("u4", copy=False), ""),
        }
        if resolution is not None:
            images["RESOLUTION"] = resolution[name].astype("f4", copy=False), ""
        for part, (image, unit) in images.items():
            hdus.write(image, extname=f"{name}_{part}", header={"BUNIT": unit} if unit else None)


def write_redrock(path: PathLike, targets: pd.DataFrame) -> None:
    """Write the redshifts of `targets` as a redrock file."""
    with atomic(Path(path)) as partial, fits.created(partial) as hdus:
        hdus.write(_records(targets, _REDSHIFTS), extname="REDSHIFTS")
