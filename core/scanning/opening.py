"""What a page is given, a file or a list: shown at once, and scanned behind."""

import gzip
import math
import re
import tempfile
import zlib
from itertools import count
from pathlib import Path

from fiberscope.errors import InputError
from fiberscope.io import fits
from fiberscope.io.batches import find_batches
from fiberscope.io.reading import read_batch
from fiberscope.io.target_lists import read_targets
from fiberscope.scanning.behind import refuse_if_busy, scan_behind, scans_of
from fiberscope.scanning.keeping import keep_spectra
from fiberscope.scanning.scanner import Scanner
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists

MAX_FILE_BYTES, MAX_LIST_BYTES = 20 * 2**20, 5 * 2**20
_MAX_UNPACKED = 10 * MAX_FILE_BYTES


def add_file(workspace: Workspace, filename: str, content: bytes) -> dict[str, str]:
    """Keep the spectra of a dropped file, and scan them behind; return the URL options for them.

    They become a batch of their own, whatever the file's name, and so replace nothing.
    """
    refuse_if_busy()
    with tempfile.TemporaryDirectory() as folder:
        # A made-up TARGETID comes from the folder's name, so this one stands for the content.
        path = _saved(Path(folder, f"{zlib.crc32(content)}"), filename, content, MAX_FILE_BYTES)
        try:
            _refuse_huge_images(path)
            batches, problems = find_batches(path)
            if not batches:
                raise InputError(problems[0] if problems else f"{path}: holds no spectra")
            spectra = read_batch(batches[0])
        except InputError as error:
            raise InputError(str(error).replace(f"{path.parent}/", "")) from error
    prefix = re.sub(r"[^\w+-]+", "_", path.name.partition(".")[0], flags=re.ASCII)[:40]
    files = keep_spectra([spectra], workspace, f"dropped-{prefix}")[0]
    shown = Scanner(workspace).preview(files)
    scan_behind(files, workspace.path)
    return shown


def add_list(workspace: Workspace, name: str, content: str | bytes, filename: str = "") -> str:
    """Keep a pasted or uploaded list, and scan it behind; return its name, which is a new one.

    Its targets are looked for in the workspace, and under the paths that `open` was given.
    """
    refuse_if_busy()
    content = content.encode() if isinstance(content, str) else content
    with tempfile.TemporaryDirectory() as folder:
        path = _saved(Path(folder), filename or "The list", content, MAX_LIST_BYTES)
        try:
            targets = read_targets(path, name.strip() or (None if filename else "pasted"))
        except InputError as error:
            raise InputError(str(error).replace(f"{folder}/", "")) from error
    stem, taken = Lists.fitted(targets.name, room=4), Lists(workspace).names()
    names = (stem if number == 1 else f"{stem} {number}" for number in count(1))
    targets = targets._replace(name=next(name for name in names if name not in taken))
    opened = next((scan for scan in scans_of(workspace.path) if scan.previews), None)
    paths, options = (opened.paths, opened.options) if opened else ([], {})
    options = {key: value for key, value in options.items() if key not in ("interval", "force")}
    options["targets"] = targets
    name = Scanner(workspace, **options).preview(paths)["list"]
    scan_behind(paths, workspace.path, **options)
    return name


def _refuse_huge_images(path: Path) -> None:
    """FITS has a compression of its own."""
    if fits.is_fits(path):
        with fits.opened(path) as hdus:
            shapes = [hdu.get_dims() for hdu in hdus if hdu.get_exttype() == "IMAGE_HDU"]
        if 4 * sum(math.prod(map(int, shape)) for shape in shapes) > _MAX_UNPACKED:
            raise InputError(f"{path} unpacks to over {_MAX_UNPACKED >> 20} MB")


def _saved(folder: Path, filename: str, content: bytes, limit: int) -> Path:
    """The content as a file whose name, which a visitor chose, can lead nowhere else."""
    name = re.sub(r"[/\\\x00-\x1f]", "_", filename).encode()[-120:].decode(errors="ignore")
    path = folder / (name.lstrip(". ") or "file")
    if len(content) > limit:
        raise InputError(f"{path.name} is over {limit >> 20} MB: give it to `fiberscope open`")
    folder.mkdir(exist_ok=True)
    path.write_bytes(content)
    if content.startswith(b"\x1f\x8b"):
        try:
            with gzip.open(path) as file:
                size = file.seek(_MAX_UNPACKED + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path.name}: corrupt gzip ({error})") from error
        if size > _MAX_UNPACKED:
            raise InputError(f"{path.name} unpacks to over {_MAX_UNPACKED >> 20} MB")
    return path
