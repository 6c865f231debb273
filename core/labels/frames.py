"""Spectra and labels as tables, in which form many are counted at once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.columns import KEY_TYPES
from fiberscope.labels.label import Entry
from fiberscope.spectra import KEY, Observation

LABEL_COLUMNS = {
    "LABEL": "string",
    "TAGS": "string",
    "COMMENT": "string",
    "INSPECTOR": "string",
    "TIME": "string",
    "CORRECTED_Z": "Float64",
    "CORRECTED_SPECTYPE": "string",
    "QUALITY": "Int64",
    "CAMPAIGN": "string",
    "ACTION": "string",
    "SCHEME": "string",
}
LABEL_TYPES = KEY_TYPES | LABEL_COLUMNS
SAMPLE_TYPES = KEY_TYPES | {"STRATUM": "str"}
_TARGET_FIRST = "TARGETID", "SLOT", "BATCH", "PRODUCTION"  # which often tells all rows apart


def typed_frame(rows: Sequence[Sequence[Any]], types: Mapping[str, str]) -> pd.DataFrame:
    """Rows as a table with these columns. No number passes through a float."""
    columns = zip(*rows, strict=True) if rows else [()] * len(types)
    pairs = zip(types.items(), columns, strict=True)
    return pd.DataFrame({name: pd.array(list(cells), kind) for (name, kind), cells in pairs})


def entry_frame(entries: Iterable[Entry]) -> pd.DataFrame:
    """Entries as a table with the `KEY` columns and `LABEL_COLUMNS`."""
    rows = [
        (
            *entry.observation,
            entry.label.verdict,
            ";".join(entry.label.tags),
            entry.label.comment,
            entry.inspector,
            entry.time,
            entry.label.z,
            entry.label.spectype,
            entry.label.quality,
            entry.campaign,
            entry.action,
            None if entry.action == "bulk" else entry.scheme,
        )
        for entry in entries
    ]
    return typed_frame(rows, LABEL_TYPES)


def sample_frame(strata: Mapping[Observation, str]) -> pd.DataFrame:
    """The `KEY` columns and STRATUM."""
    return typed_frame([(*key, stratum) for key, stratum in strata.items()], SAMPLE_TYPES)


def packed(table: pd.DataFrame) -> bytes:
    """As Parquet, which is read many times faster than a database's rows."""
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pandas(table, preserve_index=False), sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def unpacked(content: bytes, types: Mapping[str, str]) -> pd.DataFrame:
    """The reverse of `packed`."""
    table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    return table.to_pandas(use_threads=False).astype(types)


def numbered(*columns: Any) -> np.ndarray:
    """A number for each distinct row of some columns, from 0 as they first appear: (N,) int.

    It is `groupby(sort=False).ngroup()` without the milliseconds that a live tally would feel.
    """
    numbers = np.zeros(len(columns[0]), int)
    for column in columns:
        codes, values = pd.factorize(column)
        if len(values) == len(codes):
            return codes
        numbers = pd.factorize(numbers * (len(values) + 1) + codes + 1)[0]
    return numbers


def first_rows(numbers: np.ndarray) -> np.ndarray:
    """Where each number of `numbered` first appears."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


def spectrum_numbers(table: pd.DataFrame) -> np.ndarray:
    """`numbered` for the `KEY` columns."""
    return numbered(*(table[name].array for name in _TARGET_FIRST))


def rows_in(table: pd.DataFrame, keys: pd.DataFrame) -> np.ndarray:
    """Where each of `keys` is in a table of distinct spectra, or -1: (N,) int."""
    if all(table[name].array.equals(keys[name].array) for name in _TARGET_FIRST):
        return np.arange(len(keys))
    both = (pd.concat([table[name], keys[name]]).array for name in _TARGET_FIRST)
    numbers = numbered(*both)[len(table) :]
    return np.where(numbers < len(table), numbers, -1)


def people(labels: pd.DataFrame) -> np.ndarray:
    """Each label's inspector, in the one letter case in which names are compared: (N,) str."""
    codes, names = pd.factorize(labels["INSPECTOR"])
    return np.array([name.casefold() for name in names], object)[codes]


def tags_of(labels: pd.DataFrame) -> pd.DataFrame:
    """The `KEY` columns and TAG, a row for each tag of a spectrum, as it was first spelled."""
    tagged = labels.loc[labels["TAGS"] != "", [*KEY, "TAGS"]]
    codes, texts = pd.factorize(tagged.pop("TAGS"))
    spelled: dict[str, str] = {}
    split = [[spelled.setdefault(tag.casefold(), tag) for tag in text.split(";")] for text in texts]
    tags = pd.Series(split, dtype=object).to_numpy()[codes]
    return tagged.assign(TAG=tags).explode("TAG").drop_duplicates()
