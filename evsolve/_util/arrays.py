"""Array types and helpers shared by the whole package."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
_BLOCK_ENTRIES = 2**15


def unit_rows(rows: Floats) -> Floats:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-300)


def row_blocks(n_rows: int, width: int, multiple: int = 1, fewest: int = 256) -> Iterator[slice]:
    """Slices of rows with `width` numbers each, small enough for the processor's cache."""
    length = max(_BLOCK_ENTRIES // max(width, 1) // multiple, fewest // multiple, 1) * multiple
    return (slice(start, start + length) for start in range(0, n_rows, length))


def distinct_rows(rows: Floats) -> tuple[Ints, Ints, Ints]:
    """The position of each distinct row, which of them each row is, and how many copies each has."""
    if len(rows) == 1:
        return np.zeros(1, np.int64), np.zeros(1, np.int64), np.ones(1, np.int64)
    cells = np.ascontiguousarray(rows)
    keys = cells.view(np.dtype((np.void, cells.itemsize * cells.shape[1]))).ravel()
    return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]
