"""Labelled spectra in a file laid out as a DESI coadd."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import fitsio
import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.desi_writer import write_coadd
from fiberscope.labels.consensus import Voting
from fiberscope.labels.frames import rows_in, tags_of
from fiberscope.spectra import KEY, Arm, Spectra
from fiberscope.workspace import Workspace

MAX_SPECTRA = 20_000  # about 2 GB


def write_labelled_spectra(
    workspace: Workspace, labels: pd.DataFrame, out: PathLike, provenance: dict[str, Any]
) -> int:
    """Write each spectrum of a table of labels once, and return their number."""
    voting = Voting(labels)
    keys = voting.spectra
    if keys.empty:
        raise InputError("No spectrum is labelled yet, so there is none to export")
    if len(keys) > MAX_SPECTRA:
        raise InputError(
            f"{len(keys):,} spectra are labelled, and one file holds {MAX_SPECTRA:,}: "
            "export them campaign by campaign"
        )
    rows = workspace.lookup(keys)
    if len(lost := keys[rows_in(rows, keys) < 0]):
        raise InputError(
            f"{len(lost):,} labelled spectra, such as TARGETID {lost['TARGETID'].iloc[0]} of "
            f"{lost['BATCH'].iloc[0]}, are not in the workspace: scan their files again"
        )
    batches = [batch for _, batch in rows.groupby(KEY[:2])]
    rows = pd.concat(batches, ignore_index=True)
    spectra = Spectra(_stacked([workspace.load(batch) for batch in batches]), rows)
    catalogue = _catalogue(rows, voting.verdicts.take(rows_in(keys, rows)), tags_of(labels))

    # specutils knows a coadd by its INFIL000 keyword and its SCORES table.
    header = {"INFIL000": "labelled with fiberscope", "SIMULATE": workspace.simulated}
    with tempfile.TemporaryDirectory() as folder, atomic(out) as partial:
        draft = Path(folder, "spectra.fits")
        write_coadd(draft, spectra, header)
        with fitsio.FITS(draft, "rw") as hdus:
            hdus.write({"TARGETID": rows["TARGETID"].to_numpy("i8")}, extname="SCORES")
            hdus.write(catalogue, extname="EXTRA_CATALOG", header={"ESCAPED": True})
            for name, value in provenance.items():
                hdus[0].write_history(f"{name}: {value}".encode("unicode_escape").decode())
        shutil.move(draft, partial)
    return len(rows)


def _stacked(parts: list[Spectra]) -> dict[str, Arm]:
    """Several batches' arms as one set. A spectrum has no good pixel where it has no data."""
    grids: dict[str, np.ndarray] = {}
    placed, start = [], 0
    for part in parts:
        for name, arm in part.arms.items():
            while (wave := _common_grid(grids.get(name, arm.wave), arm.wave)) is None:
                name += "X"  # the same arm on another grid, as in some mocks
            grids[name] = wave
            placed.append((name, slice(start, start + len(part)), arm))
        start += len(part)
    arms = {name: Arm.blank(wave, start) for name, wave in grids.items()}
    for name, rows, arm in placed:
        whole = arms[name]
        where = rows, np.searchsorted(whole.wave, arm.wave - 0.01)
        whole.flux[where], whole.ivar[where], whole.mask[where] = arm.flux, arm.ivar, arm.mask
    return arms


def _common_grid(one: np.ndarray, other: np.ndarray) -> np.ndarray | None:
    """The union of two grids, or None if the pixels of one fall between those of the other."""
    both = np.sort(np.concatenate([one, other]))
    union = both[np.diff(both, prepend=0) > 0.01]
    return (
        union
        if np.diff(union).min() > 0.9 * min(np.diff(one).min(), np.diff(other).min())
        else None
    )


def _catalogue(rows: pd.DataFrame, verdicts: Any, tags: pd.DataFrame) -> dict[str, np.ndarray]:
    text = {name: rows[name].fillna("") for name in ("PRODUCTION", "BATCH", "PROGRAM", "SPECTYPE")}
    tags = tags.sort_values("TAG")
    joined = tags["TAG"].groupby(rows_in(rows, tags)).agg(";".join)
    text |= {"LABEL": verdicts.fillna(""), "TAGS": joined.reindex(rows.index, fill_value="")}
    whole, real = ("TARGETID", "SLOT", "TILEID", "NIGHT", "ZWARN"), ("Z", "ZERR", "DELTACHI2")
    return (
        {name: rows[name].fillna(-1).to_numpy("i8") for name in whole}
        | {name: rows[name].to_numpy("f8", na_value=np.nan) for name in real}
        | {name: np.array([t.encode("unicode_escape") for t in text[name]]) for name in text}
    )
