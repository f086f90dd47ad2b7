"""The small quadratic problem (38), solved exactly for WIDTH right-hand sides at once, one in each lane.

Its dual is a linear complementarity problem: multipliers >= 0, covariance @ multipliers >= violation, with
equality where a multiplier is positive. Block principal pivoting solves that in a few passes: guess which
constraints are active, solve for their multipliers, and exchange those that the solution shows to be wrong.
"""

from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined
from evsolve._simd.lanes import PADDING, any_positive, if_less, item, load, maximum, put, splat, store
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats, Ints

_BLOCK_PASSES = 8  # then one constraint changes at a time (Murty's rule), which cannot cycle
_MAX_PASSES = 400
_ROUNDING = 1e-12  # relative to its largest term: how far a constraint may be broken


class Pivoting(NamedTuple):
    """The problems of one class k, with a constraint for each other class, and their scratch space."""

    covariance: Floats  # (K - 1, K - 1), of the logits of the other classes against class k
    violation: Floats  # (K - 1, lanes): by how much the unconstrained maximum breaks each constraint
    active: Floats  # (K - 1, lanes): ones and zeros; a guess on entry
    multipliers: Floats  # (K - 1, lanes)
    factor: Floats  # (K - 1, K - 1, lanes)
    held: Ints  # (K - 1,): starts with the constraints that are active in some lane

    @classmethod
    def for_classes(cls, n_classes: int) -> "Pivoting":
        """Allocate the arrays for problems with `n_classes` classes."""
        size = n_classes - 1
        space = aligned_zeros(size + 3, size, PADDING)
        return cls(
            covariance=aligned_zeros(size, size),
            violation=space[0],
            active=space[1],
            multipliers=space[2],
            factor=space[3:],
            held=np.zeros(size, np.int64),
        )


@inlined
def other_class(constraint: int, k: int) -> int:
    """Return the class that a constraint compares with class k. Constraints skip k itself."""
    if constraint < k:
        return constraint
    return constraint + 1


@inlined
def set_covariance(work: Pivoting, logit_covariance: Floats, first_column: int, k: int) -> None:
    """Fill `work.covariance` from the covariance of the K logits, whose columns start at `first_column`."""
    size = len(work.covariance)
    own_column = first_column + k
    for a in range(size):
        row = other_class(a, k)
        common = item(logit_covariance, (k, own_column)) - item(logit_covariance, (row, own_column))
        for b in range(size):
            column = first_column + other_class(b, k)
            entry = item(logit_covariance, (row, column)) - item(logit_covariance, (k, column)) + common
            put(work.covariance, (a, b), entry)


@inlined
def relax(work: Pivoting, sweeps: int) -> None:
    """Approximate the multipliers by projected Gauss-Seidel sweeps, and guess the active set from them."""
    size = len(work.covariance)
    for i in range(size):
        store(work.multipliers, (i, 0), splat(0.0))
        store(work.active, (i, 0), splat(0.0))

    for sweep in range(sweeps):
        for i in range(size):
            residual = load(work.violation, (i, 0))
            if sweep > 0:  # in the first sweep the later multipliers are still zero
                for j in range(i + 1, size):
                    residual -= item(work.covariance, (i, j)) * load(work.multipliers, (j, 0))
            for j in range(i):  # the latest multiplier last, since the sum must wait for it
                residual -= item(work.covariance, (i, j)) * load(work.multipliers, (j, 0))
            reciprocal = 1.0 / item(work.covariance, (i, i))
            store(work.multipliers, (i, 0), maximum(residual * reciprocal, 0.0))
            store(work.active, (i, 0), if_less(0.0, residual, 1.0, 0.0))


@inlined
def solve_multipliers(work: Pivoting) -> int:
    """Fill `work.multipliers`, starting from `work.active`. Return the number of passes, or 0 on failure."""
    for passes in range(1, _MAX_PASSES):
        n_held = 0
        for i in range(len(work.held)):
            is_active = load(work.active, (i, 0))
            store(work.multipliers, (i, 0), is_active * load(work.violation, (i, 0)))
            put(work.held, n_held, i)  # overwritten unless it counts, which spares the processor a branch
            if any_positive(is_active):
                n_held += 1
        _eliminate(work, n_held)
        if not _exchange(work, n_held, passes > _BLOCK_PASSES):
            return passes
    return 0


@inlined
def _eliminate(work: Pivoting, n_held: int) -> None:
    """Solve for the multipliers of the held constraints by Gaussian elimination on the lower triangle.

    `work.multipliers` holds the right-hand sides on entry. In a lane where a held constraint is inactive,
    the reciprocal of its pivot is set to zero, which takes it out of the system.
    """
    covariance, _, active, multipliers, factor, held = work
    for i in range(n_held):
        for j in range(i + 1):
            entry = item(covariance, (item(held, i), item(held, j)))
            store(factor, (i, j, 0), splat(entry))

    # Forward elimination. The diagonal is replaced by the reciprocals of the pivots.
    for j in range(n_held):
        reciprocal = load(active, (item(held, j), 0)) / load(factor, (j, j, 0))
        store(factor, (j, j, 0), reciprocal)
        right_side = load(multipliers, (item(held, j), 0))
        for i in range(j + 1, n_held):
            ratio = load(factor, (i, j, 0)) * reciprocal
            place = (item(held, i), 0)
            store(multipliers, place, load(multipliers, place) - ratio * right_side)
            for m in range(j + 1, i + 1):
                store(factor, (i, m, 0), load(factor, (i, m, 0)) - ratio * load(factor, (m, j, 0)))

    # Back substitution.
    for j in range(n_held - 1, -1, -1):
        residual = load(multipliers, (item(held, j), 0))
        for i in range(n_held - 1, j, -1):
            residual -= load(factor, (i, j, 0)) * load(multipliers, (item(held, i), 0))
        store(multipliers, (item(held, j), 0), residual * load(factor, (j, j, 0)))


@inlined
def _exchange(work: Pivoting, n_held: int, only_first: bool) -> bool:
    """Release active constraints with negative multipliers, and activate broken ones.

    With `only_first`, each lane changes one constraint at most. Return whether any lane changed.
    """
    changed = splat(0.0)
    for i in range(len(work.held)):
        slack = 0.0 - load(work.violation, (i, 0))
        largest_term = maximum(slack, 0.0 - slack)
        for j in range(n_held):
            other = item(work.held, j)
            term = item(work.covariance, (i, other)) * load(work.multipliers, (other, 0))
            slack += term
            largest_term = maximum(largest_term, term)

        # An active constraint needs a multiplier of at least zero, and an inactive one such a slack.
        is_active = load(work.active, (i, 0))
        margin = if_less(0.0, is_active, load(work.multipliers, (i, 0)), slack + _ROUNDING * largest_term)
        is_wrong = if_less(margin, 0.0, 1.0, 0.0)
        if only_first:
            is_wrong = if_less(0.0, changed, 0.0, is_wrong)
        store(work.active, (i, 0), if_less(0.0, is_wrong, 1.0 - is_active, is_active))
        changed = maximum(changed, is_wrong)
    return any_positive(changed)
