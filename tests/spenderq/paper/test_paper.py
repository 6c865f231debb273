"""The paper's network, its losses and the published checkpoints' layout."""

import importlib
import importlib.util
import sys
import types
import zipfile

import numpy as np
import pytest
import torch

from fiberscope.errors import InputError
from fiberscope.io.reading import read_quasars
from fiberscope.spectra import Arm
from fiberscope.spenderq.inference import decode, reconstruct
from fiberscope.spenderq.inputs import Inputs
from fiberscope.spenderq.model import load_model
from fiberscope.spenderq.paper import losses, thresholds
from fiberscope.spenderq.paper.spender import OBSERVED, REST, SKY_PIXELS, SpenderNetwork
from fiberscope.spenderq.trainable import Schedule
from fiberscope.spenderq.training.training import train


@pytest.fixture
def spender(monkeypatch):
    """The authors' autoencoder, without the packages that only their trainer needs."""
    spec = importlib.util.find_spec("spender")
    if spec is None:
        pytest.skip("pip install --no-deps spender==0.3")
    for name in ("GPUtil", "humanize", "psutil"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    monkeypatch.setitem(sys.modules, "spender", importlib.util.module_from_spec(spec))
    instrument = importlib.import_module("spender.instrument")
    torch.manual_seed(0)
    model = importlib.import_module("spender.model").SpectrumAutoencoder(
        instrument.Instrument(torch.tensor(OBSERVED)),
        torch.linspace(3600 / 4.5, 9824 / 3.1, 9780),
        n_latent=10,
        act=[torch.nn.LeakyReLU()] * 4,
    )
    with torch.no_grad():  # no two PReLU slopes alike, and a decoder that feels its latents
        for weights in model.parameters():
            weights *= 1 + torch.rand_like(weights)
    return model.eval()


@pytest.fixture(scope="module")
def state():
    grids = {"decoder.wave_rest": REST.astype("f4"), "encoder.instrument.wave_obs": OBSERVED}
    return SpenderNetwork().state_dict() | {k: torch.tensor(v) for k, v in grids.items()}


def checkpoint(path, state):
    torch.save({"model": [state], "losses": np.zeros((2, 1, 800, 5))}, path)
    return path


@torch.no_grad()
def test_output_equals_the_spender_packages(spender, mock, tmp_path):
    assert len(spender.state_dict()) == 30
    model = load_model(checkpoint(tmp_path / "qso.pt", spender.state_dict()))
    few, z = mock[0].take([0, 1]), mock[1]["z"][:2]
    inputs = Inputs(*map(torch.tensor, SpenderNetwork.prepare(few.merged(), z)))
    latent = spender.encode(inputs.flux)
    observed = spender(inputs.flux, z=inputs.z)

    found, network = reconstruct(model, few), model.members[0]
    np.testing.assert_allclose(np.stack(found["LATENT"]), latent, atol=1e-4)
    continua, scale = decode(model, found), inputs.scale[:, None].numpy()
    np.testing.assert_allclose(continua.continuum / scale, spender.decode(latent), atol=1e-4)
    assert np.all(np.isfinite(continua.std))
    ours = network.observe(torch.tensor(network.decode(latent.numpy())), inputs.z)
    np.testing.assert_allclose(ours, observed, atol=0.003 * observed.max().item())
    theirs = spender.loss(inputs.flux, inputs.weight, z=inputs.z).item()
    assert losses.fidelity(inputs.flux, inputs.weight, ours).item() == pytest.approx(theirs, 1e-3)


def test_size_is_the_published_one():
    assert sum(weights.numel() for weights in SpenderNetwork().parameters()) == 13_464_190
    assert len(SKY_PIXELS) == 1941


def test_checkpoint_of_numpy_1_with_older_names(state, tmp_path):
    older = {name.replace("mlp.", "mlp.mlp."): value for name, value in state.items()}
    with (
        zipfile.ZipFile(checkpoint(tmp_path / "new.pt", older)) as new,
        zipfile.ZipFile(tmp_path / "no-suffix", "w") as old,
    ):
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core.", b"numpy.core."))
    loaded = load_model(tmp_path / "no-suffix").members[0].state_dict()
    assert all(torch.equal(value.cpu(), state[name]) for name, value in loaded.items())


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("encoder.conv2.2.weight", None, "encoder.conv2.2.weight is missing"),
        ("encoder.extra", torch.ones(1), "encoder.extra"),
        ("decoder.mlp.0.weight", torch.ones(64, 6), "decoder.mlp.0.weight"),
        ("decoder.mlp.0.bias", torch.full((64,), torch.nan), "not finite"),
        ("decoder.mlp.1.beta", torch.ones(64), "galaxies"),
        ("decoder.wave_rest", torch.linspace(2000, 9000, 9780), "not the grid"),
        ("decoder.wave_rest", None, "lacks decoder.wave_rest"),
    ],
)
def test_checkpoints_are_loaded_strictly(state, tmp_path, name, value, message):
    changed = {key: each for key, each in (state | {name: value}).items() if each is not None}
    path = checkpoint(tmp_path / "qso.pt", changed)
    with pytest.raises(InputError, match=message):
        load_model(path)
    path.unlink()


def test_input_is_normalised_by_the_median_at_1700(mock):
    arm, z = mock[0].take([0]).merged(), mock[1]["z"][:1]
    inputs = SpenderNetwork.prepare(arm, z)
    window = (np.abs(OBSERVED / (1 + z) - 1700) < 100) & (inputs.weight[0] > 0)
    assert np.quantile(inputs.flux[0, window], 0.5, method="lower") == 1
    assert not inputs.weight[0, SKY_PIXELS].any()
    np.testing.assert_allclose(inputs.flux * inputs.scale, arm.flux, rtol=1e-5)


def test_a_logarithmic_grid_keeps_its_total_weight():
    wave = 10 ** np.arange(np.log10(3800), np.log10(5400), 1e-4)
    ones = np.ones((1, len(wave)), "f4")
    inputs = SpenderNetwork.prepare(Arm(wave, ones, ones, 0 * ones), np.array([2.15]))
    assert inputs.weight.sum().item() == pytest.approx(len(wave), rel=0.01)
    assert not inputs.flux[0, OBSERVED > 5402].any()


def test_similarity_and_consistency_follow_their_formulas():
    rng, wave, slope = np.random.default_rng(0), np.linspace(800, 3169, 201), 0.7
    latent, moved, models = *rng.normal(size=(2, 5, 10)), rng.uniform(0.5, 2, (5, 201))
    middle = models[:, (wave > 1000) & (wave < 2100)]
    shapes = models / np.quantile(middle, 0.5, axis=1, method="lower", keepdims=True)
    expected = 0
    for i, j in np.argwhere(~np.eye(5, dtype=bool)):
        apart = np.mean(30 * np.exp(-(((wave - 5000) / 4000) ** 2)) * (shapes[i] - shapes[j]) ** 2)
        gap = np.mean((latent[i] - latent[j]) ** 2) - apart
        expected += sum(1 / (1 + np.exp(2.5 + sign * slope * gap)) for sign in (1, -1)) / 5
    latent_, moved_, models_, wave_ = map(torch.tensor, (latent, moved, models, wave))
    assert losses.similarity(latent_, models_, wave_, slope).item() == pytest.approx(expected)
    expected = slope * np.tanh(((moved - latent) ** 2).sum(axis=1) / 5).sum() / 2
    assert losses.consistency(latent_, moved_, slope).item() == pytest.approx(expected)
    slopes = [losses.slope_of(epoch, 800) for epoch in (0, 19, 20, 789, 790)]
    assert slopes == pytest.approx([0, 1.9, 0, 0.9, 0])


def test_a_moved_copy_keeps_its_lines_in_proportion():
    lines = sum(np.exp(-0.5 * ((OBSERVED / 3.5 - line) / 3) ** 2) for line in (1300, 1950))[None]
    arm = Arm(OBSERVED, 1 + lines, np.full_like(lines, 1e8), 0 * lines)
    torch.manual_seed(1)
    flux, weight, _, z, _ = map(torch.tensor, SpenderNetwork.prepare(arm, np.array([2.5])))
    moved = SpenderNetwork.moved(flux, weight, z)[0].numpy()
    bright = OBSERVED[moved > 1.9]
    assert abs(bright[0] - 1300 * 3.5) > 20
    assert bright[-1] / bright[0] == pytest.approx(1.5, rel=0.005)


def test_training_with_calibration(few_quasars, tmp_path, monkeypatch):
    monkeypatch.setattr(SpenderNetwork, "schedule", lambda *_: Schedule((1, 1), 2, 2, (1, 1), 1e-3))
    monkeypatch.setattr(thresholds, "CANDIDATES", (1.5,))
    monkeypatch.setattr(thresholds, "_SAMPLE", 8)
    # The convolutions are tested above, and would take a minute here.
    monkeypatch.setattr(SpenderNetwork, "_encode", lambda net, y: net.encoder.mlp(y[:, 2000:2256]))
    kept, loss = [], SpenderNetwork.loss
    monkeypatch.setattr(
        SpenderNetwork, "loss", lambda n, x, *more: kept.append(x.keep.mean()) or loss(n, x, *more)
    )
    train(
        few_quasars, tmp_path / "model", architecture="paper", members=1, epochs=2, calibrate=True
    )
    assert [share == 1 for share in kept] == [True, True, False, False] * 2
    model = load_model(tmp_path / "model")
    assert (model.architecture, model.info["thresholds"][1]) == ("paper", 1.5)
    found = reconstruct(model, next(read_quasars(few_quasars)).take([0, 1]))
    assert np.isfinite(found["LATENT_OUTLIER"]).all()
    assert decode(model, found).continuum.shape == (2, 9780)
