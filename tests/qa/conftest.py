import pytest

from fiberscope.qa.faults.detector import detect
from fiberscope.simulate.petals import Tile, mock_tile


@pytest.fixture(scope="session")
def healthy():
    """About 800 spectra of a dark tile, none with a fault. Do not change them."""
    return mock_tile(Tile(seed=11, fibers_per_petal=100, fault_rate=0))


@pytest.fixture(scope="session")
def assessed(healthy):
    """Do not change it."""
    return detect(healthy)
