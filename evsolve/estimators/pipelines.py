"""Beliefs through scikit-learn's pipelines, searches and folds."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable

from evsolve._util.checks import checked_jobs
from evsolve._util.parallel import in_order
from evsolve.belief import PredictiveBelief
from evsolve.belief.labels import natural_order
from evsolve.errors import InputError
from evsolve.tables import inputs
from evsolve.tables.targets import labelled


def predict_belief(estimator: Any, X: Any) -> PredictiveBelief:
    """One mass function for each row.

    Parameters
    ----------
    estimator : a fitted evsolve estimator, or a Pipeline or search that ends in one.
    X : rows as its `predict` takes them. A DataFrame's index is kept.
    """
    rows = X
    while not hasattr(estimator, "predict_belief"):
        if isinstance(estimator, Pipeline):
            rows, estimator = estimator[:-1].transform(rows) if len(estimator) > 1 else rows, estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            raise InputError(
                "Beliefs need a fitted evsolve estimator, or a Pipeline or refitted search that ends in one, "
                f"not this {type(estimator).__name__}."
            )
    belief = estimator.predict_belief(rows)
    if isinstance(X, pd.DataFrame | pd.Series) and len(X) == len(belief):
        belief.index = X.index
    return belief


def final_step(estimator: Any) -> tuple[str, Any]:
    """The evsolve estimator at the end of an unfitted one, and the prefix of its parameters."""
    prefix = ""
    while not hasattr(estimator, "predict_belief"):
        if isinstance(estimator, Pipeline):
            prefix, estimator = f"{prefix}{estimator.steps[-1][0]}__", estimator[-1]
        elif hasattr(estimator, "refit"):
            prefix, estimator = f"{prefix}estimator__", estimator.estimator
        else:
            raise InputError(f"The estimator must end in one of evsolve's, not {type(estimator).__name__}.")
    return prefix, estimator


def cross_val_belief(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> PredictiveBelief:
    """Each row's mass function from a model that did not see it, in the rows' order.

    Parameters
    ----------
    estimator : an evsolve estimator, or a Pipeline or search that ends in one. It is cloned for each fold.
    cv, groups, n_jobs : as for `cross_val_predict`. Each row must be tested exactly once.
    sample_weight : frequencies, for the last step.
    """
    inputs.check_aligned(X=X, y=y, groups=groups, sample_weight=sample_weight)
    X, y, groups = indexable(X, y, groups)
    (prefix, last), estimator = final_step(estimator), clone(estimator)
    weights = inputs.checked_weights(sample_weight, len(y))
    whole = labelled(len(y), y, weights, None, last.classes)
    order = whole.classes if whole.declared else natural_order(whole.classes)
    if order is not None or not hasattr(last, "link"):  # every fold gets the whole frame
        estimator.set_params(**{f"{prefix}classes": whole.classes.tolist()})
    folds = list(check_cv(cv, y, classifier=True).split(X, y, groups))
    tested = np.concatenate([test for _, test in folds])
    if not np.array_equal(np.sort(tested), np.arange(len(y))):
        raise InputError("cv must test each row exactly once.")
    key = None if sample_weight is None else prefix.replace("estimator__", "") + "sample_weight"
    parts = in_order(partial(_fold, estimator, X, y, key, weights), folds, checked_jobs(n_jobs))
    belief = PredictiveBelief.concatenate(parts)[np.argsort(tested)]
    belief.order = order
    return belief


def _fold(estimator: Any, X: Any, y: Any, key: str | None, weights: Any, fold: Any) -> PredictiveBelief:
    train, test = fold
    fitted = clone(estimator).fit(
        _safe_indexing(X, train), _safe_indexing(y, train), **({key: weights[train]} if key else {})
    )
    return predict_belief(fitted, _safe_indexing(X, test))
