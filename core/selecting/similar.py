"""More like this: the nearest spectra in the whole workspace, found exactly."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.columns import SPECTRA_COLUMNS, to_frame
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.selecting.spaces import DECIDING, SPACES, Group, usual_spaces
from fiberscope.selecting.where import Where
from fiberscope.spectra import KEY, exact_ids
from fiberscope.workspace import Workspace
from fiberscope.workspace.queries import run_sql, sql_columns

MAX_EXAMPLES = 500  # of more, an even sample is used
_BLOCK = 150_000  # rows read at a time
_AT_ONCE = 32  # examples


class Alike(NamedTuple):
    """`rows` has the `KEY` columns, DISTANCE and ALIKE_AS; `note` says what could not be searched."""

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
        the `by` used. `attrs["note"]` says what could not be searched.
    """
    workspace = Workspace(workspace)
    examples = targetids if isinstance(targetids, pd.DataFrame) else _named(workspace, targetids)
    found, note = nearest(workspace, examples, count, by=by, where=Where(workspace, where))
    rows = workspace.lookup(found, SPECTRA_COLUMNS)[SPECTRA_COLUMNS].merge(found, on=KEY)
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

    batches, found, missed = workspace.counted(parts=True).batches, [], set()
    for name in np.unique(names).tolist():
        if few := list(SPACES[name].groups(table.filter(names == name))):
            rows = _search(workspace, batches, name, few, count, unwanted, where, missed)
            # Distances in two spaces do not compare, so their results take turns.
            turn = np.arange(1, len(rows) + 1) / (names == name).sum()
            found.append(rows.assign(ALIKE_AS=name, turn=turn))
    if not found:
        lack = "a quasar's continuum" if "quasar" in names else "what the search needs"
        raise InputError(f"This was scanned without {lack}: scan its batch again to search by it")
    rows = pd.concat(found).sort_values("turn", kind="stable").drop(columns="turn")
    notes = {
        "quasar": "Quasars scanned with another model were not searched.",
        "object": "Batches scanned by an earlier release were not searched: scan them again.",
    }
    sampled = [f"{MAX_EXAMPLES} of the examples were used."] * (len(examples) > MAX_EXAMPLES)
    note = " ".join([text for name, text in notes.items() if name in missed] + sampled)
    return Alike(rows.drop_duplicates("TARGETID", ignore_index=True)[:count], note)


def stored_rows(
    workspace: Workspace, keys: pd.DataFrame, columns: list[str], *, whole: bool = False
) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """Positions among `keys` and their stored columns, in Arrow: by blocks, unless `whole`."""
    keys = keys[KEY].assign(position=np.arange(len(keys)))
    batch = keys.groupby(KEY[:2], sort=False).ngroup().to_numpy()
    blocks = np.zeros(len(keys)) if whole else (np.bincount(batch).cumsum() // _BLOCK)[batch]
    chosen = sql_columns(list(dict.fromkeys(columns)), "stored.")
    query = f"SELECT position, {chosen} FROM stored JOIN wanted USING ({', '.join(KEY)})"
    for _, wanted in keys.groupby(blocks):
        paths = _paths(workspace, wanted[KEY[:2]].drop_duplicates())
        table = run_sql(paths, f"{query} ORDER BY position", (), {"wanted": wanted})
        yield table["position"].to_numpy(), table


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
    batches: pd.DataFrame,
    name: str,
    examples: list[Group],
    count: int,
    unwanted: np.ndarray,
    where: Where | None,
    missed: set[str],
) -> pd.DataFrame:
    """The nearest in one space. Its name is added to `missed` if some spectra have no place."""
    best = pd.DataFrame(columns=[*KEY, "DISTANCE"])
    sizes = batches["QUASARS"] if name == "quasar" else batches[["SPECTRA", "QUASARS"]].max(axis=1)
    for _, some in batches[sizes > 0].groupby(sizes[sizes > 0].cumsum() // _BLOCK):
        keys, groups, whole = _block(_paths(workspace, some), tuple(some["STAMP"]), name)
        squares = np.full(len(keys), np.inf, "f4")
        for group in groups:
            squares[group.rows] = _to_nearest(name, examples, group)
        if not whole or (name == "quasar" and np.isinf(squares).any()):
            missed.add(name)
        squares[keys["TARGETID"].isin(unwanted)] = np.inf
        if where:
            squares[~where.passing(keys)] = np.inf
        rows = _least(keys["TARGETID"].to_numpy(), squares, count)
        found = keys.take(rows).assign(DISTANCE=np.sqrt(squares[rows]))
        best = pd.concat([best, found]) if len(best) else found
        best = best.sort_values("DISTANCE", kind="stable").drop_duplicates("TARGETID")[:count]
    return best


def _to_nearest(name: str, examples: list[Group], many: Group) -> np.ndarray:
    least = np.full(len(many.rows), np.inf, "f4")
    for group in examples:
        for start in range(0, len(group.rows), _AT_ONCE):
            few = group._replace(vectors=group.vectors[start : start + _AT_ONCE])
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


@lru_cache(maxsize=12)
def _block(
    paths: tuple[Path, ...], stamps: tuple[str, ...], name: str
) -> tuple[pd.DataFrame, list[Group], bool]:
    """Some batches' keys and vectors, and whether all that should have a vector do."""
    space = SPACES[name]
    among = "MODEL IS NOT NULL" if name == "quasar" else "SCORE IS NOT NULL"
    query = f"SELECT {sql_columns([*KEY, *space.columns])} FROM stored WHERE {among}"
    table = run_sql(paths, query, (), {})
    groups = list(space.groups(table))
    return to_frame(table.select(KEY)), groups, sum(len(g.rows) for g in groups) == len(table)


def _paths(workspace: Workspace, batches: pd.DataFrame) -> tuple[Path, ...]:
    paths = (workspace.result_path(*name) for name in batches[KEY[:2]].to_numpy().tolist())
    return tuple(filter(Path.exists, paths))
