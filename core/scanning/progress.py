"""How far the scans of a workspace are, for a page in another process to show."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fiberscope.files import atomic

if TYPE_CHECKING:  # slow to import; see `behind`
    from fiberscope.workspace import Workspace

_SILENCE = 900  # seconds after which a scan is taken to be dead


class Progress(NamedTuple):
    """`total` is 0 while it is not known."""

    text: str
    done: int = 0
    total: int = 0


def note_of(folder: Path, process: int) -> Path:
    """The file in a workspace where a process says how far it is. Delete it when that ends."""
    return folder / "cache" / f"progress-{socket.gethostname()}-{process}.json"


def announce(note: Path, progress: Progress) -> None:
    with suppress(OSError), atomic(note) as partial:
        partial.write_text(json.dumps(progress))


@contextmanager
def announcing(workspace: "Workspace", text: str) -> Iterator[Callable[[Progress], None]]:
    """For a block of this process: yields the call that says more."""
    announce(note := note_of(workspace.path, os.getpid()), Progress(text))
    try:
        yield lambda progress: announce(note, progress)
    finally:
        note.unlink(missing_ok=True)


def read_progress(workspace: "Workspace") -> Progress | None:
    """Of the running scan that spoke last; None if none runs."""
    running = []
    for path in workspace.path.glob("cache/progress-*.json"):
        host, _, process = path.stem.removeprefix("progress-").rpartition("-")
        with suppress(OSError, ValueError):  # it has ended
            said = path.stat().st_mtime
            if host == socket.gethostname():
                with suppress(PermissionError):  # another user's
                    os.kill(int(process), 0)
            if time.time() - said < _SILENCE:
                running.append((said, Progress(*json.loads(path.read_text()))))
    return max(running)[1] if running else None
