import numpy as np
import pytest

from fiberscope.assets import BUNDLED_MODEL
from fiberscope.simulate.healpix import mock_quasars, simulate_quasars
from fiberscope.spenderq.inference import reconstruct
from fiberscope.spenderq.model import load_model


@pytest.fixture(scope="session")
def bundled():
    return load_model(BUNDLED_MODEL)


@pytest.fixture(scope="session")
def mock():
    """Spectra that the bundled model has not seen, and their answers."""
    return mock_quasars(500, np.random.default_rng(77), brightness=1.5)


@pytest.fixture(scope="session")
def fits(bundled, mock):
    return reconstruct(bundled, mock[0])


@pytest.fixture(scope="session")
def few_quasars(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    simulate_quasars(folder, count=60, seed=5, brightness=0.3)
    return folder
