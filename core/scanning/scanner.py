"""The engine: find the batches under some paths, and scan those that are new or have changed."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fiberscope.assets import BUNDLED_MODEL
from fiberscope.errors import InputError
from fiberscope.files import PathLike, path_list, remove_partials
from fiberscope.io import fits
from fiberscope.io.batches import Batch, Problem, find_batches
from fiberscope.io.catalogue import read_catalogue
from fiberscope.scanning.batch_scan import Settings, scan_batch
from fiberscope.scanning.workers import default_workers, run_all
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import identify, repoint

RECIPES = "default", "paper"
_SMALL_INPUT = 200e6  # bytes: less is done before workers could start
_PATIENCE = 600  # seconds without a change, after which `watch` calls an unreadable file broken


@dataclass
class ScanReport:
    """What a scan did. `problems` has a line for each file or batch that could not be used."""

    scanned: int = 0
    skipped: int = 0
    problems: list[Problem] = field(default_factory=list)
    latent_map: str = ""


class Scanner:
    """A workspace and the settings to scan into it with. See `scan` for the arguments."""

    def __init__(
        self,
        workspace: PathLike | Workspace,
        *,
        redshifts: PathLike | None = None,
        model: PathLike | None = None,
        recipe: str = "default",
        seed: int = 42,
        quasars_only: bool = False,
        workers: int | None = None,
        scheduler: str | None = None,
        force: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        if recipe not in RECIPES:
            raise InputError(f"No recipe named {recipe!r}; there are: {', '.join(RECIPES)}")
        catalogue = None if redshifts is None else read_catalogue(redshifts).to_parquet()
        if model is not None:
            from fiberscope.spenderq.model import load_model

            load_model(Path(model))  # a bad one should fail now, not in every worker
        self.workspace = Workspace(workspace, create=True)
        self.settings = Settings(
            recipe,
            seed,
            self.workspace.keep("models", Path(model or BUNDLED_MODEL).read_bytes()),
            catalogue and self.workspace.keep("catalogues", catalogue),
            quasars_only,
        )
        self._workers, self._scheduler, self._force = workers, scheduler, force
        self._progress = progress or (lambda done, total: None)
        remove_partials(self.workspace.path)

    def run(self, batches: list[Batch], problems: list[Problem]) -> ScanReport:
        report, pending = ScanReport(problems=problems), []
        for batch in map(self._with_stored_files, batches):
            if (earlier := self._problems_if_done(batch)) is None:
                pending.append(batch)
            else:
                report.skipped += 1
                report.problems += earlier
        size = sum(size for batch in pending for size, _ in identify(batch.files).values())
        workers = self._workers or (1 if size < _SMALL_INPUT else default_workers())
        work = partial(scan_batch, folder=self.workspace.path, settings=self.settings)
        self._progress(0, len(pending))
        results = run_all(work, pending, workers, self._scheduler)
        for done, (_, (stored, failures)) in enumerate(results, 1):
            report.scanned += stored
            report.problems += failures
            self._progress(done, len(pending))
        report.problems.sort()
        report.latent_map = self._finish()
        return report

    def _finish(self) -> str:
        """Update what spans batches. Each step sees for itself whether it has anything to do."""
        from fiberscope.survey.rates import count_by_fiber, select_batches

        count_by_fiber(self.workspace, select_batches(self.workspace))
        if not self.workspace.batches()["QUASARS"].any():
            return ""
        from fiberscope.quasars.latent_map import update_latent_map

        return update_latent_map(self.workspace)

    def _with_stored_files(self, batch: Batch) -> Batch:
        """Scanning one petal must not drop the tile's others from the workspace."""
        if not self.workspace.result_path(*batch[:2]).exists():
            return batch
        stored = [Path(file) for file in self.workspace.record(*batch[:2]).files]
        files = {fits.stem(file): file for file in stored if file.exists()}
        files |= {fits.stem(file): file for file in batch.files}
        return batch._replace(files=tuple(sorted(files.values(), key=lambda file: file.name)))

    def _problems_if_done(self, batch: Batch) -> list[Problem] | None:
        path = self.workspace.result_path(*batch[:2])
        if self._force or not path.exists():
            return None
        record = self.workspace.record(*batch[:2])
        if (record.inputs, record.settings) != (identify(batch.files), self.settings._asdict()):
            return None
        if record.files != [str(file) for file in batch.files]:  # moved, with their dates
            repoint(path, list(batch.files))
        return record.problems


def scan(
    paths: PathLike | Iterable[PathLike], workspace: PathLike | Workspace, **options: Any
) -> ScanReport:
    """Embed and score every batch under `paths`, and reconstruct its quasars with 2.1 < z < 3.5.

    A batch whose files and settings are unchanged is skipped. A file that cannot be used is
    listed in the report's `problems`, and the rest go on.

    Args:
        paths: Files, tiles' folders or whole productions.
        workspace: Where the results go; made if need be.

    Keyword Args:
        redshifts: A catalogue whose redshifts overrule the files' own.
        model: A SpenderQ model file, in place of the bundled one.
        recipe: "paper" for the QA paper's Table 1 on umap-learn's own layout.
        seed: Of the embedding.
        quasars_only: Read nothing but those quasars.
        workers: Local processes; by default one for each core, 8 at most.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        force: Scan even what is done.
        progress: Called with (batches done, batches to do).
    """
    paths = path_list(paths)
    batches, problems = find_batches(paths, ignore=options.get("redshifts"))
    if not batches and not problems:
        raise InputError(f"No DESI or SDSS spectra in {', '.join(map(str, paths))}")
    return Scanner(workspace, **options).run(batches, problems)


def watch(
    paths: PathLike | Iterable[PathLike],
    workspace: PathLike | Workspace,
    *,
    interval: float = 10,
    **options: Any,
) -> Iterator[ScanReport]:
    """Scan batches as they arrive, for ever, with a report after each look.

    A batch is taken up once its files are whole and have not changed between two looks,
    `interval` seconds apart. The other arguments are `scan`'s.
    """
    paths, scanner = path_list(paths), Scanner(workspace, **options)
    seen: dict[Batch, dict[str, list[int]]] = {}
    tried: dict[Batch, dict[str, list[int]]] = {}
    while True:
        # Files too short to have a header are still being written, so those problems can wait.
        batches, _ = find_batches(paths, ignore=options.get("redshifts"))
        before, seen = seen, {batch: identify(batch.files) for batch in batches}
        settled = [b for b in batches if before.get(b) == seen[b] != tried.get(b)]
        ready = [batch for batch in settled if _is_whole_or_abandoned(batch, seen[batch])]
        tried |= {batch: seen[batch] for batch in ready}
        yield scanner.run(ready, []) if ready else ScanReport()
        time.sleep(interval)


def _is_whole_or_abandoned(batch: Batch, inputs: dict[str, list[int]]) -> bool:
    if time.time() - max((stamp for _, stamp in inputs.values()), default=0) / 1e9 > _PATIENCE:
        return True
    try:
        for name in inputs:
            with fits.opened(batch.files[0].with_name(name)):
                pass
    except InputError:
        return False
    return True


def relocate(paths: PathLike | Iterable[PathLike], workspace: PathLike | Workspace) -> int:
    """Point the workspace at a new place or copy of its data, without scanning again.

    A batch is matched by its files' names and sizes. Every spectrum is also checked against its
    checksum whenever it is read, so the wrong folder cannot show the wrong spectrum.

    Returns:
        The number of batches found under `paths`.
    """
    workspace, found = Workspace(workspace), 0
    for batch in find_batches(paths)[0]:
        if (path := workspace.result_path(*batch[:2])).exists():
            record = workspace.record(*batch[:2])
            stored = {Path(file).name for file in record.files}
            files = [file for file in batch.files if file.name in stored]
            if _sizes(identify(files)) == _sizes(record.inputs):
                repoint(path, files)
                found += 1
    return found


def _sizes(inputs: dict[str, list[int]]) -> dict[str, int]:
    return {name: size for name, (size, _) in inputs.items()}
