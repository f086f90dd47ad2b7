"""Share tasks among joblib's workers, under whichever back end the caller has configured."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_order(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None, threads: bool = False
) -> Iterator[Result]:
    """Return an iterator over `function(task)` for each task, in the order of the tasks.

    Each result comes as soon as it is ready, unless the back end can only return them all at once.
    """
    workers = min(effective_n_jobs(n_jobs), len(tasks))
    if workers <= 1:
        return map(function, tasks)
    prefer = "threads" if threads else "processes"
    backend, _ = get_active_backend(prefer=prefer)
    return_as = "generator" if backend.supports_return_generator else "list"
    # joblib would hand over large arrays as read-only memory maps, which the kernels are not compiled for.
    parallel = Parallel(workers, prefer=prefer, return_as=return_as, max_nbytes=None, batch_size=1)
    return iter(parallel(delayed(function)(task) for task in tasks))
