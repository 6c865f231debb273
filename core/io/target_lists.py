"""Lists of targets: TARGETIDs or positions, bare or in a table with the user's own columns."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.columns import COLUMNS
from fiberscope.errors import InputError
from fiberscope.io import fits, sdss, tables
from fiberscope.io.tables import as_text, describe, parse_ids, parse_numbers
from fiberscope.sky import pairs_within
from fiberscope.spectra import exact_ids

MAX_ENTRIES, MAX_COLUMNS = 100_000, 300
_RA = "RA", "TARGET_RA", "RA_DEG", "RA (DEG)", "RAJ2000", "RA_ICRS", "PLUG_RA"
_DEC = "DEC", "TARGET_DEC", "DEC_DEG", "DEC (DEG)", "DEJ2000", "DECJ2000", "DE_ICRS", "PLUG_DEC"
_NAMES_TARGETS = "TARGETID", "PLATE", *_RA
# What says where a target's file is, and which of its observations is meant.
_HINTS = {
    "TILEID": ("TILEID", "TILE"),
    "NIGHT": ("LASTNIGHT", "NIGHT"),
    "EXPID": ("EXPID",),
    "HEALPIX": ("HEALPIX", "HPXPIXEL", "UNIQPIX"),
}
_SIXTIES = r"([-+]?)(\d{1,2})[:hd° ] ?(\d{1,2})[:m'′ ] ?(\d{1,2}(?:\.\d*)?)[s\"″]?"
_NO_ENTRY = re.compile(r"(?i)^(#|```|sep=).*|\s#.*|np\.int64|[\[\]()]")
_DECIMAL = r"[-+]?\d{1,3}(?:\.\d*)?"
_POSITION = re.compile(
    rf"(?=.*[.:h+])(?P<RA>{_SIXTIES}|{_DECIMAL})(?:[\s,;]+|(?=[-+]))(?P<DEC>{_SIXTIES}|{_DECIMAL})"
)


class TargetList(NamedTuple):
    """A row for each entry, in the user's order.

    Attributes:
        table: TARGETID (Int64) or else RA and DEC; and TILEID, NIGHT, EXPID and HEALPIX if given.
        columns: The user's other columns. One that is named as ours are has LIST_ before it.
    """

    name: str
    table: pd.DataFrame
    columns: pd.DataFrame

    def match(self, targets: pd.DataFrame) -> pd.DataFrame:
        """The rows of `targets` (TARGETID, RA, DEC) that are listed, each with its ENTRY."""
        ids = self.table["TARGETID"]
        named = pd.DataFrame({"TARGETID": ids.dropna().astype("int64")})
        found = [named.reset_index(names="ENTRY").merge(targets)]
        if len(placed := self.table[ids.isna()]):
            places = [t[name].to_numpy("f8") for t in (placed, targets) for name in ("RA", "DEC")]
            entries, rows = pairs_within(*places)
            found.append(targets.iloc[rows].assign(ENTRY=placed.index[entries]))
        return pd.concat(found).sort_values("ENTRY", kind="stable", ignore_index=True)

    def narrow(self, matches: pd.DataFrame) -> pd.DataFrame:
        """Of an entry's matches, those of the tile, night and exposure it names, if any."""
        for name in matches.columns.intersection(self.table.columns).intersection(list(_HINTS)):
            same = matches[name].eq(matches["ENTRY"].map(self.table[name])).fillna(False)
            matches = preferring(matches, same)
        return matches


def preferring(matches: pd.DataFrame, better: pd.Series) -> pd.DataFrame:
    """Each ENTRY's better matches; or all, if it has no such."""
    return matches[better | ~better.groupby(matches["ENTRY"]).transform("any")]


def read_targets(source: Any, name: str | None = None) -> TargetList:
    """From a file, a pandas or astropy table, or some TARGETIDs. It is named after its file."""
    if isinstance(source, TargetList):
        return source
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source), name or Path(Path(source).name.removesuffix(".gz")).stem)
    source = source.to_pandas() if hasattr(source, "colnames") else source
    if not isinstance(source, pd.DataFrame):
        source = pd.DataFrame({"TARGETID": exact_ids(source if np.iterable(source) else [source])})
    source = tables.index_as_column(source)
    table = source.rename(columns=lambda heading: tables.column_name(str(heading)))
    if "TARGETID" in table:
        exact_ids(table["TARGETID"].dropna())
    table.attrs["headings"] = dict(zip(table, map(str, source), strict=True))
    return _from_table(table, name or "targets")


def parse_targets(text: str, source: str = "The list") -> TargetList:
    """Bare TARGETIDs with anything between them, or a position on each line."""
    entries: list[tuple[int, dict[str, str]]] = []
    for number, line in enumerate(text.replace("−", "-").splitlines(), 1):
        line = _NO_ENTRY.sub("", line.strip()).strip(' \t,;"')
        if not entries and re.match(r"[^\W\d]", line):  # a title, or a name for what follows it
            line = "".join(re.findall(r"-?\d{12,}.*", line))
        if position := _POSITION.fullmatch(line):
            entries.append((number, position.groupdict()))
        elif re.fullmatch(r"-?\d{1,3}([, ]\d{3}){3,}", line):
            entries.append((number, {"TARGETID": line}))
        else:
            words = re.findall(r"[^\s,;|\"']+", line)
            entries += [(number, {"TARGETID": word}) for word in words]
    table = pd.DataFrame([entry for _, entry in entries], columns=["TARGETID", "RA", "DEC"])
    table = table.astype("str").set_axis([number for number, _ in entries])
    table.attrs["source"] = source
    try:
        found = _from_table(table, "targets")
    except InputError as error:
        if table.index.is_unique or "whole number" not in str(error):
            raise
        raise InputError(
            f"{error}. If this is a table, its first line must name a column TARGETID"
        ) from error
    return found._replace(columns=found.columns[[]])


def _from_file(path: Path, name: str) -> TargetList:
    if not (fits.is_fits(path) or path.suffix.lower() in (".parquet", ".xlsx")):
        text = tables.read_text(path)
        headings = {
            tables.column_name(cell) for cells in tables.possible_headers(text) for cell in cells
        }
        if headings.isdisjoint(_NAMES_TARGETS):
            return parse_targets(text, str(path))._replace(name=name)
        if text.count("\n") > 2 * MAX_ENTRIES:
            raise InputError(f"{path}: a list may have {MAX_ENTRIES:,} entries")
    return _from_table(tables.read_table(path, [_NAMES_TARGETS]), name)


def _from_table(table: pd.DataFrame, name: str) -> TargetList:
    source = table.attrs.get("source", "The list")
    if len(table) > MAX_ENTRIES or table.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"{source}: a list may have {MAX_ENTRIES:,} entries and {MAX_COLUMNS} columns"
        )

    def first(*names: str) -> pd.Series | None:
        return next((table[name] for name in names if name in table), None)

    ids, fiber = pd.Series(pd.NA, table.index, "Int64"), first("FIBERID", "FIBER")
    ra, dec = first(*_RA), first(*_DEC)
    if "TARGETID" in table:
        ids = parse_ids(table["TARGETID"])
    elif {"PLATE", "MJD"} <= set(table) and fiber is not None:
        ids = sdss.targetid(*map(parse_ids, (table["PLATE"], table["MJD"], fiber)))
    elif ra is None or dec is None:
        raise InputError(f"{source}: needs TARGETID; RA and DEC; or PLATE, MJD and FIBERID")
    found = pd.DataFrame({"TARGETID": ids.array, "RA": np.nan, "DEC": np.nan})
    if ra is not None and dec is not None:
        with suppress(*[InputError] * bool(ids.notna().all())):  # beside IDs, they are only hints
            found["RA"], found["DEC"] = _degrees(ra, 15, 0, 360), _degrees(dec, 1, -90, 90)
    for hint, names in _HINTS.items():
        with suppress(InputError):
            if (column := first(*names)) is not None:
                found[hint] = parse_ids(column).array
    usable = found["TARGETID"].notna() | found[["RA", "DEC"]].notna().all(axis=1)
    if not usable.any():
        raise InputError(f"{source}: lists no TARGETID and no position")
    if (nameless := ~usable.to_numpy()).any():
        raise InputError(f"{source}, line {table.index[nameless][0]}: no TARGETID and no position")
    headings = table.attrs.get("headings", {})
    own = {headings.get(key, key): table[key] for key in table if key != "TARGETID"}
    return TargetList(name, found, own_columns(own, found.index))


def own_columns(columns: dict[str, pd.Series], index: pd.Index) -> pd.DataFrame:
    """Text that is all numbers becomes numbers, and no name hides one of ours."""
    return pd.DataFrame(
        {
            f"LIST_{name.upper()}" if name.upper() in COLUMNS else name: _typed(column).array
            for name, column in columns.items()
        },
        index,
    )


def _typed(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iub":
        return column.convert_dtypes()
    if column.dtype.kind == "f":
        return column
    text = as_text(column)
    if text.notna().any() and text.dropna().str.lower().isin(["true", "false"]).all():
        return (text.str.lower() == "true").astype("boolean").mask(text.isna())
    if text.notna().any() and not text.str.fullmatch(r"0\d+").any():  # 007 is a name
        if text.dropna().str.fullmatch(r"[-+]?\d{1,18}").all():
            whole = [None if pd.isna(cell) else int(cell) for cell in text]
            return pd.Series(whole, dtype="Int64")
        with suppress(InputError):
            if not text.str.fullmatch(r"-?\d{19,}").any():
                return parse_numbers(column, large=True)
    return column.astype("str").mask(column == "")


def _degrees(column: pd.Series, per_unit: int, low: float, high: float) -> np.ndarray:
    """Decimal degrees, or sexagesimal units of `per_unit` degrees."""
    parts = as_text(column).str.extract(f"^{_SIXTIES}$")
    sixties = parts[1].notna().to_numpy()
    values = parse_numbers(column.mask(sixties)).to_numpy("f8", copy=True)
    size = parts[[1, 2, 3]].astype(float).to_numpy() @ [1, 1 / 60, 1 / 3600]
    values[sixties] = (per_unit * np.where(parts[0] == "-", -size, size))[sixties]
    if (outside := (values < low) | (values > high)).any():
        raise InputError(f"{describe(column, outside)} is not from {low} to {high} degrees")
    return values
