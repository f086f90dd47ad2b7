"""Give a file's columns their types: found from the cells in training, dictated by the model afterwards."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evsolve.arrays import Bools
from evsolve.errors import InputError
from evsolve.tables.cells import HEAD_ROWS, Cells, flags, tidy
from evsolve.tables.kinds import MAX_LEVELS, plain
from evsolve.tables.messages import name_cells, name_first, name_rows, quote
from evsolve.tables.numerals import (
    MISSING_WORDS,
    NumberReader,
    are_numbers,
    is_zero_padded,
    looks_numeric,
    without_missing_words,
)

_TRUTHS = {"true": True, "false": False}


def holds_quantities(cells: Cells) -> bool:
    """Whether a column of text is to be read as numbers."""
    return cells.is_text and looks_numeric(cells) and not is_zero_padded(cells)


def as_numbers(cells: Cells, numbers: NumberReader) -> pd.Series:
    """A column that must hold numbers or booleans."""
    if not cells.is_text:
        return cells.series()
    truths = _truths(cells)
    return cells.series(numbers.read(cells) if truths is None else truths)


def as_words(cells: Cells, notes: list[str]) -> pd.Series:
    """A column that was neither declared nor found to hold numbers: booleans, codes or categories."""
    if not cells.is_text:
        return cells.series()
    if (truths := _truths(cells)) is not None:
        return cells.series(truths)
    if is_zero_padded(cells):
        notes.append(f"Column {quote(cells.name)} has leading zeros, so its values are read as categories.")
        return without_missing_words(cells).series()
    distinct = pc.unique(cells.values).drop_null()[: MAX_LEVELS + 1].to_pylist()
    _refuse_respellings(cells, distinct)
    notes.extend(
        f"{word!r} in column {quote(cells.name)} is read as a category; a missing value is an empty cell."
        for word in MISSING_WORDS
        if word in distinct
    )
    return cells.series()


def as_categories(cells: Cells) -> pd.Series:
    """A column declared to hold categories. They are integers where all of them can be."""
    if not cells.is_text:
        return cells.series()
    known = without_missing_words(cells)
    distinct = pc.unique(known.values).drop_null()
    if not pc.all(are_numbers(distinct)).as_py():
        return cells.series()
    # Only plain whole numbers: as numbers, the codes 1.1 and 1.10, or 7 and 007, would become one.
    if pc.all(pc.match_substring_regex(distinct, r"^-?(0|[1-9][0-9]{0,14})([.,]0{1,2})?$")).as_py():
        return cells.series(pc.replace_substring_regex(known.values, "[.,].*", "").cast(pa.int64()))
    return known.series()


def as_levels(cells: Cells, levels: Sequence[Any]) -> pd.Series:
    """Spell the cells as the known levels, so that "1" is the level 1; leave others as they are."""
    exact = {str(level): level for level in levels}
    loose = {_meaning(level): level for level in levels}

    def respell(value: Any) -> Any:
        if str(value) in exact:
            return exact[str(value)]
        return loose.get(_meaning(value), None if value in MISSING_WORDS else value)

    try:
        codes, distinct = pd.factorize(cells.series())
    except TypeError:  # lists in the cells, which the encoder reports
        return cells.series()
    spelled = np.array([*(respell(plain(value)) for value in distinct), None], dtype=object)
    return pd.Series(spelled[codes], index=cells.rows, name=cells.name, dtype=object)


def complete_rows(frame: pd.DataFrame, drop_missing: bool, notes: list[str]) -> Bools:
    """Mark the rows without a missing value. Others are an error unless they may be dropped."""
    for _, column in frame.items():
        if column.dtype.kind == "f" and (infinite := np.isinf(column.to_numpy())).any():
            raise InputError(f"The {name_first(column, infinite)}: replace it with a finite number.")
    missing = {str(name): column.isna().to_numpy() for name, column in frame.items()}
    dropped = np.any(list(missing.values()), axis=0)
    if dropped.any():
        where = name_cells(frame.index, missing)
        if not drop_missing:
            raise InputError(f"Values are missing in {where}: fill them in, or use --drop-missing.")
        notes.append(f"Dropped {dropped.sum():,} of {len(frame):,} rows for missing values in {where}.")
    return np.asarray(~dropped)


def _truths(cells: Cells) -> pa.ChunkedArray | None:
    """The column as booleans, if it holds only true and false."""
    for part in (replace(cells, values=cells.values[:HEAD_ROWS]), cells):
        words = pc.ascii_lower(without_missing_words(part).values)
        if not set(pc.unique(words).drop_null()[:3].to_pylist()) <= set(_TRUTHS):
            return None
    return pc.equal(words, "true") if words.null_count < len(words) else None


def _meaning(value: Any) -> Any:
    """What stays the same when a spreadsheet saves a value again: 1, "1" and "1,0" all give 1."""
    if not isinstance(value, str):
        return value
    text = tidy(value)
    whole, _, decimals = text.replace(",", ".").partition(".")
    digits = whole.removeprefix("-")
    is_code = len(digits) > 1 and digits.startswith("0")
    could_be_thousands = len(decimals) == 3 and digits != "0"
    if digits.isdecimal() and (decimals or "0").isdecimal() and not is_code and not could_be_thousands:
        return float(f"{whole}.{decimals}") if len(digits) < 16 else text
    return _TRUTHS.get(text.lower(), text)


def _refuse_respellings(cells: Cells, distinct: Sequence[str]) -> None:
    """Refuse "Mild" beside "mild": as two categories a slip would split the evidence unnoticed."""
    seen: dict[str, str] = {}
    for text in distinct:
        key = " ".join(unicodedata.normalize("NFKC", text).casefold().rstrip(".").split())
        if seen.setdefault(key, text) != text:
            first, second = (
                f"{quote(word)} ({name_rows(cells.rows[flags(pc.equal(cells.values, word))][:1])})"
                for word in (seen[key], text)
            )
            raise InputError(
                f"Column {quote(cells.name)} has both {first} and {second}: spell them alike or, "
                "if they really differ, name the column with --categorical."
            )
