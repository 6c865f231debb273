"""Counts by fiber and by ZWARN. They read every row, so a large survey's are kept on disk."""

import hashlib
import zlib
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.files import atomic
from fiberscope.workspace import Workspace

_SHARDS = 64  # at most. A new tile recounts one of these, not the survey
_SHARD_SPECTRA = 500_000  # with fewer, most of a count's time is its fixed cost
_GROUPS = ["PROGRAM", "PETAL", "FIBER", "ZWARN"]
_SUMS = ["SPECTRA", "CANDIDATES", "FOF_CANDIDATES", "PLACED", "X", "Y"]
_SUMS += ["TARGETS", "CANDIDATES_TARGETS", "FOF_CANDIDATES_TARGETS"]
_TYPES = dict.fromkeys([*_GROUPS[1:], *_SUMS], "float64")
_FLAGS = """coalesce(PROGRAM, 'unknown') PROGRAM, count(*) SPECTRA,
    count(*) FILTER (CANDIDATE) CANDIDATES, count(*) FILTER (FOF_CANDIDATE) FOF_CANDIDATES"""
_BY_TARGET = f"""
    SELECT PETAL, FIBER, TARGETID, {_FLAGS}, count(FIBER_X) PLACED, sum(FIBER_X) X, sum(FIBER_Y) Y
    FROM spectra WHERE FIBER >= 0 GROUP BY ALL
"""
_BY_FIBER = f"""
    SELECT PROGRAM, PETAL, FIBER, sum(COLUMNS({_SUMS[:6]}))::DOUBLE, count(*) TARGETS,
        count(*) FILTER (CANDIDATES > 0) CANDIDATES_TARGETS,
        count(*) FILTER (FOF_CANDIDATES > 0) FOF_CANDIDATES_TARGETS
    FROM ({_BY_TARGET}) GROUP BY ALL
"""
_BY_ZWARN = f"SELECT ZWARN, {_FLAGS} FROM spectra WHERE ZWARN >= 0 GROUP BY ALL"
_COUNT = f"{_BY_FIBER} UNION ALL BY NAME {_BY_ZWARN}"
_READ = [*_GROUPS, "TARGETID", "CANDIDATE", "FOF_CANDIDATE", "FIBER_X", "FIBER_Y"]


def count_by_fiber(workspace: Workspace, batches: pd.DataFrame, cache: str | None) -> pd.DataFrame:
    """Rows by PROGRAM, PETAL and FIBER, and rows by PROGRAM and ZWARN.

    Each has SPECTRA, CANDIDATES and FOF_CANDIDATES. Those by fiber also have the same three in
    distinct targets (TARGETS, CANDIDATES_TARGETS, FOF_CANDIDATES_TARGETS), and the sums X and Y
    of the PLACED spectra's places on the focal plane.

    Args:
        workspace: What was scanned.
        batches: To count; those of one instrument, since others number their fibers alike.
        cache: What these batches are, as a key to keep their counts under; None to keep nothing.
    """
    if cache is None or len(batches) <= _SHARDS:
        return _count(workspace, batches)
    # A tile's batches share a shard, so that a target seen in several of them counts once.
    by_name = batches["BATCH"].map(lambda name: zlib.crc32(name.encode()))
    shards = min(_SHARDS, 2 ** (int(batches["SPECTRA"].sum()) // _SHARD_SPECTRA).bit_length())
    stem = workspace.path / "cache" / f"fibers-{_digest([cache])}"
    parts = [
        _shard(workspace, members, Path(f"{stem}-{number}.parquet"))
        for number, members in batches.groupby(batches["TILEID"].fillna(by_name) % shards)
    ]
    sums = pa.concat_tables(parts).group_by(_GROUPS).aggregate([(name, "sum") for name in _SUMS])
    return sums.to_pandas().rename(columns=lambda name: name.removesuffix("_sum"))


def _count(workspace: Workspace, batches: pd.DataFrame) -> pd.DataFrame:
    return workspace.sql(_COUNT, (), batches, columns=_READ).astype(_TYPES)


def _digest(names: list[str]) -> str:
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]


def _shard(workspace: Workspace, members: pd.DataFrame, path: Path) -> pa.Table:
    stamp = {b"stamp": _digest([_COUNT, *members["STAMP"].tolist()]).encode()}
    with suppress(OSError, pa.ArrowInvalid):
        if (table := pq.ParquetFile(path).read()).schema.metadata == stamp:
            return table
    counts = _count(workspace, members)
    table = pa.Table.from_pandas(counts, preserve_index=False).replace_schema_metadata(stamp)
    with suppress(OSError), atomic(path) as partial:
        pq.write_table(table, partial)
    return table
