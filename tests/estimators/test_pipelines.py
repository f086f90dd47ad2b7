"""Beliefs inside scikit-learn's tools, and the calibrator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import evsolve
from evsolve import EvidentialCalibrator, InputError, MassFunctions, metrics
from evsolve import EvidentialLogisticRegression as Model
from tests.samples import fit, ordered_sample, sample

X, Y = sample(0, 60)


def test_a_search_over_a_pipeline_scores_and_gives_beliefs():
    frame = pd.DataFrame(X, index=np.arange(60) * 3, columns=["a", "b"])
    grid = {"evidentiallogisticregression__l2": [0.1, 1000.0]}
    pipeline = make_pipeline(StandardScaler(), Model(tol=0.01))
    search = GridSearchCV(pipeline, grid, scoring=metrics.belief_scorer("u65"), cv=2, error_score="raise")
    belief = evsolve.predict_belief(search.fit(frame, Y), frame[:4])
    assert list(belief.index) == [0, 3, 6, 9]
    expected = fit(X, Y, l2=search.best_estimator_[-1].l2, standardize=True).predict_belief(X[:4])
    assert_allclose(belief.mass, expected.mass, atol=0.03)
    with pytest.raises(InputError, match="SVC"):
        evsolve.predict_belief(SVC().fit(X, Y), X)


@pytest.mark.parametrize("model", [Model(), evsolve.EvidentialOrdinalRegression()], ids=["logit", "ordinal"])
def test_out_of_fold_beliefs_come_in_the_rows_order(model):
    folds = KFold(3, shuffle=True, random_state=0)
    belief = evsolve.cross_val_belief(make_pipeline(StandardScaler(), model), X, Y, folds)
    assert_allclose(
        belief.plug_in, cross_val_predict(model, X, Y, cv=folds, method="predict_proba"), atol=1e-8
    )
    train, test = next(folds.split(X))
    assert_allclose(belief[test].mass, model.fit(X[train], Y[train]).predict_belief(X[test]).mass, atol=5e-3)


def test_a_fold_that_lacks_a_class_keeps_the_frame():
    features, labels = ordered_sample(0, 18)
    order = labels.argsort()
    belief = evsolve.cross_val_belief(Model(tol=0.02), features[order], labels[order], KFold(3))
    assert belief.mass.shape == (18, 8) and belief.belief()[np.arange(18), labels[order]].max() < 1e-6
    with pytest.raises(ValueError, match="partitions"):
        evsolve.cross_val_belief(Model(), X, Y, ShuffleSplit(2))


def test_batches_join_by_label():
    first = MassFunctions(["a", "b"], [[0, 0.5, 0.2, 0.3]])
    second = MassFunctions(["b", "a"], [[0, 0.9, 0, 0.1]])
    assert_allclose(MassFunctions.concatenate([first, second]).belief("a"), [0.5, 0.0])


def test_sparse_input_scores_and_names():
    model = Model().fit(sparse.csr_array(X), Y)
    theirs = LogisticRegression(C=np.inf, tol=1e-12).fit(X, Y)
    assert_allclose(model.predict_log_proba(sparse.csc_array(X)), theirs.predict_log_proba(X), atol=1e-5)
    assert_allclose(model.decision_function(X), theirs.decision_function(X), atol=1e-5)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        Model().fit(pd.DataFrame(X, columns=["a", "b"]), Y).predict(X)


def test_the_calibrator_learns_from_scores_of_unseen_rows():
    """One neighbour is always right on its own rows, and no better than chance on noise."""
    features, labels = sample(1, 300, classes=2, signal=0.0)
    model = EvidentialCalibrator(KNeighborsClassifier(1)).fit(features, labels)
    assert np.abs(model.predict_proba(features) - 0.5).max() < 0.12


def test_the_calibrator_mends_overconfident_scores():
    features, labels = load_wine(return_X_y=True)
    features = np.tile(features[:, :2], 10)
    raw, calibrated = (
        each.fit(features[::2], labels[::2]) for each in (GaussianNB(), EvidentialCalibrator(GaussianNB()))
    )
    losses = [log_loss(labels[1::2], each.predict_proba(features[1::2])) for each in (raw, calibrated)]
    assert losses[1] < losses[0] / 2
    belief = calibrated.predict_belief(features[1:6:2])
    assert (belief.belief() <= belief.plug_in).all() and belief.unassigned.min() > 0


def test_a_frozen_classifier_is_calibrated_on_the_rows_given():
    features, labels = sample(2, 120, classes=2)
    fitted = SVC().fit(features[:60], labels[:60])
    model = EvidentialCalibrator(FrozenEstimator(fitted)).fit(features[60:], labels[60:])
    scores = fitted.decision_function(features[60:])[:, None]
    expected = fit(scores, labels[60:], soft_targets=True).predict_belief(scores)
    assert_array_equal(model.predict_belief(features[60:]).mass, expected.mass)


@parametrize_with_checks([EvidentialCalibrator(LogisticRegression(), cv=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:The least populated")
def test_a_class_of_one_row_cannot_be_scored():
    with pytest.raises(InputError, match="lacks a class"):
        EvidentialCalibrator(SVC()).fit(X, np.append(Y[1:], 7))
