"""Files that were renamed since they were scanned.

A loose file with no TARGETID gets one from its name, and its labels go by that. So a file that
holds what another name held when it was scanned is known by that name from then on.
"""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq

from fiberscope.errors import InputError
from fiberscope.io import desi
from fiberscope.io.batches import Batch, is_renamed, reader_of
from fiberscope.io.pixels import read_checked
from fiberscope.io.targets import read_target_rows
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import Record, identify

Mark = tuple[int, int]  # a spectrum's ROW and CHECKSUM


def follow_renames(batch: Batch, record: Record, result: Path, force: bool) -> Batch:
    """`batch` with its `first_names`, and without the stored files that are now others of it.

    Args:
        batch: With the files of its `record`, whether or not they exist.
        record, result: How it was scanned, and the file of its rows.
        force: Look inside even the files whose size and date are as recorded.
    """
    if reader_of(max(batch.files, key=Path.exists)) is desi:  # see `refuse_renamed`
        return batch
    stamps, stored = identify(batch.files), [Path(file).name for file in record.files]
    same = {name for name in stamps if stamps[name] == record.inputs.get(name) and not force}
    changed = [file for file in batch.files if file.name not in same]
    was = _former_names(changed, _stored_marks(result, stored, same))
    left = set(was.values())

    files = tuple(file for file in batch.files if file.exists() or file.name not in left)
    was = {name: name for name in stored if name not in left} | was
    known = {
        f.name: record.first_names.get(was[f.name], was[f.name]) for f in files if f.name in was
    }
    # A new file may bear the name that another is still known by.
    taken = {record.first_names.get(name, name) for name in stored}
    for name in (file.name for file in files if file.name not in known):
        names = (name if number == 1 else f"{number}/{name}" for number in count(1))
        known[name] = next(each for each in names if each not in taken)
    renamed = tuple((name, first) for name, first in known.items() if name != first)
    return batch._replace(files=files, first_names=renamed)


def refuse_renamed(batch: Batch, workspace: Workspace) -> None:
    """A DESI file's name is its batch's, so under a new one its spectra would count twice."""
    if reader_of(file := batch.files[0]) is not desi or not is_renamed(file):
        return
    try:
        ids = read_target_rows([batch], None).rows["TARGETID"].to_numpy()
    except InputError:  # the scan will say why
        return
    known = workspace.find(ids, [*KEY[:2], "FILE", "ROW", "CHECKSUM"])
    for row in known.drop_duplicates([*KEY[:2], "FILE"]).itertuples():
        record = workspace.record(row.PRODUCTION, row.BATCH)
        earlier = Path(record.files[row.FILE])
        same_size = record.inputs.get(earlier.name, [0])[0] == file.stat().st_size
        if same_size and row.CHECKSUM and (row.ROW, row.CHECKSUM) in _marks(file):
            raise InputError(
                f"{file}: it was scanned as {earlier}, and would count twice. Give it that name "
                "again, or scan it into another workspace"
            )


def _stored_marks(result: Path, names: list[str], same: set[str]) -> dict[str, Mark]:
    """One spectrum of each stored file that is not the `same`. A blank one tells nothing."""
    if same.issuperset(names):
        return {}
    rows = pq.read_table(result, columns=["FILE", "ROW", "CHECKSUM"]).to_pydict().values()
    return {
        names[file]: (row, checksum)
        for file, row, checksum in zip(*rows, strict=True)
        if checksum and names[file] not in same
    }


def _former_names(files: Iterable[Path], stored: dict[str, Mark]) -> dict[str, str]:
    """By their names, under which other name `files` were stored."""
    held = {file.name: _marks(file) for file in files} if stored else {}
    kept = {name for name, mark in stored.items() if mark in held.get(name, ())}
    vacated: dict[Mark, list[str]] = {}
    for name in sorted(stored.keys() - kept):
        vacated.setdefault(stored[name], []).append(name)
    former = {}
    for name in sorted(held.keys() - kept):
        if names := next(filter(None, map(vacated.get, held[name])), None):
            former[name] = names.pop(0)
    return former


def _marks(file: Path) -> list[Mark]:
    try:
        rows = read_target_rows([Batch("", "", (file,))], None).rows["ROW"].to_numpy()
        return list(enumerate(read_checked([file], 0 * rows, rows)[1].tolist()))
    except InputError:  # the scan will say why
        return []
