"""Saving and undoing labels. The page moves on only once the store has the label on disk."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.navigator import Navigator, from_token
from fiberscope.dashboard.inspect.state import Labels, State
from fiberscope.errors import InputError
from fiberscope.labels.database import StoreError
from fiberscope.labels.label import BLANK, Entry, Label, Many
from fiberscope.spectra import Observation


class Shown(NamedTuple):
    """The spectrum that was on screen when the user acted, and the fields that they had edited."""

    observation: Observation
    fields: list[tuple[str, str]]

    @classmethod
    def of(cls, message: dict[str, Any]) -> "Shown | None":
        shown = message["shown"]
        return cls(from_token(shown["spectrum"]), shown["fields"]) if shown else None

    def edit(self, label: Label) -> tuple[Label, str]:
        """`label` with the edits, and what is wrong with the redshift if it was left out."""
        values, wrong = dict(self.fields), ""
        edits: dict[str, Any] = {name: values[name] for name in values.keys() & {"spectype"}}
        if "comment" in values:
            edits["comment"] = values["comment"].replace("\r\n", "\n")
        if "quality" in values:
            edits["quality"] = int(values["quality"]) if values["quality"] else None
        if "own_tags" in values:  # it comes whenever a tag is edited, with those that are ticked
            ticked = [text for name, text in self.fields if name == "tag"]
            typed = values["own_tags"]
            for whole in (tag for tag in label.tags if "," in tag and tag in typed):  # imported
                ticked, typed = [*ticked, whole], typed.replace(whole, "")
            edits["tags"] = (*ticked, typed.replace(",", ";"))
        if "z" in values:
            try:
                edits["z"] = url.number(values, "z", -0.1, 20)
            except InputError as error:  # what was saved of it while it was typed must go
                edits["z"], wrong = None, str(error)
        return replace(label, **edits), wrong


class Labelling:
    """The actions that write labels. Each is told what was on screen."""

    def __init__(self, navigator: Navigator) -> None:
        self._navigator = navigator
        self._store, self._inspector = navigator.session.store, navigator.session.inspector
        self._campaign = navigator.campaign.name if navigator.campaign else None
        self._scheme = navigator.scheme
        self._whose: dict[str, Any] = {
            "inspector": self._inspector,
            "campaign": self._campaign,
            "scheme": self._scheme.name,
            "action": "settle" if navigator.settling else "label",
        }

    def read(self) -> Labels:
        store, version = self._store, self._store.version()
        if self._navigator.settling:
            rulings = store.entries(self._campaign, seen_by=self._inspector, action="settle")
            own = {entry.observation: entry.label for entry in rulings}
        else:
            own = store.own(self._inspector, self._campaign, scheme=self._scheme.name)
        schemes = tuple(scheme.name for scheme in store.schemes())
        blinding = store.blinding(self._inspector)
        return Labels(own, version, blinding, cache(self._bulk_tags), self._scheme, schemes)

    def keep_notes(self, state: State, shown: Shown | None) -> State:
        """Save the edits that came with an action, before it runs. `unsaved` says why not."""
        if shown is None or not shown.fields:
            return state
        try:
            label, wrong = shown.edit(state.labels.of.get(shown.observation, BLANK))
            if self._scheme.checked(label) != state.labels.of.get(shown.observation, BLANK):
                state = self._save(state, shown.observation, lambda old: shown.edit(old)[0])
        except InputError as error:
            wrong = str(error)
        if shown.observation == state.current:
            return state.but(unsaved=wrong)
        return state.but(problem=wrong and f"Not saved on {shown.observation.targetid}: {wrong}")

    def on_label(self, state: State, shown: Shown | None, verdict: str) -> State:
        if shown is None:
            return state
        if state.unsaved:
            raise InputError(f"Not saved: {state.unsaved}")
        try:
            state = self._save(state, shown.observation, lambda old: replace(old, verdict=verdict))
        except InputError as error:
            raise InputError(f"Not saved: {error}") from error
        # If it was pressed before the page had caught up, that has been answered by moving on.
        return self._navigator.onward(state) if shown.observation == state.current else state

    def on_withdraw(self, state: State, shown: Shown | None) -> State:
        """Leave a spectrum to its inspectors' votes again."""
        if shown is None or not self._navigator.settling:
            return state
        state = self._save(state, shown.observation, lambda old: BLANK)
        return state.but(status=f"Withdrew the ruling on {shown.observation.targetid}")

    def on_tag_all(self, state: State, shown: Shown | None, tag: str) -> State:
        self._store.tag(state.selected(), tag, inspector=self._inspector)
        status = f"Tagged {len(state.queue):,} spectra {tag.strip()}"
        return state.but(labels=self.read(), status=status)

    def on_undo(self, state: State, shown: Shown | None) -> State:
        if (undone := self._store.undo(**self._whose)) is None:
            return state.but(status="Nothing to undo")
        state = state.but(labels=self.read(), outage="")
        if isinstance(undone, Entry):
            state = state.but(status=self._describe("Undid", undone))
        else:
            state = state.but(status=f"Undid {undone.change}")
            if not isinstance(undone, Many):
                return state
            undone = min(undone.entries, key=lambda entry: entry.id)
        try:
            return self._navigator.show(state, undone.observation)
        except InputError:  # it has since left this queue
            return state

    def on_poll(self, state: State, shown: Shown | None) -> State:
        """Take in what others have done, and notice the database going or coming back."""
        try:
            if state.basis is None or self._store.version() != state.labels.version:
                state = state.but(labels=self.read())
            return self._navigator.follow(state.but(outage=""))
        except StoreError as error:
            return state.but(outage=f"Labels cannot be saved for now. {error}")

    def _save(
        self, state: State, observation: Observation, edit: Callable[[Label], Label]
    ) -> State:
        try:
            entry = self._store.save(observation, edit, **self._whose)
        except StoreError as error:
            raise InputError(f"try again in a moment. {error}") from error
        # If another page wrote meanwhile, the old version makes the next poll read everything.
        version = entry.id if entry.id == state.labels.version + 1 else state.labels.version
        own = {**state.labels.of, observation: entry.label}
        labels = replace(state.labels, of=own, version=version)
        kept = f"No change to {observation.targetid}"
        status = self._describe("Saved", entry) if entry.change else kept
        return state.but(labels=labels, status=status, outage="")

    def _describe(self, deed: str, entry: Entry) -> str:
        where = f", in the campaign {entry.campaign}" if entry.outside else ""
        called = self._navigator.spectra.get(entry.observation).called
        return f"{deed} {entry.change} on {called}{where}"

    def _bulk_tags(self, observation: Observation) -> tuple[str, ...]:
        if not self._campaign:  # where only one's own labels are shown
            with suppress(StoreError):  # the poll reports it
                entries = self._store.bulk_entries(observation, seen_by=self._inspector)
                return tuple(sorted({tag for entry in entries for tag in entry.label.tags}))
        return ()
