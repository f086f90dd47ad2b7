"""How a batch of mass functions is held: a summary by class, and tables by set that may be deferred."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.belief.labels import finite_floats
from evsolve.belief.subsets import columns_in_order, columns_of, members, singletons, subset_sums
from evsolve.errors import InputError, LimitError

MAX_FULL_CLASSES = 16
MAX_DENSE_ENTRIES = 2**26
BLOCK_ENTRIES = 2**20
SUM_TOLERANCE = 1e-5  # lets in masses that were printed with six decimals
ROUNDING = 1e-12


class MassTables(NamedTuple):
    """Each (rows, 2**K), in binary order. The standard error of Pl(A) is that of Bel(not A)."""

    mass: Floats
    stderr: Floats
    belief_stderr: Floats

    @classmethod
    def exact(cls, mass: Floats) -> "MassTables":
        zeros = np.broadcast_to(0.0, mass.shape)
        return cls(mass, zeros, zeros)


class ClassSummary(NamedTuple):
    """Three (rows, K) arrays about single classes, and the (rows,) mass on the whole frame."""

    belief: Floats
    plausibility: Floats
    pignistic: Floats
    ignorance: Floats

    @property
    def unassigned(self) -> Floats:
        """The mass on no single class."""
        return np.maximum(1 - self.belief.sum(axis=-1), self.ignorance)

    def zeros(self) -> "ClassSummary":
        return ClassSummary(*(np.zeros_like(part) for part in self))


class FocalSets(NamedTuple):
    """Masses on a list of distinct non-empty sets, so that a large frame needs no 2**K array."""

    sets: Bools  # (sets, K)
    mass: Floats  # (rows, sets)
    stderr: Floats  # (rows,): a bound on the error of any mass or belief

    def __call__(self, rows: Ints) -> MassTables:
        mass = np.zeros((len(rows), 1 << self.sets.shape[1]))
        mass[:, columns_of(self.sets)] = self.mass[rows]
        stderr, belief_stderr = np.zeros((2, *mass.shape))
        stderr[:, columns_of(self.sets)] = belief_stderr[:, 1:-1] = self.stderr[rows, None]
        return MassTables(mass, stderr, belief_stderr)

    def summaries(self) -> tuple[ClassSummary, ClassSummary]:
        """The summary by class and its errors."""
        size = self.sets.sum(axis=1)
        summary = ClassSummary(
            belief=(self.mass * (size == 1)) @ self.sets,
            plausibility=np.minimum(self.mass @ self.sets, 1.0),
            pignistic=(self.mass / size) @ self.sets,
            ignorance=self.mass @ (size == self.sets.shape[1]),
        )
        return summary, ClassSummary(*((np.ones(part.T.shape) * self.stderr).T for part in summary))


TableSource = MassTables | FocalSets | Callable[[Ints], MassTables] | None


def check_full_frame(n_classes: int) -> None:
    if n_classes > MAX_FULL_CLASSES:
        raise LimitError(
            f"Masses of all sets are limited to {MAX_FULL_CLASSES} classes and there are {n_classes}; "
            "use the belief, plausibility or pignistic probability of single classes."
        )


def check_dense_size(n_rows: int, n_classes: int) -> None:
    check_full_frame(n_classes)
    if n_rows << n_classes > MAX_DENSE_ENTRIES:
        raise LimitError(
            f"A table of {n_rows:,} rows by {1 << n_classes:,} sets is past the limit of "
            f"{MAX_DENSE_ENTRIES:,} entries; "
            f"slice the rows first, as in result[:{MAX_DENSE_ENTRIES >> n_classes}]."
        )


def table_rows(n_rows: int, width: int) -> Iterator[Ints]:
    """Row positions, in blocks small enough to give each row `width` numbers."""
    step = max(1, BLOCK_ENTRIES // width)
    for start in range(0, n_rows, step):
        yield np.arange(start, min(start + step, n_rows))


def select_rows(source: TableSource, positions: Ints) -> TableSource:
    """The source of some rows' tables; what is deferred stays deferred."""
    if isinstance(source, MassTables):
        return MassTables(*(table[positions] for table in source))
    if isinstance(source, FocalSets):
        return FocalSets(source.sets, source.mass[positions], source.stderr[positions])
    return None if source is None else partial(_through, source, positions)


def _through(source: Callable[[Ints], MassTables], positions: Ints, rows: Ints) -> MassTables:
    return source(positions[rows])


def join_rows(sources: list[Any], lengths: list[int], n_classes: int) -> TableSource:
    """The source of several batches' tables, one after another."""
    first = sources[0]
    if all(isinstance(each, FocalSets) and np.array_equal(each.sets, first.sets) for each in sources):
        return FocalSets(first.sets, *(np.concatenate([each[at] for each in sources]) for at in (1, 2)))
    if all(isinstance(each, MassTables) for each in sources):
        return MassTables(*map(np.concatenate, zip(*sources, strict=True)))
    missing = n_classes > MAX_FULL_CLASSES or any(each is None for each in sources)
    return None if missing else partial(_joined, sources, np.cumsum([0, *lengths]), n_classes)


def _joined(sources: list[Any], starts: Ints, n_classes: int, rows: Ints) -> MassTables:
    tables, owner = np.empty((3, len(rows), 1 << n_classes)), np.searchsorted(starts, rows, side="right") - 1
    for at in np.unique(owner):
        source, own = sources[at], rows[owner == at] - starts[at]
        tables[:, owner == at] = (
            [part[own] for part in source] if isinstance(source, MassTables) else source(own)
        )
    return MassTables(*tables)


def select_classes(source: TableSource, positions: Ints) -> TableSource:
    """The source of the same tables with the classes taken in the order of `positions`."""
    if isinstance(source, FocalSets):
        return source._replace(sets=source.sets[:, positions])
    if isinstance(source, MassTables):
        columns = columns_in_order(positions)
        return MassTables(*(table[:, columns] for table in source))
    return None if source is None else partial(_permuted, source, positions)


def _permuted(source: Callable[[Ints], MassTables], positions: Ints, rows: Ints) -> MassTables:
    return cast(MassTables, select_classes(source(rows), positions))


def checked_tables(
    n_classes: int, mass: Floats, stderr: ArrayLike | None, belief_stderr: ArrayLike | None
) -> MassTables:
    """Validate a user's masses. A table of errors that is left out is bounded from the other one."""
    check_full_frame(n_classes)
    shape = mass.shape
    if mass.ndim not in (1, 2) or shape[-1] != 1 << n_classes:
        raise InputError(
            f"mass needs {1 << n_classes} columns, one for each set of {n_classes} classes, "
            f"but has shape {shape}."
        )
    mass = np.atleast_2d(mass)
    if (mass < -ROUNDING).any():
        raise InputError(f"Masses cannot be negative, but one is {mass.min():.3g}.")
    if (mass[:, 0] > ROUNDING).any():
        raise InputError("The empty set (column 0) must have no mass; normalise the mass function first.")
    mass = np.maximum(mass, 0.0)
    mass[:, 0] = 0.0
    totals = mass.sum(axis=1)
    for row in np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE):
        raise InputError(f"Masses must sum to 1, but those of row {row} sum to {totals[row]:.7g}.")
    mass /= np.where(np.abs(totals - 1) > ROUNDING, totals, 1.0)[:, None]

    if stderr is None:
        if belief_stderr is None:
            return MassTables.exact(mass)
        of_belief = _checked_errors(belief_stderr, "belief_stderr", shape)
        return MassTables(mass, subset_sums(of_belief), of_belief)
    of_mass = _checked_errors(stderr, "stderr", shape)
    if belief_stderr is None:
        inside = subset_sums(of_mass)
        return MassTables(mass, of_mass, np.minimum(inside, inside[:, -1:] - inside))
    return MassTables(mass, of_mass, _checked_errors(belief_stderr, "belief_stderr", shape))


def _checked_errors(errors: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    table = finite_floats(errors, name)
    if table.shape != shape or (table < 0).any():
        raise InputError(f"{name} must have the shape of mass, {shape}, and no negative entry.")
    return np.atleast_2d(table)


def summarise(tables: MassTables) -> tuple[ClassSummary, ClassSummary]:
    """The summary by class and its standard errors, that of the pignistic probability being a bound."""
    mass, stderr, belief_stderr = tables
    n_classes = mass.shape[1].bit_length() - 1
    held, alone = members(n_classes), singletons(n_classes)
    shares = held / np.maximum(held.sum(axis=1, keepdims=True), 1)
    return (
        ClassSummary(mass[:, alone], np.minimum(mass @ held, 1.0), mass @ shares, mass[:, -1]),
        ClassSummary(belief_stderr[:, alone], belief_stderr[:, -1 - alone], stderr @ shares, stderr[:, -1]),
    )
