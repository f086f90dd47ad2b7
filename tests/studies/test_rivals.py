"""The rivals in a study: what they see, and what they compute."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, roots_hermitenorm
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC

from evsolve import EvidentialCalibrator, InputError, study
from evsolve import EvidentialLogisticRegression as Model
from evsolve import EvidentialOrdinalRegression as Ordinal
from evsolve.inference.evidence import read_evidence
from evsolve.studies.accuracy.fits import PartFit
from evsolve.studies.accuracy.rivals import BUILT_IN, Rivals
from evsolve.studies.accuracy.splits import Table
from tests.samples import sample

X, Y = sample(0, 120, classes=2)
SEEN = []


class Spy(StandardScaler):
    def fit(self, X, y=None):
        SEEN.append(set(np.asarray(X)[:, 0]))
        return super().fit(X)


def rivals_at(rows):
    evidence = read_evidence(X[:80], Y[:80])
    return Rivals(
        PartFit.of(evidence), evidence, rows, Table(X[:80], Y[:80], np.ones(80), np.arange(2)), rows, 0
    )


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


def areas_of(labels, rival, weights=None, **options):
    result = study(X, labels, weights, training_sizes=40, repetitions=2, rivals={"own": rival}, **options)
    return result.area_samples(40, "own", "rival")


def test_a_rival_sees_the_users_labels():
    by_code = areas_of(Y, LogisticRegression(class_weight={0: 9}))
    assert_allclose(areas_of(Y + 1, LogisticRegression(class_weight={1: 9})), by_code)
    words = np.array(["well", "sick"])
    assert_allclose(areas_of(words[Y], LogisticRegression(class_weight={"well": 9}), classes=words), by_code)


def test_a_rival_sees_the_order_of_the_classes():
    levels = ["low", "mid", "high"]
    ranks = np.digitize(X[:, 0] + np.cos(np.arange(120)), [-0.5, 0.5])
    by_rank = areas_of(ranks, Ordinal(), model="ordinal")
    for rival in Ordinal(), Ordinal(classes=levels):
        assert_allclose(areas_of(np.array(levels)[ranks], rival, model="ordinal", classes=levels), by_rank)


@pytest.mark.parametrize("wrap", [clone, make_pipeline])
def test_a_rival_gets_fractional_weights(wrap):
    weights = np.where(Y, 0.1, 2.5)
    result = study(
        X, Y, weights, training_sizes=40, repetitions=2, rivals={"own": wrap(Model(soft_targets=True))}
    )
    assert_allclose(result.area_samples(40, "own", "rival"), result.area_samples(40, "plug-in"), atol=1e-9)


class CrossFitted(GaussianRandomProjection):
    """Like a target encoder, it treats its training rows otherwise than new ones. It also needs a seed."""

    def fit_transform(self, X, y=None):
        return self.fit(X).transform(X) + 1


def test_a_studys_steps_are_fitted_as_a_pipeline_fits_them():
    pipeline = make_pipeline(CrossFitted(1), Model(soft_targets=True))
    result = study(X, Y, estimator=pipeline, rivals={"own": pipeline}, training_sizes=40, repetitions=2)
    assert_allclose(result.area_samples(40, "own", "rival"), result.area_samples(40, "plug-in"), atol=1e-9)
    with pytest.raises(InputError, match="align them"):
        study(pd.DataFrame(X)[::-1], pd.Series(Y), estimator=pipeline)


def test_checkpoints_tell_frozen_rivals_apart(tmp_path):
    right, wrong = (FrozenEstimator(LogisticRegression().fit(X, labels)) for labels in (Y, 1 - Y))
    assert (areas_of(Y, right, checkpoints=tmp_path) < areas_of(Y, wrong, checkpoints=tmp_path)).all()


@pytest.mark.slow
def test_a_studys_workers_keep_scikit_learns_configuration():
    """Only with pandas output does the second step find its column by name."""
    pipeline = make_pipeline(StandardScaler(), make_column_transformer(("passthrough", ["x0"])), Model())
    with config_context(transform_output="pandas"):
        assert_allclose(areas_of(Y, pipeline, estimator=pipeline, n_jobs=2), areas_of(Y, pipeline))
