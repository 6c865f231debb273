"""Scanning one batch: read it, embed and score it, reconstruct its quasars, store the result."""

import io
import json
import time
import zlib
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from fiberscope.columns import STORED_SCHEMA, TARGET_SCHEMA, conform, to_frame
from fiberscope.errors import InputError
from fiberscope.io import fits
from fiberscope.io.account import NOT_RUN, Account
from fiberscope.io.batches import Batch, Problem
from fiberscope.io.catalogue import load_catalogue
from fiberscope.io.pixels import row_sums
from fiberscope.io.reading import is_forest_quasar, on_good_fiber, read_batch
from fiberscope.scanning.settings import Settings
from fiberscope.spectra import Spectra
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import Record, files_read, identify, summarise, write_result

# SURVEY and PROGRAM may come from the production's table of tiles.
_OF_THE_FILES = [*(n for n in TARGET_SCHEMA.names if n not in ("SURVEY", "PROGRAM")), "CHECKSUM"]
_TYPES = {field.name: field.type for field in STORED_SCHEMA}

Part = tuple[np.ndarray, Any]  # the positions of some spectra; a frame or dict of their columns


class Job(NamedTuple):
    """A batch to scan.

    Attributes:
        force: Even if stored spectra go with a file that is lost.
        listed: TARGETIDs to keep whatever the cuts say; with `only_listed`, to keep alone.
        replaces: In words, what its result will replace.
    """

    batch: Batch
    settings: Settings
    force: bool = False
    listed: frozenset[int] = frozenset()
    only_listed: bool = False
    replaces: tuple[str, ...] = ()


class Scores(NamedTuple):
    """What was measured, the findings as JSON, and `Record.assessment`."""

    parts: list[Part]
    findings: str = "[]"
    assessment: dict[str, Any] | None = None

    @property
    def not_run(self) -> list[str]:
        """The account's keys for the checks that did not apply."""
        skipped = (self.assessment or {}).get("skipped", {})
        return [f"{NOT_RUN}{check}, as {why}" for check, why in skipped.items()]


def scan_batch(job: Job, folder: Path) -> tuple[Account | None, list[Problem]]:
    """Scan a batch into the workspace at `folder`; this is what a worker runs.

    Returns:
        Its account if a result was stored, and what went wrong. No batch can stop the others.
    """
    batch = job.batch
    problems: list[Problem] = []
    try:
        return _scan(job, Workspace(folder), problems), problems
    except InputError as error:
        return None, [*problems, str(error)]
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) else None
        return None, [*problems, f"{batch.files[0].parent}: {batch.name}: {cause or repr(error)}"]


def read_for_scan(
    job: Job, workspace: Workspace, problems: list[Problem], account: Account | None = None
) -> Spectra:
    """A spectrum that is stored stays, though it is no quasar any more: it may have labels."""
    batch, settings, keep = job.batch, job.settings, []
    if (path := workspace.result_path(*batch[:2])).exists():
        stored = pd.read_parquet(path, columns=["TARGETID", "SLOT"])
        keep = list(stored.itertuples(index=False, name=None))
    return read_batch(
        batch,
        redshifts=catalogue_of(workspace, settings),
        quasars_only=settings.quasars_only,
        all_quasars=True,
        keep=keep,
        listed=job.listed,
        masks=False,
        problems=problems,
        account=account,
    )


def digest(spectra: Spectra, table: pa.Table) -> int:
    """A number that changes with anything in a batch's own files. `table` is from `to_table`."""
    csv.write_csv(table.select(_OF_THE_FILES), content := io.BytesIO())
    for arm in spectra.arms.values():
        content.write(arm.wave.tobytes() + row_sums(arm.ivar).tobytes())
    return zlib.crc32(content.getvalue())


def _scan(job: Job, workspace: Workspace, problems: list[Problem]) -> Account:
    started, account = time.perf_counter(), Account()
    inputs = identify(job.batch.files)  # before reading, so that a change meanwhile forces a rescan
    spectra = read_for_scan(job, workspace, problems, account)
    scores = score(spectra, workspace, job.settings)
    account.update(scores.not_run)
    table = to_table(spectra.targets, *scores.parts, INDEX=np.arange(len(spectra)))
    summary = {
        "PART": "quasars" if job.settings.quasars_only else None,
        "FINDINGS": scores.findings,
        "SECONDS": time.perf_counter() - started,
    }
    more = {
        "account": dict(+account),
        "digest": digest(spectra, table),
        "assessment": scores.assessment or {},
    }
    store(job, workspace, table, inputs, problems, summary, **more)
    return account


def score(spectra: Spectra, workspace: Workspace, settings: Settings) -> Scores:
    """Assess those that pass the cuts, which come first, and reconstruct the quasars."""
    from fiberscope.qa.assess import assess
    from fiberscope.qa.faults.constants import CONSTANTS

    if not (passed := len(spectra) - int(spectra.targets["CUT"].sum())):
        return Scores([_quasar_columns(spectra, workspace, settings.model)])
    scored = spectra if passed == len(spectra) else spectra.take(slice(passed))
    assessment = assess(scored, **settings.of_the_map())
    quasars = _quasar_columns(spectra, workspace, settings.model)
    findings = [finding._asdict() for finding in assessment.findings]
    return Scores(
        [(np.arange(passed), assessment.table), quasars],
        json.dumps(findings, default=lambda number: number.item()),
        {"constants": CONSTANTS.to_dict(), "skipped": assessment.skipped},
    )


def store(
    job: Job,
    workspace: Workspace,
    table: pa.Table,
    inputs: dict[str, list[int]],
    problems: list[Problem],
    summary: dict[str, Any],
    **more: Any,
) -> None:
    """Write a batch's result, unless that loses what is stored. `more` are fields of `Record`."""
    batch, first = job.batch, table.select(["INSTRUMENT", "FILE"])[:1].to_pylist()
    about = {
        "PRODUCTION": batch.production,
        "BATCH": batch.name,
        "INSTRUMENT": first[0]["INSTRUMENT"] if first else None,
        "ALGORITHMS": job.settings.algorithms,
        "SPECTRA": 0 if summary["PART"] == "preview" else table["CUT"].to_pylist().count(False),
        "SIMULATED": bool(first) and _simulated(batch.files[first[0]["FILE"]]),
        "FINDINGS": "[]",
    }
    files, settings = [str(file) for file in batch.files], job.settings._asdict()
    summary = summarise(table) | about | summary
    more["first_names"] = dict(batch.first_names)
    record = Record(files, inputs, settings, _versions(), problems, summary, **more)
    if (path := workspace.result_path(*batch[:2])).exists():
        earlier = workspace.record(*batch[:2])
        if record.is_part and not earlier.is_part:  # another scan has stored all of it meanwhile
            return
        _refuse_namesake(batch, table, earlier, workspace)
        if not job.force:
            _refuse_loss(batch, problems, earlier)
    write_result(path, table, record)


def catalogue_of(workspace: Workspace, settings: Settings) -> pd.DataFrame | None:
    return _catalogue(workspace.path, settings.redshifts)


def _quasar_columns(spectra: Spectra, workspace: Workspace, model: str) -> Part:
    rows = np.flatnonzero(is_forest_quasar(spectra.targets) & on_good_fiber(spectra.targets))
    if not len(rows):
        return rows, {}
    from fiberscope.quasars.continua import describe_quasars

    return describe_quasars(workspace, model, spectra, rows)


def to_table(targets: pd.DataFrame, *parts: Part, **arrays: np.ndarray) -> pa.Table:
    """As it is stored: null in the rows that a part does not have."""
    columns, every = {name: pa.array(arrays[name]) for name in arrays}, np.arange(len(targets))
    for rows, part in ((every, targets), *parts):
        places = np.full(len(targets), -1)
        places[rows] = np.arange(len(rows))
        whole, picks = (places == every).all(), pa.array(places, mask=places < 0)
        for name, values in part.items():
            if name in _TYPES:
                column = _as_arrow(getattr(values, "values", values), _TYPES[name])
                columns[name] = column if whole else column.take(picks)
    return conform(pa.table(columns), STORED_SCHEMA)


def _as_arrow(values: Any, kind: pa.DataType) -> pa.Array:
    if values.ndim == 2:
        flat = pa.array(values.ravel(), from_pandas=True)
        return pa.ListArray.from_arrays(values.shape[1] * np.arange(len(values) + 1), flat)
    return pa.array(values, kind if pa.types.is_nested(kind) else None, from_pandas=True)


def _refuse_loss(batch: Batch, problems: list[Problem], earlier: Record) -> None:
    """A file that cannot be read today would take its stored spectra out of the workspace."""

    def known_as(files: list[Path], first_names: dict[str, str]) -> dict[str, Path]:
        return {fits.SUFFIX.sub("", first_names.get(f.name, f.name)): f for f in files}

    now = known_as(files_read(batch.files, problems), dict(batch.first_names))
    then = known_as(files_read(earlier.files, earlier.problems), earlier.first_names)
    if lost := [file for name, file in then.items() if name not in now]:
        raise InputError(
            f"{batch.files[0].parent}: batch {batch.name} is left as it was, as it would lose the "
            f"spectra of {lost[0].name}; restore that file, or scan with --force"
        )


def _refuse_namesake(batch: Batch, table: pa.Table, earlier: Record, workspace: Workspace) -> None:
    """Other data under a stored batch's name would replace its results and take its labels."""
    stored = [Path(file) for file in earlier.files]
    now = {file.resolve() for file in batch.files}
    if elsewhere := [file for file in stored if file.exists() and file.resolve() not in now]:
        rows = to_frame(table.select(["PRODUCTION", "BATCH", "CHECKSUM"]))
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
