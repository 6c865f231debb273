"""Opening FITS files so that every failure names the file and its cause."""

import gzip
import os
import re
import shutil
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import fitsio
import numpy as np

from fiberscope.errors import InputError

SUFFIX = re.compile(r"\.(fits?|fts)(\.gz)?$", re.IGNORECASE)
_BLOCK, _CARD = 2880, 80
_PLAIN_TYPES = {
    (-32, 0): ">f4",
    (-64, 0): ">f8",
    (32, 0): ">i4",
    (32, 2**31): ">u4",
}  # BITPIX, BZERO
_KEPT_BYTES, _KEPT_FILES = 2e9, 40  # of unpacked copies: a tile's worth
_PLAIN_PATH = re.compile(r"/[\w/.-]*", re.ASCII)


class ForeignFileError(InputError):
    """Not FITS at all, so waiting for the rest of the file will not help."""


class File(fitsio.FITS):
    """With quicker ways to a few keywords, and to an image's rows. `hdu` is a name or a number."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._bytes = open(name, "rb", buffering=0)  # noqa: PTH123, SIM115
        self._close_bytes = weakref.finalize(self, self._bytes.close)

    def close(self) -> None:
        self._close_bytes()
        super().close()

    def keywords(self, hdu: str | int, *starts: str) -> fitsio.FITSHDR:
        """The cards that begin with one of `starts`."""
        offsets = self[hdu].get_offsets()
        stored = bytearray(offsets["data_start"] - offsets["header_start"])
        self._read(offsets["header_start"], memoryview(stored))
        text = stored.decode("latin1")
        cards = (text[at : at + _CARD] for at in range(0, len(text), _CARD))
        return fitsio.FITSHDR([card for card in cards if card.startswith(starts)])

    def image_rows(self, hdu: str | int, rows: np.ndarray) -> np.ndarray:
        """(len(rows), n) of an image. A plain one is read as bytes, which is 4 times faster."""
        image, header = self[hdu], self.keywords(hdu, "BITPIX ", "BZERO ", "BSCALE ")
        count, length = image.get_dims()
        if rows.max() >= count:
            raise ValueError(f"it has no row {rows.max()}")
        # A compressed image is a table, whose BITPIX is 8.
        plain = _PLAIN_TYPES.get((header["BITPIX"], header.get("BZERO", 0)))
        if plain is None or header.get("BSCALE", 1) != 1:
            if np.ptp(rows) > 4 * len(rows):
                return np.concatenate([image[row : row + 1, :] for row in rows.tolist()])
            return image[int(rows.min()) : int(rows.max()) + 1, :][rows - rows.min()]
        stored, start = np.empty((len(rows), length), plain), image.get_offsets()["data_start"]
        runs = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist(), len(rows)]
        room, size = stored.view("u1").ravel().data, stored.strides[0]
        for first, stop in pairwise(runs):
            self._read(start + int(rows[first]) * size, room[first * size : stop * size])
        found = stored.astype(stored.dtype.newbyteorder("="))
        if header.get("BZERO"):
            found ^= np.uint32(2**31)
        return found

    def _read(self, start: int, into: memoryview) -> None:
        while len(into):
            if not (count := os.preadv(self._bytes.fileno(), [into], start)):
                raise ValueError("it is truncated")
            start, into = start + count, into[count:]


class _Unpacked(NamedTuple):
    hdus: File
    size: int
    turn: threading.RLock  # a handle has one position, so threads take turns


_UNPACKED: dict[tuple[int, ...], _Unpacked] = {}  # the least recently used first
_UNPACKING = threading.Lock()


def stem(path: Path) -> str:
    """The file's name without `.fits` or `.fits.gz`."""
    return SUFFIX.sub("", path.name)


def is_fits(path: Path) -> bool:
    """By its name; or, under another, by its first bytes."""
    if SUFFIX.search(path.name):
        return True
    with naming(path), gzip.open(path) if _gzipped(path) else path.open("rb") as file:
        return file.read(9) == b"SIMPLE  ="


def _gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed read inside the block becomes an `InputError` that names `path`."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: corrupt gzip ({error})") from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().splitlines()[0]
        raise InputError(f"{path}: cannot be read ({cause})") from error


def _check_start(path: Path, block: bytes) -> None:
    if not block:
        raise InputError(f"{path}: the file is empty")
    if not block.startswith(b"SIMPLE  ="):
        raise ForeignFileError(f"{path}: not a FITS file")


@contextmanager
def opened(path: Path) -> Iterator[File]:
    """A whole FITS file, read-only. A failed read inside the block is an `InputError`."""
    with naming(path):
        if _gzipped(path):
            copy = _unpacked(path)
            with copy.turn:
                yield copy.hdus
        else:
            with _open_whole(path, path) as hdus:
                yield hdus


def _open_whole(plain: Path, path: Path) -> File:
    """Open `plain`, which is `path` or its unpacked copy."""
    with plain.open("rb") as file, _plain_name(plain) as name:
        _check_start(path, file.read(_BLOCK))
        hdus, size = File(name), file.seek(0, os.SEEK_END)
        end = file.seek(hdus[len(hdus) - 1].get_offsets()["data_end"])
        if size < end or file.read(8) == b"XTENSION"[: size - end] != b"":
            raise InputError(f"{path}: truncated after {size:,} bytes")
    return hdus


@contextmanager
def _plain_name(path: Path) -> Iterator[str]:
    """A name for an existing file in which CFITSIO finds none of its own syntax, as `[` or `$`."""
    if _PLAIN_PATH.fullmatch(name := str(path.absolute())):
        yield name
        return
    with tempfile.TemporaryDirectory() as folder:
        (link := Path(folder, "link.fits")).symlink_to(name)
        yield str(link)


def _unpacked(path: Path) -> _Unpacked:
    """An open plain copy, kept for the next reads: the viewer asks for one row at a time.

    CFITSIO would unpack into memory at each opening, and not verify gzip's checksum. The copy
    loses its name once open, so its space is freed however the process ends.
    """
    status = path.stat()
    key = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
    with _UNPACKING:
        if (copy := _UNPACKED.pop(key, None)) is None:
            with tempfile.NamedTemporaryFile(suffix=".fits") as file, gzip.open(path) as packed:
                shutil.copyfileobj(packed, file, 1 << 20)
                file.flush()
                copy = _Unpacked(_open_whole(Path(file.name), path), file.tell(), threading.RLock())
        kept = _UNPACKED.values()
        while sum(other.size for other in kept) > _KEPT_BYTES or len(kept) > _KEPT_FILES:
            del _UNPACKED[next(iter(_UNPACKED))]
        _UNPACKED[key] = copy
    return copy


@contextmanager
def created(path: Path) -> Iterator[fitsio.FITS]:
    """A new FITS file at `path`, which must not exist. A `.gz` name is compressed on closing."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        plain = Path(folder, "new.fits")
        if not _gzipped(path):
            # A link gives CFITSIO a plain name for a folder whose own name it might misread.
            Path(folder, "to").symlink_to(path.parent.resolve())
            plain = Path(folder, "to", f".partial-{Path(folder).name}")
            stack.callback(plain.unlink, missing_ok=True)
        with fitsio.FITS(str(plain), "rw") as hdus:
            yield hdus
        if _gzipped(path):
            with plain.open("rb") as source, gzip.open(path, "wb", compresslevel=1) as packed:
                shutil.copyfileobj(source, packed)
        else:
            plain.replace(path)


def primary_header(path: Path, *starts: str) -> fitsio.FITSHDR:
    """The first header's cards that begin with one of `starts`.

    It reads no further, where CFITSIO would unpack the whole of a gzipped file.
    """
    cards = []
    with naming(path), gzip.open(path) if _gzipped(path) else path.open("rb") as file:
        _check_start(path, file.read(_CARD))
        while (card := file.read(_CARD).decode("ascii", "ignore")).strip() != "END" and card:
            if card.startswith(starts):
                cards.append(card)
        return fitsio.FITSHDR(cards)


def production(path: Path) -> str:
    """The file's SPECPROD, which DESI lists among its dependencies, or ""."""
    header = primary_header(path, "DEPNAM", "DEPVER", "SPECPROD")
    listed = (key.replace("NAM", "VER") for key in header if header[key] == "SPECPROD")
    name = str(header.get(next(listed, "SPECPROD")) or "")
    return name.replace("''", "'").strip()  # fitsio leaves a card's quotes doubled


def read_columns(
    hdu: Any, names: Iterable[str] | None = None, rows: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Those of the upper-case `names` that a table has: native byte order, strings stripped."""
    spelled = {name.upper(): name for name in hdu.get_colnames()}
    wanted = [name for name in (spelled if names is None else names) if name in spelled]
    if not wanted:
        return {}
    table = hdu.read(columns=[spelled[name] for name in wanted], rows=rows)
    columns = {name: table[spelled[name]] for name in wanted}
    return {
        name: np.strings.strip(column.astype(str))
        if column.dtype.kind in "SU"
        else column.astype(column.dtype.newbyteorder("="))
        for name, column in columns.items()
    }
