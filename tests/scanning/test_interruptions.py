"""Scans and exports that are killed, run out of disk, run twice at once, or lose a worker."""

import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import h5py
import pandas as pd
import pytest
from typer.testing import CliRunner

from fiberscope import Workspace, scan
from fiberscope.cli import app
from tests.samples import write_tile
from tests.serving import FIBERSCOPE, free_port, wait_until

TILES = 8


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for tile in range(TILES):
        write_tile(root, tile, count=30)
    return root


@pytest.fixture(scope="module")
def reference(data, tmp_path_factory):
    scan(data, folder := tmp_path_factory.mktemp("reference"))
    return Workspace(folder)


def assert_complete(folder, reference):
    pd.testing.assert_frame_equal(Workspace(folder).table(), reference.table(), check_exact=True)


def results(folder):
    return list(folder.glob("batches/[!.]*.parquet"))


def on_a_full_disk(*arguments):
    """Run a command that cannot grow any file past 8 kB."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    command = [FIBERSCOPE, *map(str, arguments)]
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would keep what was cut short
    return subprocess.run(command, preexec_fn=limit, env=env, capture_output=True, text=True)


def test_a_killed_scan_is_finished_by_the_next(data, reference, tmp_path):
    with subprocess.Popen([FIBERSCOPE, "scan", data, "-w", tmp_path, "--workers=1"]) as process:
        wait_until(lambda: results(tmp_path), "a first result")
        process.kill()
    done = len(results(tmp_path))
    report = scan(data, tmp_path)
    assert (report.skipped, report.scanned) == (done, TILES - done)
    assert_complete(tmp_path, reference)


def test_a_scan_out_of_disk_stores_nothing_half_written(data, reference, tmp_path):
    scan(data / "tiles/cumulative/0", tmp_path)
    result = on_a_full_disk("scan", data, "-w", tmp_path)
    assert result.returncode == 1 and "too large" in result.stderr
    assert "Traceback" not in result.stderr
    assert len(list((tmp_path / "batches").iterdir())) == 1
    scan(data, tmp_path)
    assert_complete(tmp_path, reference)


@pytest.mark.parametrize(
    ("what", "name"),
    [("spectra", "out.csv"), ("spectra", "out.fits"), ("spectra", "out.xlsx"), ("tiles", "out.h5")],
)
def test_an_export_out_of_disk_leaves_nothing(reference, tmp_path, what, name):
    result = on_a_full_disk("export", what, tmp_path / name, "-w", reference.path)
    assert result.returncode == 1 and result.stderr.startswith("error: ")
    assert not list(tmp_path.iterdir())


def test_a_killed_export_leaves_no_result(reference, tmp_path):
    command = [FIBERSCOPE, "export", "tiles", tmp_path / "out.h5", "-w", reference.path]
    with subprocess.Popen(command) as process:
        wait_until(lambda: any(tmp_path.iterdir()), "the export to begin")
        process.kill()
    assert process.returncode == 0 or not (tmp_path / "out.h5").exists()
    assert CliRunner().invoke(app, list(map(str, command[1:]))).exit_code == 0
    with h5py.File(tmp_path / "out.h5") as file:
        assert len(file) == TILES


def test_two_scans_and_a_reader_share_a_workspace(data, reference, tmp_path):
    workspace = Workspace(tmp_path, create=True)
    scans = [subprocess.Popen([FIBERSCOPE, "scan", data, "-w", tmp_path]) for _ in range(2)]

    def read_while_they_run():
        assert len(workspace.table(columns=["TARGETID"])) % 60 == 0
        return all(process.poll() is not None for process in scans)

    wait_until(read_while_they_run, "both scans")
    assert [process.returncode for process in scans] == [0, 0]
    assert_complete(tmp_path, reference)


def test_dask_equals_a_local_run_though_a_worker_is_killed(data, reference, tmp_path):
    from distributed import Client

    port, folder = free_port(), tmp_path / "w"
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        running = stack.enter_context(ThreadPoolExecutor()).submit(
            scan, data, folder, scheduler=address
        )
        wait_until(lambda: results(folder), "a first result")
        workers[0].kill()
        report = running.result(timeout=180)
    assert (report.scanned, report.problems) == (TILES, [])
    assert_complete(folder, reference)
