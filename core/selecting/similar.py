"""More like this: the nearest spectra in the whole workspace, found exactly."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.columns import KEY_TYPES, SPECTRA_COLUMNS, to_frame
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.selecting.spaces import DECIDING, SPACES, Group, usual_spaces
from fiberscope.selecting.vectors import blocks, stored_rows
from fiberscope.selecting.where import Where
from fiberscope.spectra import KEY, exact_ids
from fiberscope.workspace import Workspace

MAX_EXAMPLES = 500  # of more, an even sample is used
_AT_ONCE = 32  # examples
_OF_QUASARS = ["QSO_SNR", "BAL_TYPE", "BAL_SPEED", "BAL_WIDTH"]
_MISSED = {
    "quasar": "Quasars scanned with another model were not searched.",
    **dict.fromkeys(
        ["object", "fault"],
        "Batches that an earlier release scanned were not searched in full: scan them again.",
    ),
}


class Alike(NamedTuple):
    """`rows` has the `KEY` columns, DISTANCE and ALIKE_AS; `note` says what was not searched."""

    rows: pd.DataFrame
    note: str


def similar(
    workspace: PathLike | Workspace,
    targetids: int | Iterable[int] | pd.DataFrame,
    count: int = 20,
    *,
    by: str | None = None,
    where: str | None = None,
) -> pd.DataFrame:
    """The targets most like some examples, nearest first, without those named.

    Args:
        workspace: What was scanned.
        targetids: The examples: one TARGETID, several, or rows with the `KEY` columns.
        count: How many to give.
        by: "quasar" (latents), "object" (rest-frame colours and lines) or "fault" (residuals).
            By default, what each example is.
        where: Only among those that pass this filter.

    Returns:
        The columns of `export spectra`, DISTANCE to the nearest example, and ALIKE_AS, which is
        the `by` used; among quasars also QSO_SNR and a BAL's type, speed and width.
        `attrs["note"]` says what could not be searched.
    """
    workspace = Workspace(workspace)
    examples = targetids if isinstance(targetids, pd.DataFrame) else _named(workspace, targetids)
    found, note = nearest(workspace, examples, count, by=by, where=Where(workspace, where))
    columns = SPECTRA_COLUMNS + _OF_QUASARS * bool((found["ALIKE_AS"] == "quasar").any())
    rows = workspace.lookup(found, columns)[columns].merge(found, on=KEY)
    rows.attrs["note"] = note
    return rows


def nearest(
    workspace: Workspace,
    examples: pd.DataFrame,
    count: int,
    *,
    by: str | None = None,
    where: Where | None = None,
    hidden: Collection[int] = (),
) -> Alike:
    """`similar`, for rows with the `KEY` columns. `hidden` TARGETIDs are neither used nor found."""
    if count < 1:
        raise InputError(f"The count must be at least 1, not {count}")
    if by is not None and by.lower() not in SPACES:
        raise InputError(f"Spectra are alike as a {', '.join(SPACES)}; not as {by[:40]!r}")
    unwanted = np.append(exact_ids(examples["TARGETID"]), exact_ids(hidden))
    examples = examples[~examples["TARGETID"].isin(hidden)]
    if examples.empty:
        why = "A campaign hides what the scan made of these" if hidden else "There is no example"
        raise InputError(f"{why}, so nothing like them can be found")
    chosen = np.linspace(0, len(examples) - 1, min(len(examples), MAX_EXAMPLES)).astype(int)
    columns = [*DECIDING, *(name for space in SPACES.values() for name in space.columns)]
    [(_, table)] = stored_rows(workspace, examples.iloc[chosen], columns, whole=True)
    names = usual_spaces(to_frame(table.select(DECIDING))) if by is None else by.lower()
    names = np.broadcast_to(names, len(table))

    found, notes = [], []
    for name in np.unique(names).tolist():
        if few := list(SPACES[name].groups(table.filter(names == name))):
            rows, whole = _search(workspace, name, few, count, unwanted, where)
            notes += [_MISSED[name]] * (not whole)
            # Distances in two spaces do not compare, so their results take turns.
            turn = np.arange(1, len(rows) + 1) / (names == name).sum()
            found.append(rows.assign(ALIKE_AS=name, turn=turn))
    if not found:
        raise InputError(
            "The example has no quasar continuum, and so no latents"
            if "quasar" in names
            else "The example is cut, not scored yet, or was scanned by an earlier release: "
            "scan its batch again"
        )
    rows = pd.concat(found).sort_values("turn", kind="stable").drop(columns="turn")
    notes += [f"{MAX_EXAMPLES} of the examples were used."] * (len(examples) > MAX_EXAMPLES)
    note = " ".join(dict.fromkeys(notes))
    return Alike(rows.drop_duplicates("TARGETID", ignore_index=True)[:count], note)


def _named(workspace: Workspace, targetids: Any) -> pd.DataFrame:
    """Of each target's observations, the one that counts and has the highest S/N."""
    ids = exact_ids([targetids] if np.isscalar(targetids) else targetids)
    rows = workspace.find(ids, [*KEY, "SNR"])
    if len(unknown := np.setdiff1d(ids, rows["TARGETID"])):
        raise InputError(f"TARGETID {unknown[0]} has not been scanned into {workspace.path}")
    counted = workspace.counted(parts=True).batches[KEY[:2]].assign(COUNTS=1)
    rows = rows.merge(counted, how="left").sort_values(["COUNTS", "SNR"], ascending=False)
    return rows.drop_duplicates("TARGETID")


def _search(
    workspace: Workspace,
    name: str,
    examples: list[Group],
    count: int,
    unwanted: np.ndarray,
    where: Where | None,
) -> tuple[pd.DataFrame, bool]:
    """The nearest in one space, and whether every spectrum there could be compared."""
    found, whole = [pd.DataFrame(columns=KEY).astype(KEY_TYPES).assign(DISTANCE=0.0)], True
    for block in blocks(workspace, name):
        whole &= block.whole
        for keys, group in block.pieces:
            squares, ids = _to_nearest(name, examples, group), keys["TARGETID"].to_numpy()
            whole &= bool(np.isfinite(squares[0]))
            squares[pd.Series(ids, copy=False).isin(unwanted)] = np.inf
            if where:
                squares[~where.passing(keys.to_pandas())] = np.inf
            rows = _least(ids, squares, count)
            found.append(keys.take(rows).to_pandas().assign(DISTANCE=np.sqrt(squares[rows])))
    best = pd.concat(found).sort_values(["DISTANCE", "TARGETID"])
    return best.drop_duplicates("TARGETID")[:count], whole


def _to_nearest(name: str, examples: list[Group], many: Group) -> np.ndarray:
    least = np.full(len(many.rows), np.inf, "f4")
    for group in examples:
        for few in group.parts(_AT_ONCE):
            if (squares := SPACES[name].squares(few, many)) is not None:
                np.minimum(least, squares.min(axis=0), out=least)
    return least


def _least(ids: np.ndarray, squares: np.ndarray, count: int) -> np.ndarray:
    """Positions of the finite `squares` that are least, enough for `count` different `ids`."""
    rows, size = np.flatnonzero(np.isfinite(squares)), count
    while size < len(rows):
        least = rows[np.argpartition(squares[rows], size)[:size]]
        if len(np.unique(ids[least])) >= count:
            return np.sort(least)
        size *= 4
    return rows
