"""Which batch a folder of loose files is.

Their labels go by the batch's name, so a folder keeps that name when it is renamed or moved, and
no other folder gets it.
"""

from contextlib import suppress
from functools import cached_property
from itertools import count, islice
from pathlib import Path

import pyarrow.parquet as pq

from fiberscope.errors import InputError
from fiberscope.io import loose
from fiberscope.io.outputs import WORKSPACE_MARKER
from fiberscope.io.pixels import read_checked
from fiberscope.workspace import Workspace

_COMPARED = 5  # files, of which most must hold what was scanned


class FolderNames:
    """Names the folders of one search, for the workspace at `path`, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __call__(self, file: Path) -> str:
        """The name of the file's batch."""
        if (folder := file.parent.resolve()) not in self._named:
            self._named[folder] = self._earlier_name(file.parent) or self._new_name(file)
        return self._named[folder]

    @cached_property
    def _stored(self) -> dict[str, list[Path]]:
        if not (self._path / WORKSPACE_MARKER).exists():
            return {}
        workspace = Workspace(self._path)
        names = [
            name for name in workspace.batches()["BATCH"] if name.startswith(loose.BATCH_PREFIX)
        ]
        return {
            name: list(map(Path, workspace.record("", name).files))
            for name in names
            if workspace.result_path("", name).exists()
        }

    @cached_property
    def _named(self) -> dict[Path, str]:
        return {files[0].parent.resolve(): name for name, files in self._stored.items()}

    @cached_property
    def _gone(self) -> set[str]:
        return {name for name, files in self._stored.items() if not any(map(Path.exists, files))}

    def _earlier_name(self, folder: Path) -> str | None:
        """Of a stored batch that has moved here, or was copied here under its folder's name."""
        for name, stored in self._stored.items():
            if name in self._gone or stored[0].parent.name == folder.name:
                here = filter(Path.exists, (folder / file.name for file in stored))
                same = [self._has_spectrum_of(name, file) for file in islice(here, _COMPARED)]
                if 2 * sum(same) > len(same):
                    self._gone.discard(name)
                    return name
        return None

    def _has_spectrum_of(self, name: str, file: Path) -> bool:
        stored = pq.read_table(Workspace(self._path).result_path("", name), columns=["CHECKSUM"])
        with suppress(InputError):
            return read_checked([file], [0], [0])[1][0] in stored[0].to_numpy()
        return False

    def _new_name(self, file: Path) -> str:
        plain, taken = loose.batch_name(file), {*self._stored, *self._named.values()}
        names = (plain if number == 1 else f"{plain}-{number}" for number in count(1))
        return next(name for name in names if name not in taken)
