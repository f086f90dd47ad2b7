"""Rank is judged against the rounding of each column: information is kept, and doubt is refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from evsolve.errors import CollinearityError
from evsolve.inference.fitting import fit_model
from evsolve.model.coordinates import find_coordinates
from evsolve.model.families import family_of
from evsolve.model.priors import Prior
from evsolve.model.training import TrainingSet
from evsolve.solvers.registry import SolverChoice
from tests.samples import fit, sample, simplex


def dropped(X, y):
    training = TrainingSet.of(
        np.asarray(X, float), y, np.ones(len(y)), family_of("logit", int(y.max()) + 1), False
    )
    return fit_model(training, Prior(), SolverChoice.of("auto", "exact")).collinear


def years(seed, degree):
    rng = np.random.default_rng(seed)
    year = rng.integers(2005, 2021, 2000).astype(float)
    effect = np.polynomial.Legendre.basis(degree)((year - 2012.5) / 7.5)
    return year, (rng.random(len(year)) < expit(effect)).astype(int)


def powers(x, degree):
    return np.asarray(x, float)[:, None] ** np.arange(1, degree + 1)


def printed(values, digits=15):
    return np.char.mod(f"%.{digits}g", values).astype(float)


@pytest.mark.parametrize("degree", [2, 3, 4])
@pytest.mark.parametrize("seed", range(2))
def test_powers_of_a_year_give_the_model_of_centred_years(seed, degree):
    year, y = years(seed, degree)
    raw, centred = fit(powers(year, degree), y), fit(powers(year - 2012, degree), y)
    assert raw.max_log_likelihood_ == pytest.approx(centred.max_log_likelihood_, abs=1e-7)
    at, at_centred = powers([2005, 2013, 2022], degree), powers([-7, 1, 10], degree)
    assert_allclose(raw.predict_belief(at).mass, centred.predict_belief(at_centred).mass, atol=1e-7)
    u = centred.predict_proba(at_centred[:1]) + np.array([[0.02, -0.02], [-0.03, 0.03]])
    for bound in raw.certify(at[:1], u):
        assert_allclose(bound, centred.class_possibility(at_centred[:1], u), atol=1e-6)
    assert dropped(powers(year, degree), y) == []


@pytest.mark.parametrize("degree", [5, 6, 8])
def test_powers_that_rounding_hides_are_refused(degree):
    year, y = years(0, degree)
    other = np.random.default_rng(0).normal(size=len(y))
    with pytest.raises(CollinearityError) as caught:
        fit(np.c_[other, powers(year, degree)], y)
    assert len(caught.value.columns) > 1
    assert set(caught.value.columns) <= set(range(1, degree + 1))


def test_the_refusal_names_columns_and_crosses_processes():
    error = pickle.loads(pickle.dumps(CollinearityError([0, 2], ["a", "b", "c"])))
    assert error.columns == [0, 2]
    assert "'a', 'c'" in str(error)


@pytest.mark.parametrize("offset", [0, 1e3, 1e6])
@pytest.mark.parametrize("seed", range(4))
def test_a_sum_saved_with_15_digits_adds_nothing(seed, offset):
    X, y = sample(seed, rows=60, classes=2)
    X = X * [1, 30] + offset
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(len(y)), rng.permutation(3)
    saved = printed(np.c_[X, X.sum(axis=1)])[:, columns]
    model, alone = fit(saved[rows[:50]], y[rows[:50]]), fit(X[rows[:50]], y[rows[:50]])
    assert_allclose(model.predict_belief(saved).mass, alone.predict_belief(X).mass, atol=1e-6)
    assert dropped(saved, y) == [[0, 1, 2]]


def test_a_sum_held_in_single_precision_adds_nothing():
    X, y = sample(0, rows=60, classes=2)
    single = np.c_[X, X.sum(axis=1)].astype(np.float32)
    assert_allclose(fit(single, y).predict_belief(single).mass, fit(X, y).predict_belief(X).mass, atol=1e-5)


@pytest.mark.parametrize("size", [1e-6, 1e-9, 1e-11])
def test_a_small_difference_between_columns_is_information(size):
    X, y = sample(1, rows=100, classes=3)
    close = np.c_[X[:, 0], X[:, 0] + size * X[:, 1]]
    apart = np.c_[X[:, 0], (close[:, 1] - close[:, 0]) / size]
    model, reference, u = fit(close, y), fit(apart, y), simplex(0, 20, 3)
    assert model.max_log_likelihood_ == pytest.approx(reference.max_log_likelihood_, abs=1e-7)
    assert_allclose(
        model.class_possibility(close[:1], u), reference.class_possibility(apart[:1], u), atol=2e-7
    )


def test_each_dropped_direction_has_its_own_columns():
    X, y = sample(0, features=4)
    a, b, c, d = X.T
    assert dropped(X, y) == []
    assert dropped(np.ones((len(y), 2)), y) == [[0], [1]]
    assert dropped(np.c_[a, b, np.full(len(y), 7.0), c, 3 * a + 1, d, b - c], y) == [[0, 4], [1, 3, 6], [2]]


def test_the_columns_of_a_dropped_direction_are_named():
    X, y = sample(0, rows=60)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": list("pqr") * 20, "ward": list("uv") * 30})
    assert fit(frame, y).collinear_ == []
    model = fit(frame.assign(total=X.sum(axis=1), one=1.0), y)
    assert sorted(model.collinear_) == [["a", "b", "total"], ["one"]]
    assert "'a', 'b', 'total' are collinear" in " ".join(model.summary().notes)


def test_a_refusal_names_the_columns():
    year = np.resize(np.arange(2005.0, 2021.0), 400)
    frame = pd.DataFrame({f"year{power}": year**power for power in range(1, 6)})
    with pytest.raises(CollinearityError, match="'year5'"):
        fit(frame, sample(0, rows=400, classes=2)[1])


def test_indicators_of_a_long_table_are_not_taken_for_faint_directions():
    n_rows = 250_000
    for seed in range(6):
        rng = np.random.default_rng(seed)
        rare = rng.random((n_rows, 2)) < [0.05, 0.07]
        features = np.column_stack([rng.integers(21, 36, n_rows), rare, ~rare]).astype(float)
        assert find_coordinates(features, np.ones(n_rows), np.empty((0, 6)), None).rank == 4
