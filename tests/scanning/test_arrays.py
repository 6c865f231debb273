import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from astropy.table import MaskedColumn

from fiberscope import (
    InputError,
    Spectra,
    Workspace,
    export_spectra,
    find_batches,
    read_batch,
    scan,
)
from tests.samples import write_tile

WAVE = np.arange(4000, 6000.0)
FLUX = np.random.default_rng(0).normal(5, 1, (3, 2000))


def test_arrays_are_stored_once_and_move_with_the_workspace(tmp_path):
    report = scan(Spectra.from_arrays(WAVE, FLUX, Z=0.1), tmp_path / "w")
    assert scan(Spectra.from_arrays(WAVE, FLUX, Z=0.1), tmp_path / "w").skipped == 1
    ids = Workspace(tmp_path / "w").table(report.batches)["TARGETID"].tolist()
    assert scan(Spectra.from_arrays(WAVE, FLUX, Z=0.2), tmp_path / "w").scanned == 1

    moved = Workspace((tmp_path / "w").rename(tmp_path / "moved"))
    rows = moved.table()
    assert rows["TARGETID"].tolist() == ids and set(rows["Z"]) == {0.2}
    assert rows["SCORE"].notna().all() and rows["NOISE_ESTIMATED"].all()
    np.testing.assert_array_equal(moved.load(rows).merged().flux, FLUX.astype("f4"))
    assert "batches 1, spectra 3" in repr(moved)
    report = scan(tmp_path, moved)  # its results are not taken for data
    assert (report.scanned, report.skipped, report.account["not_spectra"]) == (0, 1, 0)


def test_no_export_replaces_a_scanned_table(tmp_path):
    np.savetxt(path := tmp_path / "star.csv", np.c_[WAVE, FLUX[0]], delimiter=",")
    scan(path, tmp_path / "w")
    with pytest.raises(InputError, match="one of the inputs"):
        export_spectra(tmp_path / "w", path)


def test_a_wrong_type_is_told_what_is_taken(tmp_path):
    with pytest.raises(InputError, match=r"Cannot take ndarray.*from_arrays"):
        scan(FLUX, tmp_path / "w")
    assert not (tmp_path / "w").exists()


def test_other_arrays_replace_none_and_take_no_label(tmp_path):
    given = [
        Spectra.from_arrays(WAVE, FLUX[0]),
        Spectra.from_arrays(WAVE, FLUX[0, ::-1], SCORE=3),
        Spectra.from_arrays(WAVE + 1, FLUX[0]),
        Spectra.from_arrays(WAVE, FLUX[0], TARGETID=7),
    ]
    for spectra in given:
        scan(spectra, tmp_path / "w")
    assert Workspace(tmp_path / "w").table()["TARGETID"].nunique() == 4
    export_spectra(tmp_path / "w", tmp_path / "all.csv")
    assert pd.read_csv(tmp_path / "all.csv")["LIST_SCORE"].dropna().tolist() == [3]


def test_a_tile_given_again_as_arrays_counts_once(tmp_path):
    [batch], _ = find_batches(folder := write_tile(tmp_path / "data"))
    scan(read_batch(batch), tmp_path / "w")
    assert Workspace(tmp_path / "w").counted().batches["SPECTRA"].sum() == 12
    scan(folder, tmp_path / "w")
    counted = Workspace(tmp_path / "w").counted()
    assert counted.batches["SPECTRA"].sum() == 12 and "1 batch of arrays" in counted.note


def test_units_masks_and_dead_rows_of_arrays_are_kept():
    rows = [FLUX[0] * u.Unit("1e-16 erg/(s cm2 AA)"), np.ma.array(FLUX[1], mask=WAVE >= 5000)]
    z, ra = MaskedColumn([2.0, 3.0], mask=[0, 1]), np.pi * u.rad
    spectra = Spectra.from_arrays(WAVE, rows, np.ones(len(WAVE)), Z=z, RA=ra)
    np.testing.assert_allclose(spectra.merged().flux[0], 10 * FLUX[0], rtol=1e-5)
    assert np.count_nonzero(spectra.merged().ivar, axis=1).tolist() == [2000, 1000]
    np.testing.assert_allclose(spectra.targets[["Z", "RA"]], [[2, 180], [np.nan, 180]])
    dead = Spectra.from_arrays(WAVE, FLUX, np.outer([1, 0, 1], np.ones(len(WAVE))))
    assert dead.usable().tolist() == [True, False, True]
    for wrong in ((WAVE, FLUX * u.Jy, FLUX * u.Jy), ([WAVE, WAVE], None)):
        with pytest.raises(InputError):
            Spectra.from_arrays(*wrong)
