"""Likelihood intervals for class probabilities."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, ndtr

from evsolve import EvidentialLogisticRegression as Logistic
from evsolve import EvidentialOrdinalRegression as Ordinal
from evsolve import InputError
from tests.known import FILES, MODELS, fitted
from tests.samples import fit, ordered_sample, sample

EXCESS = 1.959964**2 / 2


@pytest.mark.parametrize("case", FILES["intervals"], ids=lambda case: case["model"])
def test_reference_intervals(case):
    rows = pd.DataFrame([row["x"] for row in MODELS[case["model"]]["rows"]])
    assert_allclose(
        fitted(case["model"]).probability_interval(rows), [case["lower"], case["upper"]], atol=1e-5
    )


def test_normal_mode_gives_walds_interval_on_the_logit():
    X, y = sample(0, classes=2)
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-12).get_prediction().conf_int()
    lower, upper = fit(X, y).probability_interval(X, mode="normal")
    assert_allclose(np.column_stack([lower[:, 1], upper[:, 1]]), theirs, atol=1e-6)


@pytest.mark.parametrize(("link", "cdf"), [("logit", expit), ("probit", ndtr)])
def test_ordinal_ends_equal_a_direct_search(link, cdf):
    X, y = ordered_sample(1, 30, 1, 4)
    model, x = Ordinal(link).fit(X, y), X[:1] + 0.5

    def probabilities(beta, rows):
        return np.diff(cdf(beta[:3] - rows * beta[3]), prepend=0, append=1)

    def room(beta):
        own = probabilities(beta, X)[np.arange(len(y)), y]
        return np.log(own.clip(1e-300)).sum() - model.max_log_likelihood_ + EXCESS

    def end(classes, sign):
        starts = np.append(model.thresholds_, model.coef_) + np.random.default_rng(0).normal(0, 0.1, (4, 4))
        options = {"constraints": {"type": "ineq", "fun": room}, "method": "SLSQP", "tol": 1e-12}
        found = [
            minimize(lambda b: sign * probabilities(b, x)[0, classes].sum(), at, **options) for at in starts
        ]
        return sign * min(each.fun for each in found if room(each.x) > -1e-7)

    alone = [[end([k], sign) for k in range(4)] for sign in (1, -1)]
    assert_allclose(np.array(model.probability_interval(x))[:, 0], alone, atol=1e-5)
    at_least = np.array(model.probability_interval(x, at_least=True))[:, 0]
    assert_allclose(at_least[:, [0, 2]], [[1, end([2, 3], 1)], [1, end([2, 3], -1)]], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"l1": 0.5}, {"l2": 1.0, "mode": "normal"}, {"soft_targets": True}])
@pytest.mark.parametrize("kind", [Logistic, Ordinal])
@pytest.mark.parametrize("rows", [7, 50])
def test_intervals_are_nested_and_hold_the_plug_in(rows, kind, options):
    X, y = ordered_sample(rows, rows, classes=3)
    model = kind(**options).fit(X, y)
    wide, narrow = (model.probability_interval(X[:4], possibility=cut) for cut in (0.05, 0.5))
    chain = [wide.lower, narrow.lower, model.predict_proba(X[:4]), narrow.upper, wide.upper]
    assert (np.diff(chain, axis=0) >= -1e-6).all() and (wide.upper - wide.lower).max() > 0.1


def test_a_row_outside_the_span_allows_every_probability():
    X, y = sample(0)
    lower, upper = fit(X[:, [0, 0]], y).probability_interval([[1.0, 2.0]])
    assert not lower.any() and (upper == 1).all()


def test_refusals():
    X, y = sample(0)
    with pytest.raises(InputError, match="ordinal"):
        fit(X, y).probability_interval(X, at_least=True)
    with pytest.raises(InputError, match="possibility"):
        fit(X, y).probability_interval(X, possibility=95)
