"""Decide whether a column holds numbers or categories, and refuse those that are neither."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from evsolve.arrays import Bools
from evsolve.errors import InputError, LimitError
from evsolve.tables.messages import name_first, quote

MAX_LEVELS = 1000
NUMBER_KINDS = "fiub"  # of NumPy and pandas dtypes
NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
TIME_OBJECTS = {"date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period"}
AS_CATEGORY = "declare it with --categorical (dtype 'category' in Python)"

# Generous on purpose: whatever a reader would take for a number or a date must not become a category.
_NUMBER_LIKE = "[-+−(]?[$€£¥]? ?[-+−]?[.,]?[0-9][0-9.,'’ \u00a0\u202f]*(?:[eE][-+]?[0-9]+)? ?[%$€£¥)]?"
_DATE_LIKE = (
    r"[0-9]{1,4}[-/. ](?:[0-9]{1,2}|[A-Za-z]{3})[-/. ][0-9]{2,4}(?:[ T][0-9].*)?|[0-9]+(?::[0-9]{2}){2}"
)


def plain(value: Any) -> str | int | float | bool:
    """The value as JSON can hold it; intervals, dates and the like are known by their text."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return value if isinstance(value, str | int | float) else str(value)


def find_levels(column: pd.Series) -> tuple[Any, ...] | None:
    """The levels of a categorical or text column, or None for a column of numbers."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        _check_level_count(column, len(dtype.categories))
        return tuple(plain(level) for level in dtype.categories) or None  # no level: all is missing
    content = infer_dtype(column, skipna=True)
    if dtype.kind in NUMBER_KINDS or content in NUMBER_OBJECTS:
        return None
    if content not in {"string", "mixed", "mixed-integer"}:
        raise unusable(column, content)
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # lists or dictionaries in the cells
        raise unusable(column, "nested") from None
    if content != "string" and all(
        isinstance(value, int | float | np.number | np.bool_) for value in distinct
    ):
        return None
    if not len(distinct):
        return None
    texts = pd.Series(distinct.astype(str)).str.strip()
    _refuse_disguised(column, codes, texts)
    refuse_identifier(column, len(distinct))
    _check_level_count(column, len(distinct))
    return tuple(sorted({plain(level) for level in distinct}, key=str))


def refuse_identifier(column: pd.Series, n_distinct: int) -> None:
    """Refuse text that never repeats: it would separate the classes and predict nothing."""
    if n_distinct == len(column) > 1:
        raise InputError(
            f"Column {quote(column.name)} has different text in every row, so it looks like an identifier: "
            "name it with --id, or leave it out with --features."
        )


def unusable(column: pd.Series, content: str) -> InputError:
    """The error for a column of dates, complex numbers or other values that have no encoding."""
    cause = "Complex data not supported: column" if content == "complex" else "Column"
    what = "dates or times" if content in TIME_OBJECTS else f"{content} values"
    return InputError(
        f"{cause} {quote(column.name)} holds {what}, which cannot be a feature: "
        "convert it to real numbers or leave it out with --features."
    )


def _refuse_disguised(column: pd.Series, codes: Any, texts: pd.Series) -> None:
    """Refuse text that is mostly numbers or dates; `texts[codes]` are the column's cells."""
    present = codes >= 0

    def mostly(matches: Bools) -> bool:
        return bool(matches.mean() >= 0.5 or matches[codes[present]].mean() >= 0.5)

    if mostly(texts.str.fullmatch(_DATE_LIKE).to_numpy(bool)):
        raise unusable(column, "date")
    numbers = texts.str.fullmatch(_NUMBER_LIKE).to_numpy(bool)
    if numbers.all():
        raise InputError(
            f"The {name_first(column, present)}, and all its values are numbers written as text: "
            f"convert it to numbers, {AS_CATEGORY}, or name it with --id or leave it out with --features."
        )
    if mostly(numbers):
        raise InputError(
            f"The {name_first(column, present & ~numbers[codes])} among numbers: "
            f"correct the cell or, if the column holds categories, {AS_CATEGORY}."
        )


def _check_level_count(column: pd.Series, count: int) -> None:
    if count > MAX_LEVELS:
        raise LimitError(
            f"Column {quote(column.name)} has {count:,} categories and the limit is {MAX_LEVELS:,}: "
            "merge some, name it with --id, or leave it out with --features."
        )
