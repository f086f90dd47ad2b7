"""The small quadratic problem (38), solved exactly for WIDTH right-hand sides at once.

Its dual is a linear complementarity problem: multipliers >= 0, covariance @ multipliers >= violation, with
equality where a multiplier is positive. Block principal pivoting solves that in a few passes.
"""

from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined
from evsolve._simd.lanes import PADDING, any_positive, if_less, item, load, maximum, put, splat, store
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats, Ints

_BLOCK_PASSES = 8  # then one constraint changes at a time (Murty's rule), which cannot cycle
_MAX_PASSES = 400
_ROUNDING = 1e-12


class Pivoting(NamedTuple):
    covariance: Floats  # (K - 1, K - 1), of the logits of the other classes against class k
    violation: Floats  # (K - 1, lanes): by how much the unconstrained maximum breaks each constraint
    active: Floats  # (K - 1, lanes): ones and zeros; a guess on entry
    multipliers: Floats  # (K - 1, lanes)
    factor: Floats  # (K - 1, K - 1, lanes)
    held: Ints  # (K - 1,): the constraints that are active in some lane

    @classmethod
    def for_classes(cls, n_classes: int) -> "Pivoting":
        size = n_classes - 1
        space = aligned_zeros(size + 3, size, PADDING)
        return cls(
            aligned_zeros(size, size), space[0], space[1], space[2], space[3:], np.zeros(size, np.int64)
        )


@inlined
def set_covariance(work: Pivoting, logit_covariance: Floats, first_column: int, k: int) -> None:
    """Express the covariance of the K logits, which starts at `first_column`, against class k."""
    for a in range(len(work.covariance)):
        row = a + (a >= k)
        common = item(logit_covariance, (k, first_column + k)) - item(
            logit_covariance, (row, first_column + k)
        )
        for b in range(len(work.covariance)):
            column = first_column + b + (b >= k)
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
            rest = load(work.violation, (i, 0))
            for j in range(i + 1, size if sweep else 0):
                rest -= item(work.covariance, (i, j)) * load(work.multipliers, (j, 0))
            for j in range(i):  # the latest multiplier last, since the sum must wait for it
                rest -= item(work.covariance, (i, j)) * load(work.multipliers, (j, 0))
            store(work.multipliers, (i, 0), maximum(rest * (1.0 / item(work.covariance, (i, i))), 0.0))
            store(work.active, (i, 0), if_less(0.0, rest, 1.0, 0.0))


@inlined
def solve_complementarity(work: Pivoting, equalities: bool) -> int:
    """Fill `work.multipliers`; return the number of passes, or 0 on failure.

    With `equalities` every constraint is held, whatever the sign of its multiplier.
    """
    for i in range(len(work.held) if equalities else 0):
        store(work.active, (i, 0), splat(1.0))
    for passes in range(1, _MAX_PASSES):
        count = 0
        for i in range(len(work.held)):
            put(work.held, count, i)
            count += any_positive(load(work.active, (i, 0)))
            store(work.multipliers, (i, 0), load(work.active, (i, 0)) * load(work.violation, (i, 0)))
        _eliminate(work, count)
        if equalities or not _exchange(work, count, passes > _BLOCK_PASSES):
            return passes
    return 0


@inlined
def _eliminate(work: Pivoting, count: int) -> None:
    """Gaussian elimination on the held constraints; in a lane where one is inactive, on an infinite pivot."""
    covariance, _, active, multipliers, factor, held = work
    for i in range(count):
        for j in range(i + 1):
            store(factor, (i, j, 0), splat(item(covariance, (item(held, i), item(held, j)))))
    for j in range(count):
        reciprocal = load(active, (item(held, j), 0)) / load(factor, (j, j, 0))
        store(factor, (j, j, 0), reciprocal)
        known = load(multipliers, (item(held, j), 0))
        for i in range(j + 1, count):
            ratio, own = load(factor, (i, j, 0)) * reciprocal, (item(held, i), 0)
            store(multipliers, own, load(multipliers, own) - ratio * known)
            for m in range(j + 1, i + 1):
                store(factor, (i, m, 0), load(factor, (i, m, 0)) - ratio * load(factor, (m, j, 0)))
    for j in range(count - 1, -1, -1):
        rest = load(multipliers, (item(held, j), 0))
        for i in range(count - 1, j, -1):
            rest -= load(factor, (i, j, 0)) * load(multipliers, (item(held, i), 0))
        store(multipliers, (item(held, j), 0), rest * load(factor, (j, j, 0)))


@inlined
def _exchange(work: Pivoting, count: int, only_first: bool) -> bool:
    """Release the constraints of negative multipliers, and hold the broken ones. Return whether any were."""
    changed = splat(0.0)
    for i in range(len(work.held)):
        slack = 0.0 - load(work.violation, (i, 0))
        magnitude = maximum(slack, 0.0 - slack)
        for j in range(count):
            other = item(work.held, j)
            term = item(work.covariance, (i, other)) * load(work.multipliers, (other, 0))
            slack += term
            magnitude = maximum(magnitude, term)
        is_active = load(work.active, (i, 0))
        test = if_less(0.0, is_active, load(work.multipliers, (i, 0)), slack + _ROUNDING * magnitude)
        wrong = if_less(test, 0.0, 1.0, 0.0)
        if only_first:
            wrong *= 1.0 - changed
        store(work.active, (i, 0), if_less(0.0, wrong, 1.0 - is_active, is_active))
        changed = maximum(changed, wrong)
    return any_positive(changed)
