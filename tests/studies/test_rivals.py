"""The rivals in a study: what they see, and what they compute."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, roots_hermitenorm
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC

from evsolve import EvidentialCalibrator, InputError, study
from evsolve import EvidentialLogisticRegression as Model
from evsolve import EvidentialOrdinalRegression as Ordinal
from evsolve.inference.evidence import read_evidence
from evsolve.studies.accuracy import rivals as rivals_module
from evsolve.studies.accuracy.fits import PartFit
from evsolve.studies.accuracy.rivals import BUILT_IN, Rivals
from evsolve.studies.accuracy.sets import Sets
from evsolve.studies.accuracy.splits import Table
from tests.samples import sample

pytestmark = pytest.mark.slow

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
    part = "sets" if name == "conformal" else "scores"
    assert_allclose(getattr(alone, part), getattr(among, part)[:3], atol=1e-12)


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
    options = {"rivals": "conformal", "variants": [], "mode": "normal", "draws": 2}
    result = study(features, labels, training_sizes=60, repetitions=30, **options)
    assert 0.87 < result.set_samples(60, "conformal", "rival").coverage.mean() < 0.94


def test_ridge_equals_scikit_learns_at_its_penalty_which_is_the_best_left_out():
    rivals = rivals_at(X[80:])
    chosen = rivals._ridge.evidence.prior.l2
    scaler = StandardScaler().fit(X[:80])
    theirs = LogisticRegression(C=1 / chosen, tol=1e-12).fit(scaler.transform(X[:80]), Y[:80])
    assert_allclose(
        rivals.predict("ridge", None).scores, theirs.predict_proba(scaler.transform(X[80:])), atol=1e-6
    )

    def left_out_loss(l2):
        model = LogisticRegression(C=1 / l2, solver="newton-cholesky")
        fits = (clone(model).fit(scaled[rest], Y[rest]) for rest, _ in LeaveOneOut().split(scaled))
        return -sum(fit.predict_log_proba(scaled[[at]])[0, Y[at]] for at, fit in enumerate(fits))

    scaled = scaler.transform(X[:80])
    assert left_out_loss(chosen) < min(left_out_loss(chosen * step) for step in (10**-0.5, 10**0.5))


def test_laplace_ridge_equals_scikit_learns_gaussian_process_with_a_linear_kernel():
    rivals = rivals_at(X[80:])
    l2 = max(rivals._ridge.evidence.prior.l2, 2.5**-2)
    kernel = DotProduct(sigma_0=300) * (1 / l2)  # a large constant leaves the intercept free
    theirs = make_pipeline(StandardScaler(), GaussianProcessClassifier(kernel, optimizer=None))
    expected = theirs.fit(X[:80], Y[:80]).predict_proba(X[80:])
    assert_allclose(rivals.predict("laplace-ridge", None).scores, expected, atol=2e-3)


class Ridge(ClassifierMixin, BaseEstimator):
    """scikit-learn's ridge model, at the penalty that the built-in rival chooses for the same rows."""

    def fit(self, X, y):
        ridge = rivals_module._ridge(read_evidence(X, y), standardize=True)
        model = LogisticRegression(C=1 / ridge.evidence.prior.l2, tol=1e-12)
        self.model_ = make_pipeline(StandardScaler(), model).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def predict(self, X):
        return self.model_.predict(X)


@pytest.mark.parametrize(("level", "size"), [(0.9, 57), (0.8, 44)])
def test_conformal_sets_equal_mapies(level, size):
    mapie = pytest.importorskip("mapie.classification")
    features, codes = sample(1, 200, classes=3)
    words = np.array(["low", "mid", "high"])  # declared in another order than MAPIE's
    rivals = {"conformal": None, "mapie": mapie.SplitConformalClassifier(Ridge(), level, prefit=False)}
    options = {"training_sizes": size, "repetitions": 3, "variants": [], "draws": 2, "classes": words}
    result = study(features, words[codes], rivals=rivals, conformal_level=level, **options)
    ours, theirs = (result.set_samples(size, name, "rival") for name in rivals)
    assert_allclose(ours, theirs, atol=1e-12)
    assert 1 < ours.size.mean() < 3 and "rival" not in set(result.areas["mode"])


def test_cross_conformal_sets_are_mapies_own_and_are_seeded():
    mapie = pytest.importorskip("mapie.classification")
    found = rivals_at(X[80:]).predict("own", mapie.CrossConformalClassifier(LogisticRegression()))
    theirs = mapie.CrossConformalClassifier(LogisticRegression(), random_state=0)
    _, sets = theirs.fit_conformalize(X[:80], Y[:80]).predict_set(X[80:])
    assert found.scores is None and (found.sets == sets[:, :, 0]).all()
    with pytest.raises(InputError, match="one confidence level"):
        rivals_at(X[80:]).predict("own", mapie.CrossConformalClassifier(confidence_level=[0.8, 0.9]))


def test_mapie_survives_a_class_of_one_row():
    mapie = pytest.importorskip("mapie.classification")
    labels = np.where(np.arange(120) < 3, 2, Y)
    rival = mapie.SplitConformalClassifier(prefit=False)
    result = study(X, labels, training_sizes=40, repetitions=8, rivals=rival, variants=[], draws=2)
    assert result.set_samples(40, "SplitConformalClassifier", "rival").coverage.mean() > 0.8


WORTH = {"u65": lambda size: 1.6 / size - 0.6 / size**2, "u80": lambda size: 2.2 / size - 1.2 / size**2}


def greatest_expected_score(probabilities, score):
    """By trying every set of classes."""
    classes = range(probabilities.shape[1])
    every_set = [list(each) for size in classes for each in combinations(classes, size + 1)]
    return np.max(
        [probabilities[:, each].sum(axis=1) * WORTH[score](len(each)) for each in every_set], axis=0
    )


@pytest.mark.parametrize("n_classes", [2, 3, 4, 7])
def test_no_other_set_has_a_greater_expected_score(n_classes):
    random = np.random.default_rng(n_classes)
    spread = np.vstack([random.dirichlet(np.full(n_classes, shape), 200) for shape in (0.1, 1, 10)])
    tied = random.multinomial(5, np.full(n_classes, 1 / n_classes), 100) / 5
    probabilities = np.vstack([spread, tied, np.full(n_classes, 1 / n_classes)])
    for score, kept in zip(WORTH, Sets.best(probabilities, probabilities), strict=True):
        expected = (probabilities * kept).sum(axis=1) * WORTH[score](kept.sum(axis=1))
        assert_allclose(expected, greatest_expected_score(probabilities, score), atol=1e-9)


def test_no_method_of_a_study_can_raise_its_expected_score_by_other_sets():
    """Test rows that hold each class in a method's own proportions turn its score into its expected score."""
    features, labels = sample(2, 46, classes=4)
    training, rows = (features[:40], labels[:40]), features[40:]
    evidence = read_evidence(*training, soft_targets=True)
    seed = int(np.random.default_rng([0, 40, 1]).integers(2**31))
    rivals = Rivals(
        PartFit.of(evidence), evidence, rows, Table(*training, np.ones(40), np.arange(4)), rows, seed
    )
    classifiers = dict.fromkeys(["laplace", "bootstrap", "ridge", "laplace-ridge"]) | {"own": GaussianNB()}
    methods = {("rival", name): rivals.predict(name, each).scores for name, each in classifiers.items()}
    belief = Model(soft_targets=True, random_state=seed, draws=64).fit(*training).predict_belief(rows)
    methods |= {("exact", "plug-in"): belief.plug_in, ("exact", "pignistic"): belief.summary.pignistic}

    for (mode, rule), probabilities in methods.items():
        test = (rows.repeat(4, axis=0), np.tile(range(4), len(rows)), probabilities.ravel())
        rival = {rule: classifiers[rule]} if mode == "rival" else {}
        result = study(
            *training, test=test, training_sizes=40, repetitions=2, rivals=rival, variants=[], draws=64
        )
        for score in WORTH:
            found = getattr(result.set_samples(40, rule, mode), score)[0]
            assert found == pytest.approx(greatest_expected_score(probabilities, score).mean(), abs=1e-9)


def test_a_users_classifier_is_scored_like_the_others():
    result = study(X, Y, training_sizes=40, repetitions=3, rivals=[DummyClassifier(strategy="uniform")])
    assert_allclose(result.area_samples(40, "DummyClassifier", "rival"), 0.5)
    assert "beats DummyClassifier" in result.conclusion(40)
    with pytest.raises(InputError, match="no rival 'lasso'"):
        study(X, Y, rivals="lasso")


@pytest.mark.parametrize("model", ["ordinal", "ordinal-probit"])
def test_other_models_and_formulas_meet_every_rival(model):
    features, labels = X, np.digitize(X[:, 0] + 0.3 * np.cos(np.arange(120)), [-0.7, 0, 0.7])
    frame = pd.DataFrame(features, columns=["a", "b"]).assign(y=labels)
    result = study(
        frame, model=model, formula="y ~ poly(a, 2) + b", training_sizes=30, repetitions=2, mode="both"
    )
    assert result.areas["area"].between(0.001, 0.4).all() and set(BUILT_IN) < set(result.sets["rule"])
    assert set(BUILT_IN) - set(result.areas["rule"]) == {"conformal"}


def areas_of(labels, rival, weights=None, **options):
    options |= {"training_sizes": 40, "repetitions": 2, "variants": []}
    result = study(X, labels, weights, rivals={"own": rival}, **options)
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


def test_a_studys_workers_keep_scikit_learns_configuration():
    """Only with pandas output does the second step find its column by name."""
    pipeline = make_pipeline(StandardScaler(), make_column_transformer(("passthrough", ["x0"])), Model())
    with config_context(transform_output="pandas"):
        assert_allclose(areas_of(Y, pipeline, estimator=pipeline, n_jobs=2), areas_of(Y, pipeline))
