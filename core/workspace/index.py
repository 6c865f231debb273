"""The index across the survey, so that a question need not open 14,000 result files.

A pack is a copy of the `INDEXED` columns of up to 256 batches, and a second, small file of their
flagged rows. It never changes, and names its members by their STAMP. A batch that was scanned
since is in no pack, and is read from its own file. So packs decide the speed, never the answer.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.files import atomic
from fiberscope.spectra import KEY
from fiberscope.workspace.queries import (
    FLAGGED,
    database,
    from_results,
    literal,
    pick,
    read_parquet,
    sql_columns,
)

# What Survey's clicks, samples, searches and maps of many batches ask for.
INDEXED = (
    *KEY, "INDEX", "CUT", "INSTRUMENT", "TILEID", "NIGHT", "EXPID", "SURVEY", "PROGRAM", "FIBER",
    "PETAL", "FIBER_X", "FIBER_Y", "RA", "DEC", "Z", "ZWARN", "SPECTYPE", "SNR", "SCORE",
    "NOVELTY", "CANDIDATE", "FOF_CANDIDATE", "KIND", "BAL_PROBABILITY",
)  # fmt: skip
FEW = 32  # batches: their own files are as quick to read
_FULL = 256  # batches in a pack


def is_indexed(batches: int, columns: Iterable[str]) -> bool:
    """Whether a question about so many batches is one for the index."""
    return batches >= FEW and set(columns).issubset(INDEXED)


class Pack(NamedTuple):
    """Its two files, and the STAMP of each MEMBER."""

    rows: Path
    flagged: Path
    stamps: tuple[str, ...]

    def select(self, members: Mapping[int, int], columns: Sequence[str], flagged: bool) -> str:
        """A query for the `columns` of some members, with the BATCH_NUMBER given for each."""
        every = range(len(self.stamps))
        number = pick((members.get(member, -1) for member in every), "MEMBER")
        file = read_parquet([self.flagged if flagged else self.rows])
        query = f"SELECT {sql_columns(columns)}, {number} AS BATCH_NUMBER FROM {file}"
        if len(members) == len(every):
            return query
        # The range lets whole row groups go unread.
        return f"{query} WHERE MEMBER BETWEEN {min(members)} AND {max(members)} AND {number} >= 0"


class Index:
    """A folder of packs, which any number of processes may read and update at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def locate(self, stamps: Sequence[str]) -> list[tuple[Pack, dict[int, int]]]:
        """Each pack and, by member, positions among `stamps`. None is given twice."""
        wanted = {stamp: position for position, stamp in enumerate(stamps)}
        return [
            (pack, {at: wanted.pop(one) for at, one in enumerate(pack.stamps) if one in wanted})
            for pack in self._packs()
        ]

    def worth_reading(
        self, stamps: Sequence[str], flagged: bool
    ) -> list[tuple[Pack, dict[int, int]]]:
        """Those of `locate` that are quicker to read than their members' own files."""
        least = 1 if flagged else FEW
        return [(pack, members) for pack, members in self.locate(stamps) if len(members) >= least]

    def update(self, results: Path, stamps: Sequence[str]) -> None:
        """Pack the files of the folder `results`, once more than a few are in no pack.

        Packs that are under half full, or half out of date, are packed again with them.
        """
        located = self.locate(stamps)
        if len(stamps) - sum(len(members) for _, members in located) < FEW:
            return
        import duckdb

        kept = [(pack, members) for pack, members in located if 2 * len(members) >= _FULL]
        done = {position for _, members in kept for position in members.values()}
        loose = [stamp for position, stamp in enumerate(stamps) if position not in done]
        with suppress(OSError, duckdb.Error):  # read-only or full, or a result has just gone
            self._folder.mkdir(parents=True, exist_ok=True)
            current = {file for pack, _ in kept for file in pack[:2]}
            for file in set(self._folder.glob("index-*")) - current:
                file.unlink(missing_ok=True)
            for start in range(0, len(loose), _FULL):
                self._write(results, loose[start : start + _FULL])

    def _packs(self) -> list[Pack]:
        packs = []
        for rows in sorted(self._folder.glob(f"index-{_layout()}-*-rows.parquet")):
            with suppress(OSError, pa.ArrowInvalid):  # half deleted, or damaged
                files = rows, _flagged_file(rows)
                packs.append(_read(*files, *(file.stat().st_mtime_ns for file in files)))
        return packs

    def _write(self, results: Path, members: list[str]) -> None:
        stamps = json.dumps(members)
        rows = self._folder / f"index-{_layout()}-{_digest(stamps)}-rows.parquet"
        source = from_results([results / stamp.partition("/")[0] for stamp in members], INDEXED)
        options = f"FORMAT parquet, KV_METADATA {{stamps: {literal(stamps)}}}"
        with (
            atomic(rows) as every,
            atomic(_flagged_file(rows)) as flagged,
            database().cursor() as cursor,
        ):
            every.touch()  # in a read-only workspace, fail before the work
            for file, query in {
                every: f"SELECT * RENAME (BATCH_NUMBER AS MEMBER) FROM ({source})",
                flagged: f"FROM {read_parquet([every])} WHERE {FLAGGED}",
            }.items():
                cursor.execute(f"COPY ({query}) TO {literal(file)} ({options}, USE_TMP_FILE false)")


def _flagged_file(rows: Path) -> Path:
    return rows.with_name(rows.name.replace("-rows.", "-flagged."))


@lru_cache(maxsize=1024)
def _read(rows: Path, flagged: Path, *written: int) -> Pack:
    pq.read_metadata(rows)
    return Pack(rows, flagged, tuple(json.loads(pq.read_metadata(flagged).metadata[b"stamps"])))


def _layout() -> str:
    """Changes with the columns and their upgrades, so that no release reads another's packs."""
    return _digest(from_results([Path()], INDEXED, flagged=True))[:6]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
