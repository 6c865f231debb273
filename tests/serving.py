"""`fiberscope serve` as a subprocess on a free loopback port."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

FIBERSCOPE = str(Path(sys.executable).with_name("fiberscope"))
TOKEN = "a-token-for-the-tests"
PATIENCE = 180  # seconds: a loaded machine is slow to import Panel


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return value


def named(name):
    """The cookies of a visitor who has given this name."""
    return {"fiberscope_inspector": quote(name, safe="")}


def give_name(page, name):
    """Make a Playwright page's browser this inspector's, from its next load on."""
    place = {"domain": "127.0.0.1", "path": "/"}
    page.context.add_cookies([{"name": k, "value": v} | place for k, v in named(name).items()])


@dataclass
class Served:
    """`url` is the printed one, token included; `base` ends in a slash and has no token."""

    process: subprocess.Popen
    log: Path
    url: str

    @property
    def base(self):
        return self.url.partition("?")[0]

    @property
    def port(self):
        return urlsplit(self.url).port

    def link(self, page="", **query):
        """The address of a page, with the token if the server has one."""
        parts = filter(None, [urlencode(query), urlsplit(self.url).query])
        return f"{self.base}{page}?{'&'.join(parts)}".rstrip("?")

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def serving(workspace, *options, port=0, env=None, command=None, start=subprocess.Popen):
    """Serve a workspace, or its path. A server restarted on the same port has the same token.

    Unless the start itself is tested or timed, `tests.forked.serving` is quicker.
    """
    folder = getattr(workspace, "path", workspace)
    own = [FIBERSCOPE, "serve", "-w", str(folder), "--port", str(port), "--no-browser", *options]
    env = os.environ | {"FIBERSCOPE_TOKEN": TOKEN, "PYTHONUNBUFFERED": "1"} | (env or {})
    with tempfile.NamedTemporaryFile("w", suffix=".log") as output:
        log = Path(output.name)
        process = start(command or own, stdout=output, stderr=output, env=env)

        def announced():
            assert process.poll() is None, log.read_text()
            return re.search(r"fiberscope is at (\S+)\n", log.read_text())

        try:
            yield Served(process, log, wait_until(announced, "the server")[1])
        finally:
            process.terminate()
            process.wait(PATIENCE)
            print(log.read_text(), file=sys.stderr)  # pytest shows it if the test failed
