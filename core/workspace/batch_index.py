"""The list of a workspace's batches, cached so that 14,000 result files need not be opened."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.columns import to_frame
from fiberscope.files import atomic
from fiberscope.workspace.results import SUMMARY_SCHEMA, read_record

_SCHEMA = pa.schema(
    [
        *SUMMARY_SCHEMA,
        ("PETALS", pa.list_(pa.field("element", pa.int8()))),
        ("STAMP", pa.string()),
    ]
)


class BatchIndex:
    """Every call checks the folder, so the cache can be stale, missing or unwritable."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self._folder, self._cache = folder, cache
        self._known: tuple[pa.Table, set[str], pd.DataFrame] | None = None

    def read(self) -> pd.DataFrame:
        """A row for each batch. Its STAMP changes whenever the batch is scanned again."""
        stamps = {
            f"{entry.name}/{entry.stat().st_size}/{entry.stat().st_mtime_ns}"
            for entry in (os.scandir(self._folder) if self._folder.exists() else [])
            if entry.name.endswith(".parquet") and not entry.name.startswith(".")
        }
        if self._known is None or self._known[1] != stamps:
            table = self._update(self._known[0] if self._known else self._stored(), stamps)
            self._known = table, stamps, to_frame(table)
        return self._known[2].copy(deep=False)

    def _row(self, stamp: str) -> dict[str, Any]:
        record = read_record(self._folder / stamp.partition("/")[0])
        return record.summary | {"PETALS": record.petals, "STAMP": stamp}

    def _stored(self) -> pa.Table:
        with suppress(OSError, pa.ArrowInvalid):
            if (table := pq.ParquetFile(self._cache).read()).schema == _SCHEMA:
                return table
        return _SCHEMA.empty_table()

    def _update(self, table: pa.Table, stamps: set[str]) -> pa.Table:
        listed = table["STAMP"].to_pylist()
        if stamps == set(listed):
            return table
        fresh = [self._row(stamp) for stamp in stamps.difference(listed)]
        kept = table.filter(pa.array([stamp in stamps for stamp in listed], pa.bool_()))
        table = pa.concat_tables([kept, pa.Table.from_pylist(fresh, _SCHEMA)])
        table = table.sort_by([(name, "ascending") for name in ("PRODUCTION", "TILEID", "BATCH")])
        with suppress(OSError), atomic(self._cache) as partial:
            pq.write_table(table, partial)
        return table
