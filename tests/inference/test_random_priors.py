"""Gaussian random fuzzy vectors, alone and as priors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr, softmax

from evsolve import EvidentialLogisticRegression as Logistic
from evsolve import EvidentialOrdinalRegression as Ordinal
from evsolve import EvidentialProbitRegression as Probit
from evsolve import GaussianFuzzyVector, InputError, SolverError
from evsolve import GaussianRandomFuzzyVector as Random
from evsolve.inference.predictive.routes import random_prior
from tests.known import FILES, table
from tests.samples import fit, ordered_sample, sample

SPREAD, PRECISION = np.array([[1.0, 0.3], [0.3, 0.5]]), np.array([[2.0, -1.0], [-1.0, 3.0]])
KINDS = [(Logistic, 3, [0, 0, 0, 0]), (Probit, 2, [0, 0]), (Ordinal, 3, [-1, 1, 0])]


def test_the_contour_is_the_mean_membership():
    modes, x = np.random.default_rng(0).multivariate_normal([1, 0], SPREAD, 200_000), np.array([0.5, 0.4])
    expected = GaussianFuzzyVector(x, PRECISION).membership(modes).mean()
    assert Random([1, 0], SPREAD, PRECISION).contour(x) == pytest.approx(expected, abs=3e-3)


def test_a_linear_image_maps_the_mode_and_the_fuzzy_vector():
    image = Random([1, 0], SPREAD, PRECISION).linear_image([[1, 2]])
    expected = [1, 4.2, GaussianFuzzyVector([1, 0], PRECISION).linear_image([[1, 2]]).precision.item()]
    assert_allclose([image.mean.item(), image.covariance.item(), image.precision.item()], expected)


def test_the_intersection_weighs_pairs_of_modes_by_their_height():
    random = np.random.default_rng(0)
    first = random.multivariate_normal([1, 0], SPREAD, 400_000)
    second = random.normal([0, 1], 0.5, (400_000, 2))
    total = PRECISION + np.eye(2)
    modes = np.linalg.solve(total, PRECISION @ first.T + second.T).T
    height = GaussianFuzzyVector([0, 0], PRECISION @ np.linalg.inv(total)).membership(first - second)
    found = Random([1, 0], SPREAD, PRECISION).intersect(Random([0, 1], 0.25, 1.0))
    assert_allclose(found.precision, total)
    assert_allclose(found.mean, np.average(modes, 0, height), atol=5e-3)
    assert_allclose(found.covariance, np.cov(modes.T, aweights=height), atol=5e-3)


def test_a_probability_meets_a_fuzzy_vector_by_bayes_rule():
    found = Random([1, 0], SPREAD, np.inf).intersect(GaussianFuzzyVector([0, 1], PRECISION))
    covariance = np.linalg.inv(np.linalg.inv(SPREAD) + PRECISION)
    assert found.is_probability
    assert_allclose(found.covariance, covariance)
    assert_allclose(found.mean, covariance @ (np.linalg.solve(SPREAD, [1, 0]) + PRECISION @ [0, 1]))


@pytest.mark.parametrize("case", FILES["priors"], ids=["probability", "fuzzy"])
def test_reference_masses(case):
    frame, prior = table("chdage.csv"), Random(case["mean"], case["covariance"], case["precision"] or np.inf)
    belief = (
        Logistic(prior=prior)
        .fit(frame[["age"]], frame["chd"])
        .predict_belief(pd.DataFrame({"age": case["at"]}))
    )
    assert belief.stderr.max() <= 1e-3
    assert (np.abs(belief.mass - case["mass"]) <= 4 * np.hypot(belief.stderr, 1e-4 / 4)).all()


@pytest.mark.parametrize("mode", ["exact", "normal"])
@pytest.mark.parametrize(("kind", "classes", "mean"), KINDS)
@pytest.mark.slow
def test_the_limits_are_a_fuzzy_prior_and_no_prior(kind, classes, mean, mode):
    X, y = ordered_sample(0, 30, 1, classes)

    def masses(prior):
        return kind(prior=prior, mode=mode).fit(X, y).predict_belief(X[:2]).mass

    fuzzy = masses(GaussianFuzzyVector(mean, 2 * np.eye(len(mean))))
    assert_allclose(masses(Random(mean, 0.0, 2.0)), fuzzy, atol=1e-12)
    assert_allclose(masses(Random(mean, 1e-8, 2.0)), fuzzy, atol=5e-3)
    assert_allclose(masses(Random(mean, 1.0, 0.0)), masses(None), atol=1e-12)
    assert_allclose(masses(Random(mean, 1.0, 1e-8)), masses(None), atol=5e-3)


def probabilities(kind, beta, X):
    """(samples, rows, classes), written out for each model."""
    x = X[:, 0]
    if kind is Logistic:
        return softmax(
            np.stack([0 * x + 0 * beta[:, :1], *(beta[:, [j]] + beta[:, [j + 1]] * x for j in (0, 2))], 2), 2
        )
    below = (
        ndtr(-beta[:, :1] - beta[:, 1:] * x)[:, :, None]
        if kind is Probit
        else expit(beta[:, None, :2] - (beta[:, 2:] * x)[:, :, None])
    )
    return np.diff(below, prepend=0, append=1).clip(0)


@pytest.mark.parametrize(("kind", "classes", "mean"), KINDS)
def test_a_probability_prior_gives_the_bayesian_prediction(kind, classes, mean):
    X, y = ordered_sample(1, 9, 1, classes)
    beta = np.random.default_rng(0).normal(mean, 1.0, (300_000, len(mean)))
    theta = probabilities(kind, beta, X)
    weights = theta[:, np.arange(9), y].prod(axis=1)
    expected = np.average(theta[:, :3], 0, weights)
    their_error = np.sqrt(np.tensordot(weights**2, (theta[:, :3] - expected) ** 2, 1)) / weights.sum()
    model = kind(prior=Random(mean, 1.0, np.inf)).fit(X, y)
    belief = model.predict_belief(X[:3])
    assert_allclose(belief.unassigned, 0, atol=1e-12)
    assert_allclose(model.predict_proba(X[:3]), belief.belief(), atol=1e-12)
    assert (
        np.abs(belief.belief() - expected) <= 4 * np.hypot(belief.summary_stderr.belief, their_error)
    ).all()


@pytest.mark.slow
def test_standard_errors_match_the_scatter_over_seeds():
    X, y = sample(0, 15, 1, 2)
    runs = [
        fit(X, y, prior=Random([0, 0], 1.0, 2.0), tol=4e-3, random_state=seed).predict_belief(X[:2])
        for seed in range(20)
    ]
    ratio = np.std([run.mass[:, 1:] for run in runs], axis=0) / np.mean(
        [run.stderr[:, 1:] for run in runs], axis=0
    )
    assert 0.5 < ratio.mean() < 1.4


def test_what_cannot_be_computed_is_refused(monkeypatch):
    X, y = sample(0, 15, 1, 2)
    model = fit(X, y, prior=Random([0, 0], 1.0, 2.0))
    for call in (
        model.summary,
        lambda: model.probability_interval(X),
        lambda: model.certify(X[0], [[0.5, 0.5]]),
    ):
        with pytest.raises(InputError, match="no meaning under a random prior"):
            call()
    monkeypatch.setattr(random_prior, "_MOST_MODES", 1024)
    with pytest.raises(SolverError, match="too uneven"):
        model.set_params(tol=1e-5).predict_belief(X[:1])
