import json
import subprocess
import sys
from pathlib import Path

import fitsio
import numpy as np
import pytest

import fiberscope
from fiberscope.exports.quasars import export_dlas
from fiberscope.io.masks import Masks
from fiberscope.simulate.instrument import WAVE, observe
from fiberscope.simulate.quasars import quasar_flux
from fiberscope.spenderq.absorption.damped_systems import damped_transmission
from fiberscope.spenderq.absorption.forest import implausible
from tests.spenderq.fixtures import COUNT, write_quasars


def read(folder, name="DELTA"):
    """The first file's wavelengths, quasars, deltas, weights and continua."""
    with fitsio.FITS(folder / "Delta/delta-0.fits.gz") as hdus:
        return [hdus[part].read() for part in ("LAMBDA", "METADATA", name, "WEIGHT", "CONT")]


def mean_delta(delta, weight):
    return np.average(delta[weight > 0], weights=weight[weight > 0])


def exported(folder, flux, targets, **where):
    spectra = fiberscope.Spectra(observe(flux, np.random.default_rng(0)), targets)
    fiberscope.scan(write_quasars(folder, spectra, **where), folder / "w")
    fiberscope.export_deltas(folder / "w", folder / "deltas")
    return folder / "deltas"


def test_deltas_give_back_the_flux(scanned_quasars, tmp_path):
    workspace, out = scanned_quasars[0], tmp_path / "deltas"
    count = fiberscope.export_deltas(workspace, out)
    assert fiberscope.export_deltas(workspace, out) == count  # it replaces its own export
    for folder, (low, high) in [(out, (1040, 1205)), (out / "B", (920, 1020))]:
        wave, quasars, delta, weight, level = read(folder)
        inside = weight > 0
        rest = (wave / (1 + quasars["Z"][:, None]))[inside]
        assert low <= rest.min() and rest.max() <= high and quasars["RA"].max() < 2 * np.pi
        assert mean_delta(delta, weight) == pytest.approx(0, abs=0.01)
        flux = workspace.load(workspace.find(quasars["LOS_ID"][:1])[:1]).merged().flux[0]
        restored = ((1 + delta) * level)[0, inside[0]]
        np.testing.assert_allclose(restored, flux[: len(wave)][inside[0]], atol=1e-4)
    ids = np.hstack([fitsio.read(f, "METADATA")["LOS_ID"] for f in (out / "Delta").iterdir()])
    assert len(set(ids)) == len(ids) == count > 0.9 * COUNT
    about = json.loads((out / "fiberscope.json").read_text())
    assert count + sum(about["quasars_left_out"].values()) == COUNT


@pytest.mark.parametrize("program", ["picca_cf.py", "picca_xcf.py"])
def test_picca_correlates_the_deltas_and_the_quasars(scanned_quasars, tmp_path, program):
    pytest.importorskip("picca")
    fiberscope.export_deltas(scanned_quasars[0], tmp_path / "deltas")
    command = [Path(sys.executable).with_name(program), "--in-dir", tmp_path / "deltas/Delta"]
    command += ["--out", tmp_path / "cf.fits.gz", "--nproc", "1", "--np", "4", "--nt", "4"]
    if program == "picca_xcf.py":
        fiberscope.export_quasars(scanned_quasars[0], tmp_path / "quasars.fits")
        command += ["--drq", tmp_path / "quasars.fits", "--mode", "desi", "--rp-min", "-20"]
    subprocess.run([*command, "--rp-max", "20", "--rt-max", "20"], check=True)
    cells = fitsio.read(tmp_path / "cf.fits.gz", "COR")
    assert np.isfinite(cells["DA"]).all() and cells["WE"].sum() > 0


def test_a_forest_of_negative_flux_is_left_out(bright_quasars, tmp_path):
    flux, targets = bright_quasars[0][:8].copy(), bright_quasars[1][:8]
    flux[0, 1200 * (1 + targets["Z"][0]) > WAVE] = -4
    _, quasars, delta, weight, _ = read(exported(tmp_path, flux, targets))
    assert targets["TARGETID"][0] not in quasars["LOS_ID"] and len(quasars) >= 6
    assert mean_delta(delta, weight) == pytest.approx(0, abs=0.02)


def test_only_a_clear_outlier_is_implausible():
    pixel = np.linspace(100, 2000, 300)
    levels = np.column_stack([pixel, 0.9 - pixel / 5000, np.full(300, 0.02)])
    levels[[5, 100, 200], 1:] = [-0.3, 0.02], [1.5, 0.02], [-0.3, 0.4]
    assert np.flatnonzero(implausible(levels)).tolist() == [5, 100]
    assert implausible(levels[5:6]).all() and not implausible(levels[:1]).any()


def test_a_dip_that_all_spectra_share_is_taken_out(bright_quasars, tmp_path):
    flux, targets, _ = bright_quasars
    dip = np.abs(WAVE - 4200) < 4
    wave, _, delta, weight, _ = read(exported(tmp_path, flux * (1 - 0.3 * dip), targets))
    dip = dip[: len(wave)]
    assert mean_delta(delta[:, dip], weight[:, dip]) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    ("night", "simulated", "blinding"),
    [(20240409, False, "none"), (20240410, False, "desi_dr3"), (20240410, True, "none")],
)
def test_unreleased_nights_are_blinded(bright_quasars, tmp_path, night, simulated, blinding):
    flux, targets = (part[:8] for part in bright_quasars[:2])
    out = exported(tmp_path, flux, targets, night=night, header={"SIMULATE": simulated})
    assert fitsio.read_header(out / "Delta/delta-0.fits.gz", "METADATA")["BLINDING"] == blinding
    assert np.isfinite(read(out, "DELTA" if blinding == "none" else "DELTA_BLIND")[2]).any()


def test_a_healpix_coadd_is_blinded_by_its_exposures(few_quasars, tmp_path):
    for source in few_quasars.rglob("*.fits"):
        (tmp_path / source.name).write_bytes(source.read_bytes())
    with fitsio.FITS(next(tmp_path.glob("coadd*")), "rw") as hdus:
        hdus[0].write_key("SIMULATE", False)
        ids = hdus["FIBERMAP"]["TARGETID"][:]
        hdus.write({"TARGETID": ids, "NIGHT": np.full(len(ids), 20250101)}, extname="EXP_FIBERMAP")
    fiberscope.scan(tmp_path, tmp_path / "w")
    fiberscope.export_deltas(tmp_path / "w", tmp_path / "deltas")
    assert np.isfinite(read(tmp_path / "deltas", "DELTA_BLIND")[2]).any()


def weight_at(folder, targetid, wave):
    grid, quasars, _, weight, _ = read(folder)
    return np.nan_to_num(
        weight[quasars["LOS_ID"].tolist().index(targetid), np.searchsorted(grid, wave)]
    )


def test_damped_systems_troughs_and_sky_lines_are_masked(bright_quasars, tmp_path):
    rng, targets = np.random.default_rng(1), bright_quasars[1][:8].assign(Z=3.7)
    flux = 12 * quasar_flux(WAVE, targets["Z"].to_numpy(), rng, bal_fraction=0)[0]
    flux[0] *= damped_transmission(WAVE, 5200 / 1215.67 - 1, 20.8)
    for line in (1549, 1397, 1240, 1216):
        flux[1, np.abs(WAVE / (4.7 * line) - 0.95) < 0.01] *= 0.15
    masked, ids = exported(tmp_path, flux, targets), targets["TARGETID"].tolist()
    fiberscope.export_deltas(tmp_path / "w", tmp_path / "raw", unmasked=True)
    for targetid, wave in [(ids[0], 5200), (ids[1], 0.95 * 4.7 * 1240), (ids[2], 5578)]:
        assert weight_at(masked, targetid, wave) == 0 < weight_at(tmp_path / "raw", targetid, wave)
    assert weight_at(masked, ids[0], 5578 - 20) > 0


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dlas.csv", "TARGETID;Z_DLA;NHI\n{id};{z_dla};20,5\n"),
        ("bals.csv", "TARGETID,VMIN_CIV_450,VMAX_CIV_450\n{id},500 -1,1500 -1\n"),
        ("lines.csv", "wave_min,wave_max,frame\n1120,1128,rf\n"),
        ("lines.txt", "# picca's format\nSKY {low} {high} OBS\nNONE 1.0e3 1.001e3 obs\n"),
    ],
)
def test_a_users_catalogue_is_masked_too(scanned_quasars, tmp_path, name, text):
    workspace = scanned_quasars[0]
    quasars = fiberscope.quasar_catalogue(workspace, without_bals=True).query("TILEID == 1")
    quasar = next(quasars.nlargest(1, "TRANSMISSION").itertuples())
    wave = 1124 * (1 + quasar.Z)  # P V's trough at 1,000 km/s
    facts = {"id": quasar.TARGETID, "z_dla": wave / 1215.67 - 1, "low": wave - 5, "high": wave + 5}
    (tmp_path / name).write_text(text.format(**facts))
    fiberscope.export_deltas(
        workspace, tmp_path / "d", masks=tmp_path / name, unmasked=True, tile=1
    )
    assert weight_at(tmp_path / "d", quasar.TARGETID, wave) == 0
    assert weight_at(tmp_path / "d", quasar.TARGETID, wave + 100) > 0


@pytest.mark.parametrize("suffix", [".fits", ".csv", ".parquet", ".xlsx"])
def test_our_own_exports_serve_as_masks(scanned_quasars, tmp_path, suffix):
    masks = Masks()
    for export in (fiberscope.export_quasars, export_dlas):
        count = export(scanned_quasars[0], path := tmp_path / f"{export.__name__}{suffix}")
        masks.read(path)
    assert sum(map(len, masks.damped.values())) == count
    bals = fiberscope.quasar_catalogue(scanned_quasars[0], only_bals=True)
    assert all(masks.troughs[targetid] for targetid in bals["TARGETID"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("TARGETID,Z\n1,2\n", "is no mask"),
        ("TARGETID,Z_DLA,NHI\n1,2,2e20\n", "line 2: NHI '2e20' is no log"),
        ("TARGETID,Z_DLA,NHI\n1,,20.5\n", "line 2: Z_DLA '' is empty"),
        ("TARGETID,Z_DLA,NHI\n1,2,20.5\n", "none of its TARGETIDs"),
        ("WAVE_MIN,WAVE_MAX\n393,394\n", "must be in Å"),
    ],
)
def test_a_bad_mask_is_named(scanned_quasars, tmp_path, text, message):
    (tmp_path / "mask.csv").write_text(text)
    with pytest.raises(fiberscope.InputError, match=message):
        fiberscope.export_deltas(scanned_quasars[0], tmp_path / "d", masks=[tmp_path / "mask.csv"])


def test_deltas_do_not_overwrite_someone_elses_folder(scanned_quasars, tmp_path):
    (tmp_path / "Delta").mkdir()
    with pytest.raises(fiberscope.InputError, match="holds something else"):
        fiberscope.export_deltas(scanned_quasars[0], tmp_path)
