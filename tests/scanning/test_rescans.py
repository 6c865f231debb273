"""A later scan or relocation loses nothing, and says what it changed."""

import shutil

import fitsio
import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

from fiberscope import InputError, Workspace, export_spectra, import_labels, relocate, scan
from fiberscope.assets import BUNDLED_MODEL
from fiberscope.cli import app
from fiberscope.scanning import settings
from fiberscope.workspace.results import amend
from tests.samples import FORMATS, make_spectra, write_petal, write_tile

BATCH = "test", "1000-thru20220101"
OTHER_MODEL = FORMATS / "model-1.safetensors"


@pytest.fixture
def data(tmp_path):
    write_tile(tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "w", create=True)


@pytest.fixture
def catalogue(data):
    """It makes a quasar of the first spectrum, and lies among the data."""
    rows = make_spectra(1, Z=2.5).targets
    columns = {name: rows[name].to_numpy() for name in ("TARGETID", "Z")}
    fitsio.write(data / "tiles/cumulative/mine.fits", columns, extname="QSO_CAT")
    return data / "tiles/cumulative/mine.fits"


def counts(report):
    assert not report.problems
    return report.scanned, report.skipped


def stored(workspace):
    return workspace.record(*BATCH).settings


def test_options_stay_with_a_batch_until_they_are_reset(data, workspace, catalogue):
    scan(data, workspace, redshifts=catalogue, seed=7)
    write_tile(data, 1001)
    report = scan(data, workspace)
    assert counts(report) == (1, 1)
    assert report.kept == {"--redshifts mine.fits": 1, "--seed 7": 1}
    assert workspace.record("test", "1001-thru20220101").settings["seed"] == 42
    with pytest.raises(InputError, match="not replaced"):
        workspace.check_output(catalogue)

    catalogue.unlink()
    assert counts(scan(data, workspace, force=True)) == (2, 0)
    assert workspace.batches()["QUASARS"].tolist() == [1, 0]

    result = CliRunner().invoke(
        app, ["scan", str(data), "-w", str(workspace.path), "--reset", "redshifts"]
    )
    assert "Replaced: --redshifts mine.fits by the files' own redshifts (1 batch)." in result.stdout
    assert not workspace.batches()["QUASARS"].any() and stored(workspace)["seed"] == 7
    assert scan(data, workspace, reset="all").replaced == {"--seed 7 by --seed 42": 1}
    with pytest.raises(InputError, match="Cannot reset 'colour'"):
        scan(data, workspace, reset=["colour"])


@pytest.mark.parametrize("named", [False, True])
def test_only_a_batch_that_named_no_model_follows_the_bundled_one(
    data, workspace, monkeypatch, named
):
    scan(data, workspace)
    assert counts(scan(data, workspace, model=BUNDLED_MODEL if named else None)) == (0, 1)
    before = stored(workspace)["model"]
    monkeypatch.setattr(settings, "BUNDLED_MODEL", OTHER_MODEL)
    assert counts(scan(data, workspace)) == ((0, 1) if named else (1, 0))
    assert (stored(workspace)["model"] == before) == named


def test_a_narrower_scan_removes_nothing(data, workspace, catalogue):
    scan(data, workspace, redshifts=catalogue, quasars_only=True)
    assert counts(scan(data, workspace)) == (0, 1)
    scan(data, workspace, reset="redshifts")  # its one quasar is a galaxy again
    assert workspace.table()["SPECTYPE"].tolist() == ["GALAXY"]
    scan(data, workspace, reset="quasars-only")
    assert counts(scan(data, workspace, quasars_only=True)) == (0, 1)
    assert counts(scan(data, workspace, quasars_only=True, force=True)) == (1, 0)
    assert len(workspace.table()) == 12


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_a_lost_file_takes_its_spectra_away_only_by_force(data, workspace, spoil):
    scan(data, workspace)
    spoil(next(data.rglob("coadd-1-*")))
    assert any("--force" in problem for problem in scan(data, workspace).problems)
    assert len(workspace.table()) == 12
    scan(data, workspace, force=True)
    assert len(workspace.table()) == 6


def test_one_petal_of_a_moved_tile_brings_the_others(data, workspace, tmp_path):
    scan(data, workspace)
    data.rename(tmp_path / "moved")
    assert counts(scan(next((tmp_path / "moved").rglob("coadd-1-*")), workspace)) == (0, 1)
    assert len(workspace.load(workspace.table())) == 12


def test_results_of_earlier_algorithms_are_named_and_redone(data, workspace):
    scan(data, workspace)
    record, path = workspace.record(*BATCH), workspace.result_path(*BATCH)
    old = {"settings": record.settings | {"algorithms": 1}}
    old["summary"] = record.summary | {"ALGORITHMS": 1}
    amend(path, **old)
    assert "earlier algorithms: 1 batch" in scan(write_tile(data, 1001), workspace).notes[-1]
    report = scan(data, workspace)
    assert counts(report) == (1, 1) and not report.remarks
    assert next(iter(report.replaced)).startswith("version 1 of the algorithms by version")


def test_a_batch_of_format_1_is_redone_with_the_model_that_it_named(data, tmp_path):
    workspace = Workspace(shutil.copytree(FORMATS / "workspace-1", tmp_path / "old"))
    before = stored(workspace)
    assert counts(scan(data, workspace, force=True)) == (1, 0)
    assert stored(workspace).items() - before.items() >= {("algorithms", settings.ALGORITHMS)}
    assert before.items() - stored(workspace).items() == {("algorithms", 1)}


@pytest.mark.parametrize(("kind", "hdu"), [("redrock", "REDSHIFTS"), ("coadd", "R_IVAR")])
def test_changed_files_of_the_same_size_are_not_taken_for_a_copy(
    data, workspace, tmp_path, kind, hdu
):
    scan(data, workspace)
    copy = shutil.copytree(data, tmp_path / "copy")
    with fitsio.FITS(next(copy.rglob(f"{kind}-0-*")), "rw") as hdus:
        content = hdus[hdu].read()
        (content["Z"] if kind == "redrock" else content)[0] = 0.25
        hdus[hdu].write(content)
    problems = []
    assert relocate(copy, workspace, problems=problems) == 0
    assert "not those that were scanned" in problems[0]
    assert counts(scan(copy, workspace)) == (1, 0)
    assert (workspace.table()["Z"][0] == 0.25) == (kind == "redrock")


def test_earlier_nights_move_too(data, workspace, tmp_path):
    scan(data, workspace)
    write_petal(data, make_spectra(6), night=20220102)
    write_petal(data, make_spectra(6, petal=1), night=20220102)
    scan(data, workspace)
    data.rename(tmp_path / "moved")
    assert relocate(tmp_path / "moved", workspace) == 2


def test_a_renamed_or_copied_coadd_never_counts_twice(data, workspace):
    first = next(data.rglob("coadd-0-*"))
    shutil.copy(first, copy := first.with_name(f"{first.stem} (1).fits"))
    assert scan(data, workspace).account["copies"] == 1 and len(workspace.table()) == 12
    first.unlink()
    for path in (data, copy):
        assert f"{copy}: it was scanned as {first}" in " ".join(scan(path, workspace).problems)
    assert len(workspace.table()) == 12
    copy.rename(first)
    assert not scan(data, workspace).problems


def test_a_renamed_or_copied_sdss_file_is_one_spectrum(real_data, tmp_path):
    (folder := tmp_path / "data").mkdir()
    first = folder / (source := next(real_data.glob("sdss/spec-1372-*"))).name
    for name in (first, folder / "favourite.fits"):
        shutil.copy(source, name)
    for _ in range(2):  # the second time, only the copy is left
        assert not scan(folder, tmp_path / "w").problems
        workspace = Workspace(tmp_path / "w")
        assert len(workspace.load(workspace.table())) == 1
        first.unlink(missing_ok=True)


@pytest.mark.parametrize(
    "text",
    ["39627939372861215\n", "ra,dec\n1.5,2.5\n", "wave,flux\n4000,1\n"],
    ids=["targetids", "positions", "spectrum"],
)
def test_no_export_replaces_a_users_list_or_spectrum(data, workspace, tmp_path, text):
    scan(data, workspace)
    (out := tmp_path / "mine.csv").write_text(text)
    with pytest.raises(InputError, match="not replaced"):
        export_spectra(workspace, out)
    assert out.read_text() == text


def test_no_export_replaces_one_that_was_edited(data, workspace, tmp_path):
    scan(data, workspace)
    out, sheet = tmp_path / "s.csv", tmp_path / "s.xlsx"
    for path in (out, sheet) * 2:
        assert export_spectra(workspace, path, tile="1000", night="2022-1-1") == 12
    (book := openpyxl.load_workbook(sheet)).properties.lastModifiedBy = "Ana"  # as Excel does
    book.save(sheet)
    pd.read_csv(out).assign(LABEL=["Anomaly"] + ["NA"] * 11, mine="?").to_csv(out, index=False)
    assert import_labels(workspace, out).blank == 11
    for path in (out, sheet):
        with pytest.raises(InputError, match="or was edited"):
            export_spectra(workspace, path)
