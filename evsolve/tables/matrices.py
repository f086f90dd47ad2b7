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


def row_squares(rows: Matrix) -> Floats:
    """Return the sum of the squares in each row."""
    return np.asarray((rows * rows).sum(axis=1), dtype=np.float64)
