"""Labels as columns: one value for each spectrum, from all the labels that a person may see."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.labels.consensus import Voting
from fiberscope.labels.frames import first_rows, people, spectrum_numbers, tags_of
from fiberscope.labels.label import TIED, UNSURE
from fiberscope.labels.schemes import EVERY, Scheme
from fiberscope.labels.store import LabelStore
from fiberscope.spectra import KEY

_TYPES = {str: "str", bool: "bool", tuple: "object", float: "f8"}


class LabelColumn(NamedTuple):
    """`read` gives the `KEY` columns of the spectra that have a value, and then that value."""

    name: str
    title: str
    type: type
    read: Callable[[], pd.DataFrame]
    choices: tuple[str, ...] = ()

    def table(self) -> pd.DataFrame:
        """The `KEY` columns and VALUE."""
        table = self.read().set_axis([*KEY, "VALUE"], axis=1).reset_index(drop=True)
        return table.astype({"VALUE": _TYPES[self.type]})


def columns(store: LabelStore, seen_by: str | None, scheme: str | None) -> Iterator[LabelColumn]:
    """Verdicts are those of `scheme`, or of the one in the column's name; notes are of any."""
    current = store.scheme(scheme)

    @cache
    def labels(name: str = EVERY) -> pd.DataFrame:
        return store.labels(seen_by=seen_by, scheme=name).sort_values("TIME", kind="stable")

    @cache
    def consensus(name: str) -> pd.DataFrame:
        return Voting(store.labels(seen_by=seen_by, scheme=name)).table()

    def verdicts(of: Scheme, suffix: str = "", title: str = "") -> Iterator[LabelColumn]:
        agreed, choices = partial(consensus, of.name), (*of.names, UNSURE, TIED)
        yield LabelColumn(f"LABEL{suffix}", f"Label{title}", str, agreed, choices)
        yield LabelColumn(
            f"LABELLED{suffix}", f"Labelled{title}", bool, lambda: agreed().assign(VERDICT=True)
        )

    def own() -> pd.DataFrame:
        if seen_by is None:
            raise InputError('my_label is for the dashboard; here, write "NAME" in inspectors')
        everyones = labels(current.name)
        return _latest(everyones[people(everyones) == seen_by.casefold()], "LABEL")

    def latest(note: str) -> pd.DataFrame:
        return _latest(labels(), note)

    @cache
    def tags() -> pd.DataFrame:
        return _gather(tags_of(store.labels(scheme=EVERY, seen_by=seen_by, bulk=True)), "TAG")

    def comments() -> pd.DataFrame:
        return _gather(labels()[labels()["COMMENT"] != ""], "COMMENT", " | ".join)

    def inspectors() -> pd.DataFrame:
        return _gather(labels(current.name).dropna(subset="LABEL"), "INSPECTOR")

    yield from verdicts(current)
    yield LabelColumn("MY_LABEL", "My label", str, own, (*current.names, UNSURE))
    yield LabelColumn("TAGS", "Tags", tuple, tags)
    yield LabelColumn("COMMENT", "Comment", str, comments)
    yield LabelColumn("INSPECTORS", "Inspectors", tuple, inspectors)
    yield LabelColumn("CORRECTED_Z", "Corrected redshift", float, partial(latest, "CORRECTED_Z"))
    yield LabelColumn(
        "CORRECTED_SPECTYPE", "Corrected class", str, partial(latest, "CORRECTED_SPECTYPE")
    )
    yield LabelColumn("QUALITY", "Redshift grade", float, partial(latest, "QUALITY"))
    for each in store.schemes():
        yield from verdicts(each, "_" + re.sub(r"\W", "_", each.name).upper(), f", {each.name}")


def _latest(labels: pd.DataFrame, column: str) -> pd.DataFrame:
    return labels[[*KEY, column]].dropna().drop_duplicates(KEY, keep="last")


def _gather(rows: pd.DataFrame, column: str, join: Callable[..., Any] = tuple) -> pd.DataFrame:
    """For each spectrum, the words of its rows, each once whatever its letter case."""
    numbers, found = spectrum_numbers(rows), defaultdict[int, dict[str, str]](dict)
    for number, word in zip(numbers.tolist(), rows[column].tolist(), strict=True):
        found[number].setdefault(word.casefold(), word)
    spectra = rows[KEY].take(first_rows(numbers)).reset_index(drop=True)
    values = [join(words.values()) for words in found.values()]
    return spectra.assign(VALUE=pd.Series(values, dtype=object))
