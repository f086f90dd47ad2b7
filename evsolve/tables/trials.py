"""Read successes out of trials as counts of failures and successes."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from evsolve._util.arrays import Bools, Floats
from evsolve._util.messages import name_rows
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.encoding import as_floats

_PERCENTAGE = r"^\s*([0-9]*\.?[0-9]+)\s*%\s*$"
_CHOOSE_BY_TYPE = "for counts pass y.astype(int), and for proportions (y * trials).astype(int)"


def outcome_counts(successes: Any, trials: Any, how_to_choose: str = _CHOOSE_BY_TYPE) -> Floats:
    """Return an array of shape (rows, 2) with the failures and the successes of each row.

    Integers are counts. Fractions and texts such as "45%" are proportions of the trials. Other zeros and ones
    could be either, so they are refused with the advice `how_to_choose`.
    """
    is_one_column = np.shape(successes)[1:] in ((), (1,))
    trials_match = np.shape(trials) in ((), np.shape(successes)[:1])
    if not is_one_column or not trials_match:
        template = "With {}, give one number of successes and of trials a row."
        raise InputError(message(template, option("trials", ...)))
    if not isinstance(successes, pd.Series):
        successes = pd.Series(np.ravel(successes), name="y")
    rows = successes.index

    trials_name = getattr(trials, "name", "trials")
    n_trials = as_floats(pd.Series(np.broadcast_to(trials, len(rows)), rows, name=trials_name))
    _require((n_trials >= 0) & (n_trials % 1 == 0), rows, "The trials must be whole numbers of 0 or more")

    n_successes = _count_successes(successes, n_trials, how_to_choose)
    return np.column_stack([n_trials - n_successes, n_successes])


def _count_successes(successes: pd.Series, n_trials: Floats, how_to_choose: str) -> Floats:
    """Decide whether a column holds proportions or counts, check it, and return it as counts."""
    rows = successes.index
    percentages = _percentages(successes)
    if percentages is not None:
        return _from_proportions(percentages, n_trials, rows)

    values = as_floats(successes)
    is_fractional = values % 1 > 0
    if is_fractional.any() and (values <= 1).all():
        return _from_proportions(values, n_trials, rows)
    if infer_dtype(successes) != "integer":
        _refuse_unclear_ones(values, n_trials, how_to_choose)
    _require(~is_fractional, rows, "The successes must be whole numbers, or all proportions")
    _require((values >= 0) & (values <= n_trials), rows, "The successes must lie between 0 and the trials")
    return values


def _from_proportions(proportions: Floats, n_trials: Floats, rows: pd.Index) -> Floats:
    in_range = (proportions >= 0) & (proportions <= 1)
    _require(in_range, rows, "Proportions of the trials must lie between 0 and 100%")
    return proportions * n_trials


def _refuse_unclear_ones(values: Floats, n_trials: Floats, how_to_choose: str) -> None:
    """Refuse a column of only 0 and 1 if it gives other counts when read as proportions."""
    if not np.isin(values, (0, 1)).all() or (values * n_trials == values).all():
        return
    as_counts = f"{values.sum():,.0f} successes in {n_trials.sum():,.0f} trials"
    as_proportions = f"{values @ n_trials:,.0f} successes"
    template = "The successes are all 0 or 1, which may be counts ({}) or proportions ({}): {}."
    raise InputError(message(template, as_counts, as_proportions, how_to_choose))


def _require(valid: Bools, rows: pd.Index, rule: str) -> None:
    """Refuse the rows that break a rule."""
    if not valid.all():
        raise InputError(f"{rule}, unlike in {name_rows(rows[~valid])}.")


def _percentages(cells: pd.Series) -> Floats | None:
    """Return the cells as fractions if every one is a text such as "45%", or else None."""
    if infer_dtype(cells, skipna=False) != "string":
        return None
    digits = cells.astype(object).str.extract(_PERCENTAGE, expand=False)
    if digits.isna().any():
        return None
    return as_floats(digits + "e-2")  # a division would round a second time
