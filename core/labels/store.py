"""The label store. Nothing in it is ever changed or removed: even an undo is one more event."""

import dataclasses
from collections.abc import Iterable, Mapping

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.labels.blinding import Blinding
from fiberscope.labels.campaign import Campaign, same_person
from fiberscope.labels.label import (
    BLANK,
    UNSURE,
    Entry,
    Label,
    clean_name,
    clean_tags,
    entry_frame,
    observations_of,
)
from fiberscope.labels.ledger import BulkTag, Many, place
from fiberscope.labels.log import EventLog, entry_row, event_row
from fiberscope.labels.schemes import DEFAULT, EVERY, READY_MADE, Scheme
from fiberscope.spectra import Observation

MAX_SELECTION = 1_000_000
MAX_TOGETHER = 100


class LabelStore(EventLog):
    """A workspace's labels. Safe to share between threads, and to open in many processes.

    A call that writes returns only once the event is on disk. If the database cannot be
    reached it raises `StoreError`. A `scheme` is a name; without one, calls mean their
    campaign's scheme, or else Anomaly/Average.

    Args:
        workspace: The workspace whose spectra are labelled.
        url: The database. By default DATABASE_URL, else `labels.sqlite` in the workspace.
            One that is not this workspace's own is refused.
    """

    def add(
        self,
        observation: Observation,
        label: Label | str,
        *,
        inspector: str,
        campaign: str | None = None,
        scheme: str | None = None,
        action: str = "label",
    ) -> int:
        """Record a label, or a bare verdict, in place of the inspector's last one there.

        Returns:
            The event's id, for `undo`.
        """
        with self._writing() as write:
            entry = self._entry(observation, inspector, campaign, scheme, action)
            return write([entry_row(self._saying(entry, label))])

    def save(
        self,
        observation: Observation,
        label: Label,
        *,
        inspector: str,
        campaign: str | None = None,
        scheme: str | None = None,
        action: str = "label",
    ) -> Entry:
        """`add` for a screen, which calls it at every change to its form.

        Outside a campaign it changes the label that `own` shows, even if that is a campaign's.
        New notes and a new verdict are two steps for `undo`. If nothing is new, nothing is
        written and the entry's `change` is empty.
        """
        with self._writing() as write:
            entry = self._saying(
                self._shown(observation, inspector, campaign, scheme, action), label
            )
            noted = dataclasses.replace(entry.label, verdict=entry.replaced.verdict)
            _, *steps = dict.fromkeys([entry.replaced, noted, entry.label])
            return entry._replace(id=write([entry_row(entry._replace(label=s)) for s in steps]))

    def save_many(
        self,
        verdicts: Mapping[Observation, str],
        *,
        inspector: str,
        campaign: str | None = None,
        scheme: str | None = None,
    ) -> int:
        """`save` verdicts on spectra that were seen together, keeping their notes.

        All are written or none, and one `undo` takes them all back.

        Returns:
            How many changed.
        """
        if len(verdicts) > MAX_TOGETHER:
            raise InputError(f"Label up to {MAX_TOGETHER} spectra at once; more cannot be seen")
        with self._writing() as write:
            group, changes = self.version() + 1, []
            for observation, verdict in verdicts.items():
                entry = self._shown(observation, inspector, campaign, scheme, "label")
                entry = self._saying(entry, dataclasses.replace(entry.replaced, verdict=verdict))
                changes += [entry._replace(group=group)] * bool(entry.changed)
            write([entry_row(entry) for entry in changes])
        return len(changes)

    def admitted(self, entry: Entry, campaign: Campaign) -> Entry:
        """The entry as part of a campaign; InputError if its rules do not allow that."""
        if entry.action == "settle":
            campaign.require_lead(entry.inspector, "settle its conflicts")
            person = campaign.lead
        else:
            person = campaign.require_member(entry.inspector)
        if entry.scheme != campaign.scheme:
            raise InputError(f"{campaign.name} is labelled in the scheme {campaign.scheme}")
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
        if rows := [entry_row(entry) for entry in entries]:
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
        scheme: str | None = None,
        event: int | None = None,
        action: str = "label",
    ) -> Entry | BulkTag | Many | None:
        """Take back the inspector's `event`, by default their last label or bulk tag.

        The label that it had replaced stands again. A note saved bit by bit goes as one.

        Args:
            action: "settle" for their last ruling instead.

        Returns:
            What was undone, with its `change` in words, or None if there was nothing.
        """
        inspector = clean_name(inspector, "inspector's name")
        name = self.campaign(campaign).name if campaign else ""
        scheme = self.scheme(scheme, campaign).name
        with self._writing() as write:
            with self._state() as ledger:
                step = ledger.step(inspector, name, scheme, action, event)
            write([event_row("undo", inspector, name, {"event": deed.id}) for deed in step])
        if step and isinstance(step[0], Entry) and isinstance(step[-1], Entry):
            if step[0].group:
                return Many(tuple(entry for entry in step if isinstance(entry, Entry)))
            return step[0]._replace(replaced=step[-1].replaced)
        return step[0] if step else None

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
            self.targets(*(campaign.id for campaign in own if campaign.hide_score)),
            self.targets(*(campaign.id for campaign in own)),
            frozenset(campaign.name for campaign in closed),
        )

    def entries(
        self, campaign: str | None = None, *, scheme: str | None = None, seen_by: str | None = None
    ) -> list[Entry]:
        """The labels that stand, one for each spectrum, inspector and campaign, and rulings.

        Args:
            campaign: Only this campaign's.
            scheme: Only this scheme's; `EVERY` for all.
            seen_by: Leave out what a blind campaign keeps from this person.
        """
        name = self.campaign(campaign).name if campaign else None
        scheme = scheme if scheme == EVERY else self.scheme(scheme, campaign).name
        with self._state() as ledger:
            found = [
                entry
                for entry in ledger.current.values()
                if name in (None, entry.campaign) and scheme in (EVERY, entry.scheme)
            ]
        return found if seen_by is None else list(filter(self.blinding(seen_by).shows, found))

    def own(
        self, inspector: str, campaign: str | None = None, *, scheme: str | None = None
    ) -> dict[Observation, Label]:
        """One inspector's labels in a campaign, or else their latest anywhere."""
        mine = [
            entry
            for entry in self.entries(campaign, scheme=scheme)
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
        self,
        campaign: str | None = None,
        *,
        scheme: str | None = None,
        seen_by: str | None = None,
        bulk: bool = False,
    ) -> pd.DataFrame:
        """`entries`, and bulk tags if asked, as a table: the `KEY` columns and `LABEL_COLUMNS`."""
        tagged = self.bulk_entries(seen_by=seen_by) if bulk and not campaign else []
        return entry_frame(self.entries(campaign, scheme=scheme, seen_by=seen_by) + tagged)

    def histories(self, entries: Iterable[Entry]) -> list[list[Entry]]:
        """For each entry, those that it would come after, oldest first."""
        with self._state() as ledger:
            return [list(ledger.histories.get(place(entry), ())) for entry in entries]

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

    def add_scheme(self, scheme: Scheme, *, inspector: str, replace: bool = False) -> Scheme:
        """Keep a scheme from `make_scheme`. With `replace`, change one, keeping classes in use."""
        known = self.find_scheme(scheme.name)
        scheme = dataclasses.replace(scheme, name=known.name) if known else scheme

        def check() -> None:
            taken = self.find_scheme(scheme.name)
            if taken is DEFAULT or (taken and taken not in READY_MADE and not replace):
                raise InputError(f"There is already a scheme {scheme.name!r}: choose another name")
            with self._state() as ledger:  # those replaced too, as an undo brings them back
                used = {e.label.verdict for e in ledger.entries.values() if e.scheme == scheme.name}
            if lost := sorted(filter(None, used - {*scheme.names, UNSURE})):
                raise InputError(
                    f"{scheme.name} has labels in the class {lost[0]}, which must stay"
                )

        if scheme != known:
            self.record("scheme", inspector, "", scheme.to_dict(), check=check)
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

    def _entry(
        self, key: Observation, who: str, campaign: str | None, scheme: str | None, action: str
    ) -> Entry:
        """The place for a label, with no label yet."""
        name, who = self.scheme(scheme, campaign).name, clean_name(who, "inspector's name")
        entry = Entry(Observation(*key), BLANK, who, action=action, scheme=name)
        return self.admitted(entry, self.campaign(campaign)) if campaign else entry

    def _shown(
        self, key: Observation, who: str, campaign: str | None, scheme: str | None, action: str
    ) -> Entry:
        """`_entry` where the label that `own` shows is, with that label as `replaced`."""
        entry = self._entry(key, who, campaign, scheme, action)
        with self._state() as ledger:
            names = [entry.campaign] if campaign else ["", *ledger.campaigns]
            found = (ledger.current.get(place(entry._replace(campaign=name))) for name in names)
            standing = sorted(filter(None, found), key=lambda each: -each.id)
        for old in standing:
            home = old.campaign and self.campaign(old.campaign)
            if not (home and self._handed_over(key, home, old.inspector)):
                outside = old.campaign != entry.campaign
                entry = entry._replace(campaign=old.campaign, outside=outside, replaced=old.label)
                return entry._replace(inspector=old.inspector)
        return entry

    def _saying(self, entry: Entry, label: Label | str) -> Entry:
        label = Label(label) if isinstance(label, str) else label
        return entry._replace(label=self.scheme(entry.scheme).checked(label))

    def _handed_over(self, observation: Observation, campaign: Campaign, person: str) -> bool:
        if not (given := campaign.given_away.get(person.casefold())):
            return False
        return list(self.members(campaign.id)).index(observation) in given
