"""Exports that are tables of spectra or of findings, and what every export says of its origin."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.columns import SPECTRA_COLUMNS, withhold
from fiberscope.files import PathLike
from fiberscope.io.table_writer import write_table
from fiberscope.selecting.where import Where
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.counting import Counted
from fiberscope.workspace.lists import Lists


def provenance(workspace: Workspace, counted: Counted, what: str, **choices: Any) -> dict[str, Any]:
    """What was exported and what left out, and the settings and versions of its latest scan."""
    batches = counted.batches
    about: dict[str, Any] = {"export": what, "simulated": bool(batches["SIMULATED"].any())}
    about |= {"productions": sorted(set(batches["PRODUCTION"])), "batches": len(batches)}
    about["left_out"] = counted.note or "nothing"
    if len(batches):
        written = batches["STAMP"].str.rpartition("/")[2].astype("int64")
        record = workspace.record(*batches.loc[written.idxmax(), KEY[:2]])
        about |= {"latest_settings": record.settings, "latest_versions": record.versions}
    return about | {name: value for name, value in choices.items() if value is not None}


def export_spectra(
    workspace: PathLike | Workspace,
    out: PathLike,
    *,
    only: pd.DataFrame | None = None,
    hidden: Collection[int] = (),
    where: str | None = None,
    scheme: str | None = None,
    **which: Any,
) -> int:
    """Every spectrum that passed the cuts, with its lists' columns.

    `Workspace.counted` takes the other keywords.

    Args:
        workspace: What was scanned.
        out: The table to write.
        only: Just the observations in its `KEY` columns, whether or not they count.
        hidden: TARGETIDs whose scores are kept from the reader.
        where: Only those that pass this filter.
        scheme: The one that the filter's `label` and `labelled` speak of.
    """
    workspace = Workspace(workspace)
    workspace.check_output(out)
    chosen = Where(workspace, where, scheme=scheme)
    if only is None:
        counted = workspace.counted(**which)
        chunks = chosen.chunks(counted.batches, SPECTRA_COLUMNS)
    else:
        counted = workspace.counted(everything=True).among(only)
        columns = [*SPECTRA_COLUMNS, "CUT"]
        chunks = iter([chosen.keep(workspace.lookup(only, columns)[columns])])
    what = "spectra" if only is None else "selection"
    about = provenance(workspace, counted, what, where=where, **which)
    lists = Lists(workspace)
    return write_table((withhold(lists.joined(rows), hidden) for rows in chunks), out, about)


def export_candidates(
    workspace: PathLike | Workspace,
    out: PathLike,
    *,
    where: str | None = None,
    scheme: str | None = None,
    **which: Any,
) -> int:
    """The spectra with CANDIDATE set. The keywords are those of `export_spectra`."""
    workspace = Workspace(workspace)
    workspace.check_output(out)
    counted, chosen = workspace.counted(**which), Where(workspace, where, scheme=scheme)
    rows = chosen.chunks(counted.batches, SPECTRA_COLUMNS, where="CANDIDATE", flagged=True)
    about = provenance(workspace, counted, "candidates", where=where, **which)
    return write_table(map(Lists(workspace).joined, rows), out, about)


def export_findings(
    workspace: PathLike | Workspace,
    out: PathLike,
    *,
    where: str | None = None,
    scheme: str | None = None,
    **which: Any,
) -> int:
    """The faults shared by a petal or a run of fibers. The keywords are `export_spectra`'s.

    A finding passes `where` if any of its candidates does.
    """
    workspace = Workspace(workspace)
    workspace.check_output(out)
    counted, chosen = workspace.counted(**which), Where(workspace, where, scheme=scheme)
    findings = workspace.findings(counted.batches)
    if chosen:
        passing = np.zeros(len(findings), bool)
        for rows in chosen.chunks(findings, [*KEY[:2], "FIBER"], where="CANDIDATE", flagged=True):
            pairs = findings.astype(dict.fromkeys(KEY[:2], "str")).reset_index().merge(rows)
            inside = pairs["FIBER"].between(pairs["FIBER_MIN"], pairs["FIBER_MAX"])
            passing[pairs["index"][inside.fillna(False)]] = True
        findings = findings[passing]
    about = provenance(workspace, counted, "findings", where=where, **which)
    return write_table(findings, out, about)
