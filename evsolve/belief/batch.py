"""The rows of a batch of mass functions: selecting them, and reaching their tables in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from evsolve._util.arrays import Ints
from evsolve.belief.labels import Labels, as_labels, positions_among
from evsolve.belief.storage import (
    ClassSummary,
    FocalSets,
    MassTables,
    TableSource,
    check_dense_size,
    check_full_frame,
    join_rows,
    select_classes,
    select_rows,
    table_rows,
    tables_of_rows,
)
from evsolve.errors import LimitError

if TYPE_CHECKING:
    import pandas as pd


class Batch:
    """The storage behind `MassFunctions`.

    Every array is held with a row axis; a single mass function drops it from what it returns. `classes` is
    the order of every array. `order` holds the same labels from lowest to highest, if they have an order.

    A subclass that adds arrays extends `_permute`, `_keep` and `_join`, which each act on a fresh copy.
    """

    def __init__(
        self,
        classes: Labels,
        summary: ClassSummary,
        summary_stderr: ClassSummary,
        tables: TableSource,
        index: "pd.Index | None" = None,
        single: bool = False,
    ) -> None:
        self.classes = classes
        self.order: Labels | None = classes
        self.index = index
        self._summary = summary
        self._summary_stderr = summary_stderr
        self._tables = tables
        self._single = single

    def __len__(self) -> int:
        return len(self._summary.ignorance)

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, rows: Any) -> Self:
        """Select rows by position. An integer gives one mass function; a slice, list or mask a batch."""
        # A range makes taking one row or a slice independent of the size of the batch.
        if isinstance(rows, int | np.integer | slice):
            positions = np.array(range(len(self))[rows], dtype=np.int64)
        else:
            positions = np.arange(len(self))[rows]
        if positions.ndim > 1:
            raise IndexError("Mass functions are indexed by row only.")
        chosen = copy(self)
        chosen._single = positions.ndim == 0
        chosen._keep(np.atleast_1d(positions))
        return chosen

    def reordered(self, classes: Iterable[Any]) -> Self:
        """List the classes in another order.

        Parameters
        ----------
        classes : sequence
            The same labels, in the order wanted.

        Returns
        -------
        MassFunctions
            The same mass functions, with every array in that order.
        """
        positions = positions_among(self.classes, as_labels(classes))
        reordered = copy(self)
        if (positions != np.arange(len(positions))).any():
            reordered._permute(positions)
        return reordered

    def _permute(self, positions: Ints) -> None:
        """Put the classes in the order of `positions`, in place."""
        self.classes = self.classes[positions]
        self._summary = self._summary.of_classes(positions)
        self._summary_stderr = self._summary_stderr.of_classes(positions)
        self._tables = select_classes(self._tables, positions)

    def _keep(self, positions: Ints) -> None:
        """Keep only the rows at `positions`, in place."""
        self._summary = self._summary.of_rows(positions)
        self._summary_stderr = self._summary_stderr.of_rows(positions)
        self._tables = select_rows(self._tables, positions)
        if self.index is not None:
            self.index = self.index[positions]

    def _join(self, parts: Sequence[Any]) -> None:
        """Replace the rows by those of all the `parts`, which have the same order of classes."""
        self._single = False
        self._summary = ClassSummary.joined([part._summary for part in parts])
        self._summary_stderr = ClassSummary.joined([part._summary_stderr for part in parts])
        lengths = [len(part) for part in parts]
        self._tables = join_rows([part._tables for part in parts], lengths, len(self.classes))

        indexes = [part.index for part in parts]
        if any(index is None for index in indexes):
            self.index = None
        else:
            self.index = indexes[0].append(indexes[1:])

    def _shaped(self, values: NDArray[Any]) -> Any:
        """Return stored values as the user sees them: without a row axis for a single mass function.

        They are read-only, so that the summary and the tables cannot come to disagree.
        """
        view = values.view()
        view.flags.writeable = False
        if self._single:
            return view[0]
        return view

    def _tables_of(self, rows: Ints) -> MassTables:
        """Return the tables of all sets for some rows, building them if they are deferred."""
        if self._tables is None:
            check_full_frame(len(self.classes))
            raise LimitError("These mass functions hold only the values of single classes.")
        return tables_of_rows(self._tables, rows)

    def _blocks(self) -> Iterator[tuple[Ints, MassTables]]:
        """Yield the positions and the tables of one block of rows after another, to bound the memory used."""
        check_full_frame(len(self.classes))
        for rows in table_rows(len(self), 1 << len(self.classes)):
            yield rows, self._tables_of(rows)

    def _dense(self) -> MassTables:
        """Return the tables of all sets for all rows."""
        if isinstance(self._tables, MassTables):
            return self._tables
        check_dense_size(len(self), len(self.classes))
        whole = MassTables.empty(len(self), len(self.classes))
        for rows, tables in self._blocks():
            whole.set_rows(rows, tables)

        # Deferred tables are kept, because building them is costly. A list of sets is better as it is.
        if not isinstance(self._tables, FocalSets):
            self._tables = whole
        return whole
