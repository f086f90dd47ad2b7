"""The likelihood-ratio test of one fitted model inside another."""

from typing import Any, NamedTuple

import numpy as np

from evsolve._util.arrays import row_blocks
from evsolve.errors import InputError
from evsolve.inference.checks.chi_squared import chi_squared_tail
from evsolve.inference.checks.grouped import chosen_dispersion
from evsolve.inference.checks.plain_fit import PlainFit, obstacle
from evsolve.inference.fitted_model import FittedModel, fitted_model

_SPAN_TOLERANCE = 1e-6  # the root mean square by which a column of unit variance may leave a span


class LikelihoodRatioTest(NamedTuple):
    """The result of `likelihood_ratio_test`.

    Attributes
    ----------
    statistic : float
        Twice the log-likelihood that the larger model gains, divided by the dispersion.
    df : int
        How many more parameters the larger model has. Those that collinearity makes redundant do not count.
    p_value : float
        The chance of so large a statistic if the smaller model is true, from the chi-squared distribution.
    """

    statistic: float
    df: int
    p_value: float


def likelihood_ratio_test(smaller: Any, larger: Any, *, dispersion: float | str = 1.0) -> LikelihoodRatioTest:
    """Test whether a model fits better than a special case of it.

    Both must be the same kind of model, fitted to the same rows in the same order, with the same weights. The
    smaller one's features must be linear combinations of the larger one's, as a straight line is of a spline.

    Parameters
    ----------
    smaller : fitted estimator
        The model to test. With a formula such as `y ~ 1`, it has only an intercept.
    larger : fitted estimator
        The model that contains it.
    dispersion : float or "auto", default=1.0
        Divides the statistic, as in quasi-likelihood. "auto" estimates it from the larger model, and needs
        grouped data.

    Returns
    -------
    LikelihoodRatioTest
        The `statistic`, its `df` and its `p_value`.

    Raises
    ------
    InputError
        If the models are not nested, or if one has a penalty, a prior, soft targets or sampling weights.

    Examples
    --------
    >>> from evsolve import EvidentialLogisticRegression, likelihood_ratio_test
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> line = EvidentialLogisticRegression().fit(X, y)
    >>> curve = EvidentialLogisticRegression(formula="~ poly(x0, 3)").fit(X, y)
    >>> likelihood_ratio_test(line, curve).df
    2
    """
    small = fitted_model(smaller)
    large = fitted_model(larger)
    for name, model in ("smaller", small), ("larger", large):
        in_the_way = obstacle(model.fit, model.evidence)
        if in_the_way:
            raise InputError(f"There is no likelihood-ratio test, since the {name} model has {in_the_way}.")
    _check_same_data(small, large)
    _check_nested(small, large)

    small_fit = PlainFit.of(small.fit, small.evidence)
    large_fit = PlainFit.of(large.fit, large.evidence)
    df = large_fit.n_parameters - small_fit.n_parameters
    if not df:
        raise InputError("The two models are the same: each one's features combine to give the other's.")
    gain = max(float(large_fit.fit.log_likelihood - small_fit.fit.log_likelihood), 0.0)
    statistic = 2 * gain / chosen_dispersion(dispersion, large.fit, large.evidence)
    return LikelihoodRatioTest(statistic, df, chi_squared_tail(statistic, df))


def _check_same_data(small: FittedModel, large: FittedModel) -> None:
    """Refuse models of different kinds, or whose likelihoods are those of different observations."""
    family = small.fit.family
    if family.name != large.fit.family.name:
        raise InputError(
            f"The {family.name} model is no special case of the {large.fit.family.name} model; "
            "compare their AIC instead."
        )
    small_rows = small.evidence.training
    large_rows = large.evidence.training
    small_labels = small.classes.astype(object)[small_rows.codes]
    large_labels = large.classes.astype(object)[large_rows.codes]
    if not np.array_equal(small_labels, large_labels):
        raise InputError(
            "The models were fitted to different rows or targets. Fit both to the same rows in the same "
            "order, after dropping those that lack a value which either model needs."
        )
    if not np.array_equal(small_rows.weights, large_rows.weights):
        raise InputError("The models were fitted with different weights or trials.")
    if family.needs_class_order and _classes_with_rows(small) != _classes_with_rows(large):
        raise InputError("The models put the classes in different orders.")


def _classes_with_rows(model: FittedModel) -> list[Any]:
    return list(model.classes[model.evidence.training.totals > 0])


def _check_nested(small: FittedModel, large: FittedModel) -> None:
    if _contains(large, small):
        return
    if _contains(small, large):
        raise InputError("The first model contains the second; give the smaller one first.")
    raise InputError(
        "The models are not nested: the larger one's features do not combine to give the smaller one's on "
        "these rows. Compare their AIC instead."
    )


def _contains(outer: FittedModel, inner: FittedModel) -> bool:
    """Return whether, on the training rows, the outer model's columns span the inner one's."""
    outer_features = outer.evidence.training.features
    inner_features = inner.evidence.training.features
    n_outer = outer.fit.coordinates.rank
    width = n_outer + inner.fit.coordinates.rank

    # The triangle of a QR factorisation holds, below the outer columns' rows, what they leave unexplained.
    triangle = np.empty((0, width))
    for rows in row_blocks(len(outer_features), width, fewest=4 * width):
        outer_columns = outer.fit.coordinates.transform(outer_features[rows])
        inner_columns = inner.fit.coordinates.transform(inner_features[rows])
        stacked = np.vstack([triangle, np.hstack([outer_columns, inner_columns])])
        triangle = np.asarray(np.linalg.qr(stacked, mode="r"))
    unexplained = np.linalg.norm(triangle[n_outer:, n_outer:], axis=0)
    return bool((unexplained <= _SPAN_TOLERANCE * np.sqrt(len(outer_features))).all())
