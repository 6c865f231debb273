"""Writing tables of any length as CSV, Parquet, FITS or xlsx, with exact IDs and inert text."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io import fits
from fiberscope.io.outputs import check_output, sha256_of
from fiberscope.io.tables import FORMULA_START

MAX_SHEET_ROWS = 1_048_575
_FITS_NULL = np.iinfo("i8").min


def write_table(
    frames: pd.DataFrame | Iterable[pd.DataFrame],
    path: PathLike,
    provenance: dict[str, Any],
    extname: str = "FIBERSCOPE",
) -> int:
    """Write one frame, or a stream of at least one, in the format of `path`'s suffix.

    The provenance goes into the FITS header, the Parquet metadata, a second sheet or, as CSV has
    no place for it, `<path>.json`. `extname` names a FITS table. A column of fixed-size lists is a
    vector in FITS, and numbers between spaces in CSV and xlsx.

    Returns:
        The number of rows.
    """
    path = Path(path)
    suffix = ".fits" if fits.SUFFIX.search(path.name) else path.suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"{path}: end the name in one of {', '.join(_WRITERS)}")
    check_output(path)
    provenance = {
        "fiberscope": version("fiberscope"),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    } | provenance
    stream = iter([frames] if isinstance(frames, pd.DataFrame) else frames)
    first = next(stream)
    schema = pa.schema(
        (field.name, _plain(field.type))
        for field in pa.Schema.from_pandas(first, preserve_index=False)
    )
    count = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal count
        for frame in chain([first], stream):
            count += len(frame)
            yield pa.Table.from_pandas(frame, preserve_index=False).cast(schema, safe=False)

    with atomic(path) as draft:
        write = partial(_write_fits, extname=extname) if suffix == ".fits" else _WRITERS[suffix]
        write(tables(), schema, draft, provenance)
    if suffix == ".csv":
        with atomic(f"{path}.json") as draft:
            about = provenance | {"sha256": sha256_of(path)}
            draft.write_text(json.dumps(about, indent=1, default=str))
    return count


def _plain(kind: pa.DataType) -> pa.DataType:
    """One type each for text and whole numbers."""
    if pa.types.is_integer(kind):
        return pa.int64()
    keeps = pa.types.is_floating(kind) or pa.types.is_boolean(kind) or pa.types.is_timestamp(kind)
    return kind if keeps or pa.types.is_fixed_size_list(kind) else pa.string()


def _write_csv(tables: Iterable[pa.Table], schema: pa.Schema, path: Path, about: dict) -> None:
    with path.open("wb") as file:
        heading = io.StringIO()  # a list's own columns can be named anything
        names = _csv_column(pa.array(schema.names, pa.string())).to_pylist()
        csv.writer(heading, lineterminator="\n").writerow(names)
        file.write(heading.getvalue().encode())
        for table in tables:
            columns = [_csv_column(column) for column in table.columns]
            options = pyarrow.csv.WriteOptions(include_header=False)
            pyarrow.csv.write_csv(pa.table(columns, schema.names), file, options)


def _csv_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_fixed_size_list(column.type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), " ")
    if column.type == pa.string():
        return pc.replace_substring_regex(column, f"^({FORMULA_START})", r"'\1")
    return column


def _write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, path: Path, about: dict) -> None:
    described = schema.with_metadata({"fiberscope": json.dumps(about, default=str)})
    with pq.ParquetWriter(path, described, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)


def _write_fits(
    tables: Iterable[pa.Table], schema: pa.Schema, path: Path, about: dict, extname: str = ""
) -> None:
    # FITS needs each text column's width before the first row, so the rows wait on disk.
    spool = path.with_name(f"{path.name}.spool")
    try:
        _write_parquet(tables, schema, spool, {})
        rows = pq.ParquetFile(spool)
        names = _fits_names(schema.names)
        dtypes = {names[field.name]: _fits_dtype(rows, field) for field in schema}
        header: dict[str, Any] = {"ESCAPED": True} | {
            f"TNULL{number}": _FITS_NULL
            for number, field in enumerate(schema, 1)
            if field.type == pa.int64() and field.name != "TARGETID"
        }
        with fits.created(path) as hdus:
            hdus.create_table_hdu(dtype=list(dtypes.items()), extname=extname)
            hdus[-1].write_keys(header)
            for name, value in about.items():
                hdus[-1].write_history(_ascii(f"{name}: {value}"))
            for chunk in rows.iter_batches():
                array = np.empty(len(chunk), list(dtypes.items()))
                for name in names:
                    array[names[name]] = _fits_values(chunk[name])
                hdus[-1].append(array)
    finally:
        spool.unlink(missing_ok=True)


def _ascii(text: str) -> str:
    """FITS text is ASCII: anything else becomes a Python escape, which `read_table` undoes."""
    return text.encode("unicode_escape").decode()


def _fits_names(names: list[str]) -> dict[str, str]:
    """Each as it fits a header's card, and unlike the others in more than letter case."""
    found: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        short = name
        while len(_ascii(short).replace("'", "''")) > 64:
            short = short[:-1]
        taken = (escaped := _ascii(short.strip())).upper() in map(str.upper, found.values())
        found[name] = f"{escaped}_{number}" if taken else escaped
    return found


def _fits_values(column: pa.Array) -> np.ndarray:
    if column.type == pa.int64():
        column = column.fill_null(_FITS_NULL)
    elif column.type == pa.bool_():
        column = column.fill_null(False)
    elif pa.types.is_fixed_size_list(column.type):
        size = column.type.list_size
        values = column.fill_null([np.nan] * size).flatten()
        return values.to_numpy(zero_copy_only=False).reshape(-1, size)
    elif not pa.types.is_floating(column.type):
        coded = column.cast(pa.string()).fill_null("").dictionary_encode()
        words = np.array([_ascii(word) for word in coded.dictionary.to_pylist()], "S")
        return words[coded.indices.to_numpy()]
    return column.to_numpy(zero_copy_only=False)


def _fits_dtype(rows: pq.ParquetFile, field: pa.Field) -> np.dtype:
    sample = _fits_values(pa.nulls(1, field.type))
    if sample.dtype.kind != "S":
        return np.dtype((sample.dtype, sample.shape[1:]))
    chunks = rows.iter_batches(columns=[field.name])
    return np.result_type("S1", *{_fits_values(chunk[0]).dtype for chunk in chunks})


def _write_sheet(tables: Iterable[pa.Table], schema: pa.Schema, path: Path, about: dict) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell

    def cell(sheet: Any, value: Any) -> Any:
        if value is None or isinstance(value, bool | float):
            return value
        if isinstance(value, list):
            value = " ".join(f"{number:g}" for number in value)
        if isinstance(value, int) and abs(value) < 10**11:  # longer ones show as 3.96E+16
            return value
        text = Cell(sheet, row=1, column=1, value=ILLEGAL_CHARACTERS_RE.sub("", str(value)))
        text.data_type, text.number_format = "s", "@"  # never a formula, never a number
        return text

    held, count = [], 0
    for table in tables:
        held.append(table)
        if (count := count + len(table)) > MAX_SHEET_ROWS:
            raise InputError(f"a sheet holds {MAX_SHEET_ROWS:,} rows: use .parquet, .fits or .csv")
    book = Workbook(write_only=True)
    sheet, notes = book.create_sheet("fiberscope"), book.create_sheet("provenance")
    sheet.append([cell(sheet, name) for name in schema.names])
    for table in held:
        for row in table.to_pylist():
            sheet.append([cell(sheet, value) for value in row.values()])
    for name, value in about.items():
        notes.append([name, cell(notes, str(value))])
    book.save(path)


_WRITERS: dict[str, Callable[[Iterable[pa.Table], pa.Schema, Path, dict], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".fits": _write_fits,
    ".xlsx": _write_sheet,
}
