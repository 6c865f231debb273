"""`fiberscope store`: where a workspace keeps its labels, campaigns and accounts."""

from typing import Annotated

import typer

from fiberscope.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, console
from fiberscope.cli.labels import open_store

app = typer.Typer(no_args_is_help=True, help="Change where a workspace keeps its labels.")


@app.command()
def move(
    url: Annotated[
        str, typer.Argument(help="A new database, written as for DATABASE_URL; or 'workspace'.")
    ],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Take labels, campaigns and accounts to a new database. The old one is closed, not erased."""
    from fiberscope.labels import ownership
    from fiberscope.labels.database import Database, database_url, local_url

    store, home = open_store(workspace), url == "workspace"
    new = Database(local_url(workspace) if home else database_url(workspace, url))
    ownership.move(store.workspace, store.database, new)
    advice = "unset DATABASE_URL" if home else "set DATABASE_URL to it"
    console.print(f"Moved the labels to {new.name}. Now {advice}, and restart any dashboard.")


@app.command()
def adopt(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Use the database that DATABASE_URL names (unset: the workspace's file), as it is."""
    from fiberscope.labels import ownership
    from fiberscope.labels.database import Database, database_url
    from fiberscope.workspace import Workspace

    opened = Workspace(workspace)
    database = Database(database_url(opened.path))
    with database.read() as connection:
        ownership.refuse_moved(connection)
    ownership.claim(opened, database)
    console.print(f"{workspace} now keeps its labels in {database.name}")
