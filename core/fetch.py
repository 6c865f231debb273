"""Downloading public data: a DESI tile, listed targets, or SpenderQ's published weights."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import sparcl
from fiberscope.io.desi_writer import write_coadd, write_redrock
from fiberscope.io.outputs import check_output, sha256_of
from fiberscope.io.sparcl_service import PAGE, SPARCL_URL, Service
from fiberscope.io.tables import parse_ids, read_table
from fiberscope.io.target_lists import read_targets

DR1_URL = "https://data.desi.lbl.gov/public/dr1/spectro/redux/iron"
WEIGHTS_URL = (
    "https://github.com/galactic-ai/SpenderQ/raw/"
    "944598a0531ab0c4766deb167c8b12af93f9a5c5/src/spenderq/dat"
)
WEIGHTS = "qso.dr1.hiz.i3.pt"  # the last of five rounds, which alone decides the continuum
MAX_POSITIONS = 1000  # each takes a request of its own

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


class Fetched(NamedTuple):
    """What `fetch_targets` did.

    Attributes:
        folder: Ready for `scan`.
        spectra: How many spectra of the list it holds.
        missing: TARGETID, RA and DEC of the entries that the data release does not have.
    """

    folder: Path
    spectra: int
    missing: pd.DataFrame


def fetch_targets(
    targets: Any,
    out: PathLike,
    *,
    release: str = "DESI-DR1",
    url: str = SPARCL_URL,
    progress: Progress = None,
) -> Fetched:
    """Download one spectrum of each listed target from SPARCL. Run it again to resume.

    Args:
        targets: A list as `scan` takes it: TARGETIDs, or positions.
        out: Gets a coadd and a redrock file for each 500 spectra.
        release: As SPARCL names it.
        url: Of the service. Its client unpickles what it sends, so it must be one you trust.
        progress: Called with (rows done, rows to do).
    """
    out = Path(out)
    check_output(out)
    if out.is_file():
        raise InputError(f"{out} is a file: name a folder for the spectra")
    listed = read_targets(targets).table[["TARGETID", "RA", "DEC"]]
    if (positions := listed["TARGETID"].isna().sum()) > MAX_POSITIONS:
        raise InputError(
            f"The list has {positions:,} positions; SPARCL is asked for {MAX_POSITIONS:,} at most"
        )
    service = Service(release, url)
    prefix = f"sparcl-{sparcl.production_of(service.release)}"
    have = {
        targetid
        for path in out.glob(f"coadd-{prefix}-*.fits")
        for targetid in read_table(path, ["TARGETID"], optional=[])["TARGETID"].tolist()
    }
    found: list[int | None] = []
    for start in range(0, len(listed), PAGE):
        if progress:
            progress(start, len(listed))
        records = _look_up(service, listed[start : start + PAGE])
        found += [sparcl.targetid_of(record) if record else None for record in records]
        wanted = {sparcl.targetid_of(record): record for record in records if record}
        if new := [record for targetid, record in wanted.items() if targetid not in have]:
            spectra = service.spectra(new)
            ids = spectra.targets["TARGETID"].to_numpy()
            name = f"{prefix}-{hashlib.sha256(ids.tobytes()).hexdigest()[:8]}.fits"
            write_redrock(out / f"redrock-{name}", spectra.targets)  # first: a coadd means done
            header = {"SPECPROD": sparcl.production_of(service.release)}
            write_coadd(out / f"coadd-{name}", spectra, header)
            have.update(ids.tolist())
    if have.isdisjoint(found):
        raise InputError(f"{service.release} at SPARCL has none of the {len(listed):,} targets")
    return Fetched(out, len(have.intersection(found)), listed[[each not in have for each in found]])


def _look_up(service: Service, rows: pd.DataFrame) -> list[dict[str, Any] | None]:
    ids = rows["TARGETID"].dropna().tolist()
    named = service.with_ids(ids) if ids else {}
    return [
        service.nearest(ra, dec) if pd.isna(targetid) else named.get(targetid)
        for targetid, ra, dec in rows.itertuples(index=False)
    ]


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


def _download(root: str, out: Path, name: str, digest: str | None = None) -> Path:
    path, url = out / name, f"{root}/{name}"
    if path.exists() and digest in (None, sha256_of(path)):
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
        if digest in (None, sha256_of(partial)):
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
