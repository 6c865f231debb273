"""Spectra and labels as tables, in which form many are counted at once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.columns import KEY_TYPES
from fiberscope.labels.label import Entry
from fiberscope.spectra import KEY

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


def packed(table: pd.DataFrame) -> bytes:
    """As Parquet, which is read fifty times faster than a database's rows."""
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pandas(table, preserve_index=False), sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def unpacked(content: bytes, types: Mapping[str, str]) -> pd.DataFrame:
    """The reverse of `packed`."""
    table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    return table.to_pandas(use_threads=False).astype(types)


def numbered(keys: pd.DataFrame) -> np.ndarray:
    """A number for each row's spectrum, counted from 0 as they first appear: (N,) int."""
    numbers, targets = pd.factorize(keys["TARGETID"].to_numpy())
    # Seldom has a target several spectra, and comparing is much quicker than grouping.
    if len(targets) < len(keys):
        one_row = np.empty(len(targets), int)
        one_row[numbers] = np.arange(len(keys))
        columns = (keys[name].array for name in KEY if name != "TARGETID")
        if not all((column == column.take(one_row[numbers])).all() for column in columns):
            return keys.groupby(KEY, sort=False).ngroup().to_numpy()
    return numbers


def rows_in(table: pd.DataFrame, keys: pd.DataFrame) -> np.ndarray:
    """Where each of `keys` is in a table of distinct spectra, or -1: (N,) int."""
    numbers = numbered(pd.concat([table[KEY], keys[KEY]]))[len(table) :]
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
