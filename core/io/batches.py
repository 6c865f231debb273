"""Finding the batches under the paths that a user names."""

import csv
import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from fiberscope.errors import InputError
from fiberscope.files import PathLike, path_list
from fiberscope.instruments import Instrument
from fiberscope.io import desi, fits, kept, loose, sdss, sp_plate
from fiberscope.io.account import Account
from fiberscope.io.nights import latest_complete, petals_of
from fiberscope.io.outputs import WORKSPACE_MARKER


class Reader(Protocol):
    """A module that reads one survey's files."""

    INSTRUMENT: Instrument

    @property
    def NAME(self) -> re.Pattern[str] | None:
        """Of the files that are known to be its own without a look inside."""

    def holds(self, path: Path) -> bool:
        """Whether the file's content is of its kind."""

    def batch_name(self, path: Path) -> str:
        """The name of the file's batch."""

    def opened(self, path: Path) -> AbstractContextManager[Any]:
        """What the calls below get as `hdus`. A failed read inside it is an `InputError`."""

    def companions(self, path: Path) -> list[Path]:
        """The other files that `read_targets` reads: a change in one calls for a rescan."""

    def read_grids(self, hdus: Any, path: Path) -> dict[str, np.ndarray]:
        """Each arm's wavelengths, in vacuum Å."""

    def read_targets(self, hdus: Any, path: Path, grids: dict[str, np.ndarray]) -> dict[str, Any]:
        """TARGETID, and any other column of `columns.TARGET_SCHEMA`, for every row."""

    def flux_unit(self, hdus: Any, path: Path, arm: str) -> str:
        """As the file states it, or "". Its ivar is taken to be in the inverse square."""

    def read_pixels(self, hdus: Any, arm: str, rows: np.ndarray) -> list[Any]:
        """Flux, ivar and mask (or None) of the rows, each (len(rows), n), as stored."""


READERS: list[Reader] = [kept, desi, sdss, sp_plate, loose]  # the first that holds a file reads it

_NOT_SPECTRA = re.compile(
    r"\.|(redrock|zbest|rrmodel|rrdetails|qso_qn|qso_mgii|emline|zmtl|truth|hpixexp"
    r"|tile-qa|tiles|exposures|transmission|hpix2upix|uniqpix"
    r"|zall|zpix|ztile|spZbest|spZall|spZline|spAll)-|tilepix[.-]",
    re.IGNORECASE,
)
_RESULTS = "batches", "cache", "lists", "maps", "selections"  # a workspace's folders of tables


class Batch(NamedTuple):
    """The files that get one embedding.

    Attributes:
        first_names: Of each file that was renamed, its name now and when first scanned.
    """

    production: str
    name: str
    files: tuple[Path, ...]
    first_names: tuple[tuple[str, str], ...] = ()


Problem = str  # one line: the file, and what is wrong with it


@dataclass
class Found:
    """What lies under some paths.

    Attributes:
        batches: Those with a readable file.
        unreadable: Those with none, whose production is unknown; and what is wrong with each file.
        problems: Unreadable folders, and batches that are there twice.
        passed_over: How many files and folders were not taken, by reason.
    """

    batches: list[Batch] = field(default_factory=list)
    unreadable: dict[Batch, list[Problem]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    passed_over: Account = field(default_factory=Account)


def reader_of(path: Path) -> Reader:
    """Of a file of no known kind, the one that will try specutils or say what is wrong."""
    return _recognise(path) or loose


def _recognise(path: Path) -> Reader | None:
    for reader in READERS if fits.SUFFIX.search(path.name) else []:
        if reader.NAME and reader.NAME.fullmatch(fits.stem(path)):
            return reader
    try:
        status = path.stat()
        return _by_content(path, (status.st_size, status.st_ctime_ns))
    except (InputError, OSError, ValueError, csv.Error):
        return desi if fits.SUFFIX.search(path.name) else None  # reading it will give the cause


@lru_cache(maxsize=4096)
def _by_content(path: Path, stamp: tuple[int, int]) -> Reader | None:
    return next((reader for reader in READERS if reader.holds(path)), None)


def find_batches(
    paths: PathLike | Iterable[PathLike], *, ignore: PathLike | None = None
) -> tuple[list[Batch], list[Problem]]:
    """Group the spectra under `paths` (files, folders or productions) into batches.

    Args:
        paths: Where to look.
        ignore: A file that is known not to hold spectra, such as the redshift catalogue.
    """
    found = search(paths, ignore=[ignore] if ignore else [])
    failures = [failure for failures in found.unreadable.values() for failure in failures]
    return found.batches, found.problems + failures


def search(
    paths: PathLike | Iterable[PathLike],
    *,
    ignore: Sequence[PathLike] = (),
    names: Set[str] | None = None,
    name_loose: Callable[[Path], str] = loose.batch_name,
) -> Found:
    """`find_batches` in full. Given `names`, it finds those batches, even if superseded.

    `name_loose` gives the batch of a file that is of no survey.
    """
    found, every = Found(), names is not None
    ignored = {Path(file).resolve() for file in ignore}
    ignored_names = {Path(file).name for file in (*ignore, *ignored)}  # resolving is slow
    files: dict[tuple[Path, str], Path] = {}
    named = set()
    for path in map(_existing, path_list(paths)):
        named.add(path)
        if not path.is_dir() and _NOT_SPECTRA.match(path.name):
            found.passed_over["not_spectra"] += 1
            continue
        for file in _Walk(found, every).files(path) if path.is_dir() else [path]:
            files.setdefault((file.parent, fits.stem(file)), file)  # plain sorts before gzipped
    groups = defaultdict(list)
    for (folder, stem), file in files.items():
        if stem.startswith("spectra-") and (folder, f"coadd-{stem[8:]}") in files and not every:
            found.passed_over["uncoadded"] += 1
        elif not (file.name in ignored_names and file.resolve() in ignored):
            if file in named or _recognise(file):
                name_of = name_loose if (reader := reader_of(file)) is loose else reader.batch_name
                groups[folder, name_of(file)].append(file)
            else:
                found.passed_over["not_spectra"] += 1

    batches: dict[tuple[str, str], Batch] = {}
    copies = set() if every else _copies([file for group in groups.values() for file in group])
    found.passed_over["copies"] += len(copies)
    for (folder, name), group in groups.items():
        members = [file for file in group if file not in copies]
        if not members or (names is not None and name not in names):
            continue
        if isinstance(production := _production(members), list):
            found.unreadable[Batch("", name, tuple(members))] = production
            continue
        known = batches.get((production, name), Batch(production, name, ())).files
        if {fits.stem(file) for file in known} & {fits.stem(file) for file in members}:
            found.problems.append(
                f"{folder}: batch {name} is also in {known[0].parent}; "
                "scan the two into separate workspaces"
            )
        else:
            ordered = sorted([*known, *members], key=lambda file: file.name)
            batches[production, name] = Batch(production, name, tuple(ordered))
    found.batches = list(batches.values())
    return found


def is_renamed(path: Path) -> bool:
    """Whether it is a survey's file, under another name than the survey gave it."""
    return (name := reader_of(path).NAME) is not None and not name.fullmatch(fits.stem(path))


def _copies(files: list[Path]) -> set[Path]:
    """The renamed ones that have the bytes of another in their folder, which is kept."""
    renamed = set(filter(is_renamed, files))
    folders, copies = {file.parent for file in renamed}, set()
    kept: dict[tuple[Path, int, int], list[Path]] = defaultdict(list)
    beside = (file for file in files if file.parent in folders)
    for file in sorted(beside, key=lambda file: (file in renamed, len(file.name), file)):
        with suppress(OSError), file.open("rb") as opened:  # reading it will give the cause
            alike = kept[file.parent, file.stat().st_size, hash(opened.read(1 << 16))]
            if file in renamed and any(filecmp.cmp(file, other, shallow=False) for other in alike):
                copies.add(file)
            else:
                alike.append(file)
    return copies


def files_under(paths: list[Path], numbers: Set[int] | None = None) -> Iterator[Path]:
    """The files that `search` would take, each as soon as it is met.

    Given `numbers`, of the folders named for a tile or a group of pixels only those are entered.
    """
    for path in map(_existing, paths):
        for file in _Walk(Found(), False, numbers).files(path) if path.is_dir() else [path]:
            coadd = file.with_name(file.name.replace("spectra-", "coadd-", 1).removesuffix(".gz"))
            uncoadded = file.name.startswith("spectra-") and file != path and coadd.exists()
            if (
                not uncoadded
                and not _NOT_SPECTRA.match(file.name)
                and (file == path or _recognise(file))
            ):
                yield file


def _existing(given: Path) -> Path:
    if not given.exists():
        raise InputError(f"{given}: no such file or folder")
    return Path(os.path.abspath(given))  # noqa: PTH100 (links keep the names DESI gave them)


def _production(files: list[Path]) -> str | list[Problem]:
    """From the first readable file; or, if there is none, what is wrong with each."""
    failures = []
    for file in sorted(files):
        try:
            of_a_survey = reader_of(file) is not loose and fits.is_fits(file)
            return fits.production(file) if of_a_survey else ""
        except InputError as error:
            failures.append(str(error))
    return failures


def _may_hold_spectra(name: str) -> bool:
    suffix = fits.SUFFIX.search(name) or loose.SUFFIX.search(name)
    return bool(suffix) and not _NOT_SPECTRA.match(name)


class _Walk:
    """The files of spectra below a folder. Unless `every`, only those that a survey would count."""

    def __init__(self, found: Found, every: bool, numbers: Set[int] | None = None) -> None:
        self._found, self._every, self._numbers = found, every, numbers
        self._seen: set[Path] = set()

    def files(self, folder: Path) -> Iterator[Path]:
        if (real := folder.resolve()) in self._seen:  # a link back up the tree
            return
        self._seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            is_root = (folder / "tiles/cumulative").is_dir()
        except OSError as error:
            self._found.problems.append(f"{folder}: cannot be read ({error.strerror})")
            return
        if any(entry.name == WORKSPACE_MARKER for entry in entries):
            entries = [entry for entry in entries if entry.name not in _RESULTS]
        folders = [Path(entry) for entry in entries if entry.is_dir() and entry.name[0] != "."]
        if self._numbers is not None and not folder.name.isdecimal():
            folders = [f for f in folders if not f.name.isdecimal() or int(f.name) in self._numbers]
        if is_root:
            folders = self._groups(folder)
        else:
            yield from (Path(e) for e in entries if _may_hold_spectra(e.name) and not e.is_dir())
        if folder.parent.name == "cumulative" and not self._every:
            yield from self._nights(folders)
        else:
            for child in folders:
                yield from self.files(child)

    def _groups(self, root: Path) -> list[Path]:
        """A production holds the same exposures several times over."""
        groups = [*sorted(root.glob("tiles/[!.]*/")), root / "healpix", root / "spectra"]
        groups = [group for group in groups if group.is_dir()]
        if self._every:
            return groups
        self._found.passed_over["other_groups"] += len(groups) - 1
        return [root / "tiles/cumulative"]

    def _nights(self, folders: list[Path]) -> Iterator[Path]:
        """A tile's latest complete night, and any later one, which may be arriving."""
        nights = {
            int(f.name): [file for file in self.files(f) if fits.SUFFIX.search(file.name)]
            for f in folders
            if f.name.isdecimal()
        }
        if len(nights := {night: files for night, files in nights.items() if files}) > 1:
            written = {
                night: petals_of(f for f in files if f.exists() and f.stat().st_size)
                for night, files in nights.items()
            }
            complete = latest_complete(written)
            self._found.passed_over["earlier_nights"] += sum(night < complete for night in nights)
            nights = {night: files for night, files in nights.items() if night >= complete}
        for files in nights.values():
            yield from files
