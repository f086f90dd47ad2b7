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
    work = np.empty((possibility.shape[2] + 2, WIDTH))
    _add_rows(tallies, positions, possibility, weights, work, informative)
    return informative


@kernel
def _add_rows(
    tallies: Floats, positions: Ints, possibility: Floats, weights: Floats, work: Floats, informative: Ints
) -> None:
    for row in range(len(positions)):
        informative[row] = _add_row(tallies[positions[row]], possibility[row], weights[row], work)


@inlined
def _add_row(tally: Floats, possibility: Floats, weights: Floats, work: Floats) -> int:
    """Add one row's draws, and return how many are informative.

    Each class closes the set of those ranked at or above it, whose mass is the drop to the next one.
    """
    n_draws, n_classes = possibility.shape
    informative = splat(0.0)
    for start in range(0, n_draws, WIDTH):
        column = start % REPLICATES
        weight = load(weights, start)
        for k in range(n_classes):
            for lane in range(WIDTH):
                put(work, (k, lane), item(possibility, (start + lane, k)))
        for k in range(n_classes):
            own = load(work, (k, 0))
            members, size, below = _set_closed_by(work, n_classes, k)
            mass = weight * (own - below)
            alone = if_less(size, 1.5, 1.0, 0.0)
            informative += if_less(_INFORMATIVE, below, alone, 0.0)

            _add(tally, k, column, alone * mass)  # belief
            _add(tally, n_classes + k, column, weight * own)  # plausibility
            _add(tally, 3 * n_classes, column, if_less(size, n_classes, 0.0, mass))  # ignorance
            share = mass / size
            for other in range(n_classes):  # pignistic; a tie ranked lower closes a set of the same mass
                _add(tally, 2 * n_classes + other, column, if_less(load(work, (other, 0)), own, 0.0, share))
            _add_mass(tally, work, n_classes, k, column, members, mass)
    return int(total(informative))


@inlined
def _set_closed_by(possibility: Floats, n_classes: int, k: int) -> tuple[Lanes, Lanes, Lanes]:
    """Return the classes ranked at or above k as a binary number, their count, and the next possibility.

    Among equals the earlier class ranks higher.
    """
    own = load(possibility, (k, 0))
    members = size = below = splat(0.0)
    bit = 1.0
    for other in range(n_classes):
        value = load(possibility, (other, 0))
        above = if_less(value, own, 0.0, 1.0) if other <= k else if_less(own, value, 1.0, 0.0)
        members += bit * above
        size += above
        below = maximum(below, value - value * above)
        bit *= 2.0
    return members, size, below


@inlined
def _add_mass(
    tally: Floats, work: Floats, n_classes: int, k: int, column: int, members: Lanes, mass: Lanes
) -> None:
    """Add each lane's mass to the set that class k closes there, if the tally holds the sets."""
    first_set = 3 * n_classes + 1
    n_sets = len(tally) - first_set
    if 0 < n_sets <= _FEW_SETS:
        for subset in range(n_sets):
            if subset >> k & 1:
                gap = members - subset
                _add(tally, first_set + subset, column, if_less(gap * gap, 0.5, mass, 0.0))
    elif n_sets:
        store(work, (n_classes, 0), members)
        store(work, (n_classes + 1, 0), mass)
        for lane in range(WIDTH):
            subset = int(item(work, (n_classes, lane)))
            at = (first_set + subset, column + lane)
            put(tally, at, item(tally, at) + item(work, (n_classes + 1, lane)))


@inlined
def _add(tally: Floats, row: int, column: int, values: Lanes) -> None:
    store(tally, (row, column), load(tally, (row, column)) + values)


def replicates(tallies: Floats, draws: Ints, n_classes: int) -> Floats:
    """Return (rows, REPLICATES, quantities): each replicate's estimate, the beliefs of all sets appended."""
    means = tallies.transpose(0, 2, 1) * (REPLICATES / np.maximum(draws, 1))[:, None, None]
    if not set_count(n_classes):
        return means
    return np.concatenate([means, subset_sums(means[:, :, summary_size(n_classes) :])], axis=2)


def mean_and_variance(
    tallies: Floats, rows: Ints, factors: Floats, n_classes: int, beliefs: bool = True
) -> tuple[Floats, Floats]:
    """Return the mean and variance (rows, quantities) of a sum of tallies (parts, ...) times (parts, rows).

    The variance is that of the mean over the replicates, and exactly zero where they agree. Without
    `beliefs` the quantities end with the masses.
    """
    n_sets = set_count(n_classes) if beliefs else 0
    out = np.empty((2, len(rows), tallies.shape[2] + n_sets))
    work = np.empty(tallies.shape[2:])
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
    """Write the mean of each quantity over the replicates, and the variance of that mean."""
    for quantity in range(len(replicated)):
        first = item(replicated, (quantity, 0))  # deviations from it are exactly zero where all agree
        sums = splat(0.0)
        squares = splat(0.0)
        for i in range(0, REPLICATES, WIDTH):
            deviation = load(replicated, (quantity, i)) - first
            sums += deviation
            squares += deviation * deviation
        offset = total(sums) / REPLICATES
        put(mean, quantity, first + offset)
        put(variance, quantity, max(total(squares) / REPLICATES - offset * offset, 0.0) / (REPLICATES - 1))
