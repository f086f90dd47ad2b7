"""Array types and helpers shared by the whole package."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
_BLOCK_ENTRIES, _FEWEST_ROWS = 2**15, 256


def unit_rows(rows: Floats) -> Floats:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-300)


def row_blocks(n_rows: int, width: int, multiple: int = 1) -> Iterator[slice]:
    """Slices of rows with `width` numbers each, small enough for the processor's cache."""
    length = max(_BLOCK_ENTRIES // max(width, 1) // multiple, _FEWEST_ROWS // multiple, 1) * multiple
    return (slice(start, start + length) for start in range(0, n_rows, length))
