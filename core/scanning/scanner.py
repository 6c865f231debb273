"""The engine: find the batches under some paths, and scan those that are new or have changed."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import accumulate, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike, path_list, remove_partials
from fiberscope.io.batches import Batch, Found, files_under, search
from fiberscope.io.conversion import as_parts
from fiberscope.io.locating import locate
from fiberscope.io.outputs import WORKSPACE_MARKER
from fiberscope.io.reading import refuse_unmatched
from fiberscope.io.target_lists import TargetList, read_targets
from fiberscope.scanning import remarks
from fiberscope.scanning.batch_scan import Job, scan_batch
from fiberscope.scanning.compiling import compile_assessment, compile_quasars
from fiberscope.scanning.folders import FolderNames
from fiberscope.scanning.keeping import keep_spectra
from fiberscope.scanning.parts import store_parts
from fiberscope.scanning.planning import plan
from fiberscope.scanning.progress import Progress, announcing
from fiberscope.scanning.report import ScanReport
from fiberscope.scanning.settings import Options
from fiberscope.scanning.workers import Workers, default_workers, workers_for
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.lists import Lists, match
from fiberscope.workspace.results import identify, read_record

_SMALL_INPUT = 400e6  # bytes: less is done before workers could start
_PER_BATCH = 8e6  # bytes that take as long as a batch does however small it is
_PREVIEW_SEARCH = 5  # seconds in which a preview looks for a list's targets
_PREVIEW_FILES, _PREVIEW_BYTES = 10, 20e6

Listed = Mapping[Batch, frozenset[int]]  # the TARGETIDs wanted of each batch; none means all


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
        targets: Read only these: a list's file, a table, or TARGETIDs. See `read_targets`.
        workers: Local processes; by default one for each core, 8 at most.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        force: Scan even what is done, and a batch that has lost a file.
        progress: Called with (batches done, batches to do).
    """
    scanner = Scanner(workspace, **options)
    paths = list(paths) if isinstance(paths, Iterator | set) else paths
    if (given := _as_paths(paths)) is not None:
        return scanner.scan(given)
    parts = as_parts(paths)
    given, lists = keep_spectra(parts, opened := Workspace(workspace, create=True))
    report = scanner.scan(given)
    for own_columns in lists:
        Lists(opened).save(own_columns)
    return report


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
        targets: Any = None,
        workers: int | None = None,
        scheduler: str | None = None,
        force: bool = False,
        progress: Callable[[int, int], None] | None = None,
        **options: Any,
    ) -> None:
        self.targets = None if targets is None else read_targets(targets)
        self._list_file = targets if isinstance(targets, str | os.PathLike) else None
        if targets is not None:
            options["quasars_only"] = None  # the list says what to read
        self.options = Options(**options)
        self._folder = workspace.path if isinstance(workspace, Workspace) else Path(workspace)
        self._workers, self._scheduler, self._force = workers, scheduler, force
        self._searched = True  # whether the search for a list's targets came to its end
        self._progress = progress or (lambda done, total: None)

    def scan(self, paths: list[Path]) -> ScanReport:
        wanted, report = self._find(paths)
        self.open()
        return self.run(wanted, report)

    def preview(self, paths: list[Path]) -> dict[str, str]:
        """Store the list's spectra or the first ones, unscored; return the URL options for them."""
        if self.targets is not None:
            wanted, report = self._find(paths, _PREVIEW_SEARCH)
            self.open()
            jobs = [job for job in self._plan(wanted, report) if job.only_listed]
            store_parts(jobs, self.workspace, report, scored=False)
            return {"list": Lists(self.workspace).save(self.targets, self._searched)}
        report = ScanReport()
        for batch in self._first_batches(paths, report):
            self.open()
            jobs = self._plan({batch: frozenset()}, report)  # which also follows moved files
            path, named = self.workspace.result_path(*batch[:2]), _named_in(batch, paths)
            record = read_record(path) if path.exists() else None
            if record is None or (record.summary["PART"] == "preview" and named):
                store_parts(jobs, self.workspace, report, scored=False)
            elif named and str(named) not in record.files:  # a preview cannot join what is scored
                self._scan_whole(jobs, Workers(), report, lambda done: None)
            if path.exists() and (view := self._view_of(batch, named)):
                return view
        raise InputError(report.problems[0] if report.problems else _no_spectra(paths))

    def _view_of(self, batch: Batch, named: Path | None) -> dict[str, str] | None:
        """The URL options for a stored batch, at the spectra of its file `named`, if it has any."""
        files = self.workspace.record(*batch[:2]).files
        rows = self.workspace.table(_names([batch]), columns=["FILE", "TARGETID", "PETAL"])
        view = {"production": batch.production, "batch": batch.name}
        own = rows[np.isin(rows["FILE"], [n for n, file in enumerate(files) if file == str(named)])]
        if 0 < len(own) < len(rows):
            if len(petals := own["PETAL"].dropna().unique()) == 1:
                return view | {"petal": str(petals[0])}
            return view | {"show": "all", "targetid": str(own["TARGETID"].iloc[0])}
        return view if len(rows) else None

    def _first_batches(self, paths: list[Path], report: ScanReport) -> Iterator[Batch]:
        """Each with no more files than are read at once."""
        for _, files in groupby(files_under(paths), lambda file: file.parent):
            while first := list(islice(files, _PREVIEW_FILES)):
                found = self.search(first)
                report.problems += [line for lines in found.unreadable.values() for line in lines]
                for batch in found.batches:
                    sizes = np.cumsum(
                        [file.stat().st_size for file in batch.files if file.exists()]
                    )
                    yield batch._replace(
                        files=batch.files[: max((sizes < _PREVIEW_BYTES).sum(), 1)]
                    )

    def _find(self, paths: list[Path], seconds: float = math.inf) -> tuple[Listed, ScanReport]:
        """What is wanted under `paths`. If that is nothing, nothing is written."""
        located: dict[Path, set[int]] = {}
        if self.targets is None:
            found = self.search(paths)
            if not (found.batches or found.unreadable or found.problems):
                raise InputError(_no_spectra(paths))
        else:
            located, problems, self._searched = locate(paths, self.targets, seconds)
            found = self.search(list(located))
            found.problems += problems
            if self._searched and not located and not self._has_any(self.targets):
                where = ", ".join(map(str, paths)) or "the workspace"
                raise InputError(f"None of the targets of {self.targets.name} is in {where}")
        if self.options.redshifts is not None and self.options.catalogue is not None:
            refuse_unmatched(self.options.catalogue, self.options.redshifts, found.batches)
        wanted = {
            batch: frozenset(one for file in batch.files for one in located.get(file, ()))
            for batch in [*found.batches, *found.unreadable]
        }
        return wanted, ScanReport(problems=found.problems, account=found.passed_over)

    def _has_any(self, targets: TargetList) -> bool:
        exists = (self._folder / WORKSPACE_MARKER).exists()
        return exists and len(match(Workspace(self._folder), targets)) > 0

    def search(self, paths: list[Path]) -> Found:
        """The batches under `paths`, where catalogues of this scan and earlier ones may lie too."""
        catalogues = [self.options.redshifts] if self.options.redshifts else []
        if (self._folder / WORKSPACE_MARKER).exists():
            catalogues += Workspace(self._folder).noted_inputs()
        return search(paths, ignore=catalogues, name_loose=FolderNames(self._folder))

    def open(self) -> None:
        """Make the workspace if need be. Until now, nothing was written."""
        self.workspace = Workspace(self._folder, create=True)
        self.options.store_in(self.workspace)
        if self._list_file:
            self.workspace.note_input(self._list_file)
        remove_partials(self.workspace.path)

    def run(self, wanted: Listed, report: ScanReport) -> ScanReport:
        """Scan what is not done, and add what happened to `report`."""
        with announcing(self.workspace, "Scanning") as say:
            jobs = self._plan(wanted, report)
            parts, whole = (
                [job for job in jobs if job.only_listed is only] for only in (True, False)
            )

            def reached(done: int) -> None:
                self._progress(done, len(jobs))
                say(Progress("Scanning", done, len(jobs)))

            reached(0)
            store_parts(parts, self.workspace, report, scored=True)
            with workers_for(len(whole), self._workers_for(whole), self._scheduler) as workers:
                self._scan_whole(whole, workers, report, lambda done: reached(len(parts) + done))
                say(Progress("Drawing the maps", len(jobs), len(jobs)))
                report.latent_map = self._finish(workers)
            report.batches = _names(list(wanted))
            if self.targets is not None:
                report.remarks += remarks.on_list(self.workspace, self._finish_list(self.targets))
            report.remarks += remarks.on_catalogue(self.workspace, self.options, report.batches)
            report.remarks += remarks.on_algorithms(self.workspace)
        report.problems.sort()
        return report

    def _plan(self, wanted: Listed, report: ScanReport) -> list[Job]:
        context = self.workspace, self.options, self._force, report
        return [job for batch, ids in wanted.items() if (job := plan(batch, ids, *context))]

    def _workers_for(self, jobs: list[Job]) -> int:
        if self._workers:
            return self._workers
        sizes = (size for job in jobs for size, _ in identify(job.batch.files).values())
        totals = accumulate(sizes, initial=_PER_BATCH * len(jobs))
        return default_workers() if any(total >= _SMALL_INPUT for total in totals) else 1

    def _scan_whole(
        self, jobs: list[Job], workers: Workers, report: ScanReport, reached: Callable[[int], None]
    ) -> None:
        for stage in (compile_quasars, compile_assessment):  # side by side, if there are workers
            workers.start(stage)
        results = workers.map(partial(scan_batch, folder=self.workspace.path), jobs)
        for done, (job, (account, problems)) in enumerate(results, 1):
            report.problems += problems
            if account is not None:
                report.scanned += 1
                report.account.update(account)
                report.replaced.update(job.replaces)
            reached(done)

    def _finish_list(self, targets: TargetList) -> str:
        from fiberscope.survey.maps import map_list

        name = Lists(self.workspace).save(targets)
        map_list(self.workspace, name, self.options.settings(None).seed)
        return name

    def _finish(self, workers: Workers) -> str:
        """Update what spans batches. Each step sees for itself whether it has anything to do."""
        # A worker has the map's libraries and kernels loaded already.
        latent_map = workers.start(partial(_map_latents, self.workspace.path))
        if self.targets is None:  # for a list's few spectra, Survey needs no counts made ahead
            from fiberscope.selecting.vectors import prepare_vectors
            from fiberscope.survey.rates import Survey

            Survey(self.workspace).prepare()
            prepare_vectors(self.workspace)
        return latent_map()


def _named_in(batch: Batch, paths: list[Path]) -> Path | None:
    """The batch's file, if that alone was asked for."""
    return batch.files[0] if len(paths) == 1 and paths[0].is_file() else None


def _map_latents(folder: Path) -> str:
    if not Workspace(folder).batches()["QUASARS"].any():
        return ""
    from fiberscope.quasars.latent_map import update_latent_map

    return update_latent_map(folder)


def _names(batches: list[Batch]) -> pd.DataFrame:
    return pd.DataFrame([batch[:2] for batch in batches], columns=KEY[:2], dtype="str")


def _no_spectra(paths: list[Path]) -> str:
    return f"No spectra in {', '.join(map(str, paths)) or 'what was given'}"
