"""Calibrated possibility, and the refits behind it."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from evsolve import EvidentialLogisticRegression as Logistic
from evsolve import EvidentialOrdinalRegression as Ordinal
from evsolve import EvidentialProbitRegression as Probit
from evsolve import InputError
from evsolve.model.problems import SOLVED
from evsolve.solvers.newton.refit import refit
from tests.known import FILES
from tests.samples import fit, sample

pytestmark = pytest.mark.slow

CASE = FILES["calibrated"]
X, Y = np.array(CASE["x"], float)[:, None], CASE["y"]


@pytest.mark.parametrize(("name", "coefficients"), [("slope", "x0"), ("vector", ["(intercept)", "x0"])])
def test_reference_values(name, coefficients):
    values, _, expected = zip(*CASE[name], strict=True)
    found = fit(X, Y).coefficient_possibility(coefficients, values, calibrated=True)
    assert (np.abs(found - expected) <= 4 * found.stderr).all() and found.stderr.max() <= 0.005
    assert_array_equal(found, fit(X, Y).coefficient_possibility(coefficients, values, calibrated=True))


def test_refits_equal_whole_fits_on_separated_labels_too():
    features, labels = sample(0, 9)
    likelihood = fit(features, labels).model_.fit.likelihood
    others = [np.random.default_rng(seed).permutation(labels) for seed in range(20)]
    found = refit(likelihood, np.zeros((20, 6)), counts=np.eye(3)[others].transpose(0, 2, 1))
    whole = [fit(features, each) for each in others]
    assert (found.status == SOLVED).all() and 0 < sum(each.separated_ for each in whole) < 20
    assert_allclose(found.loss, [-each.max_log_likelihood_ for each in whole], atol=1e-8)


@pytest.mark.parametrize(
    ("kind", "labels", "truth"),
    [
        (Probit, [0, 1, 0, 0, 1, 1], {"(intercept)": -0.5, "x0": 0.0}),
        (Ordinal, [0, 2, 1, 2], {"0|1": 0.2, "1|2": 1.0, "x0": 0.0}),
    ],
)
def test_other_models_equal_the_sum_over_all_outcomes(kind, labels, truth):
    rows, classes = X[: len(labels)], range(max(labels) + 1)
    theta = (
        np.array([0.69146246, 0.30853754])
        if kind is Probit
        else np.diff(expit([0.2, 1.0]), prepend=0, append=1)
    )

    def relative(outcome):
        return (
            np.log(theta[list(outcome)]).sum() - kind(classes=classes).fit(rows, outcome).max_log_likelihood_
        )

    observed = relative(labels)
    expected = sum(
        theta[list(each)].prod()
        for each in product(classes, repeat=len(labels))
        if relative(each) <= observed + 1e-7
    )
    found = (
        kind().fit(rows, labels).coefficient_possibility(list(truth), list(truth.values()), calibrated=True)
    )
    assert abs(found - expected) <= 4 * found.stderr


def test_the_true_vector_is_seldom_implausible():
    """(B.3): its possibility is at most α in a share α of samples, and the relative likelihood in more."""
    random, terms, truth = np.random.default_rng(0), ["(intercept)", "x0"], [-1.0, 0.3]
    found = []
    for seed in range(200):
        labels = random.random(len(X)) < expit(truth[0] + truth[1] * X[:, 0])
        model = Logistic(classes=[False, True], random_state=seed).fit(X, labels)
        found.append(
            [
                model.coefficient_possibility(terms, truth, calibrated=each, simulations=200)
                for each in (True, False)
            ]
        )
    alpha = np.array([0.05, 0.1, 0.25, 0.5])
    calibrated, plain = (np.array(found).T[:, :, None] <= alpha).mean(axis=1)
    margin = 3 * np.sqrt(alpha * (1 - alpha) / 200)
    assert (np.abs(calibrated - alpha) <= margin).all() and (plain > alpha + margin).any()


def test_a_calibrated_interval_ends_where_the_possibility_is_five_per_cent():
    model = fit(*sample(3, 20, 1, 2))
    slope = model.summary(calibrated=True).coefficients.iloc[1]
    ends = slope[["calibrated_lower", "calibrated_upper"]].tolist()
    assert_allclose(model.coefficient_possibility("x0", ends, calibrated=True), 0.05, atol=0.02)


@pytest.mark.parametrize(
    ("options", "weight", "message"),
    [({"soft_targets": True}, 1, "soft targets"), ({"l2": 1.0}, 1, "penalty"), ({}, 1.5, "fractional")],
)
def test_it_needs_a_sampling_model(options, weight, message):
    with pytest.raises(InputError, match=message):
        fit(X, Y, np.full(8, weight), **options).summary(calibrated=True)
