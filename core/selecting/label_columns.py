"""Labels as columns: one value for each spectrum, from all the labels that a person may see."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.labels.campaign import same_person
from fiberscope.labels.consensus import TIED, count_votes
from fiberscope.labels.label import VERDICTS, Entry, key_frame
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
    @cache
    def entries() -> list[Entry]:
        return sorted(store.entries(seen_by=seen_by), key=lambda entry: (entry.time, entry.id))

    @cache
    def consensus() -> dict[Observation, str]:
        return {each: votes.consensus for each, votes in count_votes(entries()).items()}

    def own() -> dict[Observation, str]:
        if seen_by is None:
            raise InputError('my_label is for the dashboard; here, write "NAME" in inspectors')
        mine = (entry for entry in entries() if same_person(entry.inspector, seen_by))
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
        return _gather(entries(), lambda entry: [entry.inspector] * bool(entry.label.verdict))

    yield LabelColumn("LABEL", "Label", str, consensus, (*VERDICTS, TIED))
    yield LabelColumn("LABELLED", "Labelled", bool, lambda: dict.fromkeys(consensus(), True))
    yield LabelColumn("MY_LABEL", "My label", str, own, VERDICTS)
    yield LabelColumn("TAGS", "Tags", tuple, tags)
    yield LabelColumn("COMMENT", "Comment", str, comments)
    yield LabelColumn("INSPECTORS", "Inspectors", tuple, inspectors)
    yield LabelColumn("CORRECTED_Z", "Corrected redshift", float, partial(latest, "z"))
    yield LabelColumn("CORRECTED_SPECTYPE", "Corrected class", str, partial(latest, "spectype"))
    yield LabelColumn("QUALITY", "Redshift grade", float, partial(latest, "quality"))


def _gather(entries: list[Entry], words: Callable) -> dict[Observation, tuple[str, ...]]:
    """By observation, the `words` of its entries, each once whatever its letter case."""
    found: defaultdict[Observation, dict[str, str]] = defaultdict(dict)
    for entry in entries:
        for word in words(entry):
            found[entry.observation].setdefault(word.casefold(), word)
    return {each: tuple(distinct.values()) for each, distinct in found.items()}
