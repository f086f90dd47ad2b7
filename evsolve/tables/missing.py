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
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.numerals import looks_numeric
from evsolve.tables.readers.cells import Cells, any_true, tidy

WORDS = ("NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "?", ".")
ERRORS = ("#N/A", "#NULL!", "#VALUE!", "#DIV/0!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!")
_STATA_WORDS = tuple(f".{letter}" for letter in ascii_lowercase)


class Missing:
    """Finds the missing values of one table. `words` replaces the usual list, `WORDS`."""

    def __init__(self, words: Sequence[Any] | None = None) -> None:
        if isinstance(words, str):
            words = [words]
        self._listed_words: list[str] | None = None
        if words is not None:
            self._listed_words = [tidy(str(word)) for word in words]
        as_numbers = pd.to_numeric(pd.Series(self._listed_words, dtype=object), errors="coerce")
        self._listed_numbers = as_numbers.dropna().tolist()
        self._words_seen: set[str] = set()

    def blank(self, cells: Cells, known: Sequence[Any] | None = None) -> Cells:
        """Return the column with null for each word that means a missing value.

        A `known` level or class is kept, unless the user listed it as missing.
        """
        if not cells.is_text:
            if not cells.levels:
                return cells
            levels = [level for level in cells.levels if level not in self._listed_numbers]
            return replace(cells, levels=levels)

        if self._listed_words is not None:
            return self._without(cells, [*_unless_known(ERRORS, known), *self._listed_words])

        cells = self._without(cells, _unless_known(ERRORS + WORDS, known))
        if any_true(pc.starts_with(cells.values, ".")):
            # Stata's .a to .z are missing only among numbers: among words, .c is a kind of file.
            without_stata = self._without(cells, _unless_known(_STATA_WORDS, known))
            if not without_stata.is_empty and looks_numeric(without_stata):
                return without_stata
        return cells

    def blank_codes(self, column: pd.Series) -> pd.Series:
        """Return a typed column with NaN for each listed number, such as -99, however it was spelled."""
        if not self._listed_numbers or column.dtype == bool:
            return column
        return column.mask(column.isin(self._listed_numbers))

    def complete_rows(self, frame: pd.DataFrame, drop_missing: bool, notes: list[str]) -> Bools:
        """Mark the rows without a missing value. Others are an error or, with `drop_missing`, a note."""
        _refuse_infinities(frame)
        is_missing = {str(name): column.isna().to_numpy() for name, column in frame.items()}
        incomplete = np.zeros(len(frame), bool)
        for flags in is_missing.values():
            incomplete |= flags
        if incomplete.any():
            where = name_cells(frame.index, is_missing)
            if not drop_missing:
                template = "Values are missing in {}: fill them in, or use {}{}."
                raise InputError(message(template, where, option("drop_missing", True), self.hint))
            share = f"{incomplete.sum():,} of {len(frame):,}"
            notes.append(message("Dropped {} rows for missing values in {}{}.", share, where, self.hint))
        return np.asarray(~incomplete)

    @staticmethod
    def stray_fix() -> str:
        """Return the advice that ends a message about a word among numbers."""
        return message(", or list it as a missing value with {}", option("missing", ...))

    @property
    def hint(self) -> str:
        """The end of a message about missing values, where a usual word may have been meant as a value."""
        usual_words = sorted(self._words_seen.intersection(WORDS))
        if self._listed_words is not None or not usual_words:
            return ""
        template = "; {} counted as missing, and {} sets the list of such words"
        return message(template, listing(usual_words), option("missing", ...))

    def _without(self, cells: Cells, words: Sequence[str]) -> Cells:
        """Remove the words from a column's cells and levels, and remember which of them occurred."""
        found = pc.is_in(cells.values, pa.array(words, pa.string()))
        if any_true(found):
            self._words_seen.update(pc.unique(cells.values.filter(found)).to_pylist())
            cells = replace(cells, values=pc.if_else(found, None, cells.values))
        if cells.levels is not None:
            cells = replace(cells, levels=[level for level in cells.levels if level not in words])
        return cells


def _unless_known(words: Sequence[str], known: Sequence[Any] | None) -> list[str]:
    return [word for word in words if word not in (known or ())]


def _refuse_infinities(frame: pd.DataFrame) -> None:
    for _, column in frame.items():
        if column.dtype.kind != "f":
            continue
        infinite = np.isinf(column.to_numpy())
        if infinite.any():
            raise InputError(f"The {name_first(column, infinite)}: replace it with a finite number.")
