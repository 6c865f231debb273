import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fiberscope import (
    InputError,
    LabelStore,
    Observation,
    Workspace,
    label_table,
    relocate,
    scan,
    watch,
)
from fiberscope.cli import app
from tests.samples import make_spectra, write_petal, write_tile


@pytest.fixture
def data(tmp_path):
    for tile in (1000, 1001):
        write_tile(tmp_path / "data", tile)
    return tmp_path / "data"


@pytest.fixture
def workspace(data, tmp_path):
    assert not scan(data, tmp_path / "w").problems
    return Workspace(tmp_path / "w")


def counts(report):
    assert not report.problems
    return report.scanned, report.skipped


def test_the_same_input_gives_the_same_output_with_any_workers(tmp_path):
    for tile in (1, 2):
        write_petal(tmp_path / "data", make_spectra(70, tile=tile, SPECTYPE="QSO", Z=2.5))
    for workers in (1, 2):
        assert counts(scan(tmp_path / "data", tmp_path / f"w{workers}", workers=workers)) == (2, 0)
    first, second = (Workspace(tmp_path / name).table() for name in ("w1", "w2"))
    assert first[["UMAP_X", "SCORE", "LATENT"]].notna().all(axis=None)
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_the_warm_up_reaches_every_kernel_and_no_slow_library_is_imported(tmp_path):
    write_petal(tmp_path / "data", make_spectra(30, SPECTYPE="QSO", Z=2.5))
    code = """if True:
        import gc, sys, numba.extending, fiberscope
        from fiberscope.qa.embedding import neighbours
        from fiberscope.scanning import compiling

        def compiled():
            kernels = filter(numba.extending.is_jitted, gc.get_objects())
            ours = [one for one in kernels if one.__module__.startswith("fiberscope")]
            return {(one.__name__, str(types)) for one in ours for types in one.signatures}

        compiling.compile_assessment(), compiling.compile_quasars()
        before, neighbours.MANY = compiled(), 0
        assert fiberscope.scan("data", "w").scanned == 1
        assert len(before) > 6 and compiled() == before, compiled() - before
        assert not {"umap", "sklearn", "torch"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_a_batch_is_redone_only_when_its_files_or_settings_change(data, workspace):
    assert counts(scan(data, workspace)) == (0, 2)
    next(data.rglob("redrock-0-1001*")).unlink()
    assert counts(scan(data, workspace)) == (1, 1)
    assert counts(scan(data, workspace, seed=1)) == (2, 0)


def test_inputs_are_never_written_to(data, tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in data.rglob("*")}

    before = state()
    scan(data, tmp_path / "w")
    coadd = str(next(data.rglob("coadd-*")))
    result = CliRunner().invoke(app, ["export", "spectra", coadd, "-w", str(tmp_path / "w")])
    assert "not replaced" in str(result.exception)
    assert state() == before


def test_one_spectrum_is_listed_and_can_be_read(tmp_path):
    spectra = make_spectra(1, TARGETID=-5)
    scan(write_petal(tmp_path, spectra), tmp_path / "w")
    workspace = Workspace(tmp_path / "w")
    rows = workspace.find([-5])
    assert rows["UMAP_X"].isna().all()
    np.testing.assert_array_equal(workspace.load(rows).arms["R"].flux, spectra.arms["R"].flux)


def test_petals_scanned_one_by_one_add_up(data, tmp_path):
    for file in sorted(data.rglob("coadd-*-1000-*")):
        scan(file, tmp_path / "w")
    assert counts(scan(file, tmp_path / "w")) == (0, 1)
    assert Workspace(tmp_path / "w").batches()["SPECTRA"].tolist() == [12]


def test_quasars_only_remembers_a_batch_with_none(data, tmp_path):
    write_petal(data, make_spectra(3, SPECTYPE="QSO", Z=[0.3, 2.5, 5.6]))
    assert counts(scan(data, tmp_path / "w", quasars_only=True)) == (2, 0)
    assert counts(scan(data, tmp_path / "w", quasars_only=True)) == (0, 2)
    assert Workspace(tmp_path / "w").table()["Z"].tolist() == [2.5]


def test_a_bad_file_fails_the_command_each_time_but_stops_nothing(data, tmp_path):
    next(data.rglob("coadd-1-1000*")).write_bytes(b"")
    for first in (True, False):
        result = CliRunner().invoke(app, ["scan", str(data), "-w", str(tmp_path / "w")])
        assert result.exit_code == 1
        [line] = result.stderr.splitlines()
        assert ("1000-thru20220101: 0 candidates in 6." in result.stdout) == first
        assert line.endswith("coadd-1-1000-thru20220101.fits: the file is empty")
    assert Workspace(tmp_path / "w").batches()["SPECTRA"].tolist() == [6, 12]


def test_labels_stay_with_their_spectra_through_a_rescan_and_a_move(data, workspace, tmp_path):
    row = workspace.table().iloc[[3]]
    flux = workspace.load(row).arms["B"].flux
    LabelStore(workspace).add(Observation.of(row.to_dict("records")[0]), "Anomaly", inspector="a")

    write_petal(data, make_spectra(6).take(slice(None, None, -1)))  # the same, in another order
    with pytest.raises(InputError, match="changed since it was scanned"):
        workspace.load(row)
    scan(data, workspace, seed=7)

    shutil.copytree(data, tmp_path / "copy", copy_function=shutil.copy)
    shutil.rmtree(data)
    with pytest.raises(InputError, match="relocate"):
        workspace.load(row)
    assert relocate(tmp_path / "copy", workspace) == 2
    (tmp_path / "copy").rename(tmp_path / "moved")
    assert counts(scan(tmp_path / "moved", workspace, seed=7)) == (0, 2)

    labelled = label_table(LabelStore(workspace))
    assert labelled["LABEL"].tolist() == ["Anomaly"]
    np.testing.assert_array_equal(workspace.load(labelled).arms["B"].flux, flux)


def test_other_data_of_the_same_name_does_not_replace_a_batch(workspace, tmp_path):
    before = workspace.table()["CHECKSUM"].tolist()
    [problem] = scan(write_tile(tmp_path / "other", seed=1), workspace).problems
    assert "another workspace" in problem
    assert workspace.table()["CHECKSUM"].tolist() == before


def test_watching_waits_for_a_half_written_file(data, tmp_path):
    path = next(data.rglob("coadd-1-1001*"))
    whole = path.read_bytes()
    path.write_bytes(whole[:100_000])
    looks = watch(data, tmp_path / "w", interval=0)
    assert [counts(next(looks))[0] for _ in range(3)] == [0, 1, 0]
    path.write_bytes(whole)
    assert [counts(next(looks))[0] for _ in range(3)] == [0, 1, 0]
    assert Workspace(tmp_path / "w").batches()["SPECTRA"].tolist() == [12, 12]


def test_watching_reports_a_file_that_stays_broken(data, tmp_path):
    next(data.rglob("coadd-1-1001*")).write_bytes(b"")
    for path in data.rglob("*.fits"):
        os.utime(path, (0, 0))
    looks = watch(data, tmp_path / "w", interval=0)
    assert [len(next(looks).problems) for _ in range(3)] == [0, 1, 0]


def test_a_newer_workspace_is_refused(workspace):
    (workspace.path / "workspace.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="upgrade fiberscope"):
        Workspace(workspace.path)


def test_header_text_stays_text_in_paths_and_queries(tmp_path):
    production = "../x'); DROP *[?"
    write_tile(tmp_path / "data", production=production)
    scan(tmp_path / "data", tmp_path / "it's [w]*")
    workspace = Workspace(tmp_path / "it's [w]*")
    assert workspace.lookup(workspace.table())["PRODUCTION"].tolist() == [production] * 12


def test_every_real_desi_file_scans_or_is_named(real_data, tmp_path):
    catalogue = real_data / "desi/catalogs/QSO_cat_fuji_dark_tile.fits.gz"
    report = scan(real_data / "desi", tmp_path, redshifts=catalogue)
    named = sorted(problem.split(": ")[0].rpartition("/")[2][:9] for problem in report.problems)
    assert named == ["missing_z"] and report.account["not_spectra"] == 3
    batches = Workspace(tmp_path).batches().set_index("BATCH")
    assert len(batches) == 9 and batches.loc["80693-thru20210204", "QUASARS"] == 5
    for file in real_data.glob("desi/[th]*/spectra-*"):  # their coadds were preferred above
        assert counts(scan(file, tmp_path)) == (1, 0)
