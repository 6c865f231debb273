"""Scanning in another process, behind a page. It ends with the process that started it.

Nothing slow is imported before that process starts, so it reads while the dashboard loads.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from fiberscope.errors import InputError
from fiberscope.processes import collect_seldom
from fiberscope.scanning.progress import Progress, announce, note_of

MAX_SCANS = 4
_SCANS: list["ScanBehind"] = []  # all that this process has begun


class ScanBehind:
    """A process that, from `start` on, runs `scans` with these arguments and prints its reports.

    Attributes:
        previews: Whether it first stores some spectra unscored, for `first_view`.
        problems: What it could not use so far, or why it stopped.
    """

    def __init__(
        self, paths: list[Path], folder: Path, *, previews: bool = False, **options: Any
    ) -> None:
        self.paths, self.folder = [path.absolute() for path in paths], folder.absolute()
        self.options, self.previews = options, previews
        self.problems: list[str] = []
        self._pipe, theirs = Pipe()
        with theirs:
            quiet = "-Wignore:resource_tracker"  # it would report the locks of stopped workers
            self._process = subprocess.Popen(
                [sys.executable, "-P", quiet, "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                start_new_session=True,
            )
        self._pipe.send((self.paths, self.folder, options, previews))
        _SCANS.append(self)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def first_view(self) -> dict[str, str]:
        """The URL options that show the first spectra, once those are stored."""
        try:
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            answer = InputError(self._last_words())
        if isinstance(answer, Exception):
            raise answer
        self._announce()
        return answer

    def start(self) -> None:
        self._announce()
        threading.Thread(target=self._attend, daemon=True).start()

    def _announce(self) -> None:
        announce(note_of(self.folder, self._process.pid), Progress("Starting the scan"))

    def _attend(self) -> None:
        with suppress(EOFError, ConnectionError), self._pipe:
            self._pipe.send("start")
            while True:
                self.problems += self._pipe.recv()
        if self._process.wait():
            self.problems.append(self._last_words())
        self._process.communicate()
        note_of(self.folder, self._process.pid).unlink(missing_ok=True)

    def _last_words(self) -> str:
        killed = self._process.wait() < 0
        cause = "was killed, perhaps for its memory" if killed else "failed: see the terminal"
        return f"The scan {cause}. Finished batches are kept, and opening it again goes on"


def scan_behind(paths: list[Path], folder: Path, **options: Any) -> None:
    ScanBehind(paths, folder, **options).start()


def scans_of(folder: Path) -> list[ScanBehind]:
    """Those into this workspace, running or not, the oldest first."""
    return [scan for scan in _SCANS if scan.folder == folder]


def problems_of(folder: Path) -> tuple[str, ...]:
    return tuple(dict.fromkeys(line for scan in scans_of(folder) for line in scan.problems))


def refuse_if_busy() -> None:
    if sum(scan.running for scan in _SCANS) >= MAX_SCANS:
        raise InputError(f"{MAX_SCANS} scans are running already: try again when one has ended")


def _end_with_parent(folder: Path) -> None:
    os.read(0, 1)  # nothing is sent, so this returns when the pipe closes
    note_of(folder, os.getpid()).unlink(missing_ok=True)
    os.killpg(0, signal.SIGTERM)  # the workers too


def _main(parent: Connection) -> None:
    sys.stdout.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]
    paths, folder, options, previews = parent.recv()
    threading.Thread(target=_end_with_parent, args=[folder], daemon=True).start()
    from fiberscope.scanning.gathering import first_view, gather
    from fiberscope.scanning.scanner import Scanner
    from fiberscope.scanning.watching import scans
    from fiberscope.workspace import Workspace

    def tell(problems: list[str]) -> None:
        sys.stderr.writelines(f"error: {problem}\n" for problem in problems)
        parent.send(problems)

    gathered = None  # the list that `first_view` made of the batches
    if previews:
        try:
            once = {name: value for name, value in options.items() if name != "interval"}
            view = first_view(scanner := Scanner(folder, **once), paths)
        except (InputError, OSError) as error:
            parent.send(error)
            return
        gathered = view.get("list") if scanner.targets is None else None
        parent.send(view)
    parent.recv()  # `start`
    os.nice(10)  # the page comes first
    try:
        for report, when in scans(paths, folder, **options):
            tell(report.problems)
            sys.stdout.writelines(f"{line}\n" for line in report.summary(folder, when))
            if gathered:
                gather(Workspace(folder), gathered, report.batches)
    except (InputError, OSError) as error:
        tell([str(error)])


if __name__ == "__main__":
    collect_seldom()
    with suppress(EOFError, ConnectionError):  # the parent has ended
        _main(Connection(int(sys.argv[1])))
