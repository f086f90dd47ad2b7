"""Any out-of-fold output, by way of scikit-learn's `cross_val_predict`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import cross_val_predict
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from evsolve.estimators.wrappers import routing_enabled

Output = Callable[[Any, Any], NDArray[Any]]


def out_of_fold(
    output: Output,
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any,
    groups: Any,
    params: dict[str, Any],
    n_jobs: int | None,
) -> NDArray[Any]:
    """Compute each row's output from a clone of the estimator that did not see it.

    Parameters
    ----------
    output : callable
        `output(fitted, X_test)` gives an array with one entry for each test row.
    estimator, X, y, cv, groups, params, n_jobs
        As for `cross_val_predict`. Under metadata routing, the groups must be in `params` as well.

    Returns
    -------
    ndarray
        The outputs, in the order of the rows.
    """
    if routing_enabled():
        groups = None
    adapter = _OutputAsPrediction(estimator, output)
    return cross_val_predict(adapter, X, y, cv=cv, groups=groups, params=params, n_jobs=n_jobs)


class _OutputAsPrediction(BaseEstimator):
    """Passes an output off as `predict`, the one method for which `cross_val_predict` keeps the labels."""

    def __init__(self, estimator: Any, output: Output) -> None:
        self.estimator = estimator
        self.output = output

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.estimator_ = clone(self.estimator).fit(X, y, **params)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self.output(self.estimator_, X))

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.estimator)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)
