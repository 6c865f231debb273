"""`fiberscope serve`."""

from typing import Annotated

import typer

from fiberscope.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, console
from fiberscope.processes import use_small_pages


def serve(
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default the first free one from 5006.")
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(envvar="FIBERSCOPE_ADDRESS", help="To listen on. By default 127.0.0.1."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    url: Annotated[
        str | None,
        typer.Option(
            envvar="FIBERSCOPE_URL",
            help="The address in the browser, if a proxy hides the host or passes on a prefix.",
        ),
    ] = None,
    allow: Annotated[
        str | None,
        typer.Option(
            envvar="FIBERSCOPE_ALLOW",
            help="Who may sign in through OAuth: names separated by commas, or @FILE.",
        ),
    ] = None,
    hosted: Annotated[
        bool,
        typer.Option(
            "--hosted",
            help="For a Procfile host: listen on every interface, and require DATABASE_URL "
            "and signing in.",
        ),
    ] = False,
) -> None:
    """Open the dashboard. Visitors need the printed token or, if there are any, an account."""
    use_small_pages()
    from fiberscope.workspace import Workspace

    opened = Workspace(workspace)  # before the slow import, so that a wrong path fails at once

    from fiberscope.dashboard import server

    server.serve(
        opened,
        port=port,
        address=address,
        open_browser=browser,
        url=url,
        allow=allow,
        hosted=hosted,
        announce=console.print,
    )
