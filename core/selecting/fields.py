"""All that a filter, a table or an axis may name, as one person may see it."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.columns import COLUMNS, FROM_LATENT_MAP, HIDDEN_COLUMNS, KEY_TYPES
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.labels.blinding import Blinding
from fiberscope.labels.store import LabelStore
from fiberscope.selecting import label_columns
from fiberscope.selecting.selections import Selections
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists

_LATENT_MAP = {"LATENT_X": "UMAP_X", "LATENT_Y": "UMAP_Y", "CLUSTER": "CLUSTER"}


class Kind(Enum):
    """What a field holds, in the words of an error message."""

    NUMBER = "a number"
    WHOLE = "a whole number"
    ID = "a TARGETID"
    TEXT = "text"
    FLAG = "true or false"
    WORDS = "a list of names"
    LIST = "a list"


class Field(NamedTuple):
    """One name.

    Attributes:
        label: For an axis or a heading.
        read: Gives its values for a frame with the `KEY` columns; None for a stored column.
        hidden: Whether it is withheld where a campaign hides the score.
        choices: All the values that it can have, if they are known.
    """

    name: str
    kind: Kind
    label: str
    read: Callable[[pd.DataFrame], pd.Series] | None = None
    hidden: bool = False
    choices: tuple[str, ...] = ()


class Fields:
    """Stored columns, the latent map's, labels, kept selections and the columns of lists.

    Each source is read once, when first needed, so make another to see later changes.

    Args:
        workspace: What was scanned.
        store: Its labels, if they are open already.
        seen_by: The person asking. None is whoever holds the files, from whom nothing is kept.
        scheme: The one that `label` and `labelled` speak of.
    """

    def __init__(
        self,
        workspace: PathLike | Workspace,
        *,
        store: LabelStore | None = None,
        seen_by: str | None = None,
        scheme: str | None = None,
    ) -> None:
        self.workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        self.seen_by, self._store, self._scheme = seen_by, store, scheme

    @cached_property
    def store(self) -> LabelStore:
        return self._store or LabelStore(self.workspace)

    @cached_property
    def blinding(self) -> Blinding:
        return Blinding() if self.seen_by is None else self.store.blinding(self.seen_by)

    def all(self) -> list[Field]:
        """Of those that share a name, the first."""
        first: dict[str, Field] = {}
        for field in self._each():
            first.setdefault(field.name.casefold(), field)
        return list(first.values())

    def find(self, name: str) -> Field | None:
        """The field of that name, in any letter case."""
        return next((f for f in self._each() if f.name.casefold() == name.casefold()), None)

    def __getitem__(self, name: str) -> Field:
        if field := self.find(name):
            return field
        raise InputError(f"No column named {name[:40]}")

    def values(self, fields: Sequence[Field], rows: pd.DataFrame) -> dict[str, pd.Series]:
        """By name, a value for each of `rows`; null where there is none, or it is hidden.

        `rows` needs the `KEY` columns. Stored columns that it lacks are looked up.
        """
        rows = rows.reset_index(drop=True)
        if lacking := [f.name for f in fields if not f.read and f.name not in rows]:
            stored = self.workspace.lookup(rows[KEY].drop_duplicates(), lacking)
            rows = rows.assign(**{name: aligned(stored, name, rows) for name in lacking})
        found = {f.name: f.read(rows) if f.read else rows[f.name] for f in fields}
        if self.blinding and (secret := [field for field in fields if field.hidden]):
            hidden = self.blinding.hidden(rows["TARGETID"])
            found |= {field.name: _nullable(found[field.name]).mask(hidden) for field in secret}
        return found

    def _each(self) -> Iterator[Field]:
        """The label store is opened only by a name that is not a stored column's."""
        yield from _STORED
        for column in FROM_LATENT_MAP:
            read = partial(self._from_latent_map, column.name)
            yield Field(column.name, _kind(column.type), column.label, read, column.hidden)
        yield from self._selections
        yield from self._labels
        yield from self.listed

    def _from_latent_map(self, name: str, rows: pd.DataFrame) -> pd.Series:
        """All observations of a quasar have the place of the one that is in the map."""
        if "quasars" not in self.workspace.maps():
            return pd.Series(np.nan, rows.index).convert_dtypes()
        return aligned(self._latent_map, _LATENT_MAP[name], rows)

    @cached_property
    def _latent_map(self) -> pd.DataFrame:
        places = self.workspace.map("quasars")[["TARGETID", *_LATENT_MAP.values()]]
        return places.drop_duplicates("TARGETID")

    @cached_property
    def _selections(self) -> list[Field]:
        def member(name: str, rows: pd.DataFrame) -> pd.Series:
            return aligned(kept.keys(name).assign(IN=True), "IN", rows, False)

        # Another's selection may have been made by the very scores that are hidden.
        kept = Selections(self.workspace)
        return [
            Field(
                f"@{each.name}",
                Kind.FLAG,
                each.name,
                partial(member, each.name),
                hidden=not each.is_by(self.seen_by),
            )
            for each in kept.all()
        ]

    @cached_property
    def _labels(self) -> list[Field]:
        kinds = {str: Kind.TEXT, bool: Kind.FLAG, tuple: Kind.WORDS, float: Kind.NUMBER}

        def read(column: label_columns.LabelColumn, rows: pd.DataFrame) -> pd.Series:
            return aligned(column.table(), "VALUE", rows, False if column.type is bool else None)

        return [
            Field(each.name, kinds[each.type], each.title, partial(read, each), False, each.choices)
            for each in label_columns.columns(self.store, self.seen_by, self._scheme)
        ]

    @cached_property
    def listed(self) -> list[Field]:
        """A list's COMMENT, say, is LIST_COMMENT, as a list's Z is LIST_Z."""
        table, fields = Lists(self.workspace).columns(), []
        taken = {*COLUMNS, *(field.name for field in self._labels)}
        for each in pa.Schema.from_pandas(table.drop(columns="TARGETID"), preserve_index=False):
            name = "LIST_" * (each.name.upper() in taken) + each.name
            hidden = name.upper().removeprefix("LIST_") in HIDDEN_COLUMNS  # from our own export
            read = partial(aligned, table, each.name)
            fields.append(Field(name, _kind(each.type), name, read, hidden))
        return fields


def aligned(table: pd.DataFrame, name: str, rows: pd.DataFrame, absent: object = None) -> pd.Series:
    """A column of `table` for each of `rows`, matched on those of the `KEY` columns that it has."""
    types = {key: kind for key, kind in KEY_TYPES.items() if key in table}
    near = np.flatnonzero(rows["TARGETID"].isin(table["TARGETID"]))  # few, and quick to find
    wanted = rows[list(types)].take(near).astype(types).assign(row=near)
    pairs = wanted.merge(table[list(types)].astype(types).assign(at=np.arange(len(table))))
    positions = np.full(len(rows), -1)
    positions[pairs["row"]] = pairs["at"]
    values = _nullable(table[name]).array.take(positions, allow_fill=True, fill_value=absent)
    return pd.Series(values)


def _nullable(column: pd.Series) -> pd.Series:
    """Able to hold a null, without becoming floats or objects."""
    kinds = {"i": "Int64", "u": "Int64", "b": "boolean"}
    return column.astype(kinds.get(column.dtype.kind, column.dtype))


def _kind(stored: pa.DataType) -> Kind:
    tests = {
        Kind.FLAG: pa.types.is_boolean,
        Kind.WHOLE: pa.types.is_integer,
        Kind.NUMBER: pa.types.is_floating,
        Kind.LIST: pa.types.is_nested,
    }
    return next((kind for kind, test in tests.items() if test(stored)), Kind.TEXT)


_STORED = [
    Field(
        name,
        Kind.ID if name == "TARGETID" else _kind(each.type),
        each.label,
        hidden=each.hidden,
        choices=each.choices,
    )
    for name, each in COLUMNS.items()
    if name not in _LATENT_MAP and each.type != pa.binary()
]
