"""Compute the left side of a formula: a condition, or successes and trials."""

from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.messages import name_first, name_rows, quote
from evsolve.errors import InputError
from evsolve.tables.encoding import Encoder, column_named
from evsolve.tables.formulas.evaluation import Evaluator, computing
from evsolve.tables.formulas.parsing import Outcome
from evsolve.tables.formulas.syntax import Name, Node, unparse
from evsolve.tables.formulas.values import Logical, numbers, value_of
from evsolve.tables.kinds import EXACT_INTEGERS

_ROUNDING = 1e-9  # relative error of a count that was computed, as p * n is


def computed_outcome(outcome: Outcome, frame: pd.DataFrame) -> tuple[pd.Series, pd.Series | None]:
    """Compute the target and the trials, if there are any, from the table's columns."""
    if outcome.trials is None:
        condition = _computed(outcome.target, frame)
        if condition.dtype != bool:
            raise InputError(
                f"The left side of the formula cannot be {quote(condition.name)}: it takes the classes, "
                "a condition such as I(grade > 2), or counts as in cbind(k, n - k)."
            )
        return condition, None
    if outcome.counts:
        successes = _counts(_computed(outcome.target, frame))
    elif isinstance(outcome.target, Name):  # its type tells counts from proportions
        successes = column_named(frame, outcome.target.column)
    else:
        successes = _computed(outcome.target, frame)
    return successes, _counts(_computed(outcome.trials, frame))


def _computed(node: Node, frame: pd.DataFrame) -> pd.Series:
    """Return an expression's value in each row, as booleans or floats."""

    def read(name: str) -> Any:
        own = column_named(frame, name).to_frame()
        encoder = Encoder.fit(own).with_logical(own)
        return value_of(encoder.columns[0], encoder.transform(own))

    name = node.column if isinstance(node, Name) else unparse(node)
    with computing(name):
        value = Evaluator(read, {}).value(node)
        values = np.broadcast_to(numbers(value), len(frame))
    unknown = ~np.isfinite(values)
    if unknown.any():
        raise InputError(f"The term {quote(name)} is not finite in {name_rows(frame.index[unknown])}.")
    dtype = bool if isinstance(value, Logical) else float
    return pd.Series(values, frame.index, dtype, name)


def _counts(column: pd.Series) -> pd.Series:
    """Return the column as integers, which cannot be taken for proportions."""
    values = column.astype(float)
    whole = values.round()
    is_whole = np.isclose(values, whole, rtol=_ROUNDING, atol=_ROUNDING)
    too_large = (whole.abs() > EXACT_INTEGERS).to_numpy()
    wrong = ~is_whole | too_large
    if wrong.any():
        raise InputError(f"The {name_first(values, wrong)}, but counts must be whole numbers.")
    return whole.astype(np.int64)
