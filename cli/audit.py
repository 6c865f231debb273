"""`fiberscope audit`."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fiberscope.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, console, progress_bar
from fiberscope.cli.labels import open_store, print_table
from fiberscope.errors import InputError

if TYPE_CHECKING:
    from fiberscope.auditing.purity import Calibration
    from fiberscope.auditing.results import Audit


def audit(
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    rounds: Annotated[
        int, Option(min=1, help="Batches to assess, each with faults in 4% of its spectra.")
    ] = 12,
    seed: Annotated[int, Option(min=0, help="Of the sample and the faults.")] = 0,
    workers: Annotated[
        int | None, Option(min=1, help="Processes. By default one a core, 8 at most.")
    ] = None,
    stored: Annotated[
        bool, Option("--stored", help="Plant nothing: show the last audit, with today's labels.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure what the selections miss, by planting faults in your spectra, in memory."""
    from fiberscope.auditing import trials
    from fiberscope.auditing.purity import calibrations
    from fiberscope.auditing.results import load_audit

    if not stored:
        with progress_bar("Auditing") as progress:
            trials.audit(workspace, rounds=rounds, seed=seed, workers=workers, progress=progress)
    if (result := load_audit(workspace)) is None:
        raise InputError(f"{workspace} has had no audit: run `fiberscope audit` without --stored")
    campaigns = calibrations(open_store(workspace), result)
    if as_json:
        print(json.dumps(result.to_dict() | {"campaigns": [each.to_dict() for each in campaigns]}))
        return
    _print_completeness(result)
    for each in campaigns:
        _print_calibration(each)
    if not campaigns:
        console.print(
            "For the corrected fault rate and the purity at each threshold, label a random sample "
            "(`fiberscope campaign create`), then run `fiberscope audit --stored`."
        )


def _print_completeness(result: "Audit") -> None:
    from fiberscope.auditing.results import PLAIN_SIZE

    console.print(result.describes)
    console.print(f"Size is a fault's own S/N. The later tables count sizes from {PLAIN_SIZE} up.")
    for by, title in {"size": "Size", "kind": "Kind", "class": "Class", "snr": "S/N"}.items():
        rows = [
            (
                row[by],
                row["planted"],
                _share(row["fraction"], row["low"], row["high"]),
                _share(row["fof_fraction"], row["fof_low"], row["fof_high"]),
            )
            for row in result.completeness(by).to_dict("records")
        ]
        print_table((title, "Planted", "Found by SCORE", "By the paper's selection"), rows)


def _print_calibration(each: "Calibration") -> None:
    console.print(f"Campaign {each.campaign}", style="bold")
    if each.rate:
        console.print(str(each.rate))
    if len(each.curve):
        rows = [
            (f"{at:g}", f"{selected:,}", f"{anomalies}/{labelled}", _share(*purity))
            for at, selected, labelled, anomalies, *purity in each.curve.itertuples(index=False)
        ]
        print_table(("SCORE ≥", "Spectra", "Anomaly", "Purity"), rows)
        console.print('To use another threshold, filter or export with --where "score >= 10".')


def _share(fraction: float, low: float, high: float) -> str:
    return f"{fraction:.0%} ({100 * low:.0f}–{100 * high:.0f})" if fraction >= 0 else "–"
