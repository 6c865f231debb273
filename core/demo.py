"""A workspace of simulated spectra, with something to find on every screen."""

import shutil
from collections.abc import Callable

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.scanning.scanner import scan
from fiberscope.simulate.healpix import simulate_quasars
from fiberscope.simulate.tiles import simulate_tiles
from fiberscope.workspace import Workspace

BAD_PETAL = 3
FAILING_FIBER = 2777


def prepare_demo(
    workspace: PathLike, progress: Callable[[int, int], None] | None = None
) -> Workspace:
    """Simulate five small tiles and some quasars (800 MB) inside the workspace, and scan them.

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
            count=5,  # a fiber must fail in several tiles before that is more than chance
            nights=3,
            fibers_per_petal=100,
            production="demo",
            faults="paper,other",
            bad_petal=BAD_PETAL,
            bad_fibers=(FAILING_FIBER, FAILING_FIBER),
            models=True,
            progress=progress,
        )
        # Tiles hold too few bright quasars for the BALs' families to show.
        simulate_quasars(unfinished, count=1000, brightness=3, production="demo", progress=progress)
        unfinished.rename(data)
    if problems := scan([data, data / "healpix"], opened, progress=progress).problems:
        raise InputError(problems[0])
    return opened
