"""Partial classification (Ma and Denœux, 2021): choose the set of classes of least expected loss.

A set's loss is a weighted mean of its classes' losses, from the least to the greatest. The weights are the
most even ones whose *imprecision*, the mean rank from 0 for the greatest loss to 1 for the least, is given.
"""

from functools import lru_cache

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve.belief.decisions import TIE
from evsolve.belief.subsets import members
from evsolve.errors import LimitError

MAX_CLASSES_WITH_LOSS = 8
_PREFERENCE = TIE / 100  # the weight of the plug-in probabilities, which settle ties
_BISECTIONS = 60


@lru_cache(maxsize=16)
def set_weights(n_classes: int, imprecision: float) -> Floats:
    """(K + 1, K): for each size of set, the weights of its losses. They fall geometrically."""
    sizes, rank = np.arange(n_classes + 1)[:, None], np.arange(n_classes)
    orness = (sizes - 1 - rank) / np.maximum(sizes - 1, 1)
    ratio = np.full((n_classes + 1, 1), 0.5)
    for step in 0.5 ** np.arange(2, _BISECTIONS):
        weights = ratio**rank * (rank < np.maximum(sizes, 1))
        weights /= weights.sum(axis=1, keepdims=True)
        ratio = ratio + step * np.sign((weights * orness).sum(axis=1, keepdims=True) - imprecision)
    return weights


def extended_loss(loss: Floats, imprecision: float) -> Floats:
    """(K, 2**K - 1): the loss of each non-empty set, for each true class."""
    if len(loss) > MAX_CLASSES_WITH_LOSS:
        raise LimitError(f"Sets are chosen under a loss matrix for up to {MAX_CLASSES_WITH_LOSS} classes.")
    sets = members(len(loss))[1:]
    rising = np.sort(np.where(sets, loss[:, None], loss.max()), axis=2)
    return (rising * set_weights(len(loss), imprecision)[sets.sum(axis=1)]).sum(axis=2)


def best_leading_set(probabilities: Floats, imprecision: float, preference: Floats) -> Bools:
    """Under the 0-1 loss and a probability, the best set of each size holds the likeliest classes."""
    order = np.argsort(-(probabilities + _PREFERENCE * preference), axis=1, kind="stable")
    utility = np.take_along_axis(probabilities, order, axis=1).cumsum(axis=1)
    utility *= set_weights(order.shape[1], imprecision)[1:, 0]
    size = (utility >= utility.max(axis=1, keepdims=True) - TIE).argmax(axis=1) + 1
    return order.argsort(axis=1) < size[:, None]


def best_set(expected_loss: Floats, preference: Floats) -> Bools:
    """From (rows, 2**K - 1) losses. A tie goes to the smaller set, then to the preferred classes."""
    sets = members(preference.shape[1])[1:]
    tied = expected_loss <= expected_loss.min(axis=1, keepdims=True) + TIE
    return sets[np.where(tied, preference @ sets.T - 2 * sets.sum(axis=1), -np.inf).argmax(axis=1)]
