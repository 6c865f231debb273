"""Exports that are tables: spectra, candidates, findings, quasars and absorbers."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from fiberscope.columns import SPECTRA_COLUMNS
from fiberscope.files import PathLike
from fiberscope.io.table_writer import write_table
from fiberscope.quasars.catalogue import quasar_catalogue
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

_ABSORBER = {"species": "SPECIES", "z": "Z_ABS", "ew": "EW", "ew_error": "EW_ERROR"}


def provenance(workspace: Workspace, what: str, **choices: Any) -> dict[str, Any]:
    """What was exported, and the settings and versions of the latest scan."""
    batches = workspace.batches()
    about: dict[str, Any] = {"export": what, "simulated": workspace.simulated}
    about["productions"] = sorted(set(batches["PRODUCTION"]))
    if len(batches):
        written = batches["STAMP"].str.rpartition("/")[2].astype("int64")
        record = workspace.record(*batches.loc[written.idxmax(), KEY[:2]])
        about |= {"latest_settings": record.settings, "latest_versions": record.versions}
    return about | choices


def export_spectra(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """Every spectrum that passed the cuts, in the batches that `Workspace.batches` picks."""
    return _export_rows(Workspace(workspace), out, "spectra", None, which)


def export_candidates(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """The spectra with CANDIDATE set."""
    return _export_rows(Workspace(workspace), out, "candidates", "CANDIDATE", which)


def _export_rows(
    workspace: Workspace, out: PathLike, what: str, where: str | None, which: dict[str, Any]
) -> int:
    rows = workspace.chunks(workspace.batches(**which), columns=SPECTRA_COLUMNS, where=where)
    return write_table(rows, out, provenance(workspace, what, **which))


def export_findings(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """The faults shared by a petal or a run of fibers."""
    workspace = Workspace(workspace)
    findings = workspace.findings(workspace.batches(**which))
    return write_table(findings, out, provenance(workspace, "findings", **which))


def export_quasars(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """`quasar_catalogue`, which takes the keywords."""
    workspace = Workspace(workspace)
    quasars = quasar_catalogue(workspace, **which)
    return write_table(quasars, out, provenance(workspace, "quasars", **which))


def export_absorbers(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """A row for each doublet in each observation. `quasar_catalogue` takes the keywords."""
    workspace = Workspace(workspace)
    quasars = quasar_catalogue(workspace, repeats=True, **which)
    about = provenance(workspace, "absorbers", **which)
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
