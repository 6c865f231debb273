"""Exports of a workspace's quasars: their catalogue, absorbers and continua."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.exports.hdf5 import created, write_columns
from fiberscope.exports.tables import provenance
from fiberscope.files import PathLike
from fiberscope.io.table_writer import write_table
from fiberscope.quasars.catalogue import quasar_catalogue
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

_ABSORBER = {"species": "SPECIES", "z": "Z_ABS", "ew": "EW", "ew_error": "EW_ERROR"}
_CHUNK = 2000  # quasars


def export_quasars(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """`quasar_catalogue`, which takes the keywords."""
    workspace = Workspace(workspace)
    workspace.check_output(out)
    quasars = quasar_catalogue(workspace, **which)
    return write_table(
        quasars, out, provenance(workspace, workspace.counted(everything=True), "quasars", **which)
    )


def export_absorbers(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """A row for each doublet in each observation. `quasar_catalogue` takes the keywords."""
    workspace = Workspace(workspace)
    workspace.check_output(out)
    quasars = quasar_catalogue(workspace, repeats=True, **which)
    about = provenance(workspace, workspace.counted(everything=True), "absorbers", **which)
    return write_table(_absorbers(workspace, quasars), out, about)


def _absorbers(workspace: Workspace, quasars: pd.DataFrame) -> Iterator[pd.DataFrame]:
    key = ", ".join(KEY)
    query = f"""
        SELECT {key}, TILEID, RA, "DEC", Z, BAL_PROBABILITY, FIT_OK,
            {", ".join(f"found.{field} {name}" for field, name in _ABSORBER.items())},
            found.significance SIGNIFICANCE
        FROM (SELECT *, unnest(ABSORBERS) found FROM spectra SEMI JOIN wanted USING ({key}))
        ORDER BY PRODUCTION, BATCH, "INDEX", Z_ABS
    """
    for start in range(0, max(len(quasars), 1), 50_000):
        wanted = quasars.iloc[start : start + 50_000][KEY]
        yield workspace.sql(query, (), wanted, wanted=wanted)


def export_continua(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """The continuum of each observation of each quasar. `quasar_catalogue` takes the keywords."""
    from fiberscope.quasars.continua import continua, regrid

    workspace = Workspace(workspace)
    workspace.check_output(out)
    quasars = quasar_catalogue(workspace, repeats=True, **which)
    if quasars.empty:
        raise InputError("No quasar is left to export")
    with created(
        out, provenance(workspace, workspace.counted(everything=True), "continua", **which)
    ) as file:
        write_columns(file, quasars.rename(columns={"Z": "Z_INPUT", "QSO_Z": "Z"}))
        for start in range(0, len(quasars), _CHUNK):
            rows = workspace.lookup(quasars.iloc[start : start + _CHUNK])
            decoded = continua(workspace, rows)
            if not start:
                wave = file["rest_wave"] = decoded.rest_wave
            arrays = {
                "latent": np.stack(rows["LATENT"].tolist()),
                "continuum": regrid(decoded.continuum, decoded.rest_wave, wave),
                "continuum_std": regrid(np.asarray(decoded.std), decoded.rest_wave, wave),
            }
            for name, array in arrays.items():
                dataset = file.require_dataset(name, (len(quasars), array.shape[1]), "f4")
                dataset[start : start + len(array)] = array
    return len(quasars)
