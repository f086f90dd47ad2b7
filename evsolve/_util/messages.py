"""How messages name rows, columns and values."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Bools
from evsolve.errors import InputError

LINE = "line"  # the name of an index that holds a text file's line numbers
_LONGEST_VALUE = 60


def quote(value: Any) -> str:
    """Show a user's value briefly, with control characters escaped."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def listing(values: Collection[Any], most: int = 12) -> str:
    """Quote the first few values and count the rest."""
    shown = ", ".join(quote(value) for value in islice(values, most))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def name_rows(index: pd.Index) -> str:
    """Name rows by their index labels, as in "row 3" or "lines 4, 9"."""
    word = LINE if index.name == LINE else "row"
    return f"{word}{'s' if len(index) > 1 else ''} {listing(index, 5)}"


def name_cells(index: pd.Index, marked: Mapping[str, Bools]) -> str:
    """Name the marked rows of each column, as in "column 'age' (rows 3, 5)"."""
    names = [name for name, mask in marked.items() if mask.any()]
    shown = ", ".join(f"column {quote(name)} ({name_rows(index[marked[name]])})" for name in names[:5])
    return shown if len(names) <= 5 else f"{shown} and {len(names) - 5:,} more columns"


def name_first(column: pd.Series, mask: Bools) -> str:
    """Name the first marked cell, as in "column 'dose' has 'n.d.' in line 4"."""
    at = int(np.argmax(mask))
    where = name_rows(column.index[at : at + 1])
    return f"column {quote(column.name)} has {quote(column.iloc[at])} in {where}"


def position_of(value: Any, known: Sequence[Any], what: str) -> int:
    """Find a label by its value, or else by its text, which is all that a command line has."""
    for matches in (lambda each: each == value), (lambda each: str(each) == str(value)):
        found = [at for at, each in enumerate(known) if matches(each) is True]
        if len(found) > 1:
            raise InputError(f"More than one {what} is called {quote(value)}; rename a column.")
        if found:
            return found[0]
    raise InputError(f"There is no {what} {quote(value)}; choose from {listing(known, 30)}.")
