"""Writing HDF5, and the QA paper's file of spectra by tile."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import h5py
import numpy as np
import pandas as pd

from fiberscope.columns import SPECTRA_COLUMNS
from fiberscope.exports.tables import Export
from fiberscope.files import PathLike, atomic
from fiberscope.io.desi_writer import FLUX_UNIT
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace


@contextmanager
def created(path: PathLike, about: dict[str, Any]) -> Iterator[h5py.File]:
    """A new file, with its provenance."""
    # Through a Python file: HDF5's own locks fail on some clusters' disks.
    with atomic(path) as partial, partial.open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(provenance=json.dumps(about, default=str), flux_unit=FLUX_UNIT)
        yield file


def write_columns(group: h5py.Group, table: pd.DataFrame) -> None:
    """A dataset for each column, in lower case. Nulls become -1, NaN, False and no text."""
    for name, column in table.items():
        if pd.api.types.is_bool_dtype(column):
            values = column.to_numpy(bool, na_value=False)
        elif pd.api.types.is_integer_dtype(column):
            values = column.to_numpy("int64", na_value=-1)
        elif pd.api.types.is_float_dtype(column):
            values = column.to_numpy()
        else:
            values = np.array(column.fillna("").tolist(), h5py.string_dtype())
        group[str(name).lower()] = values


def export_tiles(workspace: PathLike | Workspace, out: PathLike, **choices: Any) -> int:
    """A group for each batch that `Workspace.counted` picks, with its spectra and their columns.

    Flux, ivar and mask are (N, n), the arms side by side as they were embedded; `arm_start` says
    where each begins. The `choices` are those of `export_spectra`.
    """
    export, count = Export(workspace, out, **choices), 0
    batches = export.counted.batches
    several = batches["PRODUCTION"].nunique() > 1
    with created(out, export.about("tiles")) as file:
        for number in np.flatnonzero(batches["SPECTRA"]):
            [rows] = export.where.chunks(batches.iloc[[number]], SPECTRA_COLUMNS)
            if rows.empty:
                continue
            production, batch = rows[KEY[:2]].iloc[0]
            group = file.create_group(f"{batch}@{quote(production, '')}" if several else batch)
            write_columns(group, rows)
            arms = export.workspace.load(rows).arms
            for part in ("wave", "flux", "ivar", "mask"):
                values = np.hstack([getattr(arm, part) for arm in arms.values()])
                # Nearly all of a mask is zero, so gzip's fastest level is enough.
                packing = {"compression": 1, "chunks": values[:1].shape} if part == "mask" else {}
                group.create_dataset(part, data=values, **packing)
            group.attrs["arms"] = list(arms)
            group.attrs["arm_start"] = np.cumsum([0, *(len(a.wave) for a in arms.values())])[:-1]
            count += len(rows)
    return count
