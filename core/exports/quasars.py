"""Exports of a workspace's quasars: their catalogue, absorbers and continua."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.columns import withhold
from fiberscope.errors import InputError
from fiberscope.exports.hdf5 import created, write_columns
from fiberscope.exports.tables import provenance
from fiberscope.files import PathLike
from fiberscope.io.table_writer import write_table
from fiberscope.quasars.catalogue import Selection, require_one_model, select_quasars
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

_ABSORBER = {"species": "SPECIES", "z": "Z_ABS", "ew": "EW", "ew_error": "EW_ERROR"}
_CHUNK = 2000  # quasars


def quasar_provenance(
    workspace: Workspace, selection: Selection, what: str, which: dict[str, Any]
) -> dict[str, Any]:
    """`provenance`, with the models of these very rows in place of the latest scan's."""
    choices = {name: value for name, value in which.items() if name != "only"}
    about = provenance(workspace, selection.counted, what, **choices)
    models = selection.rows["MODEL"].value_counts().to_dict()
    if set(models) != {about["latest_settings"].get("model")}:
        about["latest_settings"].pop("model", None)
    return about | {"models": models}


def export_quasars(
    workspace: PathLike | Workspace,
    out: PathLike,
    *,
    hidden: Collection[int] = (),
    **which: Any,
) -> int:
    """`quasar_catalogue`, which takes the keywords, with the columns that picca wants too.

    The `hidden` TARGETIDs are written without what is kept from blind inspectors.
    """
    workspace = Workspace(workspace)
    workspace.check_output(out)
    selection = select_quasars(workspace, **which)
    petals = workspace.lookup(selection.rows, ["PETAL"])["PETAL"]
    quasars = withhold(selection.rows.assign(PETAL_LOC=petals), hidden)
    return write_table(quasars, out, quasar_provenance(workspace, selection, "quasars", which))


def export_absorbers(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """A row for each doublet in each observation. `quasar_catalogue` takes the keywords."""
    workspace = Workspace(workspace)
    workspace.check_output(out)
    selection = select_quasars(workspace, repeats=True, **which)
    about = quasar_provenance(workspace, selection, "absorbers", which)
    return write_table(_absorbers(workspace, selection.rows), out, about)


def _absorbers(workspace: Workspace, quasars: pd.DataFrame) -> Iterator[pd.DataFrame]:
    key = ", ".join(KEY)
    query = f"""
        SELECT {key}, TILEID, RA, "DEC", Z, BAL_PROBABILITY, FIT_OK, MODEL,
            {", ".join(f"found.{field} {name}" for field, name in _ABSORBER.items())},
            found.significance SIGNIFICANCE
        FROM (SELECT *, unnest(ABSORBERS) found FROM stored SEMI JOIN wanted USING ({key}))
        ORDER BY PRODUCTION, BATCH, "INDEX", Z_ABS
    """
    for start in range(0, max(len(quasars), 1), 50_000):
        wanted = quasars.iloc[start : start + 50_000][KEY]
        yield workspace.sql(query, (), wanted, wanted=wanted)


def export_continua(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """The continuum of each observation of each quasar. `quasar_catalogue` takes the keywords."""
    from fiberscope.quasars.continua import continua

    workspace = Workspace(workspace)
    workspace.check_output(out)
    selection = select_quasars(workspace, repeats=True, **which)
    if (quasars := selection.rows).empty:
        raise InputError("No quasar is left to export")
    require_one_model(quasars, "continua")
    with created(out, quasar_provenance(workspace, selection, "continua", which)) as file:
        write_columns(file, quasars.rename(columns={"Z": "Z_INPUT", "QSO_Z": "Z"}))
        for start in range(0, len(quasars), _CHUNK):
            rows = workspace.lookup(quasars.iloc[start : start + _CHUNK])
            decoded = continua(workspace, rows)
            if not start:
                file["rest_wave"] = decoded.rest_wave
            arrays = {
                "latent": np.stack(rows["LATENT"].tolist()),
                "continuum": decoded.continuum,
                "continuum_std": np.asarray(decoded.std),
            }
            for name, array in arrays.items():
                dataset = file.require_dataset(name, (len(quasars), array.shape[1]), "f4")
                dataset[start : start + len(array)] = array
    return len(quasars)
