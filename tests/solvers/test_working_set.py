"""Under l1, Newton steps on a working set give the answers of those on the whole Hessian."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from evsolve import GaussianFuzzyVector
from evsolve.inference.fitted_model import FittedModel
from evsolve.solvers.newton.working_set import uses_working_set
from tests import plain
from tests.samples import simplex

pytestmark = pytest.mark.slow


def drawn(n_rows, n_columns, n_classes):
    """Columns of unequal scales, of which three order the classes, and two more rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 2, n_columns))
    latent = X[:n_rows, :3].sum(axis=1) + rng.logistic(size=n_rows)
    X *= rng.uniform(0.3, 3.0, n_columns)
    return X[:n_rows], latent.argsort().argsort() * n_classes // n_rows, X[n_rows:]


def words(n_rows, n_columns, n_classes):
    """Rare words, many of which have the same column, so that their gradients tie."""
    X, y, rows = drawn(n_rows, n_columns, n_classes)
    cut = np.quantile(X, 0.96)
    return 1.0 * (cut < X), y, 1.0 * (rows > cut)


def pixels(n_rows, n_columns, n_classes):
    X, y = load_digits(n_class=n_classes, return_X_y=True)
    return X[:n_rows] / 16, y[:n_rows], X[-2:] / 16


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


CASES = [
    (drawn, (30, 120, 2), {"l1": 1.0}),
    (drawn, (30, 120, 2), {"l1": 1e-3}),
    (drawn, (30, 120, 2), {"l1": 100.0}),
    (drawn, (300, 70, 2), {"l1": 5.0, "standardize": True}),
    (drawn, (30, 80, 2), {"l1": 1.0, "l2": 2.0}),
    (drawn, (30, 40, 3), {"l1": 1.0, "l2": 0.5}),
    (drawn, (30, 40, 3), {"l1": 1.0, "classes": range(4)}),
    (drawn, (200, 12, 6), {"l1": 0.1}),  # shifting all the slopes of a column can leave l1 as it is
    (words, (30, 200, 2), {"l1": 0.2}),
    (words, (30, 60, 3), {"l1": 0.2}),
    (pixels, (40, 64, 4), {"l1": 0.3}),
    slow(drawn, (30, 70, 2), {"l1": 1.0, "prior": GaussianFuzzyVector(np.zeros(71), np.eye(71) + 0.5)}),
    slow(drawn, (30, 100, 2), {"l1": 1.0, "model": "probit"}),
    slow(drawn, (300, 70, 4), {"l1": 5.0, "l2": 1.0, "model": "ordinal-probit"}),
    slow(drawn, (30, 100, 3), {"l1": 1.0, "model": "ordinal-probit"}),
]


@pytest.mark.parametrize(("table", "shape", "options"), CASES)
def test_the_fit_and_the_possibilities_are_those_of_the_whole_model(table, shape, options):
    X, y, rows = table(*shape)
    model = FittedModel.train(X, y, **options)
    assert uses_working_set(model.fit.likelihood)
    with plain.whole_hessian():
        whole = FittedModel.train(X, y, **options)
    assert model.fit.loss == pytest.approx(whole.fit.loss, abs=1e-10)
    assert (model.separation is None) == (whole.separation is None)

    u = simplex(0, 12, model.fit.family.n_outcomes)
    for x in rows[:1], 5 * rows[1:]:
        found = model.predictor.possibility(model.encode(x), np.log(u))
        assert_allclose(found, plain.possibilities(whole, x, u), atol=2e-7, rtol=0)


@pytest.mark.parametrize("shape", [(30, 120, 2), (15, 22, 3)])
def test_a_row_has_the_same_masses_alone_and_after_another(shape):
    X, y, rows = drawn(*shape)
    model = FittedModel.train(X, y, l1=1.0, tol=1e-2)
    together = model.beliefs(rows)
    assert_array_equal(model.beliefs(rows[1:]).mass[0], together.mass[1])
    with plain.whole_hessian():
        whole = FittedModel.train(X, y, l1=1.0, tol=1e-2).beliefs(rows)
    assert (np.abs(together.mass - whole.mass) <= 1e-7 + 0.2 * together.stderr).all()
