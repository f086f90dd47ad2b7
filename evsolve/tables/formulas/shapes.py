"""The kinds of factor in a formula, and the columns that each kind gives."""

from typing import Any, NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve.tables.formulas.categories import renamed
from evsolve.tables.formulas.values import Category, Logical, Partition, numbers

NUMBERS = "numbers"
LOGICAL = "logical"
CATEGORY = "category"
PARTITION = "partition"  # a basis whose columns sum to one


class Shape(NamedTuple):
    """What a factor turned out to be in the training rows."""

    kind: str
    width: int
    levels: tuple[Any, ...] = ()
    baseline: int = 0  # the column that the matrix leaves out where the factor is reduced


def shape_of(value: Any) -> Shape:
    """Return the shape of a factor from its value in the training rows."""
    if isinstance(value, Category):
        first_with_rows = value.codes[value.codes >= 0].min(initial=len(value.levels))
        return Shape(CATEGORY, len(value.levels), value.levels, int(first_with_rows))
    if isinstance(value, Logical):
        return Shape(LOGICAL, 2, (False, True))
    if not isinstance(value, np.ndarray | Partition):
        raise ValueError("it does not give a value for each row")
    columns = _as_matrix(numbers(value))
    if isinstance(value, Partition) and np.allclose(columns.sum(axis=1), 1):
        return Shape(PARTITION, columns.shape[1])
    return Shape(NUMBERS, columns.shape[1])


def has_value(value: Any) -> Bools:
    """Mark the rows in which a factor has one of its levels, or finite numbers."""
    if isinstance(value, Category):
        return value.codes >= 0
    return np.asarray(np.isfinite(_as_matrix(numbers(value))).all(axis=1))


def all_columns(value: Any, shape: Shape) -> Floats:
    """Return all the columns of a factor, the baseline's too, with NaN in rows that have no value."""
    if shape.kind == CATEGORY:
        if value.levels != shape.levels:  # a saved model keeps its own order of the levels
            value = renamed(value, list(value.levels), list(shape.levels))
        indicators = (value.codes[:, None] == np.arange(shape.width)).astype(float)
        indicators[value.codes < 0] = np.nan
        return np.asarray(indicators)
    values = numbers(value)
    if shape.kind == LOGICAL:
        return np.column_stack([1 - values, values])
    return _as_matrix(values)


def _as_matrix(values: Floats) -> Floats:
    if values.ndim == 2:
        return values
    return values[:, None]
