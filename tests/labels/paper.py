"""A workspace with the counts of the DR2 paper's Table 2."""

import numpy as np
import pandas as pd

from fiberscope.labels.label import Entry, Label
from fiberscope.spectra import Observation
from fiberscope.workspace import Workspace
from tests.samples import FIRST_ID, store_rows

# Program, tile, candidates, anomalies, ZWARN ≠ 0.
TABLE_2 = [
    ("dark", 1406, 10, 5, 1),
    ("dark", 3473, 30, 23, 2),
    ("dark", 3833, 39, 35, 10),
    ("bright", 25300, 68, 28, 1),
    ("bright", 22175, 101, 45, 1),
    ("bright", 22097, 143, 125, 1),
]
TILES = [row[1] for row in TABLE_2]
CATALOGUE = {"dark": 191_411, "bright": 463_543}


def observation(tile, fiber):
    return Observation("test", f"{tile}-thru20220101", FIRST_ID + 10_000 * tile + 2 * fiber, 0)


def store_tile(workspace, program, tile, candidates, flagged=0, *, night=20220101, survey="main"):
    """The candidates come first, and five ordinary spectra after them."""
    fiber = np.arange(candidates + 5)
    rows = {
        "TARGETID": FIRST_ID + 10_000 * tile + 2 * fiber,
        "TILEID": tile,
        "NIGHT": night,
        "FIBER": fiber,
        "SURVEY": survey,
        "PROGRAM": program,
        "ZWARN": np.where(fiber < flagged, 4, 0),
        "Z": 0.123456,
        "SPECTYPE": "GALAXY",
        "CANDIDATE": fiber < candidates,
        "SCORE": 9.0,
    }
    store_rows(workspace, f"{tile}-thru{night}", pd.DataFrame(rows))


def paper_workspace(path):
    workspace = Workspace(path, create=True)
    for program, tile, candidates, _, flagged in TABLE_2:
        store_tile(workspace, program, tile, candidates, flagged)
    return workspace


VERDICTS = {
    observation(tile, fiber): "Anomaly" if fiber < anomalies else "Average"
    for _, tile, candidates, anomalies, _ in TABLE_2
    for fiber in range(candidates)
}


def label_as_paper(store, spectra=VERDICTS, *, inspector="ana", campaign=""):
    store.add_entries(Entry(key, Label(VERDICTS[key]), inspector, campaign) for key in spectra)
