import json

import numpy as np
import pandas as pd
import pytest
import typer
from scipy.stats import binomtest
from typer.testing import CliRunner

from fiberscope.auditing.planting import KINDS, SIZES, plant
from fiberscope.auditing.results import Audit, load_audit
from fiberscope.auditing.trials import audit
from fiberscope.cli.audit import audit as command
from fiberscope.errors import InputError
from fiberscope.io.batches import find_batches
from fiberscope.io.reading import read_batch
from fiberscope.scanning.scanner import scan
from fiberscope.spectra import Arm, Spectra
from fiberscope.workspace import Workspace
from tests.samples import make_spectra, store_rows, write_tile


def scanned(folder, count):
    write_tile(folder / "data", count=count)
    scan(folder / "data", folder / "workspace", workers=1)
    return Workspace(folder / "workspace")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_has_its_size_and_spares_masked_pixels_and_other_spectra(kind):
    before, after = make_spectra(2), make_spectra(2)
    for arm in after.arms.values():
        arm.ivar[:, 100:900] = 0
    assert plant(after, 1, kind, 32, np.random.default_rng(1))
    change = np.hstack([after.arms[name].flux - before.arms[name].flux for name in "BRZ"])
    ivar = np.hstack([arm.ivar for arm in after.arms.values()])
    assert np.sqrt(np.sum(change**2 * ivar)) == pytest.approx(32, rel=1e-3)
    assert not change[0].any() and not change[ivar == 0].any()


def test_a_fault_with_no_place_is_not_planted():
    arm, rng = Arm.blank(np.arange(3000.0, 3500), 2), np.random.default_rng(0)
    arm.ivar[0] = 1
    spectra = Spectra({"UV": arm}, pd.DataFrame(index=range(2)))
    assert not plant(spectra, 0, "sky_residual", 32, rng)
    assert not plant(spectra, 1, "bump", 32, rng)
    assert not arm.flux.any()


def test_completeness_climbs_the_ladder_and_nothing_else_is_changed(tmp_path):
    workspace = scanned(tmp_path, 250)
    before = contents(tmp_path / "data") | contents(workspace.path / "batches")
    app = typer.Typer()
    app.command()(command)
    words = ["-w", str(workspace.path), "--rounds", "4", "--workers", "1"]
    printed = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)
    rows = pd.DataFrame(printed["completeness"])
    assert set(zip(rows["kind"], rows["size"], strict=True)) == {
        (kind, size) for kind in KINDS for size in SIZES
    }
    sums = rows.groupby("size")[["found", "planted"]].sum()
    shares = sums["found"] / sums["planted"]
    assert shares[2] < 0.2 and shares[256] > 0.8
    assert before == contents(tmp_path / "data") | contents(workspace.path / "batches")
    assert "80 faults of 10 kinds" in CliRunner().invoke(app, [*words, "--stored"]).stdout


def test_an_audit_repeats_with_its_seed_and_knows_when_it_is_outdated(tmp_path):
    workspace = scanned(tmp_path, 4)
    assert load_audit(workspace) is None
    first, other, again = (audit(workspace, rounds=3, seed=n, workers=1) for n in (1, 2, 1))
    assert first.trials.equals(again.trials) and not first.trials.equals(other.trials)
    stored = load_audit(workspace)
    assert stored.to_dict() == again.to_dict() and not stored.outdated
    assert stored.completeness("size")["fof_fraction"].isna().all()  # too few for a map
    write_tile(tmp_path / "data", 1001)
    scan(tmp_path / "data", workspace, workers=1)
    assert "again" in load_audit(workspace).describes


def test_spectra_that_were_cut_take_no_part(tmp_path):
    [batch] = find_batches(write_tile(tmp_path / "data", count=2))[0]
    rows, workspace = read_batch(batch).targets, Workspace(tmp_path / "workspace", create=True)
    rows = rows.assign(CUT=[False, False, True, True], SNR=1.0)
    rows["CANDIDATE"] = pd.array([False, False, None, None], "boolean")
    store_rows(workspace, batch.name, rows, files=batch.files)
    assert set(audit(workspace, rounds=6, workers=1).trials["TARGETID"]) <= set(
        rows["TARGETID"][:2]
    )


def test_an_empty_workspace_is_refused(tmp_path):
    with pytest.raises(InputError, match="fiberscope scan"):
        audit(Workspace(tmp_path, create=True))


def test_the_groups_and_their_intervals():
    trials = pd.DataFrame(
        {
            "FAULT": "bump",
            "SIZE": [4] * 10 + [64] * 20,
            "SPECTYPE": [None, "STAR"] * 15,
            "SNR": [50] * 20 + [0.5] * 10,
            "CANDIDATE": [False] * 13 + [True] * 17,
            "FOF_CANDIDATE": pd.array([None] * 26 + [True, False, False, False], "boolean"),
        }
    )
    result = Audit(trials, {})
    [row] = result.completeness().to_dict("records")
    assert (row["planted"], row["found"], row["fof_fraction"]) == (20, 17, 0.25)
    assert (row["low"], row["high"]) == pytest.approx(binomtest(17, 20).proportion_ci())
    by_snr = result.completeness("snr")[["snr", "found"]]
    assert by_snr.to_numpy().tolist() == [["< 1", 10], ["≥ 30", 7]]
    assert result.completeness("class", least=0)["planted"].tolist() == [15, 15]
