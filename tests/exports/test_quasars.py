import json
import shutil
from configparser import ConfigParser

import h5py
import numpy as np
import pandas as pd
import pytest

import fiberscope
from fiberscope.assets import BUNDLED_MODEL
from fiberscope.exports.quasars import export_dlas
from fiberscope.simulate.instrument import WAVE
from tests.samples import FORMATS
from tests.spenderq.fixtures import COUNT, write_quasars


def test_continua_are_in_the_inputs_units(scanned_quasars, tmp_path):
    workspace, _, truth = scanned_quasars
    assert fiberscope.export_continua(workspace, tmp_path / "c.h5") == COUNT + 10
    with h5py.File(tmp_path / "c.h5") as file:
        found = {name: file[name][:] for name in file}
    for name in ("batch", "targetid", "z", "bal_probability", "cluster"):
        assert found[name].shape == (COUNT + 10,)
    assert len(found["latent"]) == COUNT + 10 and (found["continuum_std"] > 0).all()
    assert found["cluster"][:10].tolist() == found["cluster"][COUNT:].tolist()
    for rest in (1100, 1700):
        ratios = [
            np.interp(rest, found["rest_wave"], found["continuum"][row])
            / np.interp(rest * (1 + z), WAVE, 6 * truth.continuum[row])
            for row, z in enumerate(found["z"][:COUNT])
        ]
        assert np.median(ratios) == pytest.approx(1, abs=0.04)


def test_a_quasar_seen_twice_is_listed_once_at_its_best(scanned_quasars):
    quasars = fiberscope.quasar_catalogue(scanned_quasars[0])
    assert len(quasars) == COUNT and (quasars["TILEID"] == 1).mean() > 0.98
    clean = fiberscope.quasar_catalogue(scanned_quasars[0], without_bals=True)
    assert 0 < len(clean) == (quasars["BAL_PROBABILITY"] <= 0.5).sum() < COUNT


def test_absorbers_are_the_planted_ones(scanned_quasars, tmp_path):
    workspace, targets, truth = scanned_quasars
    fiberscope.export_absorbers(workspace, tmp_path / "a.parquet")
    found = pd.read_parquet(tmp_path / "a.parquet")
    planted = {(targets["TARGETID"][row], species, z) for row, species, z, _ in truth.absorbers}
    real = [
        any(
            key[:2] == (row.TARGETID, row.SPECIES) and abs(row.Z_ABS - key[2]) < 3e-3
            for key in planted
        )
        for row in found.itertuples()
    ]
    assert len(real) > 60 and np.mean(real) > 0.9


def test_damped_systems_are_the_planted_ones(scanned_quasars, tmp_path):
    workspace, targets, truth = scanned_quasars
    export_dlas(workspace, tmp_path / "d.csv")
    found = pd.read_csv(tmp_path / "d.csv").query("NHI > 20.3")
    assert list(found)[:6] == [
        "TARGETID",
        "Z_DLA",
        "Z_DLA_ERROR",
        "NHI",
        "NHI_ERROR",
        "PROBABILITY",
    ]
    planted = pd.DataFrame(truth.damped, columns=["row", "z", "nhi"])
    pairs = found.merge(planted.assign(TARGETID=targets["TARGETID"].to_numpy()[planted["row"]]))
    pairs = pairs[(pairs["Z_DLA"] - pairs["z"]).abs() < 0.01]
    assert len(pairs) >= 0.85 * len(found) > 8 and (found["Z_DLA"] < found["Z_QSO"] + 0.03).all()
    assert (pairs["NHI"] - pairs["nhi"]).abs().median() < 0.1
    for name in ("none.fits", "none.parquet"):
        assert export_dlas(workspace, tmp_path / name, where="z > 9") == 0


def test_picca_reads_the_troughs_and_the_damped_systems(scanned_quasars, tmp_path):
    pytest.importorskip("picca")
    from picca.delta_extraction.masks import bal_mask, dla_mask

    def read(module, kind, export):
        export(scanned_quasars[0], path := tmp_path / f"{kind}.fits")
        config = ConfigParser(
            defaults={name: str(value) for name, value in module.defaults.items()}
        )
        config["mask"] = {"filename": str(path), "los_id name": "TARGETID"}
        return getattr(module, kind)(config["mask"]).los_ids

    assert len(read(dla_mask, "DlaMask", export_dlas)) > 8
    troughs = read(bal_mask, "BalMask", fiberscope.export_quasars)
    bals = fiberscope.quasar_catalogue(scanned_quasars[0], only_bals=True)
    for bal in bals.itertuples():
        _, ids, *limits = troughs[bal.TARGETID]
        slow, fast = (each[ids == bal.TARGETID] for each in limits)
        assert slow[slow > 0].min() < bal.BAL_SPEED < fast.max()
    assert len(bals) > 8


def test_an_earlier_night_counts_only_on_request(quasar_spectra, tmp_path):
    for night, rows in ((20220101, slice(12)), (20220102, slice(2, 12))):
        write_quasars(tmp_path, quasar_spectra.take(rows), night=night)
    fiberscope.scan(sorted(tmp_path.glob("coadd*")), workspace := tmp_path / "w")
    assert fiberscope.export_continua(workspace, tmp_path / "c.h5") == 10
    assert set(fiberscope.Workspace(workspace).map("quasars")["BATCH"]) == {"1-thru20220102"}
    for which, count in [({}, 10), ({"everything": True}, 22), ({"night": 20220101}, 12)]:
        assert fiberscope.export_quasars(workspace, tmp_path / "q.csv", **which) == count
        about = json.loads((tmp_path / "q.csv.json").read_text())
        assert ("1 batch of an earlier night" in about["left_out"]) == (not which)
    only = fiberscope.quasar_catalogue(workspace, night=20220101)[:3]
    fiberscope.export_quasars(
        workspace, tmp_path / "q.csv", only=only, hidden={only["TARGETID"][0]}
    )
    assert pd.read_csv(tmp_path / "q.csv")["CLUSTER"].isna().tolist() == [True, False, False]


def test_two_models_are_never_mixed_under_one_name(quasar_spectra, tmp_path):
    workspace = tmp_path / "w"
    for tile, model in enumerate([BUNDLED_MODEL, FORMATS / "model-1.safetensors"], 1):
        part = quasar_spectra.take(slice(10 * tile, 20 * tile))
        fiberscope.scan(write_quasars(tmp_path, part, tile=tile), workspace, model=model)
    fiberscope.export_quasars(workspace, tmp_path / "q.csv")
    models = pd.read_csv(tmp_path / "q.csv", dtype=str)["MODEL"].value_counts().to_dict()
    about = json.loads((tmp_path / "q.csv.json").read_text())
    assert about["models"] == models and sorted(models.values()) == [10, 20]
    assert "model" not in about["latest_settings"]
    for export in (fiberscope.export_continua, fiberscope.export_deltas):
        with pytest.raises(fiberscope.InputError, match="different models do not mix"):
            export(workspace, tmp_path / "out")
    for name, count in models.items():
        assert fiberscope.export_continua(workspace, tmp_path / "c.h5", model=name) == count


@pytest.mark.parametrize("what", ["quasars", "absorbers", "continua", "deltas"])
def test_no_export_replaces_an_input_or_the_workspaces_own(scanned_quasars, what):
    workspace, export = scanned_quasars[0], getattr(fiberscope, f"export_{what}")
    for out in (workspace.path / "labels.sqlite", next(workspace.path.parent.glob("coadd*"))):
        with pytest.raises(fiberscope.InputError, match="choose another name"):
            export(workspace, out)


def test_an_index_is_never_zero_beside_a_likely_bal(fits, mock, tmp_path):
    faint = mock[0].take(np.flatnonzero(fits["BAL_PROBABILITY"] > 0.5))
    fiberscope.scan(write_quasars(tmp_path, faint), tmp_path / "w")
    bals = fiberscope.quasar_catalogue(tmp_path / "w", only_bals=True)
    assert not (bals["AI"] == 0).any() and bals["AI"].isna().any() and (bals["AI"] > 0).any()


def test_real_repeats_count_once_and_few_are_bals(real_data, scanned_boss):
    listed = pd.read_csv(real_data / "boss/quasars.csv")
    assert len(fiberscope.quasar_catalogue(scanned_boss, repeats=True)) == len(listed)
    assert len(fiberscope.quasar_catalogue(scanned_boss)) == listed["thing_id"].nunique()
    bals = fiberscope.quasar_catalogue(scanned_boss, only_bals=True)["TARGETID"].tolist()
    assert {7102_56666_0964, 3655_55240_0110} <= set(bals) and len(bals) < 15


def test_a_version_1_workspace_exports_with_nulls_for_the_new_measures(tmp_path):
    workspace = fiberscope.Workspace(shutil.copytree(FORMATS / "workspace-1", tmp_path / "w"))
    workspace.keep("models", (FORMATS / "model-1.safetensors").read_bytes())
    assert fiberscope.export_quasars(workspace, tmp_path / "q.parquet") == 3
    assert pd.read_parquet(tmp_path / "q.parquet")["CIV_EW"].isna().all()
    assert export_dlas(workspace, tmp_path / "d.fits") == 0
    assert fiberscope.export_continua(workspace, tmp_path / "c.h5") == 3
    assert fiberscope.describe_clusters(workspace)["SIZE"].sum() == 3
