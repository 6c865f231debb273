"""The process behind `show`: the dashboard's server, which also answers the notebook's kernel.

Apart from the kernel, it stays quick while a cell runs, and shares no library's global state.
"""

import os
import re
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

import pandas as pd

from fiberscope.dashboard.auth.tickets import TicketAuthenticator
from fiberscope.dashboard.inspect import screen
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.server import serve
from fiberscope.errors import InputError
from fiberscope.labels.store import LabelStore
from fiberscope.processes import collect_seldom
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace


class _Answers:
    """Each public method is a question that the kernel may ask."""

    def __init__(self, tickets: TicketAuthenticator) -> None:
        self._state: State | None = None
        self.ticket = tickets.issue
        screen.WATCHERS.append(self._note)

    def selection(self) -> pd.DataFrame:
        state = self._state
        return state.points.keys(state.queue.rows) if state else pd.DataFrame(columns=KEY)

    def current(self) -> pd.DataFrame:
        state = self._state
        return pd.DataFrame([state.current] if state and state.current else [], columns=KEY)

    def scheme(self) -> str | None:
        return self._state.labels.scheme.name if self._state else None

    def _note(self, state: State) -> None:
        self._state = state


def _answer(kernel: Connection, answers: _Answers) -> None:
    with suppress(EOFError, OSError):
        while True:
            number, question = kernel.recv()
            kernel.send((number, getattr(answers, question)()))
    os.kill(os.getpid(), signal.SIGTERM)  # the kernel is gone, however it ended


def main(path: str, descriptor: str) -> None:
    """Answer number 0 is the port, or the `InputError` that kept the server from starting."""
    kernel = Connection(int(descriptor))
    try:
        workspace = Workspace(path)
        tickets = TicketAuthenticator(LabelStore(workspace))
        answering = threading.Thread(target=_answer, args=[kernel, _Answers(tickets)], daemon=True)

        def announce(line: str) -> None:
            if port := re.search(r"http://127\.0\.0\.1:(\d+)/", line):
                kernel.send((0, int(port[1])))
                answering.start()

        serve(workspace, port=0, open_browser=False, authenticator=tickets, announce=announce)
    except InputError as error:
        kernel.send((0, error))


if __name__ == "__main__":
    collect_seldom()
    main(*sys.argv[1:])
