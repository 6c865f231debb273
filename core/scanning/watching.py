"""Scanning batches as they arrive."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fiberscope.errors import InputError
from fiberscope.files import PathLike, path_list
from fiberscope.io import fits
from fiberscope.io.batches import Batch, Problem
from fiberscope.scanning.report import ScanReport
from fiberscope.scanning.scanner import Scanner, scan
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import identify

_PATIENCE = 600  # seconds without a change, after which an unfinished file is called broken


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
    if scanner.targets is not None:
        raise InputError("A list is read once: leave out --watch or --targets")
    scanner.open()
    seen: dict[Batch, dict[str, list[int]]] = {}
    tried: dict[Batch, dict[str, list[int]]] = {}
    told: set[Problem] = set()
    while True:
        found = scanner.search(paths)
        batches = [*found.batches, *found.unreadable]
        before, seen = seen, {batch: identify(batch.files) for batch in batches}
        settled = [b for b in batches if before.get(b) == seen[b] != tried.get(b)]
        ready = [batch for batch in settled if not _is_arriving(batch, seen[batch])]
        tried |= {batch: seen[batch] for batch in ready}
        report = ScanReport(problems=[p for p in found.problems if p not in told])
        told = set(found.problems)
        yield scanner.run(dict.fromkeys(ready, frozenset()), report) if ready else report
        time.sleep(interval)


def scans(
    paths: list[Path], workspace: PathLike, *, interval: float | None = None, **options: Any
) -> Iterator[tuple[ScanReport, str]]:
    """One `scan`; or, with an `interval`, each look of `watch` that found something. With when."""
    if interval is None:
        started = time.perf_counter()
        yield scan(paths, workspace, **options), f"in {time.perf_counter() - started:.1f} s"
        return
    for report in watch(paths, workspace, interval=interval, **options):
        if report.scanned or report.problems:
            yield report, time.strftime("at %H:%M:%S")


def _is_arriving(batch: Batch, inputs: dict[str, list[int]]) -> bool:
    if time.time() - max((stamp for _, stamp in inputs.values()), default=0) / 1e9 > _PATIENCE:
        return False
    for name in inputs:
        try:
            with fits.opened(batch.files[0].with_name(name)):
                pass
        except fits.ForeignFileError:
            continue
        except InputError:
            return True
    return False
