"""Downloading public data: a DESI tile, or SpenderQ's published weights."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

import httpx

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io.tables import parse_ids, read_table

DR1_URL = "https://data.desi.lbl.gov/public/dr1/spectro/redux/iron"
WEIGHTS_URL = (
    "https://github.com/galactic-ai/SpenderQ/raw/"
    "944598a0531ab0c4766deb167c8b12af93f9a5c5/src/spenderq/dat"
)
WEIGHTS = "qso.dr1.hiz.i3.pt"  # the last of five rounds, which alone decides the continuum

Progress = Callable[[int, int], None] | None
_ATTEMPTS = 4
_LISTED = re.compile(r"^([0-9a-f]{64}) [ *]((?:coadd|redrock)-(\d)-[\w-]+\.fits)\s*$", re.MULTILINE)


def fetch_tile(
    tile: int,
    out: PathLike,
    *,
    petals: list[int] | None = None,
    url: str = DR1_URL,
    progress: Progress = None,
) -> Path:
    """Download a cumulative tile's coadd and redrock files (about 2 GB), checking their sums.

    Run it again to resume.

    Args:
        tile: Its TILEID.
        out: Becomes a production's root, ready for `scan`.
        petals: Only these.
        url: The root of the production.
        progress: Called with (files done, files to do).

    Returns:
        The tile's folder.
    """
    url, out = url.rstrip("/"), Path(out)
    production = url.rpartition("/")[2]
    listing = _download(url, out, f"tiles-{production}.csv")
    tiles = read_table(listing, ["TILEID", "LASTNIGHT"])
    nights = parse_ids(tiles["LASTNIGHT"])[parse_ids(tiles["TILEID"]) == tile]
    if nights.empty:
        raise InputError(f"The production {production} has no tile {tile}")
    folder = f"tiles/cumulative/{tile}/{nights.max()}"
    sums = _download(url, out, f"{folder}/redux_{production}_{folder.replace('/', '_')}.sha256sum")
    files = [f for f in _LISTED.findall(sums.read_text()) if not petals or int(f[2]) in petals]
    if not files:
        raise InputError(f"{sums} lists no coadd of those petals")
    for done, (digest, name, _) in enumerate(files):
        if progress:
            progress(done, len(files))
        _download(url, out, f"{folder}/{name}", digest)
    return out / folder


def fetch_weights(out: PathLike, *, url: str = WEIGHTS_URL) -> Path:
    """Download SpenderQ's DR1 checkpoint (about 54 MB) into the folder `out`, for `--model`.

    The authors publish no checksum, so the check is that it loads.
    """
    from fiberscope.spenderq.model import load_model

    path = _download(url.rstrip("/"), Path(out), WEIGHTS)
    try:
        load_model(path)
    except InputError:
        path.unlink()
        raise
    return path


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _download(root: str, out: Path, name: str, digest: str | None = None) -> Path:
    path, url = out / name, f"{root}/{name}"
    if path.exists() and digest in (None, _sha256(path)):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, failure = path.with_name(f".{path.name}.download"), ""
    for _ in range(_ATTEMPTS):
        try:
            _append(url, partial)
        except httpx.HTTPStatusError as error:
            raise InputError(f"{url}: the server answers {error.response.status_code}") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            failure = f"{error}; run the command again to resume"
            continue
        if digest in (None, _sha256(partial)):
            return partial.replace(path)
        partial.unlink()
        failure = "the download does not match its published checksum"
    raise InputError(f"{url}: {failure}")


def _append(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=30) as response:
        if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # we have it all
        response.raise_for_status()
        resumed = response.status_code == httpx.codes.PARTIAL_CONTENT
        with partial.open("ab" if resumed else "wb") as file:
            file.writelines(response.iter_bytes())
