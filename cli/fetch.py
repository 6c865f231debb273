"""`fetch tile`, `fetch targets` and `fetch weights`."""

from numbers import Integral
from pathlib import Path
from shlex import join
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fiberscope.cli.common import console, counted, progress_bar

app = typer.Typer(
    help="Download a public tile, listed targets, or SpenderQ's weights.", no_args_is_help=True
)

Mirror = Annotated[str | None, Option(help="Download from here instead.")]


def _from(url: str | None) -> dict[str, Any]:
    return {"url": url} if url else {}


@app.command()
def tile(
    tileid: int,
    out: Annotated[Path, Option(help="Becomes a production's root.")] = Path("iron"),
    petal: Annotated[list[int] | None, Option(help="Only this petal; may be repeated.")] = None,
    url: Mirror = None,
) -> None:
    """Download a DESI DR1 tile (about 2 GB), checking its sums. Run it again to resume."""
    from fiberscope.fetch import fetch_tile

    with progress_bar("Downloading") as progress:
        folder = fetch_tile(tileid, out, petals=petal, progress=progress, **_from(url))
    console.print(f"Next: fiberscope scan {folder}")


@app.command()
def targets(
    listed: Annotated[Path, Argument(metavar="LIST", help="TARGETIDs, or RA and DEC.")],
    out: Annotated[Path, Option(help="The folder to download to.")] = Path("sparcl"),
    release: Annotated[str, Option(help="The data release, as SPARCL names it.")] = "DESI-DR1",
    url: Annotated[str | None, Option(help="Another SPARCL server, which you trust.")] = None,
) -> None:
    """Download the listed targets' spectra from SPARCL. Run it again to resume."""
    from fiberscope.fetch import fetch_targets

    with progress_bar("Downloading") as progress:
        fetched = fetch_targets(listed, out, release=release, progress=progress, **_from(url))
    console.print(f"{counted(fetched.spectra, 'spectrum', 'spectra')} in {out}")
    if len(missing := fetched.missing):
        console.print(f"Not in {release}: {counted(len(missing), 'target')}")
        for targetid, ra, dec in missing.itertuples(index=False):
            console.print(f"  {targetid}" if isinstance(targetid, Integral) else f"  {ra} {dec}")
    console.print(f"Next: fiberscope open {join([str(out), '--targets', str(listed)])}")


@app.command()
def weights(
    out: Annotated[Path, Option(help="The folder to download to.")] = Path(), url: Mirror = None
) -> None:
    """Download SpenderQ's published DR1 checkpoint (about 54 MB)."""
    from fiberscope.fetch import fetch_weights

    console.print(f"Next: fiberscope scan PATH --model {fetch_weights(out, **_from(url))}")
