"""Maps that span many tiles, or are limited to a class or a range of redshift."""

import tempfile
from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.qa.embedding.selection import MIN_SPECTRA, embed_flux, linking_length
from fiberscope.qa.faults.features import CLASSES
from fiberscope.spectra import KEY, Spectra
from fiberscope.workspace import Workspace

MAX_SPECTRA = 100_000  # the search for exact neighbours grows as the square of the number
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
        InputError: Under 20 or over 100,000 spectra are chosen, or their grids differ.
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

    with tempfile.TemporaryFile(dir=workspace.path) as scratch:
        flux = _gather(workspace, rows, scratch, progress)
        layout = embed_flux([flux], seed=seed, progress=progress).drop(columns="SIMILAR")
    frame = rows[KEY].join(layout)
    info = {"tiles": tiles, "spectype": spectype, "z_min": z_min, "z_max": z_max, "seed": seed}
    workspace.save_map(name, frame, info | {"linking_length": linking_length(len(frame))})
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
    """(N, n) the rows' flux, mapped from `scratch`. An arm that a batch lacks is zeros."""
    batches = [part for _, part in rows.groupby(KEY[:2], sort=False)]
    grids = _common_grids([workspace.load(part.drop_duplicates("FILE")) for part in batches])
    for done, part in enumerate(batches, 1):
        arms = workspace.load(part).arms
        flux = np.zeros((len(part), sum(map(len, grids.values()))), "f4")
        start = 0
        for name, grid in grids.items():
            if name in arms:
                first = start + np.abs(grid - arms[name].wave[0]).argmin()
                flux[:, first : first + len(arms[name].wave)] = arms[name].flux
            start += len(grid)
        scratch.write(flux.data)
        if progress:
            progress(done, len(batches))
    scratch.flush()
    return np.memmap(scratch, "f4", "r").reshape(len(rows), -1)


def _common_grids(samples: list[Spectra]) -> dict[str, np.ndarray]:
    """By arm, a grid of which every batch's is a stretch, as SDSS plates' are."""
    grids: dict[str, np.ndarray] = {}
    for sample in samples:
        shared = not grids or bool(grids.keys() & sample.arms.keys())
        for name, arm in sample.arms.items():
            grid = grids.get(name, arm.wave)
            before, after = arm.wave < grid[0] - 0.1, arm.wave > grid[-1] + 0.1
            grid = grids[name] = np.concatenate([arm.wave[before], grid, arm.wave[after]])
            stretch = grid[np.abs(grid - arm.wave[0]).argmin() :][: len(arm.wave)]
            shared &= len(stretch) == len(arm.wave) and np.allclose(stretch, arm.wave, 0, 0.1)
        if not shared:
            raise InputError(
                f"Batch {sample.targets['BATCH'][0]} is on other wavelengths than the rest, so "
                "they cannot share a map: choose tiles, or scan each survey into its own workspace"
            )
    return grids
