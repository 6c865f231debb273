"""`fiberscope tally` and `fiberscope import-labels`."""

import json
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fiberscope.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, console, counted, errors
from fiberscope.errors import InputError

if TYPE_CHECKING:
    from fiberscope.labels.store import LabelStore
    from fiberscope.labels.tally import Tally

JsonOption = Annotated[bool, typer.Option("--json", help="Print everything as one JSON object.")]
SchemeOption = Annotated[
    str | None, typer.Option(help="A label scheme. By default the campaign's, or Anomaly/Average.")
]

LISTED = 20  # rows of a long list that are worth a terminal's space


def tally(
    campaign: Annotated[str | None, typer.Option(help="Only this campaign's labels.")] = None,
    inspector: Annotated[str | None, typer.Option(help="Only this person's labels.")] = None,
    scheme: SchemeOption = None,
    against: Annotated[
        str | None, typer.Option(help="Also count each class by this column, such as BAL_TYPE.")
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Count the verdicts, each spectrum once, with 95% intervals."""
    from fiberscope.labels import tally

    if against and inspector:
        raise InputError("--against counts everyone's labels: leave out --inspector")
    store = open_store(workspace)
    counts = tally.tally(store, campaign, scheme=scheme, inspector=inspector)
    bulk = {} if campaign or inspector else tally.count_tags(store.bulk_tags())
    table = None
    if against:
        from fiberscope.labels.confusion import confusion

        table = confusion(store, against, scheme=scheme, campaign=campaign)
    if as_json:
        crossed = {} if table is None else {"against": table.to_dict("index")}
        console.print(json.dumps(counts.to_dict() | {"bulk_tags": bulk} | crossed, indent=1))
        return
    others = other_schemes(store, campaign, scheme)
    if counts.labelled or not others:
        print_tally(counts)
    if bulk:
        print_table(("Bulk tag", "Spectra"), bulk.items())
    if table is not None:
        print_table((f"By {table.columns.name}", *table.columns), table.itertuples())
    if others:
        console.print(others)


def import_labels(
    file: Annotated[
        Path, typer.Argument(help="Our export, prospect's CSV, or a table of TARGETID and LABEL.")
    ],
    inspector: Annotated[
        str | None,
        typer.Option(
            help="For rows that name none. By default 'imported', or a name of the file's own."
        ),
    ] = None,
    campaign: Annotated[str | None, typer.Option(help="Count them in this campaign.")] = None,
    scheme: SchemeOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Add a table's labels. Rows that match no spectrum, or several, are listed (exit status 1)."""
    from fiberscope.labels import imports

    store = open_store(workspace)
    report = imports.import_labels(
        workspace, file, inspector=inspector, campaign=campaign, scheme=scheme, store=store
    )
    others = {
        "replaced an earlier one": report.replaced,
        "already there": report.unchanged,
        "with no label": report.blank,
        "refused": len(report.refused),
    }
    notes = [f"{count:,} {fate}" for fate, count in others.items() if count]
    console.print("; ".join([f"Added {counted(report.added, 'label')}", *notes]))
    for note in report.notes:
        console.print(note)
    for line, cause in report.refused.items():
        errors.print(f"{file}, line {line}: {cause}")
    if report.refused:
        raise typer.Exit(1)


def open_store(folder: Path) -> "LabelStore":
    from fiberscope.labels.store import LabelStore

    return LabelStore(folder)


def other_schemes(store: "LabelStore", campaign: str | None, scheme: str | None) -> str:
    """A sentence on the labels that this choice of scheme leaves out; empty if there are none."""
    from fiberscope.labels.schemes import EVERY

    chosen = store.scheme(scheme, campaign).name
    used = set(store.labels(campaign, scheme=EVERY)["SCHEME"].unique())
    others = " and ".join(f"--scheme {shlex.quote(name)}" for name in sorted(used - {chosen}))
    lead = (
        "There are also labels"
        if chosen in used
        else f"The scheme {chosen} has no labels. They are"
    )
    return others and f"{lead} under {others}"


def print_tally(counts: "Tally") -> None:
    if not counts.labelled:
        console.print("No spectrum has a verdict yet: label some in `fiberscope serve`")
    if counts.inspected:
        _print_classes(counts)
    if counts.tags:
        rows = [(tag, share.k, share) for tag, share in counts.tags.items()]
        print_table(("Tag", "Spectra", f"Of the {counts.labelled:,} labelled"), rows)


def _print_classes(counts: "Tally") -> None:
    joiner, quoted = ", weighted" if counts.weighted else " =", counts.scheme.quoted
    for name in quoted if counts.n else ():
        share = counts.classes[name]
        console.print(f"{name} {share.k:,}/{share.n:,}{joiner} {share}, 95% interval", style="bold")
    if counts.unsure or counts.tied:
        console.print(f"Not counted: {counts.unsure:,} Unsure, {counts.tied:,} tied")
    console.print(counts.describes)
    only = quoted * (len(quoted) == 1)  # more fractions would not fit a line; --json has them
    rows = [
        (
            f"{by.replace('zwarn', 'ZWARN')} {value}",
            *(share.k for share in count.classes.values()),
            count.unsure + count.tied,
            *(f"{'weighted ' * count.weighted}{count.share}" for _ in only),
        )
        for by, group in counts.groups.items()
        if by != "tile" or len(group) <= LISTED
        for value, count in group.items()
    ]
    print_table(("", *counts.classes, "Undecided", *(f"{name} fraction" for name in only)), rows)
    if (tiles := len(counts.groups["tile"])) > LISTED:
        console.print(f"--json lists the {tiles:,} tiles")
    if (flagged := counts.flagged).n:
        console.print(f"ZWARN ≠ 0 in {flagged.k:,}/{flagged.n:,}{joiner} {flagged}")


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Names on the left, the rest on the right, and nothing cut short in a narrow terminal."""
    cells = [list(map(str, row)) for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    console.print()
    for name, *rest in cells:
        console.print("  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]))
    console.print()
