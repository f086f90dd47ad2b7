"""Estimated mass functions of some rows, and the repairs that make them true ones.

An estimate's *quantities* are the belief, plausibility and pignistic probability of each class and the
ignorance; then, up to `MAX_FULL_CLASSES`, the mass of each set and the belief of each set.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.belief import MAX_FULL_CLASSES, ClassSummary, MassTables
from evsolve.belief.subsets import members, singletons, subset_sums, superset_minima

_REPAIR_ROUNDS = 3
MARGIN = 1e-14  # keeps a belief below its probability however either is summed


def summary_size(n_classes: int) -> int:
    """Return how many quantities come before the masses."""
    return 3 * n_classes + 1


def set_count(n_classes: int) -> int:
    """Return how many sets get masses of their own: all, or with too many classes none."""
    return 1 << n_classes if n_classes <= MAX_FULL_CLASSES else 0


def quantity_count(n_classes: int) -> int:
    return summary_size(n_classes) + 2 * set_count(n_classes)


class Estimates(NamedTuple):
    """The quantities of some rows, their standard errors, and how many draws or nodes each row took."""

    mean: Floats  # (rows, quantities)
    stderr: Floats
    draws: Ints

    @classmethod
    def joined(cls, parts: Iterable["Estimates"]) -> "Estimates":
        """Return the rows of all the parts, in order."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Ints) -> "Estimates":
        return Estimates(self.mean[rows], self.stderr[rows], self.draws[rows])

    def put(self, rows: Ints | Bools, part: "Estimates") -> None:
        """Overwrite some rows."""
        self.mean[rows] = part.mean
        self.stderr[rows] = part.stderr
        self.draws[rows] = part.draws

    def leading(self, width: int | None) -> "Estimates":
        """Return the first `width` quantities, or all for None."""
        return Estimates(self.mean[:, :width], self.stderr[:, :width], self.draws)

    def room_for(self, n_rows: int) -> "Estimates":
        """Return unfilled arrays for the same quantities of this many rows."""
        mean = np.empty((n_rows, self.mean.shape[1]))
        stderr = np.empty((n_rows, self.stderr.shape[1]))
        return Estimates(mean, stderr, np.empty(n_rows, np.int64))

    def summaries(self, n_classes: int) -> tuple[ClassSummary, ClassSummary]:
        """Return the summary and its standard errors."""
        return _summary(self.mean, n_classes), _summary(self.stderr, n_classes)

    def tables(self, n_classes: int) -> MassTables:
        """Return the masses of all sets, with their standard errors and those of the beliefs."""
        masses = _masses(n_classes)
        return MassTables(self.mean[:, masses], self.stderr[:, masses], self.stderr[:, masses.stop :])


def _masses(n_classes: int) -> slice:
    """Return where the masses stand among the quantities."""
    first = summary_size(n_classes)
    return slice(first, first + set_count(n_classes))


def _summary(quantities: Floats, k: int) -> ClassSummary:
    belief = quantities[:, :k]
    plausibility = quantities[:, k : 2 * k]
    pignistic = quantities[:, 2 * k : 3 * k]
    return ClassSummary(belief, plausibility, pignistic, quantities[:, 3 * k])


def vacuous_quantities(n_rows: int, n_classes: int) -> Estimates:
    """Return total ignorance for each row."""
    mean = np.zeros((n_rows, quantity_count(n_classes)))
    summary = _summary(mean, n_classes)
    summary.plausibility[:] = 1.0
    summary.pignistic[:] = 1 / n_classes
    summary.ignorance[:] = 1.0
    if set_count(n_classes):  # the set of all classes comes last, among the masses and among the beliefs
        mean[:, _masses(n_classes).stop - 1] = 1.0
        mean[:, -1] = 1.0
    return Estimates(mean, np.zeros(mean.shape), np.zeros(n_rows, np.int64))


def make_valid(raw: Floats, centre: Floats) -> Floats:
    """Return the quantities of true mass functions near `raw`, with belief <= `centre` <= plausibility.

    Control variates can leave a mass slightly negative, or a belief slightly too high.
    """
    n_classes = centre.shape[1]
    if set_count(n_classes):
        mass = _without_negatives(raw[:, _masses(n_classes)], n_classes)
        return of_masses(mass, centre)
    belief, plausibility, pignistic, ignorance = _summary(raw.clip(0.0, 1.0), n_classes)
    pignistic /= pignistic.sum(axis=1, keepdims=True)
    belief = np.minimum(belief, np.minimum(pignistic, centre))
    plausibility = np.maximum(plausibility, np.maximum(pignistic, centre))
    ignorance = np.minimum(ignorance, plausibility.min(axis=1))
    return np.column_stack([belief, plausibility, pignistic, ignorance])


def of_masses(mass: Floats, centre: Floats) -> Floats:
    """Return the quantities of masses (rows, 2**K).

    Where a set's belief is above its probability under `centre`, the masses of its subsets shrink, and
    the set of all classes gets what they lose.
    """
    n_classes = centre.shape[1]
    probabilities = np.zeros_like(mass)
    probabilities[:, singletons(n_classes)] = centre * (1 - MARGIN)
    ceiling = subset_sums(probabilities)
    ceiling[:, -1] = np.inf
    belief = subset_sums(mass)
    excessive = belief > ceiling
    if excessive.any():
        allowed_share = np.divide(ceiling, belief, out=np.ones_like(mass), where=excessive)
        kept = mass * superset_minima(allowed_share)
        kept[:, -1] += (mass - kept).sum(axis=1)
        mass = kept
        belief = subset_sums(kept)

    # Unlike BLAS, einsum gives a row the same digits in any batch.
    summary = np.einsum("is,qs->iq", mass, _summariser(n_classes))
    plausibility = _summary(summary, n_classes).plausibility
    np.maximum(plausibility, centre, out=plausibility)
    return np.hstack([np.minimum(summary, 1.0), mass, belief])


def _without_negatives(mass: Floats, n_classes: int) -> Floats:
    """Set each negative mass to zero, and take the shortfall from sets with one class more or fewer.

    That moves the fewest beliefs.
    """
    for _ in range(_REPAIR_ROUNDS):
        negative = np.flatnonzero(mass < 0)
        if not len(negative):
            break
        shortfall = -mass.ravel()[negative]
        neighbours = negative[:, None] ^ singletons(n_classes)
        mass = np.maximum(mass, 0.0)
        supply = mass.ravel()[neighbours].sum(axis=1)
        share = np.minimum(shortfall / np.maximum(supply, 1e-300), 1.0)
        share_taken = np.bincount(neighbours.ravel(), share.repeat(n_classes), mass.size)
        mass *= 1 - share_taken.reshape(mass.shape)
        mass.flat[negative] -= shortfall - share * supply  # what the neighbours could not give
    mass = np.maximum(mass, 0.0)
    return mass / mass.sum(axis=1, keepdims=True)


@cache
def _summariser(n_classes: int) -> Floats:
    """Return the linear map from masses to the summary."""
    plausibility = members(n_classes).T
    belief = np.arange(1 << n_classes) == singletons(n_classes)[:, None]
    pignistic = plausibility / np.maximum(plausibility.sum(axis=0), 1)
    ignorance = plausibility.all(axis=0)
    return np.vstack([belief, plausibility, pignistic, ignorance])
