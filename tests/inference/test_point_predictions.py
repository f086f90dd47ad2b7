"""Plug-in probabilities and decisions where the likelihood leaves them open."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold, cross_val_predict

from evsolve import EvidentialLogisticRegression as Model
from evsolve import EvidentialOrdinalRegression
from evsolve.belief import RULES
from evsolve.inference import plug_in
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.separation import Limits
from tests.samples import fit, sample


@pytest.mark.parametrize("name", ["wine", "iris", "breast_cancer", "digits"])
@pytest.mark.slow
def test_held_out_rows_of_separated_data(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X = PCA(16, random_state=0).fit_transform(X) if name == "digits" else X
    folds = KFold(5, shuffle=True, random_state=0)
    predicted = cross_val_predict(Model(), X, y, cv=folds)
    assert (predicted == y).mean() >= 0.93
    names = np.array(list("zyxwvutsrq"))
    assert_array_equal(cross_val_predict(Model(), X, names[y], cv=folds), names[predicted])


def test_open_rows_get_the_soft_target_fit_and_no_monte_carlo(monkeypatch):
    X, y = datasets.load_wine(return_X_y=True)
    model, soft = fit(X[::2], y[::2]), fit(X[::2], y[::2], soft_targets=True)
    belief = model.predict_belief(X[1:20:2])
    left_open = ~belief.plug_in_unique
    assert left_open.any()
    monkeypatch.setattr(Predictor, "chain", None)
    assert_allclose(model.predict_proba(X[1:20:2])[left_open], soft.predict_proba(X[1:20:2])[left_open])
    assert_array_equal(model.predict_proba(X[1:20:2]), belief.plug_in)
    assert f"separated, which leaves {left_open.sum()} of 10 rows undecided" in repr(belief)
    assert "Soft targets or an l2 penalty" in repr(belief)


def test_wide_data_get_the_least_norm_in_standardised_columns():
    X, y = sample(0, rows=22, features=30, classes=2)
    X *= np.geomspace(1e-3, 1e3, 30)
    standard = (X - X[:12].mean(axis=0)) / X[:12].std(axis=0)
    count = np.bincount(y[:12])[y[:12]]
    logits = np.log(count + 1) * (2 * y[:12] - 1)  # the soft targets are met exactly
    slopes = np.linalg.pinv(standard[:12]) @ (logits - logits.mean())
    expected = 1 / (1 + np.exp(-logits.mean() - standard[12:] @ slopes))
    assert_allclose(fit(X[:12], y[:12]).predict_proba(X[12:])[:, 1], expected, atol=1e-7)


@pytest.mark.parametrize("rule", RULES)
def test_a_tie_goes_to_the_greater_plug_in_probability(rule):
    belief = fit(np.c_[1:7], list("aaabbb")).predict_belief([[3.2], [3.8]])
    assert belief.ignorance.tolist() == [1, 1]
    assert belief.decide(rule).best.tolist() == ["a", "b"]


def test_the_summary_tells_of_separation():
    text = " ".join(repr(fit(np.c_[1:7], list("aaabbb")).summary()).split())
    assert "separated" in text and "6 of the 6 training rows" in text and "l2 penalty" in text


@pytest.mark.parametrize("kind", ["complete", "partial", "ordinal", "empty class"])
def test_escapes_and_training_rows_agree_with_the_exact_test_of_uniqueness(kind, monkeypatch):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(160, 5))
    y = np.digitize(X[:, 0] + X[:, 1], [-1, 1])
    if kind == "partial":  # only the first class is apart
        y = np.where(y > 0, generator.integers(1, 3, size=160), 0)
    estimator = EvidentialOrdinalRegression() if kind == "ordinal" else Model()
    if kind == "empty class":
        estimator = Model(classes=range(4))
    model = estimator.fit(X[:40], y[:40]).model_
    exact = model.predictor.plug_in.limit(X).unique
    assert exact[:40].all() and not exact.all()

    monkeypatch.setattr(plug_in, "FEWEST_FREE", 0)
    with patch.object(Limits, "settled", autospec=True, side_effect=Limits.settled) as settled:
        assert_array_equal(model.predictor.plug_in.limit(X).unique, exact)
    n_tested = sum(len(call.args[1]) for call in settled.call_args_list)
    assert n_tested <= exact[40:].sum() + (~exact).sum() / 2
