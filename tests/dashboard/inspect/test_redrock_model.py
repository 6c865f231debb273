"""Redrock's model from its files, and how the viewer draws it."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from fiberscope.dashboard.plot.curves import picture
from fiberscope.dashboard.runtime.spectrum_cache import SpectrumCache
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.errors import InputError
from fiberscope.io.desi_writer import write_coadd
from fiberscope.io.exposures import read_exposures
from fiberscope.io.redrock_model import redrock_model
from fiberscope.labels.label import observations_of
from tests.samples import make_spectra, quick_workspace, write_petal

COEFFICIENTS = [2.0, -0.5, 0.25, 0.1]


def fitted(folder, name, version, z, resolution=None):
    """A coadd of two spectra whose redrock file, in the other order, has a fit for the second."""
    spectra = make_spectra(2)
    coadd, ids = folder / "coadd-0-1-thru1.fits", spectra.targets["TARGETID"].to_numpy()
    write_coadd(coadd, spectra, {}, resolution)
    kind, _, subtype = name.partition(":::")
    table = {"TARGETID": ids[::-1], "Z": [z, 0], "SPECTYPE": [kind] * 2, "SUBTYPE": [subtype] * 2}
    table["COEFF"] = [COEFFICIENTS + [0] * 6, [0] * 10]
    header = fits.Header({"TEMNAM00": name, "TEMVER00": version})
    hdus = [fits.PrimaryHDU(header=header), fits.BinTableHDU(Table(table), name="REDSHIFTS")]
    fits.HDUList(hdus).writeto(folder / "redrock-0-1-thru1.fits")
    return coadd, ids.tolist()


@pytest.mark.parametrize(
    ("name", "version", "file", "z"),
    [("QSO:::HIZ", "1.1", "QSO-HIZ-v1.1", 2.6), ("STAR:::K", "unknown", "STAR-K-v0.1", 1e-4)],
)
def test_a_model_from_real_templates_matches_a_fine_sum(
    real_data, tmp_path, name, version, file, z
):
    coadd, ids = fitted(tmp_path, name, version, z)
    wave, flux = redrock_model(coadd, ids[1], 1, real_data / "templates").arms["B"]
    basis, header = fits.getdata(real_data / f"templates/rrtemplate-{file}.fits", 0, header=True)
    rest = header["CRVAL1"] + header["CDELT1"] * np.arange(basis.shape[1])
    rest = 10**rest if name.startswith("QSO") else rest
    fine = wave[:, None] + np.linspace(-0.398, 0.398, 200)
    expected = np.interp(fine / (1 + z), rest, COEFFICIENTS @ basis[:4]).mean(axis=1)
    if name.startswith("QSO"):
        expected *= np.exp(-0.00554 * (wave / 1215.67) ** 3.182 * (wave < 1215.67 * (1 + z)))
    clear = np.abs(wave - 1215.67 * (1 + z)) > 2
    np.testing.assert_allclose(flux[clear], expected[clear], atol=1e-3 * np.abs(expected).max())


def test_the_resolution_matrix_is_applied_the_right_way_round(tmp_path):
    basis = fits.ImageHDU(np.tile(np.arange(2000.0, 11000), (4, 1)), name="BASIS_VECTORS")
    basis.header.update(CRVAL1=2000.0, CDELT1=1.0)
    basis.writeto(tmp_path / "rrtemplate-GALAXY-None-v2.6.fits")
    bands = {
        arm: np.zeros((2, 11, n), "f4") for arm, n in zip("BRZ", (2751, 2326, 2881), strict=True)
    }
    bands["R"][1, 3] = 1  # out[i] = in[i + 2]
    coadd, ids = fitted(tmp_path, "GALAXY", "2.6", 0.25, bands)
    wave, flux = redrock_model(coadd, ids[1], 1, tmp_path).arms["R"]
    np.testing.assert_allclose(flux[:-2], sum(COEFFICIENTS) * wave[2:] / 1.25)
    with pytest.raises(InputError, match="no coefficients"):
        redrock_model(coadd, ids[0], 0, tmp_path)


def test_a_missing_template_is_named_and_no_other_version_stands_in(real_data):
    coadd = real_data / "desi/tiles/coadd-4-80613-thru20210324.fits"
    with pytest.raises(InputError, match=r"rrtemplate-GALAXY-None-v2\.6\.fits is not in"):
        redrock_model(coadd, 39633345008634465, 0, real_data / "templates")


def test_an_rrmodel_is_smoothed_like_the_data_subtracted_and_moved(tmp_path):
    spectra = make_spectra(3, Z=0.2)
    hdus = [
        fits.PrimaryHDU(),
        fits.BinTableHDU(Table.from_pandas(spectra.targets), name="REDSHIFTS"),
    ]
    for name, arm in spectra.arms.items():
        arm.flux[:] = np.c_[[1, 2, 3]] * np.exp(-0.5 * ((arm.wave - 5000) / 3) ** 2)
        hdus += [fits.ImageHDU(arm.wave, name=f"{name}_WAVELENGTH")]
        hdus += [fits.ImageHDU(arm.flux, name=f"{name}_MODEL")]
    coadd = write_petal(tmp_path / "data", spectra)
    fits.HDUList(hdus).writeto(coadd.with_name(coadd.name.replace("coadd", "rrmodel")))
    workspace = quick_workspace(tmp_path / "workspace", tmp_path / "data")
    item = SpectrumCache(workspace).get(observations_of(workspace.table())[1])

    def curves(plot, z):
        return picture(item, LIGHT, plot, frozenset(["model"]), 4.0, z).curves

    data, model = curves("flux", 0.2)
    assert model.values.max() == pytest.approx(2 * 3 / 5, rel=0.02)  # widths add in quadrature
    np.testing.assert_allclose(model.values, data.values, atol=1e-6)
    np.testing.assert_allclose(curves("residual", 0.2)[0].values, 0, atol=1e-6)
    moved = curves("flux", 0.5)[1]
    assert moved.wave[np.nanargmax(moved.values)] == pytest.approx(5000 * 1.5 / 1.2, abs=1.6)


def test_a_real_exposure_is_found_beside_its_coadd(real_data):
    coadd = real_data / "desi/tiles/coadd-5-169-thru20210419.fits"
    with fits.open(coadd.with_name("spectra-5-169-thru20210419.fits")) as hdus:
        row, flux = hdus["FIBERMAP"].data[-1], hdus["R_FLUX"].data[-1]
        [exposure] = read_exposures(coadd, int(row["TARGETID"]))
        assert exposure.targets["EXPID"].tolist() == [row["EXPID"]]
        np.testing.assert_array_equal(exposure.arms["R"].flux[0], flux)
