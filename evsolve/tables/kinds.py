"""Decide whether a column holds numbers or categories, and refuse those that are neither."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from evsolve._util.arrays import Bools, Ints
from evsolve._util.messages import name_first, quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError, LimitError

MAX_LEVELS = 1000
EXACT_INTEGERS = 2**53  # a float holds every integer below this size
EXACT_DIGITS = 15  # and so every integer of this many digits

NUMBER_KINDS = "fiub"  # of NumPy and pandas dtypes
# What pandas' infer_dtype calls the content of a column of objects.
NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
TIME_OBJECTS = {"date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period"}
_TEXT_OBJECTS = {"string", "mixed", "mixed-integer"}

# Generous on purpose: whatever a reader would take for a number or a date must not become a category.
_NUMBER_LIKE = "[-+−(]?[$€£¥]? ?[-+−]?[.,]?[0-9][0-9.,'’ \u00a0\u202f]*(?:[eE][-+]?[0-9]+)? ?[%$€£¥)]?"
_DATE_LIKE = (
    r"[0-9]{1,4}[-/. ](?:[0-9]{1,2}|[A-Za-z]{3})[-/. ][0-9]{2,4}(?:[ T][0-9].*)?|[0-9]+(?::[0-9]{2}){2}"
)


class Fixes(NamedTuple):
    """The advice that messages give about a column. The defaults suit a DataFrame passed to the estimator."""

    as_category: str = "give it the dtype 'category'"
    leave_out: str = "drop it from X"
    as_id: str = "drop it from X"


FRAME_FIXES = Fixes()


def table_fixes() -> Fixes:
    """Return the advice for a table that is read by `load_dataset` or a command."""
    leave_out = message("leave it out with {}", option("features", ...))
    return Fixes(
        as_category=message("declare it with {}", option("categorical", ...)),
        leave_out=leave_out,
        as_id=message("name it with {} or {}", option("id_column", ...), leave_out),
    )


def with_formula(fixes: Fixes) -> Fixes:
    """Adapt the advice to a table whose columns are chosen by a formula."""
    leave_out = "leave it out of the formula, or remove it there with '- name'"
    return fixes._replace(leave_out=leave_out, as_id=leave_out)


def plain(value: Any) -> str | int | float | bool:
    """Return the value as JSON can hold it. Intervals, dates and the like are known by their text."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, str | int | float):
        return value
    return str(value)


def find_levels(column: pd.Series, fixes: Fixes) -> tuple[Any, ...] | None:
    """Return the levels of a categorical or text column, or None for a column of numbers.

    A column in which every value is missing counts as numbers.
    """
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind not in NUMBER_KINDS:
        column = column.astype(object)  # pandas does not look inside an Arrow dictionary
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        _check_level_count(column, len(dtype.categories), fixes)
        return tuple(plain(level) for level in dtype.categories) or None

    content = infer_dtype(column, skipna=True)
    if dtype.kind in NUMBER_KINDS or content in NUMBER_OBJECTS:
        return None
    if content not in _TEXT_OBJECTS:
        raise unusable(column, content, fixes)
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # lists or dictionaries in the cells
        raise unusable(column, "nested", fixes) from None
    if all(isinstance(value, int | float | np.number | np.bool_) for value in distinct):
        return None

    texts = pd.Series(distinct.astype(str)).str.strip()
    _refuse_numbers_and_dates(column, codes, texts, fixes)
    refuse_identifier(column, len(distinct), fixes)
    _check_level_count(column, len(distinct), fixes)
    return tuple(sorted({plain(level) for level in distinct}, key=str))


def refuse_identifier(column: pd.Series, n_distinct: int, fixes: Fixes) -> None:
    """Refuse text that never repeats: it would separate the classes and predict nothing."""
    if n_distinct == len(column) and n_distinct > 1:
        template = "Column {} has different text in every row, so it looks like an identifier: {}."
        raise InputError(message(template, quote(column.name), fixes.as_id))


def unusable(column: pd.Series, content: str, fixes: Fixes | None = None) -> InputError:
    """Return the error for a column of dates, complex numbers or other values that have no encoding."""
    subject = "Column"
    if content == "complex":
        subject = "Complex data not supported: column"  # the words that scikit-learn's checks expect
    what = "dates or times" if content in TIME_OBJECTS else f"{content} values"
    fix = "convert it to real numbers"
    if fixes is not None:
        fix = message("{} or {}", fix, fixes.leave_out)
    template = "{} {} holds {}, which cannot be a feature: {}."
    return InputError(message(template, subject, quote(column.name), what, fix))


def _refuse_numbers_and_dates(column: pd.Series, codes: Ints, texts: pd.Series, fixes: Fixes) -> None:
    """Refuse text that is mostly numbers or dates. `texts[codes]` are the column's cells."""
    present = codes >= 0

    def mostly(matches: Bools) -> bool:
        """Return whether the marked texts are at least half of the distinct values, or of the cells."""
        return bool(matches.mean() >= 0.5 or matches[codes[present]].mean() >= 0.5)

    if mostly(texts.str.fullmatch(_DATE_LIKE).to_numpy(bool)):
        raise unusable(column, "date", fixes)
    is_number = texts.str.fullmatch(_NUMBER_LIKE).to_numpy(bool)
    if is_number.all():
        template = "The {}, and all its values are numbers written as text: convert it to numbers, {}, or {}."
        raise InputError(message(template, name_first(column, present), fixes.as_category, fixes.as_id))
    if mostly(is_number):
        is_word = present & ~is_number[codes]
        template = "The {} among numbers: correct the cell or, if the column holds categories, {}."
        raise InputError(message(template, name_first(column, is_word), fixes.as_category))


def _check_level_count(column: pd.Series, count: int, fixes: Fixes) -> None:
    if count > MAX_LEVELS:
        template = "Column {} has {} categories and the limit is {}: merge some, or {}."
        raise LimitError(message(template, quote(column.name), f"{count:,}", f"{MAX_LEVELS:,}", fixes.as_id))
