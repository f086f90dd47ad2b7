"""How messages about a table name its rows, columns and values."""

from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from evsolve.arrays import Bools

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
