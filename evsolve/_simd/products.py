"""Products of small matrices whose rows are padded, tiled to stay in registers.

A BLAS call costs more than the whole product at these sizes.
"""

import ctypes
import math

import numpy as np

from evsolve._simd.jit import inlined, routine
from evsolve._simd.lanes import WIDTH, Lanes, item, load, splat, store, total
from evsolve._util.arrays import Floats

_CACHE_LINE = 64  # bytes
_FLOAT_BYTES = 8
_TILE = 3  # rows of each factor at once: the nine sums and their operands just fit the vector registers


def aligned_zeros(*shape: int) -> Floats:
    """Return zeros that start on a cache line, since a load across two lines costs double."""
    size = math.prod(shape)
    buffer = np.zeros(size + _CACHE_LINE // _FLOAT_BYTES)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer.data))
    start = (-address % _CACHE_LINE) // _FLOAT_BYTES
    return buffer[start : start + size].reshape(shape)


@inlined
def dot(a: Floats, b: Floats) -> float:
    """Return a @ b for padded vectors."""
    product = splat(0.0)
    for i in range(0, len(a), WIDTH):
        product += load(a, i) * load(b, i)
    return total(product)


@inlined
def norm(vector: Floats) -> float:
    """Return the Euclidean length of a padded vector."""
    return math.sqrt(dot(vector, vector))


@inlined
def add_scaled(out: Floats, a: Floats, scale: float, b: Floats) -> None:
    """Set out = a + scale * b. `out` may be either of the two."""
    for i in range(0, len(out), WIDTH):
        store(out, i, load(a, i) + scale * load(b, i))


@inlined
def copy(out: Floats, a: Floats) -> None:
    """Set out = a."""
    for i in range(0, len(out), WIDTH):
        store(out, i, load(a, i))


@inlined
def clear(out: Floats) -> None:
    """Set out = 0."""
    for i in range(0, len(out), WIDTH):
        store(out, i, splat(0.0))


@routine
def add_combination(out: Floats, weights: Floats, rows: Floats, first_column: int) -> None:
    """Add weights @ rows to `out`, from `first_column` on."""
    count = len(rows)
    for i in range(first_column, rows.shape[1], WIDTH):
        # Two sums, so that each addition need not wait for the one before.
        even = load(out, i)
        odd = splat(0.0)
        for j in range(1, count, 2):
            even += item(weights, j - 1) * load(rows, (j - 1, i))
            odd += item(weights, j) * load(rows, (j, i))
        if count % 2:
            even += item(weights, count - 1) * load(rows, (count - 1, i))
        store(out, i, even + odd)


@routine
def multiply(out: Floats, weights: Floats, rows: Floats) -> None:
    """Set out = weights @ rows, with `weights` flat in row order. Rows a, b and c of `out` form a tile."""
    count = len(rows)
    last = len(out) - 1
    for a in range(0, len(out), _TILE):
        if a == last:
            clear(out[a])
            add_combination(out[a], weights[a * count :], rows, 0)
            break
        b = a + 1
        c = min(a + 2, last)  # an incomplete tile repeats its last row
        for i in range(0, rows.shape[1], WIDTH):
            sum_a = sum_b = sum_c = splat(0.0)
            for j in range(count):
                entries = load(rows, (j, i))
                sum_a += item(weights, a * count + j) * entries
                sum_b += item(weights, b * count + j) * entries
                sum_c += item(weights, c * count + j) * entries
            store(out, (a, i), sum_a)
            store(out, (b, i), sum_b)
            store(out, (c, i), sum_c)


@routine
def add_inner(out: Floats, left: Floats, right: Floats, lower_only: bool) -> None:
    """Add left @ right.T to `out`, which is flat in row order. `lower_only` may skip the upper triangle.

    A tile is three rows of `left` (a, b, c) by three rows of `right` (0, 1, 2), with one sum for each pair.
    """
    count = len(right)
    for a in range(0, len(left), _TILE):
        height = min(_TILE, len(left) - a)
        stop = min(a + _TILE, count) if lower_only else count
        for j in range(0, stop, _TILE):
            j1 = min(j + 1, count - 1)  # an incomplete tile repeats its last row
            j2 = min(j + 2, count - 1)
            a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = splat(0.0)
            for i in range(0, right.shape[1], WIDTH):
                right0 = load(right, (j, i))
                right1 = load(right, (j1, i))
                right2 = load(right, (j2, i))
                entries = load(left, (a, i))
                a0 += entries * right0
                a1 += entries * right1
                a2 += entries * right2
                if height > 1:
                    entries = load(left, (a + 1, i))
                    b0 += entries * right0
                    b1 += entries * right1
                    b2 += entries * right2
                if height > 2:
                    entries = load(left, (a + 2, i))
                    c0 += entries * right0
                    c1 += entries * right1
                    c2 += entries * right2
            _add_totals(out, a * count + j, count - j, a0, a1, a2)
            if height > 1:
                _add_totals(out, (a + 1) * count + j, count - j, b0, b1, b2)
            if height > 2:
                _add_totals(out, (a + 2) * count + j, count - j, c0, c1, c2)


@inlined
def add_weighted_square(out: Floats, rows: Floats, weights: Floats, scratch: Floats) -> None:
    """Add (rows * weights) @ rows.T to the lower triangle of `out`. `scratch` has the shape of `rows`."""
    for i in range(0, len(weights), WIDTH):
        for j in range(len(rows)):
            store(scratch, (j, i), load(weights, i) * load(rows, (j, i)))
    add_inner(out, scratch, rows, True)


@inlined
def _add_totals(out: Floats, at: int, room: int, first: Lanes, second: Lanes, third: Lanes) -> None:
    """Add the totals of up to three sums to `out[at:]`; `room` says how many entries its row has left."""
    out[at] += total(first)
    if room > 1:
        out[at + 1] += total(second)
    if room > 2:
        out[at + 2] += total(third)
