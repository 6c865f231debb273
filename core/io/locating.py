"""Finding the files that hold a list's targets, while opening as few as can be."""

import math
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.io import desi, fits
from fiberscope.io.batches import Problem, files_under, reader_of
from fiberscope.io.target_lists import TargetList
from fiberscope.sky import healpix

_FILE = re.compile(r"(?:coadd|spectra)-(?:\d-(?P<TILEID>\d+)-\w+|[a-z]\w*-\w+-(?P<HEALPIX>\d+))")
_UNIQUE_PIXELS = 4 * 64**2  # after DR2, a file's number is this plus its pixel
_CHUNK = 500_000  # rows of a catalogue in memory at once
_PLACE = ["TARGETID", "TARGET_RA", "TARGET_DEC"]
_NO_ROWS = pd.DataFrame({"TARGETID": np.empty(0, "i8"), "RA": np.empty(0), "DEC": np.empty(0)})


class Located(NamedTuple):
    """Where a list's targets are.

    Attributes:
        files: By file, its listed TARGETIDs.
        problems: The unreadable files, if any target is missing.
        searched: Whether there was time to look everywhere.
    """

    files: dict[Path, set[int]]
    problems: list[Problem]
    searched: bool


def locate(paths: list[Path], targets: TargetList, seconds: float = math.inf) -> Located:
    """Find the listed targets under `paths`.

    It goes by the list's own columns, then by the production's catalogues, and then looks into
    every file, until all are found or the `seconds` are up.
    """
    search = _Search(paths, targets, time.monotonic() + seconds)
    search.follow(_with_pixels(targets.table))
    if search.unfound.size and (catalogues := _catalogues(paths)):
        rows = pd.concat([targets.match(_NO_ROWS), *search.read(catalogues)])
        search.follow(rows)
        if catalogues[0].name.startswith("zall") and rows["ENTRY"].isin(search.unfound).sum() == 0:
            return search.result()  # it lists all that there is
    if search.unfound.size:
        search.look_into(files_under(paths))
    return search.result()


class _Search:
    def __init__(self, paths: list[Path], targets: TargetList, deadline: float) -> None:
        self._paths, self._targets, self._deadline = paths, targets, deadline
        self._ids = np.sort(targets.table["TARGETID"].dropna().to_numpy("i8"))
        self._by_position = len(self._ids) < len(targets.table)
        self._seen: set[Path] = set()
        self._problems: list[Problem] = []
        self._matches = targets.match(_NO_ROWS).assign(FILE=None, TILEID=0)

    @property
    def unfound(self) -> pd.Index:
        return self._targets.table.index.difference(self._matches["ENTRY"])

    def follow(self, hints: pd.DataFrame) -> None:
        """Look into the files of these tiles and pixels."""
        tiles, pixels = (
            set(hints.get(name, pd.Series()).dropna()) for name in ("TILEID", "HEALPIX")
        )
        pixels |= {pixel + _UNIQUE_PIXELS for pixel in pixels}
        if tiles or pixels:
            files = files_under(self._paths, tiles | {pixel // 100 for pixel in pixels})
            self.look_into(
                f for f in files if _number(f, "TILEID") in tiles or _number(f, "HEALPIX") in pixels
            )

    def look_into(self, files: Iterable[Path]) -> None:
        found = []
        for file in files:
            if time.monotonic() > self._deadline:
                break
            if file not in self._seen:
                self._seen.add(file)
                try:
                    if (rows := self._listed(_places(file))) is not None:
                        found.append(rows.assign(FILE=file, TILEID=_number(file, "TILEID") or -1))
                except InputError as error:
                    self._problems.append(str(error))
        if found:
            self._matches = pd.concat(
                [self._matches, self._targets.match(pd.concat(found))], ignore_index=True
            )

    def read(self, catalogues: list[Path]) -> Iterator[pd.DataFrame]:
        """Their rows of the listed targets, with ENTRY, and TILEID or HEALPIX."""
        for path in catalogues:
            try:
                with fits.opened(path) as hdus:
                    hdu = hdus["ZCATALOG" if "ZCATALOG" in hdus else 1]
                    for start in range(0, hdu.get_nrows(), _CHUNK):
                        if time.monotonic() > self._deadline:
                            return
                        some = np.arange(start, min(start + _CHUNK, hdu.get_nrows()))
                        columns = fits.read_columns(hdu, [*_PLACE, "TILEID", "HEALPIX"], some)
                        if "TARGETID" in columns and (rows := self._listed(columns)) is not None:
                            yield self._targets.narrow(self._targets.match(rows))
            except InputError as error:
                self._problems.append(str(error))

    def _listed(self, columns: dict[str, np.ndarray]) -> pd.DataFrame | None:
        """The rows that are in the list, or None: most files have none, and a frame is slow."""
        wanted = np.isin(columns["TARGETID"], self._ids)
        if not (self._by_position or wanted.any()):
            return None
        named = {name.removeprefix("TARGET_"): values for name, values in columns.items()}
        rows = pd.DataFrame({"RA": np.nan, "DEC": np.nan} | named)
        if self._by_position:
            wanted = rows["TARGETID"].isin(self._targets.match(rows)["TARGETID"])
        return rows[wanted] if wanted.any() else None

    def result(self) -> Located:
        found: dict[Path, set[int]] = {}
        for row in self._targets.narrow(self._matches).itertuples():
            found.setdefault(row.FILE, set()).add(row.TARGETID)
        problems = self._problems if self.unfound.size else []
        return Located(found, problems, time.monotonic() < self._deadline)


def _with_pixels(table: pd.DataFrame) -> pd.DataFrame:
    placed = table.dropna(subset=["RA", "DEC"])
    pixels = healpix(placed["RA"].to_numpy(), placed["DEC"].to_numpy())
    return pd.concat([table, pd.DataFrame({"HEALPIX": pixels}, dtype="Int64")])


def _number(file: Path, kind: str) -> int | None:
    name = _FILE.fullmatch(fits.stem(file))
    return int(name[kind]) if name and name[kind] else None


def _catalogues(paths: list[Path]) -> list[Path]:
    """The production's catalogues of tiles, or of pixels: those of all surveys if it has them."""
    found = []
    for path in (path.absolute() for path in paths):
        if root := next((p for p in (path, *path.parents) if (p / "zcatalog").is_dir()), None):
            below = path.relative_to(root).parts
            if any(part.isdecimal() for part in below):
                continue  # one tile's files are read sooner than a catalogue
            tiled = below[:1] == ("tiles",) or (not below and (root / "tiles").is_dir())
            kind = "tile" if tiled else "pix"
            files = sorted(root.glob("zcatalog/**/z*.fits"))
            files = [file for file in files if not file.stem.endswith(("-extra", "-imaging"))]
            whole = [file for file in files if file.name.startswith(f"zall-{kind}")]
            found += whole[-1:] or [file for file in files if file.name.startswith(f"z{kind}-")]
    return list(dict.fromkeys(found))


def _places(file: Path) -> dict[str, np.ndarray]:
    """TARGETID, RA and DEC. Of a DESI file, only the FIBERMAP is read."""
    with (reader := reader_of(file)).opened(file) as hdus:
        if reader is desi and "FIBERMAP" in hdus:
            columns = fits.read_columns(hdus["FIBERMAP"], _PLACE)
            if "TARGETID" in columns:
                return columns
        columns = reader.read_targets(hdus, file, reader.read_grids(hdus, file))
        return {
            name: np.asarray(columns[name]) for name in ("TARGETID", "RA", "DEC") if name in columns
        }
