"""Outliers, heavy weights and wide tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.linear_model import LogisticRegression

from evsolve import GaussianFuzzyVector, InputError, LimitError
from tests.samples import fit, sample

X = np.arange(1.0, 9.0)
Y = np.array([0, 0, 1, 0, 1, 0, 1, 1])


def plausibilities_by_brute_force(x, y, at):
    """A nested one-dimensional search over the slope, and a midpoint rule."""

    def profile(z):
        def loss(slope):
            return np.logaddexp(0, (1 - 2 * y) * (z + slope * (x - at))).sum()

        return minimize_scalar(loss, bracket=(-1, 1), method="golden", tol=1e-12).fun

    theta = (np.arange(1000) + 0.5) / 1000
    best = minimize_scalar(profile, bounds=(-5, 5), options={"xatol": 1e-9})
    z = np.log(theta / (1 - theta))
    possibility = np.exp(best.fun - np.array([profile(each) for each in z]))
    return [np.where(z > best.x, 1, possibility).mean(), np.where(z < best.x, 1, possibility).mean()]


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("outlier", [1e4, 999999, 1e8, 1e10])
@pytest.mark.slow
def test_one_huge_value(outlier, label):
    x, y = np.r_[X, outlier], np.r_[Y, label]
    model = fit(x[:, None], y)
    assert not model.separated_
    expected = plausibilities_by_brute_force(x, y, 7)
    assert_allclose(model.predict_belief([[7]]).plausibility()[0], expected, atol=2e-6, rtol=0)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_a_missing_value_code_on_a_row_that_it_fits_perfectly(seed, classes):
    features, y = sample(seed, rows=400, features=3, classes=classes)
    clean = fit(features, y)
    coded = np.r_[features, [[999999, 0, 0]]]
    model = fit(coded, np.r_[y, clean.predict(coded[-1:])])
    assert_allclose(model.coef_, clean.coef_, atol=1e-7)
    assert_allclose(model.predict_proba(coded), clean.predict_proba(coded), atol=1e-7)


@pytest.mark.parametrize("weight", [1e4, 1e7, 1e9])
def test_one_enormous_weight(weight):
    model = fit(np.c_[[1, 2, 3, 4, 5, 6]], [0, 0, 0, 1, 1, 1], [1, 1, 1, 1, weight, 1])
    assert_allclose(model.predict_belief([[3.2], [3]]).mass[:, 1:], [[0, 0, 1], [0.5, 0, 0.5]], atol=1e-5)


@pytest.mark.slow
def test_a_wide_lasso_matches_scikit_learn():
    features, y = sample(0, rows=120, features=400, classes=2, signal=0.1)
    # scikit-learn 1.8 changed how the lasso is asked for.
    lasso = {"penalty": "l1"} if LogisticRegression().l1_ratio is None else {"l1_ratio": 1}
    peer = LogisticRegression(**lasso, solver="liblinear", intercept_scaling=1e3, tol=1e-7, max_iter=10_000)
    margins = (2 * y - 1) * peer.fit(features, y).decision_function(features)
    objective = -np.logaddexp(0, -margins).sum() - np.abs(peer.coef_).sum()
    assert objective <= fit(features, y, l1=1.0).max_log_likelihood_ < objective + 1e-3


def test_hundreds_of_parameters():
    features, y = sample(0, rows=500, features=130, signal=0.1)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(features, y)
    assert_allclose(fit(features, y, l2=1.0).coef_, peer.coef_, atol=1e-7)


def test_dates_are_refused():
    with pytest.raises(InputError, match="dates"):
        fit(np.arange(8).astype("datetime64[D]")[:, None], Y)


def test_a_prior_that_would_drown_the_data_is_refused():
    with pytest.raises(LimitError, match="precision"):
        fit(X[:, None] - 4.5, Y, prior=GaussianFuzzyVector([0, 0], np.diag([1e18, 0])))
