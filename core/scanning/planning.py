"""Deciding what there is to do for a batch, given what the workspace has of it."""

from pathlib import Path

import pyarrow.parquet as pq

from fiberscope.errors import InputError
from fiberscope.io import fits
from fiberscope.io.batches import Batch
from fiberscope.scanning.batch_scan import Job
from fiberscope.scanning.renames import follow_renames, refuse_renamed
from fiberscope.scanning.report import ScanReport
from fiberscope.scanning.settings import Options, Settings
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import Record, amend, files_read, identify


def plan(
    batch: Batch,
    listed: frozenset[int],
    workspace: Workspace,
    options: Options,
    force: bool,
    report: ScanReport,
) -> Job | None:
    """None if the batch is done; then its stored account goes to `report`.

    With `listed` TARGETIDs, only those are wanted of it, unless it was scanned whole before.
    """
    fresh = options.settings(None)
    if not (path := workspace.result_path(*batch[:2])).exists():
        try:
            refuse_renamed(batch, workspace)
        except InputError as error:
            report.problems.append(str(error))
            return None
        return Job(batch, fresh, force, listed, only_listed=bool(listed))
    record = workspace.record(*batch[:2])
    batch = follow_renames(_with_stored_files(batch, record, force), record, path, force)
    stored = Settings(**record.settings)
    settings = options.settings(stored)
    if record.is_part:
        settings = settings._replace(quasars_only=fresh.quasars_only)
    report.kept.update(options.surprises(settings))
    changes = settings.changes_since(stored)
    if record.inputs != identify(batch.files):
        changes.append("the results of earlier files")

    has = frozenset(pq.read_table(path, columns=["TARGETID"])[0].to_pylist() if listed else [])
    only_listed = bool(listed) and record.is_part
    unfinished = record.is_part and not (listed and record.summary["PART"] == "listed")
    if changes or force or unfinished or not listed <= has:
        listed |= has if only_listed else frozenset()
        return Job(batch, settings, force, listed, only_listed, () if unfinished else (*changes,))
    files = [str(file) for file in batch.files]
    if (files, settings) != (record.files, stored):  # moved with their dates, or renamed
        amend(path, files=files, settings=settings._asdict())
    report.skipped += 1
    report.problems += record.problems
    report.account.update({} if listed else record.account)
    return None


def _with_stored_files(batch: Batch, record: Record, force: bool) -> Batch:
    """Scanning one petal must not drop the tile's others, even if they have all moved."""
    files, read = {}, files_read(record.files, record.problems)
    for stored in map(Path, record.files):
        beside = batch.files[0].with_name(stored.name)
        file = beside if beside.exists() and not stored.exists() else stored
        if file.exists() or (stored in read and not force):
            files[fits.stem(stored)] = file
    files |= {fits.stem(file): file for file in batch.files}
    return batch._replace(files=tuple(sorted(files.values(), key=lambda file: file.name)))
