import shutil

import pytest

from fiberscope.labels.store import LabelStore
from fiberscope.scanning.scanner import scan
from fiberscope.simulate.healpix import simulate_quasars
from fiberscope.simulate.tiles import simulate_tiles
from fiberscope.workspace import Workspace
from tests.dashboard.inspect.driver import Screen
from tests.serving import serving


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
def served(store):
    with serving(store.workspace) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


@pytest.fixture
def screen(page):
    return Screen(page)
