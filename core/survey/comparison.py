"""Two releases of the same tiles: which faults were fixed, which are new, which persist."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from fiberscope.columns import to_frame
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.survey.rates import select_batches, without_last_night
from fiberscope.workspace import Workspace

STATUSES = {
    "fixed": "flagged before, clean now",
    "new": "flagged now, not before",
    "persistent": "flagged in both",
    "removed": "flagged before, absent or cut now",
}
_MATCH = ["TILE", "TARGETID", "SLOT"]
_COLUMNS = ["PRODUCTION", "BATCH", "TARGETID", "SLOT", "TILEID", "FIBER", "CANDIDATE"]
_TILES_AT_ONCE = 32


def compare(before: PathLike | Workspace, after: PathLike | Workspace) -> pd.DataFrame:
    """Compare the candidates of the tiles that both workspaces have, whatever their last nights.

    The result is also kept in `after`, for its Survey screen.

    Returns:
        A row for each spectrum flagged in either, with its STATUS (see `STATUSES`), and its KIND
        and SCORE in each. PRODUCTION and BATCH are `after`'s wherever it has the spectrum.
    """
    before, after = Workspace(before), Workspace(after)
    old, new = _tiles(before), _tiles(after)
    shared = old.index.intersection(new.index)
    if shared.empty:
        raise InputError(f"{before.path} and {after.path} have no tile in common")
    groups = [shared[i : i + _TILES_AT_ONCE] for i in range(0, len(shared), _TILES_AT_ONCE)]
    parts = [_changes(_rows(before, old.loc[g]), _rows(after, new.loc[g])) for g in groups]
    changes = pd.concat(parts, ignore_index=True).assign(COMPARED_WITH=before.path.name)
    with atomic(comparison_path(after)) as partial:
        changes.to_parquet(partial, index=False)
    return changes


def last_comparison(workspace: Workspace) -> pd.DataFrame | None:
    """What `compare` last found with this workspace as the later release."""
    path = comparison_path(workspace)
    return to_frame(pq.ParquetFile(path).read()) if path.exists() else None


def comparison_path(workspace: Workspace) -> Path:
    return workspace.path / "comparison.parquet"


def _tiles(workspace: Workspace) -> pd.DataFrame:
    batches = select_batches(workspace)
    batches = batches.set_index(without_last_night(batches["BATCH"]).rename("TILE"))
    if batches.index.has_duplicates:
        raise InputError(
            f"{workspace.path} has a tile in several productions: scan each release into its own"
        )
    return batches


def _rows(workspace: Workspace, batches: pd.DataFrame) -> pd.DataFrame:
    rows = workspace.table(batches, columns=[*_COLUMNS, "KIND", "SCORE"])
    return rows.assign(TILE=without_last_night(rows["BATCH"]))


def _changes(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    both = new.merge(old, "outer", on=_MATCH, suffixes=("", "_BEFORE"))
    both = both[both["CANDIDATE"].fillna(False) | both["CANDIDATE_BEFORE"].fillna(False)]
    was, now = both["CANDIDATE_BEFORE"].fillna(False), both["CANDIDATE"].fillna(False)
    status = pd.Series("fixed", both.index).mask(both["BATCH"].isna(), "removed")
    status = status.mask(now, "new").mask(was & now, "persistent")
    where = {
        name: both[name].fillna(both[f"{name}_BEFORE"]) if f"{name}_BEFORE" in both else both[name]
        for name in _COLUMNS[:-1]
    }
    found = {name: both[name] for name in ("KIND_BEFORE", "KIND", "SCORE_BEFORE", "SCORE")}
    return pd.DataFrame(where | {"STATUS": status} | found)
