"""Share tasks among joblib's workers, under whichever back end the caller has configured."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from time import perf_counter
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before its threads can be limited)
from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from numba.core.event import install_timer
from threadpoolctl import ThreadpoolController

from evsolve._util.cores import affordable_workers, is_automatic, peak_memory

Task = TypeVar("Task")
Result = TypeVar("Result")

_START_SECONDS = 2.0  # about what a new process takes to import the libraries and load the kernels


def in_order(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None, threads: bool = False
) -> Iterator[Result]:
    """Return an iterator over `function(task)` for each task, in the order of the tasks.

    Each result comes as soon as it is ready, unless the back end can only return them all at once.
    Where `n_jobs` is automatic, processes start once they would pay. Threads are for the caller to count.
    """
    if is_automatic(n_jobs) and not threads:
        return _here_until_processes_pay(function, tasks)
    workers = min(effective_n_jobs(n_jobs), len(tasks))
    if workers <= 1:
        return map(function, tasks)
    if threads:
        return _in_threads(function, tasks, workers)
    return _shared(function, tasks, workers, prefer="processes")


def _here_until_processes_pay(function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """Run tasks in this process, and hand the rest to workers once the latest shows that they are long.

    The first task always runs here. It compiles the kernels, which the workers then find on disk.
    """
    seconds_so_far = 0.0
    for n_done, task in enumerate(tasks, 1):
        result, seconds = _timed(function, task)
        yield result

        # A first task also imports libraries, so a short one says little about the rest.
        seconds_so_far += seconds
        if seconds_so_far < _START_SECONDS:
            continue
        n_left = len(tasks) - n_done
        worth_starting = min(n_left * seconds / _START_SECONDS, n_left)
        workers = affordable_workers(worth_starting, bytes_each=peak_memory())
        if workers > 1:
            yield from _shared(function, tasks[n_done:], workers, prefer="processes")
            return


def _timed(function: Callable[[Task], Result], task: Task) -> tuple[Result, float]:
    """Run a task. Return its result, and its seconds without those of compiling kernels."""
    compiling: list[float] = []
    start = perf_counter()
    with install_timer("numba:compiler_lock", compiling.append):
        result = function(task)
    return result, perf_counter() - start - sum(compiling)


def _in_threads(function: Callable[[Task], Result], tasks: Sequence[Task], workers: int) -> Iterator[Result]:
    """Share the cores between the workers, or each would start a BLAS thread on every one."""
    with limited_thread_pools(max(cpu_count() // workers, 1)):
        yield from _shared(function, tasks, workers, prefer="threads")


def _shared(
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: int, prefer: str
) -> Iterator[Result]:
    """Hand the tasks to joblib."""
    backend, _ = get_active_backend(prefer=prefer)
    return_as = "generator" if backend.supports_return_generator else "list"
    # joblib would hand over large arrays as read-only memory maps, which the kernels are not compiled for.
    parallel = Parallel(workers, prefer=prefer, return_as=return_as, max_nbytes=None, batch_size=1)
    return iter(parallel(delayed(function)(task) for task in tasks))


def limited_thread_pools(most: int) -> AbstractContextManager[Any]:
    """Return a context in which BLAS and OpenMP use at most so many threads, and no more than before."""
    pools = _thread_pools(len(sys.modules))
    limits = {pool.prefix: min(pool.num_threads or most, most) for pool in pools.lib_controllers}
    return pools.limit(limits=limits)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Find the thread pools. That takes milliseconds and only an import adds one, hence the cache's key."""
    return ThreadpoolController()
