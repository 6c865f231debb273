"""Saving and undoing labels. The page moves on only once the store has the label on disk."""

from dataclasses import replace
from typing import Any, NamedTuple

from fiberscope.campaigns import campaigns
from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.navigator import Navigator, from_token
from fiberscope.dashboard.inspect.state import Labels, State
from fiberscope.errors import InputError
from fiberscope.labels.database import StoreError
from fiberscope.labels.label import Entry, Label
from fiberscope.spectra import Observation


class Shown(NamedTuple):
    """The spectrum that was on screen when the user acted, and the label form as it stood."""

    observation: Observation
    fields: list[tuple[str, str]]

    @classmethod
    def of(cls, message: dict[str, Any]) -> "Shown | None":
        shown = message["shown"]
        return cls(from_token(shown["spectrum"]), shown["fields"]) if shown else None

    def label(self, verdict: str | None) -> Label:
        values = dict(self.fields)
        tags = [text.replace(",", ";") for name, text in self.fields if name == "own_tags"]
        tags += [text for name, text in self.fields if name == "tag"]
        quality = int(values["quality"]) if values.get("quality") else None
        z = url.number(values, "z", -0.1, 20)
        comment = values["comment"].replace("\r\n", "\n")
        return Label(verdict, tuple(tags), comment, z, values["spectype"], quality).checked()


class Labelling:
    """The actions that write labels. Each is told what was on screen."""

    def __init__(self, navigator: Navigator) -> None:
        self._navigator = navigator
        self._store, self._inspector = navigator.session.store, navigator.session.inspector
        self._campaign = navigator.campaign.name if navigator.campaign else None

    def read(self) -> Labels:
        version = self._store.version()
        if self._navigator.settling:
            return Labels({entry.observation: entry.label for entry in self._rulings()}, version)
        return Labels(self._store.own(self._inspector, self._campaign), version)

    def on_label(self, state: State, shown: Shown | None, verdict: str) -> State:
        if shown is None:
            return state
        label = shown.label(verdict)
        if shown.observation != state.current:
            # Pressed before the page had caught up: it has been answered by moving on once.
            repeated = state.labels.of.get(shown.observation) == label
            return state if repeated else self._save(state, shown.observation, label)
        return self._navigator.step(self._save(state, shown.observation, label), 1)

    def on_note(self, state: State, shown: Shown | None) -> State:
        return self.keep_notes(state, shown)

    def keep_notes(self, state: State, shown: Shown | None) -> State:
        """Save what was put in the form without a new verdict, rather than lose it."""
        if shown is None:
            return state
        before = state.labels.of.get(shown.observation, Label())
        label = shown.label(before.verdict)
        return state if label == before else self._save(state, shown.observation, label)

    def on_undo(self, state: State, shown: Shown | None) -> State:
        event = (
            max((entry.id for entry in self._rulings()), default=-1)
            if self._navigator.settling
            else None
        )
        undone = self._store.undo(inspector=self._inspector, campaign=self._campaign, event=event)
        if undone is None:
            return state.but(status="Nothing to undo")
        state = state.but(labels=self.read(), outage="")
        if not isinstance(undone, Entry):
            return state.but(status=f"Undid the bulk tag {', '.join(undone.tags)}")
        what = undone.label.verdict or "the notes"
        state = state.but(status=f"Undid {what} on {undone.observation.targetid}")
        try:
            return self._navigator.show(state, undone.observation)
        except InputError:  # it has since left this queue
            return state

    def on_poll(self, state: State, shown: Shown | None) -> State:
        """Take in labels from other pages, and notice the database going or coming back."""
        try:
            fresh = self._store.version() != state.labels.version
            return state.but(labels=self.read() if fresh else state.labels, outage="")
        except StoreError as error:
            return state.but(outage=f"Labels cannot be saved for now. {error}")

    def _save(self, state: State, observation: Observation, label: Label) -> State:
        store, who, campaign = self._store, self._inspector, self._campaign
        try:
            if campaign and self._navigator.settling:
                event = campaigns.settle(store, campaign, observation, label, lead=who)
            else:
                event = store.add(observation, label, inspector=who, campaign=campaign)
        except StoreError as error:
            raise InputError(f"Not saved: try again in a moment. {error}") from error
        # If another page wrote meanwhile, the old version makes the next poll read everything.
        version = event if event == state.labels.version + 1 else state.labels.version
        labels = replace(state.labels, of={**state.labels.of, observation: label}, version=version)
        status = f"Saved {label.verdict or 'notes'} on {observation.targetid}"
        return state.but(labels=labels, status=status, outage="")

    def _rulings(self) -> list[Entry]:
        entries = self._store.entries(self._campaign, seen_by=self._inspector)
        return [entry for entry in entries if entry.action == "settle"]
