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
    """`function(task)` for each task, each as soon as it is done if the back end can tell."""
    workers = min(effective_n_jobs(n_jobs), len(tasks))
    if workers <= 1:
        return map(function, tasks)
    prefer = "threads" if threads else "processes"
    streams = get_active_backend(prefer=prefer)[0].supports_return_generator
    # joblib would hand over large arrays as read-only memory maps, which the kernels are not compiled for.
    parallel = Parallel(
        workers, prefer=prefer, return_as="generator" if streams else "list", max_nbytes=None, batch_size=1
    )
    return iter(parallel(delayed(function)(task) for task in tasks))
