import subprocess
import sys
from pathlib import Path

import fitsio
import h5py
import numpy as np
import pandas as pd
import pytest

import fiberscope
from fiberscope.io.desi_writer import write_coadd, write_redrock
from fiberscope.simulate.instrument import WAVE, observe
from fiberscope.simulate.quasars import quasar_flux
from tests.samples import make_spectra

COUNT = 120


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    """Bright quasars close together on the sky; the first ten are seen again on a second tile."""
    root, rng = tmp_path_factory.mktemp("quasars"), np.random.default_rng(5)
    z = rng.uniform(2.3, 3.4, COUNT)
    flux, truth = quasar_flux(WAVE, z, rng)
    targets = make_spectra(COUNT, SPECTYPE="QSO", Z=z).targets.drop(columns="TILEID")
    for tile, rows, depth in [(1, slice(None), 1.0), (2, slice(10), 0.3)]:
        spectra = fiberscope.Spectra(observe(6 * flux[rows], rng, depth=depth), targets[rows])
        write_coadd(root / f"coadd-0-{tile}-thru20220101.fits", spectra, {})
        write_redrock(root / f"redrock-0-{tile}-thru20220101.fits", spectra.targets)
    assert not fiberscope.scan(root, root / "w").problems
    return fiberscope.Workspace(root / "w"), targets, truth


def test_continua_are_in_the_inputs_units(scanned, tmp_path):
    workspace, _, truth = scanned
    assert fiberscope.export_continua(workspace, tmp_path / "c.h5") == COUNT + 10
    with h5py.File(tmp_path / "c.h5") as file:
        found = {name: file[name][:] for name in file}
    for name in ("batch", "targetid", "z", "bal_probability", "cluster"):
        assert found[name].shape == (COUNT + 10,)
    assert found["latent"].shape == (COUNT + 10, 10) and (found["continuum_std"] > 0).all()
    assert found["cluster"][:10].tolist() == found["cluster"][COUNT:].tolist()
    for rest in (1100, 1700):
        ratios = [
            np.interp(rest, found["rest_wave"], found["continuum"][row])
            / np.interp(rest * (1 + z), WAVE, 6 * truth.continuum[row])
            for row, z in enumerate(found["z"][:COUNT])
        ]
        assert np.median(ratios) == pytest.approx(1, abs=0.04)


def test_a_quasar_seen_twice_is_listed_once_at_its_best(scanned):
    quasars = fiberscope.quasar_catalogue(scanned[0])
    assert len(quasars) == COUNT and (quasars["TILEID"] == 1).mean() > 0.98
    clean = fiberscope.quasar_catalogue(scanned[0], without_bals=True)
    assert 0 < len(clean) == (quasars["BAL_PROBABILITY"] <= 0.5).sum() < COUNT


def test_absorbers_are_the_planted_ones(scanned, tmp_path):
    workspace, targets, truth = scanned
    fiberscope.export_absorbers(workspace, tmp_path / "a.parquet", without_bals=True)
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


def test_deltas_give_back_the_flux_and_picca_correlates_them(scanned, tmp_path):
    workspace, out = scanned[0], tmp_path / "deltas"
    count = fiberscope.export_deltas(workspace, out)
    assert fiberscope.export_deltas(workspace, out) == count  # it replaces its own export
    for folder, (low, high) in [(out, (1040, 1205)), (out / "B", (920, 1020))]:
        with fitsio.FITS(folder / "Delta/delta-0.fits.gz") as hdus:
            parts = "LAMBDA", "METADATA", "DELTA", "WEIGHT", "CONT"
            wave, quasars, delta, weight, level = (hdus[name].read() for name in parts)
        inside = weight > 0
        rest = (wave / (1 + quasars["Z"][:, None]))[inside]
        assert low <= rest.min() and rest.max() <= high and quasars["RA"].max() < 2 * np.pi
        assert np.average(delta[inside], weights=weight[inside]) == pytest.approx(0, abs=0.01)
        flux = workspace.load(workspace.find(quasars["LOS_ID"][:1])[:1]).merged().flux[0]
        restored = ((1 + delta) * level)[0, inside[0]]
        np.testing.assert_allclose(restored, flux[: len(wave)][inside[0]], atol=1e-4)
    ids = np.hstack([fitsio.read(f, "METADATA")["LOS_ID"] for f in (out / "Delta").iterdir()])
    assert len(set(ids)) == len(ids) == count > 0.9 * COUNT

    pytest.importorskip("picca")
    command = [Path(sys.executable).with_name("picca_cf.py"), "--in-dir", out / "Delta"]
    command += ["--out", tmp_path / "cf.fits.gz", "--nproc", "1", "--np", "5", "--nt", "5"]
    subprocess.run([*command, "--rp-max", "20", "--rt-max", "20"], check=True)
    cells = fitsio.read(tmp_path / "cf.fits.gz", "COR")
    assert np.isfinite(cells["DA"]).all() and cells["WE"].sum() > 0


def test_deltas_do_not_overwrite_someone_elses_folder(scanned, tmp_path):
    (tmp_path / "Delta").mkdir()
    with pytest.raises(fiberscope.InputError, match="holds something else"):
        fiberscope.export_deltas(scanned[0], tmp_path)


def test_real_repeats_of_one_quasar_count_once(real_data, tmp_path):
    boss = real_data / "boss"
    assert not fiberscope.scan(boss, tmp_path, redshifts=boss / "quasars.csv").problems
    listed = pd.read_csv(boss / "quasars.csv")
    assert len(fiberscope.quasar_catalogue(tmp_path, repeats=True)) == len(listed)
    assert len(fiberscope.quasar_catalogue(tmp_path)) == listed["thing_id"].nunique()
