"""Tables over all sets of classes, in binary order: column i holds class k where bit k of i is set."""

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints


def members(n_classes: int) -> Bools:
    """(2**K, K): whether each set holds each class."""
    return (np.arange(1 << n_classes)[:, None] >> np.arange(n_classes)) & 1 == 1


def singletons(n_classes: int) -> Ints:
    """The columns of the sets of one class."""
    return 1 << np.arange(n_classes)


def columns_of(held: Bools) -> Ints:
    """The columns of the sets that (..., K) flags describe."""
    return held @ singletons(held.shape[-1])


def orbits(group: Ints) -> Ints:
    """(2**K,) numbers, shared by the sets that take equally many classes from each group (0, 1, ...)."""
    sizes = np.bincount(group)
    taken = members(len(group)) @ np.eye(len(sizes), dtype=np.int64)[group]
    return np.asarray(np.ravel_multi_index(tuple(taken.T), sizes + 1))


def subset_sums(table: Floats) -> Floats:
    """The zeta transform, Σ_{B ⊆ A} table[..., B], which turns masses into beliefs."""
    return _sweep(table, np.add, into=1)


def superset_sums(table: Floats) -> Floats:
    """Σ_{B ⊇ A} table[..., B], which turns masses into commonalities."""
    return _sweep(table, np.add, into=0)


def superset_minima(table: Floats) -> Floats:
    """The least of table[..., B] over B ⊇ A."""
    return _sweep(table, np.minimum, into=0)


def undo_subset_sums(table: Floats) -> Floats:
    """The Möbius transform, which turns beliefs into masses."""
    return _sweep(table, np.subtract, into=1)


def undo_superset_sums(table: Floats) -> Floats:
    """Turn commonalities into masses."""
    return _sweep(table, np.subtract, into=0)


def _sweep(table: Floats, operation: np.ufunc, into: int) -> Floats:
    """For each class in turn, fold the sets on one side of its bit into those on the side `into`."""
    result = np.array(table, dtype=float, order="C")
    for bit in range(result.shape[-1].bit_length() - 1):
        halves = result.reshape(-1, 2, 1 << bit)
        operation(halves[:, into], halves[:, 1 - into], out=halves[:, into])
    return result


def columns_in_order(positions: Ints) -> Ints:
    """The columns that give a table with the classes taken in the order of `positions`."""
    return members(len(positions)) @ (1 << positions)
