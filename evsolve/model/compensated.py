"""Sums and products in about twice the precision of a float, for terms that nearly cancel."""

import numpy as np

from evsolve._util.arrays import Floats

_MANTISSA_BITS = 52


def two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return a + b, and exactly what rounding took from it (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def precise_product(high: Floats, low: Floats, matrix: Floats) -> Floats:
    """Return (high + low) @ matrix, by slices so short that their leading products are exact (Ozaki)."""
    bits = (_MANTISSA_BITS - len(matrix).bit_length()) // 2
    head, middle, tail = _slices(high, bits)
    matrix_head, matrix_middle, matrix_tail = (part.T for part in _slices(matrix.T, bits))
    exact = head @ matrix_head + (head @ matrix_middle + middle @ matrix_head)
    # One row at a time, so that what is rounded does not depend on the batch.
    rows = np.hstack([head, middle, tail + low])[:, None, :]
    partners = np.vstack([matrix_tail, matrix_middle + matrix_tail, matrix])
    return exact + (rows @ partners)[:, 0]


def _slices(rows: Floats, bits: int) -> tuple[Floats, Floats, Floats]:
    """Return three parts that sum to `rows`. The first two each hold `bits` bits of a row's largest entry."""
    _, exponent = np.frexp(np.abs(rows).max(axis=1, keepdims=True))
    head = np.ldexp(np.rint(np.ldexp(rows, bits - exponent)), exponent - bits)
    rest = rows - head
    middle = np.ldexp(np.rint(np.ldexp(rest, 2 * bits - exponent)), exponent - 2 * bits)
    return head, middle, rest - middle
