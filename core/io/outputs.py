"""The one guard on every file that a user names for writing.

An earlier export may be replaced. An input, or a workspace's own file, never is.
"""

from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from zipfile import BadZipFile

import pyarrow.parquet as pq

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import fits
from fiberscope.io.tables import read_table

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
    if _holds_outside_data(path):
        raise InputError(
            f"{out} holds data that is no export of fiberscope's, so it is not replaced: "
            "choose another name, or delete it first"
        )
    if any(Path(known).exists() and path.samefile(known) for known in inputs):
        raise InputError(f"{out} is one of the inputs, so it is not replaced: choose another name")


def _holds_outside_data(path: Path) -> bool:
    """Whether it is a database, or FITS or a table of targets without an export's provenance."""
    with path.open("rb") as file:
        if file.read(13) == b"SQLite format":
            return True
    try:
        if fits.SUFFIX.search(path.name):
            with fits.opened(path) as hdus:
                return not any("ESCAPED" in hdu.read_header() for hdu in hdus)
        if path.suffix.lower() in _TABLES and not _has_provenance(path):
            read_table(path, [("TARGETID", "PLATE", "TILEID")], optional=[])
            return True
    except InputError:
        pass  # so it is no input either
    return False


def _has_provenance(table: Path) -> bool:
    """See `write_table`."""
    from openpyxl import load_workbook

    with suppress(OSError, ValueError, KeyError, BadZipFile):
        if table.suffix.lower() == ".parquet":
            return b"fiberscope" in (pq.read_schema(table).metadata or {})
        if table.suffix.lower() == ".xlsx":
            with closing(load_workbook(table, read_only=True)) as book:
                return "provenance" in book.sheetnames
    return Path(f"{table}.json").exists()
