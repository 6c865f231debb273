"""Scanning one batch: read it, embed and score it, reconstruct its quasars, store the result."""

import json
import time
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from fiberscope.columns import STORED_SCHEMA, conform, to_frame
from fiberscope.errors import InputError
from fiberscope.io import fits
from fiberscope.io.batches import Batch, Problem
from fiberscope.io.reading import checksums, is_forest_quasar, read_batch
from fiberscope.spectra import Spectra
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import Record, identify, summarise, write_result

_SUMMARISED = [
    *("TARGETID", "SURVEY", "PROGRAM", "TILEID", "NIGHT", "EXPID", "RA", "DEC"),
    *("CANDIDATE", "FOF_CANDIDATE", "MODEL"),
]


class Settings(NamedTuple):
    """All that decides a result besides the files. `model` and `redshifts` are content hashes."""

    recipe: str
    seed: int
    model: str
    redshifts: str | None
    quasars_only: bool


def scan_batch(batch: Batch, folder: Path, settings: Settings) -> tuple[bool, list[Problem]]:
    """Scan `batch` into the workspace at `folder`; this is what a worker runs.

    Returns:
        Whether a result was stored, and what went wrong. No batch can stop the others.
    """
    problems: list[Problem] = []
    try:
        _scan(batch, Workspace(folder), settings, problems)
    except InputError as error:
        return False, [*problems, str(error)]
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) else None
        return False, [*problems, f"{batch.files[0].parent}: {batch.name}: {cause or repr(error)}"]
    return True, problems


def _scan(batch: Batch, workspace: Workspace, settings: Settings, problems: list[Problem]) -> None:
    from fiberscope.qa.assess import assess

    started = time.perf_counter()
    inputs = identify(batch.files)  # before reading, so that a change meanwhile forces a rescan
    catalogue = _catalogue(workspace.path, settings.redshifts)
    spectra = read_batch(
        batch, redshifts=catalogue, quasars_only=settings.quasars_only, problems=problems
    )
    rows = spectra.targets.assign(INDEX=np.arange(len(spectra)), CHECKSUM=checksums(spectra.arms))
    _refuse_namesake(batch, rows, workspace)
    findings = []
    if len(spectra):
        # One thread, as sums in another order would make the result depend on the machine's size.
        with threadpool_limits(1):
            assessment = assess(spectra, recipe=settings.recipe, seed=settings.seed)
        findings = [finding._asdict() for finding in assessment.findings]
        rows = rows.join([assessment.table, _quasar_columns(spectra, workspace, settings.model)])
    table = conform(_to_arrow(rows), STORED_SCHEMA)
    summary = summarise(to_frame(table.select(_SUMMARISED))) | {
        "PRODUCTION": batch.production,
        "BATCH": batch.name,
        "SIMULATED": len(rows) > 0 and _simulated(batch.files[rows["FILE"].iloc[0]]),
        "FINDINGS": json.dumps(findings, default=lambda number: number.item()),
        "SECONDS": time.perf_counter() - started,
    }
    files = [str(file) for file in batch.files]
    record = Record(files, inputs, settings._asdict(), _versions(), problems, summary)
    write_result(workspace.result_path(batch.production, batch.name), table, record)


def _quasar_columns(spectra: Spectra, workspace: Workspace, model: str) -> pd.DataFrame:
    """What SpenderQ gives, indexed by the quasars' positions in the batch."""
    positions = np.flatnonzero(is_forest_quasar(spectra.targets))
    if not len(positions):
        return pd.DataFrame()
    from fiberscope.quasars.continua import describe_quasars

    quasars = spectra if len(positions) == len(spectra) else spectra.take(positions)
    return describe_quasars(workspace, model, quasars).set_axis(positions)


def _to_arrow(rows: pd.DataFrame) -> pa.Table:
    def column(name: str) -> pa.Array:
        kind = STORED_SCHEMA.field(name).type
        return pa.array(rows[name], kind if pa.types.is_nested(kind) else None, from_pandas=True)

    return pa.table({name: column(name) for name in rows if name in STORED_SCHEMA.names})


def _refuse_namesake(batch: Batch, rows: pd.DataFrame, workspace: Workspace) -> None:
    """Other data under a stored batch's name would replace its results and take its labels."""
    if not workspace.result_path(batch.production, batch.name).exists():
        return
    stored = [Path(file) for file in workspace.record(batch.production, batch.name).files]
    now = {file.resolve() for file in batch.files}
    if elsewhere := [file for file in stored if file.exists() and file.resolve() not in now]:
        known = workspace.table(rows, columns=["CHECKSUM"], where="CHECKSUM != 0")["CHECKSUM"]
        if len(known) and not rows["CHECKSUM"].isin(known).any():
            raise InputError(
                f"{batch.files[0].parent}: the workspace has other spectra as batch {batch.name}, "
                f"from {elsewhere[0].parent}; scan these into another workspace"
            )


def _simulated(path: Path) -> bool:
    return fits.primary_header(path).get("SIMULATE") == "T"


@lru_cache(maxsize=1)
def _catalogue(folder: Path, name: str | None) -> pd.DataFrame | None:
    return pd.read_parquet(folder / "catalogues" / name) if name else None


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("fiberscope", "numpy", "numba", "torch", "umap-learn")}
