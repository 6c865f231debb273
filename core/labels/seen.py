"""Spectra with their one verdict, and the counts of those that a tally cannot tell apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.labels.campaign import Campaign
from fiberscope.labels.consensus import Voting
from fiberscope.labels.context import UNKNOWN, in_context
from fiberscope.labels.estimates import Unit
from fiberscope.labels.frames import first_rows, numbered, rows_in
from fiberscope.labels.label import TIED, UNSURE
from fiberscope.labels.store import LabelStore


class Seen(NamedTuple):
    """So many `spectra` with the same verdict, in the same groups."""

    verdict: str
    program: str
    tile: str
    zwarn: str
    stratum: str
    spectra: int

    @property
    def decided(self) -> bool:
        return self.verdict not in (UNSURE, TIED)


def seen_spectra(store: LabelStore, campaign: Campaign | None, voting: Voting) -> pd.DataFrame:
    """`voting.table()`, `in_context`, with each spectrum's STRATUM in the campaign."""
    spectra, strata = in_context(store.workspace, voting.table()), ""
    if campaign and any(campaign.design.sizes):  # only then do its strata have names
        sample = store.sample(campaign.id)
        rows = rows_in(sample, spectra)
        strata = sample["STRATUM"].array.take(rows, allow_fill=True, fill_value="")
    return spectra.assign(STRATUM=strata)


def gather(spectra: pd.DataFrame) -> list[Seen]:
    """From a table such as `seen_spectra`."""
    columns = [spectra[name.upper()].array for name in Seen._fields[:-1]]
    firsts = first_rows(numbers := numbered(*columns))
    values = (column.take(firsts).tolist() for column in columns)
    return list(map(Seen, *values, np.bincount(numbers).tolist()))


def total(seen: Iterable[Seen]) -> int:
    return sum(each.spectra for each in seen)


def count_by(seen: Iterable[Seen], by: str) -> Counter[str]:
    """How many spectra have each value of a field."""
    counts: Counter[str] = Counter()
    for each in seen:
        counts[getattr(each, by)] += each.spectra
    return counts


def group_by(seen: Iterable[Seen], by: str) -> dict[str, list[Seen]]:
    """By the values of a field, with numbers in numerical order."""
    groups = defaultdict(list)
    for each in seen:
        groups[getattr(each, by)].append(each)
    order = sorted(groups, key=lambda v: (v == UNKNOWN, v.zfill(20) if v.isdigit() else v))
    return {value: groups[value] for value in order}


def spectra_as_units(seen: Iterable[Seen], by: str, value: str) -> list[Unit]:
    """Spectra that were drawn one by one, of which those with this value of a field are hits."""
    counts: Counter[tuple[str, bool]] = Counter()
    for each in seen:
        counts[each.stratum, getattr(each, by) == value] += each.spectra
    return [Unit(stratum, 1, 1, hit, times) for (stratum, hit), times in sorted(counts.items())]
