"""The rivals in a study: what they see, and what they compute."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, roots_hermitenorm
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from evsolve import EvidentialCalibrator, InputError, study
from evsolve import EvidentialLogisticRegression as Model
from evsolve.studies.accuracy.rivals import BUILT_IN, Rivals
from evsolve.studies.accuracy.splits import Table
from tests.samples import fit, sample

X, Y = sample(0, 120, classes=2)
SEEN = []


class Spy(StandardScaler):
    def fit(self, X, y=None):
        SEEN.append(set(np.asarray(X)[:, 0]))
        return super().fit(X)


def rivals_at(rows):
    plug_in = fit(X[:80], Y[:80]).model_.predictor.plug_in
    return Rivals(plug_in, rows, Table(X[:80], Y[:80], np.ones(80), np.arange(2)), rows, 0)


def test_nothing_that_is_fitted_sees_a_test_row():
    SEEN.clear()
    own = {
        "svm": make_pipeline(Spy(), SVC()),
        "calibrated": EvidentialCalibrator(make_pipeline(Spy(), SVC()), 2),
    }
    options = {
        "rivals": own,
        "estimator": make_pipeline(Spy(), Model()),
        "training_sizes": 30,
        "repetitions": 2,
    }
    result = study(X[:80], Y[:80], test=(X[80:], Y[80:]), **options)
    assert len(SEEN) > 8 and not set().union(*SEEN) & set(X[80:, 0])
    assert set(result.repetitions["test_size"]) == {40}
    SEEN.clear()
    study(X, Y, **options | {"estimator": Model(), "rivals": {"svm": own["svm"]}})
    assert list(map(len, SEEN)) == [30, 30]


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_rivals_answer_ignores_the_other_test_rows(name):
    alone, among = (
        rivals_at(rows).predict(name, None) for rows in (X[80:83], np.vstack([X[80:83], 50 * X[83:]]))
    )
    assert_allclose(alone.scores, among.scores[:3], atol=1e-12)


def test_laplace_and_the_bootstrap_equal_independent_answers():
    design, new = sm.add_constant(X[:80]), sm.add_constant(X[80:])
    theirs, (nodes, weights) = sm.Logit(Y[:80], design).fit(disp=False), roots_hermitenorm(30)
    spread = np.sqrt(((new @ theirs.cov_params()) * new).sum(axis=1))
    expected = expit((new @ theirs.params)[:, None] + np.outer(spread, nodes)) @ weights / weights.sum()
    assert_allclose(rivals_at(X[80:]).predict("laplace", None).scores[:, 1], expected, atol=2e-3)
    resamples = np.random.default_rng(0).integers(80, size=(200, 80))
    fits = [sm.Logit(Y[rows], design[rows]).fit(disp=False).predict(new) for rows in resamples]
    error = rivals_at(X[80:]).predict("bootstrap", None).scores[:, 1] - np.mean(fits, axis=0)
    assert (np.abs(error) < 4 * np.std(fits, axis=0) / 10).all()


def test_conformal_sets_keep_their_level():
    features, labels = sample(1, 400, classes=3)
    result = study(
        features, labels, training_sizes=60, repetitions=30, rivals="conformal", mode="normal", tol=0.05
    )
    assert 0.87 < result.set_samples(60, "conformal", "rival").coverage.mean() < 0.94


def test_a_users_classifier_is_scored_like_the_others():
    result = study(X, Y, training_sizes=40, repetitions=3, rivals=[DummyClassifier(strategy="uniform")])
    assert_allclose(result.area_samples(40, "DummyClassifier", "rival"), 0.5)
    assert "beats DummyClassifier" in result.conclusion(40)
    with pytest.raises(InputError, match="no rival 'lasso'"):
        study(X, Y, rivals="lasso")


@pytest.mark.parametrize("model", ["ordinal", "ordinal-probit"])
def test_other_models_and_formulas_meet_every_rival(model, tmp_path):
    features, labels = X, np.digitize(X[:, 0] + 0.3 * np.cos(np.arange(120)), [-0.7, 0, 0.7])
    frame = pd.DataFrame(features, columns=["a", "b"]).assign(y=labels)
    result = study(
        frame, model=model, formula="y ~ poly(a, 2) + b", training_sizes=30, repetitions=2, mode="both"
    )
    assert result.areas["area"].between(0.001, 0.4).all() and set(BUILT_IN) < set(result.areas["rule"])
    assert "conformal" in result.write(tmp_path).read_text(encoding="utf-8")
