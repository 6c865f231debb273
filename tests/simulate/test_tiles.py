import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from typer import Typer
from typer.testing import CliRunner

from fiberscope.cli.simulate import simulate
from fiberscope.errors import InputError
from fiberscope.io.batches import find_batches
from fiberscope.io.reading import read_batch
from fiberscope.io.redrock_model import redrock_model
from fiberscope.simulate.faults import FAULTS
from fiberscope.simulate.instrument import ARMS, WAVE, noise, observe
from fiberscope.simulate.petals import Tile, mock_tile, simulate_petal
from fiberscope.simulate.tiles import simulate_tiles


def test_noise_is_what_ivar_says_on_desis_grids():
    arms = observe(np.full((200, len(WAVE)), 30.0), np.random.default_rng(0), program="bright")
    grids = [(len(arm.wave), round(arm.wave[0]), round(arm.wave[-1])) for arm in arms.values()]
    assert grids == [(2751, 3600, 5800), (2326, 5760, 7620), (2881, 7520, 9824)]
    for arm in arms.values():
        assert ((arm.flux - 30) * np.sqrt(arm.ivar)).std() == pytest.approx(1, abs=0.01)


def test_noise_is_near_that_of_real_spectra(real_data):
    real = pd.read_csv(real_data / "instrument/noise.csv").groupby("arm")["sigma"].median()
    assert [np.median(noise(arm)) for arm in ARMS] == pytest.approx(real.tolist(), rel=0.15)


def test_the_files_hold_the_spectra_that_the_answers_list(tmp_path):
    truth = simulate_tiles(tmp_path, count=3, nights=2, fibers_per_petal=6, fault_rate=0.2)
    assert pd.read_csv(tmp_path / "truth.csv")["TARGETID"].equals(truth["TARGETID"])
    read = [read_batch(batch) for batch in find_batches([tmp_path])[0]]
    targets = pd.concat(each.targets for each in read)
    assert targets["TARGETID"].tolist() == truth["TARGETID"].tolist()
    assert targets.groupby("TILEID")[["NIGHT", "PROGRAM"]].first().to_numpy().tolist() == [
        [20240301, "dark"],
        [20240301, "bright"],
        [20240302, "dark"],
    ]
    same = mock_tile(Tile(fibers_per_petal=6, fault_rate=0.2))
    np.testing.assert_array_equal(read[0].arms["Z"].flux, same.arms["Z"].flux)


def test_the_seed_decides_the_spectra():
    first, again, other = (
        simulate_petal(Tile(seed=seed, fibers_per_petal=5), 0).spectra.arms["B"].flux
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.allclose(first, other)


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_changes_only_the_spectra_and_the_range_listed(kind):
    clean, spoiled = (
        simulate_petal(Tile(fibers_per_petal=12, faults=(kind,), fault_rate=rate), 0).spectra
        for rate in (0, 0.5)
    )
    change = np.hstack([spoiled.arms[arm].flux - clean.arms[arm].flux for arm in ARMS])
    wave, truth = np.hstack([WAVE[pixels] for pixels in ARMS.values()]), spoiled.targets
    assert 0 < change.any(axis=1).sum() < 12
    assert (change.any(axis=1) == (truth["FAULT"] == kind)).all()
    for row, fault in truth.dropna(subset="FAULT").iterrows():
        inside = (wave >= fault["WAVE_MIN"]) & (wave <= fault["WAVE_MAX"])
        assert (change[row, inside] ** 2).sum() > 0.6 * (change[row] ** 2).sum()


def test_another_production_is_another_release():
    old, new = (
        simulate_petal(Tile(production=name, fibers_per_petal=150, fault_rate=0.3), 0).spectra
        for name in ("old", "new")
    )
    before, after = old.targets["FAULT"].notna(), new.targets["FAULT"].notna()
    assert (before & after).sum() > (before & ~after).sum() > 0
    assert (after & ~before).any()
    untouched = ~before & ~after
    np.testing.assert_array_equal(old.arms["R"].flux[untouched], new.arms["R"].flux[untouched])


def test_exposures_average_to_the_coadd_and_resolution_is_written(tmp_path):
    simulate_tiles(
        tmp_path, count=1, fibers_per_petal=3, exposures=3, resolution=True, fault_rate=1
    )
    [coadd] = tmp_path.glob("tiles/cumulative/1000/20240301/coadd-4-1000-thru20240301.fits")
    exposures = sorted(tmp_path.glob("tiles/perexp/1000/*/coadd-4-1000-exp*.fits"))
    assert [fits.getval(path, "EXPID") for path in exposures] == [100000, 100001, 100002]
    for part, combine in (("Z_FLUX", np.mean), ("Z_IVAR", np.sum)):
        combined = combine([fits.getdata(path, part) for path in exposures], axis=0)
        np.testing.assert_allclose(combined, fits.getdata(coadd, part), rtol=1e-4, atol=1e-4)
    resolution = fits.getdata(coadd, "R_RESOLUTION")
    assert resolution.shape == (3, 11, 2326)
    np.testing.assert_allclose(resolution.sum(axis=1), 1, rtol=1e-5)


def test_the_models_are_the_spectra_without_their_noise(tmp_path):
    simulate_tiles(tmp_path, count=1, fibers_per_petal=8, fault_rate=0, models=True)
    [batch] = find_batches([tmp_path])[0]
    spectra = read_batch(batch)
    row = np.argmax(spectra.arms["R"].flux.mean(axis=1))
    target, arm = spectra.targets.to_dict("records")[row], spectra.arms["R"]
    model = redrock_model(batch.files[target["FILE"]], target["TARGETID"], target["ROW"])
    assert model.z == pytest.approx(target["Z"])
    assert np.median(arm.flux[row] / model.arms["R"][1]) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "number of tiles"),
        ({"seed": -1}, "seed"),
        ({"fibers_per_petal": 501}, "1 to 500"),
        ({"program": "grey"}, "dark, bright"),
        ({"faults": "paper,gremlins"}, "gremlins"),
        ({"production": "../up"}, "letters and digits"),
        ({"bad_petal": 10}, "bad petal"),
        ({"bad_fibers": (30, 10)}, "last bad fiber"),
    ],
)
def test_bad_options_write_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        simulate_tiles(tmp_path, **{"fibers_per_petal": 2} | options)
    assert not list(tmp_path.iterdir())


def test_the_command(tmp_path):
    app = Typer()
    app.command()(simulate)

    def run(folder, options):
        return CliRunner().invoke(app, [str(tmp_path / folder), *options.split()])

    options = "--tiles 1 --fibers-per-petal 5 --program BRIGHT --fault-rate 0 --bad-fibers 0-499"
    assert "Wrote 1 tile" in run("tiles", options).output
    truth = pd.read_csv(tmp_path / "tiles/truth.csv")
    assert (truth["FAULT"].notna() == (truth["FIBER"] < 500)).all()
    assert "already holds data" in str(run("tiles", options).exception)
    assert "Wrote 12 quasars" in run("quasars", "--quasars 12").output
    assert sum(len(read_batch(batch)) for batch in find_batches([tmp_path / "quasars"])[0]) == 12
