"""Checks of single parameters. `name` is the Python argument, which a command spells as its option."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, NoReturn

from evsolve._util.wording import message, option
from evsolve.errors import InputError, LimitError


def _refuse(name: str, wanted: str, value: Any) -> NoReturn:
    raise InputError(message("{} must be {}, not {}.", option(name), wanted, repr(value)))


def checked_number(name: str, value: Any, positive: bool = False) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (positive and value == 0):
        _refuse(name, f"a finite number {'above 0' if positive else 'of 0 or more'}", value)
    return float(value)


def checked_range(name: str, value: Any, least: float, most: float, reached: bool = True) -> float:
    """`reached` says whether `most` itself is allowed."""
    if not isinstance(value, Real) or not least <= float(value) <= most or (value == most and not reached):
        _refuse(name, f"a number from {least:g} to {'' if reached else 'below '}{most:g}", value)
    return float(value)


def checked_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        _refuse(name, f"a whole number of {least} or more", value)
    if int(value) > most:
        raise LimitError(
            message("{} can be at most {} here, not {}.", option(name), f"{most:,}", f"{value:,}")
        )
    return int(value)


def checked_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    if value not in tuple(choices):
        *others, last = map(repr, choices)
        _refuse(name, f"{', '.join(others)} or {last}", value)
    return value


def checked_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        _refuse("n_jobs", "a number of workers, or -1 for all cores", n_jobs)
    return None if n_jobs is None else int(n_jobs)


def checked_seed(random_state: Any) -> int:
    """A generator, or None, is asked for a seed once: a fitted model always predicts the same."""
    import numpy as np

    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is not None and not isinstance(random_state, np.random.RandomState):
        _refuse("random_state", "a whole number of 0 or more, a generator or None", random_state)
    return int((random_state or np.random).randint(2**31 - 1))
