"""Selections kept under a name: fixed sets of spectra, which a filter names as `@name`."""

import json
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.columns import KEY_TYPES
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.labels.campaign import same_person
from fiberscope.labels.label import clean_name
from fiberscope.spectra import KEY, exact_ids
from fiberscope.workspace import Workspace

_MAX_FILE_NAME = 200


class Selection(NamedTuple):
    """`by` is empty if it was kept from a command or Python; `note` says how it was chosen."""

    name: str
    spectra: int
    by: str
    note: str

    def is_by(self, person: str | None) -> bool:
        """None, who holds the files, counts as everyone."""
        return person is None or bool(person and same_person(self.by, person))


class Selections:
    """A workspace's kept selections. Names are the same in any letter case."""

    def __init__(self, workspace: PathLike | Workspace) -> None:
        self._folder = Workspace(workspace).path / "selections"

    def all(self) -> list[Selection]:
        return [_about(path) for path in sorted(self._folder.glob("[!.]*.parquet"))]

    def keys(self, name: str) -> pd.DataFrame:
        """The `KEY` columns of its spectra."""
        return pq.ParquetFile(self._existing(name)).read().to_pandas()

    def save(
        self,
        name: str,
        rows: pd.DataFrame,
        *,
        by: str | None = None,
        note: str = "",
        replace: bool = False,
    ) -> Selection:
        """Keep the observations that `rows` name by `KEY`. Only its maker may `replace` one."""
        path = self._path(name)
        if path.exists() and not (replace and _about(path).is_by(by)):
            raise InputError(f"There is a selection {_about(path).name}: choose another name")
        if rows.empty:
            raise InputError("No spectrum is selected, so nothing was kept")
        keys = rows[KEY].assign(TARGETID=exact_ids(rows["TARGETID"])).astype(KEY_TYPES)
        table = pa.Table.from_pandas(keys.drop_duplicates(), preserve_index=False)
        selection = Selection(_clean(name), len(table), by or "", note)
        about = {"fiberscope": json.dumps(selection._asdict())}
        with atomic(path) as partial:
            pq.write_table(table.replace_schema_metadata(about), partial, compression="zstd")
        return selection

    def delete(self, name: str, *, by: str | None = None) -> None:
        path = self._existing(name)
        if not (selection := _about(path)).is_by(by):
            raise InputError(f"Only whoever kept {selection.name} may delete it")
        path.unlink()

    def _existing(self, name: str) -> Path:
        if not (path := self._path(name)).exists():
            names = ", ".join(each.name for each in self.all()) or "none"
            raise InputError(f"No selection is named {_clean(name)}; there are: {names}")
        return path

    def _path(self, name: str) -> Path:
        stem = quote(_clean(name).casefold(), "").replace(".", "%2E")
        if len(stem) > _MAX_FILE_NAME:
            raise InputError("The selection's name is too long: choose a shorter one")
        return self._folder / f"{stem}.parquet"


def _clean(name: str) -> str:
    return clean_name(name.replace("`", "").strip().lstrip("@"), "selection's name")


def _about(path: Path) -> Selection:
    try:
        return Selection(**json.loads(pq.read_metadata(path).metadata[b"fiberscope"]))
    except (pa.ArrowInvalid, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a selection: move it away") from error
