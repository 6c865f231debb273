"""The audit: plant faults in spectra in memory, and assess their batches as a scan would."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.auditing.planting import KINDS, SIZES, plant
from fiberscope.auditing.results import AUDIT_FILE, Audit, scan_stamp
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.scanning.settings import ALGORITHMS
from fiberscope.scanning.workers import default_workers, workers_for
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

# Of a batch. Many more would change what is normal in it, and group together on its map.
PLANTED_SHARE = 0.04
ROUNDS = 12
_LADDER = list(product(SIZES, KINDS))


class Round(NamedTuple):
    """One assessment of one batch, whose faults go on down the ladder from place `first`."""

    production: str
    batch: str
    count: int  # type: ignore[assignment]
    first: int


def audit(
    workspace: PathLike | Workspace,
    *,
    rounds: int = ROUNDS,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Audit:
    """Measure which faults the two selections find, and store that in the workspace.

    Neither the files nor the scan's results are changed.

    Args:
        workspace: Scanned, with its files still in place.
        rounds: How many batches to assess, each with faults in 4% of its spectra. They are drawn
            at random, and a small workspace's are used again with other faults.
        seed: Of the batches, the spectra and the faults.
        workers: Processes. By default one a core, 8 at most.
        progress: Called with (rounds done, rounds in all).
    """
    workspace = Workspace(workspace)
    if rounds < 1 or seed < 0:
        raise InputError("An audit needs at least one round, and a seed of 0 or more")
    batches = workspace.counted().batches.query("SPECTRA > CANDIDATES")
    if batches.empty:
        raise InputError(f"{workspace.path} has no healthy spectra to audit: run `fiberscope scan`")
    order = np.resize(np.random.default_rng(seed).permutation(len(batches)), rounds)
    chosen = batches.iloc[order]
    counts = np.ceil(PLANTED_SHARE * chosen["SPECTRA"].to_numpy(int)).astype(int)
    firsts = np.cumsum(counts) - counts
    plan = list(map(Round, chosen["PRODUCTION"], chosen["BATCH"], counts.tolist(), firsts.tolist()))
    older = bool((batches["ALGORITHMS"] < ALGORITHMS).any())
    about = {"seed": seed, "scan": scan_stamp(workspace), "older_scores": older}
    tables = {}
    run = partial(_run_round, folder=workspace.path, seed=seed)
    with workers_for(rounds, workers or default_workers()) as pool:
        for each, table in pool.map(run, plan):
            tables[each] = table
            if progress:
                progress(len(tables), rounds)
    about["time"] = datetime.now(UTC).isoformat(timespec="seconds")
    result = Audit(pd.concat([tables[each] for each in plan], ignore_index=True), about)
    result.save(workspace.path / AUDIT_FILE)
    return result


def _run_round(each: Round, folder: Path, seed: int) -> pd.DataFrame:
    """A row for each fault planted: the spectrum, the fault, and whether it was selected."""
    from fiberscope.qa.assess import assess

    workspace = Workspace(folder)
    batch = pd.DataFrame({"PRODUCTION": [each.production], "BATCH": [each.batch]})
    rows = workspace.table(batch, where="NOT coalesce(CUT, false)").sort_values(
        "INDEX", ignore_index=True
    )
    spectra, rng = workspace.load(rows), np.random.default_rng([seed, each.first])
    # A spectrum that is a candidate already would be found whatever was planted in it.
    victims = rng.permutation(np.flatnonzero(~rows["CANDIDATE"].to_numpy(bool)))[: each.count]
    # Shuffled, so that a small audit too has every kind and size.
    ladder = np.random.default_rng(seed).permutation(len(_LADDER))
    planted = {}
    for place, row in enumerate(victims.tolist(), each.first):
        size, kind = _LADDER[ladder[place % len(ladder)]]
        if plant(spectra, row, kind, size, rng):
            planted[row] = kind, size
    settings = workspace.record(each.production, each.batch).settings
    options = {name: settings[name] for name in assess.__kwdefaults__ or () if name in settings}
    found = assess(spectra, **options).table
    faults = pd.DataFrame(list(planted.values()), list(planted), ["FAULT", "SIZE"])
    return faults.join(rows[[*KEY, "SPECTYPE", "SNR"]]).join(
        found[["SCORE", "CANDIDATE", "KIND", "FOF_CANDIDATE"]]
    )
