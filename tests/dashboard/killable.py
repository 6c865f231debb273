"""Starts the real server again each time a line comes in, and prints its pid and URL.

Forking after the imports makes a start cost a fraction of a second.
"""

import gc
import os
import sys

import fiberscope.dashboard.inspect.page  # noqa: F401
from fiberscope.dashboard.server import serve
from fiberscope.workspace import Workspace


def announce(line):
    if line.startswith("fiberscope is at"):
        print(os.getpid(), line.split()[-1], flush=True)


if __name__ == "__main__":
    gc.disable()  # a collection would make each child copy all of its memory
    for _ in sys.stdin:
        if (child := os.fork()) == 0:
            serve(Workspace(sys.argv[1]), port=0, open_browser=False, announce=announce)
            os._exit(0)
        os.waitpid(child, 0)
