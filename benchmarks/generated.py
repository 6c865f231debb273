"""A workspace of any size with made-up results and no spectra behind them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.columns import STORED_SCHEMA, conform
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import Record, write_result

RATES = {"dark": 0.0076, "bright": 0.0236, "backup": 0.0731}  # the QA paper's
_FIBERS = np.arange(5000)
_ANGLE = (_FIBERS // 500 + np.random.default_rng(0).random(5000)) * np.pi / 5
_RADIUS = 410 * np.sqrt(np.random.default_rng(1).uniform(0.01, 1, 5000))
_WEAKNESS = 1 + 2 * (np.abs(_FIBERS % 500 - 249.5) > 245) + 9 * (_FIBERS == 1234)
_CLASSES = pa.array(["GALAXY", "STAR", "QSO"])


def generate(path: Path, tiles: int, spectra: int = 4105) -> Workspace:
    """Fill the workspace up to `tiles` tiles. Fiber 1234 and the petals' ends fail more often."""
    workspace = Workspace(path, create=True)
    for tile in range(len(workspace.batches()), tiles):
        table, summary = _tile(tile, spectra)
        record = Record([str(workspace.path / "absent.fits")], {}, {}, {}, [], summary)
        write_result(workspace.result_path("test", summary["BATCH"]), table, record)
    return workspace


def _tile(tile: int, spectra: int) -> tuple[pa.Table, dict]:
    rng = np.random.default_rng(tile)
    count = int(spectra + rng.integers(-80, 80))
    fiber = np.sort(rng.choice(5000, count, replace=False))
    program = str(rng.choice(list(RATES), p=[0.5, 0.42, 0.08]))
    night = int((pd.Timestamp("2021-05-14") + pd.Timedelta(days=tile // 14)).strftime("%Y%m%d"))
    chance = RATES[program] * rng.lognormal(0, 0.4) * _WEAKNESS[fiber]
    candidate, fof = rng.random(count) < chance / 2, rng.random(count) < chance
    x, y = (_RADIUS * np.cos(_ANGLE))[fiber], (_RADIUS * np.sin(_ANGLE))[fiber]
    ra, dec = rng.uniform(2, 358), rng.uniform(-15, 78)
    # As in DESI, a TARGETID says nothing of its tile, and so cannot tell which file to open.
    ids = 39627000000000000 + rng.integers(10**6, size=count) * 10**9 + tile * 10**4 + fiber
    about = {"PRODUCTION": "test", "BATCH": f"{tile}-thru{night}", "INSTRUMENT": "DESI"}
    about |= {"SURVEY": "main", "PROGRAM": program, "TILEID": tile, "NIGHT": night}
    alike = about | {"FILE": 0, "ROW": 0, "CHECKSUM": 0, "SLOT": 0}
    rows = {name: pa.repeat(value, count) for name, value in alike.items()} | {
        "TARGETID": ids,
        "INDEX": np.arange(count),
        "FIBER": fiber,
        "PETAL": fiber // 500,
        "FIBER_X": x,
        "FIBER_Y": y,
        "RA": ra + x / 256,
        "DEC": dec + y / 256,
        "Z": rng.gamma(2, 0.4, count),
        "SNR": rng.lognormal(0.5, 1, count),
        "SPECTYPE": _CLASSES.take(rng.choice(3, count, p=[0.7, 0.22, 0.08])),
        "ZWARN": rng.choice([0, 4, 6, 512], count, p=[0.94, 0.04, 0.01, 0.01]),
        "SCORE": rng.random(count) + candidate,
        "CANDIDATE": candidate,
        "FOF_CANDIDATE": fof,
    }
    summary = about | {
        "SPECTRA": count,
        "CANDIDATES": int(candidate.sum()),
        "FOF_CANDIDATES": int(fof.sum()),
        "QUASARS": 0,
        "RA": ra,
        "DEC": dec,
        "TARGETID_MIN": int(ids.min()),
        "TARGETID_MAX": int(ids.max()),
        "SECONDS": rng.normal(3, 0.3),
        "SIMULATED": False,
        "FINDINGS": "[]",
    }
    return conform(pa.table(rows), STORED_SCHEMA), summary
