"""What the workspace knows of labelled spectra, remembered so that a tally stays quick."""

from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.columns import KEY_TYPES
from fiberscope.files import atomic
from fiberscope.labels.frames import packed, rows_in, typed_frame, unpacked
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

UNKNOWN, FLAGGED = "unknown", "≠ 0"

_FILE = "cache/labelled.parquet"
_WORTH_A_FILE = 100  # spectra looked up at once
_REMEMBERED = 500_000
_STORED = ["PROGRAM", "TILEID", "ZWARN", "CANDIDATE", "FOF_CANDIDATE"]
_CONTEXT = dict.fromkeys(("PROGRAM", "TILE", "ZWARN"), "str")
_CONTEXT |= dict.fromkeys(("CANDIDATE", "FOF_CANDIDATE"), "boolean")
_TYPES = KEY_TYPES | _CONTEXT | {"STAMP": "str"}  # of the scan that a row was read from
_known: WeakKeyDictionary[Workspace, pd.DataFrame] = WeakKeyDictionary()


def in_context(workspace: Workspace, spectra: pd.DataFrame) -> pd.DataFrame:
    """A table of distinct spectra, with CANDIDATE, FOF_CANDIDATE and the groups of a tally.

    Those are text: PROGRAM; TILE, which is the batch's name for spectra that are not from a tile;
    and ZWARN, which is "0" or `FLAGGED`. The first and last may be `UNKNOWN`.
    """
    batches, known = workspace.batches(), _remembered(workspace)
    if not (current := known["STAMP"].isin(batches["STAMP"])).all():
        known = known[current]
    rows = rows_in(known, spectra)
    if (missing := np.flatnonzero(rows < 0)).size:
        fresh = _read(workspace, spectra[KEY].take(missing), batches)
        known = pd.concat([known, fresh[rows_in(known, fresh) < 0]], ignore_index=True)
        rows = rows_in(known, spectra)
    if len(known) > _REMEMBERED:
        known, rows = known.take(rows), np.arange(len(rows))
    _known[workspace] = known
    if len(missing) >= _WORTH_A_FILE:
        with suppress(OSError), atomic(workspace.path / _FILE) as partial:  # if read-only
            partial.write_bytes(packed(known))
    return spectra.assign(**{name: known[name].array.take(rows) for name in _CONTEXT})


def _remembered(workspace: Workspace) -> pd.DataFrame:
    if workspace in _known:
        return _known[workspace]
    try:
        return unpacked((workspace.path / _FILE).read_bytes(), _TYPES)
    except (OSError, KeyError, pa.ArrowInvalid):  # not there, or another release's, or damaged
        return typed_frame([], _TYPES)


def _read(workspace: Workspace, keys: pd.DataFrame, batches: pd.DataFrame) -> pd.DataFrame:
    """The context of `keys`, and perhaps of others."""
    if (keys["BATCH"] == keys["BATCH"].iloc[0]).all():
        # A page's next label is mostly in the same batch, and a query costs more than its rows.
        rows = workspace.table(keys, columns=[*KEY, *_STORED], uncut=True)
    else:
        rows = workspace.lookup(keys, _STORED)
    rows = pd.concat([rows, keys[rows_in(rows, keys) < 0]])
    rows = rows.merge(batches[[*KEY[:2], "STAMP"]], how="left")
    tiles = pd.Series(pa.array(rows.pop("TILEID")).cast(pa.string()), dtype="str")
    warned = rows["ZWARN"].ne(0).to_numpy(int, na_value=2)
    return rows.assign(
        PROGRAM=rows["PROGRAM"].fillna(UNKNOWN).replace("", UNKNOWN),
        TILE=tiles.fillna(rows["BATCH"]),
        ZWARN=pd.array(["0", FLAGGED, UNKNOWN], "str").take(warned),
    )
