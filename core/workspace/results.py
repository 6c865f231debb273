"""One batch's result file: a Parquet table, with a record of how it was made in its metadata."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.batches import reader_of
from fiberscope.io.nights import petals_of
from fiberscope.migrations.workspace import WORKSPACE

SUMMARY_SCHEMA = pa.schema(
    [
        (name, pa.string())
        for name in ("PRODUCTION", "BATCH", "SURVEY", "PROGRAM", "INSTRUMENT", "PART")
    ]
    + [(name, pa.int64()) for name in ("TILEID", "NIGHT", "EXPID", "ALGORITHMS")]
    + [(name, pa.int64()) for name in ("SPECTRA", "CANDIDATES", "FOF_CANDIDATES", "QUASARS")]
    + [(name, pa.float64()) for name in ("RA", "DEC", "SECONDS")]
    + [("SIMULATED", pa.bool_()), ("FINDINGS", pa.string())]
    + [(name, pa.int64()) for name in ("TARGETID_MIN", "TARGETID_MAX")]
)


@dataclass
class Record:
    """How a batch was scanned.

    Attributes:
        files: The spectra's files; the FILE column counts into this list.
        inputs: By file name, the size and modification time of those and of their companions.
        settings: All else that decides the result.
        versions: Of the libraries used.
        problems: The files that had to be left out, and why.
        summary: The batch's row of `Workspace.batches`.
        account: What was read, cut and not matched.
        digest: Of the content that was read.
        assessment: The fault score's constants, and the checks that did not apply.
        first_names: See `Batch`.
    """

    files: list[str]
    inputs: dict[str, list[int]]
    settings: dict[str, Any]
    versions: dict[str, str]
    problems: list[str]
    summary: dict[str, Any]
    account: dict[str, Any] = field(default_factory=dict)
    digest: int | None = None
    assessment: dict[str, Any] = field(default_factory=dict)
    first_names: dict[str, str] = field(default_factory=dict)

    @property
    def is_part(self) -> bool:
        """Whether it has only a list's spectra or a preview, which any whole scan replaces."""
        return self.summary.get("PART") in ("listed", "preview")

    @property
    def petals(self) -> list[int]:
        """Those whose files could be read, whether or not a spectrum of theirs passed the cuts."""
        return sorted(petals_of(files_read(self.files, self.problems)))


def files_read(files: Iterable[PathLike], problems: list[str]) -> list[Path]:
    """Those that no problem is about."""
    return [Path(f) for f in files if not any(line.startswith(f"{f}: ") for line in problems)]


def identify(files: Iterable[Path]) -> dict[str, list[int]]:
    """The `Record.inputs` of these files as they are now."""
    paths = [path for file in files for path in (file, *reader_of(file).companions(file))]
    found = {path.name: path.stat() for path in paths if path.exists()}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in found.items()}


def write_result(path: Path, table: pa.Table, record: Record) -> None:
    # Files that the workspace itself keeps move with it.
    root = f"{os.path.normpath(path.parents[1])}/"
    files = [
        file.removeprefix(root) if file.startswith(f"{root}spectra/") else file
        for file in record.files
    ]
    about = json.dumps({"format": WORKSPACE.version} | vars(record) | {"files": files})
    table = table.replace_schema_metadata({"fiberscope": about})
    # For numbers, a dictionary takes half as long again to write, and more room.
    text = [column.name for column in table.schema if column.type == pa.string()]
    packing = "zstd" if len(table) > 30 else "none"  # a few rows would hardly shrink
    with atomic(path) as partial:
        pq.write_table(table, partial, compression=packing, use_dictionary=text)


def read_record(path: Path) -> Record:
    try:
        about = json.loads(pq.read_metadata(path).metadata[b"fiberscope"])
    except (pa.ArrowInvalid, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: delete it and scan its batch again") from error
    root = os.path.normpath(path.parents[1])
    about["files"] = [file if file[0] == "/" else f"{root}/{file}" for file in about["files"]]
    return Record(**WORKSPACE.upgrade(about, about.pop("format"), str(path)))


def amend(path: Path, **fields: Any) -> None:
    """Change fields of a result's `Record`, and none of its rows."""
    write_result(path, pq.ParquetFile(path).read(), replace(read_record(path), **fields))


def summarise(table: pa.Table) -> dict[str, Any]:
    """The part of a batch's summary that its rows give."""
    summary: dict[str, Any] = {"SPECTRA": len(table)}
    for name in ("SURVEY", "PROGRAM", "TILEID", "NIGHT", "EXPID"):
        values = set(table[name].unique().to_pylist()) - {None}
        summary[name] = values.pop() if len(values) == 1 else None
    for name in ("CANDIDATE", "FOF_CANDIDATE"):
        summary[f"{name}S"] = pc.sum(table[name], min_count=0).as_py()
    summary["QUASARS"] = len(table) - table["MODEL"].null_count
    if len(table):
        ids = table["TARGETID"].to_numpy()
        summary |= {"TARGETID_MIN": int(ids.min()), "TARGETID_MAX": int(ids.max())}
    ra, dec = (table[name].to_numpy() for name in ("RA", "DEC"))
    if (placed := np.isfinite(ra + dec)).any():
        first = ra[placed][0]
        east = (ra[placed] - first + 180) % 360 - 180  # a tile can straddle RA 0
        summary |= {"RA": (first + east.mean()) % 360, "DEC": dec[placed].mean()}
    return summary
