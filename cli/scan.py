"""`scan` and `relocate`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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

if TYPE_CHECKING:
    from fiberscope.scanning.report import ScanReport

Paths = Annotated[list[Path], Argument(help="Files, tiles' folders or whole productions.")]


def scan(
    paths: Paths,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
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
    from fiberscope.scanning import scanner, watching

    options: dict[str, Any] = {"redshifts": redshifts, "model": model, "recipe": recipe}
    options |= {"seed": seed, "quasars_only": quasars_only or None, "reset": reset or ()}
    options |= {"workers": workers, "scheduler": scheduler, "force": force}
    options |= {"neighbours": neighbours, "min_dist": min_dist, "metric": metric}
    options |= {"linking_length": linking_length}
    if watch:
        console.print("Watching for new spectra. Stop with Ctrl-C.")
        for report in watching.watch(paths, workspace, interval=interval, **options):
            if report.scanned or report.problems:
                _show(report, workspace, time.strftime("at %H:%M:%S"))
    started = time.perf_counter()
    with progress_bar("Scanning") as progress:
        report = scanner.scan(paths, workspace, progress=progress, **options)
    _show(report, workspace, f"in {time.perf_counter() - started:.1f} s")
    if report.problems:
        raise typer.Exit(1)


def _show(report: "ScanReport", workspace: Path, when: str) -> None:
    from fiberscope.workspace import Workspace

    for problem in report.problems:
        errors.print(f"error: {problem}")
    skipped = f"; {report.skipped:,} already done" if report.skipped else ""
    console.print(f"Scanned {counted(report.scanned, 'batch', 'batches')} {when}{skipped}.")
    for note in report.notes:
        console.print(f"  {note}")
    opened = Workspace(workspace)
    chosen = opened.counted()
    total = chosen.batches[["SPECTRA", "CANDIDATES", "QUASARS"]].sum()
    if total.SPECTRA:
        console.print(
            f"{workspace} holds {counted(total.SPECTRA, 'spectrum', 'spectra')}: "
            f"{counted(total.CANDIDATES, 'candidate')}, "
            f"{counted(len(opened.findings(chosen.batches)), 'petal-wide or fiber-run fault')}, "
            f"{counted(total.QUASARS, 'quasar continuum', 'quasar continua')}."
        )
    for line in filter(None, [chosen.note, report.latent_map]):
        console.print(line)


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
