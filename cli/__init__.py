"""The `fiberscope` command. Each command imports what it needs when it runs, so help is instant."""

import os
import sys
from typing import Annotated

import typer

from fiberscope.cli import (
    audit,
    campaign,
    demo,
    embed,
    export,
    fetch,
    labels,
    scan,
    scheme,
    serve,
    similar,
    simulate,
    store,
    train,
    users,
)
from fiberscope.cli.common import console, errors
from fiberscope.cli.open import open_paths
from fiberscope.errors import InputError
from fiberscope.processes import collect_seldom

app = typer.Typer(
    help="Find, look at and label what is odd in DESI spectra.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        console.print(f"fiberscope {version('fiberscope')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command("open")(open_paths)
for command in (
    demo.demo,
    scan.scan,
    serve.serve,
    train.train,
    export.export,
    similar.similar,
    labels.import_labels,
    labels.tally,
    audit.audit,
    export.report,
    export.compare,
    embed.embed,
    scan.relocate,
    simulate.simulate,
):
    app.command()(command)
app.add_typer(campaign.app, name="campaign")
app.add_typer(scheme.app, name="scheme")
app.add_typer(similar.selection_app, name="selection")
app.add_typer(users.app, name="users")
app.add_typer(store.app, name="store")
app.add_typer(fetch.app, name="fetch")


def main() -> None:
    collect_seldom()
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # or its idle threads spin at the start
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # Å on an ASCII terminal
    try:
        app(prog_name="fiberscope")
    except (InputError, OSError) as error:
        errors.print(f"error: {' '.join(str(error).splitlines())}")
        sys.exit(1)
