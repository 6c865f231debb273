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

_CANDIDATES: dict[str, Any] = {"where": "CANDIDATE", "flagged": True}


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


class Export:
    """What every export of batches begins with: the guard, the filter and what counts.

    Args:
        where: Only the spectra that pass this filter.
        scheme: The one that the filter's `label` and `labelled` speak of.
        **which: As for `Workspace.counted`.
    """

    def __init__(
        self,
        workspace: PathLike | Workspace,
        out: PathLike,
        *,
        where: str | None = None,
        scheme: str | None = None,
        **which: Any,
    ) -> None:
        self.workspace = Workspace(workspace)
        self.workspace.check_output(out)
        self.where = Where(self.workspace, where, scheme=scheme)
        self.counted = self.workspace.counted(**which)
        self._choices = {"where": where} | which

    def about(self, what: str) -> dict[str, Any]:
        return provenance(self.workspace, self.counted, what, **self._choices)


def export_spectra(
    workspace: PathLike | Workspace,
    out: PathLike,
    *,
    only: pd.DataFrame | None = None,
    hidden: Collection[int] = (),
    **choices: Any,
) -> int:
    """Every spectrum that passed the cuts, with its lists' columns.

    Args:
        workspace: What was scanned.
        out: The table to write.
        only: Just the observations in its `KEY` columns, whether or not they count.
        hidden: TARGETIDs whose scores are kept from the reader.
        **choices: `where`, a filter; `scheme`, that of its `label` and `labelled`; and those of
            `Workspace.counted`.
    """
    export = Export(workspace, out, **choices)
    if only is None:
        chunks = export.where.chunks(export.counted.batches, SPECTRA_COLUMNS)
    else:
        export.counted = export.workspace.counted(everything=True).among(only)
        columns = [*SPECTRA_COLUMNS, "CUT"]
        chunks = iter([export.where.keep(export.workspace.lookup(only, columns)[columns])])
    lists, about = Lists(workspace), export.about("spectra" if only is None else "selection")
    return write_table((withhold(lists.joined(rows), hidden) for rows in chunks), out, about)


def export_candidates(workspace: PathLike | Workspace, out: PathLike, **choices: Any) -> int:
    """The spectra with CANDIDATE set. The `choices` are those of `export_spectra`."""
    export = Export(workspace, out, **choices)
    rows = export.where.chunks(export.counted.batches, SPECTRA_COLUMNS, **_CANDIDATES)
    return write_table(map(Lists(workspace).joined, rows), out, export.about("candidates"))


def export_findings(workspace: PathLike | Workspace, out: PathLike, **choices: Any) -> int:
    """The faults shared by a petal or a run of fibers. The `choices` are `export_spectra`'s.

    A finding passes `where` if any of its candidates does.
    """
    export = Export(workspace, out, **choices)
    findings = export.workspace.findings(export.counted.batches)
    if export.where:
        passing = np.zeros(len(findings), bool)
        for rows in export.where.chunks(findings, [*KEY[:2], "FIBER"], **_CANDIDATES):
            pairs = findings.astype(dict.fromkeys(KEY[:2], "str")).reset_index().merge(rows)
            inside = pairs["FIBER"].between(pairs["FIBER_MIN"], pairs["FIBER_MAX"])
            passing[pairs["index"][inside.fillna(False)]] = True
        findings = findings[passing]
    return write_table(findings, out, export.about("findings"))
