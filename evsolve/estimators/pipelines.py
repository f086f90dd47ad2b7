"""Beliefs through scikit-learn's pipelines, searches and folds."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from evsolve._util.checks import checked_jobs
from evsolve.belief import PredictiveBelief
from evsolve.belief.labels import natural_order
from evsolve.errors import InputError
from evsolve.estimators.calibrator import EvidentialCalibrator
from evsolve.estimators.folds import out_of_fold
from evsolve.estimators.ordinal import EvidentialOrdinalRegression
from evsolve.estimators.wrappers import fit_argument, fit_arguments, fitted_layers, innermost, transformed
from evsolve.tables import inputs
from evsolve.tables.targets import labelled


def predict_belief(estimator: Any, X: Any) -> PredictiveBelief:
    """Predict mass functions with an evsolve estimator that may lie inside scikit-learn's wrappers.

    Parameters
    ----------
    estimator : estimator
        A fitted evsolve estimator, or a Pipeline, search or FrozenEstimator that ends in one.
    X : array-like
        Rows as its `predict` takes them.

    Returns
    -------
    PredictiveBelief
        One mass function for each row. A DataFrame's index is kept.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from evsolve import EvidentialLogisticRegression, predict_belief
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> pipeline = make_pipeline(StandardScaler(), EvidentialLogisticRegression()).fit(X, y)
    >>> predict_belief(pipeline, [[5]]).plausibility("yes").round(2)
    array([0.98])
    """
    *wrappers, model = fitted_layers(estimator)
    if not hasattr(model, "predict_belief"):
        raise InputError(
            "Beliefs need a fitted evsolve estimator, or a Pipeline or refitted search that ends in one, "
            f"not this {type(model).__name__}."
        )
    rows = X
    for wrapper in wrappers:
        if isinstance(wrapper, Pipeline):
            rows = transformed(wrapper.steps[:-1], rows)

    belief = model.predict_belief(rows)
    if isinstance(X, pd.DataFrame | pd.Series) and len(X) == len(belief):
        belief.index = X.index
    return belief


def cross_val_belief(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
) -> PredictiveBelief:
    """Predict each row's mass function with a model that did not see it.

    Parameters
    ----------
    estimator : estimator
        An evsolve estimator, or a Pipeline or search that ends in one. It is cloned for each fold.
    X : array-like
        Rows as the estimator takes them.
    y : array-like of shape (n_rows,)
        The class of each row.
    cv : int, splitter or iterable, default=5
        The folds, as for `cross_val_predict`. Each row must be tested exactly once.
    groups : array-like, optional
        For `cv`, and for an inner search or calibrator whose own folds keep groups together.
    sample_weight : array-like, optional
        Frequencies, for the last step; under metadata routing, for whatever requests them.
    params : dict, optional
        Further arguments of the estimator's `fit`, as for `cross_val_predict`.
    n_jobs : int, optional
        The number of folds to work on at once.

    Returns
    -------
    PredictiveBelief
        One mass function for each row, in the rows' order. Every fold has the classes of the whole table.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from evsolve import EvidentialLogisticRegression, cross_val_belief
    >>> X, y = make_classification(n_samples=30, n_features=4, random_state=0)
    >>> belief = cross_val_belief(EvidentialLogisticRegression(l2=1.0), X, y, cv=3)
    >>> belief.belief().shape
    (30, 2)
    """
    inputs.check_aligned(X=X, y=y, groups=groups, sample_weight=sample_weight)
    if y is None:
        raise InputError("cross_val_belief needs the labels y.")
    if sample_weight is not None:
        sample_weight = inputs.checked_weights(sample_weight, len(y))
    params = fit_arguments(estimator, params, sample_weight, groups)

    estimator = clone(estimator)
    keeps_order = _declare_classes(estimator, y, params)
    rows = out_of_fold(
        _belief_rows, estimator, X, y, cv=cv, groups=groups, params=params, n_jobs=checked_jobs(n_jobs)
    )
    belief = _joined(rows)
    if not keeps_order:
        belief.order = None
    return belief


def _declare_classes(estimator: Any, y: Any, params: dict[str, Any]) -> bool:
    """Declare the classes of the whole table in `estimator`, so that a fold keeps those that it lacks.

    Returns whether the order of the declared classes means anything: that of sorted text does not.
    """
    model, prefix, _ = innermost(estimator)
    if _has_own_classes(model):
        return True
    if not hasattr(model, "predict_belief"):
        raise InputError(f"The estimator must end in one of evsolve's, not {type(model).__name__}.")
    if params.get(fit_argument(estimator, "trials")) is not None:
        return True  # y counts successes, and the classes are failure and success

    weights = inputs.checked_weights(params.get(fit_argument(estimator, "sample_weight")), len(y))
    whole = labelled(len(y), y, weights, None, None)
    ordered = whole.declared or natural_order(whole.classes) is not None
    if ordered or not isinstance(model, EvidentialOrdinalRegression):  # which must refuse plain text
        estimator.set_params(**{f"{prefix}classes": whole.classes.tolist()})
    return ordered


def _has_own_classes(model: Any) -> bool:
    """Whether the model's classes are settled before it sees any label."""
    if isinstance(model, FrozenEstimator) or getattr(model, "classes", None) is not None:
        return True
    if isinstance(model, EvidentialCalibrator):
        return _has_own_classes(innermost(model.estimator).estimator)
    return False


def _belief_rows(fitted: Any, X: Any) -> NDArray[Any]:
    """Return for each row of a fold a record of the fold's beliefs and the row's position in them."""
    belief = predict_belief(fitted, X)
    rows = np.empty(len(belief), dtype=[("belief", object), ("position", np.int64)])
    rows["belief"].fill(belief)
    rows["position"] = np.arange(len(belief))
    return rows


def _joined(rows: NDArray[Any]) -> PredictiveBelief:
    """Gather the beliefs that the records from `_belief_rows` point to into one batch."""
    folds = []
    starts = {}
    n_joined = 0
    for belief in rows["belief"][rows["position"] == 0]:
        folds.append(belief)
        starts[id(belief)] = n_joined
        n_joined += len(belief)
    row_starts = np.array([starts[id(belief)] for belief in rows["belief"]])
    return PredictiveBelief.concatenate(folds)[row_starts + rows["position"]]
