"""A set of scanned spectra to browse: a batch, a stored map, or whatever passes some filters."""

import copy
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.columns import HIDDEN_COLUMNS, KEY_TYPES, STORED_SCHEMA, to_frame
from fiberscope.errors import InputError
from fiberscope.labels.blinding import Blinding
from fiberscope.spectra import KEY, Observation
from fiberscope.workspace import Workspace

_BATCH = KEY[:2]
_MANY = 100_000  # points; fewer are soon joined to their stored rows


class Filter(NamedTuple):
    """Keeps the rows whose `column` lies from `low` to `high`, both included."""

    column: str
    low: int | str
    high: int | str


class Points:
    """Spectra by position. Columns are fetched on first use, as a map may have millions of rows.

    Safe to share between threads.

    Args:
        workspace: Where the other columns come from.
        table: The `KEY` columns, and any that are at hand or that only a map has.
        flagged: Whether all are candidates of one kind or the other, and so quicker to look up.
    """

    def __init__(self, workspace: Workspace, table: pd.DataFrame, *, flagged: bool = False) -> None:
        self._workspace, self._flagged = workspace, flagged
        table = table.reset_index(drop=True)
        self._keys = table[KEY].astype(KEY_TYPES | dict.fromkeys(_BATCH, "category"))
        self._columns = {name: table[name] for name in table if name not in KEY}
        self._numbers: dict[str, np.ndarray] = {}
        self._extents: dict[str, tuple[float, float]] = {}
        self._orders: dict[tuple[str, bool], np.ndarray] = {}
        self._rows: dict[Observation, int | None] = {}
        self._fetching = threading.Lock()
        self._blinding = Blinding()
        self.withheld = 0  # how many have their scores hidden

    @classmethod
    def of_map(cls, workspace: Workspace, name: str) -> "Points":
        workspace.map_info(name)  # refuses a name that is no map's
        # A column at a time, so that the next is read into the same memory.
        with pq.ParquetFile(workspace.map_path(name), read_dictionary=_BATCH) as file:
            columns = [to_frame(file.read([column])) for column in file.schema_arrow.names]
        return cls(workspace, pd.concat(columns, axis=1))

    @classmethod
    def of_batches(cls, workspace: Workspace, batches: pd.DataFrame, **query: Any) -> "Points":
        """Those of `Workspace.arrow`, whose `columns` must include TARGETID and SLOT."""
        table = workspace.arrow(batches, **query)
        starts = table["BATCH_NUMBER"].to_numpy().searchsorted(np.arange(len(batches), dtype="i4"))
        counts = np.diff([*starts, len(table)])
        names = {name: pd.Categorical(batches[name]).repeat(counts) for name in _BATCH}
        frame = to_frame(table.drop_columns("BATCH_NUMBER")).assign(**names)
        return cls(workspace, frame, flagged=query.get("flagged", False))

    def __len__(self) -> int:
        return len(self._keys)

    def seen_through(self, blinding: Blinding, *, drop: bool = False) -> "Points":
        """These points as one person may see them: null wherever a score is hidden.

        Colours, orders, filters and counts all read `column`, so none can give a score away.

        Args:
            blinding: What is hidden from that person.
            drop: Leave those spectra out, since being here at all says something of their score.
        """
        if not blinding or not (hidden := blinding.hidden(self._keys["TARGETID"])).any():
            return self
        if drop:
            table = self._keys.assign(**self._columns)[~hidden]
            return Points(self._workspace, table, flagged=self._flagged)
        seen = copy.copy(self)
        seen._blinding, seen.withheld = blinding, int(hidden.sum())
        seen._numbers, seen._extents, seen._orders = {}, {}, {}
        return seen

    def adding(self, columns: dict[str, pd.Series]) -> "Points":
        """These points with columns that are not stored, for one person: others do not get them."""
        more = copy.copy(self)
        more._columns, more._extents = self._columns | columns, dict(self._extents)
        more._numbers, more._orders = dict(self._numbers), dict(self._orders)
        return more

    def has(self, name: str) -> bool:
        """Whether a column is at hand without a query."""
        return name in KEY or name in self._columns

    def fetch(self, *names: str) -> None:
        """Get stored columns in one query. They are null for a spectrum no longer scanned."""
        if all(map(self.has, names)):
            return
        with self._fetching:
            if missing := [name for name in names if not self.has(name)]:
                if unknown := set(missing) - set(STORED_SCHEMA.names):
                    raise InputError(f"No column named {min(unknown)[:40]}")
                self._columns = self._columns | dict(self._read(missing).items())

    def _read(self, names: list[str]) -> pd.DataFrame:
        workspace, keys = self._workspace, self._keys
        codes = (keys[name].array.codes for name in _BATCH)
        changes = [np.flatnonzero(each[1:] != each[:-1]) + 1 for each in codes]
        starts = np.unique(np.concatenate([np.arange(min(len(self), 1)), *changes]))
        runs = self.keys(starts)[_BATCH]
        numbers = runs.groupby(_BATCH, sort=False).ngroup().to_numpy("i4")
        wanted = {name: keys[name].to_numpy() for name in KEY[2:]}
        wanted["BATCH_NUMBER"] = numbers.repeat(np.diff([*starts, len(self)]))
        columns = [*KEY[2:], *names]
        # Whole batches, in their stored order, need no join.
        if len(self) >= _MANY and workspace.batches().merge(runs[:-1])["SPECTRA"].sum() < len(self):
            table = workspace.arrow(runs, columns=columns)[: len(self)]
            if all(table[name].equals(pa.chunked_array([wanted[name]])) for name in wanted):
                return to_frame(table.select(names))
        chosen = ", ".join(f'"{name}"' for name in names)
        found = workspace.sql(
            f"SELECT {chosen}, position FROM wanted LEFT JOIN stored USING ({', '.join(wanted)})",
            batches=runs,
            columns=columns,
            flagged=self._flagged,
            wanted=pd.DataFrame(wanted | {"position": np.arange(len(self))}, copy=False),
        )
        order = np.empty(len(self), int)
        order[found.pop("position")] = np.arange(len(found))
        return found.take(order).reset_index(drop=True)

    def column(self, name: str) -> pd.Series:
        if name in KEY:
            return self._keys[name].astype(KEY_TYPES[name])
        self.fetch(name)
        column = self._columns[name]
        if self.withheld and name in HIDDEN_COLUMNS:
            return self._blinding.mask(self._keys[["TARGETID"]].assign(**{name: column}))[name]
        return column

    def numbers(self, name: str) -> np.ndarray:
        """(N,) float32, NaN for null."""
        if name not in self._numbers:
            self._numbers[name] = self.column(name).astype("f4").to_numpy()
        return self._numbers[name]

    def has_values(self, name: str) -> bool:
        """Whether a column of numbers is other than null in some row."""
        return bool(np.isfinite(self.extent(name)).all())

    def extent(self, name: str) -> tuple[float, float]:
        """A column's least and greatest number; NaN if it has none."""
        if name not in self._extents:
            values = self.numbers(name)
            low, high = (float(end.reduce(values, initial=np.nan)) for end in (np.fmin, np.fmax))
            self._extents[name] = low, high
        return self._extents[name]

    def passing(self, filters: Iterable[Filter]) -> np.ndarray:
        """(N,) whether each row passes all the filters."""
        passes = np.ones(len(self), bool)
        for name, low, high in filters:
            passes &= self.column(name).between(low, high).to_numpy(bool, na_value=False)
        return passes

    def order(self, name: str, *, descending: bool = False) -> np.ndarray:
        """(N,) positions by a column, nulls last; as "listed"; or in a fixed "random" order."""
        if (name, descending) not in self._orders:
            if name == "listed":
                order = np.arange(len(self))
            elif name == "random":
                order = np.random.default_rng(0).permutation(len(self))
            else:
                order = stable_order(self.numbers(name), descending)
            self._orders[name, descending] = order.astype("i4", copy=False)
        return self._orders[name, descending]

    def keys(self, rows: np.ndarray) -> pd.DataFrame:
        """The `KEY` columns of some rows."""
        return self.compact_keys(rows).astype(KEY_TYPES)

    def compact_keys(self, rows: np.ndarray) -> pd.DataFrame:
        """`keys` for millions of rows: PRODUCTION and BATCH are categories."""
        return self._keys.take(rows).reset_index(drop=True)

    def observations(self, rows: Iterable[int]) -> list[Observation]:
        places = np.fromiter(rows, int)
        columns = (np.asarray(self._keys[name].array.take(places)).tolist() for name in KEY)
        found = list(map(Observation._make, zip(*columns, strict=True)))
        self._rows.update(zip(found, places.tolist(), strict=True))
        return found

    def rows_of(self, observations: Iterable[Observation]) -> dict[Observation, int]:
        """The positions of those observations that are here."""
        wanted = list(observations)
        if new := [observation for observation in wanted if observation not in self._rows]:
            ids = [observation.targetid for observation in new]
            self.observations(np.flatnonzero(self._keys["TARGETID"].isin(ids)))
            for observation in new:
                self._rows.setdefault(observation, None)
        return {each: row for each in wanted if (row := self._rows[each]) is not None}


def stable_order(values: np.ndarray, descending: bool = False) -> np.ndarray:
    """`np.argsort(kind="stable")` of (N,) float32, several times as fast.

    Each value's bits, made to compare as the value does, are sorted with its position below them.
    """
    pairs = np.arange(len(values))
    for start in range(0, len(values), _MANY):  # fresh memory would cost more than the sort
        some = values[start : start + _MANY]
        bits = (0 - some if descending else 0 + some).view("i4")  # -0 becomes 0
        bits ^= (bits >> 31) & 0x7FFFFFFF
        bits[np.isnan(some)] = 0x7FFFFFFF
        pairs[start : start + _MANY] |= bits.astype("i8") << 32
    pairs.sort()
    return pairs.astype("i4")
