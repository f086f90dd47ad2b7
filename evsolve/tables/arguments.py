"""Sort the arguments of `fit` into features, target and trials, where a formula or a name points into X."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from evsolve._util.arrays import Floats
from evsolve._util.messages import quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.encoding import column_named, locate
from evsolve.tables.formulas.outcomes import computed_outcome
from evsolve.tables.formulas.parsing import Outcome, Term, parse_formula
from evsolve.tables.formulas.syntax import Name, unparse


class Arguments(NamedTuple):
    """The arguments of `fit`, with the target and the trials taken out of X."""

    features: pd.DataFrame | Floats
    y: Any
    trials: Any
    terms: list[Term] | None = None  # those of the formula


def sort_arguments(
    table: pd.DataFrame | Floats, y: Any, trials: Any, formula: str | None, named: bool
) -> Arguments:
    """Take the target and the trials out of the table, and keep the columns that are features.

    `named` says whether the table's columns have the user's names.
    """
    if isinstance(trials, str) and not named:
        raise InputError(message("{} names a column, so X must be a DataFrame.", option("trials", trials)))
    if formula is not None:
        if not isinstance(table, pd.DataFrame):
            table = pd.DataFrame(table).rename(columns="x{}".format)
        arguments = _by_formula(formula, table.rename(columns=str), y, trials, named)
    elif isinstance(trials, str) and isinstance(table, pd.DataFrame):
        position = locate([trials], [str(name) for name in table])[0]
        arguments = Arguments(table.drop(columns=table.columns[position]), y, table.iloc[:, position])
    else:
        arguments = Arguments(table, y, trials)
    if named:
        _refuse_target_as_feature(arguments.features, arguments.y)
    return arguments


def _by_formula(text: str, frame: pd.DataFrame, y: Any, trials: Any, named: bool) -> Arguments:
    """Let a formula choose the features and, if it has a left side, the target."""
    names = list(frame)
    rest = names  # the columns for which a point stands
    if isinstance(trials, str):
        rest = [name for name in names if name != trials]
        trials = column_named(frame, trials)
    formula = parse_formula(text, names, rest)
    if formula.outcome is not None:
        y, trials = _outcome(formula.outcome, frame, y, trials)
    elif y is None:
        example = "y ~ " + text.lstrip("~ ")
        raise InputError(f"Give y, or name its column in the formula, as in {quote(example)}.")

    # A misspelt name must not pass for a removed column. The target may be removed, though X lacks it.
    target_names = [getattr(y, "name", None)]
    if formula.outcome is not None:
        target_names.extend(formula.outcome.columns)
    locate([name for name in formula.mentioned if name not in target_names], names)

    used = sorted(locate(formula.columns, names))
    if named:  # without names, new rows need every column
        frame = frame.iloc[:, used]
    features = frame.astype(dict.fromkeys(formula.categories, "category"))
    return Arguments(features, y, trials, formula.terms)


def _outcome(outcome: Outcome, frame: pd.DataFrame, y: Any, trials: Any) -> tuple[Any, Any]:
    """Return the target and the trials. A given `y` stands for the formula's classes or successes."""
    if outcome.column is not None:
        if y is None:
            y = column_named(frame, outcome.column)
        return y, trials
    if outcome.trials is not None and trials is not None:
        raise InputError(message("The formula gives the trials; leave out {}.", option("trials", ...)))

    if y is not None:
        if outcome.trials is None and infer_dtype(np.ravel(y)) == "boolean":
            return y, trials  # the caller has computed the condition
        has_one_value_a_row = np.shape(y) in ((len(frame),), (len(frame), 1))
        if not isinstance(outcome.target, Name) or not has_one_value_a_row:
            raise InputError(f"The formula computes the target as {unparse(outcome.target)}; leave out y.")
        frame = frame.assign(**{outcome.target.column: np.ravel(y)})

    target, computed_trials = computed_outcome(outcome, frame)
    if computed_trials is None:
        return target, trials
    return target, computed_trials


def _refuse_target_as_feature(features: Any, y: Any) -> None:
    """Refuse a feature that is evidently the target itself."""
    name = _viewed_column(features, y) if isinstance(y, np.ndarray) else _namesake(features, y)
    if name is not None:
        raise InputError(
            f"The target {quote(name)} is also a feature, and would predict itself: drop it from X."
        )


def _namesake(features: pd.DataFrame, y: Any) -> Any:
    """Return the feature that has the target's name and its values, even relabelled, or else None."""
    names = getattr(y, "columns", [getattr(y, "name", None)])
    if len(names) != 1 or names[0] is None:
        return None
    for position, label in enumerate(features.columns.tolist()):
        if str(label) == str(names[0]):
            feature_codes, _ = pd.factorize(features.iloc[:, position].to_numpy())
            target_codes, _ = pd.factorize(np.ravel(y))
            if np.array_equal(feature_codes, target_codes):
                return label
    return None


def _viewed_column(features: pd.DataFrame, y: NDArray[Any]) -> Any:
    """Return the feature whose memory the target shares, as `table["y"].to_numpy()` does, or else None."""
    if y.base is None:
        return None
    for position, dtype in enumerate(features.dtypes.tolist()):
        if dtype == y.dtype:
            values = features.iloc[:, position].to_numpy()
            if np.may_share_memory(values, y) and np.array_equal(values, y):
                return features.columns[position]
    return None
