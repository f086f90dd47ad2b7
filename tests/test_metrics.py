from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from evsolve import InputError, MassFunctions, metrics

pytestmark = pytest.mark.quick


def test_the_curve_by_hand():
    rates, errors = metrics.error_reject_curve(list("aabb"), list("abba"), [0.9, 0.8, 0.7, 0.6])
    assert_allclose(errors[np.isin(rates, [0, 0.25, 0.5, 0.75, 1])], [1 / 2, 1 / 3, 1 / 2, 0, 0])
    assert metrics.error_reject_area([0, 1], [0, 0], [1, 1]) == pytest.approx(0.5)
    weighted = metrics.error_reject_area([0, 1, 1], [1, 1, 0], [3, 2, 1], [1, 2, 0])
    assert weighted == pytest.approx(metrics.error_reject_area([0, 1, 1], [1, 1, 1], [3, 2, 2]))


def test_set_scores_by_hand():
    sets, truth = [["a"], ["a", "b"], ["b", "c"], []], ["a", "b", "a", "c"]
    assert_allclose(metrics.set_scores(truth, sets), [0.5, 1.25, 1.65 / 4, 1.8 / 4])
    flags = pd.DataFrame([{label: label in each for label in "cab"} for each in sets])
    assert metrics.set_scores(truth, flags) == metrics.set_scores(truth, sets)
    with pytest.raises(InputError, match="text or numbers"):
        metrics.set_coverage([1, 2, 1, 3], sets)


def test_partial_classification_by_hand():
    """A right pair is worth 0.8, so it beats its better class if that has under 0.8 of their sum."""
    masses = MassFunctions(
        list("abc"), [[0, p, q, 0, 1 - p - q, 0, 0, 0] for p, q in [(0.85, 0.15), (0.75, 0.25), (0.34, 0.33)]]
    )
    assert masses.partial_classification(0.8).labels == [["a"], ["a", "b"], ["a", "b", "c"]]
    assert masses.partial_classification(0.5).labels == [["a"]] * 3


@pytest.mark.parametrize(
    ("rule", "of_focal_set"), [("pignistic", np.mean), ("pessimistic", np.min), ("optimistic", np.max)]
)
def test_partial_classification_has_the_best_expected_utility(rule, of_focal_set):
    worth = {1: 1.0, 2: 0.8, 3: 0.6819}  # Ma and Denœux (2021), at an imprecision of 0.8
    sets = [set(each) for size in worth for each in combinations(range(3), size)]
    mass = np.zeros((40, 8))
    mass[:, [sum(1 << k for k in each) for each in sets]] = drawn = np.random.default_rng(0).dirichlet(
        [2, 0.5, 0.5, 0.1, 0.1, 0.1, 0.1], 40
    )
    utility = [
        [of_focal_set([worth[len(act)] * (k in act) for k in focal]) for act in sets] for focal in sets
    ]
    expected = [sorted(sets[at]) for at in (drawn @ utility).argmax(axis=1)]
    for loss in None, 1 - np.eye(3):
        assert MassFunctions(range(3), mass).partial_classification(0.8, rule, loss).labels == expected
