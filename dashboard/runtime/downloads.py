"""Files that a page hands to the browser."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from fiberscope.errors import InputError

MAX_DOWNLOAD = 500 * 2**20  # bytes; a download passes through the memory of both ends
FIGURE_FORMATS = {"pdf": "PDF", "svg": "SVG", "png": "PNG", "csv": "Its data (CSV)"}


def written_by(write: Callable[[Path], object], name: str) -> bytes:
    """What `write` puts in a file of this name, which must not come from a visitor unchecked."""
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        if path.stat().st_size > MAX_DOWNLOAD:
            raise InputError("That is over 500 MB, too much for the page: use `fiberscope export`")
        return path.read_bytes()
