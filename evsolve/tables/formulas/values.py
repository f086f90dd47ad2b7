"""What the expressions of a formula evaluate to.

A column of numbers is an array, and a basis a matrix. `c(1, 2)` is a list, so that it cannot pass for a
column. Single numbers, texts and truths are Python's own. NaN stands for R's NA.
"""

from typing import Any, NamedTuple

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve._util.messages import quote
from evsolve.tables.encoding import Column

MAX_COLUMNS = 200  # of a basis, and the largest degree
Learnt = dict[str, Any]  # what one call has learnt from the training rows, as JSON holds it


class Logical(NamedTuple):
    """1 for true and 0 for false."""

    values: Floats


class Category(NamedTuple):
    """Each row's position among the levels, or -1 where it has none of them."""

    codes: Ints
    levels: tuple[Any, ...]

    @property
    def is_text(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    def mapped(self, values: Any) -> Floats:
        """For each row, the number that `values` gives its level."""
        return np.append(np.asarray(values, dtype=float), np.nan)[self.codes]


class Partition(NamedTuple):
    """A basis whose columns sum to one, as a category's indicators do."""

    columns: Floats


def value_of(source: Column, encoded: Floats, rows: Any = slice(None)) -> Any:
    """Some rows of one of the user's columns, from the columns that encode it."""
    if source.levels is not None:
        return Category(encoded.argmax(axis=1)[rows], source.levels)
    return Logical(encoded[rows, 0]) if source.logical else encoded[rows, 0]


def numbers(value: Any) -> Floats:
    """The value as floats, of any shape."""
    if isinstance(value, Logical):
        return value.values
    if isinstance(value, Partition):
        return value.columns
    if isinstance(value, Category):
        return value.mapped(numbers(list(value.levels)))
    for item in value if isinstance(value, list) else [value]:
        if item is None or isinstance(item, str):
            raise ValueError(f"it needs numbers, not {quote(item)}")
    return np.asarray(value, dtype=float)


def column(value: Any) -> Floats:
    """The value as one number for each row."""
    values = numbers(value)
    if values.ndim != 1 or isinstance(value, list):
        raise ValueError("it needs a single column")
    return values


def listed(value: Any) -> list[Any]:
    """A single value or several, as a list."""
    if isinstance(value, list):
        return value
    if value is None or isinstance(value, tuple) or np.ndim(value):
        raise ValueError("it needs values such as c(1, 2) there, not a column")
    return [value.item() if isinstance(value, np.generic | np.ndarray) else value]


def count(value: Any, name: str, least: int = 1) -> int:
    """A setting that must be a small whole number."""
    if not isinstance(value, int | float) or value % 1 != 0 or not least <= value <= MAX_COLUMNS:
        raise ValueError(f"{name} must be a whole number from {least} to {MAX_COLUMNS}")
    return int(value)


def truth(value: Any, name: str) -> bool:
    """A setting that must be TRUE or FALSE."""
    if not isinstance(value, int | float) or value not in (0, 1):
        raise ValueError(f"{name} must be TRUE or FALSE")
    return bool(value)


def as_text(value: Any) -> str:
    """A level or a constant as R's as.character writes it, by which R matches them."""
    if isinstance(value, bool):
        return str(value).upper()
    return value if isinstance(value, str) else f"{value + 0.0:.15g}"
