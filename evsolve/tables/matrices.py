"""Matrices of rows that may be dense or sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from evsolve._util.arrays import Floats
from evsolve.errors import LimitError
from evsolve.tables.encoding import MAX_INDICATOR_CELLS

Matrix = Any  # an array of floats, or a sparse array in CSR form without repeated entries


def dense(rows: Matrix) -> Floats:
    """Return the rows as an array, unless they are sparse and would need too much memory."""
    if isinstance(rows, np.ndarray):
        return rows
    if np.prod(rows.shape, dtype=float) > MAX_INDICATOR_CELLS:
        raise LimitError(
            f"This needs the sparse X made dense, which may have at most {MAX_INDICATOR_CELLS:,} cells."
        )
    return rows.toarray()


def compressed(rows: Any) -> Matrix:
    """Return a copy of a sparse matrix of any form, as a CSR array of floats with no stored zeros."""
    copy = sparse.csr_array(rows, dtype=np.float64, copy=True)
    copy.sum_duplicates()
    copy.eliminate_zeros()
    return copy


def stacked(tables: list[Matrix]) -> Matrix:
    """Return the rows of several matrices of one kind, in order."""
    if sparse.issparse(tables[0]):
        return sparse.vstack(tables, format="csr")
    return np.vstack(tables)


def with_column(rows: Matrix, position: int, values: Floats | float) -> Matrix:
    """Return a copy of the rows in which one column has a value, or one for each row."""
    if sparse.issparse(rows):
        column = sparse.csr_array(np.broadcast_to(values, rows.shape[0])[:, None])
        return sparse.hstack([rows[:, :position], column, rows[:, position + 1 :]], format="csr")
    changed = np.array(rows)
    changed[:, position] = values
    return changed


def has_rare_columns(rows: Matrix, weights: Floats) -> bool:
    """Tell whether most rows have a column in which all the others are zero, as texts do.

    Such columns have no scale to standardise by, and most new rows will use one that no training row has.
    """
    is_set = rows != 0
    is_rare = np.ceil(weights) @ is_set <= 1
    has_rare = is_set[:, np.flatnonzero(is_rare)].sum(axis=1) > 0
    return bool(np.average(has_rare, weights=weights) > 0.5)


def row_squares(rows: Matrix) -> Floats:
    """Return the sum of the squares in each row."""
    return np.asarray((rows * rows).sum(axis=1), dtype=np.float64)
