"""`fiberscope scheme`: classes of your own to label with."""

import getpass
from typing import TYPE_CHECKING, Annotated

import typer

from fiberscope.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, console
from fiberscope.cli.labels import open_store

if TYPE_CHECKING:
    from fiberscope.labels.schemes import Scheme

app = typer.Typer(no_args_is_help=True, help="Make and list label schemes.")


@app.command()
def add(
    name: str,
    classes: Annotated[str, typer.Option(help="Two to ten, as HiBAL,LoBAL,FeLoBAL.")],
    keys: Annotated[str, typer.Option(help="One for each class. By default 1,2,3,…")] = "",
    colours: Annotated[str, typer.Option(help="One for each class: blue, or #1668b3.")] = "",
    tags: Annotated[str, typer.Option(help="Tags to offer beside the classes.")] = "",
    replace: Annotated[
        bool, typer.Option("--replace", help="Change a scheme. Classes in use must stay.")
    ] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Make a scheme. Unsure is added to its classes, and abstains."""
    from fiberscope.labels.schemes import make_scheme

    scheme = make_scheme(name, classes, keys=keys, colours=colours, tags=tags)
    added = open_store(workspace).add_scheme(scheme, inspector=getpass.getuser(), replace=replace)
    console.print(_describe(added))


@app.command("list")
def list_schemes(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the schemes, with their keys."""
    for scheme in open_store(workspace).schemes():
        console.print(_describe(scheme))


def _describe(scheme: "Scheme") -> str:
    classes, tags = (
        ", ".join(each.name + f" [{each.key}]" * bool(each.key) for each in listed)
        for listed in (scheme.buttons, scheme.tags)
    )
    return f"{scheme.name}: {classes}" + f"; tags: {tags}" * bool(tags)
