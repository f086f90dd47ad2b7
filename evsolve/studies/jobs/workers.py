"""Run independent tasks here, in local processes or on a Dask cluster, with the same results."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from evsolve._util.checks import checked_jobs
from evsolve._util.cores import all_cores_by_default
from evsolve._util.parallel import in_order, limited_thread_pools
from evsolve.errors import EvsolveError, InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 120  # an adaptive cluster starts its workers only once it has tasks
_QUEUED = 4  # tasks for each Dask worker: each holds a copy of the data in the scheduler's memory

# cvxpy is not safe in threads and the BLAS limit is global, so a process runs one task at a time.
_ONE_AT_A_TIME = threading.RLock()


def map_tasks(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Result]:
    """Yield `function(task)` for each task, in order, each as soon as it and those before it are done.

    `n_jobs` counts local processes, as in joblib. With the address of a Dask `scheduler`, its workers run
    the tasks instead. The function, the tasks and the results must be picklable; a task may run twice.
    """
    run = partial(_run_alone, function)
    listed = list(tasks)
    n_jobs = checked_jobs(n_jobs)
    if scheduler is not None and listed:
        return _on_cluster(run, listed, scheduler)
    return in_order(run, listed, n_jobs)


def _run_alone(function: Callable[[Task], Result], task: Task) -> Result:
    """Run one task on one core. BLAS too gets one, since a product's rounding depends on how it is split."""
    with _ONE_AT_A_TIME, limited_thread_pools(1), all_cores_by_default(False):
        return function(task)


def _connect(address: str) -> Any:
    """Return a Dask client of the scheduler at this address, or say why there is none."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(f"A scheduler needs Dask ({error}): install the extra evsolve[dask].") from error
    if not address.strip():
        raise InputError("The scheduler's address is empty; give one such as tcp://127.0.0.1:8786.")
    try:
        with ThreadPoolExecutor(1) as thread:  # in a notebook, the caller's thread already runs an event loop
            thread.submit(asyncio.run, _greet(address)).result()
        return Client(address, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address!r}; check that it runs, and that the address "
            "has the form tcp://127.0.0.1:8786."
        ) from None


def _on_cluster(run: Callable[[Task], Result], tasks: list[Task], address: str) -> Iterator[Result]:
    """Yield the results in order from a Dask cluster, with only a few tasks queued for each worker."""
    with _connect(address) as client:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        # Bound in a partial, or Dask would read a task that is a tuple or a string as part of its graph.
        submitted = (
            client.submit(partial(run, task), pure=False, priority=-position)
            for position, task in enumerate(tasks)
        )
        futures = deque(islice(submitted, _QUEUED))
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {address!r} has no worker; start one.") from None
        try:
            while futures:
                wanted = _QUEUED * max(len(client.nthreads()), 1)
                futures.extend(islice(submitted, max(wanted - len(futures), 1)))
                yield futures.popleft().result()
        except KilledWorker:
            raise EvsolveError("Every Dask worker that tried a task died; check their memory.") from None
        except (FutureCancelledError, OSError):
            if client.status == "running":  # the task's own error
                raise
            raise EvsolveError(f"The Dask scheduler at {address!r} was lost; run the job again.") from None


async def _greet(address: str) -> None:
    """Ask the scheduler who it is.

    A client's own timeout does not cover a port that accepts the connection and then says nothing.
    """
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as scheduler:
        await asyncio.wait_for(scheduler.identity(), CONNECT_SECONDS)
