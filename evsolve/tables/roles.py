"""Decide which columns of a training table are features when the user lists none."""

import re
from collections.abc import Sequence

from evsolve._util.messages import quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.readers.cells import Block, RawTable

_IDENTIFIER_NAME = re.compile(r"(.*[ _.])?(id|index)", re.IGNORECASE)


def default_features(
    table: RawTable, block: Block, taken: Sequence[int], by_formula: bool = False
) -> list[str]:
    """Return the names of all columns but row indexes and those at the positions `taken`.

    `by_formula` says that the columns stand for the point of a formula, which changes a message's advice.
    """
    features: list[str] = []
    for position, name in enumerate(table.names):
        is_blank = not name and block.table.column(position).null_count == len(block.rows)
        if position in taken or is_blank:
            continue
        if name and name not in table.index_names:
            features.append(name)
        elif table.index_names or not any(table.names[:position]):
            table.notes.append(_row_index_note(name, position))
        else:
            raise _unnamed_column_error(position, by_formula)
    return features


def identifier_notes(features: Sequence[str]) -> list[str]:
    """Return a note for each feature that is named like an identifier.

    It is not refused, because a number cannot be told from a measurement for certain.
    """
    template = "Column {} is used as a feature; if it is an identifier, name it with {}."
    return [
        message(template, quote(name), option("id_column", ...))
        for name in features
        if _IDENTIFIER_NAME.fullmatch(name)
    ]


def _row_index_note(name: str, position: int) -> str:
    column = f"index column {quote(name)}" if name else f"unnamed column {position + 1}"
    return f"The {column} is taken as a row index and is not used as a feature."


def _unnamed_column_error(position: int, by_formula: bool) -> InputError:
    fix = "list the formula's terms"
    if not by_formula:
        fix = message("choose the columns with {}", option("features", ...))
    return InputError(message("Column {} has values but no name: name it, or {}.", position + 1, fix))
