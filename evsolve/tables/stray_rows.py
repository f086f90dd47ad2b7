"""Refuse rows that are not data but could pass for a case: totals, a repeated header, units and notes."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from evsolve._util.messages import name_rows
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.missing import Missing
from evsolve.tables.numerals import are_numbers, mostly_numbers
from evsolve.tables.readers.cells import HEAD_ROWS, Block, Cells, flags

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale?|totaal|mean|average):?", re.IGNORECASE)
_PROSE = re.compile(r"\w.*(\?|: )|(\S+\s+){4}\S")  # a question, a caption, or five words
_TOP_ROWS = 2  # survey programs write up to two rows under the header
_FIRST_ROW = 0
_LAST_ROW = -1

# How strongly one cell suggests that its row is a remark. Two weak signs count as a strong one.
_NO_SIGN = 0
_WEAK_SIGN = 1
_STRONG_SIGN = 2

_LONG_PROSE = 1.5  # prose is a strong sign beyond this multiple of the usual length in its column
_LONG_TEXT = 2  # any text is a weak sign beyond this multiple
_RARE = 0.1  # a new answer is a weak sign where no more than this share of the others occur once


def refuse_repeated_header(block: Block, names: Sequence[str]) -> None:
    """Refuse a row that repeats the header, as happens when files are pasted together."""
    columns = [block.cells(position, name) for position, name in enumerate(names) if name]
    if len(columns) < 2 or not all(cells.is_text for cells in columns):
        return
    candidates = np.flatnonzero(flags(pc.equal(columns[0].values, columns[0].name)))
    if not len(candidates):
        return
    row = candidates[0]
    if all(cells.values[row].as_py() == cells.name for cells in columns):
        raise InputError(f"The header is repeated in {name_rows(block.rows[[row]])}: remove it.")


def refuse_totals(block: Block, names: Sequence[str], exempt: Sequence[int]) -> None:
    """Refuse a last row that starts with a word such as "Total", unless that column is `exempt`."""
    first_named = next((position for position, name in enumerate(names) if name), None)
    if first_named is None or first_named in exempt:
        return
    cells = block.cells(first_named, names[first_named])
    if not cells.is_text:
        return
    last_text = cells.values[_LAST_ROW].as_py() or ""
    if not _TOTAL.fullmatch(last_text):
        return
    same = pc.equal(cells.values, last_text)
    if pc.sum(same).as_py() == 1:
        template = (
            "The {}, which looks like a row of totals: remove the row or, "
            "if it is a case, name the column with {}."
        )
        raise InputError(message(template, cells.name_first(same), option("categorical", ...)))


def refuse_remarks(block: Block, names: Sequence[str], exempt: Sequence[int], missing: Missing) -> None:
    """Refuse units or questions under the header, and notes under the table.

    The columns at the positions `exempt` can show that a row is a case, but not that it is a remark.
    """
    if len(block.rows) <= _TOP_ROWS:
        return
    signs = _remark_signs(block, names, _FIRST_ROW, exempt, missing)
    if sum(strength for _, strength in signs) >= _STRONG_SIGN:
        raise _remark_error(signs, _FIRST_ROW, "a row of units or questions under the header")

    # A sorted table may well end in a rare case, so in the last row weak signs do not add up.
    signs = _remark_signs(block, names, _LAST_ROW, exempt, missing)
    if any(strength >= _STRONG_SIGN for _, strength in signs):
        raise _remark_error(signs, _LAST_ROW, "a note under the table")


def _remark_signs(
    block: Block, names: Sequence[str], row: int, exempt: Sequence[int], missing: Missing
) -> list[tuple[Cells, int]]:
    """Return each column that is filled in this row, with the strength of its sign of a remark.

    The list is empty if any cell is like others in its column, which shows that the row is a case.
    """
    signs = []
    for position, name in enumerate(names):
        if not name:
            continue
        cells = missing.blank(block.cells(position, name))
        if not cells.values[row].is_valid:
            continue
        if _is_ordinary(cells, row):
            return []
        strength = _NO_SIGN if position in exempt else _sign_strength(cells, row)
        signs.append((cells, strength))
    return signs


def _is_ordinary(cells: Cells, row: int) -> bool:
    """Return whether a cell is a number, or a text that occurs again in its column."""
    cell = cells.values[row]
    if not cells.is_text or are_numbers(cell).as_py():
        return True
    return bool(pc.sum(pc.equal(cells.values, cell)).as_py() > 1)


def _sign_strength(cells: Cells, row: int) -> int:
    """Judge a text that occurs once in its column.

    A word beside numbers, or prose beside short answers, is a strong sign. A long or rare answer is weak.
    """
    others = cells.values[_TOP_ROWS:] if row == _FIRST_ROW else cells.values[:_LAST_ROW]
    others = others.drop_null()[:HEAD_ROWS]
    if not len(others):
        return _NO_SIGN
    if mostly_numbers(others):
        return _STRONG_SIGN

    text = cells.values[row].as_py()
    other_texts = others.to_pylist()
    lengths = sorted(len(other) for other in other_texts)
    usual_length = lengths[len(lengths) * 3 // 4]  # the upper quartile
    follows_empty_line = row == _LAST_ROW and cells.rows[-1] > cells.rows[-2] + 1
    is_prose = _PROSE.match(text) or (follows_empty_line and " " in text)
    if is_prose and len(text) > _LONG_PROSE * usual_length:
        return _STRONG_SIGN

    n_occurring_once = list(Counter(other_texts).values()).count(1)
    if len(text) > _LONG_TEXT * usual_length or n_occurring_once <= _RARE * len(other_texts):
        return _WEAK_SIGN
    return _NO_SIGN


def _remark_error(signs: list[tuple[Cells, int]], row: int, what: str) -> InputError:
    """Return the error for a remark, which names the cell with the strongest sign."""
    cells, _ = max(signs, key=lambda sign: sign[1])
    cell = cells.name_first(pc.equal(cells.values, cells.values[row]))
    return InputError(
        f"The {cell}, which looks like {what}: remove the row or, if it is a case, move it among the others."
    )
