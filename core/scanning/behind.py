"""Scanning in another process, behind a page. It ends with the process that started it."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from fiberscope.errors import InputError
from fiberscope.scanning.progress import Progress, announce
from fiberscope.scanning.watching import scans
from fiberscope.workspace import Workspace

MAX_SCANS = 4
_RUNNING: set[subprocess.Popen] = set()


def refuse_if_busy() -> None:
    if len(_RUNNING) >= MAX_SCANS:
        raise InputError(f"{MAX_SCANS} scans are running already: try again when one has ended")


def scan_behind(paths: list[Path], workspace: Workspace, **options: Any) -> subprocess.Popen:
    """Start `scans`, and have it print its reports."""
    command = [sys.executable, "-P", "-m", __name__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    _RUNNING.add(process)
    note = announce(workspace, Progress("Starting the scan"), process.pid)

    def attend() -> None:
        assert process.stdin is not None
        with process.stdin:
            pickle.dump((paths, workspace.path, options), process.stdin)
            process.stdin.flush()
            process.wait()
        note.unlink(missing_ok=True)
        _RUNNING.discard(process)

    threading.Thread(target=attend, daemon=True).start()
    return process


def _end_with_parent(workspace: Workspace) -> None:
    os.read(0, 1)  # nothing more is sent, so this returns when the pipe closes
    announce(workspace, Progress("Stopping"), os.getpid()).unlink(missing_ok=True)
    os.killpg(0, signal.SIGTERM)  # the workers too


def _main() -> None:
    sys.stdout.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]
    paths, folder, options = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, args=[Workspace(folder)], daemon=True).start()
    try:
        for report, when in scans(paths, folder, **options):
            sys.stderr.writelines(f"error: {problem}\n" for problem in report.problems)
            sys.stdout.writelines(f"{line}\n" for line in report.summary(folder, when))
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    os.nice(10)  # the page comes first
    _main()
