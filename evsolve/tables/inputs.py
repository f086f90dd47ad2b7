"""Checks of what users pass to the estimator."""

from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from evsolve._util.arrays import Floats
from evsolve._util.messages import name_cells
from evsolve.errors import InputError, LimitError
from evsolve.tables.encoding import Column, Encoder
from evsolve.tables.kinds import FRAME_FIXES, NUMBER_KINDS, with_formula
from evsolve.tables.matrices import Matrix, compressed, dense

MAX_TOTAL_WEIGHT = 1e10  # beyond it, rounding in the log-likelihood shows in the possibilities
LARGEST = 1e140  # of a feature, so that sums of its squares cannot overflow
_SIMPLEX_SUMS = (0.99, 1.01)  # a point of the simplex may have been rounded


def framed(X: Any) -> Any:
    """Turn named values into a DataFrame: one row, a list of rows, or a mapping of columns.

    Anything else is returned as it is.
    """
    if isinstance(X, pd.Series) and X.index.inferred_type == "string" and X.index.is_unique:
        X = dict(X)
    if type(X) is dict:  # not a subclass, such as SciPy's dok_matrix
        is_one_row = all(np.ndim(value) == 0 for value in X.values())
        if is_one_row:
            return pd.DataFrame([X])
        return pd.DataFrame(X)
    if isinstance(X, list) and X and isinstance(X[0], dict):
        return pd.DataFrame(X)
    return X


def named_values(row: Any) -> dict[Any, Any]:
    """Return the values of a mapping, a Series or a DataFrame of one row, by name. None has no values."""
    if row is None:
        return {}
    if not isinstance(row, pd.DataFrame):
        return dict(row)
    if len(row) != 1:
        raise InputError(f"Give the values of one row, not a table of {len(row)} rows.")
    return row.to_dict("records")[0]


def as_table(X: Any, keep_sparse: bool = False) -> pd.DataFrame | Matrix:
    """Return X as a DataFrame if it is a table or holds text, and otherwise as a matrix of floats."""
    if isinstance(X, pd.DataFrame):
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in NUMBER_KINDS:
        return X.astype(np.float64, copy=False)  # scikit-learn's general check costs more than a small fit
    if hasattr(X, "to_pandas"):
        return as_table(X.to_pandas())
    if sparse.issparse(X):
        is_matrix_of_numbers = X.ndim == 2 and all(X.shape) and X.dtype.kind in NUMBER_KINDS
        if keep_sparse and is_matrix_of_numbers:
            return compressed(X)
        return as_table(dense(X))
    from sklearn.utils import check_array

    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype.kind in "Mm":
        raise InputError("X holds dates or durations; turn them into numbers in a unit of your choice.")
    if array.dtype.kind in "OU" and any(isinstance(cell, str) for cell in array.flat):
        cells = np.asarray(X, dtype=object)  # in `array`, NumPy may have turned the numbers into text
        return pd.DataFrame(cells).infer_objects().rename(columns="x{}".format)
    return check_array(array, dtype=np.float64, ensure_all_finite=False, input_name="X")


def encoder_for(table: pd.DataFrame | Matrix, for_formula: bool = False) -> Encoder:
    """Learn the columns of a training table. Those of an array are numbers, called x0, x1 and so on."""
    if isinstance(table, pd.DataFrame):
        if not len(table) or not (table.size or for_formula):
            raise InputError(f"X needs at least one row and one column, but has the shape {table.shape}.")
        if for_formula:
            return Encoder.fit(table, with_formula(FRAME_FIXES)).with_logical(table)
        return Encoder.fit(table)
    return Encoder(tuple(Column(f"x{j}") for j in range(table.shape[1])))


def encode(encoder: Encoder, table: pd.DataFrame | Matrix, by_name: bool) -> Matrix:
    """Encode the rows of a table. Columns are matched by name, or else by position."""
    n_columns = len(encoder.columns)
    if not by_name and table.shape[1] != n_columns:
        raise InputError(
            f"X has {table.shape[1]} features, but the model is expecting {n_columns} features as input."
        )
    if encoder.has_categories and not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(dense(table))
    features = table
    if isinstance(table, pd.DataFrame):
        if not by_name:
            table = table.set_axis([column.name for column in encoder.columns], axis=1)
        features = encoder.transform(table)
    values = features if isinstance(features, np.ndarray) else features.data
    if values.size and not -LARGEST < values.min() <= values.max() < LARGEST:
        raise _unusable_values(features, encoder.feature_names)
    return features


def _unusable_values(features: Matrix, names: list[str]) -> InputError:
    """Return the error that names the cells that are missing, infinite or too large."""
    if sparse.issparse(features):
        at_fault = np.unique(features.indices[~(np.abs(features.data) < LARGEST)])
        features = dense(features[:, at_fault])
        names = [names[position] for position in at_fault]
    unusable = ~(np.abs(features) < LARGEST)  # written so that NaN counts
    by_column = dict(zip(names, unusable.T, strict=True))
    cells = name_cells(pd.RangeIndex(len(features)), by_column)
    return InputError(f"X is missing (NaN), infinite or beyond {LARGEST:g} in {cells}.")


def check_aligned(**parts: Any) -> None:
    """Refuse pandas objects whose row labels pair the rows otherwise than their positions do."""
    indexes = {name: part.index for name, part in parts.items() if isinstance(part, pd.Series | pd.DataFrame)}
    for (name, index), (other_name, other_index) in pairwise(indexes.items()):
        if _orders_conflict(index, other_index):
            raise InputError(
                f"{name} and {other_name} have the same row labels in different orders: align them, as in "
                f"{other_name}.loc[{name}.index], or pass arrays, as in {other_name}.to_numpy(), "
                "to pair the rows by position."
            )


def _orders_conflict(first: pd.Index, second: pd.Index) -> bool:
    """Return whether two indexes have the labels that they share in different orders."""
    if first.equals(second):
        return False
    shared_in_first = first[first.isin(second)]
    shared_in_second = second[second.isin(first)]
    # A table whose index was reset shares some labels with any other, by chance.
    one_was_reset = any(index.equals(pd.RangeIndex(len(index))) for index in (first, second))
    if one_was_reset and len(shared_in_first) < len(first):
        return False
    return not shared_in_first.equals(shared_in_second)


def checked_weights(sample_weight: Any, n_rows: int, max_total: float = MAX_TOTAL_WEIGHT) -> Floats:
    """Return a new array with a frequency for each row. None means 1, and one number serves all rows.

    The weights may sum to at most `max_total`.
    """
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    try:
        weights = np.array(sample_weight, float)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold numbers.") from None
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has the shape {weights.shape}, but X has {n_rows} rows.")
    valid = (weights >= 0) & (weights < np.inf)
    if not valid.all():
        row = valid.argmin()
        raise InputError(
            f"Weights must be finite and not negative, but that of row {row} is {weights[row]:g}."
        )
    if not weights.any():
        raise InputError("Every weight is zero; at least one row needs a positive weight.")
    if weights.sum() > max_total:
        raise LimitError(
            f"The weights sum to {weights.sum():g}, past the limit of {max_total:g} observations."
        )
    return weights


def checked_log_u(u: Any, n_classes: int) -> Floats:
    """Check that each row of `u` is a point inside the simplex, and return the logarithms."""
    points = np.atleast_2d(np.asarray(u, dtype=np.float64))
    if points.ndim != 2 or points.shape[1] != n_classes:
        raise InputError(f"u must have the shape (draws, {n_classes}), not {points.shape}.")
    sums = points @ np.ones(n_classes)
    least_sum, greatest_sum = _SIMPLEX_SUMS
    if len(points) and not (points.min() > 0 and sums.min() >= least_sum and sums.max() <= greatest_sum):
        raise InputError("Each row of u must lie inside the simplex: positive numbers that sum to 1.")
    return np.log(points, order="C")
