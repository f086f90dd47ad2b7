"""Mathematical promises, on random small data, separated ones included."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.samples import fit, sample, simplex

DATA = st.builds(
    sample,
    seed=st.integers(0, 10_000),
    rows=st.sampled_from([7, 15, 40]),
    features=st.integers(1, 3),
    classes=st.sampled_from([2, 3]),
    signal=st.sampled_from([0.5, 5.0]),
)


def queries(X):
    return np.vstack([X[0], X[1:3].mean(axis=0)])


def assert_same(first, second):
    assert_allclose(first.mass, second.mass, atol=1e-6, rtol=0)
    assert_allclose(first.plug_in, second.plug_in, atol=1e-6, rtol=0)


@given(DATA)
def test_masses_are_valid(data):
    belief = fit(*data).predict_belief(queries(data[0]))
    assert belief.mass.min() >= 0 and not belief.mass[:, 0].any()
    assert_allclose(belief.mass.sum(axis=1), 1, atol=1e-12)
    assert (belief.belief() <= belief.plug_in + 4e-3).all()
    assert (belief.plug_in <= belief.plausibility() + 4e-3).all()


@given(DATA)
def test_affine_change_of_features(data):
    X, y = data
    rng = np.random.default_rng(0)
    matrix = (np.eye(X.shape[1]) + 0.4 * rng.normal(size=(X.shape[1],) * 2)) * 100.0 ** np.arange(X.shape[1])
    moved = fit(X @ matrix + 50, y).predict_belief(queries(X) @ matrix + 50)
    assert_same(fit(X, y).predict_belief(queries(X)), moved)


@given(DATA)
def test_row_order(data):
    X, y = data
    assert_same(fit(X, y).predict_belief(queries(X)), fit(X[::-1], y[::-1]).predict_belief(queries(X)))


@given(DATA, st.booleans())
def test_weights_equal_repeated_rows(data, soft):
    X, y = data
    weights = np.arange(len(y)) % 3 + 1
    repeated = fit(X.repeat(weights, axis=0), y.repeat(weights), soft_targets=soft)
    assert_same(
        fit(X, y, weights, soft_targets=soft).predict_belief(queries(X)), repeated.predict_belief(queries(X))
    )


@given(DATA)
def test_coding_of_categories(data):
    X, y = data
    group = np.arange(len(y)) % 3
    frame = pd.DataFrame({"x": X[:, 0], "group": np.array(["b", "c", "a"])[group]})
    helmert = np.c_[X[:, 0], np.array([[-1, -1], [1, -1], [0, 2]])[group]]
    assert_same(fit(frame, y).predict_belief(frame[:2]), fit(helmert, y).predict_belief(helmert[:2]))


@given(DATA, st.sampled_from([{}, {"l2": 0.7}, {"l1": 0.7}]))
def test_order_of_classes(data, penalty):
    X, y = data
    order = np.roll(np.unique(y), 1)
    plain, rolled = fit(X, y, **penalty), fit(X, y, classes=order, **penalty)
    u = simplex(0, 10, len(order))
    assert_allclose(rolled.class_possibility(X[:1], u), plain.class_possibility(X[:1], u), atol=1e-7, rtol=0)
    gap = rolled.predict_belief(X[:1]).mass - plain.predict_belief(X[:1]).mass
    assert np.abs(gap).max() <= 4 * np.sqrt(2) * plain.tol


@given(DATA, st.sampled_from([{}, {"l2": 0.01}, {"l1": 0.3}, {"soft_targets": True}]))
def test_answers_lie_within_their_certificates(data, options):
    X, y = data
    model = fit(X, y, solver="newton", **options)
    x, u = queries(X)[1:], simplex(1, 8, len(model.classes_))
    possibility, (lower, upper) = model.class_possibility(x, u), model.certify(x, u)
    assert (upper - lower).max() < 1e-6
    assert (lower - 1e-7 <= possibility).all() and (possibility <= upper + 1e-7).all()
