"""Others' continua are made here from ours by known factors, which the comparison must find."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import fiberscope
from fiberscope import InputError
from fiberscope.io.picca import write_deltas
from fiberscope.quasars.comparison import compare_continua

MOCK_WAVE = np.arange(3500, 10001, 2.0)
PICCA_WAVE = np.arange(3600, 5772, 0.8)
COUNT = 40


@pytest.fixture(scope="module")
def others(scanned_quasars, tmp_path_factory):
    """The truth is ours / 1.1, and picca is 5% above it. Files list the quasars backwards."""
    workspace, folder = scanned_quasars[0], tmp_path_factory.mktemp("others")
    rows = fiberscope.quasar_catalogue(workspace)[:COUNT][::-1].reset_index(drop=True)
    fitted = fiberscope.continua(workspace, rows)
    table = Table({"TARGETID": rows["TARGETID"], "TRUE_CONT": fitted.observed(MOCK_WAVE)[0] / 1.1})
    table.meta = {"EXTNAME": "TRUE_CONT", "WMIN": 3500, "WMAX": 10000, "DWAVE": 2}
    (folder / "mock/0/7").mkdir(parents=True)
    table.write(folder / "mock/0/7/truth-16-7.fits")

    rest = PICCA_WAVE / (1 + fitted.z[:, None])
    flux = fitted.observed(PICCA_WAVE)[0] / 1.1 * transmission(PICCA_WAVE)
    cont = np.where((rest > 1040) & (rest < 1205), 1.05 * flux, np.nan)
    images = {"DELTA": flux / cont - 1, "WEIGHT": cont * 0 + 1, "CONT": cont}
    some = {name: image[:30] for name, image in images.items()}
    quasars = rows[:30].assign(MEANSNR=1.0)
    write_deltas(folder / "images/Delta/delta-1.fits.gz", PICCA_WAVE, quasars, some, "desi_dr3")
    hdus = [fits.PrimaryHDU()]
    for row, targetid in enumerate(quasars["TARGETID"]):
        columns = {"LOGLAM": np.log10(PICCA_WAVE)} | {n: image[row] for n, image in images.items()}
        hdus.append(fits.table_to_hdu(Table(columns)[np.isfinite(cont[row])]))
        hdus[-1].header["LOS_ID"] = targetid
    (folder / "tables").mkdir()
    fits.HDUList(hdus).writeto(folder / "tables/delta-1.fits")
    return workspace, folder


def transmission(wave):
    return 0.9 - (wave - 3600) / 7000


@pytest.mark.parametrize("layout", ["images", "tables"])
def test_known_errors_are_measured(others, layout):
    workspace, folder = others
    found = compare_continua(workspace, truth=folder / "mock", picca=folder / layout)
    quasars = found.quasars
    assert (len(quasars), quasars["PICCA_AFFE"].count()) == (COUNT, 30)
    np.testing.assert_allclose(quasars[["AFFE", "BIAS"]], 0.1, atol=0.002)
    np.testing.assert_allclose(quasars["PICCA_AFFE"].dropna(), 0.05, atol=0.003)
    observed = found.rest_wave * (1 + quasars["QSO_Z"].to_numpy()[:, None])
    known = np.isfinite(found.transmission)
    np.testing.assert_allclose(found.transmission[known], transmission(observed)[known], atol=0.004)
    assert np.isnan(found.ours[observed < 3599]).all()
    assert len(found.take(quasars["PICCA_AFFE"].isna()).truth) == 10
    assert "40 quasars against the true continua; median AFFE 0.100" in repr(found)


def test_with_no_truth_picca_is_measured_against_ours(others):
    workspace, folder = others
    found = compare_continua(workspace, picca=folder / "images")
    assert list(found.residuals()) == ["picca"] and "AFFE" not in found.quasars
    np.testing.assert_allclose(found.quasars["PICCA_AFFE"], np.full(30, 0.05), atol=0.003)


def test_files_that_cannot_serve_are_named(others, few_quasars, tmp_path):
    fits.PrimaryHDU().writeto(tmp_path / "truth-16-1.fits")
    for reason, given in {
        "Give true continua": {},
        "no TRUE_CONT": {"truth": tmp_path},
        "no file named delta": {"picca": tmp_path},
        "none of the scanned": {"truth": few_quasars},
        "not one of picca's": {"picca": others[1] / "mock/0/7/truth-16-7.fits"},
    }.items():
        with pytest.raises(InputError, match=reason):
            compare_continua(others[0], **given)
