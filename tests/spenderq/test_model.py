import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from fiberscope.assets import BUNDLED_MODEL
from fiberscope.errors import InputError
from fiberscope.spectra import Arm, Spectra
from fiberscope.spenderq.inference import decode, reconstruct
from fiberscope.spenderq.model import load_model, save_model
from tests.samples import FORMATS

SAMPLE = FORMATS / "model-1.safetensors"  # never remake it or its answers


def plain_quasar():
    wave = 3600 + 0.8 * np.arange(7781)
    rest, flux = wave / 3.8, 1
    for line, height in ((1216, 2.2), (1240, 0.6), (1399, 0.3), (1549, 1.1), (1908, 0.4)):
        flux = flux + height * np.exp(-0.5 * ((rest / line - 1) / 0.008) ** 2)
    flux = (3 * flux * (rest / 1700) ** -1.5 * np.where(rest < 1216, 0.75, 1))[None].astype("f4")
    arm = Arm(wave, flux, np.ones_like(flux), np.zeros(flux.shape, "u4"))
    return Spectra({"BRZ": arm}, pd.DataFrame({"Z": [2.8]}))


def test_a_format_1_model_still_gives_its_continua():
    model, answers = load_model(SAMPLE), json.loads(SAMPLE.with_suffix(".json").read_text())
    stored = pd.DataFrame({"FIT_STATE": [np.array(answers["state"])], "QSO_Z": 2.8})
    for rows, tolerance in ((stored, 1e-4), (reconstruct(model, plain_quasar()), 0.02)):
        found = decode(model, rows)
        continuum = np.interp(answers["rest_wave"], found.rest_wave, found.continuum[0])
        np.testing.assert_allclose(continuum, answers["continuum"], rtol=tolerance)


def test_a_format_1_model_keeps_its_range_and_its_ten_latents():
    model = load_model(SAMPLE)
    rows = reconstruct(model, plain_quasar())
    assert len(rows["LATENT"][0]) == 10 and np.isfinite(rows["LATENT_OUTLIER"][0])
    assert decode(model, rows).rest_wave[[0, -1]] == pytest.approx([800, 3170], abs=6)


def test_saving_loses_nothing(bundled, tmp_path):
    save_model(bundled, tmp_path / "copy")
    copy = load_model(tmp_path / "copy")
    assert copy.info == bundled.info
    first, second = (reconstruct(model, plain_quasar()) for model in (bundled, copy))
    pd.testing.assert_frame_equal(first, second)


def test_the_bundled_model_needs_no_torch():
    code = "import sys, fiberscope.quasars.continua as c; c.rehearse(); "
    code += "sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_bundled_model_is_small():
    assert BUNDLED_MODEL.stat().st_size <= 8e6


def test_a_newer_format_is_refused(tmp_path):
    header = {"fiberscope": json.dumps({"format": 99})}
    safetensors.torch.save_file({"new": torch.ones(1)}, tmp_path / "model", header)
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_model_file_cannot_run_code(tmp_path, zipped):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"model": [Touches()]}, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError):
        load_model(tmp_path / "m.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<html>Not found</html>",
        b"PK\x03\x04 cut short",
        SAMPLE.read_bytes()[:-100],
        safetensors.torch.save({"someone_elses": torch.ones(1)}),
    ],
    ids=["empty", "page", "cut zip", "cut model", "foreign"],
)
def test_other_files_get_a_clear_error(tmp_path, content):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "model")


def test_a_missing_model(tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="no such model file"):
            load_model(path)
