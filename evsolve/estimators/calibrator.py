"""Belief functions from any classifier's scores."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import check_cv, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter

from evsolve._util.arrays import Floats
from evsolve.belief import PredictiveBelief
from evsolve.errors import InputError
from evsolve.estimators.logistic import EvidentialLogisticRegression
from evsolve.inference.intervals import ProbabilityIntervals
from evsolve.tables import inputs

_OWN = ("estimator", "cv")


class EvidentialCalibrator(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """An evidential logistic regression on a classifier's out-of-fold scores.

    Parameters
    ----------
    estimator : has `decision_function` or `predict_proba`. Wrap a fitted one in `FrozenEstimator`.
    cv : the folds, as for `cross_val_predict`.
    soft_targets : on by default, since a good classifier's scores often separate the classes.
    mode, l2, classes, tol, random_state, n_jobs : as for `EvidentialLogisticRegression`.

    Attributes
    ----------
    estimator_ : the classifier, fitted on all the rows.
    calibrator_ : the evidential model. Its features are each later class's score less the first one's.
    """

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score each row by a classifier that did not see it, and fit the calibration to those scores.

        Parameters
        ----------
        sample_weight : frequencies. The classifier gets them too, if it takes weights.
        groups : for a `cv` that keeps groups together.
        """
        inputs.check_aligned(X=X, y=y, sample_weight=sample_weight, groups=groups)
        labels, weighted = column_or_1d(y, warn=True), self._weighted(sample_weight)
        self.estimator_ = clone(self.estimator).fit(X, labels, **weighted)
        methods = [each for each in ("decision_function", "predict_proba") if hasattr(self.estimator_, each)]
        if not methods:
            raise InputError(f"{type(self.estimator).__name__} has no decision_function or predict_proba.")
        self.method_ = methods[0]
        self._n_rows = len(labels)
        folds = check_cv(self.cv, labels, classifier=True)
        folds = list(folds.split(X, labels, groups))
        fewest = min(len(np.unique(labels[train])) for train, _ in folds)
        if self.method_ == "decision_function" and fewest < len(np.unique(labels)):
            raise InputError(
                "A training fold lacks a class, which then has no score; drop or merge the rarest classes."
            )
        scores = cross_val_predict(
            self.estimator,
            X,
            labels,
            cv=folds,
            n_jobs=self.n_jobs,
            params=weighted,
            method=self.method_,
        )
        options = {name: value for name, value in self.get_params(deep=False).items() if name not in _OWN}
        target = y if hasattr(y, "cat") else labels  # an ordered categorical keeps its order
        self.calibrator_ = EvidentialLogisticRegression(**options).fit(
            self._features(scores), target, sample_weight
        )
        self.classes_ = self.calibrator_.classes_
        for name in "n_features_in_", "feature_names_in_":
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def _weighted(self, sample_weight: Any) -> dict[str, Any]:
        prefix, last = "", self.estimator
        while isinstance(last, Pipeline):
            prefix, last = f"{prefix}{last.steps[-1][0]}__", last[-1]
        takes = sample_weight is not None and has_fit_parameter(last, "sample_weight")
        return {f"{prefix}sample_weight": np.asarray(sample_weight)} if takes else {}

    def _features(self, scores: Any) -> Floats:
        scores = np.asarray(scores, dtype=float)
        if self.method_ == "predict_proba":  # n rows cannot tell a smaller probability from zero
            scores = np.log(scores + 1 / self._n_rows)
        return scores[:, None] if scores.ndim == 1 else scores[:, 1:] - scores[:, :1]

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self, "calibrator_")
        return self._features(getattr(self.estimator_, self.method_)(X))

    def predict_belief(self, X: Any) -> PredictiveBelief:
        """One mass function for each row."""
        scores = self._scores(X)
        belief = self.calibrator_.predict_belief(scores)
        belief.index = X.index if hasattr(X, "iloc") else None
        return belief

    def predict_proba(self, X: Any) -> Floats:
        """The calibrated probabilities."""
        scores = self._scores(X)
        return self.calibrator_.predict_proba(scores)

    def predict(self, X: Any) -> Any:
        """The class of greatest calibrated probability."""
        scores = self._scores(X)
        return self.calibrator_.predict(scores)

    def probability_interval(self, X: Any, *arguments: Any, **options: Any) -> ProbabilityIntervals:
        """As for `EvidentialLogisticRegression`."""
        scores = self._scores(X)
        return self.calibrator_.probability_interval(scores, *arguments, **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
