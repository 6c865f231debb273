"""Pointing a workspace at a new place of its data."""

from collections.abc import Iterable
from pathlib import Path

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io.batches import Batch, Problem, search
from fiberscope.scanning.batch_scan import Job, digest, read_for_scan, to_table
from fiberscope.scanning.folders import FolderNames
from fiberscope.scanning.settings import ALGORITHMS, Settings
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import Record, amend, identify


def relocate(
    paths: PathLike | Iterable[PathLike],
    workspace: PathLike | Workspace,
    *,
    problems: list[Problem] | None = None,
) -> int:
    """Point the workspace at a new place or copy of its data, without scanning again.

    A batch is matched by its files' names and sizes. Where their dates differ too, they are read,
    and must hold what was scanned.

    Args:
        paths: Where the data are now.
        workspace: What was scanned.
        problems: If given, a batch whose files there have changed is noted here.

    Returns:
        The number of batches that now point there.
    """
    workspace, moved = Workspace(workspace), 0
    names = set(workspace.batches()["BATCH"])
    for found in search(paths, names=names, name_loose=FolderNames(workspace.path)).batches:
        if not (path := workspace.result_path(*found[:2])).exists():
            continue
        record, there = workspace.record(*found[:2]), {file.name: file for file in found.files}
        files = [there.get(Path(file).name, Path(file)) for file in record.files]
        batch = found._replace(files=tuple(files), first_names=(*record.first_names.items(),))
        inputs = _inputs_to_record(batch, record, workspace)
        if inputs is not None:
            amend(path, files=[str(file) for file in files], inputs=inputs)
            moved += 1
        elif problems is not None:
            problems.append(
                f"{found.files[0].parent}: the files of batch {found.name} are not those that "
                "were scanned; to use them, scan them"
            )
    return moved


def _inputs_to_record(
    batch: Batch, record: Record, workspace: Workspace
) -> dict[str, list[int]] | None:
    """The batch's `Record.inputs` from now on, or None if its files have changed."""
    inputs, settings = identify(batch.files), Settings(**record.settings)
    if _sizes(inputs) != _sizes(record.inputs):
        return None
    if inputs == record.inputs or record.digest is None or settings.algorithms != ALGORITHMS:
        return record.inputs  # with the old dates, what cannot be checked is not taken for done
    try:
        spectra = read_for_scan(Job(batch, settings), workspace, [])
    except InputError:
        return None
    return inputs if digest(spectra, to_table(spectra.targets)) == record.digest else None


def _sizes(inputs: dict[str, list[int]]) -> dict[str, int]:
    return {name: size for name, (size, _) in inputs.items()}
