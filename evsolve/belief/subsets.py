"""Tables over all sets of classes, in binary order: column i holds class k where bit k of i is set."""

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints


def members(n_classes: int) -> Bools:
    """Return flags of shape (2**n_classes, n_classes) that say whether each set holds each class."""
    columns = np.arange(1 << n_classes)[:, None]
    bits = (columns >> np.arange(n_classes)) & 1
    return bits == 1


def class_count(table: Floats) -> int:
    """Return the number of classes of a table whose last axis runs over all their sets."""
    return table.shape[-1].bit_length() - 1


def singletons(n_classes: int) -> Ints:
    """Return the columns of the sets of one class."""
    return 1 << np.arange(n_classes)


def columns_of(held: Bools) -> Ints:
    """Return the columns of the sets that flags of shape (..., n_classes) describe."""
    return held @ singletons(held.shape[-1])


def orbits(group: Ints) -> Ints:
    """Number all sets so that those which take equally many classes from each group share a number.

    `group` gives each class's group, counted from 0.
    """
    group_sizes = np.bincount(group)
    in_group = np.eye(len(group_sizes), dtype=np.int64)[group]
    taken_from_group = members(len(group)) @ in_group
    return np.asarray(np.ravel_multi_index(tuple(taken_from_group.T), group_sizes + 1))


def subset_sums(table: Floats) -> Floats:
    """Sum each set's entry with those of its subsets (the zeta transform). Masses become beliefs."""
    return _sweep(table, np.add, into=1)


def superset_sums(table: Floats) -> Floats:
    """Sum each set's entry with those of its supersets. Masses become commonalities."""
    return _sweep(table, np.add, into=0)


def superset_minima(table: Floats) -> Floats:
    """Return for each set the least entry among itself and its supersets."""
    return _sweep(table, np.minimum, into=0)


def undo_subset_sums(table: Floats) -> Floats:
    """Invert `subset_sums` (the Möbius transform). Beliefs become masses."""
    return _sweep(table, np.subtract, into=1)


def undo_superset_sums(table: Floats) -> Floats:
    """Invert `superset_sums`. Commonalities become masses."""
    return _sweep(table, np.subtract, into=0)


def _sweep(table: Floats, operation: np.ufunc, into: int) -> Floats:
    """For each class in turn, pair the sets that differ only by it, and fold one entry into the other.

    `into` is the class's bit in the set that is updated: 1 for the larger set, and 0 for the smaller.
    """
    result = np.array(table, dtype=float, order="C")
    for bit in range(class_count(result)):
        pairs = result.reshape(-1, 2, 1 << bit)
        updated = pairs[:, into]
        operation(updated, pairs[:, 1 - into], out=updated)
    return result


def columns_in_order(positions: Ints) -> Ints:
    """Return the columns that rearrange a table for the classes taken in the order of `positions`."""
    return members(len(positions)) @ (1 << positions)
