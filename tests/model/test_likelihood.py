import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from evsolve.model.families import family_of
from evsolve.model.likelihood import build_likelihood
from evsolve.model.priors import Prior
from evsolve.model.training import TrainingSet
from tests.samples import sample

pytestmark = pytest.mark.quick


def likelihood_of(rows, features, classes, prior, weighted):
    X, y = sample(0, rows, features, classes)
    weights = np.random.default_rng(1).choice([0.3, 1.0, 7.0], rows) if weighted else np.ones(rows)
    return (
        X,
        y,
        weights,
        *build_likelihood(TrainingSet.of(X, y, weights, family_of("logit", classes), soft=True), prior),
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("size", [1.0, 300.0])
@pytest.mark.parametrize("shape", [(5, 1, 2), (37, 4, 3), (600, 18, 5), (300, 2, 8)])
def test_the_loss_is_the_formula(shape, size, weighted):
    X, y, weights, likelihood, coordinates = likelihood_of(*shape, Prior(l2=0.4), weighted)
    coef = size * np.random.default_rng(2).normal(size=likelihood.size)
    beta, n_classes = likelihood.by_class(coef) @ coordinates.to_user.T, shape[2]
    own = np.bincount(y, weights)[y, None]
    targets = (np.eye(n_classes)[y] * own + 1) / (own + n_classes)
    slopes = beta[:, 1:] - (beta[:, 1:].mean(axis=0) if n_classes > 2 else 0)
    expected = -weights @ (targets * log_softmax(beta[:, 0] + X @ beta[:, 1:].T, axis=1)).sum(axis=1)
    assert likelihood.loss_and_gradient(coef)[0] == pytest.approx(
        expected + 0.2 * (slopes**2).sum(), rel=1e-13
    )


@pytest.mark.parametrize("shape", [(9, 1, 2), (37, 4, 3), (300, 6, 5)])
def test_derivatives_match_finite_differences(shape):
    likelihood = likelihood_of(*shape, Prior(l2=0.4), weighted=True)[3]
    coef = np.random.default_rng(2).normal(size=likelihood.size) / 2
    gradient = approx_fprime(coef, lambda point: likelihood.loss_and_gradient(point)[0], 1e-7)
    assert_allclose(likelihood.loss_and_gradient(coef)[1], gradient, atol=1e-4)
    hessian = approx_fprime(coef, lambda point: likelihood.loss_and_gradient(point)[1], 1e-7)
    assert_allclose(likelihood.hessian(coef), hessian, atol=1e-4)
