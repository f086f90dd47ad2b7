"""The one rule for missing values: an empty cell, a spreadsheet's error, or a word from a list."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evsolve._util.arrays import Bools
from evsolve._util.messages import listing, name_cells, name_first
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.tables.numerals import looks_numeric
from evsolve.tables.readers.cells import Cells, tidy

WORDS = ("NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "?", ".")
ERRORS = ("#N/A", "#NULL!", "#VALUE!", "#DIV/0!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!")
_STATA = tuple(f".{letter}" for letter in ascii_lowercase)  # among words, .c is a kind of file


class Missing:
    """Finds the missing values of one table. `words` replaces the usual list."""

    def __init__(self, words: Sequence[Any] | None = None) -> None:
        listed = [words] if isinstance(words, str) else words
        self._given = None if listed is None else [tidy(str(word)) for word in listed]
        self._codes = pd.to_numeric(pd.Series(self._given, dtype=object), errors="coerce").dropna().tolist()
        self._seen: set[str] = set()

    def blank(self, cells: Cells, known: Sequence[Any] | None = None) -> Cells:
        """The column with null for each missing word. Only a given list overrules a `known` level."""
        if not cells.is_text:
            return replace(cells, levels=cells.levels and [x for x in cells.levels if x not in self._codes])
        usual = [*ERRORS, *(WORDS if self._given is None else ())]
        cells = self._without(
            cells, [*(word for word in usual if word not in (known or ())), *(self._given or ())]
        )
        if self._given is None and pc.any(pc.starts_with(cells.values, ".")).as_py():
            rest = self._without(cells, [word for word in _STATA if word not in (known or ())])
            return rest if rest.values.null_count < len(rest.rows) and looks_numeric(rest) else cells
        return cells

    def blank_codes(self, column: pd.Series) -> pd.Series:
        """A listed number such as -99 is missing however it was spelled or stored."""
        return column.mask(column.isin(self._codes)) if self._codes and column.dtype != bool else column

    def complete_rows(self, frame: pd.DataFrame, drop_missing: bool, notes: list[str]) -> Bools:
        """Mark the rows without a missing value. Others are an error unless they may be dropped."""
        for _, column in frame.items():
            if column.dtype.kind == "f" and (infinite := np.isinf(column.to_numpy())).any():
                raise InputError(f"The {name_first(column, infinite)}: replace it with a finite number.")
        missing = {str(name): column.isna().to_numpy() for name, column in frame.items()}
        dropped = np.any(list(missing.values()), axis=0)
        if dropped.any():
            where = name_cells(frame.index, missing)
            if not drop_missing:
                fix = f"fill them in, or use {option('drop_missing', True)}"
                raise InputError(f"Values are missing in {where}: {fix}{self.hint}.")
            notes.append(
                f"Dropped {dropped.sum():,} of {len(frame):,} rows for missing values in {where}{self.hint}."
            )
        return np.asarray(~dropped)

    @staticmethod
    def stray_fix() -> str:
        """For a message about a word among numbers."""
        return f", or list it as a missing value with {option('missing', ...)}"

    @property
    def hint(self) -> str:
        """The end of a message about missing values, where a usual word may have been meant as a value."""
        if self._given is not None or not (words := sorted(self._seen.intersection(WORDS))):
            return ""
        return (
            f"; {listing(words)} counted as missing, and {option('missing', ...)} sets the list of such words"
        )

    def _without(self, cells: Cells, words: Sequence[str]) -> Cells:
        found = pc.is_in(cells.values, pa.array(words, pa.string()))
        if pc.any(found).as_py():
            self._seen.update(pc.unique(cells.values.filter(found)).to_pylist())
            cells = replace(cells, values=pc.if_else(found, None, cells.values))
        if cells.levels is not None:
            cells = replace(cells, levels=[level for level in cells.levels if level not in words])
        return cells
