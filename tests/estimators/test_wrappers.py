"""Labels, their order, weights, groups and configuration inside scikit-learn's wrappers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from evsolve import EvidentialCalibrator, InputError, cross_val_belief, metrics, predict_belief
from evsolve import EvidentialLogisticRegression as Model
from evsolve import EvidentialOrdinalRegression as Ordinal
from tests.samples import sample

pytestmark = pytest.mark.quick

LEVELS = ["low", "mid", "high"]
X, Y = sample(0, 60, classes=2)
RANKS = np.digitize(X[:, 0] + np.cos(np.arange(60)), [-0.5, 0.5])
GRADES = np.array(LEVELS)[RANKS]
WEIGHTS = 1.0 + 4 * Y + np.arange(60) % 3
GROUPS = np.arange(60) // 5
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def by_hand(estimator, y, method="predict_proba", weights=None):
    """Out-of-fold outputs from a plain loop, which recodes and routes nothing."""
    parts = []
    for train, test in FOLDS.split(X):
        params = {} if weights is None else {"sample_weight": weights[train]}
        parts.append(getattr(clone(estimator).fit(X[train], y[train], **params), method)(X[test]))
    tested = np.concatenate([test for _, test in FOLDS.split(X)])
    return np.concatenate(parts)[np.argsort(tested)]


def calibration_of(scores, weights=None):
    return Model(soft_targets=True).fit(scores[:, None], Y, weights)


# Labels that scikit-learn recodes


def test_a_vote_of_one_ordinal_model_is_the_direct_fit():
    x = np.c_[1:10]
    y = np.array(LEVELS)[[0, 0, 1, 0, 1, 2, 1, 2, 2]]
    vote = VotingClassifier([("only", Ordinal(classes=LEVELS))], voting="soft").fit(x, y)
    assert vote.classes_[0] == "high"
    assert vote.predict_proba([[9]])[0, 0] == pytest.approx(0.956, abs=5e-4)


@pytest.mark.parametrize(
    "classes", [LEVELS, [1, 2, 3], [3, 1, 2], [2, 0, 1], [-1, 0, 1], [10, 20, 5]], ids=str
)
def test_recoded_labels_keep_the_declared_order(classes):
    y = np.array(classes)[RANKS]
    model = Ordinal(classes=classes)
    direct = clone(model).fit(X, y)
    assert_allclose(cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba"), by_hand(model, y))
    assert (VotingClassifier([("only", model)]).fit(X, y).predict(X) == direct.predict(X)).all()

    stack = StackingClassifier([("only", model)], final_estimator=model, cv=FOLDS).fit(X, y)
    assert_allclose(stack.transform(X), direct.predict_proba(X))
    bag = BaggingClassifier(model, n_estimators=2, bootstrap=False).fit(X, y)
    assert_allclose(bag.predict_proba(X), direct.predict_proba(X))

    theirs = CalibratedClassifierCV(model, cv=FOLDS, ensemble=False)
    by_rank = clone(theirs).set_params(estimator=Ordinal()).fit(X, RANKS).predict_proba(X)
    assert_allclose(theirs.fit(X, y).predict_proba(X), by_rank[:, np.argsort(classes)], atol=1e-6)


def test_a_fold_whose_codes_look_like_labels():
    """Without the one row of class 1, the codes are 1 and 2."""
    y = np.append(1, Y[1:] + 2)
    model = Ordinal(classes=[1, 2, 3])
    assert_allclose(cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba"), by_hand(model, y))
    assert model.fit(X, Y + 1).classes_.tolist() == [1, 2, 3]


def test_codes_that_could_stand_for_other_classes_are_refused():
    with pytest.raises(InputError, match="each declared class needs training rows"):
        VotingClassifier([("only", Ordinal(classes=LEVELS))]).fit(X, np.array(LEVELS)[Y])
    for typed_by_hand in RANKS.tolist(), pd.Series(RANKS):
        with pytest.raises(InputError, match="not among the declared"):
            Ordinal(classes=LEVELS).fit(X, typed_by_hand)


# Labels and their order in the calibrator


@pytest.mark.parametrize("labels", [[1, 2], ["a", "b"]], ids=str)
def test_the_calibrators_folds_see_the_users_labels(labels):
    def calibrated(first, second):
        classifier = LogisticRegression(class_weight={first: 9})
        return EvidentialCalibrator(classifier).fit(X, np.array([first, second])[Y]).predict_proba(X)

    assert_allclose(calibrated(*labels), calibrated(0, 1))
    assert calibrated(*labels)[:, 1].mean() == pytest.approx(Y.mean(), abs=0.03)


def ordered_target(kind):
    categorical = pd.Categorical(GRADES, LEVELS, ordered=True)
    if kind == "categorical":
        return categorical
    if kind == "frame":
        return pd.DataFrame({"grade": categorical})
    if kind == "arrow":
        import pyarrow

        return pd.Series(pd.arrays.ArrowExtensionArray(pyarrow.array(categorical)))
    polars = pytest.importorskip("polars")
    return polars.Series(GRADES.tolist(), dtype=polars.Enum(LEVELS))


@pytest.mark.filterwarnings("ignore:A column-vector")
@pytest.mark.parametrize("kind", ["categorical", "frame", "arrow", "enum"])
def test_an_order_held_by_the_targets_type(kind):
    y = ordered_target(kind)
    declared = Ordinal(classes=LEVELS)
    assert_allclose(Ordinal().fit(X, y).predict_proba(X), declared.fit(X, GRADES).predict_proba(X))
    assert_allclose(cross_val_belief(Ordinal(), X, y, FOLDS).plug_in, by_hand(declared, GRADES))
    assert EvidentialCalibrator(GaussianNB()).fit(X, y).predict_belief(X[:1]).order.tolist() == LEVELS
    assert_allclose(
        EvidentialCalibrator(Ordinal(), FOLDS).fit(X, y).predict_proba(X),
        EvidentialCalibrator(declared, FOLDS).fit(X, GRADES).predict_proba(X),
    )


def test_the_calibrator_inherits_an_order_and_invents_none():
    around_ordinal = EvidentialCalibrator(make_pipeline(Ordinal(classes=LEVELS)), 2, tol=0.05)
    assert around_ordinal.fit(X, GRADES).predict_belief(X[:1]).order.tolist() == LEVELS
    assert cross_val_belief(around_ordinal, X, GRADES, 2).order.tolist() == LEVELS
    plain = EvidentialCalibrator(GaussianNB(), 2, tol=0.05)
    assert plain.fit(X, GRADES).predict_belief(X[:1]).order is None
    assert cross_val_belief(plain, X, GRADES, 2).order is None
    with pytest.raises(InputError, match="no order"):
        cross_val_belief(Ordinal(), X, GRADES)


def test_a_calibrator_with_declared_classes_is_recoded_too():
    model = EvidentialCalibrator(Ordinal(classes=LEVELS), KFold(2), classes=LEVELS)
    found = cross_val_predict(model, X, GRADES, cv=FOLDS, method="predict_proba")
    assert_allclose(found, by_hand(model, GRADES))


def test_a_class_that_a_fold_lacks_has_no_probability_there():
    y = np.append(-1, Y[1:])
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        logs = np.log(cross_val_predict(GaussianNB(), X, y, cv=FOLDS, method="predict_proba") + 1 / 60)
    expected = Model(soft_targets=True).fit(logs[:, 1:] - logs[:, :1], y)
    assert_allclose(EvidentialCalibrator(GaussianNB(), FOLDS).fit(X, y).calibrator_.coef_, expected.coef_)


@pytest.mark.parametrize("classifier", [LogisticRegression(), GaussianNB()], ids=["scores", "probabilities"])
@pytest.mark.parametrize("n_rare", [0, 1])
def test_a_frozen_classifier_keeps_all_its_classes(classifier, n_rare):
    frozen = FrozenEstimator(clone(classifier).fit(X, GRADES))
    rows = np.append(np.flatnonzero(GRADES != "high"), np.flatnonzero(GRADES == "high")[:n_rare])
    model = EvidentialCalibrator(frozen).fit(X[rows], GRADES[rows], WEIGHTS[rows])
    belief = model.predict_belief(X[:2])
    assert model.classes_.tolist() == sorted(LEVELS)
    assert belief.order is None
    assert belief.plausibility("high").min() > 0
    with pytest.raises(InputError, match="not among"):
        model.fit(X, np.where(Y, "low", "other"))


# Weights and groups


def search_over(estimator, **options):
    return GridSearchCV(estimator, {}, error_score="raise", **{"cv": 2} | options)


@pytest.mark.parametrize(
    "wrap",
    [
        search_over,
        make_pipeline,
        lambda last: search_over(Pipeline([("estimator", last)])),
        lambda last: make_pipeline(make_pipeline(search_over(last))),
    ],
    ids=["search", "pipeline", "a step named estimator", "nested"],
)
def test_weights_reach_the_last_step(wrap):
    belief = cross_val_belief(wrap(Model()), X, Y, FOLDS, sample_weight=WEIGHTS)
    assert_allclose(belief.plug_in, by_hand(Model(), Y, weights=WEIGHTS))
    calibrator = EvidentialCalibrator(wrap(LogisticRegression()), FOLDS).fit(X, Y, WEIGHTS)
    scores = by_hand(LogisticRegression(), Y, "decision_function", WEIGHTS)
    assert_allclose(calibrator.calibrator_.coef_, calibration_of(scores, WEIGHTS).coef_)


def test_weights_are_never_dropped():
    with pytest.raises(TypeError, match="sample_weight"):
        EvidentialCalibrator(KNeighborsClassifier()).fit(X, Y, WEIGHTS)
    with pytest.raises(InputError, match="twice"):
        cross_val_belief(Model(), X, Y, sample_weight=WEIGHTS, params={"sample_weight": WEIGHTS})


def weighted_pipeline(last):
    scaler = StandardScaler().set_fit_request(sample_weight=True)
    return make_pipeline(scaler, last.set_fit_request(sample_weight=True))


def test_routed_weights_and_groups(routing):
    params = {"sample_weight": WEIGHTS, "groups": GROUPS}
    options = {"cv": GroupKFold(3), "params": params}
    pipeline = weighted_pipeline(Model(l2=9.0))
    expected = cross_val_predict(pipeline, X, Y, method="predict_proba", **options)
    assert_allclose(cross_val_belief(pipeline, X, Y, **options).plug_in, expected)
    assert_allclose(cross_val_belief(pipeline, X, Y, GroupKFold(3), **params).plug_in, expected)

    classifier = weighted_pipeline(LogisticRegression())
    scores = cross_val_predict(classifier, X, Y, method="decision_function", **options)
    calibrator = EvidentialCalibrator(classifier, GroupKFold(3)).set_fit_request(sample_weight=True)
    make_pipeline(calibrator).fit(X, Y, **params)
    assert_allclose(calibrator.calibrator_.coef_, calibration_of(scores, WEIGHTS).coef_)


@pytest.mark.parametrize("request_", [False, "other"])
def test_the_classifier_may_decline_weights_or_ask_for_others(routing, request_):
    classifier = LogisticRegression().set_fit_request(sample_weight=request_)
    params = {"other": WEIGHTS[::-1]} if request_ else {}
    calibrator = EvidentialCalibrator(classifier, FOLDS).fit(X, Y, WEIGHTS, **params)
    scores = by_hand(classifier, Y, "decision_function", params.get("other"))
    assert_allclose(calibrator.calibrator_.coef_, calibration_of(scores, WEIGHTS).coef_)


def test_weights_that_nothing_requests_are_scikit_learns_error(routing):
    with pytest.raises(UnsetMetadataPassedError):
        EvidentialCalibrator(LogisticRegression()).fit(X, Y, WEIGHTS)
    with pytest.raises(UnsetMetadataPassedError):
        cross_val_belief(Model(), X, Y, sample_weight=WEIGHTS)
    model = Model().set_fit_request(sample_weight=True)
    with pytest.raises(UnsetMetadataPassedError):
        search_over(model, scoring=metrics.belief_scorer()).fit(X, Y, sample_weight=WEIGHTS)


class Recorded(GroupKFold):
    """Keeps the groups of every split."""

    seen = []  # noqa: RUF012

    def split(self, X, y=None, groups=None):
        self.seen.append(groups)
        return super().split(X, y, groups)


@pytest.mark.parametrize("routed", [False, True])
def test_groups_reach_inner_folds(routed):
    training_groups = [GROUPS[train].tolist() for train, _ in GroupKFold(3).split(X, Y, GROUPS)]
    search = make_pipeline(search_over(Model(), cv=Recorded(2)))
    calibrator = EvidentialCalibrator(GaussianNB(), Recorded(2))
    with config_context(enable_metadata_routing=routed):
        for run in (
            lambda: cross_val_belief(search, X, Y, GroupKFold(3), groups=GROUPS),
            lambda: cross_val_belief(calibrator, X, Y, GroupKFold(3), groups=GROUPS),
            lambda: EvidentialCalibrator(search, GroupKFold(3)).fit(X, Y, groups=GROUPS),
        ):
            Recorded.seen.clear()
            run()
            assert [groups.tolist() for groups in Recorded.seen[-3:]] == training_groups


def weighted_u65(weights):
    """The score of each fold, for a model fitted with the weights."""
    scores = []
    for train, test in FOLDS.split(X):
        belief = Model().fit(X[train], Y[train], WEIGHTS[train]).predict_belief(X[test])
        scores.append(metrics.u65_score(Y[test], belief.interval_dominance(), weights[test]))
    return scores


@pytest.mark.parametrize("wanted", [True, False])
def test_the_scorer_takes_routed_weights(routing, wanted):
    model = Model().set_fit_request(sample_weight=True)
    scorer = metrics.belief_scorer().set_score_request(sample_weight=wanted)
    expected = weighted_u65(WEIGHTS if wanted else np.ones(60))
    for scoring in scorer, {"score": scorer}:
        found = cross_validate(model, X, Y, cv=FOLDS, scoring=scoring, params={"sample_weight": WEIGHTS})
        assert_allclose(found["test_score"], expected)


def test_without_routing_the_scorer_is_weighted_where_scikit_learns_are():
    def searched(scoring):
        search = search_over(Model(), cv=FOLDS, scoring=scoring, refit=False)
        return search.fit(X, Y, sample_weight=WEIGHTS).cv_results_

    found = searched({"u65": metrics.belief_scorer(), "accuracy": "accuracy"})
    plain = cross_validate(Model(), X, Y, cv=FOLDS, params={"sample_weight": WEIGHTS})["test_score"].mean()
    theirs_is_weighted = found["mean_test_accuracy"][0] != pytest.approx(plain)  # from scikit-learn 1.7
    expected = np.mean(weighted_u65(WEIGHTS if theirs_is_weighted else np.ones(60)))
    assert found["mean_test_u65"][0] == pytest.approx(expected)
    assert searched(metrics.belief_scorer())["mean_test_score"][0] == pytest.approx(expected)


# Pipelines and folds


class Doubled(TransformerMixin, BaseEstimator):
    """A transformer without state."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * X


def frozen_pipeline():
    return FrozenEstimator(make_pipeline(StandardScaler(), Model()).fit(X[:30], Y[:30]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_pipeline(Doubled(), Model()),
        lambda: make_pipeline("passthrough", None, Model()),
        lambda: Pipeline([("estimator", Doubled()), ("inner", make_pipeline(Doubled(), Model()))]),
        frozen_pipeline,
        lambda: make_pipeline(Doubled(), frozen_pipeline()),
        lambda: FrozenEstimator(search_over(make_pipeline(Doubled(), Model())).fit(X, Y)),
    ],
    ids=["stateless", "skipped steps", "nested", "frozen", "frozen last step", "frozen search"],
)
def test_beliefs_come_wherever_predictions_do(make):
    estimator = make().fit(X, Y)
    assert_allclose(predict_belief(estimator, X).plug_in, estimator.predict_proba(X))
    assert_allclose(cross_val_belief(estimator, X, Y, FOLDS).plug_in, by_hand(estimator, Y))


def test_a_precomputed_kernel_is_split_on_both_axes():
    kernel = X @ X.T
    pipeline = make_pipeline(KernelPCA(2, kernel="precomputed"), Model())
    expected = cross_val_predict(pipeline, kernel, Y, method="predict_proba")
    assert_allclose(cross_val_belief(pipeline, kernel, Y).plug_in, expected)
    assert_allclose(
        EvidentialCalibrator(SVC(kernel="precomputed")).fit(kernel, Y).predict_proba(kernel),
        EvidentialCalibrator(SVC(kernel="linear")).fit(X, Y).predict_proba(X),
        atol=1e-6,
    )


def test_trials_among_the_params():
    successes = RANKS + 2 * Y
    belief = cross_val_belief(Model(), X, successes, FOLDS, params={"trials": np.full(60, 4)})
    train, test = next(FOLDS.split(X))
    assert_allclose(
        belief[test].mass, Model().fit(X[train], successes[train], trials=4).predict_belief(X[test]).mass
    )


@pytest.mark.slow
def test_workers_keep_the_configuration():
    """Only with pandas output does the second step find its column by name."""
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(60) * 2)
    pipeline = make_pipeline(StandardScaler(), make_column_transformer(("passthrough", ["a"])), Model())
    with config_context(transform_output="pandas"):
        belief = cross_val_belief(pipeline, frame, Y, n_jobs=2)
        assert_allclose(belief.plug_in, cross_val_predict(pipeline, frame, Y, method="predict_proba"))
    assert belief.index.equals(frame.index)
