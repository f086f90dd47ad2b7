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
    """Mass functions whose normalised plausibilities are softmax(features @ coefficients.T + intercepts).

    Parameters
    ----------
    centred_features : (rows, J), the features minus their training means.
    coefficients : (K, J), with any baseline; or (1, J), the second of two classes against the first.
    intercepts : (K,) or (1,), the logits at the training means.
    classes : K labels, by default 0 to K - 1.
    """
    features = finite_floats(centred_features, "centred_features")
    slopes, offsets = finite_floats(coefficients, "coefficients"), finite_floats(intercepts, "intercepts")
    if features.ndim != 2 or offsets.ndim != 1 or slopes.shape != (len(offsets), features.shape[1]):
        raise InputError(
            "Features, coefficients and intercepts must have shapes (rows, J), (K, J) and (K,), "
            f"not {features.shape}, {slopes.shape} and {offsets.shape}."
        )
    if len(offsets) == 1:
        slopes, offsets = np.vstack([0 * slopes, slopes]), np.append(0.0, offsets)
    labels = as_labels(range(len(offsets)) if classes is None else classes)
    if len(labels) != len(offsets):
        raise InputError(f"The coefficients are for {len(offsets)} classes, but {len(labels)} are named.")

    support, doubt = _weights_of_evidence(features, slopes - slopes.mean(axis=0), offsets - offsets.mean())
    summary = _summary(support, doubt)
    return MassFunctions.from_summary(
        labels, summary, summary.zeros(), partial(_tables, summary, support, doubt)
    )


def _weights_of_evidence(features: Floats, slopes: Floats, offsets: Floats) -> tuple[Floats, Floats]:
    """(rows, K) each: w⁺ and w⁻."""
    if features.shape[1] == 0:  # the intercept is then the only piece of evidence
        features, slopes = np.zeros((len(features), 1)), np.zeros((len(offsets), 1))
    support, doubt = np.empty((2, len(features), len(offsets)))
    with np.errstate(over="ignore"):
        for rows in table_rows(len(features), slopes.size):
            weights = features[rows, None, :] * slopes + offsets[:, None] / features.shape[1]
            support[rows] = np.maximum(weights, 0).sum(axis=2)
            doubt[rows] = np.maximum(-weights, 0).sum(axis=2)
    if not (np.isfinite(support).all() and np.isfinite(doubt).all()):
        raise InputError(
            "The weights of evidence overflow; check the scale of the features and coefficients."
        )
    return support, doubt


def _summary(support: Floats, doubt: Floats) -> ClassSummary:
    """Every term is a product of numbers in [0, 1], so that large weights neither overflow nor cancel."""
    logits = support - doubt
    top = logits.max(axis=1, keepdims=True)
    plausibility = np.exp(logits - top)
    kept, excluded = np.exp(-doubt), -np.expm1(-doubt)
    direct, indirect = -np.expm1(-support), np.exp(-support)
    # The mean of 1 / |A| over the sets that hold k is ∫ Π_{l≠k} (1 - p_l + p_l t) dt over [0, 1]:
    # a polynomial, which Gauss-Legendre quadrature integrates exactly.
    nodes, weights = np.polynomial.legendre.leggauss(support.shape[1] // 2 + 1)
    share = sum(
        weight / 2 * _product_of_others(excluded + kept * (node + 1) / 2)
        for node, weight in zip(nodes, weights, strict=True)
    )
    pignistic = plausibility * (direct + indirect * share)
    belief = plausibility * (direct + indirect * _product_of_others(excluded))
    total = pignistic.sum(axis=1, keepdims=True)
    ignorance = np.exp(-doubt.sum(axis=1, keepdims=True) - top) / total
    return ClassSummary(
        belief / total, np.minimum(plausibility / total, 1.0), pignistic / total, ignorance[:, 0]
    )


def _product_of_others(factors: Floats) -> Floats:
    ones = np.ones((len(factors), 1))
    before = np.cumprod(np.hstack([ones, factors[:, :-1]]), axis=1)
    return before * np.cumprod(np.hstack([ones, factors[:, :0:-1]]), axis=1)[:, ::-1]


def _tables(summary: ClassSummary, support: Floats, doubt: Floats, rows: Ints) -> MassTables:
    # Pl(k) exp(-w⁺_k) is p_k times the common factor, so a set's mass grows from that of its first class.
    seeds = summary.plausibility[rows] * np.exp(-support[rows])
    kept, excluded = np.exp(-doubt[rows]), -np.expm1(-doubt[rows])
    mass, none_yet = np.zeros((len(rows), 1)), np.ones(len(rows))
    for k in range(doubt.shape[1]):
        mass = np.hstack([mass * excluded[:, k, None], mass * kept[:, k, None]])
        mass[:, 1 << k] = none_yet * seeds[:, k]
        none_yet = none_yet * excluded[:, k]
    mass[:, singletons(doubt.shape[1])] = summary.belief[rows]
    return MassTables.exact(mass)
