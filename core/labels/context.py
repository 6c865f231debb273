"""What the workspace knows of labelled spectra, remembered so that a live tally stays quick."""

from weakref import WeakKeyDictionary

import pandas as pd
import pyarrow as pa

from fiberscope.labels.frames import rows_in
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

UNKNOWN, FLAGGED = "unknown", "≠ 0"

_REMEMBERED = 500_000
_STORED = ["PROGRAM", "TILEID", "ZWARN", "CANDIDATE", "FOF_CANDIDATE"]
_known: WeakKeyDictionary[Workspace, tuple[list[str], pd.DataFrame]] = WeakKeyDictionary()


def beside(workspace: Workspace, table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """A table of distinct spectra with these stored columns; null for one that is not there."""
    stored = workspace.lookup(table[KEY], columns)
    if len(stored) != len(table):
        stored = stored.reindex(rows_in(stored, table))
    return table.assign(**{name: stored[name].array for name in columns if name not in KEY})


def in_context(workspace: Workspace, spectra: pd.DataFrame) -> pd.DataFrame:
    """A table of distinct spectra, with CANDIDATE, FOF_CANDIDATE and the groups of a tally.

    Those are text: PROGRAM; TILE, which is the batch's name for spectra that are not from a tile;
    and ZWARN, which is "0" or `FLAGGED`. The first and last may be `UNKNOWN`.
    """
    scans = workspace.batches()["STAMP"].tolist()
    remembered_for, known = _known.get(workspace, (None, spectra))
    if remembered_for != scans or len(known) > max(_REMEMBERED, 2 * len(spectra)):
        found = known = _read(workspace, spectra)
    else:
        rows = rows_in(known, spectra)
        if (missing := rows < 0).any():
            rows[missing] = range(len(known), len(known) + missing.sum())
            known = pd.concat([known, _read(workspace, spectra[missing])], ignore_index=True)
        found = known.take(rows)
    _known[workspace] = scans, known
    return spectra.assign(**{name: found[name].array for name in found.columns.drop(KEY)})


def _read(workspace: Workspace, spectra: pd.DataFrame) -> pd.DataFrame:
    rows = beside(workspace, spectra[KEY].reset_index(drop=True), _STORED)
    tiles = pd.Series(pa.array(rows.pop("TILEID")).cast(pa.string()), dtype="str")
    warned = rows["ZWARN"].ne(0).to_numpy(int, na_value=2)
    return rows.assign(
        PROGRAM=rows["PROGRAM"].fillna(UNKNOWN).replace("", UNKNOWN),
        TILE=tiles.fillna(rows["BATCH"]),
        ZWARN=pd.array(["0", FLAGGED, UNKNOWN], "str").take(warned),
    )
