"""A large summary's quasi-Newton steps give what Newton steps give, one profile at a time."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evsolve import EvidentialLogisticRegression, EvidentialOrdinalRegression, EvidentialProbitRegression
from evsolve.inference.profiles import quasi_newton
from evsolve.inference.profiles.held import Held
from tests.samples import ordered_sample, sample

CASES = {
    "two classes": (EvidentialLogisticRegression(), sample(0, 300, 30, 2, signal=0.2)),
    "four classes": (EvidentialLogisticRegression(), sample(1, 300, 9, 4, signal=0.5)),
    "probit": (EvidentialProbitRegression(), sample(2, 300, 30, 2, signal=0.2)),
    "ordinal": (EvidentialOrdinalRegression(), ordered_sample(3, 300, 27, 5)),
    "wide under l2": (EvidentialLogisticRegression(l2=0.3), sample(4, 20, 30, 2)),
    "soft targets": (EvidentialLogisticRegression(soft_targets=True), sample(5, 60, 14, 3, signal=3)),
}


def assert_as_plain(model):
    """Compare every fourth coefficient, and the first group, with profiles that take only Newton steps."""
    summary = model.summary()
    terms = model.model_.terms()
    solver = model.model_.profile_solver()
    solver.takes_quasi_newton_steps = False
    for row in summary.coefficients[::4].to_dict("records"):
        profile = terms.profile(solver, [terms.find((row["class"], row["term"]))])
        assert_allclose([row["lower"], row["upper"]], profile.interval(summary.possibility), atol=1e-8)
        assert_allclose(np.log(row["pl_zero"]), -profile.excess(np.zeros((1, 1))), atol=1e-8)
    if len(summary.groups):
        profile = terms.profile(solver, [(k, 1) for k in terms.others])
        excess = profile.excess(np.zeros((1, len(terms.others))))
        assert_allclose(summary.groups["statistic"][0], 2 * excess, atol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_a_large_summary_needs_few_newton_steps(name):
    estimator, data = CASES[name]
    model = estimator.fit(*data)
    assert_as_plain(model)
    with patch.object(Held, "solve", autospec=True, side_effect=Held.solve) as solve:
        model.summary()
    # Holding a threshold at zero can start with the thresholds out of order, which only Newton steps mend.
    assert solve.call_count <= model.model_.fit.likelihood.layout.n_gaps


def test_weights_and_uneven_units():
    X, y = sample(6, 100, 15, 3, signal=0.3)
    assert_as_plain(EvidentialLogisticRegression().fit(X * np.logspace(-1, 6, 15) + 1e3, y))
    assert_as_plain(EvidentialLogisticRegression().fit(X / 1e2, y, np.full(100, 3)))


def test_newton_steps_finish_what_the_quick_ones_do_not(monkeypatch):
    monkeypatch.setattr(quasi_newton, "_MAX_STEPS", 5)
    estimator, data = CASES["four classes"]
    assert_as_plain(estimator.fit(*data))
