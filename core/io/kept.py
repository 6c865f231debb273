"""Spectra that came with no file, as a workspace keeps them. See `batches.Reader`.

The pixels are laid out as in a DESI coadd. The targets are a Parquet table within, as that keeps
nulls and any text.
"""

import filecmp
import io
import tempfile
from pathlib import Path
from typing import Any

import fitsio
import numpy as np
import pyarrow.parquet as pq

from fiberscope.instruments import UNKNOWN
from fiberscope.io import fits
from fiberscope.io.desi import flux_unit as flux_unit
from fiberscope.io.desi import opened as opened
from fiberscope.io.desi import read_grids as read_grids
from fiberscope.io.desi import read_pixels as read_pixels
from fiberscope.io.desi_writer import write_arms
from fiberscope.io.sdss import companions as companions
from fiberscope.spectra import Spectra

INSTRUMENT, NAME = UNKNOWN, None
_TARGETS = "FIBERSCOPE_TARGETS"


def write(path: Path, spectra: Spectra, production: str) -> None:
    """A file that already holds the same is left alone, so that its scan stays done."""
    path.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        with fits.created(partial := Path(folder, path.name)) as hdus:
            hdus.write(None, header={"SPECPROD": production})
            hdus.write(
                np.frombuffer(spectra.targets.to_parquet(index=False), "u1"), extname=_TARGETS
            )
            write_arms(hdus, spectra)
        if not (path.exists() and filecmp.cmp(partial, path, shallow=False)):
            partial.replace(path)


def holds(path: Path) -> bool:
    if not fits.is_fits(path):
        return False
    with fits.opened(path) as hdus:
        return _TARGETS in hdus


def batch_name(path: Path) -> str:
    return fits.stem(path)


def read_targets(hdus: fitsio.FITS, path: Path, grids: dict[str, np.ndarray]) -> dict[str, Any]:
    table = pq.read_table(io.BytesIO(hdus[_TARGETS].read().tobytes()))
    return {name: table[name] for name in table.column_names if table[name].null_count < len(table)}
