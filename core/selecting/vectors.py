"""Reading the spaces' vectors, a block of batches at a time.

A search keeps each block in `cache/vectors`, uncompressed, and maps it into memory from there. So
only the first search after a scan reads the results, and no process holds the whole survey.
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

BLOCK = 100_000  # rows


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
    batches = workspace.counted(parts=True).batches
    sizes = batches["QUASARS"] if name == "quasar" else batches[["SPECTRA", "QUASARS"]].max(axis=1)
    # In the order of scanning, so that a new batch changes only the last block.
    written = batches["STAMP"][sizes > 0].map(lambda stamp: int(stamp.rpartition("/")[2]))
    sizes, folder = sizes[written.sort_values().index], workspace.path / "cache/vectors" / name
    current = set()
    for _, some in batches.loc[sizes.index].groupby(sizes.cumsum() // BLOCK):
        stamps = " ".join(some["STAMP"]).encode()
        current.add(path := folder / f"{hashlib.sha256(stamps).hexdigest()[:16]}.arrow")
        try:
            table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        except (OSError, pa.ArrowInvalid):
            table = _read(workspace, some, name)
            with (
                suppress(OSError),  # the workspace may be read-only
                atomic(path) as partial,
                pa.ipc.new_file(partial, table.schema) as file,
            ):
                file.write_table(table)
        yield _block(table)
    for path in set(folder.glob("[!.]*")) - current:
        with suppress(OSError):
            path.unlink()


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
    """The `KEY` columns, GROUP and VECTOR, with a chunk for each group."""
    space = SPACES[name]
    among = "MODEL IS NOT NULL" if name == "quasar" else "SCORE IS NOT NULL"
    query = f"SELECT {sql_columns([*KEY, *space.columns])} FROM stored WHERE {among}"
    rows = run_sql(_paths(workspace, batches), query, (), {})
    keys = rows.select(KEY).combine_chunks()
    schema = keys.schema.append(pa.field("GROUP", pa.string()))
    schema = schema.append(pa.field("VECTOR", pa.list_(pa.float32())))
    chunks = []
    for group in space.groups(rows):
        count, length = group.vectors.shape
        vectors = pa.ListArray.from_arrays(length * np.arange(count + 1), group.vectors.ravel())
        columns = [*keys.take(group.rows).columns, pa.repeat(group.name, count), vectors]
        chunks += pa.table(columns, schema=schema).to_batches()
    table = pa.Table.from_batches(chunks, schema)
    return table.replace_schema_metadata({"lacking": str(len(rows) - len(table))})


def _block(table: pa.Table) -> Block:
    pieces = []
    for chunk in table.to_batches():
        vectors = chunk["VECTOR"].flatten().to_numpy().reshape(len(chunk), -1)
        group = Group(chunk["GROUP"][0].as_py(), np.arange(len(chunk)), vectors)
        pieces.append((chunk.select(KEY), group))
    return Block(pieces, table.schema.metadata[b"lacking"] == b"0")


def _paths(workspace: Workspace, batches: pd.DataFrame) -> list[Path]:
    paths = (workspace.result_path(*name) for name in batches[KEY[:2]].to_numpy().tolist())
    return list(filter(Path.exists, paths))
