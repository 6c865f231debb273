import numpy as np
import pytest

import fiberscope
from fiberscope.assets import BUNDLED_MODEL
from fiberscope.io.desi_writer import write_coadd, write_redrock
from fiberscope.simulate.healpix import mock_quasars, simulate_quasars
from fiberscope.simulate.instrument import WAVE, observe
from fiberscope.simulate.quasars import quasar_flux
from fiberscope.spenderq.inference import reconstruct
from fiberscope.spenderq.model import load_model
from tests.samples import make_spectra

COUNT = 120


def write_quasars(folder, spectra, *, tile=1, night=20220101, header=None):
    """Write spectra as a tile's quasars, close together on the sky; return the coadd's path."""
    targets = make_spectra(len(spectra), SPECTYPE="QSO").targets.drop(columns="TILEID")
    spectra = fiberscope.Spectra(spectra.arms, targets.assign(**spectra.targets))
    name = f"0-{tile}-thru{night}.fits"
    write_coadd(folder / f"coadd-{name}", spectra, header or {})
    write_redrock(folder / f"redrock-{name}", spectra.targets)
    return folder / f"coadd-{name}"


@pytest.fixture(scope="session")
def bright_quasars():
    """Noiseless flux, targets and answers."""
    rng = np.random.default_rng(5)
    z = rng.uniform(2.3, 3.4, COUNT)
    flux, truth = quasar_flux(WAVE, z, rng)
    return 6 * flux, make_spectra(COUNT, SPECTYPE="QSO", Z=z).targets.drop(columns="TILEID"), truth


@pytest.fixture(scope="session")
def quasar_spectra(bright_quasars):
    flux, targets, _ = bright_quasars
    return fiberscope.Spectra(observe(flux, np.random.default_rng(6)), targets)


@pytest.fixture(scope="session")
def scanned_quasars(bright_quasars, quasar_spectra, tmp_path_factory):
    """A workspace of those quasars, the first ten seen again on a second tile; targets; answers."""
    root, (flux, targets, truth) = tmp_path_factory.mktemp("quasars"), bright_quasars
    write_quasars(root, quasar_spectra)
    again = observe(flux[:10], np.random.default_rng(7), depth=0.3)
    write_quasars(root, fiberscope.Spectra(again, targets[:10]), tile=2)
    assert not fiberscope.scan(root, root / "w").problems
    return fiberscope.Workspace(root / "w"), targets, truth


@pytest.fixture(scope="session")
def scanned_boss(real_data, tmp_path_factory):
    boss, workspace = real_data / "boss", tmp_path_factory.mktemp("boss")
    assert not fiberscope.scan(boss, workspace, redshifts=boss / "quasars.csv").problems
    return workspace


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
