"""Reading what the rows of a table of labels say."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import prospect
from fiberscope.io.tables import parse_ids, parse_numbers
from fiberscope.labels.database import timestamp
from fiberscope.labels.frames import entry_frame
from fiberscope.labels.label import BLANK, UNSURE, Entry, Label, clean_name
from fiberscope.labels.matching import parse_times, read_rows, values_of
from fiberscope.labels.schemes import REDSHIFT, Scheme
from fiberscope.spectra import Observation

_SPELLINGS = {"VERDICT": "LABEL", "TAG": "TAGS", "COMMENTS": "COMMENT"}
_ACTIONS = ("label", "settle", "bulk")
_UNMATCHED = Observation("", "", 0, 0)


def read_labels(path: PathLike) -> pd.DataFrame:
    """The table under our own column names. If it has no LABEL, it is prospect's."""
    table = read_rows(path, [("LABEL", "VERDICT", prospect.MARK, "VI QUALITY")])
    return table.rename(columns={old: new for old, new in _SPELLINGS.items() if new not in table})


def to_prospect(labels: pd.DataFrame, scheme: Scheme) -> pd.DataFrame:
    """As `prospect.to_prospect`. In the scheme of redshift grades, the class is the grade."""
    if scheme is REDSHIFT:
        grades = labels["LABEL"].where(labels["LABEL"].isin(scheme.names))
        labels = labels.assign(QUALITY=grades.astype("Int64"))
    return prospect.to_prospect(labels)


def from_prospect(table: pd.DataFrame, scheme: Scheme) -> pd.DataFrame:
    """The reverse of `to_prospect`."""
    table = prospect.from_prospect(table, (*scheme.names, UNSURE))
    if scheme is REDSHIFT:
        grades = table.pop("QUALITY").astype("string")
        table["LABEL"] = grades.fillna(table["LABEL"])
    return table


def texts(table: pd.DataFrame, name: str) -> list[str]:
    """A column as text; "" where a cell, or the column, is missing."""
    if name not in table:
        return [""] * len(table)
    codes, cells = pd.factorize(table[name])
    # A class such as 3 comes as a float from a column with gaps.
    words = [str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in cells.tolist()]
    return np.array([*words, ""], object)[codes].tolist()


def read_entries(
    table: pd.DataFrame, path: PathLike, inspector: str, scheme: Scheme
) -> dict[int, Entry]:
    """By line, the rows that say something. Their observations are yet to be found."""

    def parsed(name: str, parse: Any) -> list[Any]:
        return values_of(parse(table[name])) if name in table else [None] * len(table)

    @cache  # most rows say what another says
    def entry_of(
        verdict: str, tags: str, name: str, campaign: str, action: str, *notes: Any
    ) -> Entry | None:
        verdict = "" if verdict == "NA" and verdict not in scheme.names else verdict  # R's blank
        if (label := scheme.checked(Label(verdict, (tags,), *notes))) == BLANK:
            return None
        return Entry(
            _UNMATCHED,
            label,
            clean_name(name or inspector, "inspector's name"),
            campaign and clean_name(campaign, "campaign's name"),
            action.lower() if action.lower() in _ACTIONS else "label",
            imported=True,
            scheme=scheme.name,
        )

    times = parse_times(table["TIME"]) if "TIME" in table else [None] * len(table)
    columns = (
        *(texts(table, n) for n in ("LABEL", "TAGS", "INSPECTOR", "CAMPAIGN", "ACTION", "COMMENT")),
        parsed("CORRECTED_Z", parse_numbers),
        texts(table, "CORRECTED_SPECTYPE"),
        parsed("QUALITY", parse_ids),
    )
    entries = {}
    for line, time, *cells in zip(table.index.tolist(), times, *columns, strict=True):
        try:
            if entry := entry_of(*cells):
                entries[line] = entry._replace(time=timestamp(time)) if time else entry
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return entries


def through_prospect(entries: list[Entry], scheme: Scheme) -> list[Label]:
    """Each label as it would come back from prospect's CSV, which holds less."""
    table = to_prospect(entry_frame(entries), scheme).rename(columns=str.upper)
    returned = read_entries(from_prospect(table, scheme), "", "", scheme)
    return [returned[row].label if row in returned else BLANK for row in range(len(entries))]
