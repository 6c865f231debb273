"""A workspace of simulated tiles, to try fiberscope on."""

import shutil
from collections.abc import Callable

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.scanning.scanner import scan
from fiberscope.simulate.tiles import simulate_tiles
from fiberscope.workspace import Workspace


def prepare_demo(
    workspace: PathLike, progress: Callable[[int, int], None] | None = None
) -> Workspace:
    """Simulate three half-size tiles (720 MB) inside the workspace, and scan them.

    A second call finds them done, and keeps any labels.
    """
    opened = Workspace(workspace, create=True)
    if not opened.batches()["SIMULATED"].all():
        raise InputError(f"{workspace} holds real spectra: give the demo a folder of its own")
    data = opened.path / "simulated"
    if not data.exists():
        unfinished = opened.path / ".simulating"
        shutil.rmtree(unfinished, ignore_errors=True)
        simulate_tiles(
            unfinished,
            count=3,
            nights=3,
            fibers_per_petal=250,
            production="demo",
            faults="paper,other",
            progress=progress,
        )
        unfinished.rename(data)
    # One process: on a first run, each worker would compile the same kernels.
    if problems := scan(data, opened, workers=1, progress=progress).problems:
        raise InputError(problems[0])
    return opened
