"""The single exposures that went into a coadd."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import desi, fits
from fiberscope.io.pixels import read_checked
from fiberscope.io.redshifts import companion
from fiberscope.spectra import Spectra, exact_id

_COLUMNS = ["TARGETID", "NIGHT", "EXPID", "TILEID", "FIBER", "FIBERSTATUS"]


def read_exposures(coadd: PathLike, targetid: int) -> list[Spectra]:
    """Every exposure of a target, flagged ones included, with what its file says of each.

    They come from the `spectra` file beside the coadd, or else from the production's `perexp`
    coadds of the same tile and petal.

    Raises:
        InputError: There are no such files.
    """
    coadd, targetid = Path(coadd), exact_id(targetid)
    beside = companion(coadd, "spectra")
    if not (paths := [beside] if beside else _per_exposure_coadds(coadd)):
        raise InputError("There is no spectra-* file beside this coadd, and no tiles/perexp folder")
    exposures = []
    for path in paths:
        with fits.opened(path) as hdus:
            columns = desi.read_targets(hdus, path, desi.read_grids(hdus, path))
        table = pd.DataFrame({name: columns[name] for name in _COLUMNS if name in columns})
        if rows := np.flatnonzero(table["TARGETID"] == targetid).tolist():
            found = Spectra(read_checked([path], [0] * len(rows), rows)[0], table.iloc[rows])
            exposures += [found.take([index]) for index in range(len(rows))]
    return exposures


def _per_exposure_coadds(coadd: Path) -> list[Path]:
    """From tiles/GROUP/TILE/NIGHT/coadd-PETAL-TILE-*, to the same under tiles/perexp."""
    if not (name := re.match(r"coadd-\d-(\d+)-", coadd.name)) or len(coadd.parents) < 4:
        return []
    paths = coadd.parents[3].glob(f"perexp/{name[1]}/*/{name[0]}exp*")
    return sorted(path for path in paths if fits.SUFFIX.search(path.name))
