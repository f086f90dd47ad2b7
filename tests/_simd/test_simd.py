"""The vector arithmetic under the solvers, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from evsolve._simd import cholesky, elementary, lanes, products
from evsolve._simd.jit import kernel
from evsolve._simd.lanes import PADDING, WIDTH, load, padded, store

pytestmark = pytest.mark.quick

EPSILON = np.finfo(float).eps


@kernel
def _elementary(x, out, logarithm):
    for i in range(0, len(x), WIDTH):
        store(out, i, elementary.log(load(x, i)) if logarithm else elementary.exp(load(x, i)))


@kernel
def _lane_operations(x, out):
    vector = load(x, 0)
    store(out, (0, 0), (2.0 - vector) * vector / 4 + lanes.lane_numbers())
    store(out, (1, 0), lanes.if_less(vector, 0.0, -1.0, lanes.maximum(vector, 3.0)))
    store(out, (2, 0), lanes.polynomial(vector, (1.0, -2.0, 3.0, 0.5, 2.0)))
    return lanes.total(vector), lanes.largest(vector), lanes.any_positive(vector)


@kernel
def _solve(matrix, size, least_pivot, arguments, vector):
    sound = cholesky.factorise(matrix, size, least_pivot, arguments)
    if sound:
        cholesky.substitute(matrix, size, vector)
    return sound


_dot, _add_scaled, _add_combination, _multiply, _add_inner = (
    kernel(getattr(products, name).py_func)
    for name in ("dot", "add_scaled", "add_combination", "multiply", "add_inner")
)


def applied(x, logarithm):
    x = np.resize(x, padded(len(x)))
    out = np.empty_like(x)
    _elementary(x, out, logarithm)
    return x, out


def whole_numbers(*shape):
    """Their sums and products are exact in any order."""
    return np.random.default_rng(shape).integers(-99, 100, shape).astype(float)


def test_exp_is_as_exact_as_its_argument():
    edges = (np.arange(-400, 1000) + 0.5) * np.log(2)
    x, out = applied(np.r_[np.linspace(-300, 700, 50_001), np.linspace(-1, 1, 2001), edges], False)
    assert np.all(np.abs(out / np.exp(x) - 1) <= 10 * EPSILON + EPSILON * np.abs(x))


def test_exp_is_one_at_zero_and_stops_falling_far_below():
    out = applied(np.array([0.0, -301.0, -1e300, -np.inf]), False)[1]
    assert out[0] == 1.0
    assert_allclose(out[1:4], np.exp(-300), rtol=300 * EPSILON)


def test_log_keeps_relative_accuracy_from_one_upwards():
    edges = 2.0 ** np.arange(0, 1000, 0.5)
    x, out = applied(np.r_[1 + np.geomspace(1e-15, 3, 5000), np.geomspace(1, 1e300, 5000), edges], True)
    assert_allclose(out, np.log(x), rtol=4 * EPSILON, atol=0)


@pytest.mark.parametrize("special", range(WIDTH))
def test_every_lane_takes_part(special):
    x, out = -1.0 - np.arange(WIDTH), np.empty((3, WIDTH))
    assert _lane_operations(x, out) == (x.sum(), -1.0, False)
    x[special] = 2.0 + special
    assert _lane_operations(x, out) == (x.sum(), x[special], True)
    assert_array_equal(out[0], (2 - x) * x / 4 + np.arange(WIDTH))
    assert_array_equal(out[1], np.where(x < 0, -1, np.maximum(x, 3)))
    assert_array_equal(out[2], np.polyval([2, 0.5, 3, -2, 1], x))


@pytest.mark.parametrize("length", [0, PADDING, 3 * PADDING])
def test_vector_products(length):
    a, b, out = whole_numbers(3, length)
    assert _dot(a, b) == a @ b
    _add_scaled(out, a, -3.0, b)
    assert_array_equal(out, a - 3 * b)


@pytest.mark.parametrize("count", range(1, 8))
@pytest.mark.parametrize("height", range(1, 8))
def test_matrix_products_with_whole_and_partial_tiles(height, count):
    rows, left = np.split(whole_numbers(count + height, 3 * PADDING), [count])
    weights, out = whole_numbers(height, count), np.full((height + 1, 3 * PADDING), 7.0)
    _multiply(out[:height], weights.ravel(), rows)
    _add_combination(out[height], weights[0], rows, PADDING)
    assert_array_equal(out[:height], weights @ rows)
    assert_array_equal(out[height], 7 + weights[0] @ rows * (np.arange(3 * PADDING) >= PADDING))

    for lower_only, kept in (False, np.asarray), (True, np.tril):
        flat = np.ones(height * count + 3)
        _add_inner(flat, left, rows, lower_only)
        assert_array_equal(kept(flat[:-3].reshape(height, count)), kept(1 + left @ rows.T))
        assert_array_equal(flat[-3:], 1.0)


def test_work_arrays_start_on_a_cache_line():
    arrays = [products.aligned_zeros(rows, 3) for rows in range(1, 20)]
    assert all(array.ctypes.data % 64 == 0 and not array.any() for array in arrays)


def solved(block, least_pivot):
    """Whether the block is accepted, its factor, and its inverse times ones. It lies in a larger matrix."""
    size = len(block)
    matrix, vector = np.full((padded(size + 1), padded(size + 1)), 0.5), np.ones(padded(size))
    matrix[:size, :size] = block
    sound = _solve(matrix, size, least_pivot, cholesky.lapack_arguments(), vector)
    factor = matrix[:size, :size]
    return sound, np.triu(factor, 1) + np.diag(1 / factor.diagonal()), vector[:size]


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 16, 17, 50, cholesky._LARGE, cholesky._LARGE + 1, 460])
def test_cholesky_by_hand_and_by_lapack(size):
    root = np.random.default_rng(size).normal(size=(size, 2 * size + 5))
    block = root @ root.T / size
    expected = np.linalg.cholesky(block).T
    least = np.diag(expected).min() ** 2

    sound, factor, solution = solved(block, 0.99 * least)
    assert sound
    assert_allclose(factor, expected, atol=1e-13, rtol=0)
    assert_allclose(solution, np.linalg.solve(block, np.ones(size)), atol=1e-12, rtol=0)

    assert not solved(block, 1.01 * least)[0]
    block[-1, -1] = -1.0
    assert not solved(block, 1e-300)[0]
