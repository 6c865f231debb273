"""Two releases of the same tiles: which faults were fixed, which are new, which persist."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from fiberscope.columns import to_frame
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.nights import without_last_night
from fiberscope.io.table_writer import write_table
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

STATUSES = {
    "fixed": "flagged before, clean now",
    "new": "flagged now, not before",
    "persistent": "flagged in both",
    "removed": "flagged before, absent, cut or without data now",
}
_MATCH = ["TILE", "TARGETID", "SLOT"]
_COLUMNS = ["PRODUCTION", "BATCH", "TARGETID", "SLOT", "TILEID", "FIBER", "CANDIDATE"]
_TILES_AT_ONCE = 32


def compare(
    before: PathLike | Workspace, after: PathLike | Workspace, *, out: PathLike | None = None
) -> pd.DataFrame:
    """Compare the candidates of the tiles that both workspaces have, whatever their last nights.

    The result is also kept in `after`, for its Survey screen, and written to `out` if given.

    Returns:
        A row for each spectrum flagged in either, with its STATUS (see `STATUSES`), and its KIND
        and SCORE in each. PRODUCTION and BATCH are `after`'s wherever it has the spectrum.
    """
    before, after = Workspace(before), Workspace(after)
    for workspace in (before, after) if out else ():
        workspace.check_output(str(out))
    old, new = _tiles(before), _tiles(after)
    shared = old.index.intersection(new.index)
    if shared.empty:
        raise InputError(f"{before.path} and {after.path} have no tile in common")
    groups = [shared[i : i + _TILES_AT_ONCE] for i in range(0, len(shared), _TILES_AT_ONCE)]
    parts = [_changes(_rows(before, old.loc[g]), _rows(after, new.loc[g]), after) for g in groups]
    changes = pd.concat(parts, ignore_index=True).assign(COMPARED_WITH=before.path.name)
    with atomic(comparison_path(after)) as partial:
        changes.to_parquet(partial, index=False)
    if out:
        write_table(changes, out, {"before": str(before.path), "after": str(after.path)})
    return changes


def last_comparison(workspace: Workspace) -> pd.DataFrame | None:
    """What `compare` last found with this workspace as the later release."""
    path = comparison_path(workspace)
    return to_frame(pq.ParquetFile(path).read()) if path.exists() else None


def comparison_path(workspace: Workspace) -> Path:
    return workspace.path / "comparison.parquet"


def _tiles(workspace: Workspace) -> pd.DataFrame:
    batches = workspace.counted().batches
    batches = batches.set_index(without_last_night(batches["BATCH"]).rename("TILE"))
    if batches.index.has_duplicates:
        raise InputError(
            f"{workspace.path} has a tile in several productions: scan each release into its own"
        )
    return batches


def _rows(workspace: Workspace, batches: pd.DataFrame) -> pd.DataFrame:
    rows = workspace.table(
        batches, columns=[*_COLUMNS, "KIND", "SCORE", "WAVE_MIN", "WAVE_MAX", "SNR"]
    )
    return rows.assign(TILE=without_last_night(rows["BATCH"]))


def _changes(old: pd.DataFrame, new: pd.DataFrame, after: Workspace) -> pd.DataFrame:
    both = new.merge(old, "outer", on=_MATCH, suffixes=("", "_BEFORE"))
    both = both[both["CANDIDATE"].fillna(False) | both["CANDIDATE_BEFORE"].fillna(False)]
    was, now = both["CANDIDATE_BEFORE"].fillna(False), both["CANDIDATE"].fillna(False)
    status = pd.Series("removed", both.index)
    for _, unflagged in both[~now & both["BATCH"].notna()].groupby(KEY[:2]):
        status[unflagged.index[_measured_again(after, unflagged)]] = "fixed"
    status = status.mask(now, "new").mask(was & now, "persistent")
    where = {
        name: both[name].fillna(both[f"{name}_BEFORE"]) if f"{name}_BEFORE" in both else both[name]
        for name in _COLUMNS[:-1]
    }
    found = {name: both[name] for name in ("KIND_BEFORE", "KIND", "SCORE_BEFORE", "SCORE")}
    return pd.DataFrame(where | {"STATUS": status} | found)


def _measured_again(after: Workspace, rows: pd.DataFrame) -> np.ndarray:
    """(N,) whether most pixels of each earlier fault's range have data in the later release.

    A fault that was masked, or whose arm is gone, no longer stands out but was not fixed.
    """
    try:
        arm = after.load(rows).merged()
    except InputError:  # without the files, only a spectrum with no data at all can be told
        return (rows["SNR"].fillna(0) != 0).to_numpy()
    low, high = (rows[f"{end}_BEFORE"].to_numpy("f8")[:, None] for end in ("WAVE_MIN", "WAVE_MAX"))
    inside = ~(arm.wave < low) & ~(arm.wave > high)  # all of it, if the fault has no range
    return 2 * (inside & (arm.ivar > 0)).sum(axis=1) > inside.sum(axis=1)
