"""What the commands share: options, the console and progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

DEFAULT_WORKSPACE = Path("fiberscope-workspace")

WorkspaceOption = Annotated[
    Path,
    typer.Option(
        "--workspace", "-w", envvar="FIBERSCOPE_WORKSPACE", help="Where results and labels live."
    ),
]
RedshiftsOption = Annotated[
    Path | None,
    typer.Option(help="A catalogue (FITS or CSV) whose redshifts overrule the files' own."),
]

# No markup: file names and comments are printed as they are, each message on one line.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
errors = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback of (done, total) that draws a bar with the time left, on a terminal."""
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    bar = progress.Progress(
        *columns, console=errors, transient=True, disable=not errors.is_terminal
    )
    with bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """`1 batch`, `4,100 spectra`."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
