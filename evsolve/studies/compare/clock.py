"""The wall time and the CPU time of one call."""

from collections.abc import Callable
from functools import cache
from time import perf_counter, process_time
from typing import Any, NamedTuple, TypeVar

import numpy as np

_TICKS_SAMPLED = 5
_FEWEST_TICKS = 5  # of the CPU clock, in a call whose CPU time is reported
T = TypeVar("T")


class Seconds(NamedTuple):
    """How long something took. The CPU time is that of all the process's threads, or NaN if not known."""

    wall: float
    cpu: float = np.nan

    def shared(self, n_problems: int) -> "Seconds":
        """Return one problem's share of a call that served several."""
        return Seconds(self.wall / n_problems, self.cpu / n_problems)


def timed(function: Callable[..., T], *arguments: Any) -> tuple[T, Seconds]:
    """Return the function's result, and the seconds that it took."""
    tick = _cpu_tick()
    cpu_began = process_time()
    began = perf_counter()
    result = function(*arguments)
    wall = perf_counter() - began
    cpu = process_time() - cpu_began
    if wall < _FEWEST_TICKS * tick:
        return result, Seconds(wall)
    return result, Seconds(wall, cpu)


@cache
def _cpu_tick() -> float:
    """Return the least step that the CPU clock shows: a microsecond or so on Linux, but 16 ms on Windows."""
    steps = []
    for _ in range(_TICKS_SAMPLED):
        first = process_time()
        later = process_time()
        while later == first:
            later = process_time()
        steps.append(later - first)
    return min(steps)
