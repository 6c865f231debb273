"""Opening FITS files so that every failure names the file and its cause."""

import gzip
import os
import re
import shutil
import tempfile
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import fitsio
import numpy as np

from fiberscope.errors import InputError

SUFFIX = re.compile(r"\.fits?(\.gz)?$", re.IGNORECASE)
_BLOCK = 2880
_KEPT_BYTES, _KEPT_FILES = 2e9, 40  # of unpacked copies: a tile's worth
_UNPACKED: dict[tuple[int, ...], IO[bytes]] = {}  # the least recently used first
_UNPACKING = threading.Lock()


def stem(path: Path) -> str:
    """The file's name without `.fits` or `.fits.gz`."""
    return SUFFIX.sub("", path.name)


def _gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: corrupt gzip ({error})") from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().splitlines()[0]
        raise InputError(f"{path}: cannot be read ({cause})") from error


def _check_start(path: Path, block: bytes) -> None:
    if not block.startswith(b"SIMPLE  ="):
        raise InputError(f"{path}: {'not a FITS file' if block else 'the file is empty'}")


@contextmanager
def opened(path: Path) -> Iterator[fitsio.FITS]:
    """A whole FITS file, read-only. A failed read inside the block is an `InputError`."""
    with _naming(path), path.open("rb") as source:
        file = _unpacked(source) if _gzipped(path) else source
        number, size = file.fileno(), _size(file)
        _check_start(path, os.pread(number, _BLOCK, 0))
        # By descriptor, as CFITSIO takes brackets and `$` in a path for its own syntax.
        with fitsio.FITS(f"/dev/fd/{number}") as hdus:
            end = hdus[len(hdus) - 1].get_offsets()["data_end"]
            if size < end or os.pread(number, 8, end) == b"XTENSION"[: size - end] != b"":
                raise InputError(f"{path}: truncated after {size:,} bytes")
            yield hdus


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _unpacked(source: IO[bytes]) -> IO[bytes]:
    """A nameless plain copy, kept for the next reads: the viewer asks for one row at a time.

    CFITSIO would unpack into memory at each opening, and not verify gzip's checksum.
    """
    status = os.fstat(source.fileno())
    key = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
    with _UNPACKING:
        if (file := _UNPACKED.pop(key, None)) is None:
            file = tempfile.TemporaryFile()  # noqa: SIM115 (closed when its last user drops it)
            shutil.copyfileobj(gzip.GzipFile(fileobj=source), file, 1 << 20)
            file.flush()
        while sum(map(_size, _UNPACKED.values())) > _KEPT_BYTES or len(_UNPACKED) > _KEPT_FILES:
            del _UNPACKED[next(iter(_UNPACKED))]
        _UNPACKED[key] = file
    return file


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


def primary_header(path: Path) -> dict[str, str]:
    """The first header's values, as text. Reads no further, so a gzipped file costs little."""
    cards = ""
    with _naming(path), gzip.open(path) if _gzipped(path) else path.open("rb") as file:
        block = file.read(_BLOCK)
        _check_start(path, block)
        while block:
            cards += "\n".join(re.findall(".{80}", block.decode("latin-1"))) + "\n"
            block = b"" if re.search("^END +$", cards, re.MULTILINE) else file.read(_BLOCK)
    found = re.findall(r"^(\S+) *= *(?:'((?:[^'\n]|'')*)'|([^/\n]*))", cards, re.MULTILINE)
    return {key: (text.replace("''", "'") or number).strip() for key, text, number in found}


def production(path: Path) -> str:
    """The file's SPECPROD, which DESI lists among its dependencies, or ""."""
    header = primary_header(path)
    for key, value in header.items():
        if key.startswith("DEPNAM") and value == "SPECPROD":
            return header.get(key.replace("NAM", "VER"), "")
    return header.get("SPECPROD", "")


def read_columns(hdu: Any, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
    """Those of the upper-case `names` that a table has: native byte order, strings stripped."""
    spelled = {name.upper(): name for name in hdu.get_colnames()}
    wanted = [name for name in (spelled if names is None else names) if name in spelled]
    if not wanted:
        return {}
    rows = hdu.read(columns=[spelled[name] for name in wanted])
    columns = {name: rows[spelled[name]] for name in wanted}
    return {
        name: np.strings.strip(column.astype(str))
        if column.dtype.kind in "SU"
        else column.astype(column.dtype.newbyteorder("="))
        for name, column in columns.items()
    }
