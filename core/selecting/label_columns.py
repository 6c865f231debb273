"""Labels as columns: one value for each spectrum, from all the labels that a person may see."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.labels.campaign import same_person
from fiberscope.labels.consensus import count_votes
from fiberscope.labels.label import TIED, UNSURE, Entry, key_frame
from fiberscope.labels.schemes import EVERY, Scheme
from fiberscope.labels.store import LabelStore
from fiberscope.spectra import Observation

_TYPES = {str: "str", bool: "bool", tuple: "object", float: "f8"}


class LabelColumn(NamedTuple):
    """`values` gives the column by observation, for those that have a value."""

    name: str
    title: str
    type: type
    values: Callable[[], Mapping[Observation, Any]]
    choices: tuple[str, ...] = ()

    def table(self) -> pd.DataFrame:
        """The `KEY` columns and VALUE."""
        values = self.values()
        column = pd.Series(list(values.values()), dtype=_TYPES[self.type])
        return key_frame(values).assign(VALUE=column)


def columns(store: LabelStore, seen_by: str | None, scheme: str | None) -> Iterator[LabelColumn]:
    """Verdicts are those of `scheme`, or of the one in the column's name; notes are of any."""
    current = store.scheme(scheme)

    @cache
    def entries(name: str = EVERY) -> list[Entry]:
        found = store.entries(seen_by=seen_by, scheme=name)
        return sorted(found, key=lambda entry: (entry.time, entry.id))

    @cache
    def consensus(name: str) -> dict[Observation, str]:
        return {each: votes.consensus for each, votes in count_votes(entries(name)).items()}

    def verdicts(of: Scheme, suffix: str = "", title: str = "") -> Iterator[LabelColumn]:
        agreed, choices = partial(consensus, of.name), (*of.names, UNSURE, TIED)
        yield LabelColumn(f"LABEL{suffix}", f"Label{title}", str, agreed, choices)
        yield LabelColumn(
            f"LABELLED{suffix}", f"Labelled{title}", bool, lambda: dict.fromkeys(agreed(), True)
        )

    def own() -> dict[Observation, str]:
        if seen_by is None:
            raise InputError('my_label is for the dashboard; here, write "NAME" in inspectors')
        mine = (entry for entry in entries(current.name) if same_person(entry.inspector, seen_by))
        return {entry.observation: entry.label.verdict for entry in mine if entry.label.verdict}

    def latest(note: str) -> dict[Observation, Any]:
        notes = ((entry.observation, getattr(entry.label, note)) for entry in entries())
        return {each: value for each, value in notes if value is not None}

    @cache
    def tags() -> dict[Observation, tuple[str, ...]]:
        return _gather(entries() + store.bulk_entries(seen_by=seen_by), lambda e: e.label.tags)

    def comments() -> dict[Observation, str]:
        said = _gather(entries(), lambda entry: filter(None, [entry.label.comment]))
        return {each: " | ".join(texts) for each, texts in said.items()}

    def inspectors() -> dict[Observation, tuple[str, ...]]:
        return _gather(entries(current.name), lambda e: [e.inspector] * bool(e.label.verdict))

    yield from verdicts(current)
    yield LabelColumn("MY_LABEL", "My label", str, own, (*current.names, UNSURE))
    yield LabelColumn("TAGS", "Tags", tuple, tags)
    yield LabelColumn("COMMENT", "Comment", str, comments)
    yield LabelColumn("INSPECTORS", "Inspectors", tuple, inspectors)
    yield LabelColumn("CORRECTED_Z", "Corrected redshift", float, partial(latest, "z"))
    yield LabelColumn("CORRECTED_SPECTYPE", "Corrected class", str, partial(latest, "spectype"))
    yield LabelColumn("QUALITY", "Redshift grade", float, partial(latest, "quality"))
    for each in store.schemes():
        yield from verdicts(each, "_" + re.sub(r"\W", "_", each.name).upper(), f", {each.name}")


def _gather(entries: list[Entry], words: Callable) -> dict[Observation, tuple[str, ...]]:
    """By observation, the `words` of its entries, each once whatever its letter case."""
    found: defaultdict[Observation, dict[str, str]] = defaultdict(dict)
    for entry in entries:
        for word in words(entry):
            found[entry.observation].setdefault(word.casefold(), word)
    return {each: tuple(distinct.values()) for each, distinct in found.items()}
