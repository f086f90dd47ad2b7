"""The rows of a batch of mass functions: selecting them, and reaching their tables in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from evsolve._util.arrays import Floats, Ints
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
)
from evsolve.errors import LimitError

if TYPE_CHECKING:
    import pandas as pd


class Batch:
    """Everything is held with a row axis; a single mass function drops it from what it returns.

    `classes` is the order of every array. `order` holds the same labels from lowest to highest, if they rise.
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
        """Rows by position. An integer gives one mass function; a slice, list or mask gives a batch."""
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
        """The same mass functions, with every array in the order of `classes`."""
        labels = as_labels(classes)
        positions, chosen = positions_among(self.classes, labels), copy(self)
        if (positions != np.arange(len(positions))).any():
            chosen._permute(positions)
        return chosen

    def _permute(self, positions: Ints) -> None:
        self.classes = self.classes[positions]
        self._summary, self._summary_stderr = (
            ClassSummary(*(part[:, positions] if part.ndim == 2 else part for part in summary))
            for summary in (self._summary, self._summary_stderr)
        )
        self._tables = select_classes(self._tables, positions)

    def _keep(self, positions: Ints) -> None:
        self._summary = ClassSummary(*(part[positions] for part in self._summary))
        self._summary_stderr = ClassSummary(*(part[positions] for part in self._summary_stderr))
        self._tables = select_rows(self._tables, positions)
        self.index = None if self.index is None else self.index[positions]

    def _join(self, parts: Sequence[Any]) -> None:
        self._single = False
        self._summary, self._summary_stderr = (
            ClassSummary(*map(np.concatenate, zip(*(getattr(part, name) for part in parts), strict=True)))
            for name in ("_summary", "_summary_stderr")
        )
        self._tables = join_rows([part._tables for part in parts], list(map(len, parts)), len(self.classes))
        first, *others = indexes = [part.index for part in parts]
        self.index = None if any(index is None for index in indexes) else first.append(others)

    def _shaped(self, values: NDArray[Any]) -> Any:
        """Stored values as the user sees them: read-only, so that the summary and tables cannot part."""
        view = values.view()
        view.flags.writeable = False
        return view[0] if self._single else view

    def _tables_of(self, rows: Ints) -> MassTables:
        if self._tables is None:
            check_full_frame(len(self.classes))
            raise LimitError("These mass functions hold only the values of single classes.")
        if isinstance(self._tables, MassTables):
            return MassTables(*(table[rows] for table in self._tables))
        return self._tables(rows)

    def _blocks(self) -> Iterator[tuple[Ints, MassTables]]:
        check_full_frame(len(self.classes))
        for rows in table_rows(len(self), 1 << len(self.classes)):
            yield rows, self._tables_of(rows)

    def _by_block(self, query: Callable[[Floats], Floats], *shape: int) -> Floats:
        """(rows, *shape): a query of the masses, answered one block of rows at a time."""
        answers = np.empty((len(self), *shape))
        for rows, tables in self._blocks():
            answers[rows] = query(tables.mass)
        return answers

    def _dense(self) -> MassTables:
        """The whole tables. Deferred ones are kept once built, because building them is the costly part."""
        if not isinstance(self._tables, MassTables):
            check_dense_size(len(self), len(self.classes))
            whole = np.empty((3, len(self), 1 << len(self.classes)))
            for rows, tables in self._blocks():
                whole[:, rows] = tables
            if isinstance(self._tables, FocalSets):
                return MassTables(*whole)
            self._tables = MassTables(*whole)
        return self._tables
