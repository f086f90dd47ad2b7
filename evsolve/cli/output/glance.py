"""Predictions as a table for a person. Widths are settled before the first row, so that chunks line up."""

from collections.abc import Iterable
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

_INTERVAL = len("[0.000, 1.000]")
_STREAMED_NUMBER = 9  # digits kept for row numbers when the last one is not known
_REJECT = "(reject)"
_THOUSANDTHS = pa.array([f"{count / 1000:.3f}" for count in range(1001)])


class _Column(NamedTuple):
    title: str
    cells: pa.Array  # already padded to `width`
    width: int


def _padded(names: Iterable[str], width: int) -> pa.Array:
    return pa.array([pad(name, width) for name in names])


def _rounded(values: Floats) -> pa.Array:
    return _THOUSANDTHS.take(np.rint(values * 1000).astype(np.int64).clip(0, 1000))


def _interval(title: str, low: Floats, high: Floats) -> _Column:
    width = max(_INTERVAL, cell_len(title))
    return _Column(
        title, lines(["[", _rounded(low), ", ", _rounded(high), "]".ljust(width - _INTERVAL + 1)]), width
    )


class TableFormat:
    """A column for each class if they fit in `width`; if not, the best class and its closest rivals."""

    def __init__(
        self, classes: Labels, decider: Decider, queries: Queries, whole: Rows | None, width: int
    ) -> None:
        self._classes, self._decider = classes, decider
        self._names = [printable(label) for label in classes]
        self._label_width = max(len("rival"), *map(cell_len, self._names))
        self._streamed, self._rest = whole is None, rest_name(len(classes))
        if whole is None:
            self._name_width = _STREAMED_NUMBER
        elif whole.ids is None:
            self._name_width = max(len("row"), len(str(whole.features.index.max())))
        else:
            self._name_width = max(
                cell_len(printable(name)) for name in [whole.ids.name, *whole.ids.tolist()]
            )

        gap = len(GAP)
        room = width - self._name_width - (gap + self._label_width + 1) - (gap + len(self._rest))
        room -= len(queries.runs) * (gap + _INTERVAL)
        if decider.rejects or decider.gives_sets:
            room -= gap + max(self._label_width, len(_REJECT))
        self._rivals: int | None = None
        self.notes: list[str] = []
        if sum(gap + max(_INTERVAL, cell_len(name)) for name in self._names) > room:
            fitting = (room - gap - _INTERVAL) // (2 * gap + self._label_width + _INTERVAL)
            self._rivals = min(max(fitting, 0), len(classes) - 1)
            self.notes.append(
                f"The table has room for {self._rivals + 1} of the {len(classes)} classes in each row; "
                "--format csv gives them all."
            )
        else:
            self.notes.append(
                f"Each class has its [belief, plausibility]; {self._rest} is the mass on no single class."
            )
        self._cut = queries.cut
        self._probability_widths: dict[str, int] = {}
        if self._cut is not None:
            self.notes.append(f"P(...) is the probability, with its likelihood interval at {self._cut}.")

    def text(self, chunk: Chunk, first: bool) -> str:
        columns = self._columns(chunk)
        head = self._text([_padded([column.title], column.width) for column in columns]) if first else ""
        return head + self._text([column.cells for column in columns])

    def _text(self, columns: list[pa.Array]) -> str:
        return whole_text(pc.ascii_rtrim(lines(columns, GAP), " ")) + "\n"

    def _columns(self, chunk: Chunk) -> list[_Column]:
        width, flagged = self._label_width + 1, ~chunk.belief.plug_in_unique
        marked = _padded([name + mark for mark in ("", "*") for name in self._names], width)
        best = _Column("best", marked.take(chunk.decisions.position + len(self._names) * flagged), width)
        rest = _Column(
            self._rest, pc.ascii_lpad(_rounded(chunk.belief.unassigned), len(self._rest)), len(self._rest)
        )
        columns = [best, *self._intervals(chunk), rest, *self._asked(chunk), *self._decision(chunk)]
        if chunk.ids is None:
            numbers = pc.ascii_lpad(texts(chunk.rows), self._name_width)
            return [_Column("row".rjust(self._name_width), numbers, self._name_width), *columns]
        names = _padded(map(printable, chunk.ids.tolist()), self._name_width)
        ids = _Column(printable(chunk.ids.name), names, self._name_width)
        # An id that is yet to be read may have any length, and only the last column can take that.
        return [*columns, ids] if self._streamed else [ids, *columns]

    def _intervals(self, chunk: Chunk) -> list[_Column]:
        low, high, rows = chunk.belief.belief(), chunk.belief.plausibility(), np.arange(len(chunk.rows))

        def interval(title: str, positions: object) -> _Column:
            return _interval(title, low[rows, np.asarray(positions)], high[rows, np.asarray(positions)])

        if self._rivals is None:
            return [interval(name, k) for k, name in enumerate(self._names)]
        others = high.copy()
        others[rows, chunk.decisions.position] = -1.0
        columns = [interval("[bel, pl]", chunk.decisions.position)]
        names = _padded(self._names, self._label_width)
        for rival in np.argsort(-others, axis=1, kind="stable").T[: self._rivals]:
            columns += [_Column("rival", names.take(rival), self._label_width), interval("[bel, pl]", rival)]
        return columns

    def _asked(self, chunk: Chunk) -> list[_Column]:
        (runs, classes), names = chunk.answered, [printable(run.name) for run in chunk.runs]
        columns = list(map(_interval, names, runs["belief"].T, runs["plausibility"].T)) if runs else []
        if not classes:
            return columns
        by_class = np.stack([chunk.belief.plug_in, classes["lower"], classes["upper"]], axis=2)
        if self._rivals is None:
            columns += [self._probability(name, by_class[:, k]) for k, name in enumerate(self._names)]
        else:
            of_best = by_class[np.arange(len(chunk.rows)), chunk.decisions.position]
            columns.append(self._probability("best", of_best))
        if "lower" in runs:
            by_run = np.stack([runs["plug_in"], runs["lower"], runs["upper"]], axis=2)
            columns += [self._probability(name, by_run[:, at]) for at, name in enumerate(names)]
        return columns

    def _probability(self, name: str, values: Floats) -> _Column:
        """For (rows, 3): estimates and their ends. The first chunk sets the width; no later cell is cut."""
        assert self._cut is not None
        title = f"P({name}) [{self._cut.label}]"
        cells = [probability_text(*row) for row in values.tolist()]
        width = self._probability_widths.setdefault(title, max(cell_len(title), *map(len, cells)))
        return _Column(title, pc.ascii_rpad(pa.array(cells), width), width)

    def _decision(self, chunk: Chunk) -> list[_Column]:
        if chunk.sets is not None:
            width = max(len("decision"), cell_len(printable(set_name(self._classes))))
            spelled = set_texts(self._classes, chunk.sets.kept, lambda labels: printable(set_name(labels)))
            distinct = spelled.dictionary_encode()
            return [
                _Column(
                    "decision", _padded(distinct.dictionary.to_pylist(), width).take(distinct.indices), width
                )
            ]
        if not self._decider.rejects:
            return []
        width = max(self._label_width, len(_REJECT))
        choice = np.where(chunk.decisions.rejected, len(self._names), chunk.decisions.position)
        return [_Column("decision", _padded([*self._names, _REJECT], width).take(choice), width)]
