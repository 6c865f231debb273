"""What a scan says that it read, cut and could not match."""

import os

import pytest
from typer.testing import CliRunner

from fiberscope import InputError, Survey, Workspace, export_spectra, quasar_catalogue, scan, watch
from fiberscope.cli import app
from fiberscope.io.desi_writer import write_redrock
from fiberscope.io.reading import read_quasars
from tests.samples import make_spectra, write_petal, write_tile

RESTRICTED, VARIABLE, BAD_POSITION = 1 << 3, 1 << 20, 1 << 9


def printed(*arguments):
    result = CliRunner().invoke(app, ["scan", *map(str, arguments)])
    assert result.exit_code == 0, result.exception
    return [line.strip() for line in result.stdout.splitlines() if "Checks not run" not in line]


def test_the_account_is_the_same_when_a_batch_is_skipped(tmp_path):
    spectra = make_spectra(7, OBJTYPE=["SKY", *["TGT"] * 6], FIBERSTATUS=[4, 4, 0, 0, 0, 0, 0])
    for arm in spectra.arms.values():
        arm.ivar[2] = 0
    path = write_petal(tmp_path / "data", spectra)
    write_redrock(path.with_name(path.name.replace("coadd", "redrock")), spectra.targets[:-1])
    ids = spectra.targets["TARGETID"]
    (listed := tmp_path / "z.csv").write_text(f"TARGETID,Z\n{ids[3]},2.5\n7,1\n8,\n")
    for _ in range(2):
        assert printed(tmp_path / "data", "-w", tmp_path / "w", "--redshifts", listed)[1:6] == [
            "Spectra: 7 read; 5 kept.",
            "Cut: 1 as no science target (OBJTYPE); 1 for fiber status.",
            "Of those kept: 1 with no usable pixel; "
            "1 with no redshift (no row in the redshift file).",
            "From the catalogue: 1 with its redshift; 4 not in it; "
            "1 still GALAXY or STAR at a quasar's redshift (add a SPECTYPE column).",
            f"Unused in {listed}: 1 not among the spectra kept, such as TARGETID 7; "
            "1 with no redshift.",
        ]


def test_the_summary_counts_a_tile_once(tmp_path):
    for night in (20220101, 20220102):
        write_tile(tmp_path / "data", night=night)
        lines = printed(tmp_path / "data", "-w", tmp_path / "w")
    assert lines[1] == "Passed over: 1 as an earlier night of its tile."
    assert "holds 12 spectra" in lines[-2] and "1 batch of an earlier night" in lines[-1]


def test_a_catalogue_of_other_targets_is_refused_before_anything_is_stored(tmp_path):
    (tmp_path / "z.csv").write_text("TARGETID,Z\n7,2.5\n")
    with pytest.raises(InputError, match="none of its targets is among these spectra"):
        scan(write_tile(tmp_path), tmp_path / "w", redshifts=tmp_path / "z.csv")
    assert not (tmp_path / "w").exists()


def test_a_quasar_on_a_good_fiber_gets_a_continuum_and_stays_out_of_the_rates(tmp_path):
    status = [RESTRICTED, VARIABLE, RESTRICTED | BAD_POSITION, RESTRICTED, 0, 0]
    classes = ["QSO", "QSO", "QSO", "GALAXY", "QSO", "GALAXY"]
    spectra = make_spectra(6, FIBERSTATUS=status, SPECTYPE=classes, Z=2.5)
    path, ids = write_petal(tmp_path / "data", spectra), spectra.targets["TARGETID"]
    account = scan(path, tmp_path / "w").account
    assert (account["kept"], account["kept_cut"], account["bad_status"]) == (4, 2, 2)

    workspace = Workspace(tmp_path / "w")
    assert set(quasar_catalogue(workspace)["TARGETID"]) == set(ids[[0, 1, 4]])
    assert set(next(read_quasars(path)).targets["TARGETID"]) == set(ids[[0, 1, 4]])
    assert workspace.find(ids[:2])[["SCORE", "CANDIDATE"]].isna().all(axis=None)
    assert len(workspace.load(workspace.find(ids[:2]))) == 2
    assert workspace.table()["SIMILAR"].map(list).tolist() == [[1], [0]]
    survey = Survey(workspace)
    assert survey.tiles["SPECTRA"].sum() == survey.petals["SPECTRA"].sum() == 2
    assert export_spectra(workspace, tmp_path / "out.csv") == 2


def test_watching_reports_a_tile_with_no_readable_file(tmp_path):
    folder = write_tile(tmp_path / "data", petals=[0])
    (coadd := next(folder.glob("coadd-*"))).write_text("<html>404</html>")
    looks = watch(tmp_path / "data", tmp_path / "w", interval=0)
    assert [next(looks).problems for _ in range(3)] == [[], [f"{coadd}: not a FITS file"], []]
    coadd.write_text("")
    assert [next(looks).problems for _ in range(2)] == [[], []]  # it may be about to be written
    os.utime(coadd, (0, 0))
    os.utime(next(folder.glob("redrock-*")), (0, 0))
    assert [next(looks).problems for _ in range(2)] == [[], [f"{coadd}: the file is empty"]]
    write_tile(tmp_path / "data", petals=[0])
    assert [next(looks).scanned for _ in range(2)] == [0, 1]
