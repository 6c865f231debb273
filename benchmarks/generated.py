"""A workspace of any size with made-up results and no spectra behind them."""

from pathlib import Path

import numpy as np
import pandas as pd

from fiberscope.workspace import Workspace
from tests.samples import store_rows

RATES = {"dark": 0.0076, "bright": 0.0236, "backup": 0.0731}  # the QA paper's


def generate(path: Path, tiles: int, spectra: int = 4105) -> Workspace:
    """Fill the workspace up to `tiles` tiles. Fiber 1234 and the petals' ends fail more often."""
    workspace = Workspace(path, create=True)
    angle = (np.arange(5000) // 500 + np.random.default_rng(0).random(5000)) * np.pi / 5
    radius = 410 * np.sqrt(np.random.default_rng(1).uniform(0.01, 1, 5000))
    weakness = 1 + 2 * (np.abs(np.arange(5000) % 500 - 249.5) > 245) + 9 * (np.arange(5000) == 1234)
    for tile in range(len(workspace.batches()), tiles):
        rng = np.random.default_rng(tile)
        count = spectra + rng.integers(-80, 80)
        fiber = np.sort(rng.choice(5000, count, replace=False))
        program = str(rng.choice(list(RATES), p=[0.5, 0.42, 0.08]))
        night = int((pd.Timestamp("2021-05-14") + pd.Timedelta(days=tile // 14)).strftime("%Y%m%d"))
        chance = RATES[program] * rng.lognormal(0, 0.4) * weakness[fiber]
        rows = {
            "TARGETID": 39627000000000000 + tile * 10**6 + fiber,
            "TILEID": tile,
            "NIGHT": night,
            "PROGRAM": program,
            "FIBER": fiber,
            "PETAL": fiber // 500,
            "FIBER_X": (radius * np.cos(angle))[fiber],
            "FIBER_Y": (radius * np.sin(angle))[fiber],
            "RA": rng.uniform(0, 360),
            "DEC": rng.uniform(-15, 78),
            "ZWARN": rng.choice([0, 4, 6, 512], count, p=[0.94, 0.04, 0.01, 0.01]),
            "CANDIDATE": rng.random(count) < chance / 2,
            "FOF_CANDIDATE": rng.random(count) < chance,
        }
        store_rows(workspace, f"{tile}-thru{night}", pd.DataFrame(rows))
    return workspace
