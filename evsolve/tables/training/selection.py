"""Choose the columns of a training table that have a role, and read their cells."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from evsolve._util.messages import listing, quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.formulas.roles import FormulaRoles
from evsolve.tables.missing import Missing
from evsolve.tables.readers.cells import Block, Cells, RawTable
from evsolve.tables.readers.sources import Source, is_file, open_source
from evsolve.tables.roles import default_features, identifier_notes
from evsolve.tables.rows import read_ids
from evsolve.tables.stray_rows import refuse_remarks, refuse_repeated_header, refuse_totals


class Selection(NamedTuple):
    """The columns of a training table that will be used, before they have types."""

    cells: dict[str, Cells]  # the features, then the target, weights and trials
    categorical: set[str]  # the columns that the user or the formula declares to be categories
    ids: pd.Series | None
    table: RawTable  # already read, but it still has its separator and notes


def role_columns(settings: dict[str, Any]) -> list[str]:
    """Return the names of the columns that have a role other than feature, the target first."""
    return [settings[role] for role in ("target", "weights", "trials", "id") if role in settings]


def select_columns(
    source: Source, settings: dict[str, Any], missing: Missing, formula: FormulaRoles | None
) -> Selection:
    """Read the columns that have a role. If the source implies the target, it is added to `settings`."""
    header_names = role_columns(settings)[:1]  # helps to find the header and the sheet
    with open_source(source, header_names, settings.get("encoding"), settings.get("sheet")) as table:
        if "target" not in settings:
            settings["target"] = _default_target(source, table)
        roles = role_columns(settings)
        role_positions = [table.find(name) for name in roles]
        block = table.whole()

    features = _feature_names(table, block, settings, formula)
    names = [*features, *roles]
    positions = [table.find(name) for name in features] + role_positions
    _refuse_two_roles(names, positions)
    position_of = dict(zip(names, positions, strict=True))

    # A declared category or class may be any text, even one that looks like a total or a remark.
    categorical_positions = [table.find(name) for name in settings.get("categorical", ())]
    declared_positions = list(categorical_positions)
    if "classes" in settings:
        declared_positions.append(position_of[settings["target"]])
    refuse_repeated_header(block, table.names)
    refuse_totals(block, table.names, categorical_positions)
    refuse_remarks(block, table.names, declared_positions, missing)

    cells = {name: block.cells(position_of[name], name) for name in names}
    categorical = {name for name in names if position_of[name] in categorical_positions}
    features_were_listed = "features" in settings or (formula is not None and not formula.takes_rest)
    if not features_were_listed:
        table.notes.extend(identifier_notes([name for name in features if name not in categorical]))
    ids = None
    if "id" in settings:
        ids = read_ids(cells.pop(settings["id"]))
    return Selection(cells, categorical, ids, table)


def _default_target(source: Source, table: RawTable) -> str:
    """Return the last column of an example or a DataFrame. A file's target must be named."""
    if is_file(source):
        template = "Name the column of classes with {}, one of {}."
        raise InputError(message(template, option("target", ...), listing(table.names, 30)))
    return table.names[-1]


def _feature_names(
    table: RawTable, block: Block, settings: dict[str, Any], formula: FormulaRoles | None
) -> list[str]:
    """Return the columns that the formula needs, or the listed features, or else all without a role."""
    roles = role_columns(settings)
    if formula is not None:
        return formula.choose(table, block, roles)
    if "features" in settings:
        return list(settings["features"])
    features = default_features(table, block, [table.find(name) for name in roles])
    if not features:
        raise InputError("The table has no column left to use as a feature: add one.")
    return features


def _refuse_two_roles(names: Sequence[str], positions: Sequence[int]) -> None:
    """Refuse a column that is named twice, perhaps in different letter case."""
    if len(set(positions)) == len(positions):
        return
    twice = next(name for name, at in zip(names, positions, strict=True) if positions.count(at) > 1)
    raise InputError(
        f"Column {quote(twice)} is named twice among the target, features and others: give it one role."
    )
