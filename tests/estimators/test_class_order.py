"""One order of classes: arrays are sorted, and a declared order is kept beside them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer

from evsolve import GaussianFuzzyVector, InputError, from_counts
from tests.samples import fit, sample, simplex

LEVELS = ["low", "mid", "high"]
X, CODES = sample(3, rows=60)
WORDS = np.array(LEVELS)[CODES]


@pytest.mark.parametrize("score", ["roc_auc", "neg_log_loss"])
def test_scores_do_not_depend_on_a_declared_order(score):
    x, y = np.c_[1:9], np.array(["well", "sick"])[[0, 0, 1, 0, 1, 0, 1, 1]]
    declared, scorer = fit(x, y, classes=["well", "sick"]), get_scorer(score)
    assert scorer(declared, x, y) == pytest.approx(scorer(fit(x, y), x, y))
    assert_allclose(declared.coef_, fit(x, y).coef_)
    assert declared.summary().baseline == "well"


def test_every_array_follows_the_sorted_classes():
    declared, plain, u = fit(X, WORDS, classes=LEVELS), fit(X, WORDS), simplex(0, 4, 3)
    assert declared.classes_.tolist() == sorted(LEVELS) and declared.class_order_.tolist() == LEVELS
    for ask in (
        lambda model: model.predict_proba(X),
        lambda model: model.coef_,
        lambda model: model.intercept_,
        lambda model: model.class_possibility(X[0], u),
        lambda model: model.certify(X[0], u),
        lambda model: model.probability_possibility(X[0], u),
    ):
        assert_allclose(ask(declared), ask(plain), atol=1e-6)
    belief = declared.predict_belief(X[:3])
    assert_allclose(belief.mass, plain.predict_belief(X[:3]).mass, atol=5e-3)
    assert list(belief.to_frame())[:2] == ["{low}", "{mid}"]


def test_an_ordered_target_keeps_its_order():
    belief = fit(X, pd.Series(pd.Categorical(WORDS, LEVELS, ordered=True))).predict_belief(X[:3])
    assert_allclose(belief.at_least("mid"), [belief.belief(LEVELS[1:]), belief.plausibility(LEVELS[1:])])


def test_a_prior_is_laid_out_in_the_declared_order():
    prior = GaussianFuzzyVector([1, 2, 3, -1, 0, 1], np.eye(6))
    by_word = fit(X, WORDS, classes=LEVELS, prior=prior).predict_proba(X)
    assert_allclose(by_word[:, [1, 2, 0]], fit(X, CODES, prior=prior).predict_proba(X))


def test_text_has_no_order():
    for ask in (
        lambda: fit(X, WORDS).predict_belief(X[:1]).at_least("mid"),
        lambda: fit(X, pd.Categorical(WORDS, LEVELS)).predict_belief(X[:1]).at_most("mid"),
        lambda: from_counts(pd.Series(WORDS).value_counts(), ordered=True),
        lambda: from_counts(pd.Series(WORDS).value_counts()).at_least("mid"),
    ):
        with pytest.raises(InputError, match="classes="):
            ask()


def test_shuffled_rows_with_unshuffled_labels():
    frame, y = pd.DataFrame(X, columns=["x", "z"]), pd.Series(CODES)
    with pytest.raises(InputError, match=r"align them.*pass arrays"):
        fit(frame.sort_values("x"), y)
    with pytest.raises(InputError, match="sample_weight"):
        fit(frame, y, pd.Series(np.arange(60.0))[::-1])
    assert_allclose(fit(frame[10:].reset_index(drop=True), y[10:]).coef_, fit(X[10:], CODES[10:]).coef_)
