"""The reductions for a category of many levels, against the plain computation on the whole model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.predictive.reductions import own_group, subspace
from evsolve.inference.profiles.cut import Cut
from tests import plain
from tests.samples import simplex

pytestmark = pytest.mark.slow


N_LEVELS = 24


@pytest.fixture(autouse=True)
def on_smaller_tables(monkeypatch):
    monkeypatch.setattr(own_group, "_FEWEST_COLUMNS", 0)
    monkeypatch.setattr(subspace, "_FEWEST_COLUMNS", 0)
    monkeypatch.setattr(subspace, "_LEAST_WORK", 0)
    monkeypatch.setattr(subspace, "_MOST_KEPT", 0.9)


def with_levels(n_classes, n_numbers, seed=0, **options):
    """A model, and rows at levels that have one class, two classes and all of them."""
    rng = np.random.default_rng(seed)
    level = np.arange(8 * N_LEVELS) % N_LEVELS
    numbers = rng.normal(size=(len(level), n_numbers))
    logits = numbers @ rng.normal(0, 0.5, (n_numbers, n_classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    y[level == 0] = 0
    y[level == 1] = np.arange(8) % 2
    y[level == 2] = np.arange(8) % n_classes
    y[level == 3] = n_classes - 1
    table = pd.DataFrame(numbers).add_prefix("x").assign(level=pd.Categorical(level))
    model = FittedModel.train(table, y, rng.integers(1, 3, len(y)), **options)
    return model, table.iloc[:3]


def shares_of(model, rows):
    return list(model.predictor.shared_out(model.encode(rows), np.ones(len(rows), bool)))


@pytest.mark.parametrize("soft_targets", [False, True])
@pytest.mark.parametrize(("name", "n_classes"), [("logit", 2), ("probit", 2), ("logit", 3)])
def test_a_level_of_a_lone_category_needs_only_its_own_counts(name, n_classes, soft_targets):
    model, rows = with_levels(n_classes, 0, model=name, soft_targets=soft_targets)
    u = simplex(0, 6, n_classes)
    for share in shares_of(model, rows):
        assert share.solver.fit.likelihood.rank == 1
        found = share.solver.possibility(share.features[:1], np.log(u))
        assert_allclose(found, plain.possibilities(model, rows.iloc[share.rows[:1]], u), atol=2e-7, rtol=0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_intervals_at_a_level_are_those_of_the_whole_model(n_classes, monkeypatch):
    model, rows = with_levels(n_classes, 0)
    reduced = model.intervals(rows, Cut.of(0.9))
    monkeypatch.setattr(own_group, "_FEWEST_COLUMNS", np.inf)
    assert_allclose(reduced, model.adjusted(random_state=1).intervals(rows, Cut.of(0.9)), atol=1e-5)


@pytest.mark.parametrize(
    ("n_classes", "n_numbers", "options"), [(2, 1, {}), (2, 0, {"l2": 1.0}), (3, 0, {"model": "ordinal"})]
)
def test_levels_that_share_a_coefficient_or_a_penalty_are_not_taken_alone(n_classes, n_numbers, options):
    model, rows = with_levels(n_classes, n_numbers, **options)
    assert all(share.solver.fit.likelihood.n_rows == 8 * N_LEVELS for share in shares_of(model, rows))


@pytest.mark.parametrize(("name", "n_classes"), [("logit", 2), ("probit", 2), ("logit", 3)])
def test_beside_numbers_a_subspace_falls_short_by_no_more_than_its_error(name, n_classes, monkeypatch):
    model, rows = with_levels(n_classes, 2, model=name)
    u = simplex(0, 8, n_classes)
    shares = shares_of(model, rows)
    assert len(shares) == len(rows)
    for share in shares:
        assert share.solver.fit.likelihood.rank < model.fit.likelihood.rank
        whole = plain.possibilities(model, rows.iloc[share.rows], u)
        shortfall = whole - share.solver.possibility(share.features, np.log(u))
        assert shortfall.min() > -2e-7
        assert shortfall.max(axis=1).mean() < 3 * share.error + 2e-7

    reduced = model.beliefs(rows)
    monkeypatch.setattr(subspace, "_FEWEST_COLUMNS", np.inf)
    whole = model.adjusted(random_state=1).beliefs(rows)
    n_errors = 1 if n_classes == 2 else 4
    assert (np.abs(reduced.mass - whole.mass) <= n_errors * (reduced.stderr + whole.stderr) + 1e-12).all()
