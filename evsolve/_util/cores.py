"""When work is shared among cores without being asked for, and how many workers the memory allows.

In Python `n_jobs=None` means one worker, as in scikit-learn. Inside a command that predicts or repeats, it
means every core that the process may use, once the work is worth it.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

_ALL_CORES = ContextVar("all_cores", default=False)

_MEMORY_SHARE = 0.5  # of what the process may use: workers that nobody asked for stay within it
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# In bytes, for systems that do not tell.
_ASSUMED_MEMORY = 8 * 2**30
_ASSUMED_PROCESS = 2**29


@contextmanager
def all_cores_by_default(enabled: bool = True) -> Iterator[None]:
    """Let `n_jobs=None` choose its own number of workers in this thread. This also serves as a decorator."""
    token = _ALL_CORES.set(enabled)
    try:
        yield
    finally:
        _ALL_CORES.reset(token)


def is_automatic(n_jobs: int | None) -> bool:
    """Return whether the number of workers is left to the job."""
    return n_jobs is None and _ALL_CORES.get()


def affordable_workers(wanted: float, bytes_each: float) -> int:
    """Return up to `wanted` workers, and at least one: as many as the cores and the memory allow.

    joblib counts the cores, from the affinity, a container's quota and LOKY_MAX_CPU_COUNT.
    """
    if wanted < 2:
        return 1
    from joblib import effective_n_jobs  # here, since the command line imports this module before it parses

    in_memory = _MEMORY_SHARE * memory_limit() / bytes_each
    return max(int(min(wanted, effective_n_jobs(-1), in_memory)), 1)


def memory_limit() -> int:
    """Return the bytes of memory that the machine has, or that its container allows if that is less."""
    if sys.platform == "win32":
        return _ASSUMED_MEMORY
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # the file is missing, or says "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def peak_memory() -> int:
    """Return the most bytes that this process has held so far."""
    if sys.platform == "win32":
        return _ASSUMED_PROCESS
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
