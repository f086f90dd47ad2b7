"""The latent belief function of a linear softmax classifier (Denœux 2019).

Each class k has a weight of evidence w⁺ for it and w⁻ against it. Dempster's rule on the 2K simple mass
functions has a closed form. With p_k = exp(-w⁻_k), and up to one factor,

    m(A) = Π_{k ∈ A} p_k Π_{k ∉ A} (1 - p_k),  plus p_k (exp(w⁺_k) - 1) where A = {k}.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evsolve._util.arrays import Floats, Ints
from evsolve.belief.labels import as_labels, finite_floats
from evsolve.belief.masses import MassFunctions
from evsolve.belief.storage import ClassSummary, MassTables, table_rows
from evsolve.belief.subsets import singletons
from evsolve.errors import InputError


def latent_belief(
    centred_features: ArrayLike,
    coefficients: ArrayLike,
    intercepts: ArrayLike,
    classes: Iterable[Any] | None = None,
) -> MassFunctions:
    """Read a fitted softmax classifier as mass functions, by treating each feature as a piece of evidence.

    This is the construction of Denœux (2019). It measures how weak or conflicting a row's features are. It
    does not measure the uncertainty of the coefficients, as `predict_belief` does.

    Parameters
    ----------
    centred_features : array-like of shape (n_rows, n_features)
        The features minus their training means.
    coefficients : array-like of shape (n_classes, n_features) or (1, n_features)
        The slopes, against any baseline. One row sets the second of two classes against the first.
    intercepts : array-like of shape (n_classes,) or (1,)
        The logits at the training means.
    classes : sequence, optional
        The labels. By default they are 0, 1, and so on.

    Returns
    -------
    MassFunctions
        One mass function for each row. Its `normalized_plausibility()` is the classifier's probability.
    """
    features = finite_floats(centred_features, "centred_features")
    slopes = finite_floats(coefficients, "coefficients")
    offsets = finite_floats(intercepts, "intercepts")
    if features.ndim != 2 or offsets.ndim != 1 or slopes.shape != (len(offsets), features.shape[1]):
        raise InputError(
            "Features, coefficients and intercepts must have shapes (rows, J), (K, J) and (K,), "
            f"not {features.shape}, {slopes.shape} and {offsets.shape}."
        )
    if len(offsets) == 1:
        slopes = np.vstack([np.zeros_like(slopes), slopes])
        offsets = np.append(0.0, offsets)
    if classes is None:
        classes = range(len(offsets))
    labels = as_labels(classes)
    if len(labels) != len(offsets):
        raise InputError(f"The coefficients are for {len(offsets)} classes, but {len(labels)} are named.")

    support, doubt = _weights_of_evidence(features, slopes - slopes.mean(axis=0), offsets - offsets.mean())
    summary = _summary(support, doubt)
    tables = partial(_tables, summary, support, doubt)
    return MassFunctions.from_summary(labels, summary, summary.zeros(), tables)


def _weights_of_evidence(features: Floats, slopes: Floats, offsets: Floats) -> tuple[Floats, Floats]:
    """Return the total weights for each class (w⁺) and against it (w⁻), each (n_rows, n_classes)."""
    if features.shape[1] == 0:  # the intercept is then the only piece of evidence
        features = np.zeros((len(features), 1))
        slopes = np.zeros((len(offsets), 1))
    offset_per_feature = offsets[:, None] / features.shape[1]
    support = np.empty((len(features), len(offsets)))
    doubt = np.empty_like(support)
    with np.errstate(over="ignore"):
        for rows in table_rows(len(features), slopes.size):
            weights = features[rows, None, :] * slopes + offset_per_feature
            support[rows] = np.maximum(weights, 0).sum(axis=2)
            doubt[rows] = np.maximum(-weights, 0).sum(axis=2)
    if not (np.isfinite(support).all() and np.isfinite(doubt).all()):
        raise InputError(
            "The weights of evidence overflow; check the scale of the features and coefficients."
        )
    return support, doubt


def _summary(support: Floats, doubt: Floats) -> ClassSummary:
    """Compute the values of single classes from the weights of evidence, without any table of sets.

    Every term is a product of numbers in [0, 1], so that large weights neither overflow nor cancel.
    """
    logits = support - doubt
    greatest_logit = logits.max(axis=1, keepdims=True)
    plausibility = np.exp(logits - greatest_logit)  # up to a common factor, as all is until `total`
    kept = np.exp(-doubt)
    excluded = -np.expm1(-doubt)

    # A class's plausibility comes from its own support, or else from a set that no evidence has cut it from.
    direct = -np.expm1(-support)
    indirect = np.exp(-support)
    pignistic = plausibility * (direct + indirect * _mean_share(kept, excluded))
    belief = plausibility * (direct + indirect * _product_of_others(excluded))
    ignorance = np.exp(-doubt.sum(axis=1, keepdims=True) - greatest_logit)

    total = pignistic.sum(axis=1, keepdims=True)
    return ClassSummary(
        belief=belief / total,
        plausibility=np.minimum(plausibility / total, 1.0),
        pignistic=pignistic / total,
        ignorance=(ignorance / total)[:, 0],
    )


def _mean_share(kept: Floats, excluded: Floats) -> Floats:
    """Return for each class k the mean of 1 / |A| over the sets A that hold it.

    That is ∫ Π_{l≠k} (1 - p_l + p_l t) dt over [0, 1]: a polynomial, which Gauss-Legendre quadrature
    integrates exactly.
    """
    nodes, weights = np.polynomial.legendre.leggauss(kept.shape[1] // 2 + 1)
    share = np.zeros_like(kept)
    for node, weight in zip(nodes, weights, strict=True):
        share += weight / 2 * _product_of_others(excluded + kept * (node + 1) / 2)
    return share


def _product_of_others(factors: Floats) -> Floats:
    """Return for each entry the product of the others in its row. Nothing is divided, since some may be 0."""
    ones = np.ones((len(factors), 1))
    before = np.cumprod(np.hstack([ones, factors[:, :-1]]), axis=1)
    after = np.cumprod(np.hstack([ones, factors[:, :0:-1]]), axis=1)[:, ::-1]
    return before * after


def _tables(summary: ClassSummary, support: Floats, doubt: Floats, rows: Ints) -> MassTables:
    """Build the masses of all sets for some rows. Each class in turn doubles the table."""
    n_classes = doubt.shape[1]
    kept = np.exp(-doubt[rows])
    excluded = -np.expm1(-doubt[rows])
    # Pl(k) exp(-w⁺_k) is p_k times the common factor, so a set's mass grows from that of its first class.
    as_first_class = summary.plausibility[rows] * np.exp(-support[rows])

    mass = np.zeros((len(rows), 1))
    earlier_excluded = np.ones(len(rows))
    for k in range(n_classes):
        without_class = mass * excluded[:, k, None]
        with_class = mass * kept[:, k, None]
        with_class[:, 0] = earlier_excluded * as_first_class[:, k]
        mass = np.hstack([without_class, with_class])
        earlier_excluded = earlier_excluded * excluded[:, k]
    mass[:, singletons(n_classes)] = summary.belief[rows]
    return MassTables.exact(mass)
