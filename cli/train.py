"""`fiberscope train`."""

from pathlib import Path
from typing import Annotated

import typer

from fiberscope.cli.common import RedshiftsOption, console, counted, errors, progress_bar


def train(
    paths: Annotated[list[Path], typer.Argument(help="Files, folders or productions of spectra.")],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    redshifts: RedshiftsOption = None,
    architecture: Annotated[
        str, typer.Option(help="default, or paper for the Spender network, which wants a GPU.")
    ] = "default",
    seed: Annotated[int, typer.Option(help="Of the weights and the batches.")] = 0,
    members: Annotated[
        int | None, typer.Option(help="Networks in the ensemble: 3, or 5 for the paper network.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(help="In the longest round: 8, or 800 for the paper network.")
    ] = None,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="First choose the paper's mask thresholds anew.")
    ] = False,
    forest_error: Annotated[
        float, typer.Option(help="Widen the forest's error bars by this fraction of the continuum.")
    ] = 0.0,
) -> None:
    """Train SpenderQ on your own quasars, with no labels. Run it again to resume."""
    from fiberscope.spenderq.training import training

    problems: list[str] = []
    with progress_bar("Training") as progress:
        model = training.train(
            paths,
            out,
            redshifts=redshifts,
            architecture=architecture,
            seed=seed,
            members=members,
            epochs=epochs,
            calibrate=calibrate,
            forest_error=forest_error,
            progress=progress,
            problems=problems,
        )
    for problem in problems:
        errors.print(f"Left out: {problem}")
    if calibrate:
        console.print("Thresholds, from blue to red: {}, {}, {}".format(*model.info["thresholds"]))
    quasars = counted(model.info["quasars"], "quasar")
    console.print(f"Trained on {quasars}. To use the model: fiberscope scan PATH --model {out}")
