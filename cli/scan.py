"""`scan` and `relocate`."""

from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fiberscope.cli.common import (
    DEFAULT_WORKSPACE,
    RedshiftsOption,
    WorkspaceOption,
    console,
    counted,
    errors,
    progress_bar,
)
from fiberscope.errors import InputError

Paths = Annotated[list[Path], Argument(help="Files, tiles' folders or whole productions.")]


def scan(
    paths: Paths,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    targets: Annotated[
        Path | None, Option(metavar="LIST", help="Read only these TARGETIDs or positions.")
    ] = None,
    redshifts: RedshiftsOption = None,
    model: Annotated[Path | None, Option(help="A SpenderQ model, in place of ours.")] = None,
    recipe: Annotated[
        str | None, Option(help="'paper' embeds exactly as the QA paper; or 'default'.")
    ] = None,
    quasars_only: Annotated[
        bool, Option("--quasars-only", help="Read only the quasars that get a continuum.")
    ] = False,
    reset: Annotated[
        list[str] | None,
        Option(
            metavar="OPTION",
            help="Put an option that batches keep, such as redshifts, back to its default; or all.",
        ),
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, help="Processes. By default one a core, 8 at most.")
    ] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    watch: Annotated[bool, Option("--watch", help="Take up new tiles until Ctrl-C.")] = False,
    interval: Annotated[float, Option(min=0.1, help="Seconds between looks, with --watch.")] = 5,
    seed: Annotated[
        int | None, Option(min=0, max=2**31, help="Of the embedding; 42 for a new batch.")
    ] = None,
    neighbours: Annotated[int | None, Option(help="UMAP's; 45 for a new batch.")] = None,
    min_dist: Annotated[float | None, Option(help="UMAP's; 1 for a new batch.")] = None,
    metric: Annotated[str | None, Option(help="cosine, euclidean or braycurtis.")] = None,
    linking_length: Annotated[float | None, Option(help="Of friends-of-friends.")] = None,
    force: Annotated[
        bool, Option("--force", help="Scan even what is done, or has lost a file.")
    ] = False,
) -> None:
    """Embed and score every batch, and reconstruct its quasars. Skips what is done.

    An option left out keeps the value that each batch was last scanned with.
    """
    options = options_of(locals())
    from fiberscope.scanning.watching import scans

    if watch:
        console.print("Watching for new spectra. Stop with Ctrl-C.")
    with nullcontext() if watch else progress_bar("Scanning") as progress:
        reports = scans(paths, workspace, progress=progress, **options)
        first = next(reports)
    for report, when in chain([first], reports):
        for problem in report.problems:
            errors.print(f"error: {problem}")
        console.print("\n".join(report.summary(workspace, when)))
    if report.problems:
        raise typer.Exit(1)


def options_of(given: dict[str, Any]) -> dict[str, Any]:
    """From the command's arguments, the keywords of `scans`."""
    options = {name: given[name] for name in given.keys() - {"paths", "workspace", "watch"}}
    return options | {
        "quasars_only": given["quasars_only"] or None,
        "reset": given["reset"] or (),
        "interval": given["interval"] if given["watch"] else None,
    }


def relocate(paths: Paths, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Point the workspace at the new place of its data, without scanning again."""
    from fiberscope.scanning.relocation import relocate

    problems: list[str] = []
    if not (found := relocate(paths, workspace, problems=problems)) and not problems:
        raise InputError("None of the workspace's batches is there")
    for problem in problems:
        errors.print(f"error: {problem}")
    console.print(f"Found {counted(found, 'batch', 'batches')} there.")
    if problems:
        raise typer.Exit(1)
