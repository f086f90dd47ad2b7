"""Load the training data of any command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from evsolve._util.arrays import Floats
from evsolve._util.messages import listing, name_first, quote
from evsolve._util.wording import option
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
from evsolve.tables.encoding import Encoder, as_floats
from evsolve.tables.formulas.outcomes import computed_outcome
from evsolve.tables.formulas.roles import FormulaRoles
from evsolve.tables.formulas.syntax import Name, unparse
from evsolve.tables.instances import Instance, StudySettings, is_instance, read_instance
from evsolve.tables.kinds import Fixes, refuse_identifier, table_fixes, with_formula
from evsolve.tables.labels import encode_labels
from evsolve.tables.missing import Missing
from evsolve.tables.numerals import NumberReader, has_units, is_zero_padded
from evsolve.tables.readers.cells import Cells, RawTable, tidy
from evsolve.tables.readers.sources import Source, is_file, open_source
from evsolve.tables.roles import default_features, identifier_notes, refuse_other_rows, refuse_remarks
from evsolve.tables.rows import READING_OPTIONS, read_ids, read_rows
from evsolve.tables.trials import outcome_counts

_ROLES = {"target", "features", "weights", "categorical", "classes", "trials", "formula"}
_SETTINGS = _ROLES | {*READING_OPTIONS}


@dataclass(frozen=True)
class Dataset:
    """Checked training data: `EvidentialLogisticRegression(**options).fit(features, target, weights)`.

    Text features have the dtype `category`, so any subset of the rows keeps all the levels.
    The index is the position among the data rows, from 1; rows that were dropped keep their place.
    """

    features: pd.DataFrame
    target: pd.Series
    classes: list[Any]  # as declared, or else sorted
    weights: Floats | None
    ids: pd.Series | None
    notes: list[str]  # for standard error
    options: dict[str, Any]  # the instance's estimator options, and `classes` where they were declared
    at: pd.DataFrame | None  # the instance's rows to predict
    study: StudySettings
    description: str
    settings: dict[str, Any]  # the roles of the columns, and how the table was read
    trials: pd.Series | None = None  # with them, the target holds the successes


def load_dataset(source: Source, *, id_column: str | None = None, **given: Any) -> Dataset:
    """Read and check training data.

    Parameters
    ----------
    source : a table file, `example:NAME` or an instance (`.toml`), whose settings the arguments override.
    target, weights, trials, id_column : the names of the columns with these roles.
    formula : names the features, and the target if it has a left side. `options` has one for the features.
    features : by default every column without another role; an empty list reads the target alone.
    categorical, classes : number columns to read as categories; the classes in order.
    missing, drop_missing : the words, such as NA, that mean a missing value; whether to drop such rows.
    encoding, decimal, sheet : the text encoding, the decimal mark, and a workbook's sheet.
    """
    for name in given.keys() - _SETTINGS:
        raise TypeError(f"load_dataset() got an unexpected keyword argument {name!r}")
    instance = read_instance(str(source)) if is_instance(source) else Instance(source)
    given |= {"id": id_column} | {key: given.get(key) or None for key in ("categorical", "drop_missing")}
    settings = instance.data | {key: value for key, value in given.items() if value is not None}
    text = settings.get("formula", instance.options.get("formula"))
    chooser = None if text is None else FormulaRoles(text, settings, given)
    fixes = table_fixes() if chooser is None else with_formula(table_fixes())
    gaps = Missing(settings.get("missing"))
    cells, categories, table = _read_cells(instance.source, settings, gaps, chooser)
    label_column, weights, notes = settings["target"], settings.get("weights"), table.notes
    ids = read_ids(cells.pop(settings["id"])) if "id" in settings else None
    named = _declared_classes(settings["classes"]) if "classes" in settings else None
    outcome = None if chooser is None else chooser.computed
    holds_classes = outcome is None and "trials" not in settings
    declared = named if holds_classes else None
    cells = {
        name: gaps.blank(each, declared if name == label_column else None) for name, each in cells.items()
    }
    ranked = holds_classes and declared is None and cells[label_column].ordered
    if ranked:
        declared = _declared_classes(cells[label_column].levels or ())
    for name, each in cells.items():
        if each.values.null_count == len(each.rows):
            fix = "choose another" if name in _role_columns(settings) else fixes.leave_out
            raise InputError(f"Column {quote(name)} is empty in every row: fill it in or {fix}{gaps.hint}.")

    typed, units = _typed(cells, declared, categories, settings, table, holds_classes)
    frame = pd.DataFrame({name: gaps.blank_codes(column) for name, column in typed.items()}, copy=False)
    lines = frame.index
    frame = _select(frame, instance.rows.keep(frame[label_column]))
    frame = _select(frame, gaps.complete_rows(frame, settings.get("drop_missing", False), notes))
    if not len(frame):
        raise InputError(f"No row is left to train on. {' '.join(notes[-1:])}".strip())

    labels, trials = frame[label_column].infer_objects(), None
    if outcome is not None:
        labels, trials = computed_outcome(outcome, frame.infer_objects())
    elif "trials" in settings:
        trials = frame[settings["trials"]]
    if trials is None:
        labels = _whole(labels)
    elif outcome is None or not outcome.counts:
        labels = _successes(labels, trials, cells[label_column].is_text, units.get(str(labels.name)) == "%")
    if ranked:  # as in `fit`, the categories give an order but add no class
        seen = set(labels.unique())
        declared = [label for label in declared or () if label in seen]
    if trials is not None:
        outcome_counts(labels, trials)  # here a fault is named by its line
        declared, found = named, named or [0, 1]
    else:
        if outcome is not None and named is not None:
            declared = as_levels(_cells_of(named), [False, True]).tolist()
        found = encode_labels(labels, declared)[0].tolist()
    counts = None if weights is None else _frequencies(frame[weights], notes)
    if chooser is None:
        frame = frame.drop(columns=_role_columns(settings), errors="ignore")
    else:
        frame = frame.drop(columns=[name for name in frame if name not in chooser.used])
        for name in chooser.categories:
            frame[name] = _by_value(frame[name])
    frame, encoder = _final_features(frame, cells, categories, fixes)
    options = {"classes": declared, "formula": None if chooser is None else chooser.for_features}
    positions = pd.Index(lines.searchsorted(frame.index) + 1)
    return Dataset(
        features=frame.set_axis(positions),
        target=labels.set_axis(positions),
        classes=found,
        weights=counts,
        ids=None if ids is None else ids.loc[frame.index].set_axis(positions),
        notes=notes,
        options=instance.options | {key: value for key, value in options.items() if value is not None},
        at=_rows_to_predict(
            instance, encoder, overridden=bool(given.get("features") or given.get("formula"))
        ),
        study=instance.study,
        description=instance.description,
        settings=settings,
        trials=None if trials is None else trials.set_axis(positions),
    )


def _role_columns(settings: dict[str, Any]) -> list[str]:
    return [settings[role] for role in ("target", "weights", "trials", "id") if role in settings]


def _read_cells(
    source: Source, settings: dict[str, Any], missing: Missing, chooser: FormulaRoles | None
) -> tuple[dict[str, Cells], set[str], RawTable]:
    """Read the columns that have a role, and complete `settings` with an example's target."""
    with open_source(
        source, _role_columns(settings)[:1], settings.get("encoding"), settings.get("sheet")
    ) as table:
        if "target" not in settings:
            if is_file(source):
                known = listing(table.names, 30)
                raise InputError(f"Name the column of classes with {option('target', ...)}, one of {known}.")
            settings["target"] = table.names[-1]
        roles = _role_columns(settings)
        taken = [table.find(name) for name in roles]
        block = table.whole()
    by_default = "features" not in settings
    if chooser is not None:
        chosen = chooser.choose(table, block, roles)
        by_default = by_default and chooser.takes_rest
    elif by_default:
        chosen = default_features(table, block, taken)
        if not chosen:
            raise InputError("The table has no column left to use as a feature: add one.")
    else:
        chosen = list(settings["features"])
    names = [*chosen, *roles]
    positions = [*map(table.find, chosen), *taken]
    if len(set(positions)) < len(positions):
        twice = next(name for name, at in zip(names, positions, strict=True) if positions.count(at) > 1)
        raise InputError(
            f"Column {quote(twice)} is named twice among the target, features and others: give it one role."
        )
    forced = [table.find(name) for name in settings.get("categorical", ())]
    refuse_other_rows(block, table.names, forced)
    refuse_remarks(block, table.names, forced + taken[:1] * ("classes" in settings), missing)
    cells = {name: block.cells(at, name) for name, at in zip(names, positions, strict=True)}
    if by_default:
        table.notes.extend(
            identifier_notes([cells[name] for name in chosen if table.find(name) not in forced])
        )
    categories = {name for name, at in zip(names, positions, strict=True) if at in forced}
    return cells, categories, table


def _successes(column: pd.Series, trials: pd.Series, from_text: bool, per_cent: bool) -> pd.Series:
    """The target beside its trials: counts as integers, or else proportions."""
    if per_cent:
        outside = ~column.between(0, 1).to_numpy()
        if outside.any():
            raise InputError(f"The {name_first(column * 100, outside)}, which is not from 0 to 100%.")
        return _whole(column * trials).rename(column.name) if column.isin([0, 1]).all() else column
    k, n = (unparse(Name(str(each.name))) for each in (column, trials))
    advice = (
        f"leave out {option('trials', ...)}, and give {option('formula', ...)} the left side "
        f"cbind({k}, {n} - {k}) for counts, or cbind({k} * {n}, {n} - {k} * {n}) for proportions"
    )
    # Programs write the proportion 1.0 as 1, so in text the spelling does not mark a count.
    is_unclear = from_text and column.dtype.kind == "i"
    outcome_counts(column.astype(float) if is_unclear else column, trials, advice)
    return _whole(column)


def _cells_of(labels: Sequence[Any]) -> Cells:
    texts = [tidy(str(label)) for label in labels]
    return Cells("classes", pa.chunked_array([texts], pa.string()), pd.RangeIndex(len(texts)))


def _declared_classes(classes: Sequence[Any]) -> list[Any]:
    """The classes; "0", "1" from a command line become the integers that the file's column would give."""
    if not all(isinstance(label, str) for label in classes):
        return list(classes)
    return as_categories(_cells_of(classes)).tolist()


def _typed(
    cells: dict[str, Cells],
    classes: list[Any] | None,
    categories: set[str],
    settings: dict[str, Any],
    table: RawTable,
    holds_classes: bool,
) -> tuple[dict[str, pd.Series], dict[str, str]]:
    """Type every column, as the user or the source declares it or else by its cells, and give the units."""
    target, weights = settings["target"], settings.get("weights")
    typed = {} if classes is None else {target: as_levels(cells[target], classes)}
    for name, each in cells.items():
        if each.is_text and each.levels is not None and name not in (target, weights):
            typed[name] = each.series().astype(pd.CategoricalDtype(each.levels, each.ordered))
    typed |= {name: as_categories(cells[name]) for name in categories - {weights, *typed}}

    free = [each for name, each in cells.items() if name not in typed]
    for each in free:
        if each.name != weights and "decimal" not in settings:
            refuse_choice_lists(each, table.separator)
        if each.name not in (target, weights):
            refuse_measures(each)
    quantities = [
        each
        for each in free
        if each.name == weights
        or (holds_quantities(each) and not (each.name == target and holds_classes and has_units(each)))
    ]
    other_fix = f"{Missing.stray_fix()}; if the column holds categories, {table_fixes().as_category}"
    numbers = NumberReader(settings.get("decimal"), table.point_is_usual, other_fix)
    numbers.settle(quantities)
    typed |= {each.name: as_numbers(each, numbers) for each in quantities}
    table.notes.extend(
        f"The percentages in column {quote(name)} are read as fractions, so that 45% is 0.45."
        for name, unit in numbers.units.items()
        if unit == "%"
    )
    columns = {
        name: typed[name] if name in typed else as_words(each, table.notes) for name, each in cells.items()
    }
    return columns, numbers.units


def _select(frame: pd.DataFrame, kept: Any) -> pd.DataFrame:
    return frame if kept.all() else frame[kept]


def _whole(column: pd.Series) -> pd.Series:
    """Labels such as 1.0 as integers: they are floats only by spelling, or because of a dropped gap."""
    if column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.astype(np.int64)
    return column


def _by_value(column: pd.Series) -> pd.Series:
    """Numbers that were kept as text, as a category whose levels rise by value as in R's factor()."""
    if infer_dtype(column) != "string":
        return column
    levels = pd.Series(column.unique(), dtype=object).sort_values()
    values = pd.to_numeric(levels.str.replace(",", "."), errors="coerce")
    if values.isna().any():
        return column
    return column.astype(pd.CategoricalDtype(levels.iloc[values.argsort(kind="stable")]))


def _frequencies(column: pd.Series, notes: list[str]) -> Floats:
    weights = as_floats(column)
    if (weights < 0).any():
        raise InputError(f"The {name_first(column, weights < 0)}, but a weight cannot be negative.")
    if not weights.any():
        raise InputError(f"All the weights in column {quote(column.name)} are zero: some must be positive.")
    notes.append(
        f"The weights are frequencies: {len(weights):,} rows count as {weights.sum():,.10g} observations."
    )
    return weights


def _final_features(
    frame: pd.DataFrame, cells: dict[str, Cells], categories: set[str], fixes: Fixes
) -> tuple[pd.DataFrame, Encoder]:
    """Let the encoder refuse identifiers, dates and stray words, then fix the levels in the dtypes."""
    frame = frame.infer_objects()
    for name, column in frame.items():
        if name in categories:
            frame[name] = _whole(column).astype("category")
        elif column.dtype.kind == "O" and cells[name].is_text and is_zero_padded(cells[name]):
            refuse_identifier(column, column.nunique(), fixes)
            frame[name] = column.astype("category")
    encoder = Encoder.fit(frame, fixes)
    for feature in encoder.columns:
        if feature.levels is not None and frame[feature.name].dtype != "category":
            frame[feature.name] = pd.Categorical(frame[feature.name], feature.levels)
    return frame, encoder


def _rows_to_predict(instance: Instance, encoder: Encoder, overridden: bool) -> pd.DataFrame | None:
    """The instance's rows, unless the caller chose features that they lack."""
    rows, names = pd.DataFrame(instance.predict, dtype=object), {column.name for column in encoder.columns}
    if not len(rows) or not names or (overridden and not names <= set(rows)):
        return None
    chunks = read_rows(rows.map(str, na_action="ignore"), encoder, decimal=".")
    return pd.concat([chunk.features for chunk in chunks])
