"""Files are known by their content, and give the same spectrum however it was saved."""

import shutil

import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.nddata import StdDevUncertainty
from astropy.table import Table
from specutils import Spectrum, SpectrumCollection, SpectrumList
from specutils.utils.wcs_utils import vac_to_air

from fiberscope import InputError, find_batches, read_batch
from fiberscope.io.conversion import as_spectra
from tests.samples import FIRST_ID, make_spectra, write_petal

WAVE = 10 ** (3.6 + 1e-4 * np.arange(400))
FLUX = 5 + np.random.default_rng(0).normal(0, 0.5, 400)
ERROR = np.full(400, 0.5)
AIR = vac_to_air(WAVE * u.AA, method="Morton2000").value
CGS = u.Unit("erg/(s cm2 AA)")
JANSKY = (1e-17 * CGS).to_value(u.Jy, u.spectral_density(WAVE * u.AA))


def read(path):
    [batch], problems = find_batches(path)
    assert not problems
    return read_batch(batch)


def assert_is_the_spectrum(spectra, row=0):
    arm = spectra.merged()
    np.testing.assert_allclose(arm.wave, WAVE, atol=0.01)
    np.testing.assert_allclose(arm.flux[row], FLUX, rtol=1e-4)
    np.testing.assert_allclose(arm.ivar[row], 4, rtol=1e-4)


def text(columns, before="", **options):
    content = before + pd.DataFrame(columns).to_csv(index=False, **options)
    return lambda path: path.write_text(content)


def table(columns, **options):
    return lambda path: Table(columns, **options).write(path)


def image(*others, **cards):
    cards = {"CRVAL1": 3.6001, "CRPIX1": 2, "CD1_1": 1e-4, "DC-FLAG": 1} | cards
    header = fits.Header({name: value for name, value in cards.items() if value is not None})
    return fits.HDUList([fits.PrimaryHDU(FLUX, header), *others]).writeto


SAVED = {
    "plain.csv": text({"wavelength": WAVE, "flux": FLUX, "ivar": ERROR**-2}),
    "excel.csv": text(
        {"Error": ERROR, "Flux": FLUX, "Wavelength (nm)": WAVE / 10},
        "\ufeffMy spectrum\n\n",
        sep=";",
        decimal=",",
    ),
    "air.tsv": text({"wave_air": AIR, "f_lambda": FLUX, "flux_var": ERROR**2}, sep="\t"),
    "cgs.txt": text(
        {"loglam": np.log10(WAVE), "flux": FLUX / 1e17, "sigma": ERROR / 1e17}, sep=" "
    ),
    "jansky.csv": text({"lambda [Å]": WAVE, "flux [Jy]": FLUX * JANSKY, "err": ERROR * JANSKY}),
    "bare.dat": text(np.c_[AIR, FLUX, ERROR][::-1], "# air wavelengths\n", sep=" ", header=False),
    "comma.txt": text(np.c_[WAVE, FLUX, ERROR], sep="\t", decimal=",", header=False),
    "savetxt.dat": lambda path: np.savetxt(path, np.c_[WAVE, FLUX, ERROR], header="wave flux err"),
    "bare.csv": text(np.c_[WAVE, FLUX, ERROR], header=False),
    "row of units.csv": text(
        np.c_[WAVE / 10, FLUX * JANSKY, ERROR * JANSKY], "wave,flux,err\nnm,Jy,Jy\n", header=False
    ),
    "units.ecsv": table(
        {"wave": WAVE / 1e4 * u.um, "flux": FLUX * 1e-17 * CGS, "error": ERROR * 1e-17 * CGS}
    ),
    "plain.parquet": lambda path: pd.DataFrame({"WAVE": WAVE, "FLUX": FLUX, "IVAR": 4}).to_parquet(
        path
    ),
    "air.fits": table({"WAVE": AIR, "FLUX": FLUX, "ERR": ERROR}, meta={"VACUUM": False}),
    "one row.fits": table({"WAVE": [WAVE], "FLUX": [FLUX], "ERR_FLUX": [ERROR]}),
    "image.fit": image(fits.ImageHDU(ERROR, name="SIGMA")),
    "pc.fits": image(fits.ImageHDU(ERROR, name="ERR"), CD1_1=None, CDELT1=0.5, PC1_1=2e-4),
    "own error unit.csv": text(
        {"wave": WAVE, "flux_mJy": FLUX * JANSKY * 1e3, "err_uJy": ERROR * JANSKY * 1e6}
    ),
    "own variance unit.ecsv": table(
        {"wave": WAVE, "flux": FLUX * u.Unit(1e-17 * CGS), "var": (ERROR * 1e-17 * CGS) ** 2}
    ),
    **{
        f"typed unit {number}.csv": text({"wave": WAVE, f"Flux ({unit})": FLUX / 10, "err": 0.05})
        for number, unit in enumerate(["10⁻¹⁶ erg s⁻¹ cm⁻² Å⁻¹", "x10^-16 erg/s/cm2/A"])
    },
    "fnu.csv": text({"wave": WAVE, "fnu": FLUX * JANSKY / 1e23, "err": ERROR * JANSKY / 1e23}),
    **{
        f"comment {number}.csv": text({"wave": wave, "flux": FLUX, "err": ERROR}, f"# {words}\n")
        for number, (wave, words) in enumerate(
            [
                *[(WAVE, w) for w in ("air_mass = 1.2", "Air pressure 780", "air to vacuum")],
                *[(WAVE, w) for w in ("vacuum, converted from air", "AIR = F", "AIRORVAC = vac")],
                *[(AIR, w) for w in ("in air, not vacuum", "VACUUM = F", "vacuum to air")],
            ]
        )
    },
    "unnamed ivar.fits": image(fits.ImageHDU(ERROR**-2)),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_spectrum_as_people_save_it(tmp_path, name):
    SAVED[name](tmp_path / name)
    spectra = read(tmp_path)
    assert_is_the_spectrum(spectra)
    assert spectra.targets[["NAME", "NOISE_ESTIMATED"]].to_numpy().tolist() == [[name, False]]


def test_a_folder_shares_one_grid_and_its_other_tables_are_passed_over(tmp_path):
    text({"wave": WAVE, "flux": FLUX})(tmp_path / "a.csv")
    text({"wave": np.arange(4100, 4600, 2), "flux": 3.0, "ivar": 1})(tmp_path / "b.csv")
    text({"TARGETID": [1, 2], "FLUX": [1, 2]})(tmp_path / "list.csv")
    table({"TARGETID": [1], "Z": [0.1]})(tmp_path / "catalogue.fits")
    (tmp_path / "notes.txt").write_text("Observed in May.\nThe flux is low.\n")
    spectra = read(tmp_path)
    assert spectra.targets["NOISE_ESTIMATED"].tolist() == [True, False]
    arm = spectra.merged()
    assert (arm.wave[0], arm.wave[-1]) == pytest.approx((WAVE[0], 4598))
    np.testing.assert_allclose(arm.flux[1, arm.wave > 4105], 3, rtol=1e-6)
    with pytest.raises(InputError, match="nor a table with wavelength and flux"):
        read(tmp_path / "list.csv")


def test_spectra_below_one_another_need_their_ids(tmp_path):
    columns = {"wave": np.tile(WAVE, 2), "flux": np.r_[FLUX + 1, FLUX], "err": 0.5}
    text(columns)(path := tmp_path / "two.csv")
    with pytest.raises(InputError, match="give each spectrum a TARGETID"):
        read(path)
    text(columns | {"TARGETID": np.repeat([FIRST_ID, 7], 400), "z": np.repeat([1, 2], 400)})(path)
    assert_is_the_spectrum(spectra := read(path), 1)
    assert spectra.targets[["TARGETID", "Z"]].to_dict("list") == {
        "TARGETID": [FIRST_ID, 7],
        "Z": [1, 2],
    }


def test_counts_with_commas_are_not_guessed_at(tmp_path):
    text({"wave": WAVE, "flux": ["987", "1,012"] * 200})(tmp_path / "counts.csv")
    with pytest.raises(InputError, match="line 3: FLUX '1,012' could be either"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("flux [mag(AB)]", "cannot be turned"),
        ("flux [erg per something]", "cannot be turned"),
        ("fnu", "state the unit"),
    ],
)
def test_a_flux_whose_unit_is_unclear_is_refused(tmp_path, name, cause):
    text({"wave": WAVE, name: FLUX})(tmp_path / "one.csv")
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_an_image_that_specutils_wrote(tmp_path):
    image(CRVAL1=4004, CD1_1=4, CTYPE1="WAVE", CUNIT1="Angstrom", BUNIT="Jy", **{"DC-FLAG": None})(
        tmp_path / "first.fits"
    )
    spectrum = Spectrum.read(tmp_path / "first.fits", format="wcs1d-fits")
    spectrum.write(tmp_path / "again.fits", format="wcs1d-fits")
    np.testing.assert_allclose(
        read(tmp_path / "again.fits").merged().wave, 4000 + 4 * np.arange(400)
    )


def test_a_renamed_coadd(tmp_path):
    write_petal(tmp_path, make_spectra(2)).rename(tmp_path / "mine.dat")
    assert list(read(tmp_path / "mine.dat").arms) == ["B", "R", "Z"]


@pytest.mark.parametrize("name", ["spec-015000-59146-27021597834131234.fits", "favourite.fits"])
def test_sdss_v(tmp_path, name):
    pixels = Table({"FLUX": FLUX, "LOGLAM": np.log10(WAVE), "IVAR": ERROR**-2})
    about = Table({"FIELD": [15000], "MJD": [59146], "CATALOGID": [27021597834131234], "Z": [1.5]})
    fits.HDUList([fits.PrimaryHDU(), *map(fits.BinTableHDU, [pixels, about])]).writeto(
        tmp_path / name
    )
    assert_is_the_spectrum(spectra := read(tmp_path))
    [row] = spectra.targets.to_dict("records")
    assert (row["BATCH"], row["TARGETID"], row["Z"]) == ("15000-59146", 27021597834131234, 1.5)
    assert spectra.instrument.name == "SDSS" and not spectra.instrument.links(row)


def test_a_plate(tmp_path):
    header = fits.Header({"COEFF0": 3.6, "COEFF1": 1e-4, "PLATEID": 7102, "MJD": 56666})
    images = [fits.ImageHDU(np.full((3, 400), 4, kind)) for kind in ("f4", "i4")]
    plugged = fits.BinTableHDU(Table({"OBJTYPE": ["SKY", "QSO", "NA"], "RA": [1.0, 2, 3]}))
    first = fits.PrimaryHDU(np.array([FLUX + 1, FLUX + 2, FLUX], "f4"), header)
    fits.HDUList([first, *images, plugged]).writeto(tmp_path / "plate.fits")
    assert_is_the_spectrum(spectra := read(tmp_path), 1)
    assert spectra.targets["TARGETID"].tolist() == [7102_56666_0002, 7102_56666_0003]


def test_what_only_specutils_reads(tmp_path):
    cards = {"CTYPE1": "WAVE-LOG", "CUNIT1": "Angstrom", "CRVAL1": WAVE[0], "CRPIX1": 1}
    cards |= {"CDELT1": WAVE[0] * np.log(10) * 1e-4, "BUNIT": "erg/(s cm2 Angstrom)"}
    fits.writeto(tmp_path / "log.fits", FLUX * 1e-17, fits.Header(cards))
    arm = read(tmp_path).merged()
    np.testing.assert_allclose([arm.wave, arm.flux[0]], [WAVE, FLUX], rtol=1e-5)


def test_specutils_objects():
    flux, error = FLUX * JANSKY * u.Jy, StdDevUncertainty(ERROR * JANSKY * u.Jy)
    axis = (WAVE * u.AA).to(u.GHz, u.spectral())
    one = Spectrum(flux, spectral_axis=axis, uncertainty=error, redshift=2.3)
    assert_is_the_spectrum(as_spectra(one))
    assert as_spectra(one).targets["Z"].tolist() == pytest.approx([2.3])
    for several in (
        [one, one],
        SpectrumList([one, one]),
        SpectrumCollection.from_spectra([one] * 2),
    ):
        assert_is_the_spectrum(as_spectra(several), 1)
    tiny = [
        (each * JANSKY / 1e23).astype("f4") * u.Unit("erg/(s cm2 Hz)") for each in (FLUX, ERROR)
    ]
    single = Spectrum(tiny[0], spectral_axis=axis, uncertainty=StdDevUncertainty(tiny[1]))
    assert_is_the_spectrum(as_spectra(single))
    for wrong in (FLUX, [], {"flux": FLUX}, [one, "a.fits"]):
        with pytest.raises(InputError, match=r"Spectra\.from_arrays"):
            as_spectra(wrong)


def test_a_real_coadd_through_specutils_is_as_we_read_it(real_data):
    path = real_data / "desi/tiles/coadd-5-169-thru20210419.fits"
    ours, theirs = read(path), as_spectra(SpectrumList.read(path, format="DESI coadd")).take([4])
    assert theirs.targets["TARGETID"][0] == ours.targets["TARGETID"][0]
    np.testing.assert_allclose(theirs.merged().ivar, ours.merged().ivar, rtol=1e-4)
    twice = as_spectra(2 * list(SpectrumList.read(path, format="DESI coadd")))
    assert (len(twice), list(twice.arms)) == (10, ["B", "R", "Z"])


def test_real_files_as_people_hold_them(real_data, tmp_path):
    folder = real_data / "other_formats"
    assert sum(len(read_batch(batch)) for batch in find_batches(folder)[0]) == 4
    eso, arm = fits.getdata(path := folder / "XShooter_XQ100.fits.gz")[0], read(path).merged()
    np.testing.assert_allclose([arm.wave, arm.flux[0]], [eso[0] * 10, eso[1] * 1e16], rtol=1e-5)
    arm = read(path := folder / "SDSSJ220248.31+123656.3.fits").merged()
    np.testing.assert_allclose(np.log10(arm.wave), fits.getdata(path, 2))
    np.testing.assert_allclose(arm.ivar[0], fits.getdata(path, 1))
    for original in [*real_data.glob("boss/spec-*-0[13]?0.fits"), *real_data.glob("sdss/spec-1*")]:
        renamed = shutil.copy(original, tmp_path / "coadd-mine.fits")
        assert read(renamed).targets.equals(read(original).targets)
