"""Sums over draws of the consonant mass function that each draw's possibilities define, (36).

A tally is (quantities, REPLICATES). Its rows are the belief, plausibility and pignistic probability of each
class and the ignorance; then, up to `MAX_FULL_CLASSES`, the mass of each set and the belief of each set.
"""

import numpy as np

from evsolve.arrays import Floats
from evsolve.belief import MAX_FULL_CLASSES
from evsolve.inference.draws import REPLICATES
from evsolve.simd.jit import inlined, kernel
from evsolve.simd.lanes import WIDTH, Lanes, if_less, item, load, maximum, put, splat, store, total
from evsolve.simd.products import add_scaled, copy

_INFORMATIVE = 0.02  # the possibility of a runner-up above which a draw tells the two modes apart


def summary_size(n_classes: int) -> int:
    return 3 * n_classes + 1


def set_count(n_classes: int) -> int:
    return 1 << n_classes if n_classes <= MAX_FULL_CLASSES else 0


def new_tallies(count: int, n_classes: int) -> Floats:
    return np.zeros((count, summary_size(n_classes) + 2 * set_count(n_classes), REPLICATES))


@kernel
def add_draws(tally: Floats, possibility: Floats, sign: float, work: Floats) -> int:
    """Add (draws, K) possibilities, or take them away; `work` is (K + 2, WIDTH). Count the informative draws.

    Each class closes the set of those ranked at or above it, whose mass is the drop to the next possibility.
    """
    n_draws, n_classes = possibility.shape
    masses = 3 * n_classes + 1
    informative = splat(0.0)
    for start in range(0, n_draws, WIDTH):
        column = start % REPLICATES
        for k in range(n_classes):
            for lane in range(WIDTH):
                put(work, (k, lane), item(possibility, (start + lane, k)))
        for k in range(n_classes):
            own = load(work, (k, 0))
            members = size = below = splat(0.0)
            bit = 1.0
            for other in range(n_classes):
                value = load(work, (other, 0))
                above = if_less(value, own, 0.0, 1.0) if other <= k else if_less(own, value, 1.0, 0.0)
                members += bit * above
                size += above
                below = maximum(below, value - value * above)
                bit *= 2.0
            mass = sign * (own - below)
            first = if_less(size, 1.5, 1.0, 0.0)
            informative += if_less(_INFORMATIVE, below, first, 0.0)
            _add(tally, k, column, first * mass)
            _add(tally, n_classes + k, column, sign * own)
            _add(tally, 3 * n_classes, column, if_less(size, n_classes, 0.0, mass))
            share = mass / size
            for other in range(n_classes):  # a tie ranked lower closes a set of the same mass
                _add(tally, 2 * n_classes + other, column, if_less(load(work, (other, 0)), own, 0.0, share))
            if len(tally) > masses:
                store(work, (n_classes, 0), members)
                store(work, (n_classes + 1, 0), mass)
                for lane in range(WIDTH):
                    tally[masses + int(work[n_classes, lane]), column + lane] += work[n_classes + 1, lane]
    return int(total(informative))


@inlined
def _add(tally: Floats, row: int, column: int, values: Lanes) -> None:
    store(tally, (row, column), load(tally, (row, column)) + values)


@kernel
def estimate(
    tallies: Floats, draws: Floats, n_classes: int, mean: Floats, variance: Floats, parts: Floats
) -> float:
    """Fill the mean and its variance of the sum of two tallies, each divided by its number of draws.

    Returns the largest variance; `parts` gets the largest of each tally alone.
    """
    masses = 3 * n_classes + 1
    n_sets = (tallies.shape[1] - masses) // 2
    beliefs = masses + n_sets
    for level in range(len(tallies)):
        tally = tallies[level]
        for subset in range(n_sets):
            copy(tally[beliefs + subset], tally[masses + subset])
        for k in range(n_classes if n_sets else 0):
            for subset in range(n_sets):
                if subset >> k & 1:
                    add_scaled(
                        tally[beliefs + subset],
                        tally[beliefs + subset],
                        1.0,
                        tally[beliefs + subset - (1 << k)],
                    )

    worst = parts[0] = parts[1] = 0.0
    for row in range(tallies.shape[1]):
        sum_a = sum_b = square_a = square_b = product = 0.0
        for replicate in range(REPLICATES):
            # Measured from the first replicate, so that equal replicates give exactly no variance.
            a = (tallies[0, row, replicate] - tallies[0, row, 0]) * (REPLICATES / draws[0])
            b = (tallies[1, row, replicate] - tallies[1, row, 0]) * (REPLICATES / draws[1])
            sum_a, sum_b = sum_a + a, sum_b + b
            square_a, square_b, product = square_a + a * a, square_b + b * b, product + a * b
        scale = 1.0 / (REPLICATES * (REPLICATES - 1))
        variance_a = (square_a - sum_a * sum_a / REPLICATES) * scale
        variance_b = (square_b - sum_b * sum_b / REPLICATES) * scale
        variance[row] = max(
            variance_a + variance_b + 2.0 * (product - sum_a * sum_b / REPLICATES) * scale, 0.0
        )
        first = tallies[0, row, 0] / draws[0] + tallies[1, row, 0] / draws[1]
        mean[row] = first * REPLICATES + (sum_a + sum_b) / REPLICATES
        worst, parts[0], parts[1] = (
            max(worst, variance[row]),
            max(parts[0], variance_a),
            max(parts[1], variance_b),
        )
    return worst
