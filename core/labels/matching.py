"""Finding the observations that the rows of a user's table mean."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from dateutil.parser import parse

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io.tables import Required, describe, parse_ids, read_table
from fiberscope.labels.label import observations_of
from fiberscope.spectra import KEY, Observation
from fiberscope.workspace import Workspace
from fiberscope.workspace.counting import count_once

MAX_FILE_BYTES = 500 * 2**20
MAX_ROWS = 1_000_000

_NUMBERS = ["TILEID", "NIGHT", "EXPID", "FIBER", "SLOT"]


class Matches(NamedTuple):
    """By line: the one observation that a row means, or why there is none.

    `counted` are the lines that fitted several batches of a tile, and got the one that counts.
    """

    found: dict[int, Observation]
    refused: dict[int, str]
    counted: list[int]


def read_rows(path: PathLike, required: Required = ()) -> pd.DataFrame:
    """A table with TARGETID and the required columns, within the limits."""
    if Path(path).is_file() and (size := Path(path).stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path}: {size >> 20:,} MB; the limit is {MAX_FILE_BYTES >> 20} MB")
    table = read_table(path, ["TARGETID", *required])
    table.columns = table.columns.str.replace(r"[ -]", "_", regex=True)  # as in "Corrected z"
    if table.columns.has_duplicates:
        raise InputError(
            f"{path}: the column {table.columns[table.columns.duplicated()][0]} appears twice"
        )
    if len(table) > MAX_ROWS:
        raise InputError(f"{path}: {len(table):,} rows; the limit is {MAX_ROWS:,}")
    return table


def values_of(column: pd.Series) -> list[Any]:
    """A column as Python's own values, None where null."""
    return column.to_numpy(object, na_value=None).tolist()


def parse_times(column: pd.Series) -> list[datetime | None]:
    """Dates or times in any spelling that has one meaning; UTC unless they say otherwise.

    02/03/2025 is read only if another row, such as 14/03/2025, shows which comes first.
    """
    texts = column.astype(str).fillna("")
    numbers = texts.str.extract(r"^(\d\d?)[./-](\d\d?)[./-]\d").astype(float)
    day_first, month_first = (numbers > 12).any()
    orders = (False, True) if day_first == month_first else (day_first, day_first)
    times: dict[str, datetime | None] = {"": None}
    for text in texts[texts != ""].unique():
        if (time := _parse_time(text, orders)) is None:
            where = describe(column, texts == text)
            raise InputError(f"{where} is not clearly one date: write it as 2025-06-30")
        times[text] = time if time.tzinfo else time.replace(tzinfo=UTC)
    return [times[text] for text in texts.tolist()]


def _parse_time(text: str, orders: tuple[bool, bool]) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    with suppress(ValueError, OverflowError):
        # Two different defaults also show up a spelling that leaves part of the date out.
        one, other = (
            parse(text, default=datetime(2000 + n, n, n), dayfirst=order and not text[:4].isdigit())
            for n, order in enumerate(orders, 1)
        )
        return one if one == other else None
    return None


def match(
    workspace: Workspace,
    table: pd.DataFrame,
    expected: Callable[[int, Observation], bool] | None = None,
) -> Matches:
    """Match by TARGETID, and by whichever other identifying columns a row fills in.

    Of several observations, a row gets the one `expected` on its line, else the one that counts.
    """

    @cache
    def counting(each_night: bool) -> set[tuple[str, str]]:
        batches = count_once(workspace.batches(), each_night=each_night).batches
        return set(zip(batches["PRODUCTION"], batches["BATCH"], strict=True))

    targetids = parse_ids(table["TARGETID"])
    given = _identifiers(table)
    known = workspace.find(targetids.dropna().unique().tolist(), columns=[*KEY, *_NUMBERS[:-1]])
    options = defaultdict(list)
    facts = zip(observations_of(known), *(values_of(known[name]) for name in given), strict=True)
    for observation, *values in facts:
        options[observation.targetid].append((observation, values))

    matches = Matches({}, {}, [])
    for line, targetid, *wanted in zip(
        table.index, values_of(targetids), *given.values(), strict=True
    ):
        fitting = [
            observation
            for observation, values in options.get(targetid, ())
            if all(want in (None, value) for want, value in zip(wanted, values, strict=True))
        ]
        if len(fitting) > 1 and expected:
            fitting = [key for key in fitting if expected(line, key)] or fitting
        for each_night in (False, True):  # the second serves a row that names an earlier night
            if len(fitting) > 1:
                fitting = [key for key in fitting if key[:2] in counting(each_night)] or fitting
                matches.counted.extend([line] * (len(fitting) == 1))
        if len(fitting) == 1:
            matches.found[line] = fitting[0]
        elif targetid is None:
            matches.refused[line] = "no TARGETID"
        elif fitting:
            batches = ", ".join(sorted({" ".join(o[:2]).strip() for o in fitting})[:4])
            matches.refused[line] = (
                f"TARGETID {targetid} could mean {len(fitting)} observations (in {batches}): "
                "add TILEID, NIGHT, EXPID, FIBER, BATCH or PRODUCTION"
            )
        elif targetid in options:
            asked = ", ".join(
                f"{n} {v}" for n, v in zip(given, wanted, strict=True) if v is not None
            )
            matches.refused[line] = f"TARGETID {targetid} is in the workspace, but not with {asked}"
        else:
            matches.refused[line] = f"TARGETID {targetid} is not in the workspace"
    return matches


def _identifiers(table: pd.DataFrame) -> dict[str, list[Any]]:
    """Each identifying column's values, None where a row leaves it open."""
    given: dict[str, list[Any]] = {}
    for name in (name for name in _NUMBERS if name in table):
        numbers = parse_ids(_nights(table[name]) if name == "NIGHT" else table[name])
        given[name] = values_of(numbers.mask(numbers < 0))  # prospect's "unknown" is -1
    if "BATCH" in table:
        given["BATCH"] = [str(name) if name else None for name in values_of(table["BATCH"])]
    if "PRODUCTION" in table:  # beside a batch's name, an empty one means files with no SPECPROD
        batches = given.get("BATCH", [None] * len(table))
        given["PRODUCTION"] = [
            str(name or "") if name or batch else None
            for name, batch in zip(values_of(table["PRODUCTION"]), batches, strict=True)
        ]
    return given


def _nights(column: pd.Series) -> pd.Series:
    """Nights that were typed as dates, as YYYYMMDD."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    nights = column.astype(str)
    dated = nights[nights.str.contains(r"\d[-/]\d+[-/]\d|\d\.\d\d?\.\d|[A-Za-z]{3}.*\d")]
    nights.loc[dated.index] = [f"{time:%Y%m%d}" for time in parse_times(dated)]
    return nights
