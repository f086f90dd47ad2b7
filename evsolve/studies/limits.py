"""The check of how many rows, problems or repetitions a job is asked for."""

import math
from numbers import Integral
from typing import Any

from evsolve.errors import InputError, LimitError


def checked_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    if int(value) > most:
        raise LimitError(f"{name} can be at most {most:,} here, not {value:,}.")
    return int(value)
