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
_NAMED_ROWS = 5
_NAMED_COLUMNS = 5
_NAMED_CHOICES = 30


def quote(value: Any) -> str:
    """Show a user's value briefly, with control characters escaped."""
    if isinstance(value, np.generic):
        value = value.item()
    text = repr(value)
    if len(text) > _LONGEST_VALUE:
        return text[:_LONGEST_VALUE] + "..."
    return text


def listing(values: Collection[Any], most: int = 12) -> str:
    """Quote the first few values and count the rest."""
    shown = ", ".join(quote(value) for value in islice(values, most))
    if len(values) > most:
        return f"{shown} and {len(values) - most:,} more"
    return shown


def name_rows(index: pd.Index) -> str:
    """Name rows by their index labels, as in "row 3" or "lines 4, 9"."""
    word = LINE if index.name == LINE else "row"
    if len(index) > 1:
        word += "s"
    return f"{word} {listing(index, _NAMED_ROWS)}"


def name_cells(index: pd.Index, marked: Mapping[str, Bools]) -> str:
    """Name the marked rows of each column, as in "column 'age' (rows 3, 5)"."""
    names = [name for name, mask in marked.items() if mask.any()]
    places = []
    for name in names[:_NAMED_COLUMNS]:
        rows = name_rows(index[marked[name]])
        places.append(f"column {quote(name)} ({rows})")
    shown = ", ".join(places)
    if len(names) > _NAMED_COLUMNS:
        return f"{shown} and {len(names) - _NAMED_COLUMNS:,} more columns"
    return shown


def name_first(column: pd.Series, mask: Bools) -> str:
    """Name the first marked cell, as in "column 'dose' has 'n.d.' in line 4"."""
    at = int(np.argmax(mask))
    where = name_rows(column.index[at : at + 1])
    return f"column {quote(column.name)} has {quote(column.iloc[at])} in {where}"


def position_of(value: Any, known: Sequence[Any], what: str) -> int:
    """Find a label by its value, or else by its text, which is all that a command line has."""
    # Comparing with an array or a missing value gives neither True nor False.
    found = [at for at, label in enumerate(known) if (label == value) is True]
    if not found:
        found = [at for at, label in enumerate(known) if str(label) == str(value)]
    if not found:
        raise InputError(f"There is no {what} {quote(value)}; choose from {listing(known, _NAMED_CHOICES)}.")
    if len(found) > 1:
        raise InputError(f"More than one {what} is called {quote(value)}; rename a column.")
    return found[0]
