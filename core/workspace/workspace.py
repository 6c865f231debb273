"""What a scan stores. docs/workspace.md has the layout."""

import hashlib
import json
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fiberscope.columns import to_frame
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.fits import SUFFIX
from fiberscope.io.loose import BATCH_PREFIX
from fiberscope.io.outputs import WORKSPACE_MARKER, check_output
from fiberscope.io.pixels import read_checked
from fiberscope.migrations.workspace import WORKSPACE
from fiberscope.spectra import KEY, Observation, Spectra
from fiberscope.workspace.counting import Counted, count_once
from fiberscope.workspace.results import Record, read_record
from fiberscope.workspace.rows import StoredRows

_FINDING_COLUMNS = "KIND PETAL FIBER_MIN FIBER_MAX COUNT WAVE_MIN WAVE_MAX REASON"


class Workspace(StoredRows):
    """A folder of results. It may be shared by threads, and sees scans that run meanwhile.

    Args:
        path: The folder.
        create: Make it if it is not a workspace yet.
    """

    def __init__(self, path: "PathLike | Workspace", create: bool = False) -> None:
        super().__init__(path.path if isinstance(path, Workspace) else Path(path).absolute())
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

    def record(self, production: str, batch: str) -> Record:
        """A batch's input files, settings and library versions."""
        return read_record(self.result_path(production, batch))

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


@lru_cache(maxsize=32)
def _places(path: Path, stamp: Any) -> tuple[list[Path], dict[tuple, tuple[int, int, int]]]:
    """A batch's files, and (FILE, ROW, CHECKSUM) by (TARGETID, SLOT)."""
    table = pq.ParquetFile(path).read(["TARGETID", "SLOT", "FILE", "ROW", "CHECKSUM"])
    rows = zip(*(column.to_numpy().tolist() for column in table.columns), strict=True)
    return [Path(file) for file in read_record(path).files], {row[:2]: row[2:] for row in rows}
