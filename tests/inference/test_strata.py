"""Belief <= plug-in <= plausibility, rare classes, and the plain estimator."""

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multinomial

from evsolve import from_counts
from evsolve.belief.subsets import members
from evsolve.inference.counts import count_intervals
from evsolve.inference.predictive.draws import independent_draws
from tests.samples import fit, sample

pytestmark = pytest.mark.slow


def assert_brackets(belief, probabilities):
    assert (belief.belief() <= probabilities).all() and (probabilities <= belief.plausibility()).all()
    of_sets = probabilities @ members(probabilities.shape[-1]).T
    assert (belief.belief_table()[..., :-1] <= of_sets[..., :-1]).all()
    assert (of_sets <= belief.plausibility_table() + 1e-15).all()


@given(st.integers(0, 1000), st.integers(2, 5), st.sampled_from([25, 400]), st.sampled_from([0.5, 3.0]))
def test_the_plug_in_lies_between_belief_and_plausibility(seed, classes, rows, signal):
    X, y = sample(seed, rows, classes=classes, signal=signal)
    belief = fit(X, y, tol=0.01).predict_belief(np.vstack([X[:2], 3 * X[:1]]))
    unique = belief[belief.plug_in_unique]
    assert_brackets(unique, unique.plug_in)


@pytest.mark.parametrize("mode", ["exact", "normal"])
def test_a_rare_class_is_steady_between_seeds(mode):
    X, y = sample(1, 20_000, classes=2)
    y[np.random.default_rng(0).choice(20_000, 27, replace=False)] = 2
    model = fit(X, y, mode=mode)
    found = [model.set_params(random_state=seed).predict_belief(X[:4]) for seed in range(5)]
    for belief in found:
        assert_brackets(belief, belief.plug_in)
    rare = np.array([belief.plausibility()[:, 2] for belief in found])
    assert (np.ptp(rare, axis=0) <= 0.03 * rare.mean(axis=0)).all()


@pytest.mark.parametrize("counts", [[5, 2e9], [3, 1e6], [27, 12_000, 8_000], [1, 600_000, 400_000]])
def test_a_rare_class_has_the_plausibility_of_its_closed_form(counts):
    """Against the rest, a class is binomial: pooling the others changes its plausibility by very little."""
    expected = from_counts([counts[0], sum(counts[1:])], method="likelihood").plausibility()[0]
    by_model = fit(np.zeros((len(counts), 1)), np.arange(len(counts)), counts).predict_belief([[0]])[0]
    by_counts = from_counts(counts, method="likelihood")
    assert_brackets(by_counts, np.divide(counts, sum(counts)))
    assert_allclose([by_model.plausibility()[0], by_counts.plausibility()[0]], expected, rtol=0.03)


@pytest.mark.parametrize("size", [12, 80])
def test_sparse_counts_keep_their_coverage(size):
    truth = np.array([0.991, *[0.001] * 9])
    samples, times = np.unique(multinomial(size, truth, seed=0).rvs(2000), axis=0, return_counts=True)
    covered = [((each := count_intervals(row)).lower <= truth) & (truth <= each.upper) for row in samples]
    assert np.average(np.all(covered, axis=1), weights=times) >= 0.93


def test_the_result_names_the_method():
    assert from_counts([5, 9, 7]).method == "goodman"
    assert from_counts([4, 9, 7]).method == "clopper-pearson"
    assert_array_equal(from_counts([4, 9]).mass, from_counts([4, 9], method="clopper-pearson").mass)
    assert "clopper-pearson" in repr(from_counts([4, 9, 7]))


@pytest.mark.parametrize(("solver", "classes"), [("newton", 2), ("newton", 3), ("clarabel", 3)])
def test_plain_draws_are_the_mean_of_the_named_solver(solver, classes):
    X, y = sample(2, classes=classes)
    model = fit(X, y, solver=solver, draws=21)
    u = np.exp(np.vstack(list(independent_draws(classes, 0, 21))))
    possibility, belief = fit(X, y).class_possibility(X[0], u), model.predict_belief(X[:1])
    assert_allclose(belief.plausibility()[0], possibility.mean(axis=0), atol=1e-6)
    assert belief.draws.tolist() == [21] and belief.solver_counts == {solver: 21 * (classes - 1)}


def test_under_the_multiprocessing_back_end():
    X, y = sample(0)
    with joblib.parallel_config(backend="multiprocessing"):
        shared = fit(X, y, n_jobs=2).predict_belief(X[:4])
    assert_allclose(shared.mass, fit(X, y).predict_belief(X[:4]).mass, atol=1e-10)
