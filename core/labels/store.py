"""The label store. Nothing in it is ever changed or removed: even an undo is one more event."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pandas as pd
import sqlalchemy as sa

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.labels import ownership
from fiberscope.labels.blinding import Blinding
from fiberscope.labels.campaign import Campaign, same_person
from fiberscope.labels.database import StoreError, database_url, events, members, timestamp
from fiberscope.labels.label import (
    BLANK,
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
_EVENTS_AFTER = sa.select(events).where(events.c.id > sa.bindparam("last")).order_by(events.c.id)


class LabelStore:
    """A workspace's labels. Safe to share between threads, and to open in many processes.

    A call that writes returns only once the event is on disk. If the database cannot be
    reached it raises `StoreError`.

    Args:
        workspace: The workspace whose spectra are labelled.
        url: The database. By default DATABASE_URL, else `labels.sqlite` in the workspace.
            One that is not this workspace's own is refused.
    """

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

    def add(
        self,
        observation: Observation,
        label: Label | str,
        *,
        inspector: str,
        campaign: str | None = None,
        action: str = "label",
    ) -> int:
        """Record a label, or a bare verdict, in place of the inspector's last one there.

        Returns:
            The event's id, for `undo`.
        """
        with self._writing() as write:
            return write([_row(self._entry(observation, label, inspector, campaign, action))])

    def save(
        self,
        observation: Observation,
        label: Label,
        *,
        inspector: str,
        campaign: str | None = None,
        action: str = "label",
    ) -> Entry:
        """`add` for a screen, which calls it at every change to its form.

        Outside a campaign it changes the label that `own` shows, even if that is a campaign's.
        New notes and a new verdict are two steps for `undo`. If nothing is new, nothing is
        written and the entry's `change` is empty.
        """
        with self._writing() as write:
            home = campaign or self._home(observation, inspector)
            entry = self._entry(observation, label, inspector, home, action)
            [history] = self.histories([entry])
            before = history[-1].label if history else BLANK
            entry = entry._replace(outside=bool(home and not campaign), replaced=before)
            steps = dict.fromkeys(
                [before, replace(entry.label, verdict=before.verdict), entry.label]
            )
            return entry._replace(id=write([_row(entry._replace(label=s)) for s in steps][1:]))

    def admitted(self, entry: Entry, campaign: Campaign) -> Entry:
        """The entry as part of a campaign; InputError if its rules do not allow that."""
        if entry.action == "settle":
            campaign.require_lead(entry.inspector, "settle its conflicts")
            person = campaign.lead
        else:
            person = campaign.require_member(entry.inspector)
        targetid = entry.observation.targetid
        if entry.observation not in self.members(campaign.id):
            raise InputError(f"TARGETID {targetid} is not in the sample of {campaign.name}")
        if entry.action == "label" and self._handed_over(entry.observation, campaign, person):
            raise InputError(
                f"TARGETID {targetid} is no longer in {person}'s share of {campaign.name}: "
                f"{campaign.lead} handed it over"
            )
        return entry._replace(inspector=person, campaign=campaign.name)

    def add_entries(self, entries: Iterable[Entry]) -> None:
        """Record checked entries as they are, all or none."""
        if rows := [_row(entry) for entry in entries]:
            with self._writing() as write:
                write(rows)

    def tag(self, spectra: pd.DataFrame, tags: str | Iterable[str], *, inspector: str) -> int:
        """Tag every row of a table with the `KEY` columns. They do not count as inspected."""
        if len(spectra) > MAX_SELECTION:
            raise InputError(
                f"The selection has {len(spectra):,} spectra; the limit is {MAX_SELECTION:,}"
            )
        names = clean_tags(tags)
        if not names:
            raise InputError("Name a tag to put on the selection")
        selection = dict.fromkeys(observations_of(spectra), "")
        return self.record("bulk", inspector, "", {"tags": names}, selection)

    def undo(
        self,
        *,
        inspector: str,
        campaign: str | None = None,
        event: int | None = None,
        action: str = "label",
    ) -> Entry | BulkTag | None:
        """Take back the inspector's `event`, by default their last label or bulk tag.

        The label that it had replaced stands again. A note saved bit by bit goes as one.

        Args:
            action: "settle" for their last ruling instead.

        Returns:
            What was undone, with its `change` in words, or None if there was nothing.
        """
        inspector = clean_name(inspector, "inspector's name")
        name = self.campaign(campaign).name if campaign else ""
        with self._writing() as write:
            with self._state() as ledger:
                step = ledger.step(inspector, name, action, event)
            write([_event("undo", inspector, name, {"event": deed.id}) for deed in step])
        if step and isinstance(step[0], Entry) and isinstance(step[-1], Entry):
            return step[0]._replace(replaced=step[-1].replaced)
        return step[0] if step else None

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
        row = _event(action, clean_name(inspector, "inspector's name"), campaign, details)
        with self._writing() as write:
            if check:
                check()
            return write([row], spectra)

    def blinding(self, person: str | None) -> Blinding:
        """What is kept from a person until campaigns are unblinded.

        A blind campaign keeps its labels from all but its lead. From its inspectors it also
        keeps what others said of its sample elsewhere and, if it hides the score, that too.

        Args:
            person: None is whoever holds the database. "" has given no name, so may be anyone.
        """
        closed = [campaign for campaign in self.campaigns() if not campaign.open_to(person)]
        own = [campaign for campaign in closed if not person or campaign.member(person)]
        return Blinding(
            person or "",
            self._targets_of([campaign for campaign in own if campaign.hide_score]),
            self._targets_of(own),
            frozenset(campaign.name for campaign in closed),
        )

    def entries(self, campaign: str | None = None, *, seen_by: str | None = None) -> list[Entry]:
        """The labels that stand, one for each spectrum, inspector and campaign, and rulings.

        Args:
            campaign: Only this campaign's.
            seen_by: Leave out what a blind campaign keeps from this person.
        """
        name = self.campaign(campaign).name if campaign else None
        with self._state() as ledger:
            found = [entry for entry in ledger.current.values() if name in (None, entry.campaign)]
        return found if seen_by is None else list(filter(self.blinding(seen_by).shows, found))

    def own(self, inspector: str, campaign: str | None = None) -> dict[Observation, Label]:
        """One inspector's labels in a campaign, or else their latest anywhere."""
        mine = [
            entry
            for entry in self.entries(campaign)
            if entry.action == "label" and same_person(entry.inspector, inspector)
        ]
        return {entry.observation: entry.label for entry in sorted(mine, key=lambda e: e.id)}

    def bulk_entries(
        self, observation: Observation | None = None, *, seen_by: str | None = None
    ) -> list[Entry]:
        """An entry for each bulk tag on each spectrum, or on one."""
        with self._state() as ledger:
            tagged = list(ledger.bulk.values())
        entries = (
            Entry(key, Label(tags=tag.tags), tag.inspector, "", "bulk", tag.time, id=tag.id)
            for tag in tagged
            for key in ([observation] if observation else self.members(tag.id))
            if key in self.members(tag.id)
        )
        return list(filter(self.blinding(seen_by).shows, entries)) if tagged else []

    def labels(
        self, campaign: str | None = None, *, seen_by: str | None = None, bulk: bool = False
    ) -> pd.DataFrame:
        """`entries`, and bulk tags if asked, as a table: the `KEY` columns and `LABEL_COLUMNS`."""
        tagged = self.bulk_entries(seen_by=seen_by) if bulk and not campaign else []
        return entry_frame(self.entries(campaign, seen_by=seen_by) + tagged)

    def histories(self, entries: Iterable[Entry]) -> list[list[Entry]]:
        """For each entry, those that it would come after, oldest first."""
        with self._state() as ledger:
            return [list(ledger.histories.get(place(entry), ())) for entry in entries]

    def version(self) -> int:
        """A number that grows whenever anyone writes: cheap to poll."""
        with self._state() as ledger:
            return ledger.last

    def sources(self) -> dict[str, str]:
        """By path, the names given to imported tables that named no inspector."""
        with self._state() as ledger:
            return dict(ledger.sources)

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

    def _claim(self) -> None:
        ownership.claim(self.workspace, self.database)
        self._claimed = True

    def _entry(
        self, key: Observation, label: Label | str, who: str, campaign: str | None, action: str
    ) -> Entry:
        label = (Label(label) if isinstance(label, str) else label).checked()
        entry = Entry(Observation(*key), label, clean_name(who, "inspector's name"), action=action)
        return self.admitted(entry, self.campaign(campaign)) if campaign else entry

    def _home(self, observation: Observation, inspector: str) -> str:
        """The campaign of the inspector's latest label on a spectrum; "" if it has none."""
        mine = Entry(observation, BLANK, clean_name(inspector, "inspector's name"))
        with self._state() as ledger:
            places = (place(mine._replace(campaign=name)) for name in ["", *ledger.campaigns])
            found = [ledger.current[where] for where in places if where in ledger.current]
            name = max([mine, *found], key=lambda entry: entry.id).campaign
        gone = name and self._handed_over(observation, self.campaign(name), mine.inspector)
        return "" if gone else name

    def _handed_over(self, observation: Observation, campaign: Campaign, person: str) -> bool:
        if not (given := campaign.given_away.get(person.casefold())):
            return False
        return list(self.members(campaign.id)).index(observation) in given

    def _targets_of(self, campaigns: list[Campaign]) -> frozenset[int]:
        samples = tuple(campaign.id for campaign in campaigns)
        if samples not in self._targets:
            self._targets[samples] = frozenset(k.targetid for s in samples for k in self.members(s))
        return self._targets[samples]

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


def _event(action: str, inspector: str, campaign: str, details: dict[str, Any]) -> dict[str, Any]:
    about = {"action": action, "inspector": inspector, "campaign": campaign, "details": details}
    return about | _NOWHERE | {"time": timestamp()}


def _row(entry: Entry) -> dict[str, Any]:
    details = {"label": vars(entry.label), "imported": entry.imported, "outside": entry.outside}
    row = _event(entry.action, entry.inspector, entry.campaign, details)
    return row | entry.observation._asdict() | {"time": entry.time or row["time"]}
