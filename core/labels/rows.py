"""Reading what the rows of a table of labels say."""

from typing import Any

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
    cells = values_of(table[name]) if name in table else [None] * len(table)
    # A class such as 3 comes as a float from a column with gaps.
    cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells]
    return ["" if cell is None else str(cell) for cell in cells]


def read_entries(
    table: pd.DataFrame, path: PathLike, inspector: str, scheme: Scheme
) -> dict[int, Entry]:
    """By line, the rows that say something. Their observations are yet to be found."""

    def parsed(name: str, parse: Any) -> list[Any]:
        return values_of(parse(table[name])) if name in table else [None] * len(table)

    times = parse_times(table["TIME"]) if "TIME" in table else [None] * len(table)
    labels = map(
        Label,
        texts(table, "LABEL"),
        [(tags,) for tags in texts(table, "TAGS")],
        texts(table, "COMMENT"),
        parsed("CORRECTED_Z", parse_numbers),
        texts(table, "CORRECTED_SPECTYPE"),
        parsed("QUALITY", parse_ids),
    )
    about = *(texts(table, name) for name in ("INSPECTOR", "CAMPAIGN", "ACTION")), times
    entries = {}
    for line, label, name, campaign, action, time in zip(table.index, labels, *about, strict=True):
        try:
            if (label := scheme.checked(label)) != BLANK:
                entries[line] = Entry(
                    _UNMATCHED,
                    label,
                    clean_name(name or inspector, "inspector's name"),
                    campaign and clean_name(campaign, "campaign's name"),
                    action.lower() if action.lower() in _ACTIONS else "label",
                    timestamp(time) if time else "",
                    imported=True,
                    scheme=scheme.name,
                )
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return entries


def through_prospect(entries: list[Entry], scheme: Scheme) -> list[Label]:
    """Each label as it would come back from prospect's CSV, which holds less."""
    table = to_prospect(entry_frame(entries), scheme).rename(columns=str.upper)
    returned = read_entries(from_prospect(table, scheme), "", "", scheme)
    return [returned[row].label if row in returned else BLANK for row in range(len(entries))]
