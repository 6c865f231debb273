"""`export`, `report` and `compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fiberscope.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, console, counted
from fiberscope.cli.labels import SchemeOption, open_store, other_schemes
from fiberscope.exports import kinds

Night = Annotated[
    int | None,
    Option(parser=lambda text: _night(text), metavar="YYYYMMDD", help="Only this night."),
]
Production = Annotated[str | None, Option(help="Only this production.")]
Everything = Annotated[
    bool | None,
    Option("--everything", help="Also earlier nights and single exposures, which repeat spectra."),
]
WhereOption = Annotated[
    str | None, Option(help='Only the spectra that pass a filter, such as "z > 2.5 and snr >= 2".')
]


def _night(text: str) -> int:
    from fiberscope.io.nights import parse_night

    return parse_night(text)


def export(
    what: Annotated[str, Argument(help=", ".join(kinds.EXPORTS))],
    out: Annotated[
        Path,
        Argument(
            help="Tables: .csv, .parquet, .fits, .xlsx. continua, tiles: .h5. deltas: a folder."
        ),
    ],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    where: WhereOption = None,
    scheme: SchemeOption = None,
    listed: Annotated[
        str | None, Option("--list", help="Only this list's spectra, in its order, cut or not.")
    ] = None,
    tile: Annotated[int | None, Option(help="Only this tile.")] = None,
    night: Night = None,
    production: Production = None,
    everything: Everything = None,
    cluster: Annotated[int | None, Option(help="Only this cluster of the latent map.")] = None,
    without_cluster: Annotated[list[int] | None, Option(help="Leave this cluster out.")] = None,
    without_bals: Annotated[
        bool | None, Option("--without-bals", help="Leave out likely BALs.")
    ] = None,
    only_bals: Annotated[bool | None, Option("--only-bals", help="Only likely BALs.")] = None,
    model: Annotated[
        str | None, Option(help="Only quasars scanned with this model, if there are several.")
    ] = None,
    mask: Annotated[
        list[Path] | None,
        Option(help="Also mask what this catalogue lists: damped systems, troughs or wavelengths."),
    ] = None,
    unmasked: Annotated[
        bool | None, Option("--unmasked", help="Leave damped systems, troughs and sky lines in.")
    ] = None,
    campaign: Annotated[str | None, Option(help="Only this campaign's labels.")] = None,
) -> None:
    """Write results or labels to a file."""
    batches: dict[str, Any] = {
        "tile": tile,
        "night": night,
        "production": production,
        "everything": everything,
    }
    quasars: dict[str, Any] = {"cluster": cluster, "without_cluster": without_cluster}
    quasars |= {"without_bals": without_bals, "only_bals": only_bals}
    quasars |= {"model": model, "masks": mask, "unmasked": unmasked}
    labels: dict[str, Any] = {"campaign": campaign, "scheme": scheme}
    count = kinds.export(
        what, workspace, out, where=where, list=listed, **batches, **quasars, **labels
    )
    console.print(f"Wrote {counted(count, 'forest' if what == 'deltas' else 'row')} to {out}.")
    if not count and "campaign" in kinds.EXPORTS[what.lower()]:
        if others := other_schemes(open_store(workspace), campaign, scheme):
            console.print(others)
    elif "everything" in kinds.EXPORTS[what.lower()] and not listed:
        from fiberscope.workspace import Workspace

        parts = "model" in kinds.EXPORTS[what.lower()]  # quasars are no rate
        if note := Workspace(workspace).counted(**batches, parts=parts).note:
            console.print(f"{note} --everything keeps them.")


def report(
    out: Annotated[Path, Argument(help="The HTML file.")] = Path("report.html"),
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    night: Night = None,
    production: Production = None,
    everything: Everything = None,
    selection: Annotated[str, Option(help="'fof' shows the QA paper's selection.")] = "candidates",
) -> None:
    """Write the Survey screen, for a night or a release, as one self-contained HTML file."""
    from fiberscope.dashboard.report import write_report
    from fiberscope.survey.rates import Survey

    scope: dict[str, Any] = {"night": night, "production": production}
    write_report(Survey(workspace, selection, **scope, everything=bool(everything)), out)
    console.print(f"Wrote {out}.")


def compare(
    before: Annotated[Path, Argument(help="The earlier release's workspace.")],
    after: Annotated[Path, Argument(help="The later release's workspace.")],
    out: Annotated[Path | None, Option(help="Also write every change to this table.")] = None,
) -> None:
    """List the faults that are fixed, new and persistent between two releases of the same tiles."""
    from fiberscope.survey.comparison import STATUSES, compare

    changes = compare(before, after, out=out)
    for status, meaning in STATUSES.items():
        rows = changes[changes["STATUS"] == status]
        console.print(f"{status}: {len(rows):,} ({meaning})")
        for row in rows.head(10).itertuples():
            kind = row.KIND if status in ("new", "persistent") else row.KIND_BEFORE
            console.print(f"  {row.TARGETID}  {row.BATCH}  {kind}")
        if len(rows) > 10 and not out:
            console.print(f"  and {len(rows) - 10:,} more: --out FILE lists all")
    if out:
        console.print(f"Wrote {counted(len(changes), 'row')} to {out}.")
