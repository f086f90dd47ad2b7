"""Load the training data of any command. The steps are in `evsolve.tables.training`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from evsolve._util.arrays import Bools, Floats
from evsolve._util.messages import name_first, quote
from evsolve._util.wording import joined
from evsolve.errors import InputError
from evsolve.tables.encoding import Encoder, as_floats
from evsolve.tables.formulas.roles import FormulaRoles
from evsolve.tables.instances import Instance, is_instance, read_instance
from evsolve.tables.kinds import table_fixes, with_formula
from evsolve.tables.missing import Missing
from evsolve.tables.readers.sources import Source
from evsolve.tables.rows import read_rows
from evsolve.tables.training.column_types import blank_missing, type_columns
from evsolve.tables.training.features import feature_columns, fix_levels
from evsolve.tables.training.selection import select_columns
from evsolve.tables.training.target import Target, TargetReader
from evsolve.tables.training_data import Dataset

__all__ = ["Dataset", "load_dataset"]


def load_dataset(
    source: Source,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    formula: str | None = None,
    weights: str | None = None,
    trials: str | None = None,
    id_column: str | None = None,
    categorical: Sequence[str] | None = None,
    classes: Sequence[Any] | None = None,
    missing: Sequence[Any] | None = None,
    drop_missing: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Dataset:
    """Read and check a table of training data, as the commands do.

    Parameters
    ----------
    source : str, pathlib.Path or pandas.DataFrame
        A CSV, TSV, xlsx or Parquet file, a built-in `example:NAME`, a table in memory, or a problem instance
        (`.toml`). The other arguments override the settings of an instance.
    target : str, optional
        The column of classes, or of successes. A file needs it, unless the formula names it. For an example
        or a DataFrame the default is the last column.
    features : sequence of str, optional
        The feature columns; by default every column without another role. An empty list reads the target
        alone.
    formula : str, optional
        A formula such as `"y ~ age * sex"`. It names the features, and the target if it has a left side.
    weights : str, optional
        The column that says how many observations each row stands for.
    trials : str, optional
        The column with the number of trials. The target then holds successes: counts, proportions or
        percentages.
    id_column : str, optional
        A column of identifiers, which is kept as text and is not a feature.
    categorical : sequence of str, optional
        Columns to read as categories even if they hold numbers.
    classes : sequence, optional
        All the classes in order, including any that have no rows.
    missing : sequence, optional
        The words and numbers that mean a missing value, in place of the usual list (`NA`, `?` and others).
    drop_missing : bool, default False
        Whether to drop rows with a missing value. Otherwise they are an error.
    encoding : str, optional
        The encoding of a text file without a byte-order mark; by default UTF-8.
    decimal : {".", ","}, optional
        The decimal mark; by default it is taken from the numbers in the file.
    sheet : str, optional
        The sheet of a workbook; by default the first that has the target column.

    Returns
    -------
    Dataset
        The features, target and weights, the estimator's options, and notes on the reading.

    Raises
    ------
    InputError
        If the table cannot be read, or could be read in two ways. The message names the cause and the fix.

    Examples
    --------
    >>> from evsolve.tables.dataset import load_dataset
    >>> data = load_dataset("example:wine", target="cultivar", features=["alcohol", "malic_acid"])
    >>> data.features.shape
    (178, 2)
    >>> data.classes
    [1, 2, 3]
    """
    arguments = {
        "target": target,
        "features": features,
        "formula": formula,
        "weights": weights,
        "trials": trials,
        "classes": classes,
        "missing": missing,
        "encoding": encoding,
        "decimal": decimal,
        "sheet": sheet,
        "id": id_column,
        # An empty list and False are the command line's defaults, which must not override an instance.
        "categorical": categorical or None,
        "drop_missing": drop_missing or None,
    }
    given = {name: value for name, value in arguments.items() if value is not None}
    if is_instance(source):
        return _load(read_instance(str(source)), given)
    return _load(Instance(source), given)


def _load(instance: Instance, given: dict[str, Any]) -> Dataset:
    """Load the data of an instance, whose settings are overridden by those `given`."""
    settings = instance.data | given
    formula_text = settings.get("formula", instance.options.get("formula"))
    formula = None
    fixes = table_fixes()
    if formula_text is not None:
        formula = FormulaRoles(formula_text, settings, given)
        fixes = with_formula(fixes)
    missing = Missing(settings.get("missing"))

    # 1. Read the columns that have a role, and give them types.
    selection = select_columns(instance.source, settings, missing, formula)
    notes = selection.table.notes
    target_reader = TargetReader(settings, None if formula is None else formula.computed)
    selection = blank_missing(selection, settings, target_reader, missing, fixes)
    all_rows, units = type_columns(selection, settings, target_reader, missing)

    # 2. Keep the rows that the instance asks for and that are complete.
    frame = _keep_rows(all_rows, instance.rows.keep(all_rows[target_reader.column]))
    frame = _keep_rows(frame, missing.complete_rows(frame, settings.get("drop_missing", False), notes))
    if not len(frame):
        raise InputError(joined(" ", ["No row is left to train on.", *notes[-1:]]))

    # 3. Check the target, the weights and the features.
    target = target_reader.read(frame, selection.cells[target_reader.column], units)
    weights = None
    if "weights" in settings:
        weights = _frequencies(frame[settings["weights"]], notes)
    features, encoder = fix_levels(feature_columns(frame, settings, formula), selection, fixes)

    # 4. Renumber the rows. Until now the index held the file's line numbers, for messages.
    positions = pd.Index(all_rows.index.searchsorted(frame.index) + 1)
    ids = None
    if selection.ids is not None:
        ids = selection.ids.loc[frame.index].set_axis(positions)
    trials = None
    if target.trials is not None:
        trials = target.trials.set_axis(positions)

    features_overridden = bool(given.get("features") or given.get("formula"))
    return Dataset(
        features=features.set_axis(positions),
        target=target.values.set_axis(positions),
        classes=target.classes,
        weights=weights,
        ids=ids,
        notes=notes,
        options=_estimator_options(instance, target, formula),
        at=_rows_to_predict(instance, encoder, features_overridden),
        study=instance.study,
        description=instance.description,
        settings=settings,
        trials=trials,
    )


def _keep_rows(frame: pd.DataFrame, kept: Bools) -> pd.DataFrame:
    """Return the marked rows, without a copy if all are marked."""
    if kept.all():
        return frame
    return frame[kept]


def _frequencies(column: pd.Series, notes: list[str]) -> Floats:
    """Check a column of weights, and add a note with their total."""
    weights = as_floats(column)
    negative = weights < 0
    if negative.any():
        raise InputError(f"The {name_first(column, negative)}, but a weight cannot be negative.")
    if not weights.any():
        raise InputError(f"All the weights in column {quote(column.name)} are zero: some must be positive.")
    notes.append(
        f"The weights are frequencies: {len(weights):,} rows count as {weights.sum():,.10g} observations."
    )
    return weights


def _estimator_options(instance: Instance, target: Target, formula: FormulaRoles | None) -> dict[str, Any]:
    """Return the instance's options, with the declared classes and a formula for the loaded features."""
    options = dict(instance.options)
    if target.declared_classes is not None:
        options["classes"] = target.declared_classes
    if formula is not None:
        options["formula"] = formula.for_features
    return options


def _rows_to_predict(instance: Instance, encoder: Encoder, features_overridden: bool) -> pd.DataFrame | None:
    """Return the instance's rows to predict, unless the caller chose features that these rows lack."""
    rows = pd.DataFrame(instance.predict, dtype=object)
    feature_names = {column.name for column in encoder.columns}
    if not len(rows) or not feature_names:
        return None
    if features_overridden and not feature_names.issubset(rows.columns):
        return None
    chunks = read_rows(rows.map(str, na_action="ignore"), encoder, decimal=".")
    return pd.concat([chunk.features for chunk in chunks])
