import numpy as np
import pytest

import fiberscope
from fiberscope.quasars.continua import absorption, reconstruct, refit
from fiberscope.simulate.instrument import WAVE
from fiberscope.spenderq.model import Model, save_model
from fiberscope.spenderq.paper.spender import SpenderNetwork
from tests.spenderq.fixtures import write_quasars


def test_arrays_need_no_workspace_and_give_what_a_scan_gives(scanned_quasars):
    workspace = scanned_quasars[0]
    quasar = fiberscope.quasar_catalogue(workspace)[20:21]
    arm = workspace.load(quasar).merged()
    spectrum = fiberscope.Spectra.from_arrays(
        arm.wave, arm.flux[0], arm.ivar[0], Z=quasar["Z"].item()
    )
    stored = fiberscope.continua(workspace, quasar)
    np.testing.assert_allclose(reconstruct(spectrum).continuum, stored.continuum, rtol=0.003)
    with pytest.raises(fiberscope.InputError, match="one has none"):
        reconstruct(fiberscope.Spectra.from_arrays(arm.wave, arm.flux[0], arm.ivar[0]))


def test_a_trial_redshift_refits_the_continuum(scanned_quasars):
    workspace = scanned_quasars[0]
    quasar = fiberscope.quasar_catalogue(workspace, only_bals=True).nlargest(1, "BAL_WIDTH")
    spectrum, [row] = workspace.load(quasar), quasar.to_dict("records")
    same, wrong = (refit(workspace, spectrum, z) for z in (row["Z"], 1.2))
    assert same.row["FIT_OK"] and not wrong.row["FIT_OK"] and wrong.continua.z == 1.2
    stored = absorption(workspace, row, WAVE)
    np.testing.assert_allclose(same.absorption, stored, atol=0.02)
    trough = 1549.5 * (1 + row["Z"]) * (1 - row["BAL_SPEED"] / 299792.458)
    assert stored.bal[np.abs(WAVE - trough) < 100].min() < 0.6
    with pytest.raises(fiberscope.InputError, match=r"between 0\.5 and 5"):
        refit(workspace, spectrum, 7.0)


def test_the_papers_network_leaves_other_redshifts_alone(quasar_spectra, tmp_path):
    save_model(Model([SpenderNetwork()]), tmp_path / "paper")
    spectra = quasar_spectra.take([0, 1])
    spectra = fiberscope.Spectra(spectra.arms, spectra.targets.assign(Z=[1.5, 2.5]))
    report = fiberscope.scan(
        write_quasars(tmp_path, spectra), tmp_path / "w", model=tmp_path / "paper"
    )
    assert not report.problems
    assert fiberscope.quasar_catalogue(tmp_path / "w")["Z"].tolist() == [2.5]
