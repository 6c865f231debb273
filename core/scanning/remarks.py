"""What a scan has to say besides its account: each call gives sentences, or none."""

import pandas as pd

from fiberscope.scanning.report import counted
from fiberscope.scanning.settings import ALGORITHMS, Options
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists

_NAMED = 200  # missing targets: a list that someone typed is shorter


def on_catalogue(workspace: Workspace, options: Options, batches: pd.DataFrame) -> list[str]:
    """What it lists in vain."""
    if (catalogue := options.catalogue) is None:
        return []
    query = """
        SELECT count(DISTINCT TARGETID), min(TARGETID) FROM listed ANTI JOIN stored USING (TARGETID)
    """
    count, example = workspace.sql(query, (), batches, listed=catalogue[["TARGETID"]]).iloc[0]
    parts = [f"{count:,} not among the spectra kept, such as TARGETID {example}"] * bool(count)
    parts += [f"{n:,} with no redshift" for n in [catalogue.attrs["no_redshift"]] if n]
    return [f"Unused in {options.redshifts}: {'; '.join(parts)}."] if parts else []


def on_algorithms(workspace: Workspace) -> list[str]:
    if not (count := (workspace.counted(parts=True).batches["ALGORITHMS"] < ALGORITHMS).sum()):
        return []
    return [
        f"Still scored by earlier algorithms: {counted(count, 'batch')}. Scan their files again."
    ]


def on_list(workspace: Workspace, name: str) -> list[str]:
    lists = Lists(workspace)
    rows, missing = workspace.lookup(lists.rows(name), ["CUT"]), lists.missing(name)["ENTRY"]
    lines = [f"The list {name!r} has {counted(len(rows), 'spectrum')}."]
    if cut := int(rows["CUT"].sum()):
        lines += [f"Shown and marked CUT, with no score and in no rate: {cut:,}."]
    if len(missing):
        more = " and more: the list's page has them all" * (len(missing) > _NAMED)
        lines += [f"Not found ({len(missing):,}): {', '.join(missing[:_NAMED])}{more}."]
    return lines
