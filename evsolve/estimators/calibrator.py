"""Belief functions from any classifier's scores."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted, column_or_1d

from evsolve._util.arrays import Floats
from evsolve.belief import PredictiveBelief
from evsolve.belief.labels import Labels, natural_order, positions_of
from evsolve.errors import InputError
from evsolve.estimators.folds import out_of_fold
from evsolve.estimators.logistic import EvidentialLogisticRegression
from evsolve.estimators.recoding import classes_as_in
from evsolve.estimators.wrappers import fit_arguments, fitted_layers, routing_enabled
from evsolve.inference.intervals import ProbabilityIntervals
from evsolve.tables import inputs
from evsolve.tables.labels import checked_classes
from evsolve.tables.targets import ordered_categories


class EvidentialCalibrator(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """An evidential logistic regression on a classifier's out-of-fold scores.

    Parameters
    ----------
    estimator : classifier
        It needs `decision_function` or `predict_proba`. Wrap a fitted one in `FrozenEstimator`.
    cv : int, splitter or iterable, default=5
        The folds, as for `cross_val_predict`. A frozen classifier needs none.
    soft_targets : bool, default=True
        On by default, since a good classifier's scores often separate the classes.
    classes : array-like, optional
        The classes, in order. By default they are the classifier's.
    mode, l2, tol, random_state, n_jobs
        As for `EvidentialLogisticRegression`. The workers also share the folds.

    Attributes
    ----------
    estimator_ : classifier
        The classifier, fitted on all the rows.
    method_ : str
        The name of its method that gives the scores.
    calibrator_ : EvidentialLogisticRegression
        The evidential model. Its features are each later class's score less the first one's.
    classes_ : ndarray
        The classes, sorted.
    class_order_ : ndarray or None
        The classes from lowest to highest, or None for plain text.
    """

    # The groups are for the splitter and the classifier, which make their own requests.
    __metadata_request__fit: ClassVar = {"groups": UNUSED}

    def __init__(
        self,
        estimator: Any,
        cv: Any = 5,
        *,
        soft_targets: bool = True,
        mode: str = "exact",
        l2: float | str = 0.0,
        classes: Any = None,
        tol: float = 1e-3,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.soft_targets = soft_targets
        self.mode = mode
        self.l2 = l2
        self.classes = classes
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any) -> Self:
        """Score each row by a classifier that did not see it, and fit the calibration to those scores.

        Parameters
        ----------
        X, y : array-like
            Rows as the classifier takes them, and their labels.
        sample_weight : array-like, optional
            Frequencies, for the calibration and the classifier, which must take them unless it is frozen.
            Under metadata routing the classifier gets them if it requests them.
        groups : array-like, optional
            For a `cv` that keeps groups together, be it this one or that of an inner search.
        **params
            Further arguments of the classifier's `fit`.

        Returns
        -------
        self
        """
        inputs.check_aligned(X=X, y=y, sample_weight=sample_weight, groups=groups)
        y = _as_vector(y)
        if sample_weight is not None:
            sample_weight = inputs.checked_weights(sample_weight, len(y))
        metadata = fit_arguments(self.estimator, params, sample_weight, groups)
        for_classifier, for_folds = self._routed(metadata)

        self.estimator_ = clone(self.estimator).fit(X, y, **for_classifier)
        self.method_ = _score_method(self.estimator_)
        self._n_rows = len(y)
        if isinstance(self.estimator, FrozenEstimator):
            scores = getattr(self.estimator_, self.method_)(X)
        else:
            output = partial(_fold_scores, method=self.method_, classes=self.estimator_.classes_)
            scores = out_of_fold(
                output, self.estimator, X, y, cv=self.cv, groups=groups, params=for_folds, n_jobs=self.n_jobs
            )

        classes, self.class_order_ = self._classes_and_order(y)
        self.calibrator_ = EvidentialLogisticRegression(
            mode=self.mode,
            soft_targets=self.soft_targets,
            l2=self.l2,
            classes=classes,
            tol=self.tol,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        ).fit(self._features(scores), y, sample_weight)
        self.classes_ = self.calibrator_.classes_
        return self

    def predict_belief(self, X: Any) -> PredictiveBelief:
        """Predict mass functions.

        Parameters
        ----------
        X : array-like
            Rows as the classifier takes them.

        Returns
        -------
        PredictiveBelief
            One mass function for each row. A DataFrame's index is kept.
        """
        features = self._features_of_rows(X)
        belief = self.calibrator_.predict_belief(features)
        belief.order = self.class_order_
        if isinstance(X, pd.DataFrame | pd.Series):
            belief.index = X.index
        return belief

    def predict_proba(self, X: Any) -> Floats:
        """Predict calibrated probabilities.

        Parameters
        ----------
        X : array-like
            Rows as the classifier takes them.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        features = self._features_of_rows(X)
        return self.calibrator_.predict_proba(features)

    def predict(self, X: Any) -> Any:
        """Predict the class of greatest calibrated probability.

        Parameters
        ----------
        X : array-like
            Rows as the classifier takes them.

        Returns
        -------
        ndarray of shape (n_rows,)
            The labels.
        """
        features = self._features_of_rows(X)
        return self.calibrator_.predict(features)

    def probability_interval(self, X: Any, *arguments: Any, **options: Any) -> ProbabilityIntervals:
        """Bound each calibrated probability.

        Parameters
        ----------
        X : array-like
            Rows as the classifier takes them.
        *arguments, **options
            As for `EvidentialLogisticRegression.probability_interval`.

        Returns
        -------
        ProbabilityIntervals
            `lower` and `upper`, each of shape (n_rows, n_classes).
        """
        features = self._features_of_rows(X)
        return self.calibrator_.probability_interval(features, *arguments, **options)

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe where the arguments of `fit` go under scikit-learn's metadata routing.

        Returns
        -------
        MetadataRouter
            They go to the calibration itself, the classifier's `fit` and the splitter.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        return router

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _routed(self, metadata: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments of the classifier's `fit`, and the `params` of its cross-validation."""
        if not routing_enabled():
            return metadata, metadata
        for_classifier = process_routing(self, "fit", **metadata)["estimator"]["fit"]
        # The folds route for themselves, and would refuse weights that only the calibration uses.
        wanted = get_routing_for_object(self.estimator).consumes("fit", metadata)
        wanted |= get_routing_for_object(self.cv).consumes("split", metadata)
        return for_classifier, {name: metadata[name] for name in wanted}

    def _classes_and_order(self, y: Any) -> tuple[Labels, Labels | None]:
        """The classes of the calibration, and the same from lowest to highest if they have an order."""
        order = self.classes
        if order is None:
            *_, classifier = fitted_layers(self.estimator_)
            order = getattr(classifier, "class_order_", None)
        if order is not None:
            order = checked_classes(classes_as_in(y, order))
            return order, order

        classes = checked_classes(classes_as_in(y, self.estimator_.classes_))
        categories = ordered_categories(y)
        if categories is None or not set(classes) <= set(categories):
            return classes, natural_order(classes)
        order = classes[np.argsort(categories.get_indexer(classes))]
        return order, order

    def _features_of_rows(self, X: Any) -> Floats:
        """The features of the evidential model for new rows."""
        check_is_fitted(self, "calibrator_")
        return self._features(getattr(self.estimator_, self.method_)(X))

    def _features(self, scores: Any) -> Floats:
        """Each later class's score less the first one's. Probabilities count by their logarithms."""
        scores = np.asarray(scores, dtype=float)
        if self.method_ == "predict_proba":
            scores = np.log(scores + 1 / self._n_rows)  # n rows cannot tell a smaller probability from zero
        if scores.ndim == 1:
            return scores[:, None]
        return scores[:, 1:] - scores[:, :1]


def _as_vector(y: Any) -> Any:
    """The labels in one dimension, in a type that keeps any order that they came with."""
    if isinstance(y, list) or len(getattr(y, "shape", ())) == 1:
        return y
    labels = column_or_1d(y, warn=True)
    categories = ordered_categories(y)
    if categories is None:
        return labels
    return pd.Categorical(labels, categories, ordered=True)


def _score_method(classifier: Any) -> str:
    """The name of the method that gives a fitted classifier's scores."""
    for method in "decision_function", "predict_proba":
        if hasattr(classifier, method):
            return method
    raise InputError(f"{type(classifier).__name__} has no decision_function or predict_proba.")


def _fold_scores(classifier: Any, X: Any, method: str, classes: Labels) -> Floats:
    """The scores from one fold's classifier, with a column for each of `classes` even if it lacks some."""
    scores = getattr(classifier, method)(X)
    if len(classifier.classes_) == len(classes):
        return scores
    if method == "decision_function":
        raise InputError(
            "A training fold lacks a class, which then has no score; drop or merge the rarest classes."
        )
    probabilities = np.zeros((len(scores), len(classes)))
    probabilities[:, positions_of(classes, classifier.classes_)] = scores
    return probabilities
