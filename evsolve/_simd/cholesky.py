"""Cholesky factors inside kernels: by hand where a call would cost more than the work, else by LAPACK."""

import math

import numpy as np

from evsolve._simd.jit import inlined
from evsolve._simd.lanes import WIDTH, Lanes, if_less, item, lane_numbers, load, put, splat, store, total
from evsolve._simd.lapack import INTEGER, dpotrf
from evsolve._util.arrays import Floats

_LARGE = 400  # rows, beyond which LAPACK is faster
_TILE = 4  # rows at once, so that the processor need not wait for any one sum


def lapack_arguments() -> np.ndarray:
    """Return scratch space for `factorise`: LAPACK's triangle, size, row length and status."""
    triangle = b"L"  # LAPACK's lower triangle is the upper one of an array in row order
    return np.frombuffer(bytearray(triangle.ljust(4 * INTEGER.itemsize, b"\0")), dtype=INTEGER)


@inlined
def factorise(matrix: Floats, size: int, least_pivot: float, arguments: np.ndarray) -> bool:
    """Replace the leading block's upper triangle by U, with U'U the block. Return False on a small pivot.

    The diagonal gets the reciprocals of U's. `matrix` is padded along both axes.
    """
    if size > _LARGE:
        return _by_lapack(matrix, size, least_pivot, arguments)
    for i in range(size):
        tile_start = i - i % _TILE
        if i == tile_start:
            _subtract_earlier_rows(matrix, size, tile_start)
        reciprocal = 0.0
        for start in range(i - i % WIDTH, size, WIDTH):
            row = load(matrix, (i, start))
            for j in range(tile_start, i):
                row -= item(matrix, (j, i)) * load(matrix, (j, start))
            if start <= i:  # these lanes hold the pivot
                store(matrix, (i, start), row)
                pivot = item(matrix, (i, i))
                if pivot < least_pivot:
                    return False
                reciprocal = 1.0 / math.sqrt(pivot)
            # Lanes right of the diagonal get U's entries, and the others the reciprocal.
            store(matrix, (i, start), if_less(i - start, lane_numbers(), row * reciprocal, reciprocal))
    return True


@inlined
def _subtract_earlier_rows(matrix: Floats, size: int, i: int) -> None:
    """Subtract the contribution of U's finished rows from the _TILE rows that begin at row i."""
    for start in range(i - i % WIDTH, size, WIDTH):
        row0 = load(matrix, (i, start))
        row1 = load(matrix, (i + 1, start))
        row2 = load(matrix, (i + 2, start))
        row3 = load(matrix, (i + 3, start))
        for j in range(i):
            finished = load(matrix, (j, start))
            row0 -= item(matrix, (j, i)) * finished
            row1 -= item(matrix, (j, i + 1)) * finished
            row2 -= item(matrix, (j, i + 2)) * finished
            row3 -= item(matrix, (j, i + 3)) * finished
        store(matrix, (i, start), row0)
        store(matrix, (i + 1, start), row1)
        store(matrix, (i + 2, start), row2)
        store(matrix, (i + 3, start), row3)


@inlined
def _by_lapack(matrix: Floats, size: int, least_pivot: float, arguments: np.ndarray) -> bool:
    """Do the work of `factorise` with LAPACK's `dpotrf`."""
    arguments[1] = size
    arguments[2] = matrix.shape[1]
    dpotrf(arguments.ctypes, arguments[1:].ctypes, matrix.ctypes, arguments[2:].ctypes, arguments[3:].ctypes)
    succeeded = arguments[3] == 0
    for i in range(size):
        diagonal = item(matrix, (i, i))
        if not diagonal * diagonal >= least_pivot:
            succeeded = False
        put(matrix, (i, i), 1.0 / diagonal)
    return succeeded


@inlined
def substitute(factor: Floats, size: int, out: Floats) -> None:
    """Solve U'U x = out in place, with the `factor` that `factorise` left."""
    # Forward substitution. The division of entry i by its diagonal is left to the second loop.
    for i in range(size):
        value = item(out, i) * item(factor, (i, i))
        for start in range(i - i % WIDTH, size, WIDTH):
            row = _above_diagonal(load(factor, (i, start)), start, i, size)
            store(out, start, load(out, start) - value * row)

    # Back substitution. Entries that were just written are read singly: a vector would have to wait for them.
    for i in range(size - 1, -1, -1):
        next_lanes = i - i % WIDTH + WIDTH
        known = splat(0.0)
        for start in range(next_lanes, size, WIDTH):
            known += _above_diagonal(load(factor, (i, start)) * load(out, start), start, i, size)
        residual = item(out, i) * item(factor, (i, i)) - total(known)
        for j in range(min(next_lanes, size) - 1, i, -1):
            residual -= item(factor, (i, j)) * item(out, j)
        put(out, i, residual * item(factor, (i, i)))


@inlined
def _above_diagonal(entries: Lanes, start: int, row: int, size: int) -> Lanes:
    """Return a row's entries from column `start`, with zeros up to the diagonal and outside the block."""
    columns = lane_numbers() + start
    return if_less(row, columns, if_less(columns, size, entries, 0.0), 0.0)
