"""`fetch tile` and `fetch weights`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from fiberscope.cli.common import console, progress_bar

app = typer.Typer(help="Download a public tile, or SpenderQ's weights.", no_args_is_help=True)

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
def weights(
    out: Annotated[Path, Option(help="The folder to download to.")] = Path(), url: Mirror = None
) -> None:
    """Download SpenderQ's published DR1 checkpoint (about 54 MB)."""
    from fiberscope.fetch import fetch_weights

    console.print(f"Next: fiberscope scan PATH --model {fetch_weights(out, **_from(url))}")
