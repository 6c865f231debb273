"""How far the scans of a workspace are, for a page in another process to show."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from fiberscope.files import PathLike, atomic
from fiberscope.workspace import Workspace

_SILENCE = 900  # seconds after which a scan is taken to be dead


class Progress(NamedTuple):
    """`total` is 0 while it is not known."""

    text: str
    done: int = 0
    total: int = 0


def announce(workspace: Workspace, progress: Progress, process: int) -> Path:
    """Say where a process is; return the file, which is to be deleted when it ends."""
    path = workspace.path / "cache" / f"progress-{socket.gethostname()}-{process}.json"
    with suppress(OSError), atomic(path) as partial:
        partial.write_text(json.dumps(progress))
    return path


@contextmanager
def announcing(workspace: Workspace, text: str) -> Iterator[Callable[[Progress], object]]:
    """For a block of this process: yields the call that says more."""
    path = announce(workspace, Progress(text), os.getpid())
    try:
        yield lambda progress: announce(workspace, progress, os.getpid())
    finally:
        path.unlink(missing_ok=True)


def read_progress(workspace: PathLike | Workspace) -> Progress | None:
    """Of the running scan that spoke last; None if none runs."""
    running = []
    for path in Workspace(workspace).path.glob("cache/progress-*.json"):
        host, _, process = path.stem.removeprefix("progress-").rpartition("-")
        with suppress(OSError, ValueError):  # it has ended
            said = path.stat().st_mtime
            if host == socket.gethostname():
                with suppress(PermissionError):  # another user's
                    os.kill(int(process), 0)
            if time.time() - said < _SILENCE:
                running.append((said, Progress(*json.loads(path.read_text()))))
    return max(running)[1] if running else None
