"""SQL over result files, with DuckDB."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

from fiberscope.columns import STORED_SCHEMA
from fiberscope.errors import InputError
from fiberscope.migrations.workspace import UPGRADED_COLUMNS


def run_sql(
    paths: Sequence[Path], query: str, params: Any, frames: Mapping[str, pd.DataFrame]
) -> pa.Table:
    """Run `query` over the files' rows, and over `frames` by their names.

    The view `stored` has every row, and `spectra` those that passed the cuts.
    """
    with _database().cursor() as cursor:
        if paths:
            files = ", ".join(map(_literal, paths))
            source = f"read_parquet([{files}], hive_partitioning = false, schema = {_schema()})"
            upgraded = ", ".join(f"{sql} AS {name}" for name, sql in UPGRADED_COLUMNS.items())
            cursor.execute(
                f"CREATE TEMP VIEW stored AS FROM {source} SELECT * REPLACE ({upgraded})"
            )
        else:
            cursor.register("stored", STORED_SCHEMA.empty_table())
        cursor.execute("CREATE TEMP VIEW spectra AS FROM stored WHERE CUT IS NOT TRUE")
        for name, frame in frames.items():
            cursor.register(name, pa.Table.from_pandas(frame, preserve_index=False))
        return cursor.sql(query, params=params or None).to_arrow_table()


def sql_columns(columns: Sequence[str] | None, prefix: str = "") -> str:
    """Stored columns as a list to select; all of them for None."""
    if unknown := set(columns or []) - set(STORED_SCHEMA.names):
        raise InputError(f"No column named {min(unknown)}")
    return ", ".join(f'{prefix}"{name}"' for name in columns or STORED_SCHEMA.names)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    # A result file is replaced in place, so DuckDB may not keep its bytes from query to query.
    settings: dict[str, Any] = {
        "enable_external_file_cache": False,
        "autoinstall_known_extensions": False,
        "temp_directory": tempfile.gettempdir(),
    }
    return duckdb.connect(config=settings)


@cache
def _schema() -> str:
    """Today's columns, so that a file stored before one was added reads it as null."""
    with _database().cursor() as cursor:
        types = cursor.from_arrow(STORED_SCHEMA.empty_table()).types
    fields = (
        f"'{name}': {{name: '{name}', type: '{kind}', default_value: NULL}}"
        for name, kind in zip(STORED_SCHEMA.names, types, strict=True)
    )
    return f"MAP {{{', '.join(fields)}}}"


def _literal(path: Path) -> str:
    """A path as text that DuckDB will not take for a pattern."""
    return "'" + re.sub(r"([*?\[])", r"[\1]", str(path)).replace("'", "''") + "'"
