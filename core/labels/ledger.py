"""Campaigns, schemes and bulk tags as they stand: the result of replaying the events in order."""

from dataclasses import replace
from typing import Any, NamedTuple

from fiberscope.labels.campaign import Campaign, Design
from fiberscope.labels.schemes import READY_MADE, make_scheme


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


class Ledger:
    """Not thread-safe: `EventLog` guards it. `last` is the id of the last event or label."""

    def __init__(self) -> None:
        self.last = 0
        self.bulk: dict[int, BulkTag] = {}
        self.campaigns: dict[str, Campaign] = {}
        self.schemes = {scheme.name: scheme for scheme in READY_MADE}  # by name in lower case
        self.sources: dict[str, str] = {}

    def apply(self, event: Any) -> None:
        """Take in one row of the events table."""
        action, name, details = event.action, event.campaign, event.details
        if action == "bulk":
            tags = tuple(details["tags"])
            self.bulk[event.id] = BulkTag(event.id, tags, event.inspector, event.time)
        elif action == "undo":
            self.bulk.pop(details["event"], None)
        elif action == "campaign":
            self.campaigns[name] = Campaign.from_event(event)
        elif action == "scheme":
            self.schemes[details["name"].casefold()] = make_scheme(**details)
        elif action == "source":
            self.sources[details["path"]] = event.inspector
        elif action == "discard":
            self.campaigns.pop(name, None)
        elif name in self.campaigns:  # it may have been discarded a moment before
            self.campaigns[name] = _changed(self.campaigns[name], event)


def _changed(campaign: Campaign, event: Any) -> Campaign:
    details = event.details
    if event.action == "extend":
        design = Design(**details["design"])
        return replace(campaign, design=design, size=details["size"], id=event.id)
    if event.action == "handover":
        handover = (details["giver"], details["taker"], tuple(details["positions"]))
        return replace(campaign, handovers=(*campaign.handovers, handover))
    return replace(campaign, blind=False) if event.action == "unblind" else campaign
