"""Exporting labels: as a table, as prospect's CSV, and with the spectra themselves."""

from pathlib import Path
from typing import Any, TypedDict, Unpack

import pandas as pd

from fiberscope.columns import SPECTRA_COLUMNS
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io.table_writer import write_table
from fiberscope.labels.consensus import Voting
from fiberscope.labels.frames import LABEL_COLUMNS, rows_in
from fiberscope.labels.rows import to_prospect
from fiberscope.labels.schemes import DEFAULT
from fiberscope.labels.spectra_file import write_labelled_spectra
from fiberscope.labels.store import LabelStore
from fiberscope.labels.tally import tally
from fiberscope.labels.travel import travelling_columns, write_design
from fiberscope.selecting.where import Where
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists


class Options(TypedDict, total=False):
    """Which labels are exported.

    Attributes:
        scheme: Only this scheme's. By default the campaign's, or else Anomaly/Average.
        where: Only those on spectra that pass this filter.
        seen_by: Leave out what a blind campaign keeps from this person.
    """

    scheme: str | None
    where: str | None
    seen_by: str | None


class _Choice:
    """The labels that a campaign's name and `Options` choose."""

    def __init__(
        self,
        store: LabelStore,
        campaign: str | None,
        scheme: str | None = None,
        where: str | None = None,
        seen_by: str | None = None,
    ) -> None:
        self.store, self.campaign, self.where, self.seen_by = store, campaign, where, seen_by
        self.scheme = store.scheme(scheme, campaign)
        self._view: dict[str, Any] = {"scheme": self.scheme.name, "seen_by": seen_by}

    def labels(self, *, bulk: bool = False) -> pd.DataFrame:
        labels = self.store.labels(self.campaign, bulk=bulk, **self._view)
        if not self.where:
            return labels
        test = Where(self.store.workspace, self.where, store=self.store, **self._view)
        return labels[test.passing(labels[KEY])].reset_index(drop=True)

    def joined(self, labels: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
        """With stored columns and CONSENSUS. A spectrum that has left the workspace has nulls."""
        voting = Voting(labels)
        stored = self.store.workspace.lookup(voting.spectra, columns)
        rows = stored.drop(columns=KEY).reindex(rows_in(stored, voting.spectra)[voting.numbers])
        table = pd.concat([labels, rows.set_axis(labels.index)], axis=1)[[*columns, *LABEL_COLUMNS]]
        return table.assign(CONSENSUS=voting.verdicts.take(voting.numbers))

    def table(self) -> pd.DataFrame:
        labels = self.labels(bulk=True)
        added = travelling_columns(self.store, labels, self.scheme, self.seen_by)
        if self.where:  # a part of a sample does not speak for what the whole does
            added.loc[:, "DESIGN"] = None
        table = pd.concat([self.joined(labels, SPECTRA_COLUMNS), added], axis=1)
        return self.store.blinding(self.seen_by).mask(Lists(self.store.workspace).joined(table))

    def provenance(self) -> dict[str, Any]:
        """What a reader of the file needs to know to quote it."""
        workspace = self.store.workspace
        about = {
            "workspace": workspace.path.resolve().name,
            "simulated": workspace.simulated,
            "scheme": self.scheme.name,
        }
        if self.where:
            about |= {"where": self.where, "describes": "Only the labels that pass the filter."}
        else:
            counts = tally(self.store, self.campaign, **self._view)
            word = "" if self.scheme is DEFAULT else "class "
            for name, share in counts.classes.items():
                about[word + name.lower()] = f"{share.k} of {share.n}: {share}, 95% interval"
            about["describes"] = counts.describes
        if self.campaign:
            found = self.store.campaign(self.campaign)
            about |= {"campaign": found.name, "views": found.views, "seed": found.design.seed}
            if found.open_to(self.seen_by) and not self.where:
                about["design"] = write_design(found)
        return about


def label_table(
    store: LabelStore, campaign: str | None = None, **options: Unpack[Options]
) -> pd.DataFrame:
    """A row for each label, ruling and bulk tag, beside what the workspace knows of its spectrum.

    CONSENSUS is the one verdict under which the spectrum counts in the tally. STRATUM, DESIGN
    and CLASSES let an import rebuild the campaign and the scheme. See `export_labels` for the rest.
    """
    return _Choice(store, campaign, **options).table()


def export_labels(
    workspace: PathLike | Workspace,
    out: PathLike,
    campaign: str | None = None,
    *,
    store: LabelStore | None = None,
    **options: Unpack[Options],
) -> int:
    """Write `label_table` as .csv, .fits, .parquet or .xlsx.

    Args:
        workspace: Whose labels.
        out: The file.
        campaign: Only this campaign's labels.
        store: The workspace's label store, if one is already open.
        **options: `scheme`, `where` and `seen_by`: see `Options`.

    Returns:
        The number of rows.
    """
    choice = _Choice(_store_for(workspace, store, out), campaign, **options)
    return write_table(choice.table(), out, choice.provenance())


def export_prospect(
    workspace: PathLike | Workspace,
    out: PathLike,
    campaign: str | None = None,
    *,
    store: LabelStore | None = None,
    **options: Unpack[Options],
) -> int:
    """Write the inspectors' labels as prospect's CSV. Otherwise as `export_labels`."""
    if Path(out).suffix.lower() != ".csv":
        raise InputError(f"{out}: prospect's format is CSV, so end the name in .csv")
    choice = _Choice(_store_for(workspace, store, out), campaign, **options)
    labels = choice.labels()
    columns = [*KEY, "EXPID", "NIGHT", "TILEID", "SPECTYPE", "Z", "DELTACHI2"]
    table = choice.joined(labels[labels["ACTION"] == "label"], columns)
    return write_table(to_prospect(table, choice.scheme), out, choice.provenance())


def export_labelled_spectra(
    workspace: PathLike | Workspace,
    out: PathLike,
    campaign: str | None = None,
    *,
    store: LabelStore | None = None,
    **options: Unpack[Options],
) -> int:
    """Write each inspected spectrum once, as a DESI coadd file. Otherwise as `export_labels`.

    The EXTRA_CATALOG table holds their redshifts, identities, consensus verdicts and tags.
    """
    if Path(out).suffix.lower() != ".fits":
        raise InputError(f"{out}: spectra are written as FITS, so end the name in .fits")
    choice = _Choice(_store_for(workspace, store, out), campaign, **options)
    return write_labelled_spectra(choice.store.workspace, choice.labels(), out, choice.provenance())


def _store_for(
    workspace: PathLike | Workspace, store: LabelStore | None, out: PathLike
) -> LabelStore:
    """The open store, once it is known that `out` may be written."""
    store = store or LabelStore(workspace)
    store.workspace.check_output(out)
    return store
