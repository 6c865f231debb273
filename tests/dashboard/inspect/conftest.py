import itertools
import shutil

import numpy as np
import pytest

from fiberscope.labels.store import LabelStore
from fiberscope.scanning.scanner import scan
from fiberscope.simulate.healpix import simulate_quasars
from fiberscope.simulate.tiles import simulate_tiles
from fiberscope.workspace import Workspace
from tests.browsers import FIREFOX_ADVICE, find_firefox
from tests.dashboard.inspect.driver import PATIENCE, Screen
from tests.dashboard.inspect.firefox import firefox
from tests.samples import make_spectra, quick_workspace, write_petal
from tests.serving import serving

_visitors = (f"visitor {number}" for number in itertools.count())


@pytest.fixture(scope="session")
def scanned(tmp_path_factory):
    """Two small simulated tiles, with faults, and 300 quasars. It has no labels: leave it so."""
    folder = tmp_path_factory.mktemp("viewer")
    simulate_tiles(folder / "tiles", count=2, fibers_per_petal=40, fault_rate=0.08, exposures=2)
    simulate_quasars(folder / "quasars", count=300, seed=0)
    scan([folder / "tiles", folder / "quasars"], folder / "workspace", workers=1)
    return Workspace(folder / "workspace")


@pytest.fixture
def fresh(scanned, tmp_path):
    """A copy of `scanned` for one test."""
    return Workspace(shutil.copytree(scanned.path, tmp_path / "workspace"))


@pytest.fixture(scope="session")
def store(scanned, tmp_path_factory):
    """The labels behind `served`. Tests keep apart by their inspectors' names."""
    copy = shutil.copytree(scanned.path, tmp_path_factory.mktemp("served") / "workspace")
    return LabelStore(Workspace(copy))


@pytest.fixture(scope="session")
def server(store):
    with serving(store.workspace) as running:
        yield running


@pytest.fixture
def served(server):
    """The server that most tests share. A test fails if it logs an error meanwhile."""
    before = len(server.log.read_text())
    yield server
    assert "Traceback" not in server.log.read_text()[before:]


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """A workspace with no campaign, redshift or coordinate, and its server."""
    folder = tmp_path_factory.mktemp("bare")
    write_petal(folder / "data", make_spectra(4, Z=np.nan, RA=np.nan, DEC=np.nan))
    workspace = quick_workspace(folder / "workspace", folder / "data")
    with serving(workspace) as running:
        yield workspace, running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture
def screen(page):
    """In Chromium, for an inspector who has no labels yet."""
    page.set_default_timeout(PATIENCE)
    return Screen(page).sign(next(_visitors))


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
            yield Screen(page).sign(next(_visitors))
