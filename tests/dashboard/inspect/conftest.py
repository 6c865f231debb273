import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from fiberscope.labels.store import LabelStore
from fiberscope.scanning.scanner import scan
from fiberscope.simulate.healpix import simulate_quasars
from fiberscope.simulate.tiles import simulate_tiles
from fiberscope.workspace import Workspace
from tests.browsers import FIREFOX_ADVICE, find_firefox
from tests.dashboard.inspect.driver import Screen
from tests.dashboard.inspect.firefox import firefox
from tests.samples import make_spectra, quick_workspace, write_petal
from tests.serving import serving


@pytest.fixture(scope="session")
def scanned(tmp_path_factory):
    """Two small simulated tiles, with faults, and 300 quasars. Change only `workspace`, a copy."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "viewer"
    with FileLock(folder.with_suffix(".lock")):  # the first worker scans for all
        if not (folder / "done").exists():
            tiles, quasars = folder / "tiles", folder / "quasars"
            simulate_tiles(tiles, count=2, fibers_per_petal=40, fault_rate=0.08, exposures=2)
            simulate_quasars(quasars, count=300, seed=0)
            scan([tiles, quasars], folder / "workspace", workers=1)
            (folder / "done").touch()
    return Workspace(folder / "workspace")


@pytest.fixture
def workspace(scanned, tmp_path):
    return Workspace(shutil.copytree(scanned.path, tmp_path / "workspace"))


@pytest.fixture
def store(workspace):
    """The labels behind `served`: none at first."""
    with closing(LabelStore(workspace)) as store:
        yield store


@pytest.fixture(scope="session")
def server(scanned, tmp_path_factory):
    """The link that says what it shows, and the running server."""
    folder = tmp_path_factory.mktemp("served")
    (link := folder / "shown").symlink_to(shutil.copytree(scanned.path, folder / "first"))
    command = [sys.executable, Path(__file__).with_name("switching.py"), link]
    with serving("", command=command) as running:
        yield link, running


@pytest.fixture
def serve(server):
    """Gives a server of any workspace. The test fails if it logs an error."""
    link, running = server
    before = len(running.log.read_text())

    def show(workspace):
        link.unlink()
        link.symlink_to(workspace.path)
        return running

    yield show
    assert "Traceback" not in running.log.read_text()[before:]


@pytest.fixture
def served(serve, store):
    return serve(store.workspace)


@pytest.fixture
def bare(tmp_path):
    """A workspace with no redshift or coordinate."""
    write_petal(tmp_path / "data", make_spectra(4, Z=np.nan, RA=np.nan, DEC=np.nan))
    return quick_workspace(tmp_path / "bare", tmp_path / "data")


@pytest.fixture
def screen(page):
    """In Chromium. All is laid out and Bokeh draws, but no test looks at the window's pixels."""
    page.add_init_script(
        'addEventListener("DOMContentLoaded", () => (document.body.style.opacity = 0))'
    )
    return Screen(page).sign("visitor")


@pytest.fixture(scope="module")
def gecko(tmp_path_factory):
    if (program := find_firefox()) is None:
        pytest.skip(FIREFOX_ADVICE)
    with firefox(program, tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


@pytest.fixture(params=["chromium", "firefox"])
def either(request):
    """`screen` in each browser. Firefox's page has only the calls of `firefox.Page`."""
    if request.param == "chromium":
        yield request.getfixturevalue("screen")
    else:
        with request.getfixturevalue("gecko").page() as page:
            yield Screen(page).sign("visitor")
