"""Which labels stand: the rule that the database keeps, and a table of them in memory."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pandas as pd
import sqlalchemy as sa

from fiberscope.labels.database import Database, StoreError, labels, snapshot
from fiberscope.labels.frames import LABEL_TYPES, packed, typed_frame, unpacked
from fiberscope.labels.label import BLANK, Entry, Label
from fiberscope.spectra import Observation

SNAPSHOT_AFTER = 2000  # changes; reading so many row by row takes about 10 ms

_ABOUT = Entry._fields[2:-1]  # from the inspector to the group
ENTRIES = sa.select(*labels.c[(*Observation._fields, *vars(BLANK), *_ABOUT)])
OF_TARGETS = labels.c.targetid.in_(sa.bindparam("targets", expanding=True))

_RENAMED = {"LABEL": "verdict", "CORRECTED_Z": "z", "CORRECTED_SPECTYPE": "spectype"}
_TYPES = LABEL_TYPES | {"ID": "int64"}
_CHANGES = sa.select(*(labels.c[_RENAMED.get(name, name.lower())] for name in _TYPES))
_CHANGES = _CHANGES.add_columns(labels.c.stands, labels.c.changed)
_CHANGES = _CHANGES.where(labels.c.changed > sa.bindparam("since"))


def place(entry: Entry) -> tuple[Observation, str, str, str, str]:
    """What a later entry must share with an earlier one to replace it."""
    person = "" if entry.action == "settle" else entry.inspector.casefold()
    return entry.observation, entry.campaign, entry.scheme, entry.action, person


def _restating() -> sa.Update:
    """A label stands if it says something, and is the last in its `place` that is not undone."""
    own, later = labels.c, labels.alias().c
    replaced = sa.exists().where(
        *(later[n] == own[n] for n in (*Observation._fields, "campaign", "scheme", "action")),
        (later.person == own.person) | (own.action == "settle"),
        later.id > own.id,
        ~later.undone,
    )
    notes = (own[name].is_not(None) for name in ("verdict", "z", "spectype", "quality"))
    stands = sa.and_(sa.or_(*notes, own.tags != "", own.comment != ""), ~own.undone, ~replaced)
    wrong = labels.update().where(OF_TARGETS, own.stands != stands)
    return wrong.values(stands=~own.stands, changed=sa.bindparam("now"))


# Ends each write, for the targets whose labels it added or undid. `now` is its last id.
RESTATE = _restating()


def in_parts(targetids: Iterable[int]) -> Iterator[dict[str, list[int]]]:
    """Values for `OF_TARGETS`, as an old SQLite takes only 999 at a time."""
    ids = sorted(set(targetids))
    return ({"targets": ids[start : start + 900]} for start in range(0, len(ids), 900))


def to_row(entry: Entry, number: int, now: str) -> tuple:
    """A new row of `labels`, in the order of its columns."""
    key, label, inspector, campaign, action, time, imported, _, outside, scheme, group, _ = entry
    said = (
        label.verdict,
        ";".join(label.tags),
        label.comment,
        label.z,
        label.spectype,
        label.quality,
    )
    deed = number, time or now, inspector, campaign, action, inspector.casefold(), scheme
    return *deed, *key, *said, imported, outside, group, False, True, number


def to_entry(row: sa.Row) -> Entry:
    """From a row of `ENTRIES`."""
    return Entry(Observation._make(row[:4]), _label(*row[4:10]), *row[10:])


@lru_cache(maxsize=1024)  # most labels are a bare verdict
def _label(verdict: str | None, tags: str, *notes: Any) -> Label:
    return Label(verdict, tuple(tags.split(";")) if tags else (), *notes)


class StandingLabels:
    """Every label that stands, kept up by reading only the rows that have changed.

    It starts from the database's snapshot, and renews that when it has fallen far behind.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._table: pd.DataFrame | None = None
        self._version = self._unsaved = 0

    def read(self) -> pd.DataFrame:
        """The `KEY` columns and `LABEL_COLUMNS`, indexed by id. Never call it within a write."""
        with self._lock:
            with self._database.read() as connection:
                table = self._start(connection) if self._table is None else self._table
                rows = connection.execute(_CHANGES, {"since": self._version}).all()
            if rows:
                if (gone := table.index.isin([row.id for row in rows])).any():
                    table = table[~gone]
                standing = [row[: len(_TYPES)] for row in rows if row.stands]
                table = pd.concat(
                    [table, typed_frame(standing, _TYPES).set_index("ID")]
                ).sort_index()
                self._version = max(row.changed for row in rows)
                self._unsaved += len(rows)
            self._table = table
            if self._unsaved >= SNAPSHOT_AFTER:
                self._keep(table)
            return table

    def _start(self, connection: sa.Connection) -> pd.DataFrame:
        self._version, content = connection.execute(snapshot.select()).first() or (0, None)
        return (unpacked(content, _TYPES) if content else typed_frame([], _TYPES)).set_index("ID")

    def _keep(self, table: pd.DataFrame) -> None:
        self._unsaved, row = 0, {"version": self._version, "labels": packed(table.reset_index())}
        with suppress(StoreError), self._database.write() as connection:  # it may be read-only
            connection.execute(snapshot.delete())
            connection.execute(snapshot.insert(), row)
