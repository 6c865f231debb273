"""The label store. Nothing in it is ever changed or removed: even an undo is one more event."""

import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd
import sqlalchemy as sa

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.labels.campaign import Campaign, same_person
from fiberscope.labels.database import Database, database_url, events, members, timestamp
from fiberscope.labels.label import (
    Entry,
    Label,
    clean_name,
    clean_tags,
    entry_frame,
    observations_of,
)
from fiberscope.labels.ledger import BulkTag, Ledger, place
from fiberscope.spectra import Observation
from fiberscope.workspace import Workspace

MAX_SELECTION = 1_000_000
_NOWHERE = dict.fromkeys(Observation._fields)


class LabelStore:
    """A workspace's labels. Safe to share between threads, and to open in many processes.

    A call that writes returns only once the event is on disk. If the database cannot be
    reached it raises `StoreError`, and the same call with the same `token` is safe to repeat.

    Args:
        workspace: The workspace whose spectra are labelled.
        url: The database. By default DATABASE_URL, else `labels.sqlite` in the workspace.
    """

    def __init__(self, workspace: PathLike | Workspace, url: str | None = None) -> None:
        self.workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        self.database = Database(database_url(self.workspace.path, url))
        self._ledger = Ledger()
        self._lock = threading.Lock()
        self._members: dict[int, dict[Observation, str]] = {}

    def add(
        self,
        observation: Observation,
        label: Label | str,
        *,
        inspector: str,
        campaign: str | None = None,
        token: str | None = None,
        action: str = "label",
    ) -> int:
        """Record a label, or a bare verdict, in place of the inspector's last one there.

        Returns:
            The event's id, for `undo`.
        """
        label = (Label(label) if isinstance(label, str) else label).checked()
        entry = Entry(observation, label, clean_name(inspector, "inspector's name"), action=action)
        if campaign:
            entry = self.admitted(entry, self.campaign(campaign))
        return self._insert(_row(entry), token)

    def admitted(self, entry: Entry, campaign: Campaign) -> Entry:
        """The entry as part of a campaign; InputError if its rules do not allow that."""
        if entry.action == "settle":
            campaign.require_lead(entry.inspector, "settle its conflicts")
            person = campaign.lead
        else:
            person = campaign.require_member(entry.inspector)
        if entry.observation not in self.members(campaign.id):
            targetid = entry.observation.targetid
            raise InputError(f"TARGETID {targetid} is not in the sample of {campaign.name}")
        return entry._replace(inspector=person, campaign=campaign.name)

    def add_entries(self, entries: Iterable[Entry]) -> None:
        """Record checked entries as they are, all or none."""
        rows = [_row(entry) | {"token": secrets.token_hex(16)} for entry in entries]
        if rows:
            with self.database.write() as connection:
                connection.execute(events.insert(), rows)

    def tag(
        self,
        spectra: pd.DataFrame,
        tags: str | Iterable[str],
        *,
        inspector: str,
        token: str | None = None,
    ) -> int:
        """Tag every row of a table with the `KEY` columns. They do not count as inspected."""
        if len(spectra) > MAX_SELECTION:
            raise InputError(
                f"The selection has {len(spectra):,} spectra; the limit is {MAX_SELECTION:,}"
            )
        names = clean_tags(tags)
        if not names:
            raise InputError("Name a tag to put on the selection")
        selection = dict.fromkeys(observations_of(spectra), "")
        return self.record("bulk", inspector, "", {"tags": names}, selection, token)

    def undo(
        self,
        *,
        inspector: str,
        campaign: str | None = None,
        event: int | None = None,
        token: str | None = None,
    ) -> Entry | BulkTag | None:
        """Take back the inspector's `event`, by default their last label or bulk tag.

        The label that it had replaced stands again.

        Returns:
            What was undone, or None if there was nothing.
        """
        inspector = clean_name(inspector, "inspector's name")
        name = self.campaign(campaign).name if campaign else ""
        with self._state() as ledger:
            deeds: list[Entry | BulkTag] = [
                entry
                for entry in ledger.entries.values()
                if event or (entry.campaign == name and entry.action == "label")
            ]
            deeds += ledger.bulk.values() if event or not name else ()
        own = (d for d in deeds if event in (None, d.id) and same_person(d.inspector, inspector))
        last = max(own, key=lambda deed: deed.id, default=None)
        if last is None:
            return None
        before = self._ledger.last
        number = self.record("undo", inspector, name, {"event": last.id}, token=token)
        return last if number > before else None  # an older id: the token had been used

    def record(
        self,
        action: str,
        inspector: str,
        campaign: str,
        details: dict[str, Any],
        spectra: Mapping[Observation, str] | None = None,
        token: str | None = None,
    ) -> int:
        """Append an event that is not a label, with the spectra it concerns and their strata."""
        row = {
            "time": timestamp(),
            "inspector": clean_name(inspector, "inspector's name"),
            "campaign": campaign,
            "action": action,
            "details": details,
        }
        return self._insert(row | _NOWHERE, token, spectra)

    def entries(self, campaign: str | None = None, *, seen_by: str | None = None) -> list[Entry]:
        """The labels that stand, one for each spectrum, inspector and campaign, and rulings.

        Args:
            campaign: Only this campaign's.
            seen_by: Leave out what a blind campaign keeps from this person.
        """
        name = self.campaign(campaign).name if campaign else None
        with self._state() as ledger:
            closed = {c.name for c in ledger.campaigns.values() if not c.open_to(seen_by)}
            return [
                entry
                for entry in ledger.current.values()
                if name in (None, entry.campaign)
                and (entry.campaign not in closed or same_person(entry.inspector, seen_by or ""))
            ]

    def own(self, inspector: str, campaign: str | None = None) -> dict[Observation, Label]:
        """One inspector's labels in a campaign, or else their latest anywhere."""
        mine = [
            entry
            for entry in self.entries(campaign)
            if entry.action == "label" and same_person(entry.inspector, inspector)
        ]
        return {entry.observation: entry.label for entry in sorted(mine, key=lambda e: e.id)}

    def bulk_entries(self) -> list[Entry]:
        """An entry for each spectrum of each bulk tag."""
        with self._state() as ledger:
            tagged = list(ledger.bulk.values())
        return [
            Entry(observation, Label(tags=tag.tags), tag.inspector, "", "bulk", tag.time, id=tag.id)
            for tag in tagged
            for observation in self.members(tag.id)
        ]

    def labels(
        self, campaign: str | None = None, *, seen_by: str | None = None, bulk: bool = False
    ) -> pd.DataFrame:
        """`entries`, and bulk tags if asked, as a table: the `KEY` columns and `LABEL_COLUMNS`."""
        tagged = self.bulk_entries() if bulk and not campaign else []
        return entry_frame(self.entries(campaign, seen_by=seen_by) + tagged)

    def histories(self, entries: Iterable[Entry]) -> list[list[Entry]]:
        """For each entry, those that it would come after, oldest first."""
        with self._state() as ledger:
            return [list(ledger.histories.get(place(entry), ())) for entry in entries]

    def version(self) -> int:
        """A number that grows whenever anyone writes: cheap to poll."""
        with self._state() as ledger:
            return ledger.last

    def campaigns(self) -> list[Campaign]:
        """Every campaign, oldest first."""
        with self._state() as ledger:
            return list(ledger.campaigns.values())

    def campaign(self, name: str) -> Campaign:
        """The campaign of that name, in any letter case."""
        known = self.campaigns()
        for campaign in known:
            if campaign.name.casefold() == " ".join(name.split()).casefold():
                return campaign
        names = ", ".join(campaign.name for campaign in known) or "none yet"
        raise InputError(f"There is no campaign {name[:100]!r}. Campaigns: {names}")

    def members(self, event: int) -> dict[Observation, str]:
        """The spectra of a campaign or bulk tag, in order, with their strata. Do not change it."""
        if event not in self._members:
            columns = [members.c[name] for name in (*Observation._fields, "stratum")]
            query = sa.select(*columns).where(members.c.event == event).order_by("position")
            with self.database.read() as connection:
                rows = connection.execute(query).all()
            self._members[event] = {Observation(*row[:4]): row[4] for row in rows}
        return self._members[event]

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def _state(self) -> Iterator[Ledger]:
        with self._lock:
            with self.database.read() as connection:
                fresh = connection.execute(_EVENTS_AFTER, {"last": self._ledger.last}).all()
            for event in fresh:
                self._ledger.apply(event)
            yield self._ledger

    def _insert(
        self,
        row: dict[str, Any],
        token: str | None,
        spectra: Mapping[Observation, str] | None = None,
    ) -> int:
        # Tokens come from browsers; one person's must not cancel another's label.
        token = f"{row['action']} {row['inspector']} {token}" if token else secrets.token_hex(16)
        with self.database.write() as connection:
            number = connection.scalar(sa.select(events.c.id).where(events.c.token == token))
            if number is not None:
                return number
            if row["action"] == "campaign":
                _refuse_taken(connection, row["campaign"])
            insert = events.insert().returning(events.c.id)
            number = connection.execute(insert, row | {"token": token}).scalar_one()
            if spectra:
                rows = [
                    {"event": number, "position": position, "stratum": stratum, **key._asdict()}
                    for position, (key, stratum) in enumerate(spectra.items())
                ]
                connection.execute(members.insert(), rows)
        return number


_EVENTS_AFTER = sa.select(events).where(events.c.id > sa.bindparam("last")).order_by(events.c.id)


def _refuse_taken(connection: sa.Connection, name: str) -> None:
    latest = sa.select(sa.func.max(events.c.id)).group_by(events.c.campaign)
    standing = events.c.id.in_(latest), events.c.action != "discard"
    taken = connection.scalars(sa.select(events.c.campaign).where(*standing))
    if name.casefold() in {other.casefold() for other in taken}:
        raise InputError(f"There is already a campaign {name!r}: choose another name")


def _row(entry: Entry) -> dict[str, Any]:
    production, batch, targetid, slot = entry.observation
    return {
        "time": entry.time or timestamp(),
        "inspector": entry.inspector,
        "campaign": entry.campaign,
        "action": entry.action,
        **Observation(production, batch, int(targetid), int(slot))._asdict(),
        "details": {"label": vars(entry.label), "imported": entry.imported},
    }
