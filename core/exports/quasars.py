"""Exports of a workspace's quasars: their catalogue, absorbers, damped systems and continua."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.columns import withhold
from fiberscope.errors import InputError
from fiberscope.exports.hdf5 import created, write_columns
from fiberscope.exports.tables import provenance
from fiberscope.files import PathLike
from fiberscope.io.table_writer import write_table
from fiberscope.quasars.catalogue import Selection, require_one_model, select_quasars
from fiberscope.spectra import KEY
from fiberscope.spenderq.absorption.trough_masks import carbon_troughs, listed
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists

_ABSORBER = {"species": "SPECIES", "z": "Z_ABS", "ew": "EW", "ew_error": "EW_ERROR"}
_DAMPED = {"z": "Z_DLA", "z_error": "Z_DLA_ERROR", "nhi": "NHI", "nhi_error": "NHI_ERROR"}
_DAMPED |= {"probability": "PROBABILITY"}
_LIMITS = {"CIV_450": 17, "CIV_2000": 5, "MGII": 5}  # and the most troughs of each
_CHUNK, _TABLE_CHUNK = 2000, 50_000  # quasars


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
    about = quasar_provenance(workspace, selection, "quasars", which)
    chunks = (_for_picca(workspace, rows, hidden) for rows in _chunks(selection.rows))
    return write_table(chunks, out, about, extname="ZCATALOG")


def _chunks(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """There is always a first, if an empty one."""
    for start in range(0, max(len(rows), 1), _TABLE_CHUNK):
        yield rows[start : start + _TABLE_CHUNK].reset_index(drop=True)


def _for_picca(workspace: Workspace, rows: pd.DataFrame, hidden: Collection[int]) -> pd.DataFrame:
    """`rows` with PETAL_LOC, and the troughs' limits as DESI's BAL catalogues have them."""
    stored = workspace.lookup(rows, ["PETAL", "TROUGHS", "OUTFLOWS"])
    limits = {name: np.full((2, len(rows), most), -1, "f4") for name, most in _LIMITS.items()}
    shown = stored[~stored["TARGETID"].isin(hidden)]
    for number, row in zip(shown.index, shown.to_dict("records"), strict=True):
        carbon = carbon_troughs(row)
        broad = [trough for trough in carbon if trough["v_max"] - trough["v_min"] > 2000]
        magnesium = [trough for trough in listed(row["OUTFLOWS"]) if trough["line"] == "MgII"]
        for table, troughs in zip(limits.values(), (carbon, broad, magnesium), strict=True):
            # picca takes only positive speeds for troughs.
            troughs = [trough for trough in troughs if trough["v_max"] > 1][: table.shape[2]]
            for place, trough in enumerate(troughs):
                table[:, number, place] = max(trough["v_min"], 1), trough["v_max"]
    vectors = {
        f"{end}_{name}": pd.arrays.ArrowExtensionArray(
            pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        )
        for name, table in limits.items()
        for end, values in zip(("VMIN", "VMAX"), table, strict=True)
    }
    rows = rows.assign(PETAL_LOC=stored["PETAL"], **vectors)
    return withhold(Lists(workspace).joined(rows), hidden)


def export_dlas(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """A row for each damped system, beside its quasar's columns; the quasar's Z is named Z_QSO.

    `quasar_catalogue` takes the keywords.
    """
    workspace = Workspace(workspace)
    workspace.check_output(out)
    selection = select_quasars(workspace, **which)

    def systems(quasars: pd.DataFrame) -> pd.DataFrame:
        found = workspace.lookup(quasars, ["DLAS"])["DLAS"].explode().dropna()
        table = pd.DataFrame(found.tolist(), found.index, list(_DAMPED), float).rename(
            columns=_DAMPED
        )
        table = table.join(quasars.rename(columns={"Z": "Z_QSO"}))
        return table[["TARGETID", *table.columns.drop("TARGETID")]]

    about = quasar_provenance(workspace, selection, "dlas", which)
    return write_table(map(systems, _chunks(selection.rows)), out, about, extname="DLACAT")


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
    for wanted in _chunks(quasars[KEY]):
        yield workspace.sql(query, (), wanted, wanted=wanted)


def export_continua(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """The continuum of each observation of each quasar. `quasar_catalogue` takes the keywords."""
    from fiberscope.quasars.continua import DECODING, continua

    workspace = Workspace(workspace)
    workspace.check_output(out)
    selection = select_quasars(workspace, repeats=True, **which)
    if (quasars := selection.rows).empty:
        raise InputError("No quasar is left to export")
    require_one_model(quasars, "continua")
    with created(out, quasar_provenance(workspace, selection, "continua", which)) as file:
        write_columns(file, quasars.rename(columns={"Z": "Z_INPUT", "QSO_Z": "Z"}))
        for start in range(0, len(quasars), _CHUNK):
            rows = workspace.lookup(quasars.iloc[start : start + _CHUNK], ["LATENT", *DECODING])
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
