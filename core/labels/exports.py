"""Exporting labels: as a table, as prospect's CSV, and with the spectra themselves."""

import shutil
import tempfile
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import fitsio
import numpy as np
import pandas as pd

from fiberscope.columns import KEY_TYPES, SPECTRA_COLUMNS
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.desi_writer import write_coadd
from fiberscope.io.table_writer import write_table
from fiberscope.labels.consensus import count_votes
from fiberscope.labels.label import (
    LABEL_COLUMNS,
    Entry,
    entry_frame,
    key_frame,
    observations_of,
)
from fiberscope.labels.rows import to_prospect
from fiberscope.labels.schemes import DEFAULT
from fiberscope.labels.store import LabelStore
from fiberscope.labels.tally import tally
from fiberscope.labels.travel import design_columns, write_design, write_scheme
from fiberscope.selecting.where import Where
from fiberscope.spectra import KEY, Arm, Spectra
from fiberscope.workspace import Workspace

MAX_SPECTRA = 20_000  # about 2 GB


class _Choice(NamedTuple):
    """Which labels are exported."""

    store: LabelStore
    campaign: str | None
    scheme: str | None
    where: str | None
    seen_by: str | None

    def entries(self, *, bulk: bool = False) -> list[Entry]:
        store, campaign, scheme, where, seen_by = self
        scheme = store.scheme(scheme, campaign).name
        entries = store.entries(campaign, scheme=scheme, seen_by=seen_by)
        entries += store.bulk_entries(seen_by=seen_by) if bulk else []
        if not where:
            return entries
        test = Where(store.workspace, where, store=store, seen_by=seen_by, scheme=scheme)
        return list(compress(entries, test.passing(key_frame(e.observation for e in entries))))

    def provenance(self) -> dict[str, Any]:
        """What a reader of the file needs to know to quote it."""
        store, campaign, scheme, where, seen_by = self
        counts = tally(store, campaign, scheme=scheme, seen_by=seen_by)
        about = {
            "workspace": store.workspace.path.resolve().name,
            "simulated": store.workspace.simulated,
            "scheme": counts.scheme.name,
        }
        if where:
            about |= {"where": where, "describes": "Only the labels that pass the filter."}
        else:
            for name, share in counts.classes.items():
                word = "" if counts.scheme is DEFAULT else "class "
                about[word + name.lower()] = f"{share.k} of {share.n}: {share}, 95% interval"
            about["describes"] = counts.describes
        if campaign:
            found = store.campaign(campaign)
            about |= {"campaign": found.name, "views": found.views, "seed": found.design.seed}
            if found.open_to(seen_by) and not where:
                about["design"] = write_design(found)
        return about


def label_table(
    store: LabelStore,
    campaign: str | None = None,
    *,
    scheme: str | None = None,
    where: str | None = None,
    seen_by: str | None = None,
) -> pd.DataFrame:
    """A row for each label, ruling and bulk tag, beside what the workspace knows of its spectrum.

    CONSENSUS is the one verdict under which the spectrum counts in the tally. STRATUM, DESIGN
    and CLASSES let an import rebuild the campaign and the scheme. See `export_labels` for the rest.
    """
    choice = _Choice(store, campaign, scheme, where, seen_by)
    entries = choice.entries(bulk=not campaign)
    verdicts = {key: votes.consensus for key, votes in count_votes(entries).items()}
    added = {"CONSENSUS": [verdicts.get(entry.observation) for entry in entries]}
    added |= design_columns(store, entries, seen_by)
    if where:  # a part of a sample does not speak for what the whole does
        added["DESIGN"] = [None] * len(entries)
    added["CLASSES"] = [write_scheme(store.scheme(scheme, campaign)), *[None] * len(entries)][:-1]
    table = _joined(store.workspace, entries, SPECTRA_COLUMNS)
    table = table.assign(**{name: pd.array(values, "string") for name, values in added.items()})
    return store.blinding(seen_by).mask(table)


def export_labels(
    workspace: PathLike | Workspace,
    out: PathLike,
    campaign: str | None = None,
    *,
    scheme: str | None = None,
    where: str | None = None,
    seen_by: str | None = None,
    store: LabelStore | None = None,
) -> int:
    """Write `label_table` as .csv, .fits, .parquet or .xlsx.

    Args:
        workspace: Whose labels.
        out: The file.
        campaign: Only this campaign's labels.
        scheme: Only this scheme's. By default the campaign's, or else Anomaly/Average.
        where: Only those on spectra that pass this filter.
        seen_by: Leave out what a blind campaign keeps from this person.
        store: The workspace's label store, if one is already open.

    Returns:
        The number of rows.
    """
    store = store or LabelStore(workspace)
    store.workspace.check_output(out)
    choice = _Choice(store, campaign, scheme, where, seen_by)
    table = label_table(store, campaign, scheme=scheme, where=where, seen_by=seen_by)
    return write_table(table, out, choice.provenance())


def export_prospect(
    workspace: PathLike | Workspace,
    out: PathLike,
    campaign: str | None = None,
    *,
    scheme: str | None = None,
    where: str | None = None,
    seen_by: str | None = None,
    store: LabelStore | None = None,
) -> int:
    """Write the inspectors' labels as prospect's CSV. Otherwise as `export_labels`."""
    if Path(out).suffix.lower() != ".csv":
        raise InputError(f"{out}: prospect's format is CSV, so end the name in .csv")
    store = store or LabelStore(workspace)
    store.workspace.check_output(out)
    choice = _Choice(store, campaign, scheme, where, seen_by)
    entries = [e for e in choice.entries() if e.action == "label"]
    columns = [*KEY, "EXPID", "NIGHT", "TILEID", "SPECTYPE", "Z", "DELTACHI2"]
    table = to_prospect(_joined(store.workspace, entries, columns), store.scheme(scheme, campaign))
    return write_table(table, out, choice.provenance())


def export_labelled_spectra(
    workspace: PathLike | Workspace,
    out: PathLike,
    campaign: str | None = None,
    *,
    scheme: str | None = None,
    where: str | None = None,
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
    choice = _Choice(store, campaign, scheme, where, seen_by)
    entries = choice.entries()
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
            for name, value in choice.provenance().items():
                hdus[0].write_history(f"{name}: {value}".encode("unicode_escape").decode())
        shutil.move(draft, partial)
    return len(rows)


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
