"""A row's own subspace gives the whole model's masses, within the error that it reports."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.predictive.reductions import subspace
from tests import plain
from tests.samples import ordered_sample, sample, simplex

pytestmark = pytest.mark.slow


def wide(model, n_classes, seed=0, n_rows=300, n_columns=100, **options):
    make = ordered_sample if model.startswith("ordinal") else sample
    X, y = make(seed, n_rows + 3, n_columns, n_classes)
    X /= np.sqrt(1 + np.arange(n_columns))
    weights = 1.0 + np.arange(n_rows) % 3
    return FittedModel.train(X[:n_rows], y[:n_rows], weights, model=model, **options), X[n_rows:]


def shares_of(model, rows):
    return list(model.predictor.shared_out(rows, np.ones(len(rows), bool)))


@pytest.fixture(autouse=True)
def on_smaller_tables(monkeypatch):
    monkeypatch.setattr(subspace, "_LEAST_WORK", 0)


@pytest.mark.parametrize("options", [{"l2": 3.0}, {"l2": 0.05}, {"soft_targets": True}], ids=str)
@pytest.mark.parametrize(("name", "n_classes"), [("logit", 2), ("probit", 2), ("ordinal", 4), ("logit", 4)])
def test_masses_lie_within_the_reported_error_of_the_whole_model(name, n_classes, options, monkeypatch):
    model, rows = wide(name, n_classes, **options)
    shares = shares_of(model, rows)
    assert any(share.solver.fit.likelihood.layout.n_columns < 50 for share in shares)
    reduced = model.beliefs(rows)
    monkeypatch.setattr(subspace, "_FEWEST_COLUMNS", np.inf)
    whole = model.adjusted(random_state=1).beliefs(rows)
    if model.predictor.on_runs:
        assert (np.abs(reduced.mass - whole.mass) <= reduced.stderr).all() and reduced.stderr.max() < 2e-6
    else:
        assert (np.abs(reduced.mass - whole.mass) <= 4 * np.hypot(reduced.stderr, whole.stderr)).all()
        assert reduced.stderr.max() <= 1e-3


def test_possibilities_fall_short_by_no_more_than_the_reported_error():
    model, rows = wide("logit", 3, l2=0.3)
    u = simplex(0, 150, 3)
    for share in shares_of(model, rows):
        whole = model.class_possibility(rows[share.rows], u)
        shortfall = whole - share.solver.possibility(share.features, np.log(u))
        assert shortfall.min() > -2e-7 and 0 < shortfall.max(axis=1).mean() <= share.error


def test_a_row_does_not_depend_on_its_neighbours_or_the_workers():
    model, rows = wide("logit", 3, l2=1.0)
    assert_array_equal(model.adjusted(n_jobs=2).beliefs(rows).mass[1:2], model.beliefs(rows[1:2]).mass)


def test_a_row_that_needs_most_columns_is_left_to_the_whole_model(monkeypatch):
    monkeypatch.setattr(subspace, "_MOST_KEPT", 0.02)
    model, rows = wide("logit", 2, l2=1.0)
    assert [share.solver for share in shares_of(model, rows)] == [model.predictor]


@pytest.mark.parametrize("l2", [1e-2, 1e-4, 1e-7])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_quasi_newton_steps_stay_exact_under_a_weak_ridge(n_classes, l2):
    X, y = sample(0, 72, 60 // (n_classes - 1), n_classes, signal=3.0)
    model = FittedModel.train(X[:70], y[:70], l2=l2)
    assert model.predictor.chain().solvers[0].name == "newton"
    u = simplex(0, 10, n_classes)
    for x in X[69:]:
        assert_allclose(model.class_possibility(x, u), plain.possibilities(model, x, u), atol=1e-7, rtol=0)
