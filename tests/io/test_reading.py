import gzip
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

import fitsio
import numpy as np
import pytest
from astropy.io import fits as astropy_fits
from hypothesis import given, settings
from hypothesis import strategies as st

from fiberscope import InputError, find_batches, read_batch
from fiberscope.io import fits, reading
from fiberscope.io.desi_writer import write_coadd, write_redrock
from fiberscope.io.pixels import read_checked
from fiberscope.spectra import KEY, Spectra
from tests.samples import make_spectra, write_petal, write_tile


def read(path, **options):
    [batch], problems = find_batches(path)
    assert not problems
    return read_batch(batch, **options)


def test_a_tile_is_read_as_astropy_reads_it(tmp_path):
    folder = write_tile(tmp_path, petals=(0, 3))
    spectra = read(folder)
    files = sorted(folder.glob("coadd-*"))
    for arm in "BRZ":
        expected = np.vstack([astropy_fits.getdata(file, f"{arm}_FLUX") for file in files])
        np.testing.assert_array_equal(spectra.arms[arm].flux, expected)
    ids = np.hstack([astropy_fits.getdata(file, "FIBERMAP")["TARGETID"] for file in files])
    assert spectra.targets["TARGETID"].tolist() == ids.tolist()
    facts = spectra.targets[["PRODUCTION", "BATCH", "NIGHT", "PROGRAM"]].drop_duplicates()
    assert facts.to_numpy().tolist() == [["test", "1000-thru20220101", 20220101, "dark"]]


@pytest.mark.parametrize("rows", [[0, 1, 2], [39, 3, 4, 4, 0], [7]])
def test_rows_of_an_image_are_as_astropy_reads_them_however_it_is_stored(tmp_path, rows):
    image = np.random.default_rng(0).integers(0, 30_000, (40, 5))
    hdus = [astropy_fits.ImageHDU(image.astype(kind)) for kind in ("f4", "f8", "i4", "u4", "i2")]
    hdus += [astropy_fits.ImageHDU((image + 2**31).astype("u4"))]
    hdus += [astropy_fits.CompImageHDU(image.astype("i4"))]
    for kind, scaling in (("float32", {"bscale": 2}), ("int32", {"bzero": 3})):
        hdus.append(astropy_fits.ImageHDU(image.astype("f4")))
        hdus[-1].scale(kind, **scaling)
    astropy_fits.HDUList([astropy_fits.PrimaryHDU(), *hdus]).writeto(path := tmp_path / "a.fits")
    with fits.opened(path) as opened:
        for number in range(1, len(hdus) + 1):
            expected = astropy_fits.getdata(path, number)[rows]
            np.testing.assert_array_equal(opened.image_rows(number, np.array(rows)), expected)


def test_the_cuts_apply_only_where_their_columns_exist(tmp_path):
    spectra = make_spectra(4, FIBERSTATUS=[0, 4, 0, 0], OBJTYPE=["TGT", "TGT", "SKY", "TGT"])
    assert read(write_petal(tmp_path, spectra)).targets["FIBER"].tolist() == [0, 3]
    bare = Spectra(spectra.arms, spectra.targets.drop(columns=["FIBERSTATUS", "OBJTYPE"]))
    assert len(read(write_petal(tmp_path, bare))) == 4


def test_a_mock_with_a_blank_objtype_and_a_zbest_file(tmp_path):
    spectra = make_spectra(3, OBJTYPE="", Z=[2.2, 2.3, 2.4])
    write_coadd(tmp_path / "spectra-16-7.fits", spectra, {})
    rows = {name: spectra.targets[name].to_numpy()[[2, 0]] for name in ("TARGETID", "Z")}
    fitsio.write(tmp_path / "zbest-16-7.fits", rows, extname="ZBEST")
    (tmp_path / "truth-16-7.fits").write_text("not even FITS")
    np.testing.assert_array_equal(read(tmp_path).targets["Z"], [2.2, np.nan, 2.4])


def test_bad_pixels_lose_their_weight(tmp_path):
    spectra = make_spectra(2)
    blue = spectra.arms["B"]
    blue.flux[0, 0], blue.ivar[0, 1], blue.ivar[0, 2], blue.mask[0, 3] = np.nan, np.inf, -1, 4
    found = read(write_petal(tmp_path, spectra)).arms["B"]
    assert found.ivar[0, :5].tolist() == [0, 0, 0, 0, 4]
    assert np.isfinite(found.flux).all() and found.mask[0, 3] == 4
    np.testing.assert_array_equal(read(tmp_path, masks=False).arms["B"].ivar, found.ivar)


def test_an_arm_that_one_petal_lacks_has_no_weight_there(tmp_path):
    folder = write_tile(tmp_path, count=2, petals=[1])
    spectra = make_spectra(2)
    write_petal(tmp_path, Spectra({"R": spectra.arms["R"]}, spectra.targets))
    found = read(folder)
    assert list(found.arms) == ["B", "R", "Z"]
    assert found.arms["B"].ivar.any(axis=1).tolist() == [False, False, True, True]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 2)), min_size=1, max_size=8))
def test_every_row_has_its_own_key(tmp_path_factory, rows):
    ids, fibers = zip(*rows, strict=True)
    spectra = make_spectra(len(rows), TARGETID=ids, FIBER=fibers)
    targets = read(write_petal(tmp_path_factory.mktemp("keys"), spectra)).targets
    assert targets["TARGETID"].tolist() == list(ids)
    assert not targets.duplicated(KEY).any()


def test_gzipped_files_and_odd_folder_names_read_like_plain_ones(tmp_path):
    plain = write_tile(tmp_path)
    odd = tmp_path / "copy (2) [new] $HOME é"
    odd.mkdir()
    for file in plain.iterdir():
        (odd / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
    first, second = read(plain), read(odd)
    assert first.targets.equals(second.targets)
    np.testing.assert_array_equal(first.arms["Z"].flux, second.arms["Z"].flux)


def test_a_production_means_its_latest_cumulative_coadds(tmp_path):
    write_tile(tmp_path, night=20220101)
    latest = write_tile(tmp_path, night=20220105)
    (latest.parent / "20220109").mkdir()  # the pipeline has only just made it
    for kind in ("spectra", "emline", "qso_qn"):
        (latest / f"{kind}-0-1000-thru20220105.fits").write_text("never opened")
    write_coadd(tmp_path / "tiles/perexp/1000/1/coadd-0-1000-exp00000007.fits", make_spectra(2), {})
    [batch], problems = find_batches(tmp_path)
    assert (batch.name, len(batch.files), problems) == ("1000-thru20220105", 2, [])
    assert read(tmp_path / "tiles/perexp").targets["EXPID"].tolist() == [7, 7]


def test_a_night_that_is_arriving_does_not_hide_the_one_before(tmp_path):
    write_tile(tmp_path, night=20220101)
    write_tile(tmp_path, night=20220102)
    arriving = write_tile(tmp_path, night=20220103, petals=[0])

    def nights():
        return [batch.name[-1] for batch in find_batches(tmp_path)[0]]

    assert nights() == ["2", "3"]
    (arriving / "coadd-1-1000-thru20220103.fits").touch()
    assert nights() == ["2", "3"]
    write_tile(tmp_path, night=20220103)
    assert nights() == ["3"]


def test_the_indexes_of_a_healpix_folder_are_not_spectra(tmp_path):
    write_coadd(tmp_path / "main/dark/0/7/coadd-main-dark-7.fits", make_spectra(2), {})
    for name in ("tilepix", "main/dark/hpix2upix-main-dark", "main/dark/uniqpix-main-dark"):
        fitsio.write(tmp_path / f"{name}.fits", {"HEALPIX": np.arange(3)})
    assert len(read(tmp_path)) == 2


def test_files_are_read_where_descriptors_share_their_offset(tmp_path, monkeypatch):
    """On macOS, opening /dev/fd/N duplicates N, so a second reader starts where the first is."""
    open_fits = fitsio.FITS.__init__

    def as_on_macos(self, name):
        if "/fd/" in str(name) and os.lseek(int(str(name).rpartition("/")[2]), 0, os.SEEK_CUR):
            raise OSError("the first keyword is not SIMPLE")
        open_fits(self, name)

    folder = write_tile(tmp_path / "[a] $HOME")
    pack(folder / "coadd-1-1000-thru20220101.fits", bytes)
    monkeypatch.setattr(fitsio.FITS, "__init__", as_on_macos)
    assert len(read(folder)) == 12


def test_threads_share_an_unpacked_file_that_leaves_nothing_behind(tmp_path, monkeypatch):
    spectra = make_spectra(8)
    pack(write_petal(tmp_path / "data", spectra), bytes)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    files = list(tmp_path.rglob("*.gz"))
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda row: read_checked(files, [0], [row])[0]["Z"].flux, range(8))
    np.testing.assert_array_equal(np.vstack(list(found)), spectra.arms["Z"].flux)
    assert not list(temporary.iterdir())


def restate(path, unit, factor):
    """Rewrite a coadd's flux and ivar in another unit."""
    with astropy_fits.open(path, "update") as hdus:
        for arm in "BRZ":
            scale = factor(hdus[f"{arm}_WAVELENGTH"].data) if callable(factor) else factor
            hdus[f"{arm}_FLUX"].data = hdus[f"{arm}_FLUX"].data.astype("f8") * scale
            hdus[f"{arm}_IVAR"].data = hdus[f"{arm}_IVAR"].data.astype("f8") / scale**2
            hdus[f"{arm}_FLUX"].header["BUNIT"] = unit


@pytest.mark.parametrize(
    ("unit", "factor"),
    [
        ("10**-16 erg/(s cm2 Angstrom)", 0.1),
        ("erg/s/cm^2/A", 1e-17),
        ("1e-17 ergs/s/cm2/Ang", 1),
        ("W m-2 nm-1", 1e-19),
        ("uJy", lambda wave: 1e-17 * wave**2 / 2.99792458e18 * 1e29),
        ("", 1),
    ],
)
def test_flux_is_the_same_in_any_unit(tmp_path, unit, factor):
    spectra = make_spectra(2)
    restate(path := write_petal(tmp_path, spectra), unit, factor)
    found = read(path)
    np.testing.assert_allclose(found.arms["R"].flux, spectra.arms["R"].flux, rtol=1e-6)
    np.testing.assert_allclose(found.arms["R"].ivar, 4, rtol=1e-6)
    stored = [astropy_fits.getdata(path, f"{arm}_FLUX").astype("f4") for arm in "BRZ"]
    of_format_1 = sum(flux.view("u4").sum(1, "u4").astype("i8") for flux in stored)
    assert found.targets["CHECKSUM"].tolist() == of_format_1.tolist()


def test_wavelengths_in_nanometres(tmp_path):
    with astropy_fits.open(path := write_petal(tmp_path, make_spectra(2)), "update") as hdus:
        hdus["B_WAVELENGTH"].data /= 10
        hdus["B_WAVELENGTH"].header["BUNIT"] = "nm"
    assert read(path).arms["B"].wave[0] == pytest.approx(3600)


def test_two_copies_of_a_batch_are_not_mixed(tmp_path):
    write_tile(tmp_path / "a")
    write_tile(tmp_path / "b", seed=1)
    batches, [problem] = find_batches(tmp_path)
    assert len(batches) == 1 and "separate workspaces" in problem


def add_a_row(path):
    with fitsio.FITS(path, "rw") as hdus:
        hdus["FIBERMAP"].append(hdus["FIBERMAP"][:1])


def make_foreign(path):
    fitsio.write(path, np.zeros((3, 3)), clobber=True)


def pack(path, damage):
    path.with_suffix(".fits.gz").write_bytes(damage(gzip.compress(path.read_bytes(), 1)))
    path.unlink()


def cut_inside_a_header(path):
    with fitsio.FITS(path) as hdus:
        start = hdus["Z_FLUX"].get_offsets()["header_start"]
    path.write_bytes(path.read_bytes()[: start + 200])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("<html>404</html>"), "not a FITS file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5000]), "truncated"),
        (cut_inside_a_header, "truncated"),
        (lambda path: pack(path, lambda data: data[:-3000]), "corrupt gzip"),
        (lambda path: pack(path, lambda data: data[:9000] + b"x" + data[9001:]), "corrupt gzip"),
        (add_a_row, "row counts disagree"),
        (make_foreign, "holds no spectra"),
        (lambda path: restate(path, "electron/Angstrom", 1), "correct the unit"),
    ],
)
def test_a_bad_file_is_named_with_its_cause_and_the_rest_is_read(tmp_path, spoil, cause):
    folder = write_tile(tmp_path)
    spoil(folder / "coadd-0-1000-thru20220101.fits")
    problems = []
    assert read(folder, problems=problems).targets["PETAL"].tolist() == [1] * 6
    [problem] = problems
    assert "coadd-0-1000" in problem and cause in problem and "\n" not in problem


def test_a_batch_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BATCH", 5)
    with pytest.raises(InputError, match="a batch may hold 5"):
        read(write_tile(tmp_path))


def test_redshifts_are_joined_by_targetid(tmp_path):
    spectra = make_spectra(3, Z=[0.1, 0.2, 0.3])
    path = write_petal(tmp_path, spectra)
    write_redrock(path.with_name(path.name.replace("coadd", "redrock")), spectra.targets[::-1])
    assert read(path).targets["Z"].tolist() == [0.1, 0.2, 0.3]


def test_a_real_plate_lies_on_one_grid(real_data):
    files = sorted((real_data / "boss").glob("spec-9367-*"))
    spectra = read(files)
    for row, file in enumerate(files):
        table, arm = astropy_fits.getdata(file, 1), spectra.arms["SDSS"]
        start = np.abs(arm.wave - 10 ** table["LOGLAM"][0]).argmin()
        np.testing.assert_array_equal(arm.flux[row, start : start + len(table)], table["FLUX"])
    assert spectra.targets["TARGETID"][0] == 9367_57758_0345


@pytest.mark.parametrize("name", ["spec-10000-57346-0003.fits", "spec-0266-51602-0013.fits"])
def test_real_sdss_mask_bits_are_advice(real_data, name):
    spectra, table = read(path := real_data / "sdss" / name), astropy_fits.getdata(path, 1)
    arm = spectra.arms["SDSS"]
    np.testing.assert_array_equal(arm.ivar[0], table["IVAR"])
    np.testing.assert_array_equal(arm.mask[0], table["AND_MASK"])
    assert (arm.mask > 0).mean() > 0.4 and spectra.instrument.pixel_bits[2] == "bad flat"


def test_a_real_file_with_no_ids_gets_the_same_ones_anywhere(real_data, tmp_path):
    shutil.copytree(real_data / "desi/no_fibermap", tmp_path / "moved")
    here, there = read(real_data / "desi/no_fibermap"), read(tmp_path / "moved")
    assert here.targets[KEY].equals(there.targets[KEY])
    assert here.targets["TARGETID"].nunique() == 25


def test_a_real_tile_takes_its_program_from_the_tile_table(real_data):
    [row] = read(real_data / "desi/tiles/coadd-4-80613-thru20210324.fits").targets.itertuples()
    assert (row.PRODUCTION, row.SURVEY, row.PROGRAM) == ("iron", "sv1", "bright")
    assert pytest.approx(0.369, abs=1e-3) == row.Z
