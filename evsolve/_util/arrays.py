"""Array types and helpers shared by the whole package."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
_BLOCK_ENTRIES = 2**15
_SMALLEST_NORM = 1e-300


def unit_rows(rows: Floats) -> Floats:
    """Return each row divided by its length. A row of zeros stays zero."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.maximum(norms, _SMALLEST_NORM)


def row_blocks(n_rows: int, width: int, multiple: int = 1, fewest: int = 256) -> Iterator[slice]:
    """Return slices of rows with `width` numbers each, small enough for the processor's cache.

    However wide the rows are, a slice has about `fewest` of them. Its length is a multiple of `multiple`.
    """
    wanted = max(_BLOCK_ENTRIES // max(width, 1), fewest)
    length = max(wanted // multiple, 1) * multiple
    return (slice(start, start + length) for start in range(0, n_rows, length))


def distinct_rows(rows: Floats) -> tuple[Ints, Ints, Ints]:
    """Return the position of each distinct row, which of them each row is, and how many copies each has."""
    n_rows, n_columns = rows.shape
    if n_rows == 1 or (n_rows and not n_columns):
        return np.zeros(1, np.int64), np.zeros(n_rows, np.int64), np.full(1, n_rows, np.int64)
    # Viewing each row as one string of bytes is much faster than np.unique(axis=0).
    cells = np.ascontiguousarray(rows)
    row_bytes = np.dtype((np.void, cells.itemsize * cells.shape[1]))
    keys = cells.view(row_bytes).ravel()
    _, positions, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    return positions, inverse, counts
