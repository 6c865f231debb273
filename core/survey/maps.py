"""Maps that span many tiles, or are limited to a class or a range of redshift."""

import tempfile
from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.qa.embedding.recipes import linking_length
from fiberscope.qa.embedding.selection import MIN_SPECTRA, embed_flux
from fiberscope.resampling import common_grids
from fiberscope.spectra import CLASSES, KEY, ONE_ARM, Arm, Spectra
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists

MAX_SPECTRA = 100_000  # the search for exact neighbours grows as the square of the number
_IN_MEMORY = 2000  # spectra
_MAX_NAME = 40


def embed(
    workspace: PathLike | Workspace,
    name: str,
    *,
    tiles: Iterable[int] | None = None,
    spectype: str | None = None,
    z_min: float | None = None,
    z_max: float | None = None,
    seed: int = 42,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Embed chosen spectra together, as a tile's are, and store the map in the workspace.

    The flux is read again from the FITS files into a temporary file in the workspace, 32 kB a
    spectrum, so memory stays at about that of one batch.

    Args:
        workspace: Holds the scanned batches.
        name: Of the map. One of the same name is replaced.
        tiles: TILEIDs; by default every batch that counts.
        spectype: GALAXY, QSO or STAR.
        z_min: The lowest redshift, inclusive.
        z_max: The highest.
        seed: Of the layout.
        progress: Called with (done, total), for the reading and then for the neighbours.

    Returns:
        The map: the `KEY` columns, UMAP_X, UMAP_Y, FOF_SIZE and FOF_CANDIDATE.

    Raises:
        InputError: Under 20 or over 100,000 spectra are chosen.
    """
    workspace, name = Workspace(workspace), name.strip()
    if not 0 < len(name.encode()) <= _MAX_NAME:
        raise InputError(f"A map's name takes 1 to {_MAX_NAME} characters")
    if name.lower() == "quasars":
        raise InputError("`quasars` is the map of latents that a scan keeps: choose another name")
    if seed < 0:
        raise InputError(f"The seed cannot be negative, as {seed} is")
    tiles = None if tiles is None else sorted({int(tile) for tile in tiles})
    spectype = spectype.strip().upper() if spectype else None
    rows = _choose(workspace, tiles, spectype, z_min, z_max)

    info = {"tiles": tiles, "spectype": spectype, "z_min": z_min, "z_max": z_max}
    return map_rows(workspace, name, rows, info, seed=seed, progress=progress)


def map_list(workspace: Workspace, name: str, seed: int) -> None:
    """Give a list its map, unless it has the same one already. A short list has none."""
    rows, title = (
        workspace.lookup(Lists(workspace).rows(name), ["FILE", "CHECKSUM"]),
        Lists.map_name(name),
    )
    info = {"list": name, "spectra": int(pd.util.hash_pandas_object(rows).sum()), "seed": seed}
    if not MIN_SPECTRA <= len(rows) <= MAX_SPECTRA:
        workspace.drop_map(title)
    elif title not in workspace.maps() or not info.items() <= workspace.map_info(title).items():
        map_rows(workspace, title, rows, info, seed=seed)


def map_rows(
    workspace: Workspace,
    name: str,
    rows: pd.DataFrame,
    info: dict[str, Any],
    *,
    seed: int = 42,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """`embed` for any stored rows, which need the `KEY` columns and FILE."""
    rows = rows.sort_values(KEY[:2], kind="stable", ignore_index=True)
    with tempfile.TemporaryFile(dir=workspace.path) as scratch:
        flux = _gather(workspace, rows, scratch, progress)
        layout = embed_flux([flux], seed=seed, progress=progress).drop(columns="SIMILAR")
    frame = rows[KEY].join(layout)
    workspace.save_map(
        name, frame, info | {"seed": seed, "linking_length": linking_length(len(frame))}
    )
    return frame


def _choose(
    workspace: Workspace,
    tiles: list[int] | None,
    spectype: str | None,
    z_min: float | None,
    z_max: float | None,
) -> pd.DataFrame:
    """The keys and FILE of the chosen spectra, batch by batch."""
    batches = workspace.counted().batches
    if tiles is not None:
        if missing := set(tiles) - set(batches["TILEID"].dropna()):
            raise InputError(f"Tile {min(missing)} is not in the workspace: scan it first")
        batches = batches[batches["TILEID"].isin(tiles)]
    if spectype and spectype not in CLASSES:
        raise InputError(f"No class named {spectype!r}; there are: {', '.join(CLASSES)}")
    tests: dict[str, Any] = {"SPECTYPE = ?": spectype, "Z >= ?": z_min, "Z <= ?": z_max}
    tests = {test: value for test, value in tests.items() if value is not None}
    chosen, values = f"FROM spectra WHERE {' AND '.join(tests) or 'true'}", list(tests.values())
    count = workspace.sql(f"SELECT count(*) AS n {chosen}", values, batches)["n"][0]
    if not MIN_SPECTRA <= count <= MAX_SPECTRA:
        raise InputError(
            f"{count:,} spectra are chosen, and a map takes {MIN_SPECTRA} to {MAX_SPECTRA:,}: "
            "change the tiles, the class or the redshifts"
        )
    order = 'ORDER BY PRODUCTION, BATCH, "INDEX"'
    return workspace.sql(f"SELECT {', '.join(KEY)}, FILE {chosen} {order}", values, batches)


def _gather(
    workspace: Workspace,
    rows: pd.DataFrame,
    scratch: IO[bytes],
    progress: Callable[[int, int], None] | None,
) -> np.ndarray:
    """(N, n) the rows' flux, mapped from `scratch`. An arm that a batch lacks is zeros.

    Where two batches share no arm, every spectrum is merged and resampled onto one grid.
    """
    batches = [part for _, part in rows.groupby(KEY[:2], sort=False)]
    few = len(rows) <= _IN_MEMORY  # then the samples are all, and nothing is read twice
    samples = [
        workspace.load(part) if few else workspace.load(part.drop_duplicates("FILE")).take([0])
        for part in batches
    ]
    kinds = {frozenset(sample.arms) for sample in samples}
    merge = any(one.isdisjoint(other) for one in kinds for other in kinds)

    def arms_of(spectra: Spectra) -> dict[str, Arm]:
        return {ONE_ARM: spectra.merged()} if merge else spectra.arms

    grids = common_grids([{k: arm.wave for k, arm in arms_of(one).items()} for one in samples])
    for done, part in enumerate(batches, 1):
        placed = {name: Arm.blank(grid, len(part)) for name, grid in grids.items()}
        for name, arm in arms_of(samples[done - 1] if few else workspace.load(part)).items():
            placed[name].place(arm, np.arange(len(part)))
        flux = np.hstack([arm.flux for arm in placed.values()])
        scratch.write(flux.data)
        if progress:
            progress(done, len(batches))
    scratch.flush()
    return np.memmap(scratch, "f4", "r").reshape(len(rows), -1)
