"""Partial classification (Ma and Denœux, 2021): choose the set of classes of least expected loss.

A set's loss is a weighted mean of its classes' losses, from the least to the greatest. The weights are the
most even ones whose *imprecision*, the mean rank from 0 for the greatest loss to 1 for the least, is given.
"""

from functools import lru_cache

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve.belief.decisions import TIE, UPPER, best_likeliest_set, loss_range
from evsolve.belief.subsets import class_count, members, subset_sums
from evsolve.errors import LimitError

MAX_CLASSES_WITH_LOSS = 8
_BISECTIONS = 60
_SIZE_PENALTY = 2  # for each class in a tied set; it outweighs the preferences, which sum to 1


@lru_cache(maxsize=16)
def set_weights(n_classes: int, imprecision: float) -> Floats:
    """Return the weights of a set's losses, least loss first, in one row for each size from 0 to n_classes.

    The weights fall geometrically. Bisection finds the ratio that gives them the wanted imprecision.
    """
    sizes = np.arange(n_classes + 1)[:, None]
    position = np.arange(n_classes)
    in_set = position < np.maximum(sizes, 1)
    rank = (sizes - 1 - position) / np.maximum(sizes - 1, 1)

    ratio = np.full((n_classes + 1, 1), 0.5)
    for step in 0.5 ** np.arange(2, _BISECTIONS):
        weights = np.where(in_set, ratio**position, 0.0)
        weights /= weights.sum(axis=1, keepdims=True)
        mean_rank = (weights * rank).sum(axis=1, keepdims=True)
        ratio = ratio + step * np.sign(mean_rank - imprecision)
    return weights


def extended_loss(loss: Floats, imprecision: float) -> Floats:
    """Return the loss of choosing each non-empty set (columns) when each class (rows) is the true one."""
    n_classes = len(loss)
    if n_classes > MAX_CLASSES_WITH_LOSS:
        raise LimitError(f"Sets are chosen under a loss matrix for up to {MAX_CLASSES_WITH_LOSS} classes.")
    sets = members(n_classes)[1:]
    # Classes outside a set are given the greatest loss, so that they sort last, where the weights are zero.
    member_losses = np.where(sets, loss[:, None], loss.max())
    weights = set_weights(n_classes, imprecision)[sets.sum(axis=1)]
    return (np.sort(member_losses, axis=2) * weights).sum(axis=2)


def expected_loss_bound(mass: Floats, bound: int, imprecision: float, set_losses: Floats | None) -> Floats:
    """Return each row's `LOWER` or `UPPER` expected loss of choosing each non-empty set.

    `set_losses` comes from `extended_loss`, or is None for the 0-1 loss.
    """
    n_classes = class_count(mass)
    sets = members(n_classes)[1:]
    if set_losses is not None:
        return mass[:, 1:] @ loss_range(sets, set_losses)[:, bound]

    belief = subset_sums(mass)
    if bound == UPPER:
        chance_of_truth = belief[:, 1:]
    else:
        belief_of_complement = belief[:, -2::-1]
        chance_of_truth = 1 - belief_of_complement
    utility_if_right = set_weights(n_classes, imprecision)[sets.sum(axis=1), 0]
    return 1 - chance_of_truth * utility_if_right


def best_leading_set(probabilities: Floats, imprecision: float, preference: Floats) -> Bools:
    """Return the flags of each row's best set under the 0-1 loss and given probabilities."""
    worth = set_weights(probabilities.shape[1], imprecision)[1:, 0]
    return best_likeliest_set(probabilities, worth, preference)


def best_set(expected_loss: Floats, preference: Floats) -> Bools:
    """Return the flags of each row's best set, given the expected loss of every non-empty set.

    A tie goes to the smaller set, then to the preferred classes.
    """
    sets = members(preference.shape[1])[1:]
    tied = expected_loss <= expected_loss.min(axis=1, keepdims=True) + TIE
    merit = preference @ sets.T - _SIZE_PENALTY * sets.sum(axis=1)
    best = np.where(tied, merit, -np.inf).argmax(axis=1)
    return sets[best]
