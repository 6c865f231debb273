"""The single exposures that went into a coadd, from the `spectra` file beside it."""

from pathlib import Path

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import fits
from fiberscope.io.reading import read_rows
from fiberscope.io.redshifts import companion
from fiberscope.spectra import Spectra

_COLUMNS = ["TARGETID", "NIGHT", "EXPID", "TILEID", "FIBER", "FIBERSTATUS"]


def read_exposures(coadd: PathLike, targetid: int) -> Spectra:
    """Every exposure of a target, flagged ones included, with what FIBERMAP says of each.

    Raises:
        InputError: There is no `spectra` file, or the target is not in it.
    """
    path = companion(Path(coadd), "spectra")
    if path is None:
        raise InputError("No spectra-* file of single exposures lies beside this coadd")
    with fits.opened(path) as hdus:
        columns = fits.read_columns(hdus["FIBERMAP"], _COLUMNS) if "FIBERMAP" in hdus else {}
    rows = np.flatnonzero(columns.get("TARGETID", np.empty(0)) == targetid)
    if not len(rows):
        raise InputError(f"{path.name} holds no exposure of this target")
    targets = pd.DataFrame({name: column[rows] for name, column in columns.items()})
    return Spectra(read_rows([path], [0] * len(rows), rows.tolist()), targets)
