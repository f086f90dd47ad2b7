"""Sums over draws of the consonant mass function that each draw's possibilities define, (36).

A tally is (quantities, REPLICATES), with the quantities of `estimates` up to the masses.
"""

import numpy as np

from evsolve._simd.jit import inlined, kernel
from evsolve._simd.lanes import WIDTH, Lanes, if_less, item, load, maximum, put, splat, store, total
from evsolve._util.arrays import Floats, Ints
from evsolve.belief.subsets import subset_sums
from evsolve.inference.predictive.draws import REPLICATES
from evsolve.inference.predictive.estimates import set_count, summary_size

_INFORMATIVE = 0.02  # the possibility of a runner-up above which a draw tells the two modes apart
_FEW_SETS = 16  # visiting them all is quicker than finding each draw's own


def new_tallies(count: int, n_classes: int) -> Floats:
    return np.zeros((count, summary_size(n_classes) + set_count(n_classes), REPLICATES))


def add_draws(tallies: Floats, positions: Ints, possibility: Floats, weights: Floats) -> Ints:
    """Add weighted (rows, draws, K) possibilities to some tallies, and count the informative draws."""
    informative = np.empty(len(positions), dtype=np.int64)
    _add_rows(
        tallies, positions, possibility, weights, np.empty((possibility.shape[2] + 2, WIDTH)), informative
    )
    return informative


@kernel
def _add_rows(
    tallies: Floats, positions: Ints, possibility: Floats, weights: Floats, work: Floats, informative: Ints
) -> None:
    for row in range(len(positions)):
        informative[row] = _add_row(tallies[positions[row]], possibility[row], weights[row], work)


@inlined
def _add_row(tally: Floats, possibility: Floats, weights: Floats, work: Floats) -> int:
    """Each class closes the set of those ranked at or above it, whose mass is the drop to the next one."""
    n_draws, n_classes = possibility.shape
    masses = 3 * n_classes + 1
    n_sets, informative = len(tally) - masses, splat(0.0)
    for start in range(0, n_draws, WIDTH):
        column, weight = start % REPLICATES, load(weights, start)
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
            mass = weight * (own - below)
            first = if_less(size, 1.5, 1.0, 0.0)
            informative += if_less(_INFORMATIVE, below, first, 0.0)
            _add(tally, k, column, first * mass)
            _add(tally, n_classes + k, column, weight * own)
            _add(tally, 3 * n_classes, column, if_less(size, n_classes, 0.0, mass))
            share = mass / size
            for other in range(n_classes):  # a tie ranked lower closes a set of the same mass
                _add(tally, 2 * n_classes + other, column, if_less(load(work, (other, 0)), own, 0.0, share))
            if 0 < n_sets <= _FEW_SETS:
                for subset in range(n_sets):
                    if subset >> k & 1:
                        gap = members - subset
                        _add(tally, masses + subset, column, if_less(gap * gap, 0.5, mass, 0.0))
            elif n_sets:
                store(work, (n_classes, 0), members)
                store(work, (n_classes + 1, 0), mass)
                for lane in range(WIDTH):
                    at = masses + int(item(work, (n_classes, lane))), column + lane
                    put(tally, at, item(tally, at) + item(work, (n_classes + 1, lane)))
    return int(total(informative))


@inlined
def _add(tally: Floats, row: int, column: int, values: Lanes) -> None:
    store(tally, (row, column), load(tally, (row, column)) + values)


def replicates(tallies: Floats, draws: Ints, n_classes: int) -> Floats:
    """(rows, REPLICATES, quantities): each replicate's own estimate, the beliefs of all sets appended."""
    means = tallies.transpose(0, 2, 1) * (REPLICATES / np.maximum(draws, 1))[:, None, None]
    if not set_count(n_classes):
        return means
    return np.concatenate([means, subset_sums(means[:, :, summary_size(n_classes) :])], axis=2)


def mean_and_variance(
    tallies: Floats, rows: Ints, factors: Floats, n_classes: int, beliefs: bool = True
) -> tuple[Floats, Floats]:
    """(rows, quantities) each, of the estimate that adds some tallies (parts, ...) times (parts, rows).

    The variance is that of the mean over the replicates, and exactly zero where they agree.
    """
    n_sets = set_count(n_classes) * beliefs
    out, work = np.empty((2, len(rows), tallies.shape[2] + n_sets)), np.empty(tallies.shape[2:])
    _moments(tallies, rows, np.ascontiguousarray(factors * REPLICATES), n_sets, work, out)
    return out[0], out[1]


@kernel
def _moments(tallies: Floats, rows: Ints, factors: Floats, n_sets: int, work: Floats, out: Floats) -> None:
    for at in range(len(rows)):
        for i in range(0, work.size, WIDTH):
            value = splat(0.0)
            for part in range(len(factors)):
                if item(factors, (part, at)):
                    value += item(factors, (part, at)) * load(tallies, (part, item(rows, at), 0, i))
            store(work, (0, i), value)
        _scatter(work, out[0, at], out[1, at])
        sets = work[len(work) - n_sets :]
        # Sums over subsets, each block as soon as its halves are done, while they are still in the cache.
        for end in range(2, n_sets + 1, 2):
            half = 1
            while end % (2 * half) == 0:
                for i in range(0, half * REPLICATES, WIDTH):
                    _add(sets, end - half, i, load(sets, (end - 2 * half, i)))
                half *= 2
        _scatter(sets, out[0, at, len(work) :], out[1, at, len(work) :])


@inlined
def _scatter(replicated: Floats, mean: Floats, variance: Floats) -> None:
    for quantity in range(len(replicated)):
        first, sums, squares = item(replicated, (quantity, 0)), splat(0.0), splat(0.0)
        for i in range(0, REPLICATES, WIDTH):
            deviation = load(replicated, (quantity, i)) - first
            sums, squares = sums + deviation, squares + deviation * deviation
        offset = total(sums) / REPLICATES
        put(mean, quantity, first + offset)
        put(variance, quantity, max(total(squares) / REPLICATES - offset * offset, 0.0) / (REPLICATES - 1))
