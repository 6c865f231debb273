"""PostgreSQL and nginx, started for the tests on free loopback ports in temporary folders."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.serving import free_port, wait_until


def program(name, package, *folders):
    found = shutil.which(name) or shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        pytest.skip(f"{name} is not installed (apt-get install {package})")
    return Path(found).resolve()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    """A cluster of our own, with a password, as the port is open to the machine's other users."""

    def __init__(self):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._bin = program("initdb", "postgresql", *folders).parent
        self._owner = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder, self._password = Path(tempfile.mkdtemp()), secrets.token_hex(8)
        self._port, self._running = free_port(), False
        (self._folder / "password").write_text(self._password)
        for path in (self._folder, self._folder / "password") if self._owner else ():
            shutil.chown(path, self._owner)
        access = ("--username=tester", "--pwfile=password", "--auth=scram-sha-256")
        self._run("initdb", *access, "--no-sync", "--encoding=UTF8", "--locale=C")

    def _run(self, name, *arguments):
        command = [self._bin / name, "-D", self._folder / "data", *arguments]
        done = subprocess.run(command, user=self._owner, cwd=self._folder, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()

    def start(self):
        if not self._running:
            options = f"-h 127.0.0.1 -p {self._port} -k {self._folder}"
            self._run("pg_ctl", "start", "--timeout=180", "--log=log", "-o", options)
            self._running = True

    def crash(self):
        """Stop with no checkpoint, as a power cut would."""
        if self._running:
            self._run("pg_ctl", "stop", "--mode=immediate")
            self._running = False

    def remove(self):
        self.crash()
        shutil.rmtree(self._folder)

    def new_database(self):
        """The URL of an empty database, spelled as Procfile hosts spell it."""
        self.start()
        server, name = f"tester:{self._password}@127.0.0.1:{self._port}", f"t{secrets.token_hex(6)}"
        with psycopg.connect(f"postgresql://{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgres://{server}/{name}"


@contextmanager
def nginx(port, locations):
    """A real nginx with these `location` blocks."""
    binary = program("nginx", "nginx", "/usr/sbin")
    with tempfile.TemporaryDirectory() as folder:
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        user = f"user {getpass.getuser()};" if os.geteuid() == 0 else ""
        Path(folder, "nginx.conf").write_text(
            f"{user} daemon off; pid {folder}/pid; events {{}} http {{ access_log off; {paths} "
            f"server {{ listen 127.0.0.1:{port}; {locations} }} }}"
        )
        process = subprocess.Popen([binary, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
        try:
            wait_until(lambda: process.poll() is not None or listening(port), "nginx")
            assert process.poll() is None
            yield
        finally:
            process.terminate()
            process.wait()
