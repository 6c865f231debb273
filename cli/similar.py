"""`similar` and `selection`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fiberscope.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, console, counted
from fiberscope.cli.export import WhereOption
from fiberscope.cli.labels import SchemeOption

selection_app = Typer(help="Keep a set of spectra, for filters to name.", no_args_is_help=True)
_Name = Annotated[str, Argument(help="A filter calls it @NAME.")]


def similar(
    targetids: Annotated[list[int], Argument(metavar="TARGETID...", help="The examples.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    count: Annotated[int, Option(min=1, help="How many to find.")] = 20,
    out: Annotated[Path | None, Option(help="Write them to this table.")] = None,
    by: Annotated[
        str | None, Option(help="Alike as a quasar, object or fault. By default, as what each is.")
    ] = None,
    where: WhereOption = None,
) -> None:
    """Find the spectra most like some examples in the whole workspace, nearest first."""
    from fiberscope.exports.tables import provenance
    from fiberscope.io.table_writer import write_table
    from fiberscope.selecting.similar import similar
    from fiberscope.workspace import Workspace

    opened = Workspace(workspace)
    if out:
        opened.check_output(out)
    rows = similar(opened, targetids, count, by=by, where=where)
    if out:
        asked = {"like": list(map(str, targetids)), "by": by, "where": where}
        write_table(rows, out, provenance(opened, opened.counted(parts=True), "similar", **asked))
        console.print(f"Wrote {counted(len(rows), 'row')} to {out}.")
    else:
        wanted = ["TARGETID", "BATCH", "SPECTYPE", "Z", "KIND", "BAL_TYPE", "DISTANCE", "ALIKE_AS"]
        shown = rows.filter(wanted).dropna(axis=1, how="all")
        text = shown.to_string(index=False, na_rep="", float_format="{:.3f}".format)
        console.print(text if len(rows) else "There is nothing else to compare with.")
    if note := rows.attrs["note"]:
        console.print(note)


@selection_app.command()
def save(
    name: _Name,
    where: WhereOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    scheme: SchemeOption = None,
    replace: Annotated[bool, Option("--replace", help="In place of one of that name.")] = False,
) -> None:
    """Keep the spectra that pass a filter now."""
    from fiberscope.selecting.selections import Selections
    from fiberscope.selecting.syntax import written
    from fiberscope.selecting.where import select

    rows = select(workspace, where, columns=[], scheme=scheme)
    kept = Selections(workspace).save(name, rows, note=where or "", replace=replace)
    spectra = counted(kept.spectra, "spectrum", "spectra")
    console.print(f"Kept {spectra} as {written(f'@{kept.name}')}.")


@selection_app.command("list")
def list_all(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the kept selections."""
    from fiberscope.selecting.selections import Selections

    kept = Selections(workspace).all()
    for each in kept:
        about = [counted(each.spectra, "spectrum", "spectra"), each.by, each.note]
        console.print(f"{each.name}: {'; '.join(filter(None, about))}")
    if not kept:
        console.print("No selection has been kept.")


@selection_app.command()
def delete(name: _Name, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Forget a selection. Its spectra and labels stay."""
    from fiberscope.selecting.selections import Selections

    Selections(workspace).delete(name)
    console.print(f"Deleted {name}.")
