"""The engine: find the batches under some paths, and scan those that are new or have changed."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike, path_list, remove_partials
from fiberscope.io import fits
from fiberscope.io.batches import Batch, Found, search
from fiberscope.io.conversion import as_parts
from fiberscope.io.outputs import WORKSPACE_MARKER
from fiberscope.io.reading import refuse_unmatched
from fiberscope.scanning.batch_scan import Job, scan_batch
from fiberscope.scanning.keeping import keep_spectra
from fiberscope.scanning.report import ScanReport, batches
from fiberscope.scanning.settings import ALGORITHMS, Options, Settings
from fiberscope.scanning.workers import default_workers, run_all
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import Record, amend, files_read, identify

_SMALL_INPUT = 200e6  # bytes: less is done before workers could start


def scan(paths: Any, workspace: PathLike | Workspace, **options: Any) -> ScanReport:
    """Embed and score every batch under `paths`, and reconstruct its quasars' continua.

    A batch whose files and settings are unchanged is skipped. A file that cannot be used is
    listed in the report's `problems`, and the rest go on. Each option before `reset` stays
    with a batch: left out, it keeps the value that the batch was last scanned with.

    Args:
        paths: Files, folders or whole productions. Or spectra, as `as_spectra` takes them,
            which are then stored in the workspace.
        workspace: Where the results go; made if need be.

    Keyword Args:
        redshifts: A catalogue whose redshifts overrule the files' own.
        model: A SpenderQ model file, in place of the bundled one.
        recipe: "paper" for the QA paper's Table 1 on umap-learn's own layout.
        seed: Of the embedding.
        neighbours, min_dist, metric, linking_length: The paper's grid; see `assess`.
        quasars_only: Read nothing but those quasars. A batch that was scanned whole stays whole.
        reset: The names of those options, or "all", to put back to their defaults.
        workers: Local processes; by default one for each core, 8 at most.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        force: Scan even what is done, and a batch that has lost a file.
        progress: Called with (batches done, batches to do).
    """
    scanner = Scanner(workspace, **options)
    paths = list(paths) if isinstance(paths, Iterator | set) else paths
    if (given := _as_paths(paths)) is None:
        parts = as_parts(paths)
        given = keep_spectra(parts, Workspace(workspace, create=True))
    found, asked = scanner.search(given), scanner.options
    if not (found.batches or found.unreadable or found.problems):
        raise InputError(f"No spectra in {', '.join(map(str, given)) or 'what was given'}")
    if asked.redshifts is not None and asked.catalogue is not None:
        refuse_unmatched(asked.catalogue, asked.redshifts, found.batches)
    scanner.open()
    report = ScanReport(problems=found.problems, account=found.passed_over)
    return scanner.run([*found.batches, *found.unreadable], report)


def _as_paths(things: Any) -> list[Path] | None:
    several = things if isinstance(things, list | tuple | pd.Series | np.ndarray) else [things]
    return (
        path_list(several) if all(isinstance(one, str | os.PathLike) for one in several) else None
    )


class Scanner:
    """A workspace and the options to scan into it with. See `scan` for the arguments."""

    workspace: Workspace

    def __init__(
        self,
        workspace: PathLike | Workspace,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        force: bool = False,
        progress: Callable[[int, int], None] | None = None,
        **options: Any,
    ) -> None:
        self.options = Options(**options)
        self._folder = workspace.path if isinstance(workspace, Workspace) else Path(workspace)
        self._workers, self._scheduler, self._force = workers, scheduler, force
        self._progress = progress or (lambda done, total: None)

    def search(self, paths: list[Path]) -> Found:
        """The batches under `paths`, where catalogues of this scan and earlier ones may lie too."""
        catalogues = [self.options.redshifts] if self.options.redshifts else []
        if (self._folder / WORKSPACE_MARKER).exists():
            catalogues += Workspace(self._folder).noted_inputs()
        return search(paths, ignore=catalogues)

    def open(self) -> None:
        """Make the workspace if need be. Until now, nothing was written."""
        self.workspace = Workspace(self._folder, create=True)
        self.options.store_in(self.workspace)
        remove_partials(self.workspace.path)

    def run(self, found: list[Batch], report: ScanReport) -> ScanReport:
        """Scan those that are not done, and add what happened to `report`."""
        jobs = [job for batch in found if (job := self._plan(batch, report))]
        size = sum(size for job in jobs for size, _ in identify(job.batch.files).values())
        workers = self._workers or (1 if size < _SMALL_INPUT else default_workers())
        work = partial(scan_batch, folder=self.workspace.path, force=self._force)
        self._progress(0, len(jobs))
        results = run_all(work, jobs, workers, self._scheduler)
        for done, (job, (account, problems)) in enumerate(results, 1):
            report.problems += problems
            if account is not None:
                report.scanned += 1
                report.account.update(account)
                report.replaced.update(job.replaces)
            self._progress(done, len(jobs))
        report.problems.sort()
        report.batches = pd.DataFrame([batch[:2] for batch in found], columns=KEY[:2])
        report.remarks += [*self._unmatched(report.batches), *self._outdated()]
        report.latent_map = self._finish()
        return report

    def _plan(self, batch: Batch, report: ScanReport) -> Job | None:
        """What there is to do for a batch. If nothing, its stored account goes to `report`."""
        if not (path := self.workspace.result_path(*batch[:2])).exists():
            return Job(batch, self.options.settings(None))
        record = self.workspace.record(*batch[:2])
        stored, batch = Settings(**record.settings), self._with_stored_files(batch, record)
        settings = self.options.settings(stored)
        report.kept.update(self.options.surprises(settings))
        changes = settings.changes_since(stored)
        if record.inputs != identify(batch.files):
            changes.append("the results of earlier files")
        if changes or self._force:
            return Job(batch, settings, tuple(changes))
        files = [str(file) for file in batch.files]
        if (files, settings) != (record.files, stored):  # moved with their dates, or renamed
            amend(path, files=files, settings=settings._asdict())
        report.skipped += 1
        report.problems += record.problems
        report.account.update(record.account)
        return None

    def _with_stored_files(self, batch: Batch, record: Record) -> Batch:
        """Scanning one petal must not drop the tile's others, even if they have all moved."""
        files, read = {}, files_read(record.files, record.problems)
        for stored in map(Path, record.files):
            beside = batch.files[0].with_name(stored.name)
            file = beside if beside.exists() and not stored.exists() else stored
            if file.exists() or (stored in read and not self._force):
                files[fits.stem(stored)] = file
        files |= {fits.stem(file): file for file in batch.files}
        return batch._replace(files=tuple(sorted(files.values(), key=lambda file: file.name)))

    def _unmatched(self, names: pd.DataFrame) -> list[str]:
        """What the catalogue lists in vain."""
        if (catalogue := self.options.catalogue) is None:
            return []
        query = """
            SELECT count(DISTINCT TARGETID), min(TARGETID)
            FROM listed ANTI JOIN stored USING (TARGETID)
        """
        unused = self.workspace.sql(query, (), names, listed=catalogue[["TARGETID"]])
        count, example = unused.iloc[0]
        parts = [f"{count:,} not among the spectra kept, such as TARGETID {example}"] * bool(count)
        parts += [f"{n:,} with no redshift" for n in [catalogue.attrs["no_redshift"]] if n]
        return [f"Unused in {self.options.redshifts}: {'; '.join(parts)}."] if parts else []

    def _outdated(self) -> list[str]:
        if not (count := (self.workspace.counted().batches["ALGORITHMS"] < ALGORITHMS).sum()):
            return []
        return [f"Still scored by earlier algorithms: {batches(count)}. Scan their files again."]

    def _finish(self) -> str:
        """Update what spans batches. Each step sees for itself whether it has anything to do."""
        from fiberscope.survey.rates import Survey

        Survey(self.workspace).prepare()
        if not self.workspace.batches()["QUASARS"].any():
            return ""
        from fiberscope.quasars.latent_map import update_latent_map

        return update_latent_map(self.workspace)
