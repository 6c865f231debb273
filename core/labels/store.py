"""The label store. Nothing that was said is ever removed: even an undo is one more event."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile

import pandas as pd
import sqlalchemy as sa

from fiberscope.errors import InputError
from fiberscope.labels.campaign import Campaign, same_person
from fiberscope.labels.context import in_context
from fiberscope.labels.database import labels
from fiberscope.labels.frames import SAMPLE_TYPES
from fiberscope.labels.label import (
    BLANK,
    UNSURE,
    Entry,
    Label,
    Many,
    clean_name,
    clean_tags,
)
from fiberscope.labels.ledger import BulkTag
from fiberscope.labels.reading import LabelReader
from fiberscope.labels.schemes import DEFAULT, READY_MADE, Scheme
from fiberscope.labels.standing import ENTRIES, SNAPSHOT_AFTER, place, to_entry
from fiberscope.spectra import KEY, Observation, exact_ids

MAX_SELECTION = 1_000_000
MAX_TOGETHER = 100
_LONGEST_STEP = 1000  # entries that one undo takes back


class LabelStore(LabelReader):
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
        with self._writing() as writer:
            entry = self._entry(observation, inspector, campaign, scheme, action)
            return writer.entries([self._saying(entry, label)])

    def save(
        self,
        observation: Observation,
        label: Label | Callable[[Label], Label],
        *,
        inspector: str,
        campaign: str | None = None,
        scheme: str | None = None,
        action: str = "label",
    ) -> Entry:
        """`add` for a screen, which calls it at every change to its form.

        Given a function, it changes the label as it is stored now: another page may have written.

        Outside a campaign it changes the label that `own` shows, even if that is a campaign's.
        New notes and a new verdict are two steps for `undo`. If nothing is new, nothing is
        written and the entry's `change` is empty.
        """
        with self._writing() as writer:
            entry = self._shown(observation, inspector, campaign, scheme, action)
            entry = self._saying(entry, label(entry.replaced) if callable(label) else label)
            noted = dataclasses.replace(entry.label, verdict=entry.replaced.verdict)
            _, *steps = dict.fromkeys([entry.replaced, noted, entry.label])
            return entry._replace(id=writer.entries([entry._replace(label=s) for s in steps]))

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
        with self._writing() as writer:
            group, changes = writer.last + 1, []
            for observation, verdict in verdicts.items():
                entry = self._shown(observation, inspector, campaign, scheme, "label")
                entry = self._saying(entry, dataclasses.replace(entry.replaced, verdict=verdict))
                changes += [entry._replace(group=group)] * bool(entry.changed)
            writer.entries(changes)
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
        if listed := list(entries):
            with self._writing() as writer:
                writer.entries(listed)
        if len(listed) >= SNAPSHOT_AFTER:  # both keep what they read, which spares the next tally
            in_context(self.workspace, self._standing.read()[KEY].drop_duplicates())

    def tag(self, spectra: pd.DataFrame, tags: str | Iterable[str], *, inspector: str) -> int:
        """Tag every row of a table with the `KEY` columns. They do not count as inspected."""
        if len(spectra) > MAX_SELECTION:
            raise InputError(
                f"The selection has {len(spectra):,} spectra; the limit is {MAX_SELECTION:,}"
            )
        names = clean_tags(tags)
        if not names:
            raise InputError("Name a tag to put on the selection")
        selection = spectra[KEY].assign(**{name: exact_ids(spectra[name]) for name in KEY[2:]})
        selection = selection.drop_duplicates().assign(STRATUM="").astype(SAMPLE_TYPES)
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
        with self._writing() as writer:
            step = self._last_step(inspector, name, scheme, action, event)
            for deed in step:
                writer.undo(deed, inspector, name)
        if not (entries := tuple(deed for deed in step if isinstance(deed, Entry))):
            return step[0] if step else None
        if entries[0].group:
            return Many(entries)
        return entries[0]._replace(replaced=entries[-1].replaced)

    def add_scheme(self, scheme: Scheme, *, inspector: str, replace: bool = False) -> Scheme:
        """Keep a scheme from `make_scheme`. With `replace`, change one, keeping classes in use."""
        known = self.find_scheme(scheme.name)
        scheme = dataclasses.replace(scheme, name=known.name) if known else scheme

        def check() -> None:
            taken = self.find_scheme(scheme.name)
            if taken is DEFAULT or (taken and taken not in READY_MADE and not replace):
                raise InputError(f"There is already a scheme {scheme.name!r}: choose another name")
            # Those that were replaced count too, as an undo brings them back.
            verdicts = sa.select(labels.c.verdict).filter_by(scheme=scheme.name, undone=False)
            with self.database.read() as connection:
                used = set(connection.scalars(verdicts.distinct()))
            if lost := sorted(filter(None, used - {*scheme.names, UNSURE})):
                raise InputError(
                    f"{scheme.name} has labels in the class {lost[0]}, which must stay"
                )

        if scheme != known:
            self.record("scheme", inspector, "", scheme.to_dict(), check=check)
        return scheme

    def _last_step(
        self, inspector: str, campaign: str, scheme: str, action: str, event: int | None
    ) -> list[Entry] | list[BulkTag]:
        """What one `undo` takes back, latest first."""
        tags = [tag for tag in self._bulk() if same_person(tag.inspector, inspector)]
        query = ENTRIES.filter_by(person=inspector.casefold(), undone=False)
        if event:
            tags, query = [tag for tag in tags if tag.id == event], query.filter_by(id=event)
        else:
            here = labels.c.campaign == campaign
            tags, here = ([], here) if campaign else (tags[-1:], here | labels.c.outside)
            since = labels.c.id > (tags[0].id if tags else 0)
            query = query.where(here, since).filter_by(scheme=scheme, action=action)
        with self.database.read() as connection:
            rows = connection.execute(query.order_by(labels.c.id.desc()).limit(_LONGEST_STEP)).all()
        if not rows:
            return tags
        last = to_entry(rows[0])
        if last.group:
            return list(takewhile(lambda entry: entry.group == last.group, map(to_entry, rows)))
        history = {entry.id: entry for entry in self.histories([last])[0]}
        last, *earlier = (history[row.id] for row in takewhile(lambda row: row.id in history, rows))
        return [last, *takewhile(lambda entry: _typed_in_one_go(entry, last), earlier)]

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
        for old in reversed(self.entries(campaign, scheme=entry.scheme, on=[entry.observation])):
            if place(old._replace(campaign=entry.campaign)) != place(entry):
                continue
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
        given = campaign.given_away.get(person.casefold(), ())
        return self.members(campaign.id).get(observation) in given


def _typed_in_one_go(one: Entry, other: Entry) -> bool:
    """Whether two entries in one place are stages in the typing of one field."""
    typed = one.changed == other.changed and one.changed in (["comment"], ["z"])
    return typed and not (one.imported or other.imported or one.group)
