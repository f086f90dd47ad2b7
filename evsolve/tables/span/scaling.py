"""Centre and standardise columns, without filling those of a sparse matrix."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.errors import InputError
from evsolve.tables.matrices import Matrix, dense, row_squares

_LEAST_DEVIATION = 1e-140  # below it, squares would underflow
_LAST_DIGITS = 8 * np.finfo(float).eps  # the relative change of a constant that counts as rounding


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map from a row x to `(x - shift) * factor - remainder`.

    `apply` leaves out the remainder, which would fill a sparse matrix, and `products` accounts for it. Only
    the columns that are mostly zero leave their mean to it, and theirs is too small to cancel any digits.
    """

    shift: Floats
    factor: Floats  # 1, or under standardisation 1 / standard deviation, and 0 for a constant column
    remainder: Floats
    variances: Floats  # of the scaled columns
    is_sparse: bool

    @classmethod
    def learn(cls, rows: Matrix, weights: Floats, standardize: bool, centre: bool) -> Self:
        """Return the scaling of these weighted training rows."""
        shares = weights / weights.sum()
        is_sparse = sparse.issparse(rows)
        if not is_sparse:  # in one memory order, so that a saved model repeats every digit
            rows = np.ascontiguousarray(rows)
        shift = _mean_of_full_columns(rows, shares)
        shifted = _less(rows, shift)
        remainder = shares @ shifted
        variances = np.maximum(shares @ (shifted * shifted) - remainder**2, 0.0)

        factor = np.ones(len(shift))
        if standardize:
            varies = np.asarray(abs(shifted).sum(axis=0)) > 0
            deviations = np.sqrt(variances[varies])
            if (deviations < _LEAST_DEVIATION).any():
                raise InputError(f"A feature varies by less than {_LEAST_DEVIATION:g}; rescale it.")
            factor[varies] = 1 / deviations
            factor[~varies] = 0.0
        if not centre:
            shift = np.zeros(len(shift))
            remainder = np.zeros(len(shift))
        return cls(shift, factor, remainder * factor, variances * factor**2, is_sparse)

    @property
    def constant(self) -> Ints:
        """The columns that standardising removes, since they never varied in training."""
        return np.flatnonzero(self.factor == 0)

    def apply(self, rows: Matrix) -> Matrix:
        """Return the shifted and scaled rows. They are sparse if the training rows were."""
        if not self.is_sparse:
            return np.ascontiguousarray((dense(rows) - self.shift) * self.factor)
        scaled = _less(sparse.csr_array(rows), self.shift)
        scaled.data *= self.factor[scaled.indices]
        return scaled

    def leaves_constants(self, rows: Matrix) -> Bools:
        """Tell for each row whether it has another value in a column that standardising removes."""
        constant = self.constant
        values = self.shift[constant]
        changes = abs(_less(rows[:, constant], values))
        allowed = _LAST_DIGITS * np.abs(values)
        if sparse.issparse(changes):
            changes.data[changes.data <= allowed[changes.indices]] = 0.0
            return changes.sum(axis=1) > 0
        return (changes > allowed).any(axis=1)

    def products(self, rows: Matrix, others: Matrix) -> Floats:
        """Return the inner products (rows, others) of two results of `apply`."""
        if not self.is_sparse:
            if rows is others:
                return rows @ rows.T
            return (rows[:, None, :] @ others.T)[:, 0]  # each row alone, so no digit depends on the batch
        products = (rows @ others.T).toarray()
        products -= (rows @ self.remainder)[:, None]
        products -= others @ self.remainder - self.remainder @ self.remainder
        return products

    def squares(self, rows: Matrix) -> Floats:
        """Return each row's inner product with itself, for a result of `apply`."""
        squares = row_squares(rows)
        if self.is_sparse:
            squares += self.remainder @ self.remainder - 2 * (rows @ self.remainder)
        return np.maximum(squares, 0.0)


def _mean_of_full_columns(rows: Matrix, shares: Floats) -> Floats:
    """Return each column's mean, or 0 for a column of a sparse matrix that is mostly zero."""
    n_rows, n_columns = rows.shape
    full: Any = slice(None)
    if sparse.issparse(rows):
        full = np.flatnonzero(np.bincount(rows.indices, minlength=n_columns) > n_rows / 2)
    values = dense(rows[:, full])
    mean = np.zeros(n_columns)
    mean[full] = values[0] + shares @ (values - values[0])  # so that a constant is its own mean exactly
    return mean


def _less(rows: Matrix, shift: Floats) -> Matrix:
    """Return new rows with `shift` subtracted from each."""
    if not sparse.issparse(rows):
        return rows - shift
    ones = sparse.csr_array(np.ones((rows.shape[0], 1)))
    return sparse.csr_array(rows - ones @ sparse.csr_array(shift[None]))
