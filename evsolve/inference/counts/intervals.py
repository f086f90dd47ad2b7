"""Simultaneous confidence intervals for class probabilities, and the belief function that they support."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainccinv, betaincinv, chdtri

from evsolve._util.arrays import Bools, Floats
from evsolve.belief import MassFunctions
from evsolve.belief.labels import Labels
from evsolve.belief.storage import check_full_frame
from evsolve.belief.subsets import members, undo_subset_sums
from evsolve.errors import LimitError

MAX_UNORDERED_CLASSES = 12
MAX_ORDERED_CLASSES = 100
ROUNDING = 1e-14


class Intervals(NamedTuple):
    """Confidence intervals that hold all the class probabilities at once: the result of `count_intervals`.

    Attributes
    ----------
    lower : ndarray of shape (n_classes,)
        The lower end for each class.
    upper : ndarray of shape (n_classes,)
        The upper end for each class.
    """

    lower: Floats
    upper: Floats

    def lower_probability(self, sets: Bools | None = None) -> Floats:
        """Compute the least probability of sets of classes that the intervals allow.

        Parameters
        ----------
        sets : ndarray of bool, of shape (..., n_classes), optional
            The classes in each set. By default all sets are taken, in the binary order of `MassFunctions`.

        Returns
        -------
        ndarray of shape (...)
            The sum of the lower ends inside each set or, if it is greater, one minus the sum of the upper
            ends outside it.
        """
        if sets is None:
            check_full_frame(len(self.lower))
            sets = members(len(self.lower))
        return np.maximum(sets @ self.lower, 1 - ~sets @ self.upper)


def goodman(counts: Floats, alpha: float) -> Intervals:
    """Return Goodman's intervals, whose coverage is asymptotic. Their ends are the roots of a quadratic."""
    total = counts.sum()
    quantile = chdtri(1, alpha / len(counts))  # of chi-squared, with Bonferroni's correction
    discriminant = quantile * (quantile + 4 * counts * (total - counts) / total)
    numerator = quantile + 2 * counts + np.sqrt(discriminant)
    upper = np.where(counts == total, 1.0, numerator / (2 * (total + quantile)))
    # The smaller root comes from the product of the roots, which does not cancel.
    lower = 2 * counts**2 / (total * numerator)
    return Intervals(lower, upper)


def clopper_pearson(counts: Floats, alpha: float) -> Intervals:
    """Return Clopper-Pearson intervals with Bonferroni's correction, which cover at any sample size."""
    others = counts.sum() - counts
    tail = alpha / (2 * len(counts))
    lower = np.where(counts > 0, betaincinv(np.maximum(counts, 1), others + 1, tail), 0.0)
    upper = np.where(others > 0, betainccinv(counts + 1, np.maximum(others, 1), tail), 1.0)
    return Intervals(lower, upper)


def unordered_belief(classes: Labels, intervals: Intervals) -> MassFunctions:
    """Return the most committed belief function that nowhere exceeds the intervals' lower probability.

    Up to three classes, and sometimes beyond, the lower probability is itself a belief function. Otherwise
    a linear program finds the masses.
    """
    if len(classes) > MAX_UNORDERED_CLASSES:
        raise LimitError(
            f"Unordered classes are limited to {MAX_UNORDERED_CLASSES} with this method and there are "
            f"{len(classes)}; declare the classes ordered, or use the method 'likelihood' or 'idm'."
        )
    mass = undo_subset_sums(intervals.lower_probability())
    if mass.min() < -ROUNDING:
        from evsolve.programs.counts import most_committed

        mass = most_committed(intervals.lower, intervals.upper)
    return MassFunctions(classes, mass)


def ordered_belief(classes: Labels, intervals: Intervals) -> MassFunctions:
    """Return masses on runs of neighbouring classes, so that each run's belief is its lower probability."""
    size = len(classes)
    if size > MAX_ORDERED_CLASSES:
        raise LimitError(
            f"Ordered classes are limited to {MAX_ORDERED_CLASSES} with this method and there are {size}; "
            "merge neighbouring classes, or use the method 'likelihood' or 'idm'."
        )
    # runs[i, j] holds the classes from i up to but not including j, and is empty where j ≤ i.
    ends = np.arange(size + 1)
    position = np.arange(size)
    runs = (ends[:, None, None] <= position) & (position < ends[:, None])
    lower = intervals.lower_probability(runs)

    # By inclusion and exclusion, a run's mass is what it has beyond the shorter runs inside it.
    whole_run = lower[:-1, 1:]
    without_first = lower[1:, 1:]
    without_last = lower[:-1, :-1]
    without_both = lower[1:, :-1]
    mass = whole_run - without_first - without_last + without_both

    # The mass of a single class is no difference, so it counts however small it is.
    focal = (mass > ROUNDING) | np.diag(mass.diagonal() > 0)
    return MassFunctions.on_sets(classes, runs[:-1, 1:][focal], mass[focal] / mass[focal].sum())
