"""Fits of many parameters: truncated Newton steps, the Hessian by BLAS, memory and the limits."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evsolve import EvidentialLogisticRegression, GaussianFuzzyVector, LimitError
from evsolve.inference import fitting, tuning
from evsolve.inference.evidence import read_evidence
from evsolve.inference.fitted_model import FittedModel
from evsolve.model import inversion, limits
from evsolve.model.families import softmax_expansion, softmax_wide
from evsolve.model.likelihood import build_likelihood
from evsolve.model.objective import Objective
from evsolve.solvers.registry import SolverChoice

pytestmark = pytest.mark.slow


def drawn(n_rows, n_features, n_classes, signal=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    logits = X @ rng.normal(size=(n_features, n_classes)) * signal / n_features**0.5
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {}),
        (4, {"l2": 0.5}),
        (3, {"l1": 0.1}),
        (3, {"prior": GaussianFuzzyVector(np.ones(12), np.eye(12))}),
    ],
)
def test_the_hessian_by_blas_is_the_kernels(n_classes, options, monkeypatch):
    monkeypatch.setattr(softmax_wide, "_ENTRIES_AT_ONCE", 1)
    X, y = drawn(6000, 5, n_classes)
    evidence = read_evidence(X, y, np.linspace(0.1, 3, len(y)), **options)
    likelihood, _ = build_likelihood(evidence.training, evidence.prior)
    coef = np.linspace(-1, 1, likelihood.size)
    by_blas = likelihood.family.wide_hessian(likelihood, coef, None)
    assert_allclose(by_blas, Objective.hessian(likelihood, coef), atol=1e-9)


def test_leverage_by_class_is_leverage_at_once(monkeypatch):
    at_once, _ = FittedModel.train(*drawn(500, 5, 4)).fit.influence
    monkeypatch.setattr(softmax_expansion, "_WIDE", 0)
    by_class, _ = FittedModel.train(*drawn(500, 5, 4)).fit.influence
    assert_allclose(by_class, at_once, atol=1e-13)


def test_sweeps_invert_just_the_positive_definite(monkeypatch):
    monkeypatch.setattr(inversion, "_LARGEST_AT_ONCE", 0)
    monkeypatch.setattr(inversion, "_PANEL", 70)
    X, _ = drawn(400, 300, 2)
    matrix = X.T @ X
    assert_allclose(inversion.invert(matrix.copy()), np.linalg.inv(matrix), atol=1e-13)
    matrix[-1, -1] = 0.0
    assert inversion.invert(matrix).size == 0


@pytest.mark.parametrize(
    ("n_classes", "signal", "far", "weight", "options"),
    [
        (2, 1.0, 1.0, 1.0, {}),
        (2, 1.0, 1.0, 1.0, {"model": "probit", "l2": 1.0}),
        (5, 1.0, 1.0, 1e-4, {"l2": 1e-4}),
        (5, 1.0, 1.0, 1e6, {"l2": 1.0}),
        (5, 100.0, 1.0, 1.0, {"l2": 1e-5}),
        (5, 100.0, 1.0, 1.0, {"soft_targets": True}),
        (3, 1000.0, 1.0, 1.0, {}),
        (3, 1.0, 1e8, 1.0, {"l2": 1.0}),
        (3, 1.0, 1.0, 1.0, {"l2": 1.0, "classes": range(4)}),
    ],
)
def test_truncated_steps_find_the_fit_of_full_ones(n_classes, signal, far, weight, options, monkeypatch):
    X, y = drawn(200, 20, n_classes, signal)
    X[0, 0] *= far
    weights = np.full(len(y), weight)
    full = FittedModel.train(X, y, weights, **options)
    monkeypatch.setattr(fitting, "_WIDE", 0)
    truncated = FittedModel.train(X, y, weights, **options)

    assert truncated.separation == full.separation
    assert truncated.max_log_likelihood == pytest.approx(full.max_log_likelihood, abs=1e-10, rel=1e-13)
    assert_allclose(truncated.probabilities(X), full.probabilities(X), atol=1e-7)
    if full.fit.regular:
        scale = np.abs(full.fit.covariance).max()
        assert_allclose(truncated.fit.covariance, full.fit.covariance, atol=1e-6 * scale)


@pytest.mark.parametrize(("n_features", "kernel"), [(2, None), (60, None), (2, "rbf")])
def test_a_fit_and_the_choice_of_its_penalty_report_progress(n_features, kernel):
    given, chosen = [], []
    for l2, steps in (1.0, given), ("auto", chosen):
        model = EvidentialLogisticRegression(l2=l2, kernel=kernel)
        model.fit(*drawn(40, n_features, 2), progress=steps.append)
    assert set(given) == set(chosen) == {1}
    assert len(chosen) > len(given)


def test_truncated_steps_choose_the_penalty_of_full_ones(monkeypatch):
    X, y = drawn(200, 20, 4, signal=3.0)
    by_full_steps = FittedModel.train(X, y, l2="auto").evidence.prior.l2
    monkeypatch.setattr(tuning, "_LARGE", 0)
    monkeypatch.setattr(tuning, "find_minimum", None)
    assert FittedModel.train(X, y, l2="auto").evidence.prior.l2 == by_full_steps


def test_a_wide_fit_holds_one_matrix_and_reports_progress():
    evidence = read_evidence(*drawn(150, 60, 24), l2=1.0)
    solver = SolverChoice.of("auto", "exact", True)
    fitting.fit_evidence(read_evidence(*drawn(150, 60, 6), l2=1.0), solver)  # loads the kernels
    steps = []
    tracemalloc.start()
    fit = fitting.fit_evidence(evidence, solver, steps.append)
    assert fit.regular
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * fit.covariance.nbytes
    assert len(steps) > 10
    assert set(steps) == {1}


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((1100, 1000, 18), {"l2": 1.0}, "any model is 16,000"),
        ((5001, 5000, 4), {"l2": 1.0}, "need about 5.00 GB"),
        ((20, 9000, 2), {"l2": 1.0, "l1": 1.0}, "9,000 columns"),
        ((1100, 1000, 9), {"l1": 1.0}, "l1 penalty is 8,000"),
        ((200, 100, 60), {}, "separated or nearly so is 5,000"),
        ((200, 100, 59), {"l2": 1.0, "classes": range(60)}, "classes that have no rows"),
        ((200, 100, 60), {"l2": 1.0, "solver": "clarabel"}, "outside solver is 5,000"),
    ],
)
def test_what_would_need_more_memory_is_refused(shape, options, cause):
    n_rows, n_features, n_classes = shape
    X, _ = drawn(n_rows, n_features, 2)
    with pytest.raises(LimitError, match=cause):
        FittedModel.train(X, np.arange(n_rows) % n_classes, **options)


def test_steps_that_rounding_keeps_from_settling_end_without_full_newton_steps(monkeypatch):
    X, y = drawn(90, 80, 5)
    with monkeypatch.context() as patched:
        patched.setattr(fitting, "_WIDE", np.inf)
        plain = FittedModel.train(X, y, l2=1e-7).fit
    monkeypatch.setattr(fitting, "_maximise", None)
    fit = FittedModel.train(X, y, l2=1e-7).fit
    assert fit.loss == pytest.approx(plain.loss, abs=1e-12)
    assert_allclose(
        fit.likelihood.row_logits(fit.coef[None]), plain.likelihood.row_logits(plain.coef[None]), atol=1e-5
    )


def test_a_fit_too_large_for_full_newton_steps_predicts_but_gives_no_certificate(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FOR_NEWTON", 300)
    X, y = drawn(400, 160, 3)
    model = FittedModel.train(X, y, l2=10.0)
    assert model.beliefs(X[:1]).mass.sum() == pytest.approx(1.0)
    with pytest.raises(LimitError, match="full Hessian"):
        model.certify(X[0], [[0.2, 0.3, 0.5]])
