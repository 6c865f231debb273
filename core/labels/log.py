"""The events in the database, and the ledger that is kept up with them."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from fiberscope.files import PathLike
from fiberscope.labels import ownership
from fiberscope.labels.database import StoreError, database_url, events, members, timestamp
from fiberscope.labels.label import Entry, clean_name
from fiberscope.labels.ledger import Ledger
from fiberscope.spectra import Observation
from fiberscope.workspace import Workspace

_NOWHERE = dict.fromkeys(Observation._fields)
_EVENTS_AFTER = sa.select(events).where(events.c.id > sa.bindparam("last")).order_by(events.c.id)


class EventLog:
    """What `LabelStore` stands on. It knows how events are stored, but none of their rules."""

    def __init__(self, workspace: PathLike | Workspace, url: str | None = None) -> None:
        self.workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        self.database = ownership.open_own(self.workspace, database_url(self.workspace.path, url))
        self._ledger = Ledger()
        self._lock = threading.Lock()
        self._members: dict[int, dict[Observation, str]] = {}
        self._targets: dict[tuple[int, ...], frozenset[int]] = {}
        self._claimed = False
        if not self.database.is_empty():
            with suppress(StoreError):  # it may be read-only
                self._claim()

    def record(
        self,
        action: str,
        inspector: str,
        campaign: str,
        details: dict[str, Any],
        spectra: Mapping[Observation, str] | None = None,
        check: Callable[[], object] | None = None,
    ) -> int:
        """Append an event that is not a label, with the spectra it concerns and their strata.

        `check` may refuse it, and runs when nobody else can write.
        """
        row = event_row(action, clean_name(inspector, "inspector's name"), campaign, details)
        with self._writing() as write:
            if check:
                check()
            return write([row], spectra)

    def version(self) -> int:
        """A number that grows whenever anyone writes: cheap to poll."""
        with self._state() as ledger:
            return ledger.last

    def members(self, event: int) -> dict[Observation, str]:
        """The spectra of a campaign or bulk tag, in order, with their strata. Do not change it."""
        if event not in self._members:
            columns = [members.c[name] for name in (*Observation._fields, "stratum")]
            query = sa.select(*columns).where(members.c.event == event).order_by("position")
            with self.database.read() as connection:
                rows = connection.execute(query).all()
            self._members[event] = {Observation._make(row[:4]): row[4] for row in rows}
        return self._members[event]

    def targets(self, *samples: int) -> frozenset[int]:
        """The TARGETIDs among the `members` of these events."""
        if samples not in self._targets:
            self._targets[samples] = frozenset(k.targetid for s in samples for k in self.members(s))
        return self._targets[samples]

    def close(self) -> None:
        self.database.close()

    def _claim(self) -> None:
        ownership.claim(self.workspace, self.database)
        self._claimed = True

    @contextmanager
    def _state(self) -> Iterator[Ledger]:
        with self._lock:
            with self.database.read() as connection:
                fresh = connection.execute(_EVENTS_AFTER, {"last": self._ledger.last}).all()
            for event in fresh:
                self._ledger.apply(event)
            yield self._ledger

    @contextmanager
    def _writing(self) -> Iterator[Callable[..., int]]:
        """Keep other writers out, so that what is read stays true; then write, once.

        The function yielded takes events, and the last one's spectra, and returns the last id.
        """

        def write(rows: list[dict], spectra: Mapping[Observation, str] | None = None) -> int:
            last = self.version()
            if rows:
                numbered = [row | {"id": last + n} for n, row in enumerate(rows, 1)]
                connection.execute(events.insert(), numbered)
            last += len(rows)
            if spectra:
                listed = [
                    {"event": last, "position": position, "stratum": stratum, **key._asdict()}
                    for position, (key, stratum) in enumerate(spectra.items())
                ]
                connection.execute(members.insert(), listed)
            return last

        if not self._claimed:
            self._claim()
        with self.database.write() as connection:
            ownership.refuse_moved(connection)
            yield write


def event_row(
    action: str, inspector: str, campaign: str, details: dict[str, Any]
) -> dict[str, Any]:
    about = {"action": action, "inspector": inspector, "campaign": campaign, "details": details}
    return about | _NOWHERE | {"time": timestamp()}


def entry_row(entry: Entry) -> dict[str, Any]:
    details = {name: getattr(entry, name) for name in ("imported", "outside", "scheme", "group")}
    details["label"] = vars(entry.label)
    row = event_row(entry.action, entry.inspector, entry.campaign, details)
    return row | entry.observation._asdict() | {"time": entry.time or row["time"]}
