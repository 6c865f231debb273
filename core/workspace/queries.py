"""SQL over Parquet files, with DuckDB."""

import re
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fiberscope.columns import STORED_SCHEMA
from fiberscope.errors import InputError
from fiberscope.migrations.workspace import UPGRADED_COLUMNS

NAMES = tuple(STORED_SCHEMA.names)
FLAGGED = "CANDIDATE OR FOF_CANDIDATE"


def run_sql(
    paths: Sequence[Path], query: str, params: Any, frames: Mapping[str, pd.DataFrame]
) -> pa.Table:
    """`run_over` all the rows and columns of some result files."""
    return run_over(
        f"SELECT {sql_columns(None)} FROM ({from_results(paths)})", query, params, frames
    )


def run_over(source: str, query: str, params: Any, frames: Mapping[str, pd.DataFrame]) -> pa.Table:
    """Run `query` over the rows of the query `source`, and over `frames` by their names.

    The view `stored` has every row, and `spectra` those that passed the cuts.
    """
    with database().cursor() as cursor:
        for view, passing in {"stored": "true", "spectra": "CUT IS NOT TRUE"}.items():
            if view in query.lower():  # to make one takes a quarter of a small query's time
                cursor.execute(f"CREATE TEMP VIEW {view} AS FROM ({source}) WHERE {passing}")
        for name, frame in frames.items():
            cursor.register(name, pa.Table.from_pandas(frame, preserve_index=False))
        return cursor.sql(query, params=params or None).to_arrow_table()


def from_results(
    paths: Sequence[Path],
    columns: Sequence[str] = NAMES,
    numbers: Iterable[int] | None = None,
    *,
    flagged: bool = False,
) -> str:
    """A query for result files' `columns`, and for BATCH_NUMBER: each file's of `numbers`.

    A column that a file was stored without is null, and one of an earlier format is upgraded.
    """
    types = _types()
    if not paths:
        nulls = ", ".join(f'NULL::{types[name]} AS "{name}"' for name in columns)
        return f"SELECT {nulls}, 0 AS BATCH_NUMBER WHERE false"
    chosen = ", ".join(f'{UPGRADED_COLUMNS.get(n, sql_columns([n]))} AS "{n}"' for n in columns)
    where = FLAGGED if flagged else "true"
    schema = ", ".join(
        f"'{name}': {{name: '{name}', type: '{types[name]}', default_value: NULL}}"
        for name in named_in(f"{chosen} {where}")
    )
    number = "file_index::INT" if numbers is None else pick(numbers, "file_index::INT")
    files = read_parquet(paths, f", schema = MAP {{{schema}}}")
    return f"SELECT {chosen}, {number} AS BATCH_NUMBER FROM {files} WHERE {where}"


def read_parquet(paths: Iterable[Path], options: str = "") -> str:
    """The SQL that reads files, whose names DuckDB must not take for patterns or partitions."""
    files = ", ".join(literal(re.sub(r"([*?\[])", r"[\1]", str(path))) for path in paths)
    return f"read_parquet([{files}], hive_partitioning = false{options})"


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def pick(numbers: Iterable[int], position: str) -> str:
    """SQL for the one of `numbers` at a position from 0. As text, a long list parses quickly."""
    return f"('[{','.join(map(str, numbers))}]'::INT[])[{position} + 1]"


def named_in(sql: str) -> Sequence[str]:
    """The stored columns that some SQL could read."""
    words = set(re.findall(r"\w+|\*", sql.upper()))
    if words & {"*", "COLUMNS", "SPECTRA", "STORED"}:
        return NAMES
    return [name for name in NAMES if name in words]


def sql_columns(columns: Collection[str] | None, prefix: str = "") -> str:
    """Stored columns as a list to select; all of them for None."""
    if unknown := set(columns or []).difference(NAMES):
        raise InputError(f"No column named {min(unknown)[:40]}")
    return ", ".join(f'{prefix}"{name}"' for name in columns or NAMES)


@cache
def database() -> Any:
    """The process's one DuckDB connection, of which each query takes a cursor."""
    import duckdb  # not before, as many commands run no query

    # A result file is replaced in place, so DuckDB may not keep its bytes from query to query.
    settings: dict[str, Any] = {
        "enable_external_file_cache": False,
        "autoinstall_known_extensions": False,
        "temp_directory": tempfile.gettempdir(),
    }
    return duckdb.connect(config=settings)


@cache
def _types() -> dict[str, str]:
    with database().cursor() as cursor:
        types = cursor.from_arrow(STORED_SCHEMA.empty_table()).types
    return dict(zip(NAMES, map(str, types), strict=True))
