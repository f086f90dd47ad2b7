"""What lies inside scikit-learn's pipelines, searches and frozen estimators, and how data reach it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from evsolve.errors import InputError


class Layer(NamedTuple):
    """An estimator inside wrappers, and what goes before its arguments' names in the outermost one's."""

    estimator: Any
    set_params_prefix: str
    fit_prefix: str


def routing_enabled() -> bool:
    """Whether scikit-learn's metadata routing is switched on."""
    return get_config()["enable_metadata_routing"]


def layers(estimator: Any) -> Iterator[Layer]:
    """Yield an unfitted estimator, then each that it wraps: a pipeline's last step or a search's model."""
    set_params_prefix = ""
    fit_prefix = ""
    while True:
        yield Layer(estimator, set_params_prefix, fit_prefix)
        if isinstance(estimator, Pipeline):
            name, estimator = estimator.steps[-1]
            set_params_prefix += f"{name}__"
            fit_prefix += f"{name}__"
        elif _is_search(estimator):
            estimator = estimator.estimator
            set_params_prefix += "estimator__"  # a search passes the arguments of `fit` on as they are
        else:
            return


def innermost(estimator: Any) -> Layer:
    """Return the last of the `layers`: the estimator that makes the predictions."""
    return list(layers(estimator))[-1]


def fitted_layers(estimator: Any) -> Iterator[Any]:
    """Yield a fitted estimator, then each that it hands its predictions to."""
    while True:
        yield estimator
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, Pipeline):
            estimator = estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            return


def transformed(steps: list[tuple[str, Any]], X: Any) -> Any:
    """Return the rows after a pipeline's fitted steps, as its `predict` would pass them on.

    A slice of the pipeline would not do: it counts as unfitted if its last step has no state.
    """
    for _, step in steps:
        is_sampler = hasattr(step, "fit_resample")  # imbalanced-learn's steps act only on training rows
        if step is not None and step != "passthrough" and not is_sampler:
            X = step.transform(X)
    return X


def fit_argument(estimator: Any, name: str) -> str:
    """Return the name under which `estimator.fit` takes an argument meant for its innermost estimator."""
    if routing_enabled():
        return name
    return innermost(estimator).fit_prefix + name


def fit_arguments(
    estimator: Any, params: dict[str, Any] | None, sample_weight: Any, groups: Any = None
) -> dict[str, Any]:
    """Collect the keyword arguments of `estimator.fit`.

    Parameters
    ----------
    estimator : estimator
        Unfitted, and perhaps a pipeline or a search.
    params : dict or None
        Arguments that the user has named in scikit-learn's way.
    sample_weight, groups : array-like or None
        Under metadata routing they keep their names, and scikit-learn sends them where they are requested.
        Otherwise the weights go to the last step, and the groups to a search that splits by them.

    Returns
    -------
    dict
        `params`, with the weights and groups added.
    """
    added = {}
    if sample_weight is not None:
        added[fit_argument(estimator, "sample_weight")] = sample_weight
    if groups is not None and routing_enabled():
        added["groups"] = groups

    arguments = dict(params or {})
    repeated = sorted(added.keys() & arguments.keys())
    if repeated:
        raise InputError(f"{repeated[0]} is given twice: as an argument, and among the parameters of fit.")
    if groups is not None and not routing_enabled():
        added |= _groups_for_inner_folds(estimator, groups)
    return added | arguments


def _groups_for_inner_folds(estimator: Any, groups: Any) -> dict[str, Any]:
    """Return the argument that takes the groups to the first layer that makes folds, if it needs them."""
    for layer in layers(estimator):
        if not isinstance(layer.estimator, Pipeline) and _splits_by_groups(layer.estimator):
            return {f"{layer.fit_prefix}groups": groups}
    return {}


def _splits_by_groups(estimator: Any) -> bool:
    """Whether the estimator, or one that it fits, has a `cv` that keeps groups together."""
    if isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "get_params"):
        return False
    splitters = [value for name, value in estimator.get_params().items() if name.split("__")[-1] == "cv"]
    return any(get_routing_for_object(cv).consumes("split", ["groups"]) for cv in splitters)


def _is_search(estimator: Any) -> bool:
    """Whether this is a hyperparameter search, told by its attributes since they have no public base.

    A frozen search shows those attributes, but fits nothing.
    """
    if isinstance(estimator, FrozenEstimator):
        return False
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")
