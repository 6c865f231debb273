"""Exporting labels: as a table, as prospect's CSV, and with the spectra themselves."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import fitsio
import numpy as np
import pandas as pd

from fiberscope.columns import KEY_TYPES, SPECTRA_COLUMNS
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.desi_writer import write_coadd
from fiberscope.io.prospect import to_prospect
from fiberscope.io.table_writer import write_table
from fiberscope.labels.consensus import count_votes
from fiberscope.labels.label import (
    LABEL_COLUMNS,
    Entry,
    entry_frame,
    key_frame,
    observations_of,
)
from fiberscope.labels.store import LabelStore
from fiberscope.labels.tally import tally
from fiberscope.labels.travel import design_columns, write_design
from fiberscope.spectra import KEY, Arm, Spectra
from fiberscope.workspace import Workspace

MAX_SPECTRA = 20_000  # about 2 GB


def label_table(
    store: LabelStore, campaign: str | None = None, *, seen_by: str | None = None
) -> pd.DataFrame:
    """A row for each label, ruling and bulk tag, beside what the workspace knows of its spectrum.

    CONSENSUS is the one verdict under which the spectrum counts in the tally. STRATUM and
    DESIGN let an import rebuild the campaign.
    """
    entries = store.entries(campaign, seen_by=seen_by)
    verdicts = {key: votes.consensus for key, votes in count_votes(entries).items()}
    entries += [] if campaign else store.bulk_entries(seen_by=seen_by)
    table = _joined(store.workspace, entries, SPECTRA_COLUMNS)
    table["CONSENSUS"] = pd.array([verdicts.get(e.observation) for e in entries], "string")
    for name, values in design_columns(store, entries, seen_by).items():
        table[name] = pd.array(values, "string")
    return store.blinding(seen_by).mask(table)


def export_labels(
    workspace: PathLike | Workspace,
    out: PathLike,
    campaign: str | None = None,
    *,
    seen_by: str | None = None,
    store: LabelStore | None = None,
) -> int:
    """Write `label_table` as .csv, .fits, .parquet or .xlsx.

    Args:
        workspace: Whose labels.
        out: The file.
        campaign: Only this campaign's labels.
        seen_by: Leave out what a blind campaign keeps from this person.
        store: The workspace's label store, if one is already open.

    Returns:
        The number of rows.
    """
    store = store or LabelStore(workspace)
    store.workspace.check_output(out)
    table = label_table(store, campaign, seen_by=seen_by)
    return write_table(table, out, provenance(store, campaign, seen_by))


def export_prospect(
    workspace: PathLike | Workspace,
    out: PathLike,
    campaign: str | None = None,
    *,
    seen_by: str | None = None,
    store: LabelStore | None = None,
) -> int:
    """Write the inspectors' labels as prospect's CSV. Otherwise as `export_labels`."""
    if Path(out).suffix.lower() != ".csv":
        raise InputError(f"{out}: prospect's format is CSV, so end the name in .csv")
    store = store or LabelStore(workspace)
    store.workspace.check_output(out)
    entries = [e for e in store.entries(campaign, seen_by=seen_by) if e.action == "label"]
    columns = [*KEY, "EXPID", "NIGHT", "TILEID", "SPECTYPE", "Z", "DELTACHI2"]
    table = to_prospect(_joined(store.workspace, entries, columns))
    return write_table(table, out, provenance(store, campaign, seen_by))


def export_labelled_spectra(
    workspace: PathLike | Workspace,
    out: PathLike,
    campaign: str | None = None,
    *,
    seen_by: str | None = None,
    store: LabelStore | None = None,
) -> int:
    """Write each inspected spectrum once, as a DESI coadd file. Otherwise as `export_labels`.

    The EXTRA_CATALOG table holds their redshifts, identities, consensus verdicts and tags.
    """
    if Path(out).suffix.lower() != ".fits":
        raise InputError(f"{out}: spectra are written as FITS, so end the name in .fits")
    store = store or LabelStore(workspace)
    store.workspace.check_output(out)
    entries = store.entries(campaign, seen_by=seen_by)
    keys = dict.fromkeys(entry.observation for entry in entries)
    if not keys:
        raise InputError("No spectrum is labelled yet, so there is none to export")
    if len(keys) > MAX_SPECTRA:
        raise InputError(
            f"{len(keys):,} spectra are labelled, and one file holds {MAX_SPECTRA:,}: "
            "export them campaign by campaign"
        )
    rows = store.workspace.lookup(key_frame(keys))
    if len(rows) < len(keys):
        lost = min(set(keys) - set(observations_of(rows)))
        raise InputError(
            f"{len(keys) - len(rows):,} labelled spectra, such as TARGETID {lost.targetid} of "
            f"{lost.batch}, are not in the workspace: scan their files again"
        )
    batches = [batch for _, batch in rows.groupby(KEY[:2])]
    rows = pd.concat(batches, ignore_index=True)
    spectra = Spectra(_stacked([store.workspace.load(batch) for batch in batches]), rows)

    # specutils knows a coadd by its INFIL000 keyword and its SCORES table.
    header = {"INFIL000": "labelled with fiberscope", "SIMULATE": store.workspace.simulated}
    with tempfile.TemporaryDirectory() as folder, atomic(out) as partial:
        draft = Path(folder, "spectra.fits")
        write_coadd(draft, spectra, header)
        with fitsio.FITS(draft, "rw") as hdus:
            hdus.write({"TARGETID": rows["TARGETID"].to_numpy("i8")}, extname="SCORES")
            hdus.write(_catalogue(rows, entries), extname="EXTRA_CATALOG", header={"ESCAPED": True})
            for name, value in provenance(store, campaign, seen_by).items():
                hdus[0].write_history(f"{name}: {value}".encode("unicode_escape").decode())
        shutil.move(draft, partial)
    return len(rows)


def provenance(store: LabelStore, campaign: str | None, seen_by: str | None) -> dict[str, Any]:
    """What a reader of the file needs to know to quote it."""
    counts = tally(store, campaign, seen_by=seen_by)
    about = {
        "workspace": store.workspace.path.resolve().name,
        "simulated": store.workspace.simulated,
        "anomaly": f"{counts.anomaly} of {counts.n}: {counts.share}, 95% interval",
        "describes": counts.describes,
    }
    if campaign:
        found = store.campaign(campaign)
        about |= {"campaign": found.name, "views": found.views, "seed": found.design.seed}
        if found.open_to(seen_by):
            about["design"] = write_design(found)
    return about


def _joined(workspace: Workspace, entries: list[Entry], columns: list[str]) -> pd.DataFrame:
    """A label whose spectrum has left the workspace keeps its row, with nulls."""
    labels = entry_frame(entries)
    known = workspace.lookup(labels[KEY].drop_duplicates(), columns=columns).astype(KEY_TYPES)
    return labels.merge(known, on=KEY, how="left")[[*columns, *LABEL_COLUMNS]]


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


def _catalogue(rows: pd.DataFrame, entries: list[Entry]) -> dict[str, np.ndarray]:
    votes, keys = count_votes(entries), observations_of(rows)
    tags: dict[Any, set[str]] = {key: set() for key in keys}
    for entry in entries:
        tags[entry.observation].update(entry.label.tags)
    text = {name: rows[name].fillna("") for name in ("PRODUCTION", "BATCH", "PROGRAM", "SPECTYPE")}
    text["LABEL"] = [votes[key].consensus if key in votes else "" for key in keys]
    text["TAGS"] = [";".join(sorted(tags[key])) for key in keys]
    whole, real = ("TARGETID", "SLOT", "TILEID", "NIGHT", "ZWARN"), ("Z", "ZERR", "DELTACHI2")
    return (
        {name: rows[name].fillna(-1).to_numpy("i8") for name in whole}
        | {name: rows[name].to_numpy("f8", na_value=np.nan) for name in real}
        | {name: np.array([t.encode("unicode_escape") for t in text[name]]) for name in text}
    )
