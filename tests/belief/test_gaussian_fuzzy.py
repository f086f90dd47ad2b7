import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from evsolve.belief import GaussianFuzzyNumber, GaussianFuzzyVector
from evsolve.errors import InputError

seeds = st.integers(0, 10**6)


def random_vector(rng, size, rank):
    root = rng.normal(size=(rank, size))
    return GaussianFuzzyVector(rng.normal(size=size), root.T @ root)


@given(seeds)
def test_proposition_1_and_marginals(seed):
    rng = np.random.default_rng(seed)
    vector, U, z = random_vector(rng, 5, 9), rng.normal(size=(2, 5)), rng.normal(size=(3, 2))
    H, inverse = vector.precision, np.linalg.inv(vector.precision)
    precision = np.linalg.inv(U @ inverse @ U.T)
    assert_allclose(vector.covariance, inverse, atol=1e-10)
    assert_allclose(vector.linear_image(U).precision, precision, atol=1e-10)
    best = vector.mode + (z - U @ vector.mode) @ precision @ U @ inverse
    assert_allclose(vector.most_plausible(U, z), best, atol=1e-10)
    schur = H[:2, :2] - H[:2, 2:] @ np.linalg.solve(H[2:, 2:], H[2:, :2])
    assert_allclose(vector.marginal([0, 1]).precision, schur, atol=1e-10)


@given(seeds, st.integers(0, 6), st.integers(1, 4))
def test_the_image_is_the_constrained_supremum_in_any_units(seed, rank, n_outputs):
    rng = np.random.default_rng(seed)
    vector, U, z = random_vector(rng, 5, rank), rng.normal(size=(n_outputs, 5)), rng.normal(size=n_outputs)
    system = np.block([[vector.precision, U.T], [U, np.zeros((n_outputs, n_outputs))]])
    step = np.linalg.lstsq(system, np.append(np.zeros(5), z - U @ vector.mode), rcond=1e-12)[0][:5]
    expected = np.exp(-step @ vector.precision @ step / 2)

    unit, output_unit = 10.0 ** rng.uniform(-9, 9, 5), 10.0 ** rng.uniform(-9, 9, n_outputs)
    scaled = GaussianFuzzyVector(vector.mode * unit, vector.precision / unit / unit[:, None])
    mapping = output_unit[:, None] * U / unit
    best = scaled.most_plausible(mapping, z * output_unit)
    assert_allclose(U @ (best / unit), z, atol=1e-8)
    assert scaled.membership(best) == pytest.approx(expected, abs=1e-8)
    assert scaled.linear_image(mapping).membership(z * output_unit) == pytest.approx(expected, abs=1e-8)


def test_null_directions_are_ignorance():
    vector = GaussianFuzzyVector([0, 0, 1], [[1, 1, 0], [1, 1, 0], [0, 0, 4]])
    assert vector.membership([1e6, -1e6, 1]) == pytest.approx(1)
    assert_allclose(vector.marginal([0, 2]).precision, [[0, 0], [0, 4]], rtol=1e-12)
    assert_allclose(vector.linear_image([1, 1, 0]).precision, [[1]])
    assert_allclose(vector.alpha_cut(np.exp(-2)).bounds(), [[-np.inf, np.inf], [-np.inf, np.inf], [0, 2]])
    assert vector.alpha_cut(0.5).contains([[5, -5, 1], [5, 5, 1]]).tolist() == [True, False]
    assert GaussianFuzzyVector([0, 0], [[1, 0], [0, 0]]).linear_image([1, 1e-30]).precision == 0
    with pytest.raises(InputError, match="singular"):
        _ = vector.covariance


@given(seeds, st.integers(0, 5), st.integers(0, 5))
def test_intersection_is_the_normalised_product(seed, first_rank, second_rank):
    rng = np.random.default_rng(seed)
    first, second = random_vector(rng, 4, first_rank), random_vector(rng, 4, second_rank)
    both = first.intersect(second)
    points = both.mode + rng.normal(size=(6, 4)) / 3
    height = first.membership(both.mode) * second.membership(both.mode)
    assert_allclose(
        both.membership(points) * height, first.membership(points) * second.membership(points), 1e-6
    )


def test_numbers():
    number = GaussianFuzzyNumber(1.0, 4.0)
    assert_allclose(number.membership([1, 2]), [1, np.exp(-2)])
    assert number.alpha_cut(np.exp(-2)) == pytest.approx((0, 2))
    both = number.intersect(GaussianFuzzyNumber(6, 1))
    assert (both.mode, both.precision) == pytest.approx((2, 5))
    assert GaussianFuzzyNumber(3, 0).alpha_cut(1) == (-np.inf, np.inf)


def test_equality_is_that_of_fuzzy_sets():
    vector = GaussianFuzzyVector([1, 2], [[1, 0], [0, 0]])
    assert (
        len({vector, pickle.loads(pickle.dumps(vector)), GaussianFuzzyVector([1, 9], vector.precision)}) == 1
    )
    assert vector != GaussianFuzzyVector([2, 2], vector.precision)


@pytest.mark.parametrize(
    "precision",
    [
        [[1, 2], [2, 1]],
        [[1, 0], [0.5, 1]],
        [[1e18, 0], [0, -1e-18]],
        [[0, 1], [1, 0]],
        [[1]],
        [[np.inf, 0], [0, 1]],
    ],
)
def test_invalid_precisions_are_refused(precision):
    with pytest.raises(InputError, match="precision"):
        GaussianFuzzyVector([0, 0], precision)


def test_dependent_outputs_are_refused():
    with pytest.raises(InputError, match="independent"):
        GaussianFuzzyVector([0, 0], np.eye(2)).linear_image([[1, 2], [2, 4]])
