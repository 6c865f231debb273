"""The redshift files that DESI's pipeline writes beside its spectra."""

from pathlib import Path

import fitsio
import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.errors import InputError
from fiberscope.io import fits

_COLUMNS = ["TARGETID", "Z", "ZERR", "ZWARN", "DELTACHI2", "SPECTYPE", "SUBTYPE"]


def companion(path: Path, kind: str) -> Path | None:
    """The `redrock` or `rrmodel` file beside a file of spectra. `zbest` stands in for `redrock`."""
    rest = fits.stem(path).partition("-")[2]
    for prefix in ["redrock", "zbest"] if kind == "redrock" else [kind]:
        for suffix in (".fits", ".fits.gz"):
            if (found := path.with_name(f"{prefix}-{rest}{suffix}")).exists():
                return found
    return None


def read_fits(hdus: fitsio.FITS, path: Path, targetids: np.ndarray) -> dict[str, pa.Array]:
    """The redshift fit of each of `targetids`, by column; null where the file has none."""
    tables = [hdus[name] for name in ("REDSHIFTS", "ZBEST", "EXTRA_CATALOG") if name in hdus]
    found = fits.read_columns(tables[0], _COLUMNS) if tables else {}
    if "TARGETID" not in found:
        if "EXTRA_CATALOG" in hdus:  # it may hold anything
            return {}
        raise InputError(f"{path}: no REDSHIFTS or ZBEST table with a TARGETID column")
    fitted = found.pop("TARGETID")
    if np.array_equal(fitted, targetids):  # the rows of a repeated TARGETID keep their own fits
        rows = np.arange(len(fitted))
    else:
        ids, first = np.unique(fitted, return_index=True)
        rows = np.append(first, -1)[pd.Index(ids).get_indexer(targetids)]
    picks = pa.array(rows, mask=rows < 0)
    unknown = {"ZWARN": -1, "SPECTYPE": "", "SUBTYPE": ""}
    return {
        name: pa.array(column, mask=column == unknown.get(name, np.inf)).take(picks)
        for name, column in found.items()
    }
