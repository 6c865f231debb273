"""Reading the tables that users hand us, however they saved or typed them."""

import codecs
import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.columns import to_frame
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import fits

Required = Sequence[str | tuple[str, ...]]

FORMULA_START = r"'*[=+\-@\t\r]"  # what a spreadsheet would run; exports put ' before it
_HEADER_SEARCH = 200  # lines
_LONG_ID = re.compile(r"\s*-?\d{9,}\s*")
_KNOWN = (
    "TARGETID TILEID FIBERID EXPID TARGET_RA TARGET_DEC Z_BEST Z_VI SPECTYPE_BEST CLASS_PERSON "
    "Z_DLA WAVE_MIN WAVE_MAX"
)
_SPELLINGS = {name.replace("_", ""): name for name in _KNOWN.split()}
_MISSING = ["", "nan", "n/a", "na", "null", "none", "-", "--"]
_NUMBERS = re.compile(r"(?:[-+\d.,;|\s]|(?<=[\d.])[eE])*+")
_RULE = re.compile(r"[-:=\s]*")
_UNIT = re.compile(
    rf"{_RULE.pattern}|[(\[].*[)\]]|.*\b(deg(rees?)?|[hd]:m:s|arcsec|mag|km/s|[nuµ]m|microns?|AA|Å"
    r"|ang(strom)?s?|[mun]?Jy|ergs?|counts)\b.*",
    re.IGNORECASE,
)


def read_table(
    path: PathLike, required: Required = (), *, optional: Iterable[str] | None = None
) -> pd.DataFrame:
    """Read a text table (any separator), a FITS or Parquet table, or an xlsx sheet.

    Args:
        path: The file.
        required: Columns that must be there, a tuple meaning any one of several. They also find
            the header, below any title.
        optional: If given, only these and the required columns are kept.

    Returns:
        Upper-case column names, indexed by line (or row) number. Text is stripped, "" if empty.
        A text file's cells all stay text: see `parse_ids` and `parse_numbers`. In `attrs`,
        "headings" has the names as they were written, "units" any row of units below them, and
        "name" a FITS table's EXTNAME.
    """
    path = Path(path)
    needs = [(need,) if isinstance(need, str) else need for need in required]
    keep = None if optional is None else [*(name for need in needs for name in need), *optional]
    try:
        if fits.is_fits(path):
            table = _read_fits(path, needs, keep)
        elif path.suffix.lower() == ".parquet":
            names = [n for n in pq.read_schema(path).names if keep is None or n.upper() in keep]
            table = index_as_column(to_frame(pq.read_pandas(path, names)))
            headings = {name.upper(): name for name in table}
            table = table.rename(columns=str.upper).set_axis(table.index + 1)
            table.attrs["headings"] = headings
        elif path.suffix.lower() == ".xlsx":
            table = _read_sheet(path, needs)
        else:
            table = _read_text(path, needs)
    except (OSError, csv.Error, pa.ArrowException, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({cause})") from error
    if missing := _missing(table.columns, needs):
        found = ", ".join(table.columns[:12]) or "none"
        raise InputError(f"{path}: no column {' or '.join(missing[0])} (found: {found})")
    if keep is not None:
        table = table[[name for name in table if name in keep]]
    for name in table.select_dtypes("str"):
        table[name] = table[name].fillna("")
    table.attrs["source"] = str(path)
    return table


def index_as_column(table: pd.DataFrame) -> pd.DataFrame:
    """With rows numbered from 0, and a named index, such as TARGETID, among the columns."""
    named = [name for name in table.index.names if name and name not in table]
    return table.reset_index(named).reset_index(drop=True)


def _missing(names: Iterable[str], needs: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    names = set(names)
    return [need for need in needs if names.isdisjoint(need)]


def _read_fits(path: Path, needs: list[tuple[str, ...]], keep: list[str] | None) -> pd.DataFrame:
    with fits.opened(path) as hdus:
        tables = [hdu for hdu in hdus if hdu.get_exttype() != "IMAGE_HDU"]
        if not tables:
            raise InputError(f"{path}: holds no table")
        hdu = min(tables, key=lambda t: len(_missing(map(str.upper, t.get_colnames()), needs)))
        columns, header = fits.read_columns(hdu, keep), hdu.read_header()
        headings = {name.upper(): name for name in hdu.get_colnames()}
    table = pd.DataFrame({name: column for name, column in columns.items() if column.ndim == 1})
    for number in range(1, header["TFIELDS"] + 1):
        name, null = header[f"TTYPE{number}"].strip().upper(), header.get(f"TNULL{number}")
        if name in table and null is not None:
            table[name] = table[name].astype("Int64").mask(table[name] == null)
    if header.get("ESCAPED"):
        for name in table.select_dtypes("str"):
            table[name] = table[name].str.encode("ascii").str.decode("unicode_escape").astype(str)
        written = {name: codecs.decode(headings[name], "unicode_escape") for name in table}
        table = table.rename(columns=lambda name: written[name].upper())
        headings = {name.upper(): name for name in written.values()}
    table.attrs["headings"] = headings
    table.attrs["name"] = str(header.get("EXTNAME", "")).strip().upper()
    return table.set_axis(table.index + 1)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: not UTF-8 text; save it as 'CSV UTF-8', or as .fits, .parquet or .xlsx"
        ) from error


def _read_text(path: Path, needs: list[tuple[str, ...]]) -> pd.DataFrame:
    text = read_text(path)
    readings = []
    for separator, number, line, cells in _first_lines(text):
        if any(names := _names(cells)):
            # A title or a comment can mention a column, so words and `#` lines come last.
            rank = len(_missing(names, needs)), line.startswith("#"), separator == " "
            readings.append((rank, number, -len(names), separator))
    if not readings:
        raise InputError(f"{path}: the file is empty")
    _, skipped, _, separator = min(readings)
    table = _assemble(path, list(_records(path, text, skipped, separator)), needs)
    for name in table:
        table[name] = table[name].str.replace(f"^'({FORMULA_START})", r"\1", regex=True)
    return table


def _first_lines(text: str) -> Iterator[tuple[str, int, str, list[str]]]:
    """Every reading of the lines that may be a header: separator, number, line and cells."""
    lines = list(enumerate(islice(io.StringIO(text, None), _HEADER_SEARCH)))
    lines = [pair for pair in lines if not _NUMBERS.fullmatch(pair[1])] or lines
    for separator in ",;\t| ":
        for number, line in lines:
            with suppress(csv.Error):  # a line too long to be one
                reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
                yield separator, number, line, next(reader)


def possible_headers(text: str) -> Iterator[list[str]]:
    """The cells, as written, of each line that `read_table` could take for the header."""
    return (cells for *_, cells in _first_lines(text))


def _records(
    path: Path, text: str, skipped: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    """(line number, cells) below the `skipped` lines. A stray quote may not swallow rows."""
    lines = io.StringIO(text + "\n\n").readlines()[skipped:]
    read = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    reader, start, width = read(lines), 0, 0

    def is_row(line: str) -> bool:
        cells = line.split(separator)
        return len(cells) >= width > 1 and any(_LONG_ID.fullmatch(cell) for cell in cells)

    try:
        for cells in reader:
            width = width or len(cells)
            if reader.line_num > start + 1:
                next(read(lines[start : reader.line_num], strict=True))
                if any(is_row(line) for cell in cells for line in cell.split("\n")[1:]):
                    raise csv.Error  # it is closed only by another stray quote
            yield skipped + start + 1, cells
            start = reader.line_num
    except csv.Error as error:
        raise InputError(
            f'{path}, line {skipped + start + 1}: a quote (") opens there and is not closed; '
            "close it or remove it"
        ) from error


def _read_sheet(path: Path, needs: list[tuple[str, ...]]) -> pd.DataFrame:
    from openpyxl import load_workbook

    def text(cell: Any) -> str:
        # A sheet keeps 15 digits of a number: written as a float, `parse_ids` will refuse it.
        rounded = isinstance(cell, int | float) and abs(cell) >= 1e15
        return f"{cell:.14E}" if rounded else "" if cell is None else str(cell)

    try:
        book = load_workbook(path, read_only=True, data_only=True)
    except KeyError as error:
        raise InputError(f"{path}: not an xlsx workbook") from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state too few rows
    tables = [
        [(line, [text(cell) for cell in cells]) for line, cells in enumerate(sheet.values, 1)]
        for sheet in book.worksheets
    ]
    book.close()
    headers = [
        (len(_missing(_names(cells), needs)), number, line)
        for number, rows in enumerate(tables)
        for line, cells in rows[:_HEADER_SEARCH]
    ]
    if not headers:
        raise InputError(f"{path}: the file is empty")
    _, number, line = min(headers)
    return _assemble(path, tables[number][line - 1 :], needs)


def _names(cells: list[str]) -> list[str]:
    if cells[:1] == ["#"] and len(cells) > 1:  # TOPCAT's ASCII format: "# TARGETID Z"
        cells = cells[1:]
    return [column_name(cell) for cell in cells]


def column_name(cell: str) -> str:
    """As `read_table` names the column that has this heading."""
    name = cell.lstrip("#").strip().upper()
    return _SPELLINGS.get(re.sub(r"[ _-]", "", name), name)


def _assemble(
    path: Path, rows: list[tuple[int, list[str]]], needs: list[tuple[str, ...]]
) -> pd.DataFrame:
    """A frame from (line number, cells), of which the first is the header."""
    header = rows[0][1]
    names = _names(header)
    if _missing(names, needs):
        return pd.DataFrame(columns=[name for name in names if name])
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path}: the column {min(twice)} appears twice")
    width, kept = len(names), {}
    for line, cells in rows[1:]:
        if cells and cells[0].startswith(("#", "```")) and _is_comment(cells, width):
            continue
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under {width} column names; "
                    "quote any value that holds the separator"
                )
            cells = (cells + [""] * width)[:width]
        if cells != header and "".join(cells).strip():
            kept[line] = cells
    above = _units_and_rule(dict(islice(kept.items(), 2)))
    units = [kept.pop(line) for line in above]
    table = pd.DataFrame(list(kept.values()), list(kept), names, dtype=str)
    cells_by_name = {name: table[name].str.strip().str.strip("\0") for name in names if name}
    table = pd.DataFrame(cells_by_name)
    table.attrs["headings"] = {column_name(cell): cell.strip("# ") for cell in header}
    table.attrs["units"] = {
        name: cell.strip(" ()[]")
        for cells in units[:1]
        for name, cell in zip(names, cells, strict=True)
        if not _RULE.fullmatch(cell)
    }
    return table


def _is_comment(cells: list[str], width: int) -> bool:
    """Whether a line that begins with # is no row, whose first cell may be any text."""
    if re.fullmatch(r"#(N/A|[A-Z/0]+[!?])", cells[0]):  # a spreadsheet's error
        return False
    if len(cells) == width:
        return not any(character.isdigit() for cell in cells[1:] for character in cell)
    return len(cells) > width or cells[0] == "#" or not any(map(_LONG_ID.fullmatch, cells[1:]))


def _units_and_rule(first: dict[int, list[str]]) -> list[int]:
    """Which of the first two rows are no data: units, or dashes below them, as VizieR writes."""
    rows = list(first.values())
    if not rows or any(re.fullmatch(r"[-+]?[\d.,]+", cell.strip()) for cell in rows[0]):
        return []
    if len(rows) == 2 and all(map(_RULE.fullmatch, rows[1])):
        return list(first)
    return list(first)[: all(_UNIT.fullmatch(cell.strip()) for cell in rows[0])]


def describe(column: pd.Series, bad: pd.Series) -> str:
    """The file, line, column and value of the first `bad` cell, to begin a message with."""
    first = np.flatnonzero(np.asarray(bad, bool))[0]
    source = column.attrs.get("source", "the table")
    return f"{source}, line {column.index[first]}: {column.name} {str(column.iloc[first])[:40]!r}"


def as_text(column: pd.Series) -> pd.Series:
    """Stripped text, null where the cell is empty or says so."""
    text = column.astype(str).fillna("").str.normalize("NFKC").str.strip().str.replace("−", "-")
    return text.mask(text.str.lower().isin(_MISSING))


def parse_ids(column: pd.Series) -> pd.Series:
    """Exact whole numbers (Int64), null where empty. An ID that was rounded is refused."""
    if pd.api.types.is_integer_dtype(column):
        return column.astype("Int64")
    text = as_text(column).str.lstrip("'+").str.replace(r'^="(.*)"$', r"\1", regex=True)
    grouped = text.str.fullmatch(r"-?\d{1,3}(([, ]\d{3})+|(\.\d{3}){2,})")
    text = text.mask(grouped, text.str.replace(r"[,. ]", "", regex=True))
    text = text.str.replace(r"^(-?\d{1,15})\.0{1,2}$", r"\1", regex=True)
    whole = text.str.fullmatch(r"-?\d{1,18}") | (
        text.str.fullmatch(r"\d{19}") & (text <= str(2**63 - 1))
    )
    whole |= text.str.fullmatch(r"-\d{19}") & (text <= f"-{2**63 - 1}")
    advice = "a spreadsheet keeps 15 digits, so import the column as text and save it again"
    if (bad := text.notna() & ~whole).any():
        if re.fullmatch(r"-?\d+([.,]\d*)?E\+?\d+|-?\d{16,}\.0*", text[bad].iloc[0], re.IGNORECASE):
            raise InputError(f"{describe(column, bad)} has been rounded: {advice}")
        raise InputError(f"{describe(column, bad)} is not a whole number")
    long = text.str.lstrip("-").str.len() > 16
    if text[long].nunique() > 2 and text[long].str.endswith("00").all():
        raise InputError(f"{describe(column, long)} and all its like end in 00: {advice}")
    ids = pa.array(text, from_pandas=True).cast(pa.int64())
    return pd.Series(pd.Int64Dtype().__from_arrow__(ids), column.index, name=column.name)


def parse_numbers(column: pd.Series, *, large: bool = False) -> pd.Series:
    """Finite floats, NaN where empty. The column as a whole says what a comma or a point means.

    Where nothing does, 1,234 has a decimal comma; or, if the numbers may be `large`, is refused.
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.astype("float64").replace([np.inf, -np.inf], np.nan)
    text = as_text(column)
    if text.str.contains("[, ]").any():
        text = _with_decimal_points(text, column, large)
    if (bad := text.notna() & ~text.str.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")).any():
        raise InputError(f"{describe(column, bad)} is not a number")
    return text.astype("float64")


def _with_decimal_points(text: pd.Series, column: pd.Series, large: bool) -> pd.Series:
    def without(mark: str, decimal: str) -> pd.Series:
        grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+({decimal}\d*)?")
        return text.mask(grouped, text.str.replace(mark, "", regex=True))

    text = without(" ", "[.,]")
    commas, ungrouped = text.str.contains(","), without(",", r"\.")
    if commas.any() and not ungrouped.str.contains(",").any():  # each could mark thousands
        if text[commas].str.contains(r"\.|,.*,").any():
            return ungrouped
        if large:
            raise InputError(
                f"{describe(column, commas)} could be either of two numbers: save it without "
                "separators of thousands, and with a decimal point"
            )
    if text.str.contains(r"\..*,").any():
        text = without(r"\.", ",")
    return text.str.replace(",", ".")
