"""Checks of single parameters. `name` is the Python argument, which a command spells as its option."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, NoReturn

from evsolve._util.wording import message, option
from evsolve.errors import InputError, LimitError

_SEED_LIMIT = 2**31


def _refuse(name: str, wanted: str, value: Any) -> NoReturn:
    raise InputError(message("{} must be {}, not {}.", option(name), wanted, repr(value)))


def checked_number(name: str, value: Any, positive: bool = False) -> float:
    """Return `value` as a float. It must be finite and at least 0, or above 0 if `positive`."""
    is_finite = isinstance(value, Real) and math.isfinite(value)
    if positive and not (is_finite and value > 0):
        _refuse(name, "a finite number above 0", value)
    if not (is_finite and value >= 0):
        _refuse(name, "a finite number of 0 or more", value)
    return float(value)


def checked_range(name: str, value: Any, least: float, most: float, reached: bool = True) -> float:
    """Return `value` as a float from `least` to `most`. `reached` says whether `most` itself is allowed."""
    is_inside = isinstance(value, Real) and least <= float(value) <= most
    if not reached and (not is_inside or value == most):
        _refuse(name, f"a number from {least:g} to below {most:g}", value)
    if not is_inside:
        _refuse(name, f"a number from {least:g} to {most:g}", value)
    return float(value)


def checked_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as an int of at least `least`. Above `most` it raises `LimitError`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        _refuse(name, f"a whole number of {least} or more", value)
    if int(value) > most:
        raise LimitError(
            message("{} can be at most {} here, not {}.", option(name), f"{most:,}", f"{value:,}")
        )
    return int(value)


def checked_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Return `value`, which must be one of `choices`."""
    if value not in tuple(choices):  # a tuple, since the value may not be hashable
        *others, last = map(repr, choices)
        _refuse(name, f"{', '.join(others)} or {last}", value)
    return value


def checked_jobs(n_jobs: Any) -> int | None:
    """Return a number of workers as joblib takes it: None, or a whole number other than 0."""
    if n_jobs is None:
        return None
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        _refuse("n_jobs", "a number of workers, or -1 for all cores", n_jobs)
    return int(n_jobs)


def checked_seed(random_state: Any) -> int:
    """Return a seed. A generator, or None, is asked only once, so that a model always predicts the same."""
    import numpy as np

    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(_SEED_LIMIT))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEED_LIMIT - 1))
    if random_state is None:
        return int(np.random.randint(_SEED_LIMIT - 1))
    _refuse("random_state", "a whole number of 0 or more, a generator or None", random_state)
