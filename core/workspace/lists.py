"""Lists of targets, each a named queue in its own order, with the user's own columns."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd

from fiberscope.columns import KEY_TYPES
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.target_lists import TargetList, parse_targets, preferring
from fiberscope.sky import MATCH_RADIUS
from fiberscope.spectra import KEY
from fiberscope.workspace.workspace import Workspace

_MAX_NAME = 60  # bytes
_ENTRY = "LIST ENTRY"  # as it was listed: a TARGETID, or RA and DEC

_Stamp = tuple[int, int]  # of a file: it changes when that is replaced


class _Stored(NamedTuple):
    rows: pd.DataFrame
    missing: pd.DataFrame
    searched: bool


class Lists:
    """A workspace's lists."""

    def __init__(self, workspace: PathLike | Workspace) -> None:
        self._workspace = Workspace(workspace)
        self._folder = self._workspace.path / "lists"

    @staticmethod
    def map_name(name: str) -> str:
        """Among `Workspace.maps`, once the list is scanned and if it has enough spectra."""
        return f"list {name}"

    @staticmethod
    def fitted(name: str, room: int = 0) -> str:
        """The name that a list is kept under; with `room` left for so many more letters."""
        return name.strip().encode()[: _MAX_NAME - room].decode(errors="ignore") or "targets"

    def names(self) -> list[str]:
        return sorted(unquote(path.stem) for path in self._folder.glob("[!.]*.parquet"))

    def newest_first(self) -> list[str]:
        return sorted(self.names(), key=self._stamp, reverse=True)

    def rows(self, name: str) -> pd.DataFrame:
        """The `KEY` and the user's columns of each spectrum that was found, in the list's order."""
        return self._read(name).rows.copy(deep=False)

    def missing(self, name: str) -> pd.DataFrame:
        """ENTRY, as text, and the user's columns of what was not found."""
        return self._read(name).missing.copy(deep=False)

    def is_searched(self, name: str) -> bool:
        """Whether a scan has looked everywhere for what is `missing`."""
        return self._read(name).searched

    def columns(self) -> pd.DataFrame:
        """TARGETID and the lists' own columns, a row for each target. A later list comes first."""
        stamps = tuple((name, self._stamp(name)) for name in self.newest_first())
        return _columns(self._workspace.path, stamps).copy(deep=False)

    def joined(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`rows` with `columns` added by their TARGETID. A name that is taken gets LIST_."""
        own, taken = self.columns().set_index("TARGETID"), {name.upper() for name in rows.columns}
        own = own.rename(columns={n: f"LIST_{n.upper()}" for n in own if n.upper() in taken})
        return rows.join(own.drop(columns=rows.columns, errors="ignore"), on="TARGETID")

    def save(self, targets: TargetList, searched: bool = True) -> str:
        """Match a list with what is stored now, and keep it under its name, which is returned."""
        table, keys = targets.table, match(self._workspace, targets).set_index("ENTRY")[KEY]
        places = table["RA"].map("{:.6f}".format) + " " + table["DEC"].map("{:+.6f}".format)
        entries = table["TARGETID"].astype("str").fillna(places).rename(_ENTRY).to_frame()
        rows = entries.join(keys.astype({"TARGETID": "Int64", "SLOT": "Int64"}))
        return self._write(targets.name, rows.join(targets.columns), searched)

    def save_keys(self, name: str, keys: pd.DataFrame) -> str:
        """`save` for stored spectra, by their `KEY` columns."""
        return self._write(name, keys[KEY].assign(**{_ENTRY: ""}), searched=True)

    def _write(self, name: str, rows: pd.DataFrame, searched: bool) -> str:
        name = self.fitted(name)
        rows.attrs = {"searched": searched}
        with atomic(self._path(name)) as partial:
            rows.to_parquet(partial, index=False)
        return name

    def _path(self, name: str) -> Path:
        return self._folder / f"{quote(name, '').replace('.', '%2E')}.parquet"

    def _stamp(self, name: str) -> _Stamp:
        status = self._path(name).stat()
        return status.st_mtime_ns, status.st_ino

    def _read(self, name: str) -> _Stored:
        if name not in (names := self.names()):
            raise InputError(
                f"No list named {name[:80]!r}; there are: {', '.join(names) or 'none'}"
            )
        return _stored(self._path(name), self._stamp(name))


@lru_cache(maxsize=8)  # a page asks at every spectrum
def _stored(path: Path, stamp: _Stamp) -> _Stored:
    table = pd.read_parquet(path)
    searched, found = table.attrs.pop("searched", True), table["BATCH"].notna()
    rows = table[found].drop(columns=_ENTRY).astype(KEY_TYPES)
    missing = table[~found].drop(columns=[*KEY, "ENTRY"], errors="ignore")
    return _Stored(
        rows.drop_duplicates(KEY, ignore_index=True),
        missing.rename(columns={_ENTRY: "ENTRY"}).reset_index(drop=True),
        searched,
    )


@lru_cache(maxsize=4)
def _columns(folder: Path, stamps: tuple[tuple[str, _Stamp], ...]) -> pd.DataFrame:
    pieces: dict[str, list[pd.Series]] = {}
    for name, _ in stamps:
        rows = Lists(folder).rows(name).drop_duplicates("TARGETID").set_index("TARGETID")
        for heading, column in rows.drop(columns=KEY, errors="ignore").items():
            pieces.setdefault(str(heading).upper(), []).append(column.dropna())
    columns = {}
    for same in pieces.values():
        if len({piece.dtype.kind in "iuf" for piece in same}) > 1:
            same = [piece.astype("str") for piece in same]
        merged = pd.concat(same)
        columns[same[0].name] = merged[~merged.index.duplicated()]
    table = pd.DataFrame(columns).rename_axis("TARGETID").reset_index()
    return table.astype({"TARGETID": "int64"})


def match(workspace: Workspace, targets: TargetList) -> pd.DataFrame:
    """ENTRY and the `KEY` of the stored spectra that are listed, in the list's order.

    Of a target's observations, these are the ones that its entry names, and else those that count.
    """
    table, columns = targets.table, [*KEY, "RA", "DEC", "TILEID", "NIGHT", "EXPID"]
    found = [workspace.find(table["TARGETID"].dropna(), columns)]
    if len(placed := table[table["TARGETID"].isna()]):
        # Cells of 1° by 0.01°: those that the corners of each entry's box fall in.
        wide = MATCH_RADIUS / np.cos(np.radians(placed["DEC"])).clip(1e-3)
        cells = [
            (placed["RA"] + x * wide) % 360 // 1
            + 360 * np.floor(100 * (placed["DEC"] + y * MATCH_RADIUS))
            for x in (-1, 1)
            for y in (-1, 1)
        ]
        query = f"""SELECT {", ".join(f'"{name}"' for name in columns)} FROM stored
            WHERE floor(RA) + 360 * floor(100 * "DEC") IN (FROM cells)"""
        found.append(workspace.sql(query, columns=columns, cells=pd.concat(cells).to_frame("cell")))
    matches = targets.narrow(targets.match(pd.concat(found).drop_duplicates(KEY)))
    counted = pd.MultiIndex.from_frame(workspace.counted(parts=True).batches[KEY[:2]])
    counts = pd.Series(pd.MultiIndex.from_frame(matches[KEY[:2]]).isin(counted), matches.index)
    return preferring(matches, counts)[["ENTRY", *KEY]]


def find_targets(workspace: PathLike | Workspace, text: str) -> pd.DataFrame:
    """The `KEY` of the stored spectra for some typed TARGETIDs, or a position."""
    found = match(Workspace(workspace), parse_targets(text, "The search"))
    return found[KEY].drop_duplicates(ignore_index=True)
