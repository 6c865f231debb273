"""Queries over the stored rows: from the index where it has them, else from the result files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.columns import KEY_TYPES, STORED_SCHEMA, conform, to_frame
from fiberscope.io.nights import parse_night
from fiberscope.migrations.workspace import needs_upgrade
from fiberscope.spectra import KEY, exact_ids
from fiberscope.workspace.batch_list import BatchList
from fiberscope.workspace.index import Index, is_indexed
from fiberscope.workspace.queries import (
    NAMES,
    from_results,
    named_in,
    run_over,
    run_sql,
    sql_columns,
)

_BATCHES_PER_CHUNK = 32


class StoredRows:
    """The part of a `Workspace` that reads its batches' rows.

    Where a method takes `batches`, that is any frame with PRODUCTION and BATCH columns, such as
    some rows of `batches()`; None means all.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._list, self._index = _batch_list(path), Index(path / "cache")

    def batches(
        self, *, tile: int | None = None, night: int | None = None, production: str | None = None
    ) -> pd.DataFrame:
        """A row for each scanned batch, with its counts; or for those of one tile, night, ..."""
        batches, night = self._list.read(), night if night is None else parse_night(night)
        tile = int(tile) if isinstance(tile, str) and tile.isdecimal() else tile
        for name, value in {"TILEID": tile, "NIGHT": night, "PRODUCTION": production}.items():
            if value is not None:
                batches = batches[batches[name].eq(value).fillna(False)]
        return batches

    def result_path(self, production: str, batch: str) -> Path:
        return self.path / "batches" / f"{quote(batch, '')}@{quote(production, '')}.parquet"

    def update_index(self) -> None:
        """Bring the index up to date, as a scan does. Without it, queries are only slower."""
        self._index.update(self.path / "batches", list(self._list.stamps().values()))

    def sql(
        self,
        query: str,
        params: Any = (),
        batches: pd.DataFrame | None = None,
        *,
        columns: Sequence[str] | None = None,
        flagged: bool = False,
        **frames: Any,
    ) -> pd.DataFrame:
        """Run DuckDB SQL over the view `spectra`, and over any `frames` by their names.

        The view `stored` also has the CUT rows, which did not pass the cuts.

        Args:
            columns: The stored ones that the query reads. The index may then answer it.
            flagged: Only rows with CANDIDATE or FOF_CANDIDATE, which the index keeps apart.
        """
        return to_frame(self._run(query, params, self._names(batches), columns, flagged, frames))

    def _names(self, batches: pd.DataFrame | None) -> list[tuple[str, str]]:
        if batches is None:
            return list(self._list.stamps())
        distinct = batches[KEY[:2]].drop_duplicates()
        return list(zip(*(distinct[name].tolist() for name in KEY[:2]), strict=True))

    def _run(
        self,
        query: str,
        params: Any,
        names: list[tuple[str, str]],
        columns: Sequence[str] | None,
        flagged: bool,
        frames: dict[str, pd.DataFrame],
    ) -> pa.Table:
        """With `columns`, the views have only those, CUT, and BATCH_NUMBER among `names`."""
        import duckdb

        read = NAMES if columns is None else list(dict.fromkeys([*columns, "CUT"]))

        def run(packs: list[str], numbers: Iterable[int]) -> pa.Table:
            paths = {n: path for n in numbers if (path := self.result_path(*names[n])).exists()}
            files = from_results(list(paths.values()), read, paths, flagged=flagged)
            source = " UNION ALL ".join([*packs, files])
            if columns is None:
                source = f"SELECT * EXCLUDE (BATCH_NUMBER) FROM ({source})"
            return run_over(source, query, params, frames)

        if is_indexed(len(names), read):
            stamps = self._list.stamps()
            if used := self._index.worth_reading([stamps.get(n, "") for n in names], flagged):
                packs = [pack.select(members, read, flagged) for pack, members in used]
                packed = {number for _, members in used for number in members.values()}
                with suppress(duckdb.Error):  # a pack may have been replaced meanwhile
                    return run(packs, (n for n in range(len(names)) if n not in packed))
        return run([], range(len(names)))

    def result(self, production: str, batch: str) -> pa.Table:
        """All of one batch's rows and columns, in Arrow."""
        path = self.result_path(production, batch)
        table = conform(pq.ParquetFile(path).read(), STORED_SCHEMA)
        return run_sql([path], "FROM stored", (), {}) if needs_upgrade(table) else table

    def table(self, batches: pd.DataFrame | None = None, **query: Any) -> pd.DataFrame:
        """Stored rows, batch after batch.

        Keyword Args:
            columns: By default, all.
            where, params: SQL, and a value for each `?` in it.
            uncut: Also the CUT rows.
            flagged: As for `sql`.
        """
        return to_frame(self.arrow(batches, **query).drop_columns("BATCH_NUMBER"))

    def arrow(
        self,
        batches: pd.DataFrame | None = None,
        *,
        columns: Sequence[str] | None = None,
        where: str | None = None,
        params: Any = (),
        uncut: bool = False,
        flagged: bool = False,
    ) -> pa.Table:
        """`table` in Arrow, with BATCH_NUMBER: the row's place among the distinct `batches`."""
        view = "stored" if uncut else "spectra"
        query = f"SELECT {sql_columns(columns)}, BATCH_NUMBER FROM {view} WHERE {where or 'true'}"
        read = [*(columns or NAMES), *named_in(where or "")]
        table = self._run(query, params, self._names(batches), read, flagged, {})
        numbers = table["BATCH_NUMBER"].to_numpy()
        # Packs are in the order of their making. Slices put them in this one without a copy.
        ends = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), len(table)]
        if not len(table) or (np.diff(firsts := numbers[ends[:-1]]) > 0).all():
            return table
        order = np.argsort(firsts, kind="stable").tolist()
        return pa.concat_tables(table[ends[run] : ends[run + 1]] for run in order)

    def chunks(self, batches: pd.DataFrame | None = None, **query: Any) -> Iterator[pd.DataFrame]:
        """`table`, some batches at a time. There is always a first chunk, if an empty one."""
        names = (self.batches() if batches is None else batches)[KEY[:2]].drop_duplicates()
        size = _BATCHES_PER_CHUNK  # and more of them, if fewer columns or rows of each are read
        size *= 8 if is_indexed(len(names), query.get("columns") or NAMES) else 1
        size *= 16 if query.get("flagged") else 1
        for start in range(0, max(len(names), 1), size):
            yield self.table(names.iloc[start : start + size], **query)

    def lookup(self, keys: pd.DataFrame, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """The stored rows of `keys` (the `KEY` columns), in order; unknown ones are left out."""
        read = list(dict.fromkeys([*KEY, *columns])) if columns else NAMES
        wanted = keys[KEY].assign(TARGETID=exact_ids(keys["TARGETID"]), position=range(len(keys)))
        wanted = wanted.astype(KEY_TYPES)
        joined = "stored JOIN wanted USING (BATCH_NUMBER, TARGETID, SLOT)"
        query = f"SELECT {sql_columns(read, 'stored.')}, position FROM {joined}"

        def found(some: pd.DataFrame, flagged: bool) -> pa.Table:
            numbers = some.groupby(KEY[:2], sort=False, dropna=False).ngroup()
            frames = {"wanted": some[[*KEY[2:], "position"]].assign(BATCH_NUMBER=numbers)}
            return self._run(query, (), self._names(some), read, flagged, frames)

        parts, names = [], self._names(wanted)
        # What was labelled or clicked on is mostly flagged, and those rows are quick to search.
        if is_indexed(len(names), read) and self._index.locate([]):
            parts.append(found(wanted, True))
            wanted = wanted[~wanted["position"].isin(parts[0]["position"].to_numpy())]
        table = pa.concat_tables([*parts, found(wanted, False)])
        return to_frame(table.sort_by("position").drop_columns("position"))

    def find(self, targetids: Iterable[int], columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Every observation of these targets, in any batch."""
        ids = np.unique(exact_ids(targetids))
        batches = self.batches().dropna(subset="TARGETID_MIN")
        low, high = (batches[name].to_numpy("int64") for name in ("TARGETID_MIN", "TARGETID_MAX"))
        possible = batches[np.searchsorted(ids, low) < np.searchsorted(ids, high, "right")]
        query = f"""SELECT {sql_columns(columns)} FROM stored WHERE TARGETID IN (FROM wanted)
            ORDER BY PRODUCTION, BATCH, "INDEX\""""
        wanted = pd.DataFrame({"id": ids})
        read = [*(columns or NAMES), *KEY[:3], "INDEX"]
        return self.sql(query, (), possible, columns=read, wanted=wanted)


@lru_cache(maxsize=8)
def _batch_list(folder: Path) -> BatchList:
    return BatchList(folder / "batches", folder / "cache/batches.parquet")
