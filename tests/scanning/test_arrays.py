import numpy as np
import pytest

from fiberscope import InputError, Spectra, Workspace, export_spectra, scan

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
