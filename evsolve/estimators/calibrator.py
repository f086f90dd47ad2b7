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
    """Give any classifier calibrated probabilities, and a lower and an upper probability around each.

    It fits an evidential logistic regression to the classifier's out-of-fold scores, as Platt scaling fits
    an ordinary one. The bounds reflect the uncertainty of that calibration, not of the classifier.

    Parameters
    ----------
    estimator : classifier
        It needs `decision_function` or `predict_proba`. Wrap a fitted one in `FrozenEstimator`.
    cv : int, splitter or iterable, default=5
        The folds, as for `cross_val_predict`. A frozen classifier needs none.
    soft_targets : bool, default=True
        Smooth the labels. It is on by default, since a good classifier's scores often separate the classes.
    mode : {"exact", "normal"}, default="exact"
        Whether to work with the calibration's likelihood itself, or with its Gaussian approximation.
    l2 : float or "auto", default=0.0
        The ridge penalty on the calibration's slopes. "auto" chooses it by cross-validation.
    classes : array-like, optional
        The classes, in order. By default they are the classifier's.
    tol : float, default=1e-3
        With three or more classes, the bound on the Monte Carlo standard errors of a prediction.
    random_state : int, generator or None, default=0
        The seed of the Monte Carlo draws.
    n_jobs : int, optional
        The number of workers that share the folds and the rows to predict, or -1 for all cores.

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

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.svm import SVC
    >>> from evsolve import EvidentialCalibrator
    >>> X, y = make_classification(n_samples=60, random_state=0)
    >>> belief = EvidentialCalibrator(SVC()).fit(X, y).predict_belief(X[:3])
    >>> belief.plausibility().shape
    (3, 2)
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
        X : array-like
            Rows as the classifier takes them.
        y : array-like of shape (n_rows,)
            The class of each row.
        sample_weight : array-like, optional
            Frequencies, for the calibration and the classifier, which must take them unless it is frozen.
            Under metadata routing the classifier gets them if it requests them.
        groups : array-like, optional
            For a `cv` that keeps groups together, be it this one or that of an inner search.
        **params : dict
            Further arguments of the classifier's `fit`.

        Returns
        -------
        EvidentialCalibrator
            This estimator, fitted.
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
        """Predict each row's class as a mass function, which gives each a lower and an upper probability.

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
        """Compute a profile-likelihood confidence interval for each calibrated probability.

        Parameters
        ----------
        X : array-like
            Rows as the classifier takes them.
        *arguments : tuple
            Refused, since a bare number could be a level or a possibility.
        **options : dict
            The keywords of `EvidentialLogisticRegression.probability_interval`, such as `level`.

        Returns
        -------
        ProbabilityIntervals
            `lower` and `upper`, each of shape (n_rows, n_classes).
        """
        features = self._features_of_rows(X)
        return self.calibrator_.probability_interval(features, *arguments, **options)

    @property
    def n_features_in_(self) -> int:
        """The number of columns to which the classifier was fitted."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns to which the classifier was fitted, if they had names."""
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
        """Return the arguments of the classifier's `fit`, and the `params` of its cross-validation."""
        if not routing_enabled():
            return metadata, metadata
        for_classifier = process_routing(self, "fit", **metadata)["estimator"]["fit"]
        # The folds route for themselves, and would refuse weights that only the calibration uses.
        wanted = get_routing_for_object(self.estimator).consumes("fit", metadata)
        wanted |= get_routing_for_object(self.cv).consumes("split", metadata)
        return for_classifier, {name: metadata[name] for name in wanted}

    def _classes_and_order(self, y: Any) -> tuple[Labels, Labels | None]:
        """Return the calibration's classes, and the same from lowest to highest if they have an order."""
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
        """Score new rows with the classifier, and return the features of the evidential model."""
        check_is_fitted(self, "calibrator_")
        return self._features(getattr(self.estimator_, self.method_)(X))

    def _features(self, scores: Any) -> Floats:
        """Subtract the first class's score from the others'. Probabilities count by their logarithms."""
        scores = np.asarray(scores, dtype=float)
        if self.method_ == "predict_proba":
            scores = np.log(scores + 1 / self._n_rows)  # n rows cannot tell a smaller probability from zero
        if scores.ndim == 1:
            return scores[:, None]
        return scores[:, 1:] - scores[:, :1]


def _as_vector(y: Any) -> Any:
    """Return the labels in one dimension, in a type that keeps any order that they came with."""
    if isinstance(y, list) or len(getattr(y, "shape", ())) == 1:
        return y
    labels = column_or_1d(y, warn=True)
    categories = ordered_categories(y)
    if categories is None:
        return labels
    return pd.Categorical(labels, categories, ordered=True)


def _score_method(classifier: Any) -> str:
    """Return the name of the method that gives a fitted classifier's scores."""
    for method in "decision_function", "predict_proba":
        if hasattr(classifier, method):
            return method
    raise InputError(f"{type(classifier).__name__} has no decision_function or predict_proba.")


def _fold_scores(classifier: Any, X: Any, method: str, classes: Labels) -> Floats:
    """Return one fold's scores, with a column for each of `classes` even if its classifier lacks some."""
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
