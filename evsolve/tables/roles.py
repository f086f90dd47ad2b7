"""Decide which columns of a training table are features, and refuse rows that are not data."""

import re
from collections.abc import Sequence

import pyarrow.compute as pc

from evsolve.errors import InputError
from evsolve.tables.cells import Block, Cells, RawTable, flags
from evsolve.tables.messages import name_rows, quote

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale?|totaal|mean|average):?", re.IGNORECASE)


def default_features(table: RawTable, block: Block, taken: Sequence[int]) -> list[str]:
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
            raise InputError(
                f"Column {at + 1} has values but no name: name it, or choose the columns with --features."
            )
    return features


def identifier_notes(features: Sequence[Cells]) -> list[str]:
    """Point out numbers that are called an id: they cannot be told from a measurement for certain."""
    return [
        f"Column {quote(cells.name)} is used as a feature; if it is an identifier, name it with --id."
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
                "if it is a case, name the column with --categorical."
            )
