"""Finding the batches under the paths that a user names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import fitsio
import numpy as np

from fiberscope.errors import InputError
from fiberscope.files import PathLike, path_list
from fiberscope.io import desi, fits, sdss


class Reader(Protocol):
    """A module that reads one survey's files."""

    def batch_name(self, path: Path) -> str | None:
        """The name of the file's batch, or None if the file is another survey's."""

    def companions(self, path: Path) -> list[Path]:
        """The other files that `read_targets` reads: a change in one calls for a rescan."""

    def read_grids(self, hdus: fitsio.FITS, path: Path) -> dict[str, np.ndarray]:
        """Each arm's wavelengths, in vacuum Å."""

    def read_targets(
        self, hdus: fitsio.FITS, path: Path, grids: dict[str, np.ndarray]
    ) -> dict[str, Any]:
        """TARGETID, and any other column of `columns.TARGET_SCHEMA`, for every row."""

    def read_pixels(self, hdus: fitsio.FITS, arm: str, rows: np.ndarray) -> list[Any]:
        """Flux, ivar and mask (or None) of the rows, each (len(rows), n), as stored."""


READERS: list[Reader] = [sdss, desi]  # desi takes any name, so it comes last

_NOT_SPECTRA = re.compile(
    r"\.|(redrock|zbest|rrmodel|rrdetails|qso_qn|qso_mgii|emline|zmtl|truth|hpixexp"
    r"|tile-qa|tiles|exposures|transmission)-",
    re.IGNORECASE,
)


class Batch(NamedTuple):
    """The files that get one embedding."""

    production: str
    name: str
    files: tuple[Path, ...]


Problem = str  # one line: the file, and what is wrong with it


def reader_of(path: Path) -> Reader:
    return next(reader for reader in READERS if reader.batch_name(path))


def find_batches(
    paths: PathLike | Iterable[PathLike], *, ignore: PathLike | None = None
) -> tuple[list[Batch], list[Problem]]:
    """Group the spectra under `paths` (files, folders or productions) into batches.

    Args:
        paths: Where to look.
        ignore: A file that is known not to hold spectra, such as the redshift catalogue.
    """
    problems: list[Problem] = []
    files: dict[tuple[Path, str], Path] = {}
    for given in path_list(paths):
        path = Path(os.path.abspath(given))  # noqa: PTH100 (links keep the names DESI gave them)
        if not path.exists():
            raise InputError(f"{given}: no such file or folder")
        for file in _walk(path, set(), problems) if path.is_dir() else [path]:
            if not _NOT_SPECTRA.match(file.name) and fits.stem(file):
                files.setdefault((file.parent, fits.stem(file)), file)  # plain sorts before gzipped
    ignored = ignore and Path(os.path.abspath(ignore))  # noqa: PTH100
    groups = defaultdict(list)
    for (folder, stem), file in files.items():
        has_coadd = stem.startswith("spectra-") and (folder, f"coadd-{stem[8:]}") in files
        if not has_coadd and file != ignored:
            groups[folder, str(reader_of(file).batch_name(file))].append(file)

    batches: dict[tuple[str, str], Batch] = {}
    for (folder, name), members in groups.items():
        if (production := _production(members, problems)) is None:
            continue
        known = batches.get((production, name), Batch(production, name, ())).files
        if {fits.stem(file) for file in known} & {fits.stem(file) for file in members}:
            problems.append(
                f"{folder}: batch {name} is also in {known[0].parent}; "
                "scan the two into separate workspaces"
            )
        else:
            ordered = sorted([*known, *members], key=lambda file: file.name)
            batches[production, name] = Batch(production, name, tuple(ordered))
    return list(batches.values()), problems


def _production(files: list[Path], problems: list[Problem]) -> str | None:
    """From the first readable file. Reading the batch will report those before it."""
    failures = []
    for file in sorted(files):
        try:
            return fits.production(file)
        except InputError as error:
            failures.append(str(error))
    problems += failures
    return None


def _walk(folder: Path, seen: set[Path], problems: list[Problem]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:  # a link back up the tree
        return
    seen.add(real)
    try:
        if (folder / "tiles/cumulative").is_dir():  # a production's root
            folder /= "tiles/cumulative"
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        problems.append(f"{folder}: cannot be read ({error.strerror})")
        return
    folders = [Path(entry) for entry in entries if entry.is_dir() and entry.name[0] != "."]
    yield from (Path(e) for e in entries if fits.SUFFIX.search(e.name) and not e.is_dir())
    if folder.parent.name == "cumulative":  # a tile: only its latest night that has spectra yet
        for night in reversed(folders):
            found = list(_walk(night, seen, problems))
            if night.name.isdecimal() and any(not _NOT_SPECTRA.match(f.name) for f in found):
                yield from found
                return
        return
    for child in folders:
        yield from _walk(child, seen, problems)
