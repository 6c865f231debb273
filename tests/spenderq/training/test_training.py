import errno
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import filelock
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from fiberscope.cli import app
from fiberscope.errors import InputError
from fiberscope.io.reading import read_quasars
from fiberscope.simulate.healpix import simulate_quasars
from fiberscope.simulate.quasar_absorption import mean_optical_depth
from fiberscope.spenderq.compact import calibration
from fiberscope.spenderq.compact.outflow_lines import LINE_WAVE
from fiberscope.spenderq.inference import decode, reconstruct
from fiberscope.spenderq.model import load_model
from fiberscope.spenderq.training import trainer
from fiberscope.spenderq.training.training import train
from tests.samples import FORMATS

QUICK = {"members": 2, "epochs": 1}  # 50 steps a member
KILLED_AT_STEP_75 = """
import os, sys
from fiberscope.spenderq.training import trainer, training
def progress(done, total):
    trainer.SAVE_EVERY = 0 if done == 73 else 1e9
    if total and done == 75:
        os.kill(os.getpid(), 9)
training.train(sys.argv[1], sys.argv[2], members=2, epochs=1, progress=progress)
"""


@pytest.fixture(scope="module")
def unbroken(few_quasars, tmp_path_factory):
    out, steps = tmp_path_factory.mktemp("unbroken") / "model", []
    train(few_quasars, out, progress=lambda *step: steps.append(step), **QUICK)
    return out, steps


def assert_same_model(first, second):
    for one, other in zip(load_model(first).members, load_model(second).members, strict=True):
        torch.testing.assert_close(one.state(), other.state(), rtol=0, atol=1e-5)


def test_training_learns_continua_the_forests_level_and_outflows(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "_LINE_STEPS", 70)
    simulate_quasars(tmp_path, count=600, seed=9, opacity=0.6, brightness=4)
    truth = dict(np.load(tmp_path / "truth.npz"))
    model = train(tmp_path, tmp_path / "model", members=1, epochs=8)
    z = np.array([2.3, 2.8])
    learned = model.members[0].forest.lya_depth(z)
    np.testing.assert_allclose(learned, 0.6 * mean_optical_depth(z), atol=0.025)
    strengths = model.members[0].lines.strengths[0]
    assert LINE_WAVE[np.argmax(strengths * (LINE_WAVE > 1300))] == pytest.approx(1549, abs=6)

    continua = decode(model, reconstruct(model, next(read_quasars(tmp_path))))
    rest, rows = truth["rest_wave"], len(continua.z)
    found = np.array([np.interp(rest, continua.rest_wave, row) for row in continua.continuum])
    error = found / truth["continuum"][:rows] - 1
    forest = (rest > 1040) & (rest < 1200) & (rest * (1 + continua.z[:, None]) > 3600)
    assert abs(error[forest].mean()) < 0.02
    assert np.median(np.abs(error[forest])) < 0.035


def test_progress_and_independent_members(unbroken):
    out, steps = unbroken
    assert (steps[0], steps[-1]) == ((60, 0), (100, 100))
    assert steps[1:] == sorted(steps[1:])
    first, second = (member.decoder.learned for member in load_model(out).members)
    assert not np.allclose(first, second, atol=1e-3)
    assert list(out.parent.iterdir()) == [out]


def test_a_kill_and_a_full_disk_lose_neither_the_old_model_nor_the_work(
    few_quasars, unbroken, tmp_path, monkeypatch
):
    out, steps, write = tmp_path / "model", [], Path.write_bytes
    shutil.copy(old := FORMATS / "model-1.safetensors", out)
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_STEP_75, few_quasars, out])
    assert killed.returncode == -signal.SIGKILL

    def fills_up(path, content):
        if max(steps, default=0) > 85:
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="no room on the disk"):
        patch.setattr(Path, "write_bytes", fills_up)
        patch.setattr(trainer, "SAVE_EVERY", 1e9)
        train(few_quasars, out, progress=lambda done, _: steps.append(done), **QUICK)
    assert steps[:2] == [50, 74] and out.read_bytes() == old.read_bytes()
    steps.clear()
    train(few_quasars, out, progress=lambda done, _: steps.append(done), **QUICK)
    assert steps[:2] == [50, 81]
    assert_same_model(out, unbroken[0])
    assert list(tmp_path.iterdir()) == [out]


def test_other_settings_or_files_start_afresh(few_quasars, tmp_path):
    data = shutil.copytree(few_quasars, tmp_path / "data")

    def first_step(seed):
        def stop(done, total):
            if total:
                steps.append(done)
            if total and done > 10:
                raise KeyboardInterrupt

        steps = []
        with pytest.raises(KeyboardInterrupt):
            train(data, tmp_path / "model", seed=seed, progress=stop, **QUICK)
        return steps[0]

    assert [first_step(0), first_step(0), first_step(1)] == [1, 11, 1]
    next(data.rglob("redrock-*")).touch()
    assert first_step(1) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"architecture": "big"}, "default or paper"),
        ({"calibrate": True}, "only the paper"),
        ({"members": 0}, "at least 1"),
        ({"seed": -1}, "at least 0"),
    ],
)
def test_bad_options(few_quasars, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(few_quasars, tmp_path / "model", **options)


def test_bad_places(few_quasars, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out, message in ((tmp_path, "is a folder"), (tmp_path / "notes.txt", "not a model")):
        with pytest.raises(InputError, match=message):
            train(few_quasars, out)
    with pytest.raises(InputError, match=r"at least 50 .* found 0"):
        train(tmp_path, tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    with (
        filelock.FileLock(tmp_path / ".model.training/lock"),
        pytest.raises(InputError, match="another run"),
    ):
        train(few_quasars, tmp_path / "model")


def test_the_command_names_a_bad_file_and_goes_on(few_quasars, tmp_path):
    (tmp_path / "coadd-main-dark-1.fits").write_bytes(b"torn")
    paths = few_quasars, tmp_path, "--out", tmp_path / "new/model"
    result = CliRunner().invoke(app, ["train", *map(str, paths), "--members=1", "--epochs=1"])
    assert "Trained on 60 quasars" in result.stdout
    assert "coadd-main-dark-1.fits" in result.stderr
    assert len(load_model(tmp_path / "new/model").members) == 1
