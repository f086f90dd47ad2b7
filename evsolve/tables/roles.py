"""Decide which columns of a training table are features, and refuse rows that are not data."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow.compute as pc

from evsolve._util.messages import name_rows, quote
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.tables.missing import Missing
from evsolve.tables.numerals import are_numbers
from evsolve.tables.readers.cells import HEAD_ROWS, Block, Cells, RawTable, flags

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale?|totaal|mean|average):?", re.IGNORECASE)
_PROSE = re.compile(r"\w.*(\?|: )|(\S+\s+){4}\S")  # a question, a caption, or five words
_RARE = 0.1  # a new answer is a surprise where no more than this share of the others occur once
_TOP_ROWS = 2  # survey programs write up to two rows under the header


def default_features(
    table: RawTable, block: Block, taken: Sequence[int], by_formula: bool = False
) -> list[str]:
    """Every column that has no other role and is not a row index."""
    features: list[str] = []
    for at, name in enumerate(table.names):
        if at in taken or (not name and block.table.column(at).null_count == len(block.rows)):
            continue
        if name and name not in table.index_names:
            features.append(name)
        elif table.index_names or not any(table.names[:at]):
            what = f"index column {quote(name)}" if name else f"unnamed column {at + 1}"
            table.notes.append(f"The {what} is taken as a row index and is not used as a feature.")
        else:
            other = (
                "list the formula's terms"
                if by_formula
                else f"choose the columns with {option('features', ...)}"
            )
            raise InputError(f"Column {at + 1} has values but no name: name it, or {other}.")
    return features


def identifier_notes(features: Sequence[Cells]) -> list[str]:
    """Point out numbers that are called an id: they cannot be told from a measurement for certain."""
    return [
        f"Column {quote(cells.name)} is used as a feature; "
        f"if it is an identifier, name it with {option('id_column', ...)}."
        for cells in features
        if re.fullmatch(r"(.*[ _.])?(id|index)", cells.name, re.IGNORECASE)
    ]


def refuse_other_rows(block: Block, names: Sequence[str], exempt: Sequence[int]) -> None:
    """Refuse a last row of totals and a repeated header, which could pass for one more case."""
    columns = {at: block.cells(at, name) for at, name in enumerate(names) if name}
    texts = {at: cells for at, cells in columns.items() if cells.is_text}
    if len(texts) == len(columns) > 1:
        candidates = flags(pc.equal((first := next(iter(texts.values()))).values, first.name)).nonzero()[0]
        for row in candidates[:1]:
            if all(cells.values[row].as_py() == cells.name for cells in texts.values()):
                raise InputError(f"The header is repeated in {name_rows(block.rows[[row]])}: remove it.")
    at = min(columns, default=None)
    if at in texts and at not in exempt and _TOTAL.fullmatch(last := texts[at].values[-1].as_py() or ""):
        same = pc.equal(texts[at].values, last)
        if pc.sum(same).as_py() == 1:
            raise InputError(
                f"The {texts[at].name_first(same)}, which looks like a row of totals: remove the row or, "
                f"if it is a case, name the column with {option('categorical', ...)}."
            )


def refuse_remarks(block: Block, names: Sequence[str], exempt: Sequence[int], missing: Missing) -> None:
    """Refuse units or questions under the header, and notes under the table."""
    if len(block.rows) <= _TOP_ROWS:
        return
    columns = {at: name for at, name in enumerate(names) if name}
    for row, what in (0, "a row of units or questions under the header"), (-1, "a note under the table"):
        odd: list[tuple[Cells, int]] = []
        for at, name in columns.items():
            cells = missing.blank(block.cells(at, name))
            if cells.values[row].is_valid:
                if (oddness := _oddness(cells, row)) is None:
                    break
                odd.append((cells, 0 if at in exempt else oddness))
        else:
            # A sorted table may well end in a rare case, so there weak signs do not add up.
            if odd and (sum if row == 0 else max)(oddness for _, oddness in odd) >= 2:
                cells = max(odd, key=lambda pair: pair[1])[0]
                raise InputError(
                    f"The {cells.name_first(pc.equal(cells.values, cells.values[row]))}, which looks like "
                    f"{what}: remove the row or, if it is a case, move it among the others."
                )


def _oddness(cells: Cells, row: int) -> int | None:
    """None if the cell is like others in its column, which shows its row to be a case.

    Otherwise 2 for a word beside numbers or prose beside short answers, and 1 for a long or a rare answer.
    """
    cell = cells.values[row]
    if not cells.is_text or are_numbers(cell).as_py() or pc.sum(pc.equal(cells.values, cell)).as_py() > 1:
        return None
    others = (cells.values[_TOP_ROWS:] if row == 0 else cells.values[:-1]).drop_null()[:HEAD_ROWS]
    if not len(others):
        return 0
    text, counts = cell.as_py(), Counter(others.to_pylist())
    is_prose = _PROSE.match(text) or (row != 0 and " " in text and cells.rows[-1] > cells.rows[-2] + 1)
    usual = sorted(map(len, counts.elements()))[len(others) * 3 // 4]
    if pc.mean(are_numbers(others)).as_py() >= 0.5 or (is_prose and len(text) > 1.5 * usual):
        return 2
    return int(len(text) > 2 * usual or list(counts.values()).count(1) <= _RARE * len(others))
