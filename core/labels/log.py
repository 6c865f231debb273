"""Writing to the label database, and keeping up with what others write."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count, repeat
from typing import Any

import pandas as pd
import sqlalchemy as sa

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.labels import ownership
from fiberscope.labels.campaign import Campaign
from fiberscope.labels.database import (
    LAST_ID,
    StoreError,
    database_url,
    events,
    insert_rows,
    labels,
    timestamp,
)
from fiberscope.labels.frames import SAMPLE_TYPES, packed, unpacked
from fiberscope.labels.label import Entry, clean_name, observations_of
from fiberscope.labels.ledger import BulkTag, Ledger
from fiberscope.labels.schemes import DEFAULT, Scheme
from fiberscope.labels.standing import RESTATE, in_parts, to_row
from fiberscope.spectra import Observation
from fiberscope.workspace import Workspace

_EVENTS = sa.select(*(column for column in events.c if column.name != "spectra")).order_by("id")
_EVENTS = _EVENTS.where(events.c.id > sa.bindparam("since"), events.c.id <= sa.bindparam("last"))


class Writer:
    """Adds to the database within one transaction. `last` is the latest id."""

    def __init__(self, connection: sa.Connection, last: int) -> None:
        self.connection, self.last = connection, last
        self._touched: set[int] = set()

    def event(
        self, action: str, inspector: str, campaign: str, details: Any, spectra: bytes | None = None
    ) -> int:
        self.last += 1
        row = {"action": action, "inspector": inspector, "campaign": campaign, "details": details}
        row |= {"id": self.last, "time": timestamp(), "spectra": spectra}
        self.connection.execute(events.insert(), row)
        return self.last

    def entries(self, entries: Sequence[Entry]) -> int:
        if entries:
            rows = list(map(to_row, entries, count(self.last + 1), repeat(timestamp())))
            insert_rows(self.connection, labels, rows)
        self._touched.update(entry.observation.targetid for entry in entries)
        self.last += len(entries)
        return self.last

    def undo(self, deed: Entry | BulkTag, inspector: str, campaign: str) -> None:
        now = self.event("undo", inspector, campaign, {"event": deed.id})
        if isinstance(deed, Entry):
            self.connection.execute(
                labels.update().filter_by(id=deed.id).values(undone=True, changed=now)
            )
            self._touched.add(deed.observation.targetid)

    def finish(self) -> None:
        for part in in_parts(self._touched):
            self.connection.execute(RESTATE, part | {"now": self.last})


class EventLog:
    """What `LabelStore` stands on: transactions, and the campaigns and schemes as they stand."""

    def __init__(self, workspace: PathLike | Workspace, url: str | None = None) -> None:
        self.workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        self.database = ownership.open_own(self.workspace, database_url(self.workspace.path, url))
        self._ledger, self._lock = Ledger(), threading.Lock()
        self._writing_thread: int | None = None
        self._claimed = False
        # An event's spectra never change. Nor may a caller change what these return.
        self.sample = cache(self._sample)
        self.members = cache(self._members)
        self.targets = cache(self._targets)
        if not self.database.is_empty():
            with suppress(StoreError):  # it may be read-only
                self._claim()

    def record(
        self,
        action: str,
        inspector: str,
        campaign: str,
        details: dict[str, Any],
        spectra: pd.DataFrame | None = None,
        check: Callable[[], object] | None = None,
    ) -> int:
        """Append an event that is not a label, with any `sample` of spectra that it concerns.

        `check` may refuse it, and runs when nobody else can write.
        """
        inspector = clean_name(inspector, "inspector's name")
        content = None if spectra is None else packed(spectra)
        with self._writing() as writer:
            if check:
                check()
            return writer.event(action, inspector, campaign, details, content)

    def version(self) -> int:
        """A number that grows whenever anyone writes: cheap to poll."""
        with self._state() as ledger:
            return ledger.last

    def sources(self) -> dict[str, str]:
        """By path, the names given to imported tables that named no inspector."""
        with self._state() as ledger:
            return dict(ledger.sources)

    def schemes(self) -> list[Scheme]:
        """The ready-made schemes, the default first, and then the workspace's own."""
        with self._state() as ledger:
            return list(ledger.schemes.values())

    def find_scheme(self, name: str) -> Scheme | None:
        """The scheme of that name, in any letter case."""
        with self._state() as ledger:
            return ledger.schemes.get(" ".join(name.split()).casefold())

    def scheme(self, name: str | None = None, campaign: str | None = None) -> Scheme:
        """The scheme that a call means; InputError if it is unknown, or not the campaign's."""
        own = self.campaign(campaign).scheme if campaign else None
        wanted = name or own or DEFAULT.name
        if (scheme := DEFAULT if wanted == DEFAULT.name else self.find_scheme(wanted)) is None:
            names = ", ".join(scheme.name for scheme in self.schemes())
            raise InputError(f"There is no scheme {wanted[:100]!r}. Schemes: {names}")
        if own not in (None, scheme.name):
            raise InputError(f"{campaign} is labelled in the scheme {own}, not {scheme.name}")
        return scheme

    def campaigns(self) -> list[Campaign]:
        """Every campaign, oldest first."""
        with self._state() as ledger:
            return list(ledger.campaigns.values())

    def find_campaign(self, name: str) -> Campaign | None:
        """The campaign of that name, in any letter case."""
        wanted = " ".join(name.split()).casefold()
        return next((c for c in self.campaigns() if c.name.casefold() == wanted), None)

    def campaign(self, name: str) -> Campaign:
        """`find_campaign`, or InputError."""
        if campaign := self.find_campaign(name):
            return campaign
        names = ", ".join(campaign.name for campaign in self.campaigns()) or "none yet"
        raise InputError(f"There is no campaign {name[:100]!r}. Campaigns: {names}")

    def strata(self, event: int) -> dict[Observation, str]:
        """The spectra that an event was recorded with."""
        return dict(zip(self.members(event), self.sample(event)["STRATUM"].tolist(), strict=True))

    def close(self) -> None:
        self.database.close()

    def _sample(self, event: int) -> pd.DataFrame:
        """The spectra of a campaign or bulk tag, in order: the `KEY` columns and STRATUM."""
        with self.database.read() as connection:
            query = sa.select(events.c.spectra).where(events.c.id == event)
            return unpacked(connection.execute(query).scalar_one(), SAMPLE_TYPES)

    def _members(self, event: int) -> dict[Observation, int]:
        """The position of each spectrum in the `sample`."""
        return {key: position for position, key in enumerate(observations_of(self.sample(event)))}

    def _targets(self, *samples: int) -> frozenset[int]:
        """The TARGETIDs in the `sample` of any of these events."""
        return frozenset().union(*(self.sample(event)["TARGETID"].tolist() for event in samples))

    def _claim(self) -> None:
        ownership.claim(self.workspace, self.database)
        self._claimed = True

    @contextmanager
    def _state(self) -> Iterator[Ledger]:
        with self._lock:
            if self._writing_thread != threading.get_ident():  # else nobody can have written
                with self.database.read() as connection:
                    self._catch_up(connection)
            yield self._ledger

    def _catch_up(self, connection: sa.Connection) -> None:
        ledger, last = self._ledger, connection.execute(LAST_ID).scalar_one()
        if last > ledger.last:
            for event in connection.execute(_EVENTS, {"since": ledger.last, "last": last}).all():
                ledger.apply(event)
            ledger.last = last

    @contextmanager
    def _writing(self) -> Iterator[Writer]:
        """Keep other writers out, so that what is read stays true. Read first, and then write."""
        if not self._claimed:
            self._claim()
        with self.database.write() as connection:
            ownership.refuse_moved(connection)
            with self._lock:
                self._catch_up(connection)
                writer = Writer(connection, self._ledger.last)
            self._writing_thread = threading.get_ident()
            try:
                yield writer
            finally:
                self._writing_thread = None
            writer.finish()
