"""Cholesky factors inside kernels: by hand where a call would cost more than the work, else by LAPACK."""

import math

import numpy as np

from evsolve._simd.jit import inlined
from evsolve._simd.lanes import WIDTH, Lanes, if_less, item, lane_numbers, load, put, splat, store, total
from evsolve._simd.lapack import INTEGER, dpotrf
from evsolve._util.arrays import Floats

_LARGE = 400
_TILE = 4  # rows at once, so that the processor need not wait for any one sum


def lapack_arguments() -> np.ndarray:
    """Scratch for `factorise`: LAPACK's arguments for the triangle, size, row length and status."""
    triangle = b"L"  # LAPACK's lower triangle is the upper one of an array in row order
    return np.frombuffer(bytearray(triangle.ljust(4 * INTEGER.itemsize, b"\0")), dtype=INTEGER)


@inlined
def factorise(matrix: Floats, size: int, least_pivot: float, arguments: np.ndarray) -> bool:
    """Replace the leading block's upper triangle by U, with U'U the block. False on too small a pivot.

    The diagonal gets the reciprocals of U's. `matrix` is padded along both axes.
    """
    if size > _LARGE:
        return _by_lapack(matrix, size, least_pivot, arguments)
    for i in range(size):
        first, scale = i - i % _TILE, 0.0
        if i == first:
            _subtract_earlier_rows(matrix, size, first)
        for start in range(i - i % WIDTH, size, WIDTH):
            row = load(matrix, (i, start))
            for j in range(first, i):
                row -= item(matrix, (j, i)) * load(matrix, (j, start))
            if start <= i:
                store(matrix, (i, start), row)
                if item(matrix, (i, i)) < least_pivot:
                    return False
                scale = 1.0 / math.sqrt(item(matrix, (i, i)))
            store(matrix, (i, start), if_less(i - start, lane_numbers(), row * scale, scale))
    return True


@inlined
def _subtract_earlier_rows(matrix: Floats, size: int, i: int) -> None:
    """From the tile that begins at row i."""
    for start in range(i - i % WIDTH, size, WIDTH):
        a, b = load(matrix, (i, start)), load(matrix, (i + 1, start))
        c, d = load(matrix, (i + 2, start)), load(matrix, (i + 3, start))
        for j in range(i):
            entries = load(matrix, (j, start))
            a, b = a - item(matrix, (j, i)) * entries, b - item(matrix, (j, i + 1)) * entries
            c, d = c - item(matrix, (j, i + 2)) * entries, d - item(matrix, (j, i + 3)) * entries
        store(matrix, (i, start), a)
        store(matrix, (i + 1, start), b)
        store(matrix, (i + 2, start), c)
        store(matrix, (i + 3, start), d)


@inlined
def _by_lapack(matrix: Floats, size: int, least_pivot: float, arguments: np.ndarray) -> bool:
    arguments[1], arguments[2] = size, matrix.shape[1]
    dpotrf(arguments.ctypes, arguments[1:].ctypes, matrix.ctypes, arguments[2:].ctypes, arguments[3:].ctypes)
    sound = arguments[3] == 0
    for i in range(size):
        sound &= item(matrix, (i, i)) * item(matrix, (i, i)) >= least_pivot
        put(matrix, (i, i), 1.0 / item(matrix, (i, i)))
    return sound


@inlined
def substitute(factor: Floats, size: int, out: Floats) -> None:
    """Replace `out` by the inverse of U'U times it."""
    for i in range(size):
        value = item(out, i) * item(factor, (i, i))
        for start in range(i - i % WIDTH, size, WIDTH):
            store(out, start, load(out, start) - value * _within(load(factor, (i, start)), start, i, size))
    for i in range(size - 1, -1, -1):
        # Entries that were just written are read singly: a vector would have to wait for them.
        end, known = i - i % WIDTH + WIDTH, splat(0.0)
        for start in range(end, size, WIDTH):
            known += _within(load(factor, (i, start)) * load(out, start), start, i, size)
        rest = item(out, i) * item(factor, (i, i)) - total(known)
        for j in range(min(end, size) - 1, i, -1):
            rest -= item(factor, (i, j)) * item(out, j)
        put(out, i, rest * item(factor, (i, i)))


@inlined
def _within(entries: Lanes, start: int, row: int, size: int) -> Lanes:
    """Those of a row that lie right of the diagonal and inside the block."""
    columns = lane_numbers() + start
    return if_less(row, columns, if_less(columns, size, entries, 0.0), 0.0)
