"""`demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fiberscope.cli.common import WorkspaceOption, console, progress_bar
from fiberscope.cli.serve import serve


def demo(
    workspace: WorkspaceOption = Path("fiberscope-demo"),
    port: Annotated[
        int | None, Option(min=0, max=65535, help="By default the first free one from 5006.")
    ] = None,
    address: Annotated[str | None, Option(help="To listen on. By default 127.0.0.1.")] = None,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Simulate a few tiles, scan them and open the dashboard."""
    console.print(f"The demo's spectra are simulated, not observed. They go in {workspace}.")
    from fiberscope.demo import prepare_demo

    with progress_bar("Simulating, then scanning") as progress:
        prepare_demo(workspace, progress)
    serve(workspace, port=port, address=address, browser=browser)
