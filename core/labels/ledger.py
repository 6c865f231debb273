"""The present state of the labels: the result of replaying the events in order."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from fiberscope.labels.campaign import Campaign, Design, same_person
from fiberscope.labels.label import BLANK, DEFAULT_SCHEME, Entry, Label
from fiberscope.labels.schemes import READY_MADE, make_scheme
from fiberscope.spectra import Observation


class BulkTag(NamedTuple):
    """Tags put on a selection at once. Its spectra stay in the database until asked for."""

    id: int
    tags: tuple[str, ...]
    inspector: str
    time: str

    @property
    def change(self) -> str:
        """In words, as `Entry.change`."""
        return f"the bulk tag {', '.join(self.tags)}"


class Many(NamedTuple):
    """Verdicts that were saved together."""

    entries: tuple[Entry, ...]

    @property
    def change(self) -> str:
        """In words, as `Entry.change`."""
        counts = Counter(entry.label.verdict for entry in self.entries).most_common()
        words = " and ".join(f"{verdict} on {count}" for verdict, count in counts)
        return f"{words} {'spectrum' if counts[-1][1] == 1 else 'spectra'}"


def place(entry: Entry) -> tuple[Observation, str, str, str, str]:
    """What a later entry must share with an earlier one to replace it."""
    person = "" if entry.action == "settle" else entry.inspector.casefold()
    return entry.observation, entry.campaign, entry.scheme, entry.action, person


class Ledger:
    """Not thread-safe: `LabelStore` guards it."""

    def __init__(self) -> None:
        self.last = 0
        self.entries: dict[int, Entry] = {}  # those not undone, oldest first
        self.histories: defaultdict[tuple, list[Entry]] = defaultdict(list)
        self.current: dict[tuple, Entry] = {}  # without those that say nothing any more
        self.bulk: dict[int, BulkTag] = {}
        self.campaigns: dict[str, Campaign] = {}
        self.schemes = {scheme.name: scheme for scheme in READY_MADE}  # by name in lower case
        self.sources: dict[str, str] = {}

    def apply(self, event: Any) -> None:
        """Take in one row of the events table."""
        number, time, inspector, name, action, *key, details = event
        if action in ("label", "settle"):
            said, has = details["label"], details.get
            label = _label(*(said | {"tags": tuple(said["tags"])}).items())
            about = inspector, name, action, time, details["imported"], number
            more = has("outside", False), has("scheme", DEFAULT_SCHEME), has("group", 0)
            entry = Entry(Observation._make(key), label, *about, *more)
            where = place(entry)
            if history := self.histories[where]:
                entry = entry._replace(replaced=history[-1].label)
            self.entries[number] = entry
            history.append(entry)
            self._refresh(where)
        elif action == "bulk":
            self.bulk[number] = BulkTag(number, tuple(details["tags"]), inspector, time)
        elif action == "undo":
            self._undo(details["event"])
        elif action == "campaign":
            self.campaigns[name] = Campaign.from_event(event)
        elif action == "scheme":
            self.schemes[details["name"].casefold()] = make_scheme(**details)
        elif action == "source":
            self.sources[details["path"]] = inspector
        elif action == "discard":
            self.campaigns.pop(name, None)
        elif name in self.campaigns:  # it may have been discarded a moment before
            self.campaigns[name] = _changed(self.campaigns[name], event)
        self.last = number

    def step(
        self, inspector: str, campaign: str, scheme: str, action: str, event: int | None
    ) -> list[Entry] | list[BulkTag]:
        """What one undo takes back, latest first. See `LabelStore.undo`."""

        def meant(deed: Entry | BulkTag) -> bool:
            if event or not same_person(deed.inspector, inspector):
                return deed.id == event and same_person(deed.inspector, inspector)
            if isinstance(deed, BulkTag):
                return not campaign
            here = deed.campaign == campaign or (deed.outside and not campaign)
            return here and (deed.action, deed.scheme) == (action, scheme)

        entries = filter(meant, reversed(self.entries.values()))
        last, tag = next(entries, None), next(filter(meant, reversed(self.bulk.values())), None)
        floor = tag.id if tag else 0
        if last is None or last.id < floor:
            return [tag] if tag else []
        return [last, *takewhile(lambda e: e.id > floor and _one_step(e, last), entries)]

    def _undo(self, number: int) -> None:
        self.bulk.pop(number, None)
        if entry := self.entries.pop(number, None):
            self.histories[place(entry)].remove(entry)
            self._refresh(place(entry))

    def _refresh(self, where: tuple) -> None:
        history = self.histories[where]
        if history and history[-1].label is not BLANK:
            self.current[where] = history[-1]
        else:
            self.current.pop(where, None)


@lru_cache(maxsize=1024)  # most labels are a bare verdict
def _label(*fields: tuple[str, Any]) -> Label:
    label = Label(**dict(fields))
    return BLANK if label == BLANK else label


def _one_step(one: Entry, other: Entry) -> bool:
    """Whether two entries were saved together, or are stages in the typing of one field."""
    if one.group or other.group:
        return one.group == other.group
    typed = one.changed == other.changed and one.changed in (["comment"], ["z"])
    return typed and place(one) == place(other) and not (one.imported or other.imported)


def _changed(campaign: Campaign, event: Any) -> Campaign:
    details = event.details
    if event.action == "extend":
        design = Design(**details["design"])
        return replace(campaign, design=design, size=details["size"], id=event.id)
    if event.action == "handover":
        handover = (details["giver"], details["taker"], tuple(details["positions"]))
        return replace(campaign, handovers=(*campaign.handovers, handover))
    return replace(campaign, blind=False) if event.action == "unblind" else campaign
