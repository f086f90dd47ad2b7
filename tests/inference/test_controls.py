"""What spares exact solves must not change the answers: series, planes, and the overlap of separated data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evsolve import EvidentialLogisticRegression, EvidentialOrdinalRegression, EvidentialProbitRegression
from evsolve.inference.predictive.control import Control
from evsolve.model.families.softmax import Softmax
from tests.samples import fit, sample, simplex


def long_table(seed, rows, classes):
    """Skewed features and unequal weights, where the higher derivatives are large."""
    X, y = sample(seed, rows, 3, classes, signal=0.7)
    return np.exp(X / 3), y, 1.0 + np.arange(rows) % 2


@pytest.mark.parametrize("options", [{}, {"l2": 300.0, "soft_targets": True}], ids=["plain", "penalised"])
@pytest.mark.parametrize("rows", [2500, 20_000])
def test_two_classes_stay_within_the_reported_error(rows, options, monkeypatch):
    X, y, weights = long_table(0, rows, 2)
    model, at = fit(X, y, weights, **options), np.vstack([X[:30], 3 * X[:10]])
    quick, intervals = model.predict_belief(at), model.probability_interval(at)
    monkeypatch.setattr(Softmax, "expansion", lambda *_: None)
    model = fit(X, y, weights, **options)
    solved = model.predict_belief(at)
    assert quick.solver_counts.get("newton", 0) < solved.solver_counts["newton"] / 2
    assert (np.abs(quick.mass - solved.mass) <= quick.stderr + 1e-8).all() and quick.stderr.max() < 2e-6
    assert_allclose(intervals, model.probability_interval(at), atol=2e-6, rtol=0)


@pytest.mark.parametrize("classes", [3, 5])
def test_the_cubic_loss_keeps_its_bound(classes):
    X, y, weights = long_table(1, 20_000, classes)
    model = fit(X, y, weights)
    fitted, theta = model.model_.fit, model.predict_proba(X[:1])
    u = theta * np.exp(0.05 * np.random.default_rng(0).normal(size=(200, classes)))
    exact = model.class_possibility(X[0], u / u.sum(axis=1, keepdims=True))
    cubic, summed = (
        Control(fitted, fitted.queries(X[:1]), expansion)(np.zeros(1, int), np.log(u)[None])[0]
        for expansion in (fitted.expansion, None)
    )
    bound = fitted.expansion.remainder * 4 * np.log(exact.clip(1e-9)) ** 2 * exact
    assert (np.abs(cubic - exact) <= bound + 1e-5).all() and bound.max() < 0.01
    assert_allclose(cubic, summed, atol=0.02)


def test_a_long_table_needs_no_solve_and_agrees_with_one(monkeypatch):
    X, y, weights = long_table(2, 60_000, 3)
    quick = fit(X, y, weights, tol=2e-4).predict_belief(X[:3])
    monkeypatch.setattr(Softmax, "expansion", lambda *_: None)
    solved = fit(X, y, weights, tol=2e-4, random_state=1).predict_belief(X[:3])
    assert not quick.solver_counts and solved.solver_counts and quick.stderr.max() <= 2e-4
    assert (np.abs(quick.mass - solved.mass) <= 4 * np.hypot(quick.stderr, solved.stderr)).all()


def test_an_outlier_that_carries_a_direction_rules_out_the_series():
    X, y = sample(0, 20_000, 2, 2)
    X[:, 1] = np.arange(20_000) < 10
    assert fit(X, y).model_.fit.expansion is None


@pytest.mark.parametrize(
    ("rows", "options"), [(12, {}), (30, {"l1": 0.5}), (400, {"l1": 8.0})], ids=["separated", "l1", "longer"]
)
def test_irregular_fits_leave_the_mean_and_its_standard_error_honest(rows, options):
    X, y = sample(3, rows, 3, 4, signal=2.0)
    model = fit(X, y, tol=3e-3, **options)
    plain = model.class_possibility(X[5] / 2, simplex(0, 20_000, 4))
    runs = [model.set_params(random_state=seed).predict_belief(X[5:6] / 2) for seed in range(16)]
    values, errors = np.array(
        [[run.plausibility()[0], run.summary_stderr.plausibility[0]] for run in runs]
    ).swapaxes(0, 1)
    assert model.separated_ == (not options)
    assert (
        np.abs(values.mean(0) - plain.mean(0)) <= 4 * np.hypot(errors.mean(0) / 4, plain.std(0) / 141) + 1e-9
    ).all()
    assert 0.6 < np.linalg.norm(values.std(axis=0, ddof=1)) / np.linalg.norm(errors) * 4 < 1.5


@pytest.mark.parametrize(
    ("estimator", "classes", "tolerance"),
    [
        (EvidentialLogisticRegression, 2, 1e-6),
        (EvidentialProbitRegression, 2, 1e-6),
        (EvidentialOrdinalRegression, 3, 1e-6),
        (EvidentialLogisticRegression, 3, 1.2e-3),
    ],
)
def test_a_level_of_one_class_leaves_the_other_rows_as_if_it_were_absent(estimator, classes, tolerance):
    X, y = sample(4, 90, 2, classes)
    level = np.arange(90) < 6
    y[level], marked = 0, np.column_stack([X, level])
    whole, rest = estimator(tol=2e-4).fit(marked, y), estimator(tol=2e-4).fit(X[6:], y[6:])
    found = whole.predict_belief(marked[4:9])
    assert whole.separated_ and not rest.separated_
    assert set(whole.predict_belief(marked[6:9]).solver_counts) == {"newton"}
    assert_allclose(found.mass[2:], rest.predict_belief(X[6:9]).mass, atol=tolerance, rtol=0)
    assert_allclose(
        whole.probability_interval(marked[6:9]), rest.probability_interval(X[6:9]), atol=1e-5, rtol=0
    )
    assert_allclose(found.plausibility()[:2, 0], 1.0)
    assert (found.mass[:2] == whole.predict_belief(marked[4:6]).mass).all()
