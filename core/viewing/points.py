"""A set of scanned spectra to browse: a batch, a stored map, or whatever passes some filters."""

import copy
import threading
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.columns import HIDDEN_COLUMNS, KEY_TYPES, STORED_SCHEMA
from fiberscope.errors import InputError
from fiberscope.labels.blinding import Blinding
from fiberscope.spectra import KEY, Observation
from fiberscope.workspace import Workspace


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
    """

    def __init__(self, workspace: Workspace, table: pd.DataFrame) -> None:
        self._workspace = workspace
        self._keys = table[KEY].astype(KEY_TYPES).reset_index(drop=True)
        self._columns = {name: table[name].reset_index(drop=True) for name in table}
        self._numbers: dict[str, np.ndarray] = {}
        self._extents: dict[str, tuple[float, float]] = {}
        self._orders: dict[tuple[str, bool], np.ndarray] = {}
        self._rows: dict[Observation, int | None] = {}
        self._fetching = threading.Lock()
        self._blinding = Blinding()
        self.withheld = 0  # how many have their scores hidden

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
            return Points(self._workspace, pd.DataFrame(self._columns)[~hidden])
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
        return name in self._columns

    def fetch(self, *names: str) -> None:
        """Get stored columns in one query. They are null for a spectrum no longer scanned."""
        if all(map(self.has, names)):
            return
        with self._fetching:
            if missing := [name for name in names if not self.has(name)]:
                if unknown := set(missing) - set(STORED_SCHEMA.names):
                    raise InputError(f"No column named {min(unknown)[:40]}")
                chosen = ", ".join(f'"{name}"' for name in missing)
                joined = f"wanted LEFT JOIN stored USING ({', '.join(KEY)})"
                wanted = self._keys.assign(position=np.arange(len(self)))
                query = f"SELECT {chosen} FROM {joined} ORDER BY position"
                found = self._workspace.sql(query, (), wanted, wanted=wanted)
                self._columns = self._columns | dict(found.items())

    def column(self, name: str) -> pd.Series:
        self.fetch(name)
        column = self._columns[name]
        if self.withheld and name in HIDDEN_COLUMNS:
            return self._blinding.mask(self._keys[["TARGETID"]].assign(**{name: column}))[name]
        return column

    def numbers(self, name: str) -> np.ndarray:
        """(N,) float32, NaN for null."""
        if name not in self._numbers:
            self._numbers[name] = self.column(name).to_numpy("f4", na_value=np.nan, copy=True)
        return self._numbers[name]

    def has_values(self, name: str) -> bool:
        """Whether a column of numbers is other than null in some row."""
        return bool(np.isfinite(self.extent(name)).all())

    def extent(self, name: str) -> tuple[float, float]:
        """A column's least and greatest number; NaN if it has none."""
        if name not in self._extents:
            values = pd.Series(self.numbers(name), copy=False)
            self._extents[name] = float(values.min()), float(values.max())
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
                order = np.argsort(self.numbers(name) * (-1 if descending else 1), kind="stable")
            self._orders[name, descending] = order.astype("i4")
        return self._orders[name, descending]

    def keys(self, rows: np.ndarray) -> pd.DataFrame:
        """The `KEY` columns of some rows."""
        return self._keys.take(rows).reset_index(drop=True)

    def observations(self, rows: Iterable[int]) -> list[Observation]:
        rows = list(map(int, rows))
        columns = [self._keys[name].array for name in KEY]
        found = [
            Observation(production, batch, int(targetid), int(slot))
            for production, batch, targetid, slot in ([c[row] for c in columns] for row in rows)
        ]
        self._rows.update(zip(found, rows, strict=True))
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
