"""Predictions as a table for a person. Widths are settled before the first row, so that chunks line up."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len

from evsolve._util.arrays import Floats
from evsolve._util.table_writer import GAP, lines, pad, whole_text
from evsolve._util.text import printable
from evsolve.belief.display import rest_name
from evsolve.belief.labels import Labels, set_name
from evsolve.cli.deciding import Decider
from evsolve.cli.output.formats import Chunk, set_texts, texts
from evsolve.cli.queries import Queries
from evsolve.inference.profiles.digits import probability_text
from evsolve.tables.rows import Rows

_INTERVAL_WIDTH = len("[0.000, 1.000]")
_GAP_WIDTH = len(GAP)
_STREAMED_NUMBER_WIDTH = 9  # digits kept for row numbers when the last one is not known
_REJECT = "(reject)"
_FLAG = "*"  # follows the best class of a row whose plug-in probabilities are not unique
_THOUSANDTHS = pa.array([f"{count / 1000:.3f}" for count in range(1001)])


class _Column(NamedTuple):
    title: str
    cells: pa.Array  # already padded to `width`
    width: int


class TableFormat:
    """A column for each class if they fit in `width`; if not, the best class and its closest rivals.

    `whole` holds all the rows, or is None if they are still being read.
    """

    def __init__(
        self, classes: Labels, decider: Decider, queries: Queries, whole: Rows | None, width: int
    ) -> None:
        self._classes = classes
        self._decider = decider
        self._cut = queries.cut
        self._streamed = whole is None
        self._names = [printable(label) for label in classes]
        self._unassigned_title = rest_name(len(classes))

        self._row_name_width = _row_name_width(whole)
        self._label_width = max(len("rival"), *map(cell_len, self._names))
        self._best_width = self._label_width + len(_FLAG)
        self._choice_width = max(self._label_width, len(_REJECT))
        self._probability_widths: dict[str, int] = {}
        self._n_rivals = self._rivals_that_fit(width, len(queries.runs))

    def _rivals_that_fit(self, width: int, n_runs: int) -> int | None:
        """Return how many rivals fit beside the best class, or None if every class can have its column."""
        other_widths = [self._best_width, len(self._unassigned_title)]
        other_widths += [_INTERVAL_WIDTH] * n_runs
        if self._decider.rejects or self._decider.gives_sets:
            other_widths.append(self._choice_width)
        room = width - self._row_name_width - _with_gaps(other_widths)

        class_widths = [max(_INTERVAL_WIDTH, cell_len(name)) for name in self._names]
        if _with_gaps(class_widths) <= room:
            return None
        room_for_rivals = room - _with_gaps([_INTERVAL_WIDTH])
        n_fitting = room_for_rivals // _with_gaps([self._label_width, _INTERVAL_WIDTH])
        return min(max(n_fitting, 0), len(self._classes) - 1)

    @property
    def notes(self) -> Iterator[str]:
        """Sentences that explain the columns."""
        if self._n_rivals is None:
            yield (
                "Each class has its [belief, plausibility]; "
                f"{self._unassigned_title} is the mass on no single class."
            )
        else:
            yield (
                f"The table has room for {self._n_rivals + 1} of the {len(self._classes)} classes "
                "in each row; --format csv gives them all."
            )
        if self._cut is not None:
            yield f"P(...) is the probability, with its likelihood interval at {self._cut}."

    def text(self, chunk: Chunk, first: bool) -> str:
        """Return the lines of a chunk. Those of the first follow the titles."""
        columns = self._columns(chunk)
        body = _side_by_side([column.cells for column in columns])
        if not first:
            return body
        titles = [_padded([column.title], column.width) for column in columns]
        return _side_by_side(titles) + body

    def _columns(self, chunk: Chunk) -> list[_Column]:
        """Return all the columns, from left to right."""
        columns = [
            self._best_column(chunk),
            *self._class_columns(chunk),
            self._unassigned_column(chunk),
            *_run_columns(chunk),
            *self._probability_columns(chunk),
            *self._decision_columns(chunk),
        ]
        width = self._row_name_width
        if chunk.ids is None:
            numbers = _Column("row".rjust(width), pc.ascii_lpad(texts(chunk.rows), width), width)
            return [numbers, *columns]
        ids = _Column(printable(chunk.ids.name), _padded(map(printable, chunk.ids.tolist()), width), width)
        if self._streamed:
            # An id that is yet to be read may have any length, and only the last column can take that.
            return [*columns, ids]
        return [ids, *columns]

    def _best_column(self, chunk: Chunk) -> _Column:
        """Return the best class of each row, flagged if its plug-in probabilities are not unique."""
        flagged_names = [name + _FLAG for name in self._names]
        choices = _padded(self._names + flagged_names, self._best_width)
        best = chunk.decisions.position
        choice = np.where(chunk.belief.plug_in_unique, best, best + len(self._names))
        return _Column("best", choices.take(choice), self._best_width)

    def _class_columns(self, chunk: Chunk) -> list[_Column]:
        """Return [belief, plausibility] for every class, or for the best and its most plausible rivals."""
        low = chunk.belief.belief()
        high = chunk.belief.plausibility()
        if self._n_rivals is None:
            return [_interval_column(name, low[:, k], high[:, k]) for k, name in enumerate(self._names)]

        rows = np.arange(len(chunk.rows))
        best = chunk.decisions.position
        without_best = high.copy()
        without_best[rows, best] = -1.0
        most_plausible_first = np.argsort(-without_best, axis=1, kind="stable")

        names = _padded(self._names, self._label_width)
        columns = [_interval_column("[bel, pl]", low[rows, best], high[rows, best])]
        for rival in most_plausible_first.T[: self._n_rivals]:
            columns.append(_Column("rival", names.take(rival), self._label_width))
            columns.append(_interval_column("[bel, pl]", low[rows, rival], high[rows, rival]))
        return columns

    def _unassigned_column(self, chunk: Chunk) -> _Column:
        width = len(self._unassigned_title)
        cells = pc.ascii_lpad(_rounded(chunk.belief.unassigned), width)
        return _Column(self._unassigned_title, cells, width)

    def _probability_columns(self, chunk: Chunk) -> list[_Column]:
        """Return the probabilities of the classes and of the runs, if their intervals were asked for."""
        runs, classes = chunk.answers
        if not classes:
            return []
        by_class = np.stack([chunk.belief.plug_in, classes["lower"], classes["upper"]], axis=2)
        if self._n_rivals is None:
            columns = [self._probability_column(name, by_class[:, k]) for k, name in enumerate(self._names)]
        else:
            of_best = by_class[np.arange(len(chunk.rows)), chunk.decisions.position]
            columns = [self._probability_column("best", of_best)]
        if "lower" in runs:
            by_run = np.stack([runs["plug_in"], runs["lower"], runs["upper"]], axis=2)
            for at, run in enumerate(chunk.runs):
                columns.append(self._probability_column(printable(run.name), by_run[:, at]))
        return columns

    def _probability_column(self, name: str, values: Floats) -> _Column:
        """Return a column from (rows, 3) values: each estimate and the two ends of its interval.

        The first chunk sets the width. A longer cell of a later chunk is not cut.
        """
        assert self._cut is not None
        title = f"P({name}) [{self._cut.label}]"
        cells = [probability_text(*row) for row in values.tolist()]
        if title not in self._probability_widths:
            self._probability_widths[title] = max(cell_len(title), *map(len, cells))
        width = self._probability_widths[title]
        return _Column(title, pc.ascii_rpad(pa.array(cells), width), width)

    def _decision_columns(self, chunk: Chunk) -> list[_Column]:
        """Return the column of decisions, or none if the decision is always the best class."""
        if chunk.sets is not None:
            width = max(len("decision"), cell_len(printable(set_name(self._classes))))
            cells = set_texts(
                self._classes, chunk.sets.kept, lambda kept: pad(printable(set_name(kept)), width)
            )
            return [_Column("decision", cells, width)]
        if self._decider.rejects:
            choices = _padded([*self._names, _REJECT], self._choice_width)
            choice = np.where(chunk.decisions.rejected, len(self._names), chunk.decisions.position)
            return [_Column("decision", choices.take(choice), self._choice_width)]
        return []


def _row_name_width(whole: Rows | None) -> int:
    """Return the width of the column that holds the rows' numbers or ids."""
    if whole is None:
        return _STREAMED_NUMBER_WIDTH
    if whole.ids is None:
        return max(len("row"), len(str(whole.features.index.max())))
    return max(cell_len(printable(name)) for name in [whole.ids.name, *whole.ids.tolist()])


def _with_gaps(widths: list[int]) -> int:
    """Return the room that columns take, with the gap before each."""
    return sum(widths) + _GAP_WIDTH * len(widths)


def _run_columns(chunk: Chunk) -> list[_Column]:
    """Return [belief, plausibility] for each run of classes that was asked about."""
    answers = chunk.answers.runs
    return [
        _interval_column(printable(run.name), answers["belief"][:, at], answers["plausibility"][:, at])
        for at, run in enumerate(chunk.runs)
    ]


def _interval_column(title: str, low: Floats, high: Floats) -> _Column:
    """Return a column of cells such as [0.120, 0.345]."""
    width = max(_INTERVAL_WIDTH, cell_len(title))
    padding = " " * (width - _INTERVAL_WIDTH)
    return _Column(title, lines(["[", _rounded(low), ", ", _rounded(high), "]" + padding]), width)


def _padded(names: Iterable[str], width: int) -> pa.Array:
    return pa.array([pad(name, width) for name in names])


def _rounded(values: Floats) -> pa.Array:
    """Return numbers from 0 to 1 as text with three decimals, looked up because formatting each is slow."""
    thousandths = np.rint(values * 1000).astype(np.int64).clip(0, 1000)
    return _THOUSANDTHS.take(thousandths)


def _side_by_side(columns: list[pa.Array]) -> str:
    """Return the lines that padded columns make, without spaces at their ends."""
    return whole_text(pc.ascii_rtrim(lines(columns, GAP), " ")) + "\n"
