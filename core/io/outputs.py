"""The one guard on every file that a user names for writing.

An earlier export may be replaced. An input, or a workspace's own file, never is.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from zipfile import BadZipFile

import pyarrow.parquet as pq

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import fits, loose
from fiberscope.io.tables import read_table
from fiberscope.io.target_lists import read_targets

WORKSPACE_MARKER = "workspace.json"
_WORKSPACE_PARTS = (
    *(WORKSPACE_MARKER, "labels.sqlite", "labels.sqlite-journal", "store.json", "token"),
    *("batches", "spectra", "lists", "selections", "maps", "comparison.parquet", "audit.parquet"),
    *("models", "catalogues", "inputs", "cache"),
)
_TABLES = ".csv", ".tsv", ".txt", ".parquet", ".xlsx"


def check_output(out: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Raise `InputError` unless `out`, a file or a folder, may be written.

    Args:
        out: What the user named.
        inputs: Files known to have been read. Data that fiberscope did not write are safe anyway.
    """
    path = Path(out)
    for part in (path.resolve(), *path.resolve().parents):
        if part.name.lower() in _WORKSPACE_PARTS and (part.parent / WORKSPACE_MARKER).exists():
            raise InputError(f"{out} belongs to the workspace {part.parent}: choose another name")
    if not path.is_file():
        return
    if any(Path(known).exists() and path.samefile(known) for known in inputs):
        raise InputError(f"{out} is one of the inputs, so it is not replaced: choose another name")
    if _holds_outside_data(path):
        raise InputError(
            f"{out} holds data that is no export of fiberscope's, or was edited, so it is not "
            "replaced: choose another name, or delete it first"
        )


def _holds_outside_data(path: Path) -> bool:
    """Whether it is a database, or FITS, targets or a spectrum without an export's provenance."""
    with path.open("rb") as file:
        if file.read(13) == b"SQLite format":
            return True
    try:
        if fits.SUFFIX.search(path.name):
            with fits.opened(path) as hdus:
                return not any("ESCAPED" in hdu.read_header() for hdu in hdus)
        if path.suffix.lower() in _TABLES and not _has_provenance(path):
            if loose.holds(path):
                return True
            with suppress(InputError):  # a bare list; small numbers could be anything
                if (read_targets(path).table["TARGETID"].abs() > 10**9).any():
                    return True
            read_table(path, [("TARGETID", "PLATE", "TILEID", "RA")], optional=[])
            return True
    except (InputError, ValueError):
        pass  # so it is no input either
    return False


def _has_provenance(table: Path) -> bool:
    """See `write_table`. An export that someone has edited, perhaps to label it, is theirs."""
    from openpyxl import load_workbook

    with suppress(OSError, ValueError, KeyError, AttributeError, BadZipFile):
        if table.suffix.lower() == ".parquet":
            return b"fiberscope" in (pq.read_schema(table).metadata or {})
        if table.suffix.lower() == ".xlsx":
            with closing(load_workbook(table, read_only=True)) as book:
                edited = book.properties.lastModifiedBy or book.properties.revision
                return "provenance" in book.sheetnames and not edited
        written = json.loads(Path(f"{table}.json").read_text()).get("sha256")
        return written is None or written == sha256_of(table)  # version 0.1.0 gave none
    return False


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
