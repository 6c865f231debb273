"""Scanning one batch: read it, embed and score it, reconstruct its quasars, store the result."""

import json
import time
import zlib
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
from fiberscope.io.account import Account
from fiberscope.io.batches import Batch, Problem
from fiberscope.io.catalogue import load_catalogue
from fiberscope.io.pixels import row_sums
from fiberscope.io.reading import is_forest_quasar, read_batch
from fiberscope.scanning.settings import Settings
from fiberscope.spectra import Spectra
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import Record, files_read, identify, summarise, write_result

_SUMMARISED = [
    *("TARGETID", "SURVEY", "PROGRAM", "TILEID", "NIGHT", "EXPID", "RA", "DEC"),
    *("CANDIDATE", "FOF_CANDIDATE", "MODEL"),
]


class Job(NamedTuple):
    """A batch to scan, and in words what its result will replace."""

    batch: Batch
    settings: Settings
    replaces: tuple[str, ...] = ()


def scan_batch(job: Job, folder: Path, force: bool) -> tuple[Account | None, list[Problem]]:
    """Scan a batch into the workspace at `folder`; this is what a worker runs.

    Returns:
        Its account if a result was stored, and what went wrong. No batch can stop the others.
    """
    batch = job.batch
    problems: list[Problem] = []
    try:
        return _scan(batch, Workspace(folder), job.settings, force, problems), problems
    except InputError as error:
        return None, [*problems, str(error)]
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) else None
        return None, [*problems, f"{batch.files[0].parent}: {batch.name}: {cause or repr(error)}"]


def read_for_scan(
    batch: Batch,
    workspace: Workspace,
    settings: Settings,
    problems: list[Problem],
    account: Account | None = None,
) -> Spectra:
    """A spectrum that is stored stays, though it is no quasar any more: it may have labels."""
    keep = []
    if (path := workspace.result_path(*batch[:2])).exists():
        stored = pd.read_parquet(path, columns=["TARGETID", "SLOT"])
        keep = list(stored.itertuples(index=False, name=None))
    return read_batch(
        batch,
        redshifts=_catalogue(workspace.path, settings.redshifts),
        quasars_only=settings.quasars_only,
        all_quasars=True,
        keep=keep,
        problems=problems,
        account=account,
    )


def digest(spectra: Spectra) -> int:
    """A number that changes with anything that was read from the batch's own files."""
    targets = spectra.targets.drop(columns=["SURVEY", "PROGRAM"])  # from the table of tiles
    parts = [pd.util.hash_pandas_object(targets).to_numpy()]
    parts += [part for arm in spectra.arms.values() for part in (arm.wave, row_sums(arm.ivar))]
    return zlib.crc32(b"".join(part.tobytes() for part in parts))


def _scan(
    batch: Batch, workspace: Workspace, settings: Settings, force: bool, problems: list[Problem]
) -> Account:
    from fiberscope.qa.assess import assess

    started, account = time.perf_counter(), Account()
    inputs = identify(batch.files)  # before reading, so that a change meanwhile forces a rescan
    spectra = read_for_scan(batch, workspace, settings, problems, account)
    rows = spectra.targets.assign(INDEX=np.arange(len(spectra)))
    if (path := workspace.result_path(*batch[:2])).exists():
        earlier = workspace.record(*batch[:2])
        _refuse_namesake(batch, rows, earlier, workspace)
        if not force:
            _refuse_loss(batch, problems, earlier)
    findings, passed = [], int((~rows["CUT"]).sum())
    if passed:
        # One thread, as sums in another order would make the result depend on the machine's size.
        with threadpool_limits(1):
            assessment = assess(spectra.take(slice(passed)), **settings.of_the_map())
        findings = [finding._asdict() for finding in assessment.findings]
        rows = rows.join(assessment.table)
    rows = rows.join(_quasar_columns(spectra, workspace, settings.model))
    table = conform(_to_arrow(rows), STORED_SCHEMA)
    summary = summarise(to_frame(table.select(_SUMMARISED))) | {
        "PRODUCTION": batch.production,
        "BATCH": batch.name,
        "INSTRUMENT": spectra.instrument.name,
        "ALGORITHMS": settings.algorithms,
        "SPECTRA": passed,
        "PART": "quasars" if settings.quasars_only else None,
        "SIMULATED": len(rows) > 0 and _simulated(batch.files[rows["FILE"].iloc[0]]),
        "FINDINGS": json.dumps(findings, default=lambda number: number.item()),
        "SECONDS": time.perf_counter() - started,
    }
    files = [str(file) for file in batch.files]
    record = Record(files, inputs, settings._asdict(), _versions(), problems, summary)
    record.account, record.digest = dict(+account), digest(spectra)
    write_result(path, table, record)
    return account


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


def _refuse_loss(batch: Batch, problems: list[Problem], earlier: Record) -> None:
    """A file that cannot be read today would take its stored spectra out of the workspace."""
    now = {fits.stem(file) for file in files_read(batch.files, problems)}
    if lost := [f for f in files_read(earlier.files, earlier.problems) if fits.stem(f) not in now]:
        raise InputError(
            f"{batch.files[0].parent}: batch {batch.name} is left as it was, as it would lose the "
            f"spectra of {lost[0].name}; restore that file, or scan with --force"
        )


def _refuse_namesake(
    batch: Batch, rows: pd.DataFrame, earlier: Record, workspace: Workspace
) -> None:
    """Other data under a stored batch's name would replace its results and take its labels."""
    stored = [Path(file) for file in earlier.files]
    now = {file.resolve() for file in batch.files}
    if elsewhere := [file for file in stored if file.exists() and file.resolve() not in now]:
        known = workspace.table(rows, columns=["FILE", "CHECKSUM"], where="CHECKSUM != 0")
        known = known["CHECKSUM"][known["FILE"].isin(map(stored.index, elsewhere))]
        if len(known) and not rows["CHECKSUM"].isin(known).any():
            raise InputError(
                f"{batch.files[0].parent}: the workspace has other spectra as batch {batch.name}, "
                f"from {elsewhere[0].parent}; scan these into another workspace"
            )


def _simulated(path: Path) -> bool:
    return fits.is_fits(path) and fits.primary_header(path, "SIMULATE").get("SIMULATE") in (
        True,
        "T",
    )


@lru_cache(maxsize=1)
def _catalogue(folder: Path, name: str | None) -> pd.DataFrame | None:
    return load_catalogue(folder / "catalogues" / name) if name else None


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("fiberscope", "numpy", "numba", "torch", "umap-learn")}
