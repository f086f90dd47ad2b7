"""A large summary's quasi-Newton steps give what Newton steps give, one profile at a time."""

from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve import EvidentialLogisticRegression, EvidentialOrdinalRegression, EvidentialProbitRegression
from evsolve.inference.profiles import convexity, quasi_newton
from evsolve.inference.profiles.held import Held
from evsolve.inference.profiles.losses import Losses
from tests.samples import ordered_sample, sample


def with_rare_levels(classes):
    """A category of 55 levels, some of which have rows of only one class."""
    X, y = ordered_sample(7, 500, 1, classes)
    levels = np.random.default_rng(7).integers(55, size=500)
    return pd.DataFrame({"x": X[:, 0], "g": pd.Categorical(levels)}), np.where(levels > 51, 0, y)


CASES = {
    "two classes": (EvidentialLogisticRegression(), sample(0, 400, 50, 2, signal=0.15)),
    "four classes": (EvidentialLogisticRegression(), sample(1, 400, 16, 4, signal=0.3)),
    "probit": (EvidentialProbitRegression(), sample(2, 400, 50, 2, signal=0.15)),
    "ordinal": (EvidentialOrdinalRegression(), ordered_sample(3, 500, 47, 5)),
    "wide under l2": (EvidentialLogisticRegression(l2=3.0), sample(4, 30, 60, 2)),
    "three classes under l2": (EvidentialLogisticRegression(l2=1.0), sample(9, 200, 40, 3, signal=0.3)),
    "soft targets": (EvidentialLogisticRegression(soft_targets=True), sample(5, 300, 25, 3, signal=0.3)),
    "separated": (EvidentialLogisticRegression(), with_rare_levels(2)),
    "separated ordinal": (EvidentialOrdinalRegression(), with_rare_levels(3)),
}
QUICK_CASES = ["four classes", "wide under l2", "separated ordinal"]


def assert_as_plain(model):
    """Compare every sixth coefficient, and the first group, with profiles that take only Newton steps."""
    summary = model.summary()
    terms = model.model_.terms()
    solver = model.model_.profile_solver()
    solver.takes_quasi_newton_steps = False
    for row in summary.coefficients[::6].to_dict("records"):
        profile = terms.profile(solver, [terms.find((row["class"], row["term"]))])
        assert_allclose([row["lower"], row["upper"]], profile.interval(summary.possibility), atol=1e-8)
        assert_allclose(np.log(row["pl_zero"]), -profile.excess(np.zeros((1, 1))), atol=1e-8)
    if len(summary.groups):
        pairs = list(product(terms.others, terms.groups[summary.groups["column"][0]]))
        excess = terms.profile(solver, pairs).excess(np.zeros((1, len(pairs))))
        assert_allclose(summary.groups["statistic"][0], 2 * excess, atol=1e-8)


@pytest.mark.parametrize(
    "name", [name if name in QUICK_CASES else pytest.param(name, marks=pytest.mark.slow) for name in CASES]
)
def test_a_large_summary_needs_few_newton_steps(name):
    estimator, data = CASES[name]
    model = estimator.fit(*data)
    assert_as_plain(model)
    with patch.object(Held, "solve", autospec=True, side_effect=Held.solve) as solve:
        model.summary()
    # Newton steps alone would solve about seven problems for each coefficient.
    assert solve.call_count <= model.model_.fit.likelihood.size / 5


@pytest.mark.slow
def test_weights_and_uneven_units():
    X, y = sample(6, 300, 25, 3, signal=0.3)
    assert_as_plain(EvidentialLogisticRegression().fit(X * np.logspace(-1, 6, 25) + 1e3, y))
    assert_as_plain(EvidentialLogisticRegression().fit(X / 1e2, y, np.full(300, 3)))


def test_newton_steps_finish_what_the_quick_ones_do_not(monkeypatch):
    monkeypatch.setattr(quasi_newton, "_MAX_STEPS", 5)
    estimator, data = CASES["four classes"]
    assert_as_plain(estimator.fit(*data))


@pytest.mark.parametrize(("classes", "l2"), [(2, 1.0), (3, 1.0), (3, 1e-3), (2, 100.0)])
def test_the_convexity_bound_never_passes_the_least_loss(classes, l2, monkeypatch):
    monkeypatch.setattr(convexity, "_CAUTION", 1.0)
    X, y = sample(8, 150, 4, classes)
    fit = EvidentialLogisticRegression(l2=l2).fit(X * [1, 10, 0.1, 1] + 3, y).model_.fit
    size = fit.likelihood.size
    moves = np.vstack([np.eye(size), np.random.default_rng(0).normal(size=(50, size))])
    points = fit.coef + np.vstack([1e-3 * moves, 0.1 * moves, 3 * moves])
    loss, gradient = Losses(fit.likelihood).at(points)
    one_by_one = [np.append(*fit.likelihood.loss_and_gradient(point)) for point in points]
    assert_allclose(np.column_stack([loss, gradient]), one_by_one, rtol=1e-11, atol=1e-10)

    fall = convexity.Convexity.of(fit).greatest_fall(loss, gradient)
    assert (loss - fall <= fit.loss).all()
    assert np.isfinite(fall[: len(moves)]).all()
