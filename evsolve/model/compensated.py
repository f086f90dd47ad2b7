"""Sums and products in about twice the precision of a float, for terms that nearly cancel."""

import numpy as np

from evsolve._util.arrays import Floats


def two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a + b, and exactly what rounding took from it (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def precise_product(high: Floats, low: Floats, matrix: Floats) -> Floats:
    """(high + low) @ matrix, by slices so short that their leading products are exact (Ozaki's scheme)."""
    bits = (52 - len(matrix).bit_length()) // 2
    head, middle, tail = _slices(high, bits)
    matrix_head, matrix_middle, matrix_tail = (part.T for part in _slices(matrix.T, bits))
    exact = head @ matrix_head + (head @ matrix_middle + middle @ matrix_head)
    # One row at a time, so that what is rounded does not depend on the batch.
    rows = np.hstack([head, middle, tail + low])[:, None, :]
    return exact + (rows @ np.vstack([matrix_tail, matrix_middle + matrix_tail, matrix]))[:, 0]


def _slices(rows: Floats, bits: int) -> tuple[Floats, Floats, Floats]:
    """Three parts that sum to `rows`. In each row, the first two hold `bits` bits of its largest entry."""
    exponent = np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1]
    head = np.ldexp(np.rint(np.ldexp(rows, bits - exponent)), exponent - bits)
    rest = rows - head
    middle = np.ldexp(np.rint(np.ldexp(rest, 2 * bits - exponent)), exponent - 2 * bits)
    return head, middle, rest - middle
