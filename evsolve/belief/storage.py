"""How a batch of mass functions is held: a summary by class, and a source of tables by set.

The tables have 2**n_classes columns, so a batch need not hold them. Their source is one of four things:
the tables themselves, a short list of sets, a function that builds the tables of given rows when they are
needed ("deferred"), or None if only the summary is known.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.belief.subsets import class_count, columns_in_order, columns_of, members, singletons
from evsolve.errors import LimitError

MAX_FULL_CLASSES = 16  # for which tables of all sets are built
MAX_DENSE_ENTRIES = 2**26  # of a table that is returned whole
BLOCK_ENTRIES = 2**20  # of a table that is built for one block of rows


class MassTables(NamedTuple):
    """The masses of all sets and their standard errors, each (n_rows, 2**n_classes) in binary order.

    Plausibilities need no table of errors: that of a set is the error of its complement's belief.
    """

    mass: Floats
    stderr: Floats
    belief_stderr: Floats

    @classmethod
    def exact(cls, mass: Floats) -> "MassTables":
        """Return the tables of masses that have no error."""
        zeros = np.broadcast_to(0.0, mass.shape)
        return cls(mass, zeros, zeros)

    @classmethod
    def empty(cls, n_rows: int, n_classes: int) -> "MassTables":
        """Return tables for `set_rows` to fill."""
        return cls(*np.empty((len(cls._fields), n_rows, 1 << n_classes)))

    def set_rows(self, rows: Ints | Bools, values: "MassTables") -> None:
        """Copy `values` into some rows."""
        for table, new in zip(self, values, strict=True):
            table[rows] = new

    def of_classes(self, positions: Ints) -> "MassTables":
        """Return the tables for the classes taken in the order of `positions`."""
        columns = columns_in_order(positions)
        return MassTables(*(table[:, columns] for table in self))


class ClassSummary(NamedTuple):
    """What a batch of mass functions says about single classes.

    Attributes
    ----------
    belief : ndarray of shape (n_rows, n_classes)
        The lower probability of each class.
    plausibility : ndarray of shape (n_rows, n_classes)
        The upper probability of each class.
    pignistic : ndarray of shape (n_rows, n_classes)
        The probabilities that share each set's mass equally among its classes.
    ignorance : ndarray of shape (n_rows,)
        The mass on the set of all classes.
    """

    belief: Floats
    plausibility: Floats
    pignistic: Floats
    ignorance: Floats

    @property
    def unassigned(self) -> Floats:
        """The total mass on sets of two or more classes: shape (n_rows,)."""
        return np.maximum(1 - self.belief.sum(axis=-1), self.ignorance)

    @classmethod
    def joined(cls, summaries: Sequence["ClassSummary"]) -> "ClassSummary":
        """Return the rows of several summaries, one after another."""
        return cls(*(np.concatenate(parts) for parts in zip(*summaries, strict=True)))

    def zeros(self) -> "ClassSummary":
        """Return zeros of the same shapes: the standard errors of an exact summary."""
        return ClassSummary(*(np.zeros_like(part) for part in self))

    def of_rows(self, rows: Ints | slice) -> "ClassSummary":
        """Return the summary of some rows."""
        return ClassSummary(*(part[rows] for part in self))

    def of_classes(self, positions: Ints) -> "ClassSummary":
        """Return the summary for the classes taken in the order of `positions`."""
        return self._replace(
            belief=self.belief[:, positions],
            plausibility=self.plausibility[:, positions],
            pignistic=self.pignistic[:, positions],
        )


class FocalSets(NamedTuple):
    """Masses on a list of distinct non-empty sets, so that a large frame needs no 2**K array."""

    sets: Bools  # (sets, K)
    mass: Floats  # (rows, sets)
    stderr: Floats  # (rows,): a bound on the error of any mass or belief

    def __call__(self, rows: Ints) -> MassTables:
        """Build the tables of all sets for some rows."""
        shape = (len(rows), 1 << self.sets.shape[1])
        columns = columns_of(self.sets)
        row_errors = self.stderr[rows, None]

        mass = np.zeros(shape)
        mass[:, columns] = self.mass[rows]
        stderr = np.zeros(shape)
        stderr[:, columns] = row_errors
        belief_stderr = np.zeros(shape)
        belief_stderr[:, 1:-1] = row_errors  # the beliefs of the empty set and of the frame are exact
        return MassTables(mass, stderr, belief_stderr)

    def summaries(self) -> tuple[ClassSummary, ClassSummary]:
        """Return the summary by class and its standard errors."""
        n_classes = self.sets.shape[1]
        size = self.sets.sum(axis=1)
        summary = ClassSummary(
            belief=np.where(size == 1, self.mass, 0.0) @ self.sets,
            plausibility=np.minimum(self.mass @ self.sets, 1.0),
            pignistic=(self.mass / size) @ self.sets,
            ignorance=self.mass @ (size == n_classes),
        )
        class_errors = np.repeat(self.stderr[:, None], n_classes, axis=1)
        return summary, ClassSummary(class_errors, class_errors, class_errors, self.stderr)


DeferredTables = Callable[[Ints], MassTables]
TableSource = MassTables | FocalSets | DeferredTables | None


def check_full_frame(n_classes: int) -> None:
    """Refuse a number of classes whose sets are too many to tabulate."""
    if n_classes > MAX_FULL_CLASSES:
        raise LimitError(
            f"Masses of all sets are limited to {MAX_FULL_CLASSES} classes and there are {n_classes}; "
            "use the belief, plausibility or pignistic probability of single classes."
        )


def check_dense_size(n_rows: int, n_classes: int) -> None:
    """Refuse a table of all sets that is too large to hold at once."""
    check_full_frame(n_classes)
    n_sets = 1 << n_classes
    if n_rows * n_sets > MAX_DENSE_ENTRIES:
        raise LimitError(
            f"A table of {n_rows:,} rows by {n_sets:,} sets is past the limit of "
            f"{MAX_DENSE_ENTRIES:,} entries; "
            f"slice the rows first, as in result[:{MAX_DENSE_ENTRIES // n_sets}]."
        )


def table_rows(n_rows: int, width: int) -> Iterator[Ints]:
    """Yield the positions of the rows, in blocks small enough to give each row `width` numbers."""
    step = max(1, BLOCK_ENTRIES // width)
    for start in range(0, n_rows, step):
        yield np.arange(start, min(start + step, n_rows))


def tables_of_rows(source: MassTables | FocalSets | DeferredTables, rows: Ints) -> MassTables:
    """Return the tables of some rows, building them if the source does not hold them."""
    if isinstance(source, MassTables):
        return MassTables(*(table[rows] for table in source))
    return source(rows)


def select_rows(source: TableSource, positions: Ints) -> TableSource:
    """Return the source of some rows' tables. What is deferred stays deferred."""
    if source is None:
        return None
    if isinstance(source, MassTables):
        return tables_of_rows(source, positions)
    if isinstance(source, FocalSets):
        return FocalSets(source.sets, source.mass[positions], source.stderr[positions])
    return partial(_through, source, positions)


def _through(source: DeferredTables, positions: Ints, rows: Ints) -> MassTables:
    """Build the tables of some rows of a selection, whose own rows lie at `positions` in the source."""
    return source(positions[rows])


def join_rows(sources: list[Any], lengths: list[int], n_classes: int) -> TableSource:
    """Return the source of several batches' tables, one batch after another."""
    first = sources[0]
    if all(isinstance(source, FocalSets) and np.array_equal(source.sets, first.sets) for source in sources):
        mass = np.concatenate([source.mass for source in sources])
        stderr = np.concatenate([source.stderr for source in sources])
        return FocalSets(first.sets, mass, stderr)
    if all(isinstance(source, MassTables) for source in sources):
        return MassTables(*(np.concatenate(tables) for tables in zip(*sources, strict=True)))
    if n_classes > MAX_FULL_CLASSES or any(source is None for source in sources):
        return None
    starts = np.cumsum([0, *lengths])
    return partial(_joined, sources, starts, n_classes)


def _joined(sources: list[Any], starts: Ints, n_classes: int, rows: Ints) -> MassTables:
    """Build the tables of some rows of joined batches, which begin at the rows `starts`."""
    tables = MassTables.empty(len(rows), n_classes)
    batch_of_row = np.searchsorted(starts, rows, side="right") - 1
    for batch in np.unique(batch_of_row):
        in_batch = batch_of_row == batch
        rows_within = rows[in_batch] - starts[batch]
        tables.set_rows(in_batch, tables_of_rows(sources[batch], rows_within))
    return tables


def select_classes(source: TableSource, positions: Ints) -> TableSource:
    """Return the source of the same tables with the classes taken in the order of `positions`."""
    if source is None:
        return None
    if isinstance(source, MassTables):
        return source.of_classes(positions)
    if isinstance(source, FocalSets):
        return source._replace(sets=source.sets[:, positions])
    return partial(_permuted, source, positions)


def _permuted(source: DeferredTables, positions: Ints, rows: Ints) -> MassTables:
    """Build the tables of some rows, with the classes taken in the order of `positions`."""
    return source(rows).of_classes(positions)


def summarise(tables: MassTables) -> tuple[ClassSummary, ClassSummary]:
    """Return the summary by class and its standard errors. That of the pignistic probability is a bound."""
    mass, stderr, belief_stderr = tables
    n_classes = class_count(mass)
    sets = members(n_classes)
    equal_shares = sets / np.maximum(sets.sum(axis=1, keepdims=True), 1)
    class_alone = singletons(n_classes)
    all_but_class = -1 - class_alone

    summary = ClassSummary(
        belief=mass[:, class_alone],
        plausibility=np.minimum(mass @ sets, 1.0),
        pignistic=mass @ equal_shares,
        ignorance=mass[:, -1],
    )
    errors = ClassSummary(
        belief=belief_stderr[:, class_alone],
        plausibility=belief_stderr[:, all_but_class],
        pignistic=stderr @ equal_shares,
        ignorance=stderr[:, -1],
    )
    return summary, errors
