"""The real command, forked from a process that has done its imports, which is most of a start."""

import multiprocessing
import os
import sys
from contextlib import chdir
from functools import cache, partial
from multiprocessing import forkserver
from pathlib import Path

from tests import serving as real


@cache
def forks():
    """A context of `multiprocessing`. A process has one fork server, so every test takes this."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.preloaded"])
    with chdir(Path(__file__).parents[1]):  # where it finds that module
        forkserver.ensure_running()
    return context


def _run(command, log, env):
    from fiberscope.cli import main

    os.environ.clear()
    os.environ.update(env)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(output, stream)
    sys.argv = list(map(str, command))
    main()


class Forked:
    """As much of `subprocess.Popen` as the tests use. Both streams go to the file `stdout`."""

    def __init__(self, command, stdout, stderr, env):
        self._process = forks().Process(target=_run, args=(command, stdout.name, dict(env)))
        self._process.start()
        self.pid, self.kill, self.terminate = (
            self._process.pid,
            self._process.kill,
            self._process.terminate,
        )

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, "it has not ended"
        return self.poll()


serving = partial(real.serving, start=Forked)
