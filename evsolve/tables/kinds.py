"""Decide whether a column holds numbers or categories, and refuse those that are neither."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from evsolve._util.arrays import Bools
from evsolve._util.messages import name_first, quote
from evsolve._util.wording import option
from evsolve.errors import InputError, LimitError

MAX_LEVELS = 1000
NUMBER_KINDS = "fiub"  # of NumPy and pandas dtypes
NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
TIME_OBJECTS = {"date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period"}

# Generous on purpose: whatever a reader would take for a number or a date must not become a category.
_NUMBER_LIKE = "[-+−(]?[$€£¥]? ?[-+−]?[.,]?[0-9][0-9.,'’ \u00a0\u202f]*(?:[eE][-+]?[0-9]+)? ?[%$€£¥)]?"
_DATE_LIKE = (
    r"[0-9]{1,4}[-/. ](?:[0-9]{1,2}|[A-Za-z]{3})[-/. ][0-9]{2,4}(?:[ T][0-9].*)?|[0-9]+(?::[0-9]{2}){2}"
)


class Fixes(NamedTuple):
    """What a message tells its reader to do with a column; by default, one who gave it to the estimator."""

    as_category: str = "give it the dtype 'category'"
    leave_out: str = "drop it from X"
    as_id: str = "drop it from X"


FRAME_FIXES = Fixes()


def table_fixes() -> Fixes:
    """The same for one who loads a table."""
    leave_out = f"leave it out with {option('features', ...)}"
    as_id = f"name it with {option('id_column', ...)} or {leave_out}"
    return Fixes(f"declare it with {option('categorical', ...)}", leave_out, as_id)


def with_formula(fixes: Fixes) -> Fixes:
    """The same where a formula chooses the columns."""
    leave_out = "leave it out of the formula, or remove it there with '- name'"
    return fixes._replace(leave_out=leave_out, as_id=leave_out)


def plain(value: Any) -> str | int | float | bool:
    """The value as JSON can hold it; intervals, dates and the like are known by their text."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return value if isinstance(value, str | int | float) else str(value)


def find_levels(column: pd.Series, fixes: Fixes) -> tuple[Any, ...] | None:
    """The levels of a categorical or text column, or None for a column of numbers."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind not in NUMBER_KINDS:
        column = column.astype(object)  # pandas does not look inside an Arrow dictionary
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        _check_level_count(column, len(dtype.categories), fixes)
        return tuple(plain(level) for level in dtype.categories) or None  # no level: all is missing
    content = infer_dtype(column, skipna=True)
    if dtype.kind in NUMBER_KINDS or content in NUMBER_OBJECTS:
        return None
    if content not in {"string", "mixed", "mixed-integer"}:
        raise unusable(column, content, fixes)
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # lists or dictionaries in the cells
        raise unusable(column, "nested", fixes) from None
    if content != "string" and all(
        isinstance(value, int | float | np.number | np.bool_) for value in distinct
    ):
        return None
    if not len(distinct):
        return None
    texts = pd.Series(distinct.astype(str)).str.strip()
    _refuse_disguised(column, codes, texts, fixes)
    refuse_identifier(column, len(distinct), fixes)
    _check_level_count(column, len(distinct), fixes)
    return tuple(sorted({plain(level) for level in distinct}, key=str))


def refuse_identifier(column: pd.Series, n_distinct: int, fixes: Fixes) -> None:
    """Refuse text that never repeats: it would separate the classes and predict nothing."""
    if n_distinct == len(column) > 1:
        raise InputError(
            f"Column {quote(column.name)} has different text in every row, so it looks like an identifier: "
            f"{fixes.as_id}."
        )


def unusable(column: pd.Series, content: str, fixes: Fixes | None = None) -> InputError:
    """The error for a column of dates, complex numbers or other values that have no encoding."""
    cause = "Complex data not supported: column" if content == "complex" else "Column"
    what = "dates or times" if content in TIME_OBJECTS else f"{content} values"
    return InputError(
        f"{cause} {quote(column.name)} holds {what}, which cannot be a feature: "
        f"convert it to real numbers{f' or {fixes.leave_out}' if fixes else ''}."
    )


def _refuse_disguised(column: pd.Series, codes: Any, texts: pd.Series, fixes: Fixes) -> None:
    """Refuse text that is mostly numbers or dates; `texts[codes]` are the column's cells."""
    present = codes >= 0

    def mostly(matches: Bools) -> bool:
        return bool(matches.mean() >= 0.5 or matches[codes[present]].mean() >= 0.5)

    if mostly(texts.str.fullmatch(_DATE_LIKE).to_numpy(bool)):
        raise unusable(column, "date", fixes)
    numbers = texts.str.fullmatch(_NUMBER_LIKE).to_numpy(bool)
    if numbers.all():
        raise InputError(
            f"The {name_first(column, present)}, and all its values are numbers written as text: "
            f"convert it to numbers, {fixes.as_category}, or {fixes.as_id}."
        )
    if mostly(numbers):
        raise InputError(
            f"The {name_first(column, present & ~numbers[codes])} among numbers: "
            f"correct the cell or, if the column holds categories, {fixes.as_category}."
        )


def _check_level_count(column: pd.Series, count: int, fixes: Fixes) -> None:
    if count > MAX_LEVELS:
        raise LimitError(
            f"Column {quote(column.name)} has {count:,} categories and the limit is {MAX_LEVELS:,}: "
            f"merge some, or {fixes.as_id}."
        )
