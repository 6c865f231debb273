"""`fiberscope embed`."""

import re
from typing import Annotated

import typer

from fiberscope.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, console, progress_bar
from fiberscope.errors import InputError


def embed(
    name: Annotated[str, typer.Argument(help="The map's name, as Inspect will list it.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tiles: Annotated[
        list[str] | None,
        typer.Option("--tiles", "--tile", help="TILEIDs, separated by commas. By default all."),
    ] = None,
    spectype: Annotated[str | None, typer.Option(help="GALAXY, QSO or STAR.")] = None,
    z_min: Annotated[float | None, typer.Option(help="The lowest redshift.")] = None,
    z_max: Annotated[float | None, typer.Option(help="The highest redshift.")] = None,
    seed: Annotated[int, typer.Option(help="Of the layout.")] = 42,
) -> None:
    """Make one map of many tiles, or of a class or a range of redshift."""
    from fiberscope.survey import maps

    numbers = re.findall(r"[^\s,;]+", " ".join(tiles or []))
    if wrong := [number for number in numbers if not number.isdecimal()]:
        raise InputError(f"--tiles takes TILEIDs separated by commas, not {wrong[0]!r}")
    with progress_bar("Reading, then embedding") as progress:
        frame = maps.embed(
            workspace,
            name,
            tiles=map(int, numbers) if tiles else None,
            spectype=spectype,
            z_min=z_min,
            z_max=z_max,
            seed=seed,
            progress=progress,
        )
    console.print(
        f"Mapped {len(frame):,} spectra, {frame['FOF_CANDIDATE'].sum():,} of them in groups under "
        f"5. To see them, run `fiberscope serve` and choose “Map: {name.strip()}” in Inspect."
    )
