"""The present state of the labels: the result of replaying the events in order."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from fiberscope.labels.campaign import Campaign, Design
from fiberscope.labels.label import Entry, Label
from fiberscope.spectra import Observation


class BulkTag(NamedTuple):
    """Tags put on a selection at once. Its spectra stay in the database until asked for."""

    id: int
    tags: tuple[str, ...]
    inspector: str
    time: str


def place(entry: Entry) -> tuple[Observation, str, str, str]:
    """What a later entry must share with an earlier one to replace it."""
    person = "" if entry.action == "settle" else entry.inspector.casefold()
    return entry.observation, entry.campaign, entry.action, person


class Ledger:
    """Not thread-safe: `LabelStore` guards it."""

    def __init__(self) -> None:
        self.last = 0
        self.entries: dict[int, Entry] = {}  # those not undone, oldest first
        self.histories: defaultdict[tuple, list[Entry]] = defaultdict(list)
        self.current: dict[tuple, Entry] = {}
        self.bulk: dict[int, BulkTag] = {}
        self.campaigns: dict[str, Campaign] = {}

    def apply(self, event: Any) -> None:
        """Take in one row of the events table."""
        number, _, time, inspector, name, action, *key, details = event
        if action in ("label", "settle"):
            label = Label(**details["label"] | {"tags": tuple(details["label"]["tags"])})
            entry = Entry(
                Observation(*key), label, inspector, name, action, time, details["imported"], number
            )
            where = place(entry)
            self.entries[number] = self.current[where] = entry
            self.histories[where].append(entry)
        elif action == "bulk":
            self.bulk[number] = BulkTag(number, tuple(details["tags"]), inspector, time)
        elif action == "undo":
            self._undo(details["event"])
        elif action == "campaign":
            self.campaigns[name] = Campaign.from_event(event)
        elif action == "discard":
            self.campaigns.pop(name, None)
        elif name in self.campaigns:  # it may have been discarded a moment before
            self.campaigns[name] = _changed(self.campaigns[name], event)
        self.last = number

    def _undo(self, number: int) -> None:
        self.bulk.pop(number, None)
        if entry := self.entries.pop(number, None):
            where = place(entry)
            history = self.histories[where]
            history.remove(entry)
            if history:
                self.current[where] = history[-1]
            else:
                del self.current[where]


def _changed(campaign: Campaign, event: Any) -> Campaign:
    details = event.details
    if event.action == "extend":
        design = Design(**details["design"])
        return replace(campaign, design=design, size=details["size"], id=event.id)
    if event.action == "handover":
        handover = (details["giver"], details["taker"], tuple(details["positions"]))
        return replace(campaign, handovers=(*campaign.handovers, handover))
    return replace(campaign, blind=False) if event.action == "unblind" else campaign
