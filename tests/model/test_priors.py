"""Penalties and Gaussian priors, against scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from evsolve import EvidentialLogisticRegression as Model
from evsolve import GaussianFuzzyVector, InputError
from evsolve.tables.readers.examples import simulate
from tests import samples

pytestmark = pytest.mark.quick

# From 1.8 on, l1_ratio alone chooses the penalty.
ELASTIC = {"penalty": "elasticnet"} if sklearn.__version__.startswith(("1.6.", "1.7.")) else {}


def sample(n_classes, seed=0):
    frame = simulate(80, 3, n_classes, seed)
    return frame.iloc[:, :3].to_numpy() * [1, 3, 0.5] + [0, 1, -1], frame.y.to_numpy() - 1


@pytest.mark.parametrize("n_classes", [2, 4])
def test_l2_coefficients_match_scikit_learn(n_classes):
    reference = LogisticRegression(C=1 / 2.5, solver="newton-cg", tol=1e-12).fit(*sample(n_classes))
    model = Model(l2=2.5).fit(*sample(n_classes))
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-7)
    np.testing.assert_allclose(model.intercept_, reference.intercept_, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3, 4])
@pytest.mark.parametrize("l1, l2", [(3.0, 0.0), (2.0, 1.5)])
def test_l1_objective_matches_scikit_learn(n_classes, l1, l2):
    X, y = sample(n_classes)
    reference = LogisticRegression(
        C=1 / (l1 + l2),
        l1_ratio=l1 / (l1 + l2),
        solver="saga",
        tol=1e-11,
        max_iter=50_000,
        random_state=0,
        **ELASTIC,
    ).fit(X, y)
    model = Model(l1=l1, l2=l2).fit(X, y)
    for each in reference, model:
        penalty = l1 * np.abs(each.coef_).sum() + l2 * np.square(each.coef_).sum() / 2
        objective = log_loss(y, each.predict_proba(X), normalize=False) + penalty
        assert objective == pytest.approx(-model.max_log_likelihood_, abs=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_gaussian_prior_matches_scipy(n_classes):
    (X, y), size, random = sample(n_classes), 4 * (n_classes - 1), np.random.default_rng(1)
    mode, root = random.normal(size=size), random.normal(size=(size - 1, size))

    def loss(beta):
        logits = np.pad(sm.add_constant(X) @ beta.reshape(-1, 4).T, [(0, 0), (1, 0)])
        return np.square(root @ (beta - mode)).sum() / 2 - log_softmax(logits, axis=1)[np.arange(80), y].sum()

    model = Model(prior=GaussianFuzzyVector(mode, root.T @ root)).fit(X, y)
    best = minimize(loss, np.zeros(size), jac="3-point", tol=1e-10)
    assert model.max_log_likelihood_ == pytest.approx(-best.fun, abs=1e-8)
    np.testing.assert_allclose(model.summary().coefficients.estimate, best.x, atol=1e-6)
    value = best.x[2] + 0.1
    held = minimize(
        lambda rest: loss(np.insert(rest, 2, value)), np.zeros(size - 1), jac="3-point", tol=1e-10
    )
    assert model.coefficient_possibility((1, "x1"), value) == pytest.approx(np.exp(best.fun - held.fun))


def test_a_prior_on_one_class_leaves_the_other_open():
    X, y = sample(3)
    precision = np.diag(np.arange(10) == 4) * 4.0
    model = Model(prior=GaussianFuzzyVector(np.ones(10), precision)).fit(np.pad(X, [(0, 0), (0, 1)]), y)
    ends = model.summary().coefficients.query("term == 'x3'")[["lower", "upper"]]
    np.testing.assert_allclose(ends, [[1 - 1.959964 / 2, 1 + 1.959964 / 2], [-np.inf, np.inf]], atol=1e-6)


def test_normal_approximation_is_in_the_users_units():
    X, y = sample(3)
    reference = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    normal = Model().fit(X, y).normal_approximation()
    np.testing.assert_allclose(normal.mode, reference.params.T.ravel(), rtol=1e-6)
    np.testing.assert_allclose(normal.covariance, reference.cov_params(), rtol=1e-5)
    with pytest.raises(InputError, match="centre the features"):
        Model().fit(X + 1e9, y).normal_approximation()
    with pytest.raises(InputError, match="l1"):
        Model(l1=1.0).fit(X, y).normal_approximation()


def test_normal_approximation_serves_as_a_prior():
    X, y = sample(2)
    frame = pd.DataFrame({"x": X[:, 0], "site": np.where(X[:, 1] > 1, "north", "south")})
    first = Model().fit(frame, y)
    assert first.normal_approximation().rank == 3
    twice = Model(prior=first.normal_approximation()).fit(frame, y).summary(mode="normal")
    doubled = Model().fit(frame, y, np.full(80, 2)).summary(mode="normal")
    pd.testing.assert_frame_equal(twice.coefficients, doubled.coefficients.drop(columns="p_value"), rtol=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_wide_ridge_fit_equals_scikit_learns(classes):
    X, y = samples.sample(0, 200, 330 // (classes - 1), classes)
    peer = LogisticRegression(C=0.5, solver="newton-cg", tol=1e-12).fit(X[:180], y[:180])
    found = samples.fit(X[:180], y[:180], l2=2.0).predict_proba(X[180:])
    np.testing.assert_allclose(found, peer.predict_proba(X[180:]), atol=1e-7, rtol=0)
