"""Running one function over many items: here, in local processes or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import contextmanager
from typing import Any, TypeVar

import loky

from fiberscope.errors import InputError
from fiberscope.processes import collect_seldom

Item = TypeVar("Item")

MAX_DEFAULT_WORKERS = 8  # a login node has many cores, and they are not all ours
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
# glibc then reuses one batch's memory for the next. Fresh pages cost a tenth of a scan's time.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "2000000000"}
_KEEP_MEMORY |= {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}  # or loky would take that for a leak


def default_workers() -> int:
    return min(loky.cpu_count(), MAX_DEFAULT_WORKERS)


class Workers:
    """Runs calls in the processes of `executor`; or, with none, here."""

    def __init__(self, executor: Executor | None = None, local: bool = True) -> None:
        self._executor, self._local = executor, local

    def map(
        self, function: Callable[[Item], Any], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Any]]:
        """Yield (item, result) as each finishes."""
        if self._executor is None:
            yield from ((item, function(item)) for item in items)
            return
        futures = {self._executor.submit(function, item): item for item in items}
        for future in as_completed(futures):
            yield futures[future], future.result()

    def start(self, call: Callable[[], Any]) -> Callable[[], Any]:
        """Begin `call` in a local worker, or else leave it until its result is asked for.

        Returns:
            What gives the result.
        """
        return self._executor.submit(call).result if self._executor and self._local else call


@contextmanager
def workers_for(items: int, workers: int, scheduler: str | None = None) -> Iterator[Workers]:
    """Enough for so many items. With one local worker, no process is started."""
    if not items or (min(workers, items) == 1 and scheduler is None):
        yield Workers()
        return
    with _cluster(scheduler) if scheduler else _processes(min(workers, items)) as executor:
        yield Workers(executor, local=not scheduler)


@contextmanager
def _processes(workers: int) -> Iterator[Executor]:
    # Unlike multiprocessing, loky does not run the user's script again in each worker. The
    # timeout lets idle workers end by themselves if this process is killed.
    executor = loky.ProcessPoolExecutor(
        workers, timeout=5, initializer=collect_seldom, env=_ONE_THREAD | _KEEP_MEMORY
    )
    try:
        yield executor
    except BrokenExecutor as error:
        raise InputError(
            "A worker was killed, perhaps for its memory. Finished batches are kept: "
            "run the scan again, with fewer --workers"
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _cluster(scheduler: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'") from error
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}") from error
    with client:
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise InputError(
                "Dask's workers keep dying on one batch. Finished batches are kept: "
                "give each worker 2 GB and run the scan again"
            ) from error
