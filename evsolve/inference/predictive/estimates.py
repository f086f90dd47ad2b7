"""Estimated mass functions of some rows, and the repairs that make them true ones.

An estimate's *quantities* are the belief, plausibility and pignistic probability of each class and the
ignorance; then, up to `MAX_FULL_CLASSES`, the mass of each set and the belief of each set.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.belief import MAX_FULL_CLASSES, ClassSummary, MassTables
from evsolve.belief.subsets import members, singletons, subset_sums, superset_minima

_REPAIR_ROUNDS = 3
MARGIN = 1e-14  # keeps a belief below its probability however either is summed


def summary_size(n_classes: int) -> int:
    return 3 * n_classes + 1


def set_count(n_classes: int) -> int:
    return 1 << n_classes if n_classes <= MAX_FULL_CLASSES else 0


def quantity_count(n_classes: int) -> int:
    return summary_size(n_classes) + 2 * set_count(n_classes)


class Estimates(NamedTuple):
    mean: Floats  # (rows, quantities)
    stderr: Floats
    draws: Ints

    @classmethod
    def joined(cls, parts: Iterable["Estimates"]) -> "Estimates":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def summaries(self, n_classes: int) -> tuple[ClassSummary, ClassSummary]:
        """The summary and its standard errors."""
        return _summary(self.mean, n_classes), _summary(self.stderr, n_classes)

    def tables(self, n_classes: int) -> MassTables:
        first = summary_size(n_classes)
        middle = first + set_count(n_classes)
        return MassTables(self.mean[:, first:middle], self.stderr[:, first:middle], self.stderr[:, middle:])


def _summary(quantities: Floats, k: int) -> ClassSummary:
    belief, plausibility, pignistic = (quantities[:, at * k : at * k + k] for at in range(3))
    return ClassSummary(belief, plausibility, pignistic, quantities[:, 3 * k])


def vacuous(n_classes: int) -> Floats:
    """The quantities of total ignorance."""
    whole_frame = np.arange(set_count(n_classes)) == set_count(n_classes) - 1
    return np.concatenate([np.repeat([0.0, 1.0, 1 / n_classes], n_classes), [1.0], whole_frame, whole_frame])


def make_valid(raw: Floats, centre: Floats) -> Floats:
    """The quantities of true mass functions near `raw`, with belief <= `centre` <= plausibility.

    Control variates can leave a mass slightly negative, or a belief slightly too high.
    """
    n_classes = centre.shape[1]
    if set_count(n_classes):
        mass = raw[:, summary_size(n_classes) :][:, : set_count(n_classes)]
        return of_masses(_without_deficits(mass, n_classes), centre)
    belief, plausibility, pignistic, ignorance = _summary(raw.clip(0.0, 1.0), n_classes)
    pignistic /= pignistic.sum(axis=1, keepdims=True)
    belief = np.minimum(belief, np.minimum(pignistic, centre))
    plausibility = np.maximum(plausibility, np.maximum(pignistic, centre))
    return np.column_stack([belief, plausibility, pignistic, np.minimum(ignorance, plausibility.min(axis=1))])


def of_masses(mass: Floats, centre: Floats) -> Floats:
    """The quantities of (rows, 2**K) masses. What a set's belief has above `centre` moves to the frame."""
    n_classes = centre.shape[1]
    ceiling = np.zeros_like(mass)
    ceiling[:, singletons(n_classes)] = centre * (1 - MARGIN)
    belief, ceiling = subset_sums(mass), subset_sums(ceiling)
    ceiling[:, -1] = np.inf
    if (excessive := belief > ceiling).any():
        kept = mass * superset_minima(np.divide(ceiling, belief, out=np.ones_like(mass), where=excessive))
        kept[:, -1] += (mass - kept).sum(axis=1)
        mass, belief = kept, subset_sums(kept)
    summary = np.einsum(
        "is,qs->iq", mass, _summariser(n_classes)
    )  # unlike BLAS, the same digits in any batch
    plausibility = summary[:, n_classes : 2 * n_classes]
    np.maximum(plausibility, centre, out=plausibility)
    return np.hstack([np.minimum(summary, 1.0), mass, belief])


def _without_deficits(mass: Floats, n_classes: int) -> Floats:
    """Sets that differ by one class pay a deficit: that moves the fewest beliefs."""
    for _ in range(_REPAIR_ROUNDS):
        if not len(short := np.flatnonzero(mass < 0)):
            break
        deficit, neighbours = -mass.ravel()[short], short[:, None] ^ singletons(n_classes)
        mass = np.maximum(mass, 0.0)
        supply = mass.ravel()[neighbours].sum(axis=1)
        share = np.minimum(deficit / np.maximum(supply, 1e-300), 1.0)
        mass *= 1 - np.bincount(neighbours.ravel(), share.repeat(n_classes), mass.size).reshape(mass.shape)
        mass.flat[short] -= deficit - share * supply
    mass = np.maximum(mass, 0.0)
    return mass / mass.sum(axis=1, keepdims=True)


@cache
def _summariser(n_classes: int) -> Floats:
    """The map from masses to the summary."""
    held = members(n_classes).T
    alone = np.arange(held.shape[1]) == singletons(n_classes)[:, None]
    return np.vstack([alone, held, held / np.maximum(held.sum(axis=0), 1), held.all(axis=0)])
