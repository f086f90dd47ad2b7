"""Give each column of a training table its type: the declared one, or else the one that its cells suggest."""

from typing import Any, NamedTuple

import pandas as pd

from evsolve._util.messages import quote
from evsolve._util.wording import message
from evsolve.errors import InputError
from evsolve.tables.columns import (
    as_categories,
    as_levels,
    as_numbers,
    as_words,
    holds_quantities,
    refuse_choice_lists,
    refuse_measures,
)
from evsolve.tables.kinds import Fixes, table_fixes
from evsolve.tables.missing import Missing
from evsolve.tables.numerals import NumberReader, has_units
from evsolve.tables.readers.cells import Cells
from evsolve.tables.training.selection import Selection, role_columns
from evsolve.tables.training.target import TargetReader


class TypedTable(NamedTuple):
    """The selected columns with their types. The index numbers the rows as the file does."""

    frame: pd.DataFrame
    units: dict[str, str]  # for each column of numbers read from text: "%", a currency sign, or ""


def blank_missing(
    selection: Selection, settings: dict[str, Any], target: TargetReader, missing: Missing, fixes: Fixes
) -> Selection:
    """Replace the words for a missing value by nulls, and refuse a column that has nothing else."""
    blanked = {}
    for name, cells in selection.cells.items():
        is_class_column = name == target.column and target.holds_classes
        blanked[name] = missing.blank(cells, target.named_classes if is_class_column else None)
    for name, cells in blanked.items():
        if cells.is_empty:
            fix = "choose another" if name in role_columns(settings) else fixes.leave_out
            template = "Column {} is empty in every row: fill it in or {}{}."
            raise InputError(message(template, quote(name), fix, missing.hint))
    return selection._replace(cells=blanked)


def type_columns(
    selection: Selection, settings: dict[str, Any], target: TargetReader, missing: Missing
) -> TypedTable:
    """Read each column as categories, numbers, booleans or text."""
    table = selection.table
    weights = settings.get("weights")
    typed = _declared_columns(selection, target, weights)

    undeclared = [cells for name, cells in selection.cells.items() if name not in typed]
    for cells in undeclared:
        if cells.name != weights and "decimal" not in settings:
            refuse_choice_lists(cells, table.separator)
        if cells.name not in (target.column, weights):
            refuse_measures(cells)

    quantities = [cells for cells in undeclared if _is_quantity(cells, target, weights)]
    other_fix = message(
        "{}; if the column holds categories, {}", Missing.stray_fix(), table_fixes().as_category
    )
    numbers = NumberReader(settings.get("decimal"), table.point_is_usual, other_fix)
    numbers.settle(quantities)
    for cells in quantities:
        typed[cells.name] = as_numbers(cells, numbers)
    for name, unit in numbers.units.items():
        if unit == "%":
            table.notes.append(
                f"The percentages in column {quote(name)} are read as fractions, so that 45% is 0.45."
            )

    for cells in undeclared:
        if cells.name not in typed:
            typed[cells.name] = as_words(cells, table.notes)

    columns = {name: missing.blank_codes(typed[name]) for name in selection.cells}
    return TypedTable(pd.DataFrame(columns, copy=False), numbers.units)


def _declared_columns(
    selection: Selection, target: TargetReader, weights: str | None
) -> dict[str, pd.Series]:
    """Read the columns that the user or the source declares to hold classes or categories."""
    classes = target.column_classes(selection.cells[target.column])
    typed = {}
    for name, cells in selection.cells.items():
        if name == weights:
            continue
        is_target = name == target.column
        if is_target and classes is not None:
            typed[name] = as_levels(cells, classes)
        elif not is_target and cells.is_text and cells.levels is not None:
            typed[name] = cells.series().astype(pd.CategoricalDtype(cells.levels, cells.ordered))
        elif name in selection.categorical:
            typed[name] = as_categories(cells)
    return typed


def _is_quantity(cells: Cells, target: TargetReader, weights: str | None) -> bool:
    """Return whether a column is read as numbers. Classes such as 10% and 20% keep their text."""
    if cells.name == weights:
        return True
    if not holds_quantities(cells):
        return False
    is_class_column = cells.name == target.column and target.holds_classes
    return not (is_class_column and has_units(cells))
