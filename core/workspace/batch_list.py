"""The list of a workspace's batches, cached so that 14,000 result files need not be opened."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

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
_SETTLED = 3  # seconds


class _Listing(NamedTuple):
    """`dated` is the folder's date, and `made` when it was listed."""

    table: pa.Table
    frame: pd.DataFrame
    stamps: dict[tuple[str, str], str]
    dated: float
    made: float


class BatchList:
    """Every call checks the folder, so the cache can be stale, missing or unwritable."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self._folder, self._cache = folder, cache
        self._known: _Listing | None = None

    def read(self) -> pd.DataFrame:
        """A row for each batch. Its STAMP changes whenever the batch is scanned again."""
        return self._listing().frame.copy(deep=False)

    def stamps(self) -> Mapping[tuple[str, str], str]:
        """By PRODUCTION and BATCH, the STAMP."""
        return self._listing().stamps

    def _listing(self) -> _Listing:
        known, now = self._known, time.time()
        dated = self._folder.stat().st_mtime if self._folder.exists() else 0
        # A result is renamed into place, which dates its folder. A date can be coarse, so a listing
        # made just after it proves nothing; nor does an old one, as `cp` writes in place.
        if known and known.dated == dated and max(dated + _SETTLED, now - _SETTLED) < known.made:
            return known
        stamps = {
            f"{entry.name}/{entry.stat().st_size}/{entry.stat().st_mtime_ns}"
            for entry in (os.scandir(self._folder) if self._folder.exists() else [])
            if entry.name.endswith(".parquet") and not entry.name.startswith(".")
        }
        if known and stamps == set(known.stamps.values()):
            known = known._replace(dated=dated, made=now)
        else:
            table = self._update(known.table if known else self._stored(), stamps)
            frame = to_frame(table)
            names = zip(frame["PRODUCTION"].tolist(), frame["BATCH"].tolist(), strict=True)
            by_name = dict(zip(names, frame["STAMP"].tolist(), strict=True))
            known = _Listing(table, frame, by_name, dated, now)
        self._known = known
        return known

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
