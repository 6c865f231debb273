"""`fiberscope users`: accounts for a team."""

import os
import secrets
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fiberscope.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, console
from fiberscope.cli.labels import open_store

if TYPE_CHECKING:
    from fiberscope.labels.accounts import Accounts

app = typer.Typer(
    no_args_is_help=True, help="Manage accounts. Once there is one, `serve` asks for a password."
)

GenerateOption = Annotated[
    bool, typer.Option("--generate", help="Make up a password and print it, instead of asking.")
]


@app.command()
def add(
    name: str, generate: GenerateOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE
) -> None:
    """Make an account. The password is asked for, or read from standard input."""
    accounts = _accounts(workspace)
    first, secret = not accounts.names(), _password(generate)
    accounts.add(name, secret)
    console.print(f"Added {name}" + f", with the password {secret}" * generate)
    if first:
        console.print("A dashboard that is running with a token needs a restart to use accounts.")


@app.command()
def password(
    name: str, generate: GenerateOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE
) -> None:
    """Change a password, and sign its owner out everywhere."""
    accounts, secret = _accounts(workspace), _password(generate)
    accounts.set_password(name, secret)
    console.print(f"Changed {name}'s password" + f" to {secret}" * generate)


@app.command()
def remove(name: str, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Close an account. Its labels stay."""
    _accounts(workspace).remove(name)
    console.print(f"Removed {name}; their labels stay")


@app.command("list")
def list_users(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the accounts."""
    names = _accounts(workspace).names()
    console.print("\n".join(names) or "No accounts: `serve` gives access by token")


def _accounts(folder: Path) -> "Accounts":
    from fiberscope.io.outputs import WORKSPACE_MARKER
    from fiberscope.labels.accounts import Accounts
    from fiberscope.labels.database import Database, database_url

    # A host's one-off shell has the database, but may not have the workspace.
    if os.environ.get("DATABASE_URL") and not (folder / WORKSPACE_MARKER).exists():
        return Accounts(Database(database_url(folder)))
    return Accounts(open_store(folder).database)


def _password(generate: bool) -> str:
    """Never an option: other users of the machine can read a command line."""
    if generate:
        return secrets.token_urlsafe(12)
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    return sys.stdin.readline().rstrip("\r\n")
