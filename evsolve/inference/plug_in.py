"""Class probabilities at the maximum of the likelihood, or their limit on separated data."""

import numpy as np
from scipy.special import softmax

from evsolve.arrays import Bools, Floats
from evsolve.inference.separation import Limits, contrast_normals
from evsolve.model.coordinates import row_blocks
from evsolve.model.fitted import Fit

TIE = 1e-9


def plug_in(fit: Fit, features: Floats) -> tuple[Floats, Bools]:
    """(rows, K) probabilities for encoded rows, and whether each row's are unique, or else void."""
    likelihood = fit.likelihood
    probabilities, unique = (
        np.empty((len(features), likelihood.n_classes)),
        np.empty(len(features), dtype=bool),
    )
    limits = None if fit.separation is None else Limits(likelihood, fit.separation)
    width = features.shape[1] if limits is None else likelihood.n_classes * likelihood.size
    for block in row_blocks(len(features), width):
        rows, known = fit.coordinates.transform(features[block]), fit.coordinates.identified(features[block])
        logits = fit.logits(rows)
        if limits is not None:
            leads = _leads(fit, limits, rows[known])
            logits[known] -= np.where(leads > 0, np.inf, 0.0)
            known[known] = (leads >= 0).all(axis=1)
        probabilities[block], unique[block] = softmax(logits, axis=1), known
    return probabilities, unique


def _leads(fit: Fit, limits: Limits, rows: Floats) -> Floats:
    """(rows, K): where the leading logit less each other one goes; see `Limits.of`."""
    n_classes = fit.likelihood.n_classes
    leader = (rows @ fit.likelihood.by_class(limits.separation.direction).T).argmax(axis=1)
    others = np.tile(np.arange(n_classes), len(rows))
    normals = contrast_normals(
        fit.likelihood, rows.repeat(n_classes, axis=0), leader.repeat(n_classes), others
    )
    return limits.of(normals).reshape(-1, n_classes)


def settle_ties(probabilities: Floats) -> Floats:
    """Make those within `TIE` of a row's largest equal, so that the first class wins a tie."""
    tied = probabilities >= probabilities.max(axis=1, keepdims=True) - TIE
    shared = (probabilities * tied).sum(axis=1, keepdims=True) / tied.sum(axis=1, keepdims=True)
    return np.where(tied, shared, probabilities)
