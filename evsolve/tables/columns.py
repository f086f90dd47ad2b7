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
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.tables.kinds import MAX_LEVELS, plain, table_fixes
from evsolve.tables.numerals import NumberReader, is_zero_padded, looks_numeric
from evsolve.tables.readers.cells import HEAD_ROWS, Cells, flags, tidy

_TRUTHS = {"true": True, "false": False}
_CHOICES = "^(0|[1-9][0-9]?)(,[1-9][0-9]?)*$"  # the boxes ticked in answer to one question
_MEASURE = re.compile(r"[-+−]?[0-9][0-9.,]* ?(?!th$)((?:°|[^\W\d_])[^\s\d]*)")  # 5 kg, but not 5th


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
        return cells.series()
    _refuse_respellings(cells, pc.unique(cells.values).drop_null()[: MAX_LEVELS + 1].to_pylist())
    return cells.series()


def as_categories(cells: Cells) -> pd.Series:
    """A column declared to hold categories. They are integers where all of them can be."""
    if not cells.is_text:
        return cells.series()
    distinct = pc.unique(cells.values).drop_null()
    # Only plain whole numbers: as numbers, the codes 1.1 and 1.10, or 7 and 007, would become one.
    if pc.all(pc.match_substring_regex(distinct, r"^-?(0|[1-9][0-9]{0,14})([.,]0{1,2})?$")).as_py():
        return cells.series(pc.replace_substring_regex(cells.values, "[.,].*", "").cast(pa.int64()))
    return cells.series()


def as_levels(cells: Cells, levels: Sequence[Any]) -> pd.Series:
    """Spell the cells as the known levels, so that "1" is the level 1; leave others as they are."""
    exact = {str(level): level for level in levels}
    loose = {_meaning(level): level for level in levels}

    def respell(value: Any) -> Any:
        if str(value) in exact:
            return exact[str(value)]
        return loose.get(_meaning(value), value)

    try:
        codes, distinct = pd.factorize(cells.series())
    except TypeError:  # lists in the cells, which the encoder reports
        return cells.series()
    spelled = np.array([*(respell(plain(value)) for value in distinct), None], dtype=object)
    return pd.Series(spelled[codes], index=cells.rows, name=cells.name, dtype=object)


def refuse_choice_lists(cells: Cells, separator: str | None) -> None:
    """Refuse a column whose "1,2" may list two answers, unless the file's form makes it a decimal comma."""
    if not cells.is_text or separator not in (",", None):
        return
    for values in cells.values[:HEAD_ROWS], cells.values:
        if not pc.all(pc.match_substring_regex(values, _CHOICES), min_count=0).as_py():
            return
        if len(values) < len(cells.values) and not pc.any(pc.match_substring(cells.values, ",")).as_py():
            return
    lists = pc.match_substring(cells.values, ",")
    texts = pc.unique(cells.values.filter(lists)).to_pylist()
    # No box is ticked twice. Outside a text file, a column with a comma in every cell is pasted decimals.
    if (
        texts
        and not any(re.fullmatch(r"(.+),\1", text) for text in texts)
        and (separator or not pc.all(lists).as_py())
    ):
        raise InputError(
            f"The {cells.name_first(lists)}, which may be a list of answers or a number: "
            f"{table_fixes().as_category}, or name the decimal mark with {option('decimal', ...)}."
        )


def refuse_measures(cells: Cells) -> None:
    """Refuse a feature such as 5 mg, 10 mg, 20 mg, which may be meant as a quantity or as groups."""
    if not cells.is_text or not _MEASURE.fullmatch(cells.values.drop_null()[0].as_py()):
        return
    found = [_MEASURE.fullmatch(text) for text in pc.unique(cells.values).drop_null().to_pylist()]
    if (
        len(found) > 2 and len({match and match[1] for match in found}) == 1
    ):  # two values fit alike either way
        raise InputError(
            f"The {cells.name_first(cells.values.is_valid())}, and the same unit in every cell: "
            f"remove the unit to read numbers or, if these are groups, {table_fixes().as_category}."
        )


def _truths(cells: Cells) -> pa.ChunkedArray | None:
    """The column as booleans, if it holds only true and false."""
    for values in cells.values[:HEAD_ROWS], cells.values:
        words = pc.ascii_lower(values)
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
                f"if they really differ, {table_fixes().as_category}."
            )
