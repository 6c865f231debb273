"""What a scan stores, and queries over it. docs/workspace.md has the layout."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.columns import KEY_TYPES, STORED_SCHEMA, conform, to_frame
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.fits import SUFFIX
from fiberscope.io.loose import BATCH_PREFIX
from fiberscope.io.outputs import WORKSPACE_MARKER, check_output
from fiberscope.io.pixels import read_checked
from fiberscope.migrations.workspace import WORKSPACE, needs_upgrade
from fiberscope.spectra import KEY, Observation, Spectra, exact_ids
from fiberscope.workspace.batch_list import BatchList
from fiberscope.workspace.counting import Counted, count_once
from fiberscope.workspace.index import Index, is_indexed
from fiberscope.workspace.queries import (
    NAMES,
    from_results,
    named_in,
    run_over,
    run_sql,
    sql_columns,
)
from fiberscope.workspace.results import Record, read_record

_FINDING_COLUMNS = "KIND PETAL FIBER_MIN FIBER_MAX COUNT WAVE_MIN WAVE_MAX REASON"
_BATCHES_PER_CHUNK = 32


class Workspace:
    """A folder of results. It may be shared by threads, and sees scans that run meanwhile.

    Where a method takes `batches`, that is any frame with PRODUCTION and BATCH columns, such as
    some rows of `batches()`; None means all.

    Args:
        path: The folder.
        create: Make it if it is not a workspace yet.
    """

    def __init__(self, path: "PathLike | Workspace", create: bool = False) -> None:
        self.path: Path = path.path if isinstance(path, Workspace) else Path(path).absolute()
        marker = self.path / WORKSPACE_MARKER
        if not marker.is_file():
            if not create:
                raise InputError(f"{path}: not a workspace; make one with `fiberscope scan`")
            with atomic(marker) as partial:
                partial.write_text(json.dumps({"format": WORKSPACE.version}))
        try:
            WORKSPACE.check(json.loads(marker.read_text())["format"], f"The workspace {self.path}")
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{marker} is damaged, or is not fiberscope's") from error
        self._list, self._index = _batch_list(self.path), Index(self.path / "cache")

    def __repr__(self) -> str:
        batches = self.counted().batches
        spectra, candidates, quasars = batches[["SPECTRA", "CANDIDATES", "QUASARS"]].sum()
        return (
            f"<Workspace {self.path}: batches {len(batches):,}, spectra {spectra:,}, "
            f"candidates {candidates:,}, quasar continua {quasars:,}>"
        )

    @property
    def simulated(self) -> bool:
        """Whether any batch came from `fiberscope simulate`."""
        return bool(self.batches()["SIMULATED"].any())

    def version(self) -> tuple[int, ...]:
        """Changes whenever a batch, a map or a list is stored, and is cheap to ask for."""
        # Files are renamed into place, which dates their folder.
        folders = self.path / "batches", self.path / "maps", self.path / "lists"
        return tuple(folder.exists() and folder.stat().st_mtime_ns for folder in folders)

    def batches(
        self, *, tile: int | None = None, night: int | None = None, production: str | None = None
    ) -> pd.DataFrame:
        """A row for each scanned batch, with its counts; or for those of one tile, night, ..."""
        batches = self._list.read()
        for name, value in {"TILEID": tile, "NIGHT": night, "PRODUCTION": production}.items():
            if value is not None:
                batches = batches[batches[name].eq(value).fillna(False)]
        return batches

    def counted(
        self,
        *,
        tile: int | None = None,
        night: int | None = None,
        production: str | None = None,
        everything: bool = False,
        parts: bool = False,
    ) -> Counted:
        """`batches`, split into those that count and those that would count a spectrum twice.

        Args:
            tile: Only this tile.
            night: Only this night's batches, whatever was scanned before or since.
            production: Only this production.
            everything: Leave nothing out.
            parts: See `count_once`.

        Raises:
            InputError: No such tile, night or production was scanned.
        """
        asked = {"tile": tile, "night": night, "production": production}
        batches = self.batches(tile=tile, night=night, production=production)
        if batches.empty and (named := [f"{k} {v}" for k, v in asked.items() if v is not None]):
            nights = self.batches(tile=tile, production=production)["NIGHT"].dropna()
            hint = f"; its latest night is {nights.max()}" if len(nights) else ""
            asked_for = ", ".join(named)[:200]
            raise InputError(f"Nothing of {asked_for} was scanned into {self.path}{hint}")
        if everything:
            return Counted(batches, batches[:0].assign(REASON=""))
        return count_once(batches, parts=parts)

    def findings(self, batches: pd.DataFrame | None = None) -> pd.DataFrame:
        """Faults shared by a petal or a run of fibers, a row for each."""
        listed, about = self.batches(), ["PRODUCTION", "BATCH", "TILEID", "NIGHT"]
        if batches is not None:
            listed = listed.merge(batches[KEY[:2]].drop_duplicates())
        rows = [
            {name: batch[name] for name in about} | {k.upper(): v for k, v in finding.items()}
            for batch in listed[listed["FINDINGS"] != "[]"].to_dict("records")
            for finding in json.loads(batch["FINDINGS"])
        ]
        return pd.DataFrame(rows, columns=about + _FINDING_COLUMNS.split()).convert_dtypes()

    def result_path(self, production: str, batch: str) -> Path:
        return self.path / "batches" / f"{quote(batch, '')}@{quote(production, '')}.parquet"

    def record(self, production: str, batch: str) -> Record:
        """A batch's input files, settings and library versions."""
        return read_record(self.result_path(production, batch))

    def update_index(self) -> None:
        """Bring the index up to date, as a scan does. Without it, queries are only slower."""
        self._index.update(self.path / "batches", list(self._list.stamps().values()))

    def sql(
        self,
        query: str,
        params: Any = (),
        batches: pd.DataFrame | None = None,
        *,
        columns: Sequence[str] | None = None,
        flagged: bool = False,
        **frames: Any,
    ) -> pd.DataFrame:
        """Run DuckDB SQL over the view `spectra`, and over any `frames` by their names.

        The view `stored` also has the CUT rows, which did not pass the cuts.

        Args:
            columns: The stored ones that the query reads. The index may then answer it.
            flagged: Only rows with CANDIDATE or FOF_CANDIDATE, which the index keeps apart.
        """
        return to_frame(self._run(query, params, self._names(batches), columns, flagged, frames))

    def _names(self, batches: pd.DataFrame | None) -> list[tuple[str, str]]:
        if batches is None:
            return list(self._list.stamps())
        distinct = batches[KEY[:2]].drop_duplicates()
        return list(zip(*(distinct[name].tolist() for name in KEY[:2]), strict=True))

    def _run(
        self,
        query: str,
        params: Any,
        names: list[tuple[str, str]],
        columns: Sequence[str] | None,
        flagged: bool,
        frames: dict[str, pd.DataFrame],
    ) -> pa.Table:
        """With `columns`, the views have only those, CUT, and BATCH_NUMBER among `names`."""
        import duckdb

        read = NAMES if columns is None else list(dict.fromkeys([*columns, "CUT"]))

        def run(packs: list[str], numbers: Iterable[int]) -> pa.Table:
            paths = {n: path for n in numbers if (path := self.result_path(*names[n])).exists()}
            files = from_results(list(paths.values()), read, paths, flagged=flagged)
            source = " UNION ALL ".join([*packs, files])
            if columns is None:
                source = f"SELECT * EXCLUDE (BATCH_NUMBER) FROM ({source})"
            return run_over(source, query, params, frames)

        if is_indexed(len(names), read):
            stamps = self._list.stamps()
            if used := self._index.worth_reading([stamps.get(n, "") for n in names], flagged):
                packs = [pack.select(members, read, flagged) for pack, members in used]
                packed = {number for _, members in used for number in members.values()}
                with suppress(duckdb.Error):  # a pack may have been replaced meanwhile
                    return run(packs, (n for n in range(len(names)) if n not in packed))
        return run([], range(len(names)))

    def result(self, production: str, batch: str) -> pa.Table:
        """All of one batch's rows and columns, in Arrow."""
        path = self.result_path(production, batch)
        table = conform(pq.ParquetFile(path).read(), STORED_SCHEMA)
        return run_sql([path], "FROM stored", (), {}) if needs_upgrade(table) else table

    def table(self, batches: pd.DataFrame | None = None, **query: Any) -> pd.DataFrame:
        """Stored rows, batch after batch.

        Keyword Args:
            columns: By default, all.
            where, params: SQL, and a value for each `?` in it.
            uncut: Also the CUT rows.
            flagged: As for `sql`.
        """
        return to_frame(self.arrow(batches, **query).drop_columns("BATCH_NUMBER"))

    def arrow(
        self,
        batches: pd.DataFrame | None = None,
        *,
        columns: Sequence[str] | None = None,
        where: str | None = None,
        params: Any = (),
        uncut: bool = False,
        flagged: bool = False,
    ) -> pa.Table:
        """`table` in Arrow, with BATCH_NUMBER: the row's place among the distinct `batches`."""
        view = "stored" if uncut else "spectra"
        query = f"SELECT {sql_columns(columns)}, BATCH_NUMBER FROM {view} WHERE {where or 'true'}"
        read = [*(columns or NAMES), *named_in(where or "")]
        table = self._run(query, params, self._names(batches), read, flagged, {})
        numbers = table["BATCH_NUMBER"].to_numpy()
        if (numbers[1:] < numbers[:-1]).any():  # packs are in the order of their making
            return table.take(np.argsort(numbers, kind="stable"))
        return table

    def chunks(self, batches: pd.DataFrame | None = None, **query: Any) -> Iterator[pd.DataFrame]:
        """`table`, some batches at a time. There is always a first chunk, if an empty one."""
        names = (self.batches() if batches is None else batches)[KEY[:2]].drop_duplicates()
        size = _BATCHES_PER_CHUNK  # and more of them, if fewer columns or rows of each are read
        size *= 8 if is_indexed(len(names), query.get("columns") or NAMES) else 1
        size *= 16 if query.get("flagged") else 1
        for start in range(0, max(len(names), 1), size):
            yield self.table(names.iloc[start : start + size], **query)

    def lookup(self, keys: pd.DataFrame, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """The stored rows of `keys` (the `KEY` columns), in order; unknown ones are left out."""
        read = list(dict.fromkeys([*KEY, *columns])) if columns else NAMES
        wanted = keys[KEY].assign(TARGETID=exact_ids(keys["TARGETID"]), position=range(len(keys)))
        wanted = wanted.astype(KEY_TYPES)
        joined = "stored JOIN wanted USING (BATCH_NUMBER, TARGETID, SLOT)"
        query = f"SELECT {sql_columns(read, 'stored.')}, position FROM {joined}"

        def found(some: pd.DataFrame, flagged: bool) -> pa.Table:
            numbers = some.groupby(KEY[:2], sort=False, dropna=False).ngroup()
            frames = {"wanted": some[[*KEY[2:], "position"]].assign(BATCH_NUMBER=numbers)}
            return self._run(query, (), self._names(some), read, flagged, frames)

        parts, names = [], self._names(wanted)
        # What was labelled or clicked on is mostly flagged, and those rows are quick to search.
        if is_indexed(len(names), read) and self._index.locate([]):
            parts.append(found(wanted, True))
            wanted = wanted[~wanted["position"].isin(parts[0]["position"].to_numpy())]
        table = pa.concat_tables([*parts, found(wanted, False)])
        return to_frame(table.sort_by("position").drop_columns("position"))

    def find(self, targetids: Iterable[int], columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Every observation of these targets, in any batch."""
        ids = np.unique(exact_ids(targetids))
        batches = self.batches().dropna(subset="TARGETID_MIN")
        low, high = (batches[name].to_numpy("int64") for name in ("TARGETID_MIN", "TARGETID_MAX"))
        possible = batches[np.searchsorted(ids, low) < np.searchsorted(ids, high, "right")]
        query = f"""SELECT {sql_columns(columns)} FROM stored WHERE TARGETID IN (FROM wanted)
            ORDER BY PRODUCTION, BATCH, "INDEX\""""
        wanted = pd.DataFrame({"id": ids})
        read = [*(columns or NAMES), *KEY[:3], "INDEX"]
        return self.sql(query, (), possible, columns=read, wanted=wanted)

    def load(self, rows: pd.DataFrame) -> Spectra:
        """Read spectra of one batch from their FITS files; `rows` needs only the `KEY` columns.

        Raises:
            InputError: A file is gone, or no longer holds the spectrum that was scanned.
        """
        keys = [Observation(*key) for key in zip(*(rows[n].tolist() for n in KEY), strict=True)]
        if len({key[:2] for key in keys}) != 1:
            raise ValueError("load takes rows of exactly one batch: group by PRODUCTION and BATCH")
        files, places = self._locate(keys)
        numbers, positions, expected = zip(*places, strict=True)
        for path in (files[number] for number in set(numbers)):
            if not path.exists():
                raise InputError(
                    f"{path} is gone. If the data moved, run `fiberscope relocate NEW_FOLDER`"
                )
        arms, checksums = read_checked(files, numbers, positions)
        if len(changed := np.flatnonzero(checksums != expected)):
            path = files[numbers[changed[0]]]
            raise InputError(f"{path} has changed since it was scanned: scan it again")
        return Spectra(arms, rows.reset_index(drop=True))

    def source(self, row: Any) -> Path:
        """The FITS file of one row (a mapping with the `KEY` columns)."""
        files, [place] = self._locate([Observation.of(row)])
        return files[place[0]]

    def _locate(self, keys: list[Observation]) -> tuple[list[Path], list[tuple[int, int, int]]]:
        path = self.result_path(*keys[0][:2])
        try:
            status = path.stat()
            files, places = _places(path, (status.st_mtime_ns, status.st_ino))
            return files, [places[key[2:]] for key in keys]
        except (FileNotFoundError, KeyError) as error:
            raise InputError(
                f"The spectrum is not in the present scan of batch {keys[0].batch}: scan it again "
                "with the files and settings that had it"
            ) from error

    def note_input(self, path: PathLike) -> None:
        """Remember a catalogue or model that was read, so that `check_output` protects it."""
        self.keep("inputs", os.fsencode(Path(path).resolve()))

    def noted_inputs(self) -> list[Path]:
        return [Path(os.fsdecode(note.read_bytes())) for note in self.path.glob("inputs/[!.]*")]

    def check_output(self, out: PathLike) -> None:
        """Raise if writing to `out` would replace an input, or a file of any workspace."""
        check_output(out, self._inputs(is_fits=bool(SUFFIX.search(Path(out).name))))

    def _inputs(self, *, is_fits: bool) -> Iterator[PathLike]:
        yield from self.noted_inputs()
        for production, batch in self.batches()[KEY[:2]].to_numpy().tolist():
            if is_fits or batch.startswith(BATCH_PREFIX):  # a survey has too many records to read
                yield from self.record(production, batch).files

    def keep(self, folder: str, content: bytes) -> str:
        """Store a model or a catalogue under the hash of its content, and return that."""
        name = hashlib.sha256(content).hexdigest()[:16]
        if not (self.path / folder / name).exists():
            with atomic(self.path / folder / name) as partial:
                partial.write_bytes(content)
        return name

    def save_map(self, name: str, frame: pd.DataFrame, info: dict[str, Any]) -> None:
        """Store an embedding that spans batches: the `KEY` columns, UMAP_X, UMAP_Y and any more."""
        table = pa.Table.from_pandas(frame, preserve_index=False)
        with atomic(self.map_path(name)) as partial:
            pq.write_table(table.replace_schema_metadata({"fiberscope": json.dumps(info)}), partial)

    def drop_map(self, name: str) -> None:
        self.map_path(name).unlink(missing_ok=True)

    def maps(self) -> list[str]:
        return sorted(unquote(path.stem) for path in self.path.glob("maps/[!.]*.parquet"))

    def map(self, name: str) -> pd.DataFrame:
        return to_frame(self._map_file(name).read())

    def map_info(self, name: str) -> dict[str, Any]:
        return json.loads(self._map_file(name).metadata.metadata[b"fiberscope"])

    def map_path(self, name: str) -> Path:
        return self.path / "maps" / f"{quote(name, '').replace('.', '%2E')}.parquet"

    def _map_file(self, name: str) -> pq.ParquetFile:
        if name not in self.maps():
            raise InputError(
                f"No map named {name!r}; there are: {', '.join(self.maps()) or 'none'}"
            )
        return pq.ParquetFile(self.map_path(name))


@lru_cache(maxsize=8)
def _batch_list(folder: Path) -> BatchList:
    return BatchList(folder / "batches", folder / "cache/batches.parquet")


@lru_cache(maxsize=32)
def _places(path: Path, stamp: Any) -> tuple[list[Path], dict[tuple, tuple[int, int, int]]]:
    """A batch's files, and (FILE, ROW, CHECKSUM) by (TARGETID, SLOT)."""
    table = pq.ParquetFile(path).read(["TARGETID", "SLOT", "FILE", "ROW", "CHECKSUM"])
    rows = zip(*(column.to_numpy().tolist() for column in table.columns), strict=True)
    return [Path(file) for file in read_record(path).files], {row[:2]: row[2:] for row in rows}
