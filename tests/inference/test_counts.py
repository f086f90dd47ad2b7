import json
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import binomtest

from benchmarks.counts import exact_coverage, plain_masses
from evsolve.errors import InputError, LimitError
from evsolve.inference.counts import count_intervals, from_counts, likelihood
from evsolve.inference.predictive import estimates

pytestmark = pytest.mark.quick

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "counts.json").read_text())
INTERVAL_METHODS = ["goodman", "clopper-pearson"]
small_counts = st.lists(st.integers(0, 60), min_size=2, max_size=6).filter(any)


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: str(case["counts"]))
def test_reference(case):
    belief = from_counts(case["counts"], ordered=case["ordered"], method="goodman")
    assert_allclose(
        count_intervals(case["counts"], method="goodman"), [case["lower"], case["upper"]], atol=1e-8
    )
    assert_allclose(belief.mass, case["mass"], atol=1e-6)
    assert belief.belief_table().sum() == pytest.approx(case["J"], abs=1e-6)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@given(small_counts, st.sampled_from(INTERVAL_METHODS))
def test_the_reduced_programs_equal_the_plain_ones(counts, method):
    assert_allclose(from_counts(counts, method=method).mass, plain_masses(counts, method), atol=1e-5)


@pytest.mark.parametrize("method", [*INTERVAL_METHODS, "likelihood", "idm"])
def test_permuting_counts_permutes_masses(method):
    counts, order = np.array([12, 0, 7, 30, 7]), [4, 3, 0, 2, 1]
    permuted = from_counts(counts[order], method=method, classes=order)
    assert_allclose(permuted.to_array(range(5)), from_counts(counts, method=method).mass, atol=1e-12)


@pytest.mark.parametrize(
    "counts",
    [
        [3, 9, 14, 20, 27, 35, 44, 54, 65, 77, 90, 300],
        [1047085, 909433, 1166740, 1179985],
        [127008499677921, 132234322577285, 154254920393981, 120027410637421, 133874870579083],
        [0, 0, 0, 0, 1],
    ],
)
@pytest.mark.slow
def test_hard_counts_stay_under_the_lower_probability(counts):
    belief, lower = from_counts(counts), count_intervals(counts).lower_probability()
    assert (belief.belief_table() <= lower + 1e-9).all()
    assert belief.belief_table().sum() >= from_counts(counts, ordered=True).belief_table().sum() - 1e-9


@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_100_ordered_classes_reach_the_lower_probability_on_runs(method):
    counts = np.random.default_rng(0).integers(0, 500, 100)
    belief = pickle.loads(pickle.dumps(from_counts(counts, ordered=True, method=method)))
    lower, upper = count_intervals(counts, method=method)
    for first, last in [(0, 0), (0, 80), (10, 95), (40, 45), (30, 99), (0, 99)]:
        run = (first <= np.arange(100)) & (np.arange(100) <= last)
        expected = max(lower[run].sum(), 1 - upper[~run].sum())
        assert belief.between(first, last)[0] == pytest.approx(expected, abs=1e-12)
    assert belief.at_least(30)[1] == pytest.approx(1 - belief.at_most(29)[0])
    assert belief.to_frame().to_numpy().sum() == pytest.approx(1)
    distance = np.abs(np.subtract.outer(np.arange(100), np.arange(100)))
    assert 35 < belief.decide("pessimistic", loss=distance).position < 65


def test_rain():
    assert from_counts([48, 17, 19, 11, 6, 9], ordered=True).at_least(4) == pytest.approx(
        (0.055, 0.3205), abs=5e-5
    )


def test_labels():
    assert from_counts(Counter("abbccc")).classes.tolist() == ["a", "b", "c"]
    assert_array_equal(
        from_counts({"b": 2, "a": 1}, classes=["a", "b", "c"]).mass, from_counts([1, 2, 0]).mass
    )
    scores = pd.Series([3, 3, 3, 1, 2, 2, 3])
    assert_array_equal(
        from_counts(scores.value_counts(), ordered=True).mass, from_counts([1, 2, 4], ordered=True).mass
    )
    grades = pd.Series(pd.Categorical(["high", "high", "low"], ["low", "mid", "high"], ordered=True))
    assert from_counts(grades.value_counts(), ordered=True).classes.tolist() == ["low", "mid", "high"]


def test_clopper_pearson_equals_scipy():
    expected = [binomtest(count, 10).proportion_ci(1 - 0.05 / 3) for count in (7, 0, 3)]
    assert_allclose(np.transpose(count_intervals([7, 0, 3], method="clopper-pearson")), expected, atol=1e-10)


def test_dempster_and_the_imprecise_dirichlet_model():
    assert_allclose(from_counts([7, 3], method="dempster").mass, np.array([0, 7, 3, 1]) / 11)
    assert_allclose(from_counts([5, 0, 3], method="idm").mass, [0, 0.5, 0, 0, 0.3, 0, 0, 0.2])


def test_likelihood_with_two_classes():
    assert_allclose(
        from_counts([7, 3], method="likelihood").mass, [0, 0.505948, 0.153349, 0.340703], atol=1e-6
    )
    assert_allclose(from_counts([0, 9], method="likelihood").mass, [0, 0, 0.9, 0.1], atol=1e-14)


def test_pooling_solves_the_constrained_likelihood():
    counts, u = np.array([6.0, 1, 0, 3, 2]), np.random.default_rng(0).dirichlet(np.ones(5), 6)
    best = sum(n * np.log(n / 12) for n in counts if n)
    for (draw, k), value in np.ndenumerate(likelihood.class_possibility(counts, u)):
        # With logits measured from class k's, the constraints are upper bounds.
        bounds = [(0, 0) if other == k else (-40, np.log(u[draw, other] / u[draw, k])) for other in range(5)]
        fit = minimize(
            lambda z: 12 * np.log(np.exp(z).sum()) - counts @ z, np.zeros(5), bounds=bounds, tol=1e-14
        )
        assert value == pytest.approx(np.exp(-fit.fun - best), abs=1e-6)


def test_likelihood_of_one_seen_class_has_a_known_value():
    # An unseen class k is as possible as (u_0 / (u_0 + u_k))**n, and that ratio is uniform.
    for n_classes in (3, 20):
        belief = from_counts([4] + [0] * (n_classes - 1), method="likelihood")
        errors = belief.summary_stderr.plausibility
        assert 0 < errors.max() <= 1e-3
        assert (np.abs(belief.plausibility() - ([1] + [0.2] * (n_classes - 1))) <= 4 * errors + 1e-12).all()


def test_the_likelihood_summary_equals_that_of_the_full_masses(monkeypatch):
    full = from_counts([5, 3, 5, 4, 9], method="likelihood", tol=0.5)
    monkeypatch.setattr(estimates, "MAX_FULL_CLASSES", 2)
    short = from_counts([5, 3, 5, 4, 9], method="likelihood", tol=0.5)
    assert_allclose(np.hstack(short.summary), np.hstack(full.summary), atol=1e-12)


@pytest.mark.parametrize(
    ("method", "truth", "n"),
    [
        ("goodman", [0.3, 0.7], 30),
        ("goodman", [0.5, 0.3, 0.2], 100),
        ("clopper-pearson", [0.9, 0.06, 0.02, 0.02], 8),
    ],
)
def test_belief_stays_below_the_truth_in_95_percent_of_samples(method, truth, n):
    probability = [sum(p for k, p in enumerate(truth) if a >> k & 1) for a in range(2 ** len(truth))]
    samples, times = np.unique(
        np.random.default_rng(0).multinomial(n, truth, 2000), axis=0, return_counts=True
    )
    covered = [
        (from_counts(counts, method=method).belief_table() - probability).max() < 1e-9 for counts in samples
    ]
    assert times @ covered / 2000 >= 0.95


def test_goodman_alone_falls_short_on_a_small_skewed_sample():
    assert exact_coverage((0.02, 0.98), 5, "goodman") == pytest.approx(0.98**5)
    assert exact_coverage((0.02, 0.98), 5, "clopper-pearson") >= 0.95


@pytest.mark.parametrize(
    ("counts", "options", "cause"),
    [
        ([3, -1], {}, "negative"),
        ([0.5, 2], {}, "whole numbers"),
        ([0, 0], {}, "all zero"),
        ([3, np.nan], {}, "finite"),
        (["a", "b"], {}, "numeric"),
        ([3], {}, "two classes"),
        ([[1, 2], [3, 4]], {}, "one number for each class"),
        ([1, 2], {"alpha": 1}, "alpha"),
        ([1, 2], {"method": "wald"}, "method must be"),
        ([1, 2], {"method": "idm", "strength": 0}, "strength"),
        ([1, 2, 3], {"method": "dempster"}, "two classes"),
        ([1, 2], {"classes": ["a"]}, "2 counts but 1"),
        ({"a": 1, "z": 2}, {"classes": ["a", "b"]}, "'z' is not one of"),
    ],
)
def test_mistakes_are_named(counts, options, cause):
    with pytest.raises(InputError, match=cause):
        from_counts(counts, **options)


def test_limits_point_to_a_way_forward():
    with pytest.raises(LimitError, match=r"ordered.*likelihood"):
        from_counts([1] * 13)
    with pytest.raises(LimitError, match="limited to 100"):
        from_counts([1] * 101, ordered=True)


@pytest.mark.parametrize(("level", "alpha"), [(0.95, None), (0.9, 0.1), (np.float64(0.999), 0.001)])
def test_a_level_is_one_minus_alpha(level, alpha):
    counts = [12, 7, 30]
    assert np.array_equal(from_counts(counts, level=level).mass, from_counts(counts, alpha).mass)
    assert np.array_equal(count_intervals(counts, level=level), count_intervals(counts, alpha))


@pytest.mark.parametrize("function", [from_counts, count_intervals])
def test_a_level_is_refused_beside_alpha_or_out_of_range(function):
    with pytest.raises(InputError, match="Give level= or alpha=, not both"):
        function([3, 4], 0.05, level=0.95)
    for level in 0, 1, 95, -0.5, np.nan, np.inf, True, "0.95":
        with pytest.raises(InputError, match="level must lie between 0 and 1"):
            function([3, 4], level=level)
