"""Warm starts for the problems of one row.

The loss of (37) is a convex function of ln u, so each solved problem gives a plane below it for every other
problem of its class. The highest plane proves a possibility negligible, or else names the solved problem
that is nearest in the likelihood's own geometry, from which to start. Slot 0 holds the unconstrained
maximum, whose start is β* of Proposition 1.

A cache lives for one row's computation, so that no result depends on earlier calls or on other rows.
"""

import math
from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined
from evsolve._simd.lanes import PADDING, WIDTH, if_less, item, lane_numbers, largest, load, maximum, splat
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats, Ints

MAX_SLOTS = 256  # for each class
MAX_ENTRIES = 2**21  # of all the stored points together
_ABSOLUTE_MARGIN = 1.0  # on a plane's height, for the error of its multipliers
_RELATIVE_MARGIN = 1.05


class WarmStarts(NamedTuple):
    """The solved problems of one row: for each class and slot, a plane and a point."""

    planes: Floats  # (K, K + 1, slots): loss >= planes[k, K] - planes[k, :K] @ ln u
    points: Floats  # (K, slots, width), in the coordinates of the solver that owns the cache
    stored: Ints  # (K,): how many solutions each class has been offered

    @classmethod
    def empty(cls, n_classes: int, width: int, wanted: int = MAX_SLOTS) -> "WarmStarts":
        """Allocate `wanted` slots for points of length `width`, or as many as MAX_ENTRIES allows."""
        affordable = min(wanted, MAX_ENTRIES // (n_classes * width))
        slots = max(PADDING, affordable // PADDING * PADDING)
        return cls(
            aligned_zeros(n_classes, n_classes + 1, slots),
            aligned_zeros(n_classes, slots, width),
            np.zeros(n_classes, dtype=np.int64),
        )


@inlined
def negligible_loss(accuracy: float) -> float:
    """Return the height above which a plane proves a possibility to be zero, within `accuracy`."""
    return _ABSOLUTE_MARGIN - _RELATIVE_MARGIN * math.log(accuracy)


@inlined
def highest_plane(cache: WarmStarts, k: int, log_u: Floats) -> tuple[float, int]:
    """Return a lower bound on the loss above its minimum, and the slot that gives it."""
    n_classes = len(log_u)
    filled = min(cache.stored[k] + 1, cache.points.shape[1])
    best = splat(0.0)  # each lane keeps the highest of its own slots
    best_slot = splat(0.0)
    for start in range(0, filled, WIDTH):
        height = load(cache.planes, (k, n_classes, start))
        for other in range(n_classes):
            height -= item(log_u, other) * load(cache.planes, (k, other, start))
        slot = lane_numbers() + start
        height = if_less(slot, filled, height, 0.0)
        best_slot = if_less(best, height, slot, best_slot)
        best = maximum(best, height)
    bound = largest(best)
    winning_slots = if_less(best, bound, 0.0, best_slot)
    return bound, int(largest(winning_slots))


@inlined
def remember(cache: WarmStarts, k: int, log_u: Floats, loss: float, multipliers: Floats) -> int:
    """Store the plane of a solved problem, and return the slot for its point.

    `multipliers` has one entry a class and sums to zero. The first half of the slots is never overwritten,
    since early draws are spread evenly; the second half holds the latest solutions.
    """
    cache.stored[k] += 1
    half = cache.points.shape[1] // 2
    slot = cache.stored[k]
    if slot >= 2 * half:
        slot = half + slot % half
    intercept = loss
    for other in range(len(log_u)):
        cache.planes[k, other, slot] = multipliers[other]
        intercept += multipliers[other] * log_u[other]
    cache.planes[k, len(log_u), slot] = intercept
    return slot
