"""Opening FITS files so that every failure names the file and its cause."""

import gzip
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import fitsio
import numpy as np

from fiberscope.errors import InputError

SUFFIX = re.compile(r"\.fits?(\.gz)?$", re.IGNORECASE)
_BLOCK = 2880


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
    with _naming(path), ExitStack() as stack:
        file: Any = stack.enter_context(path.open("rb"))
        if _gzipped(path):
            # CFITSIO would inflate into memory, and does not verify gzip's checksum.
            packed, file = (
                gzip.GzipFile(fileobj=file),
                stack.enter_context(tempfile.TemporaryFile()),
            )
            shutil.copyfileobj(packed, file, 1 << 20)
        size = file.seek(0, 2)
        file.seek(0)
        _check_start(path, file.read(_BLOCK))
        hdus = stack.enter_context(fitsio.FITS(_literal(file)))
        end = hdus[len(hdus) - 1].get_offsets()["data_end"]
        file.seek(end)
        if size < end or file.read(8) == b"XTENSION"[: size - end] != b"":
            raise InputError(f"{path}: truncated after {size:,} bytes")
        yield hdus


def _literal(file: Any) -> str:
    """A name for an open file. CFITSIO takes brackets and `$` in a path for its own syntax."""
    return f"/dev/fd/{file.fileno()}"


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
