"""The inspector in a notebook's cell, and the way back from it to Python."""

import subprocess
import sys
import tempfile
from itertools import count
from multiprocessing import Pipe
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import pandas as pd

from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io.outputs import WORKSPACE_MARKER
from fiberscope.io.target_lists import read_targets
from fiberscope.labels.exports import label_table
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists

SCREENS = "inspect", "quasars", "survey", "campaigns"


class _Server:
    """A process of `notebook_server`. It ends when its pipe closes, and so with the kernel."""

    def __init__(self, workspace: Workspace) -> None:
        self._pipe, theirs = Pipe()
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (it lives as long as the process)
        self._numbers = count(1)
        module = "fiberscope.dashboard.notebook_server"
        with theirs:
            self._process = subprocess.Popen(
                # -P: a notebook's folder may hold a random.py of its own.
                [sys.executable, "-P", "-m", module, workspace.path, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # interrupting a cell must not stop it
            )
        self.port = self._receive(0)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def ask(self, question: str) -> Any:
        if not self.running:
            raise InputError("The inspector has stopped: call fiberscope.show again")
        self._pipe.send((number := next(self._numbers), question))
        return self._receive(number)

    def stop(self) -> None:
        self._pipe.close()
        self._process.wait()

    def _receive(self, wanted: int) -> Any:
        number = answer = None
        try:
            while number != wanted:  # an interrupted cell leaves its answer behind
                number, answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._log.seek(0)
            raise RuntimeError(f"The inspector stopped:\n{self._log.read()[-2000:]}") from None
        if isinstance(answer, InputError):
            raise answer
        return answer


_servers: dict[Path, _Server] = {}  # one for each workspace, however often a cell is run


class Inspector:
    """What `show` returns. As a cell's result, it is the dashboard.

    Where several cells show one workspace, what is read back is of the one last worked in.
    """

    def __init__(self, workspace: Workspace, screen: str, options: dict, height: int) -> None:
        self.workspace = workspace
        self._screen, self._options, self._height = screen, options, height
        path = workspace.path.resolve()
        if path not in _servers or not _servers[path].running:
            _servers[path] = _Server(workspace)
        self._server = _servers[path]

    @property
    def selection(self) -> pd.DataFrame:
        """The stored rows of the queue, in its order: what was lassoed, or passes the filters."""
        return self.workspace.lookup(self._server.ask("selection"))

    @property
    def current(self) -> pd.DataFrame:
        """The stored row of the spectrum on screen."""
        return self.workspace.lookup(self._server.ask("current"))

    @property
    def labels(self) -> pd.DataFrame:
        """The workspace's labels in the classes on screen, as `label_table` gives them."""
        shown = self._server.ask("scheme") if self._server.running else None
        return label_table(LabelStore(self.workspace), scheme=shown or self._options.get("scheme"))

    def link(self) -> str:
        """An address that lets one browser on this machine in, within ten minutes."""
        return f"http://127.0.0.1:{self._server.port}/{self._page()}"

    def close(self) -> None:
        """Stop this workspace's server. Its labels are saved already."""
        self._server.stop()

    def __repr__(self) -> str:
        return f"Inspector({self.workspace.path.name!r}): in a notebook, or at its link()"

    def _repr_html_(self) -> str:
        place = {"port": self._server.port, "page": self._page()}
        return str(render(asset("shell/notebook.html"), place=place, height=self._height))

    def _page(self) -> str:
        return f"{self._screen}?{urlencode(self._options | {'ticket': self._server.ask('ticket')})}"


def show(
    things: Any,
    workspace: PathLike | Workspace = "fiberscope-workspace",
    *,
    screen: str = "inspect",
    height: int = 680,
    targets: Any = None,
    **options: Any,
) -> Inspector:
    """The dashboard in a notebook's cell. Python can read its lasso and its labels back.

    Args:
        things: A workspace; or anything that `scan` takes, which is scanned first.
        workspace: Where such things, and their labels, are kept.
        targets: Read and show only these: a list's file, a table, or TARGETIDs.
        screen: One of inspect, quasars, survey and campaigns.
        height: Of the cell's output, in pixels.
        **options: As in the screen's address, such as `tile=1000` or `colour="Z"`.
    """
    if screen not in SCREENS:
        raise InputError(f"No screen named {screen!r}; there are: {', '.join(SCREENS)}")
    if _is_workspace(things):
        if targets is None:
            return Inspector(Workspace(things), screen, options, height)
        things, workspace = [], things
    view = _scanned(things, workspace, targets)
    options = view | options if screen == "inspect" else options
    return Inspector(Workspace(workspace), screen, options, height)


def _scanned(things: Any, folder: PathLike | Workspace, targets: Any) -> dict[str, str]:
    """Scan them, and return the options that show them."""
    from fiberscope.scanning.gathering import view_of
    from fiberscope.scanning.scanner import scan

    report = scan(things, folder, targets=targets)
    for problem in report.problems:
        print(problem, file=sys.stderr)
    if targets is not None:
        return {"list": Lists.fitted(read_targets(targets).name)}
    return view_of(Workspace(folder), report.batches)


def _is_workspace(thing: Any) -> bool:
    named = isinstance(thing, str | Path) and Path(thing, WORKSPACE_MARKER).is_file()
    return named or isinstance(thing, Workspace)
