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
    is_character: bool = False  # whether R would have text here, and not a factor

    @property
    def is_text(self) -> bool:
        """Whether any level is text."""
        return any(isinstance(level, str) for level in self.levels)

    def mapped(self, values: Any) -> Floats:
        """Return for each row the number that `values` gives its level, or NaN if it has no level."""
        return np.append(np.asarray(values, dtype=float), np.nan)[self.codes]


class Partition(NamedTuple):
    """A basis whose columns sum to one, as a category's indicators do."""

    columns: Floats


def value_of(source: Column, encoded: Floats, rows: Any = slice(None)) -> Any:
    """Return some rows of one of the user's columns, from the columns that encode it."""
    if source.levels is not None:
        return Category(encoded.argmax(axis=1)[rows], source.levels)
    if source.logical:
        return Logical(encoded[rows, 0])
    return encoded[rows, 0]


def numbers(value: Any) -> Floats:
    """Return the value as floats, of any shape."""
    if isinstance(value, Logical):
        return value.values
    if isinstance(value, Partition):
        return value.columns
    if isinstance(value, Category):
        if value.is_character and not value.is_text:  # R would compare 10 with 9 as text
            raise ValueError("it needs numbers, so put as.numeric(...) around as.character(...)")
        return value.mapped(numbers(list(value.levels)))
    items = value if isinstance(value, list) else [value]
    for item in items:
        if item is None or isinstance(item, str):
            raise ValueError(f"it needs numbers, not {quote(item)}")
    return np.asarray(value, dtype=float)


def column(value: Any) -> Floats:
    """Return the value as one number for each row."""
    values = numbers(value)
    if values.ndim != 1 or isinstance(value, list):
        raise ValueError("it needs a single column")
    return values


def listed(value: Any) -> list[Any]:
    """Return a single value, or several, as a list."""
    if isinstance(value, list):
        return value
    if value is None or isinstance(value, tuple) or np.ndim(value):
        raise ValueError("it needs values such as c(1, 2) there, not a column")
    if isinstance(value, np.generic | np.ndarray):
        return [value.item()]
    return [value]


def count(value: Any, name: str, least: int = 1) -> int:
    """Check a setting that must be a small whole number."""
    if not isinstance(value, int | float) or value % 1 != 0 or not least <= value <= MAX_COLUMNS:
        raise ValueError(f"{name} must be a whole number from {least} to {MAX_COLUMNS}")
    return int(value)


def truth(value: Any, name: str) -> bool:
    """Check a setting that must be TRUE or FALSE."""
    if not isinstance(value, int | float) or value not in (0, 1):
        raise ValueError(f"{name} must be TRUE or FALSE")
    return bool(value)


def as_text(value: Any) -> str:
    """Write a level or a constant as R's as.character does. R matches levels by this text."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        return value
    return f"{value + 0.0:.15g}"  # adding zero turns -0 into 0
