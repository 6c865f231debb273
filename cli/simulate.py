"""`fiberscope simulate`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from fiberscope.cli.common import console, counted, progress_bar
from fiberscope.errors import InputError


def simulate(
    out: Annotated[Path, typer.Argument(help="A new folder for the files and their answers.")],
    count: Annotated[int, typer.Option("--tiles", "--count", help="Tiles, 480 MB each.")] = 2,
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
    fibers_per_petal: Annotated[int, typer.Option(help="Fewer make smaller tiles.")] = 500,
    program: Annotated[
        str | None, typer.Option(help="dark or bright; by default they alternate.")
    ] = None,
    production: Annotated[
        str, typer.Option(help="Another name with the same seed is another release.")
    ] = "mock",
    nights: Annotated[int, typer.Option(help="Nights to spread the tiles over.")] = 1,
    faults: Annotated[
        str, typer.Option(help="paper, other, held_out, all, or kinds separated by commas.")
    ] = "paper",
    fault_rate: Annotated[float, typer.Option(help="Share of spectra with a fault.")] = 0.02,
    bad_petal: Annotated[
        int | None, typer.Option(help="Miscalibrate this petal of the first tile.")
    ] = None,
    bad_fibers: Annotated[
        str | None, typer.Option(help="Spoil a run of fibers in every tile, such as 1200-1224.")
    ] = None,
    exposures: Annotated[int, typer.Option(help="Also write per-exposure files.")] = 0,
    resolution: Annotated[
        bool, typer.Option("--resolution", help="Write RESOLUTION HDUs, as real coadds have.")
    ] = False,
    models: Annotated[
        bool, typer.Option("--models", help="Write rrmodel files that hold the true spectra.")
    ] = False,
    quasars: Annotated[
        int | None, typer.Option(help="Write so many quasars in healpix files, and no tiles.")
    ] = None,
    templates: Annotated[
        Path | None, typer.Option(help="With --quasars: a folder of published shapes to mix in.")
    ] = None,
    brightness: Annotated[float, typer.Option(help="With --quasars: scales their flux.")] = 1.0,
    redshifts: Annotated[
        tuple[float, float] | None,
        typer.Option(help="With --quasars: the lowest and the highest; 2.1 and 3.5 by default."),
    ] = None,
) -> None:
    """Write mock data in DESI's layout, with the answers beside them."""
    if quasars is not None:
        from fiberscope.simulate.healpix import FOREST_REDSHIFTS, simulate_quasars

        with progress_bar("Simulating") as progress:
            simulate_quasars(
                out,
                count=quasars,
                seed=seed,
                templates=templates,
                brightness=brightness,
                redshifts=redshifts or FOREST_REDSHIFTS,
                production=production,
                progress=progress,
            )
        made = counted(quasars, "quasar")
    elif templates is not None or brightness != 1 or redshifts:
        raise InputError("--templates, --brightness and --redshifts apply only with --quasars N")
    else:
        from fiberscope.simulate.tiles import simulate_tiles

        with progress_bar("Simulating") as progress:
            truth = simulate_tiles(
                out,
                count=count,
                seed=seed,
                fibers_per_petal=fibers_per_petal,
                program=program,
                production=production,
                nights=nights,
                faults=faults,
                fault_rate=fault_rate,
                bad_petal=bad_petal,
                bad_fibers=_fiber_run(bad_fibers) if bad_fibers else None,
                exposures=exposures,
                resolution=resolution,
                models=models,
                progress=progress,
            )
        spectra = counted(len(truth), "spectrum", "spectra")
        made = f"{counted(count, 'tile')} ({spectra}, {truth['FAULT'].count():,} with a fault)"
    console.print(f"Wrote {made}. Next: fiberscope scan {shlex.quote(str(out))}")


def _fiber_run(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", text)
    if not match:
        raise InputError(f"--bad-fibers takes a fiber or a run such as 1200-1224, not {text!r}")
    return int(match[1]), int(match[2] or match[1])
