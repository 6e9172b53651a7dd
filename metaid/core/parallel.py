"""Ordered, lazy parallel maps: threads for compiled code and BLAS, processes for RDKit and plain Python."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain, islice

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from metaid.core.environment import ONE_BLAS_THREAD

_AHEAD = 4  # items for each worker, so that a slow one does not leave the others idle
_MOST_WINDOWS_WORKERS = 61  # Python refuses a larger process pool there


def count_jobs(jobs: int | None) -> int:
    """The number of workers: `jobs` if it is given, or else the cores that this process may use."""
    if jobs:
        return jobs
    cores = os.process_cpu_count() or 1
    allocated = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(cores, int(allocated)) if allocated.isdigit() else cores


def progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """Iterate over items with a progress bar, which shows on a terminal only."""
    return tqdm(items, desc=label, total=total, disable=None, leave=False, delay=1, unit="block")


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None
) -> Iterator[Result]:
    """Map a function over items on threads, lazily and in order.

    BLAS keeps to one thread in each call, so that results do not depend on the number of jobs.
    """
    with threadpool_limits(1):
        yield from _map(function, items, count_jobs(jobs), ThreadPoolExecutor)


def map_beside[Item, Result, Other](
    serial: Callable[[], Other], function: Callable[[Item], Result], items: Sequence[Item], jobs: int | None
) -> tuple[Other, list[Result]]:
    """Run one long serial task on this thread while other threads map a function over items.

    When the task is done, this thread takes on the items that have not been started, from the last backwards.
    Returns the task's result, and the mapped results in order.
    """
    helpers = count_jobs(jobs) - 1
    with threadpool_limits(1):
        if not helpers:
            return serial(), list(map(function, items))
        pool = ThreadPoolExecutor(helpers)
        try:
            futures = [pool.submit(function, item) for item in items]
            serial_result = serial()
            own = {i: function(items[i]) for i in reversed(range(len(items))) if futures[i].cancel()}
            return serial_result, [own[i] if i in own else future.result() for i, future in enumerate(futures)]
        finally:
            pool.shutdown(cancel_futures=True)


def map_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None
) -> Iterator[Result]:
    """Map a function over items in worker processes, lazily and in order.

    The function, items and results must pickle. A worker that dies raises `BrokenProcessPool`.
    """
    workers = min(count_jobs(jobs), _MOST_WINDOWS_WORKERS) if sys.platform == "win32" else count_jobs(jobs)
    # Forking spares scripts that call the Python API a `__main__` guard. A program that has chosen to spawn has one.
    forks = sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) != "spawn"
    context = multiprocessing.get_context("fork" if forks else "spawn")
    with threadpool_limits(1):
        yield from _map(function, items, workers, lambda count: ProcessPoolExecutor(count, context, _start_worker))


def _start_worker() -> None:
    """Keep BLAS to one thread, leave Ctrl-C to the parent, and end when the parent ends, even if it is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    os.environ.update(ONE_BLAS_THREAD)  # a spawned worker has yet to load BLAS, and inherits no limit
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int, start: Callable[[int], Executor]
) -> Iterator[Result]:
    """Map in a pool that `start` creates, holding only a few items and results at a time. One job needs no pool."""
    iterator = iter(items)
    first = list(islice(iterator, 2))
    if jobs == 1 or len(first) < 2:
        yield from map(function, chain(first, iterator))
        return
    pool = start(jobs)
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(first, iterator):
            pending.append(pool.submit(function, item))
            if len(pending) > _AHEAD * jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
