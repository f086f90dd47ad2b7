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
    """(K,) bounds that hold all the class probabilities at once, at the stated confidence."""

    lower: Floats
    upper: Floats

    def lower_probability(self, sets: Bools | None = None) -> Floats:
        """P⁻(A) = max(Σ_A lower, 1 - Σ_{not A} upper), for (..., K) flags or all sets in binary order."""
        if sets is None:
            check_full_frame(len(self.lower))
            sets = members(len(self.lower))
        return np.maximum(sets @ self.lower, 1 - ~sets @ self.upper)


def goodman(counts: Floats, alpha: float) -> Intervals:
    """Goodman's intervals, whose coverage is asymptotic."""
    total, b = counts.sum(), chdtri(1, alpha / len(counts))
    larger = b + 2 * counts + np.sqrt(b * (b + 4 * counts * (total - counts) / total))
    # The smaller root comes from the product of the roots, which does not cancel.
    upper = np.where(counts == total, 1.0, larger / (2 * (total + b)))
    return Intervals(2 * counts**2 / (total * larger), upper)


def clopper_pearson(counts: Floats, alpha: float) -> Intervals:
    """Clopper-Pearson intervals at level 1 - α/K each, so that coverage holds at any sample size."""
    others, tail = counts.sum() - counts, alpha / (2 * len(counts))
    lower = np.where(counts > 0, betaincinv(np.maximum(counts, 1), others + 1, tail), 0.0)
    upper = np.where(others > 0, betainccinv(counts + 1, np.maximum(others, 1), tail), 1.0)
    return Intervals(lower, upper)


def unordered_belief(classes: Labels, intervals: Intervals) -> MassFunctions:
    """The most committed belief function under P⁻: P⁻ itself where it is one, as up to three classes."""
    if len(classes) > MAX_UNORDERED_CLASSES:
        raise LimitError(
            f"Unordered classes are limited to {MAX_UNORDERED_CLASSES} with this method and there are "
            f"{len(classes)}; declare the classes ordered, or use the method 'likelihood' or 'idm'."
        )
    mass = undo_subset_sums(intervals.lower_probability())
    if mass.min() < -ROUNDING:
        from evsolve.programs.counts import most_committed

        mass = most_committed(*intervals)
    return MassFunctions(classes, mass)


def ordered_belief(classes: Labels, intervals: Intervals) -> MassFunctions:
    """The lecture's closed form: masses on runs of classes, with Bel = P⁻ on every run."""
    size = len(classes)
    if size > MAX_ORDERED_CLASSES:
        raise LimitError(
            f"Ordered classes are limited to {MAX_ORDERED_CLASSES} with this method and there are {size}; "
            "merge neighbouring classes, or use the method 'likelihood' or 'idm'."
        )
    # runs[i, j] holds the classes from i up to but not including j, and is empty where j ≤ i.
    ends, position = np.arange(size + 1), np.arange(size)
    runs = (ends[:, None, None] <= position) & (position < ends[:, None])
    lower = intervals.lower_probability(runs)
    mass = lower[:-1, 1:] - lower[1:, 1:] - lower[:-1, :-1] + lower[1:, :-1]
    focal = (mass > ROUNDING) | np.diag(mass.diagonal() > 0)
    return MassFunctions.on_sets(classes, runs[:-1, 1:][focal], mass[focal] / mass[focal].sum())
