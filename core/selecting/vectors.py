"""Reading the spaces' vectors, a block of batches at a time.

Each block is kept in `cache/vectors`, uncompressed, and mapped into memory from there. So a search
reads few results, and no process holds the whole survey.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.files import atomic
from fiberscope.selecting.spaces import SPACES, Group
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.queries import run_sql, sql_columns

BLOCK = 50_000  # rows
_MOST_PREPARED = 3_000_000  # rows; beyond this, the disk is spent only if someone searches


class Block(NamedTuple):
    """Some batches' spectra that belong in a space, a piece for each of its groups.

    Attributes:
        pieces: The `KEY` columns of each group's rows, and the group.
        whole: False if a spectrum was scanned without its vector.
    """

    pieces: list[tuple[pa.RecordBatch, Group]]
    whole: bool


def blocks(workspace: Workspace, name: str) -> Iterator[Block]:
    """One space's vectors for all the batches that count."""
    planned = _plan(workspace, workspace.counted(parts=True).batches, name)
    for path, batches in planned.items():
        yield _block(_kept(workspace, path, batches, name))


def prepare_vectors(workspace: Workspace) -> None:
    """Keep the blocks that are full, so that the first search after a scan reads only the last."""
    if _sizes(workspace.batches(), "object").sum() < BLOCK:
        return
    counted = workspace.counted(parts=True).batches
    for name in SPACES:
        if _sizes(counted, name).sum() <= _MOST_PREPARED:
            for path, batches in list(_plan(workspace, counted, name).items())[:-1]:
                if not path.exists():
                    _kept(workspace, path, batches, name)


def _sizes(batches: pd.DataFrame, name: str) -> pd.Series:
    return batches["QUASARS"] if name == "quasar" else batches[["SPECTRA", "QUASARS"]].max(axis=1)


def _plan(workspace: Workspace, batches: pd.DataFrame, name: str) -> dict[Path, pd.DataFrame]:
    """Each block's file and batches. The files of other blocks are removed."""
    sizes, folder = _sizes(batches, name), workspace.path / "cache/vectors" / name
    # In the order of scanning, so that a new batch changes only the last block.
    written = batches["STAMP"][sizes > 0].map(lambda stamp: int(stamp.rpartition("/")[2]))
    sizes, planned = sizes[written.sort_values(kind="stable").index], {}
    for _, some in batches.loc[sizes.index, [*KEY[:2], "STAMP"]].groupby(sizes.cumsum() // BLOCK):
        stamps = " ".join(some["STAMP"]).encode()
        planned[folder / f"{hashlib.sha256(stamps).hexdigest()[:20]}.arrow"] = some
    for path in set(folder.glob("[!.]*")) - set(planned):
        with suppress(OSError):
            path.unlink()
    return planned


def _kept(workspace: Workspace, path: Path, batches: pd.DataFrame, name: str) -> pa.Table:
    with suppress(OSError, pa.ArrowInvalid):
        return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    table = _read(workspace, batches, name)
    with (
        suppress(OSError),  # the workspace may be read-only
        atomic(path) as partial,
        pa.ipc.new_file(partial, table.schema) as file,
    ):
        file.write_table(table)
    return table


def stored_rows(
    workspace: Workspace, keys: pd.DataFrame, columns: list[str], *, whole: bool = False
) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """Positions among `keys` and their stored columns, in Arrow: by blocks, unless `whole`."""
    keys = keys[KEY].assign(position=np.arange(len(keys)))
    batch = keys.groupby(KEY[:2], sort=False).ngroup().to_numpy()
    blocks = np.zeros(len(keys)) if whole else (np.bincount(batch).cumsum() // BLOCK)[batch]
    chosen = sql_columns(list(dict.fromkeys(columns)), "stored.")
    query = f"SELECT position, {chosen} FROM stored JOIN wanted USING ({', '.join(KEY)})"
    for _, wanted in keys.groupby(blocks):
        paths = _paths(workspace, wanted[KEY[:2]].drop_duplicates())
        table = run_sql(paths, f"{query} ORDER BY position", (), {"wanted": wanted})
        yield table["position"].to_numpy(), table


def _read(workspace: Workspace, batches: pd.DataFrame, name: str) -> pa.Table:
    """The `KEY` columns, GROUP, VECTOR and SQUARE, with a chunk for each group."""
    space = SPACES[name]
    among = "MODEL IS NOT NULL" if name == "quasar" else "SCORE IS NOT NULL"
    query = f"SELECT {sql_columns([*KEY, *space.columns])} FROM stored WHERE {among}"
    rows = run_sql(_paths(workspace, batches), query, (), {})
    keys = rows.select(KEY).combine_chunks()
    schema = keys.schema.append(pa.field("GROUP", pa.string()))
    schema = schema.append(pa.field("VECTOR", pa.list_(pa.float32())))
    schema = schema.append(pa.field("SQUARE", pa.float32()))
    chunks = []
    for group in space.groups(rows):
        count, length = group.vectors.shape
        vectors = pa.ListArray.from_arrays(length * np.arange(count + 1), group.vectors.ravel())
        columns = [*keys.take(group.rows).columns, pa.repeat(group.name, count), vectors]
        chunks += pa.table([*columns, group.squared_lengths], schema=schema).to_batches()
    table = pa.Table.from_batches(chunks, schema)
    return table.replace_schema_metadata({"lacking": str(len(rows) - len(table))})


def _block(table: pa.Table) -> Block:
    pieces = []
    for chunk in table.to_batches():
        vectors = chunk["VECTOR"].flatten().to_numpy().reshape(len(chunk), -1)
        name, squares = chunk["GROUP"][0].as_py(), chunk["SQUARE"].to_numpy()
        pieces.append((chunk.select(KEY), Group(name, np.arange(len(chunk)), vectors, squares)))
    return Block(pieces, table.schema.metadata[b"lacking"] == b"0")


def _paths(workspace: Workspace, batches: pd.DataFrame) -> list[Path]:
    paths = (workspace.result_path(*name) for name in batches[KEY[:2]].to_numpy().tolist())
    return list(filter(Path.exists, paths))
