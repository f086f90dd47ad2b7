"""Sums and products in about twice the precision of a float, for terms that nearly cancel."""

from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats

_MANTISSA_BITS = 52


def two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return a + b, and exactly what rounding took from it (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


class Doubled(NamedTuple):
    """An array held as a sum of two, the second of which is what rounding would take from the first."""

    high: Floats
    low: Floats

    def times(self, matrix: Floats) -> "Doubled":
        """Return the matrix product, by slices so short that their leading products are exact (Ozaki)."""
        bits = (_MANTISSA_BITS - len(matrix).bit_length()) // 2
        head, middle, tail = _slices(self.high, bits)
        matrix_head, matrix_middle, matrix_tail = (part.T for part in _slices(matrix.T, bits))
        exact, lost = two_sum(head @ matrix_head, head @ matrix_middle + middle @ matrix_head)
        # One row at a time, so that what is rounded does not depend on the batch.
        rows = np.hstack([head, middle, tail + self.low])[:, None, :]
        partners = np.vstack([matrix_tail, matrix_middle + matrix_tail, matrix])
        return Doubled(*two_sum(exact, (rows @ partners)[:, 0] + lost))

    def times_columns(self, matrix: Floats, scale: Floats) -> "Doubled":
        """Return the same product for columns of very different `scale`, which slices would not keep."""
        _, exponents = np.frexp(scale)
        unit = np.ldexp(1.0, exponents)  # a power of two, which rounds nothing
        return Doubled(self.high / unit, self.low / unit).times(matrix * unit[:, None])


def _slices(rows: Floats, bits: int) -> tuple[Floats, Floats, Floats]:
    """Return three parts that sum to `rows`. The first two each hold `bits` bits of a row's largest entry."""
    _, exponent = np.frexp(np.abs(rows).max(axis=1, keepdims=True))
    head = np.ldexp(np.rint(np.ldexp(rows, bits - exponent)), exponent - bits)
    rest = rows - head
    middle = np.ldexp(np.rint(np.ldexp(rest, 2 * bits - exponent)), exponent - 2 * bits)
    return head, middle, rest - middle
