"""Exporting the Lyα forest's fluctuations for picca."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.exports.tables import provenance
from fiberscope.files import PathLike
from fiberscope.io import picca
from fiberscope.quasars.catalogue import quasar_catalogue
from fiberscope.quasars.continua import continua
from fiberscope.spectra import KEY
from fiberscope.spenderq.absorption.forest import GRID, REGIONS, Forests, ForestStack, cut_forests
from fiberscope.workspace import Workspace

MIN_PIXELS = 150  # as in the SpenderQ paper
_FOLDERS = {"A": "", "B": "B"}
_MARKER = "fiberscope.json"


def export_deltas(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """Write region A to `out/Delta` and region B to `out/B/Delta`, each with its `Log`.

    Each quasar that the model fits counts once. `quasar_catalogue` takes the keywords.

    Returns:
        The number of forests in region A.
    """
    workspace, out = Workspace(workspace), Path(out).resolve()
    if out.exists() and not (out / _MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} holds something else: name a new or empty folder")
    quasars = quasar_catalogue(workspace, **which).dropna(subset=["RA", "DEC"])
    quasars = quasars[quasars["FIT_OK"].fillna(False)]
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out.parent) as name:
        scratch = Path(name)
        # The mean transmission comes from all forests, so they wait on disk for a second pass.
        stacks, spooled = _spool(workspace, quasars, scratch)
        if not spooled["A"]:
            raise InputError(f"No fitted quasar has a position and {MIN_PIXELS} forest pixels")
        for region in filter(spooled.get, REGIONS):
            _write_region(scratch / "new" / _FOLDERS[region], stacks[region], spooled[region])
        about = json.dumps(
            provenance(workspace, workspace.counted(everything=True), "deltas", **which),
            indent=1,
            default=str,
        )
        _install(scratch, out, about)
    return sum(len(rows) for rows, _ in spooled["A"])


def _spool(
    workspace: Workspace, quasars: pd.DataFrame, scratch: Path
) -> tuple[dict[str, ForestStack], dict[str, list[tuple[pd.DataFrame, Path]]]]:
    stacks = {region: ForestStack() for region in REGIONS}
    spooled: dict[str, list[tuple[pd.DataFrame, Path]]] = {region: [] for region in REGIONS}
    for number, (_, rows) in enumerate(quasars.groupby(KEY[:2])):
        arm = workspace.load(rows).merged()
        continuum = continua(workspace, rows, std=False).observed(arm.wave)[0]
        for region in REGIONS:
            forests = cut_forests(arm, continuum, rows["Z"].to_numpy(), region).on_grid(arm.wave)
            if (long := np.count_nonzero(forests.ivar, axis=1) >= MIN_PIXELS).any():
                forests = Forests(*(part[long] for part in forests))
                stacks[region].add(forests)
                np.save(path := scratch / f"{region}{number}.npy", forests)
                spooled[region].append((rows.loc[long, ["TARGETID", "RA", "DEC", "Z"]], path))
    return stacks, spooled


def _write_region(
    folder: Path, stack: ForestStack, spooled: list[tuple[pd.DataFrame, Path]]
) -> None:
    mean, variance = stack.mean(), stack.variance()
    for number, (rows, path) in enumerate(spooled):
        forests = Forests(*np.load(path))
        inside = forests.ivar > 0
        images = {
            "DELTA": forests.transmission / mean - 1,
            "WEIGHT": forests.weights(variance) * mean**2,
            "CONT": forests.continuum * mean,
        }
        snr = (forests.transmission * np.sqrt(forests.ivar)).sum(axis=1) / inside.sum(axis=1)
        images = {name: np.where(inside, image, np.nan) for name, image in images.items()}
        target = folder / f"Delta/delta-{number}.fits.gz"
        picca.write_deltas(target, GRID, rows.assign(MEANSNR=snr), images)
        path.unlink()
    picca.write_attributes(folder / "Log/delta_attributes.fits.gz", GRID, mean, variance / mean**2)


def _install(scratch: Path, out: Path, about: str) -> None:
    """Swap whole folders in, leaving whatever else the user keeps in `out`."""
    out.mkdir(exist_ok=True)
    (out / _MARKER).write_text(about)
    parts = [Path(folder, part) for folder in _FOLDERS.values() for part in ("Log", "Delta")]
    for number, part in enumerate(parts):
        if (out / part).exists():
            shutil.move(out / part, scratch / f"old{number}")
    for part in parts:
        if (scratch / "new" / part).exists():
            (out / part).parent.mkdir(exist_ok=True)
            shutil.move(scratch / "new" / part, out / part)
