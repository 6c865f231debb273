"""Storing a part of some batches: a list's spectra, or the first ones to show while a scan starts.

Their keys are those that a whole scan gives, so labels stay when one follows.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fiberscope.errors import InputError
from fiberscope.io.batches import Problem, reader_of
from fiberscope.io.reading import read_batches
from fiberscope.scanning.batch_scan import Job, catalogue_of, score, store, to_table
from fiberscope.scanning.report import ScanReport
from fiberscope.spectra import KEY, Spectra
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import identify

_POOL = 5000  # spectra that are read and scored together: about a tile's worth
_OF_A_BATCH = ["UMAP_X", "UMAP_Y", "FOF_GROUP", "FOF_SIZE", "FOF_CANDIDATE", "SIMILAR"]


def store_parts(jobs: list[Job], workspace: Workspace, report: ScanReport, scored: bool) -> None:
    """Of each job's batch, store the `listed` targets; or, if it lists none, all, as a preview."""
    for pool in _pools(jobs):
        problems: list[Problem] = []
        try:
            _store_pool(pool, workspace, report, problems, scored)
        except InputError as error:
            problems.append(str(error))
        report.problems += problems


def _pools(jobs: list[Job]) -> Iterator[list[Job]]:
    alike = defaultdict(list)
    for job in jobs:
        alike[job.settings, id(reader_of(job.batch.files[0]))].append(job)
    for group in alike.values():
        pools, sizes = defaultdict(list), np.cumsum([len(job.listed) for job in group])
        for job, size in zip(group, sizes, strict=True):
            pools[size * (sizes[-1] // _POOL + 1) // (sizes[-1] + 1)].append(job)
        yield from pools.values()


def _store_pool(
    jobs: list[Job], workspace: Workspace, report: ScanReport, problems: list[Problem], scored: bool
) -> None:
    settings, inputs = jobs[0].settings, [identify(job.batch.files) for job in jobs]
    spectra = read_batches(
        [job.batch for job in jobs],
        redshifts=catalogue_of(workspace, settings),
        quasars_only=settings.quasars_only,
        all_quasars=True,
        only=[job.listed for job in jobs] if jobs[0].listed else None,
        problems=problems,
        account=report.account,
    )
    rows, parts = spectra.targets, []
    if scored:
        # Fibers of different tiles are no neighbours, and the list has a map of its own.
        apart = Spectra(spectra.arms, rows.assign(PETAL=None, FIBER=None))
        scores = score(apart, workspace, settings)
        report.account.update(dict.fromkeys(scores.not_run, len(jobs)))
        parts = [
            (at, {name: part[name] for name in part if name not in _OF_A_BATCH})
            for at, part in scores.parts
        ]
    table = to_table(rows, *parts, INDEX=rows.groupby(KEY[:2]).cumcount().to_numpy())
    places = rows.groupby(KEY[:2]).indices
    for job, stamps in zip(jobs, inputs, strict=True):
        if job.batch[:2] in places:
            own = [line for line in problems if line.startswith(tuple(map(str, job.batch.files)))]
            try:
                part = "listed" if scored else "preview"
                store(
                    job, workspace, table.take(places[job.batch[:2]]), stamps, own, {"PART": part}
                )
            except InputError as error:
                problems.append(str(error))
            else:
                report.scanned += 1
                report.replaced.update(job.replaces)
