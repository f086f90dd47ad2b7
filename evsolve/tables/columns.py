"""Give a file's columns their types: found from the cells in training, dictated by the model afterwards."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evsolve._util.messages import name_rows, quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.kinds import EXACT_DIGITS, EXACT_INTEGERS, MAX_LEVELS, plain, table_fixes
from evsolve.tables.numerals import NumberReader, is_zero_padded, looks_numeric
from evsolve.tables.readers.cells import HEAD_ROWS, Cells, all_true, any_true, flags, tidy

_BOOLEANS = {"true": True, "false": False}
_PLAIN_INTEGER = r"^-?(0|[1-9][0-9]{0,14})([.,]0{1,2})?$"  # 7 or 7.0, but not 007 or 7.000
_CHOICES = "^(0|[1-9][0-9]?)(,[1-9][0-9]?)*$"  # the boxes ticked in answer to one question
_REPEATED_CHOICE = re.compile(r"(.+),\1")
_MEASURE = re.compile(r"[-+−]?[0-9][0-9.,]* ?(?!th$)(?P<unit>(?:°|[^\W\d_])[^\s\d]*)")  # 5 kg, but not 5th


def holds_quantities(cells: Cells) -> bool:
    """Return whether a column of text is to be read as numbers."""
    return cells.is_text and looks_numeric(cells) and not is_zero_padded(cells)


def as_numbers(cells: Cells, numbers: NumberReader) -> pd.Series:
    """Read a column that must hold numbers or booleans."""
    if not cells.is_text:
        return cells.series()
    booleans = _booleans(cells)
    if booleans is not None:
        return cells.series(booleans)
    return cells.series(numbers.read(cells))


def as_words(cells: Cells, notes: list[str]) -> pd.Series:
    """Read a column that was neither declared nor found to hold numbers: booleans, codes or categories."""
    if not cells.is_text:
        return cells.series()
    booleans = _booleans(cells)
    if booleans is not None:
        return cells.series(booleans)
    if is_zero_padded(cells):
        notes.append(f"Column {quote(cells.name)} has leading zeros, so its values are read as categories.")
    else:
        _refuse_respellings(cells)
    return cells.series()


def as_categories(cells: Cells) -> pd.Series:
    """Read a column that is declared to hold categories. They become integers if all of them can."""
    if not cells.is_text:
        return cells.series()
    distinct = pc.unique(cells.values).drop_null()
    # Only plain whole numbers: as numbers, the codes 1.1 and 1.10, or 7 and 007, would become one.
    if len(distinct) and all_true(pc.match_substring_regex(distinct, _PLAIN_INTEGER)):
        whole_parts = pc.replace_substring_regex(cells.values, "[.,].*", "")
        return cells.series(whole_parts.cast(pa.int64()))
    return cells.series()


def as_levels(cells: Cells, levels: Sequence[Any]) -> pd.Series:
    """Spell the cells as the known levels, so that "1" is the level 1. Other cells stay as they are."""
    by_text = {str(level): level for level in levels}
    by_meaning = {_meaning(level): level for level in levels}

    def respell(value: Any) -> Any:
        if str(value) in by_text:
            return by_text[str(value)]
        return by_meaning.get(_meaning(value), value)

    try:
        codes, distinct = pd.factorize(cells.series())
    except TypeError:  # lists in the cells, which the encoder reports
        return cells.series()
    spellings = [respell(plain(value)) for value in distinct]
    spellings.append(None)  # for the code -1, which pandas gives to missing cells
    values = np.array(spellings, dtype=object)[codes]
    return pd.Series(values, index=cells.rows, name=cells.name, dtype=object)


def integers_if_whole(column: pd.Series) -> pd.Series:
    """Turn a column of floats such as 1.0 into integers.

    Such labels are floats only by their spelling, or because the column had a missing value.
    """
    if column.dtype.kind != "f":
        return column
    is_whole = (column % 1 == 0) & (column.abs() < EXACT_INTEGERS)
    if is_whole.all():
        return column.astype(np.int64)
    return column


def refuse_choice_lists(cells: Cells, separator: str | None) -> None:
    """Refuse a column whose "1,2" may list two answers, unless the file's form makes it a decimal comma.

    `separator` is that of a text file, and None for other sources.
    """
    if not cells.is_text or separator not in (",", None):
        return
    if not all_true(pc.match_substring_regex(cells.values[:HEAD_ROWS], _CHOICES)):
        return  # the first rows rule out most columns cheaply
    has_comma = pc.match_substring(cells.values, ",")
    if not any_true(has_comma) or not all_true(pc.match_substring_regex(cells.values, _CHOICES)):
        return
    lists = pc.unique(cells.values.filter(has_comma)).to_pylist()
    if any(_REPEATED_CHOICE.fullmatch(text) for text in lists):
        return  # no box is ticked twice, so these are decimals
    if separator is None and all_true(has_comma):
        return  # outside a text file, a column with a comma in every cell is pasted decimals
    template = "The {}, which may be a list of answers or a number: {}, or name the decimal mark with {}."
    raise InputError(
        message(template, cells.name_first(has_comma), table_fixes().as_category, option("decimal", ...))
    )


def refuse_measures(cells: Cells) -> None:
    """Refuse a feature such as 5 mg, 10 mg, 20 mg, which may be meant as a quantity or as groups."""
    if not cells.is_text:
        return
    first = _MEASURE.fullmatch(cells.values.drop_null()[0].as_py())
    if first is None:
        return
    distinct = pc.unique(cells.values).drop_null().to_pylist()
    if len(distinct) <= 2:  # two values give the same fit either way
        return
    matches = (_MEASURE.fullmatch(text) for text in distinct)
    if all(match is not None and match["unit"] == first["unit"] for match in matches):
        template = (
            "The {}, and the same unit in every cell: "
            "remove the unit to read numbers or, if these are groups, {}."
        )
        first_cell = cells.name_first(cells.values.is_valid())
        raise InputError(message(template, first_cell, table_fixes().as_category))


def _booleans(cells: Cells) -> pa.ChunkedArray | None:
    """Return the column as booleans if it holds only true and false, in any letter case, or else None."""
    if cells.is_empty or not _are_boolean_words(pc.ascii_lower(cells.values[:HEAD_ROWS])):
        return None  # the first rows rule out most columns cheaply
    words = pc.ascii_lower(cells.values)
    if not _are_boolean_words(words):
        return None
    return pc.equal(words, "true")


def _are_boolean_words(words: pa.ChunkedArray) -> bool:
    distinct = pc.unique(words).drop_null()
    return len(distinct) <= len(_BOOLEANS) and all(word in _BOOLEANS for word in distinct.to_pylist())


def _meaning(value: Any) -> Any:
    """Return what stays the same when a spreadsheet saves a value again: 1, "1" and "1,0" all give 1."""
    if not isinstance(value, str):
        return value
    text = tidy(value)
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]

    whole, _, decimals = text.replace(",", ".").partition(".")
    digits = whole.removeprefix("-")
    is_number = digits.isdecimal() and (not decimals or decimals.isdecimal())
    is_code = len(digits) > 1 and digits.startswith("0")
    could_be_thousands = len(decimals) == 3 and digits != "0"
    if is_number and not is_code and not could_be_thousands and len(digits) <= EXACT_DIGITS:
        return float(f"{whole}.{decimals}")
    return text


def _refuse_respellings(cells: Cells) -> None:
    """Refuse "Mild" beside "mild": as two categories, a slip would split the evidence unnoticed."""
    distinct = pc.unique(cells.values).drop_null()[: MAX_LEVELS + 1]  # the encoder refuses more than that
    first_spellings: dict[str, str] = {}
    for text in distinct.to_pylist():
        words = unicodedata.normalize("NFKC", text).casefold().rstrip(".").split()
        first = first_spellings.setdefault(" ".join(words), text)
        if first != text:
            raise InputError(
                message(
                    "Column {} has both {} and {}: spell them alike or, if they really differ, {}.",
                    quote(cells.name),
                    _with_first_row(cells, first),
                    _with_first_row(cells, text),
                    table_fixes().as_category,
                )
            )


def _with_first_row(cells: Cells, text: str) -> str:
    """Quote a text with the place where it first occurs, as in "'mild' (line 7)"."""
    rows = cells.rows[flags(pc.equal(cells.values, text))]
    return f"{quote(text)} ({name_rows(rows[:1])})"
