"""Filtering spectra: the one call behind `--where`, the filter box and `fiberscope.select`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.columns import SPECTRA_COLUMNS
from fiberscope.files import PathLike
from fiberscope.selecting.fields import Field, Fields
from fiberscope.selecting.language import Filter
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace


class Where:
    """A filter, checked at once. False if there is no text, and then every spectrum passes.

    Args:
        workspace: What was scanned.
        text: As docs/filters.md describes it.
        **who: `store`, `seen_by` and `scheme`, as for `Fields`.

    Attributes:
        used: The fields that it reads.

    Raises:
        FilterError: The text has a mistake, and the message shows where.
    """

    def __init__(self, workspace: PathLike | Workspace, text: str | None, **who: Any) -> None:
        self.text, self.fields = (text or "").strip(), Fields(workspace, **who)
        self._filter = Filter(self.text, self.fields) if self.text else None
        self.used = list(self._filter.used.values()) if self._filter else []

    def __bool__(self) -> bool:
        return bool(self.text)

    def passing(self, rows: pd.DataFrame) -> np.ndarray:
        """(N,) whether each row passes. The `KEY` columns are enough; the rest is looked up."""
        if self._filter is None:
            return np.ones(len(rows), bool)
        return self._filter(self.fields.values(self.used, rows), len(rows))

    def keep(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those of `rows` that pass."""
        return rows[self.passing(rows)].reset_index(drop=True) if self else rows

    def chunks(
        self, batches: pd.DataFrame, columns: Sequence[str] = KEY, **query: Any
    ) -> Iterator[pd.DataFrame]:
        """`Workspace.chunks` of the rows that pass, with any columns that `fields` has."""
        shown = [self.fields[name] for name in columns]
        stored = list(dict.fromkeys([*KEY, *_stored(shown), *_stored(self.used)]))
        for rows in self.fields.workspace.chunks(batches, columns=stored, **query):
            yield pd.DataFrame(self.fields.values(shown, self.keep(rows)))

    def keys(self, batches: pd.DataFrame, **query: Any) -> pd.DataFrame:
        """The `KEY` columns of the spectra that pass."""
        return pd.concat(self.chunks(batches, **query), ignore_index=True)


def select(
    workspace: PathLike | Workspace,
    where: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    scheme: str | None = None,
    **which: Any,
) -> pd.DataFrame:
    """The counted spectra that pass a filter, such as `z > 2.5 and not labelled`.

    As this is no rate, CUT rows and batches of which a part was scanned are searched too.

    Args:
        workspace: What was scanned.
        where: The filter.
        columns: Any that a filter may name; the `KEY` columns always come. By default, those of
            `export spectra` and those that the filter names.
        scheme: The one that `label` and `labelled` speak of.
        **which: As for `Workspace.counted`.
    """
    chosen = Where(workspace, where, scheme=scheme)
    usual = [*SPECTRA_COLUMNS, *(field.name for field in chosen.used)]
    names = usual if columns is None else [*KEY, *columns]
    which.setdefault("parts", True)
    batches = chosen.fields.workspace.counted(**which).batches
    return pd.concat(chosen.chunks(batches, names, uncut=True), ignore_index=True)


def _stored(fields: Sequence[Field]) -> list[str]:
    return [field.name for field in fields if not field.read]
