"""Exports that are tables of spectra or of findings, and what every export says of its origin."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from fiberscope.columns import SPECTRA_COLUMNS, withhold
from fiberscope.files import PathLike
from fiberscope.io.table_writer import write_table
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.counting import Counted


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
    return about | choices


def export_spectra(
    workspace: PathLike | Workspace,
    out: PathLike,
    *,
    only: pd.DataFrame | None = None,
    hidden: Collection[int] = (),
    **which: Any,
) -> int:
    """Every spectrum that passed the cuts. `Workspace.counted` takes the other keywords.

    Args:
        workspace: What was scanned.
        out: The table to write.
        only: Just the observations in its `KEY` columns, whether or not they count.
        hidden: TARGETIDs whose scores are kept from the reader.
    """
    workspace = Workspace(workspace)
    workspace.check_output(out)
    if only is None:
        counted = workspace.counted(**which)
        chunks = workspace.chunks(counted.batches, columns=SPECTRA_COLUMNS)
    else:
        counted = workspace.counted(everything=True).among(only)
        chunks = iter([workspace.lookup(only, SPECTRA_COLUMNS)[SPECTRA_COLUMNS]])
    about = provenance(workspace, counted, "spectra" if only is None else "selection", **which)
    return write_table((withhold(rows, hidden) for rows in chunks), out, about)


def export_candidates(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """The spectra with CANDIDATE set. `Workspace.counted` takes the keywords."""
    workspace = Workspace(workspace)
    workspace.check_output(out)
    counted = workspace.counted(**which)
    rows = workspace.chunks(counted.batches, columns=SPECTRA_COLUMNS, where="CANDIDATE")
    return write_table(rows, out, provenance(workspace, counted, "candidates", **which))


def export_findings(workspace: PathLike | Workspace, out: PathLike, **which: Any) -> int:
    """The faults shared by a petal or a run of fibers. `Workspace.counted` takes the keywords."""
    workspace = Workspace(workspace)
    workspace.check_output(out)
    counted = workspace.counted(**which)
    about = provenance(workspace, counted, "findings", **which)
    return write_table(workspace.findings(counted.batches), out, about)
