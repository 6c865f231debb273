import numpy as np
import pandas as pd
import pytest

from fiberscope.workspace import Workspace
from tests.samples import FIRST_ID, store_rows


def _catalogue(count, seed):
    rng = np.random.default_rng(seed)

    def gappy(values):
        return pd.Series(pd.array(values)).mask(rng.random(count) < 0.2)

    return pd.DataFrame(
        {
            "TARGETID": FIRST_ID + 1000 * seed + np.arange(count),
            "TILEID": seed,
            "NIGHT": 20221111,
            "Z": gappy(rng.uniform(0, 4, count).round(1)),
            "SNR": rng.uniform(0, 4, count).round(1),
            "SCORE": rng.uniform(0, 10, count),
            "CANDIDATE": rng.random(count) < 0.3,
            "FIT_OK": gappy(rng.random(count) < 0.5),
            "ZWARN": gappy(rng.choice([0, 4, 6], count)),
            "PETAL": rng.integers(0, 4, count),
            "SPECTYPE": gappy(rng.choice(["QSO", "GALAXY", "STAR"], count)),
        }
    )


def _fill(path):
    workspace = Workspace(path, create=True)
    for tile in (1, 2):
        store_rows(workspace, f"{tile}-thru20221111", _catalogue(60, tile))
    return workspace


@pytest.fixture
def workspace(tmp_path):
    """Two tiles of 60 rows, with nulls."""
    return _fill(tmp_path / "workspace")


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    """The same, for tests that write nothing."""
    return _fill(tmp_path_factory.mktemp("workspace"))
