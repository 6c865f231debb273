"""What release 0.1 wrote must go on opening."""

import shutil

import numpy as np
import pytest

import fiberscope
from tests.samples import FORMATS


def test_a_version_1_workspace_opens_whole(tmp_path):
    workspace = fiberscope.Workspace(shutil.copytree(FORMATS / "workspace-1", tmp_path / "w"))
    workspace.keep("models", (FORMATS / "model-1.safetensors").read_bytes())
    rows = workspace.table()
    assert rows["TARGETID"].tolist() == [39627939382861215 + 2 * row for row in range(4)]
    assert rows["SCORE"].tolist() == pytest.approx([1.0458, 1.0470, 0.9770, 1.4311], abs=1e-4)
    assert workspace.record("test", "1000-thru20220101").settings["seed"] == 42
    assert fiberscope.Survey(workspace).fibers["FIBER"].tolist() == [0, 1, 2, 3]
    quasars = fiberscope.quasar_catalogue(workspace)
    continuum, _ = fiberscope.continua(workspace, quasars).observed(np.array([6000.0]))
    assert continuum.ravel() == pytest.approx([7.8090, 9.7296, 9.5578], rel=1e-3)
