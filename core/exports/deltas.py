"""Exporting the Lyα forest's fluctuations for picca."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.exports.quasars import quasar_provenance
from fiberscope.files import PathLike, path_list
from fiberscope.io import picca
from fiberscope.io.masks import Masks
from fiberscope.quasars import masking
from fiberscope.quasars.catalogue import require_one_model, select_quasars
from fiberscope.quasars.continua import continua
from fiberscope.spectra import KEY
from fiberscope.spenderq.absorption.forest import (
    GRID,
    REGIONS,
    Forests,
    ForestStack,
    cut_forests,
    implausible,
)
from fiberscope.workspace import Workspace

MIN_PIXELS = 150  # as in the SpenderQ paper
_FOLDERS = {"A": "", "B": "B"}
_MARKER = "fiberscope.json"


class _Part(NamedTuple):
    """One batch's forests in one region, waiting on disk; `levels` is their `Forests.levels`."""

    quasars: pd.DataFrame
    levels: np.ndarray
    path: Path


def export_deltas(
    workspace: PathLike | Workspace,
    out: PathLike,
    *,
    masks: PathLike | Iterable[PathLike] = (),
    unmasked: bool = False,
    **which: Any,
) -> int:
    """Write region A to `out/Delta` and region B to `out/B/Delta`, each with its `Log`.

    Each quasar counts once, if the model fits it and its spectrum has no fault.

    Args:
        workspace: What was scanned.
        out: A folder.
        masks: Catalogues of more to mask: damped systems, BAL troughs or wavelengths.
        unmasked: Leave in the sky lines, and the damped systems and BAL troughs that were found.
        **which: As for `quasar_catalogue`.

    Returns:
        The number of forests in region A.
    """
    workspace, out = Workspace(workspace), Path(out).resolve()
    workspace.check_output(out)
    if out.exists() and not (out / _MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} holds something else: name a new or empty folder")
    selection, files = select_quasars(workspace, **which), path_list(masks)
    theirs = _read_masks(files, selection.rows)
    quasars, left_out = _usable(workspace, selection.rows)
    require_one_model(quasars, "continua")
    blinding = picca.blinding(_last_night(workspace, quasars))
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out.parent) as name:
        scratch = Path(name)
        # The mean transmission comes from all forests, so they wait on disk.
        spooled = _spool(workspace, quasars, scratch, theirs, own=not unmasked)
        written = {
            region: _write_region(scratch / "new" / _FOLDERS[region], parts, blinding)
            for region, parts in spooled.items()
        }
        long = sum(len(part.quasars) for part in spooled["A"])
        left_out[f"under {MIN_PIXELS} pixels in region A"] = len(quasars) - long
        left_out["an implausible mean transmission"] = long - written["A"]
        if not written["A"]:
            causes = "; ".join(f"{cause}: {count:,}" for cause, count in (+left_out).items())
            raise InputError(f"No forest is left to export ({causes or 'no quasar was chosen'})")
        about = quasar_provenance(workspace, selection._replace(rows=quasars), "deltas", which)
        about |= {"forests": written, "quasars_left_out": +left_out, "blinding": blinding}
        about |= {"masks": files, "unmasked": unmasked}
        _install(scratch, out, json.dumps(about, indent=1, default=str))
    return written["A"]


def _read_masks(files: Iterable[PathLike], quasars: pd.DataFrame) -> Masks:
    masks = Masks()
    for file in files:
        if (named := masks.read(file)) and named.isdisjoint(quasars["TARGETID"].tolist()):
            raise InputError(f"{file}: none of its TARGETIDs is among these quasars")
    return masks


def _usable(workspace: Workspace, quasars: pd.DataFrame) -> tuple[pd.DataFrame, Counter[str]]:
    """The rows that may give a forest, and how many do not, by cause."""
    left_out: Counter[str] = Counter()
    faulty = workspace.lookup(quasars, ["CANDIDATE"])["CANDIDATE"].fillna(False)
    causes = {
        "no forest in range": quasars["TRANSMISSION"].isna(),
        "no position": quasars[["RA", "DEC"]].isna().any(axis=1),
        "not fitted": ~quasars["FIT_OK"].fillna(False),
        "a fault in the spectrum": faulty,
    }
    keep = np.ones(len(quasars), bool)
    for cause, applies in causes.items():
        left_out[cause] = int((keep & applies).sum())
        keep &= ~applies.to_numpy(bool)
    return quasars[keep], left_out


def _last_night(workspace: Workspace, quasars: pd.DataFrame) -> int:
    """Of the real observations behind these spectra; 0 if no file says."""
    real = workspace.batches().query("not SIMULATED")[KEY[:2]]
    nights = [0]
    for _, rows in quasars.merge(real).groupby(KEY[:2]):
        if rows["NIGHT"].notna().all():
            nights.append(rows["NIGHT"].max())
        else:
            files = {workspace.source(row) for row in rows[KEY].to_dict("records")}
            nights += [picca.last_night(file, rows["TARGETID"].to_numpy()) for file in files]
    return int(max(nights))


def _spool(
    workspace: Workspace, quasars: pd.DataFrame, scratch: Path, masks: Masks, own: bool
) -> dict[str, list[_Part]]:
    spooled: dict[str, list[_Part]] = {region: [] for region in REGIONS}
    for number, (_, rows) in enumerate(quasars.groupby(KEY[:2])):
        arm = workspace.load(rows).merged()
        continuum = continua(workspace, rows, std=False).observed(arm.wave)[0]
        masking.mask_forests(arm, continuum, workspace.lookup(rows, masking.COLUMNS), masks, own)
        for region in REGIONS:
            forests = cut_forests(arm, continuum, rows["Z"].to_numpy(), region).on_grid(arm.wave)
            if (long := np.count_nonzero(forests.ivar, axis=1) >= MIN_PIXELS).any():
                forests = forests.take(long)
                np.save(path := scratch / f"{region}{number}.npy", forests)
                listed = rows.loc[long, ["TARGETID", "RA", "DEC", "Z"]]
                spooled[region].append(_Part(listed, forests.levels(), path))
    return spooled


def _write_region(folder: Path, parts: list[_Part], blinding: str) -> int:
    if not parts:
        return 0
    sound = ~implausible(np.concatenate([part.levels for part in parts]))
    starts = np.cumsum([len(part.quasars) for part in parts])[:-1]
    kept = [pair for pair in zip(parts, np.split(sound, starts), strict=True) if pair[1].any()]
    if not kept:
        return 0
    stack = ForestStack()
    for part, rows in kept:
        stack.add(Forests(*np.load(part.path)).take(rows))
    mean, variance = stack.mean(), stack.variance()
    for number, (part, rows) in enumerate(kept):
        forests = Forests(*np.load(part.path)).take(rows)
        inside = forests.ivar > 0
        images = {
            "DELTA": forests.transmission / mean - 1,
            "WEIGHT": forests.weights(variance) * mean**2,
            "CONT": forests.continuum * mean,
        }
        snr = (forests.transmission * np.sqrt(forests.ivar)).sum(axis=1) / inside.sum(axis=1)
        images = {name: np.where(inside, image, np.nan) for name, image in images.items()}
        target = folder / f"Delta/delta-{number}.fits.gz"
        picca.write_deltas(target, GRID, part.quasars[rows].assign(MEANSNR=snr), images, blinding)
        part.path.unlink()
    picca.write_attributes(folder / "Log/delta_attributes.fits.gz", GRID, mean, variance / mean**2)
    return int(sound.sum())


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
