"""Predict a chunk of rows, write it and let it go, so that memory does not grow with the output."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TextIO

import pandas as pd

from evsolve.belief import MAX_FULL_CLASSES
from evsolve.belief.predictive import undecided_remark
from evsolve.cli.deciding import Decider
from evsolve.cli.output.formats import Chunk, CsvFormat, JsonFormat
from evsolve.cli.output.glance import TableFormat
from evsolve.cli.output.terminal import counted, note, notes, progress_bar, text_width
from evsolve.cli.queries import Queries
from evsolve.cli.row_source import RowSource
from evsolve.cli.scoring import Scorecard
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.cut import SAMPLING_WEIGHTS
from evsolve.tables.rows import CHUNK_ROWS, Rows

_CHUNK_MASSES = 2**19
_SAMPLED_CHUNK_ROWS = 1024  # with three or more classes rows are slow, and the reader should not wait


def write_predictions(
    model: FittedModel, source: RowSource, decider: Decider, queries: Queries, kind: str, stream: TextIO
) -> None:
    """Predict every row, write the results to `stream` in the format `kind`, and end with notes on them."""
    layout: TableFormat | CsvFormat | JsonFormat
    if kind == "table":
        layout = TableFormat(model.classes, decider, queries, source.whole, text_width(stream))
    elif kind == "csv":
        layout = CsvFormat(queries.cut)
    else:
        layout = JsonFormat(model, decider, queries.cut)
    if queries.cut is not None and queries.cut.level is None:
        note(SAMPLING_WEIGHTS)

    totals = _Totals()
    scorecard = Scorecard(model, decider)
    n_rows = None if source.whole is None else len(source.whole.features)
    with ExitStack() as bar:
        advance = None
        for features, ids, others in _split(source.parts, _chunk_length(len(model.classes))):
            if advance is None:
                advance = bar.enter_context(progress_bar("Predicting", n_rows, totals.rows))
            belief = model.beliefs(features, advance)
            if stream is sys.stdout:  # the rows may reach the terminal on which the bar is drawn
                bar.close()
                advance = None

            decisions, sets = decider.decide(belief)
            answers = queries.answer(features, belief)
            chunk = Chunk(features.index, ids, belief, decisions, sets, queries.runs, answers)
            stream.write(layout.text(chunk, first=totals.rows == 0))
            stream.flush()
            totals.add(chunk)
            scorecard.add(chunk, others)

    if isinstance(layout, JsonFormat):
        stream.write(layout.tail(totals.solver_counts, scorecard.scores()))
        stream.flush()
    if isinstance(layout, TableFormat):
        notes(layout.notes)
    notes(totals.notes(model, decider))
    notes(scorecard.notes())


def _chunk_length(n_classes: int) -> int:
    """Return a number of rows small enough for a prediction to keep its masses, so none is computed twice."""
    length = CHUNK_ROWS if n_classes == 2 else _SAMPLED_CHUNK_ROWS
    if n_classes <= MAX_FULL_CLASSES:
        length = min(length, _CHUNK_MASSES // 2**n_classes)
    return length


def _split(
    parts: Iterable[Rows], length: int
) -> Iterator[tuple[pd.DataFrame, pd.Series | None, pd.DataFrame | None]]:
    """Yield the features, the ids and the other columns of at most `length` rows at a time."""
    for part in parts:
        notes(part.notes)
        for start in range(0, len(part.features), length):
            rows = slice(start, start + length)
            ids = None if part.ids is None else part.ids.iloc[rows]
            others = None if part.others is None else part.others.iloc[rows]
            yield part.features.iloc[rows], ids, others


@dataclass
class _Totals:
    """Counts over all the chunks, for the notes that follow the predictions."""

    rows: int = 0
    flagged: int = 0  # rows whose plug-in probabilities are not unique
    rejected: int = 0
    largest_stderr: float = 0.0
    solver_counts: Counter[str] = field(default_factory=Counter)

    def add(self, chunk: Chunk) -> None:
        self.rows += len(chunk.rows)
        self.flagged += int((~chunk.belief.plug_in_unique).sum())
        self.rejected += int(chunk.decisions.rejected.sum())
        self.largest_stderr = max(self.largest_stderr, chunk.largest_stderr.max())
        self.solver_counts.update(chunk.belief.solver_counts)

    def notes(self, model: FittedModel, decider: Decider) -> Iterator[str]:
        """Yield sentences on the undecided rows, the rejected rows and the work that was done."""
        remark = undecided_remark(model.separation is not None, self.flagged, self.rows)
        if remark:
            if self.flagged:
                remark += " Such rows have a * in the table, and plug_in_unique false."
            yield remark
        if decider.rejects:
            yield f"The {decider.rule} rule rejects {self.rejected:,} of {counted(self.rows, 'row')}."
        solved = ", ".join(f"{count:,} by {name}" for name, count in self.solver_counts.most_common())
        yield (
            f"{counted(self.rows, 'row')} in {model.mode} mode; "
            f"largest standard error {self.largest_stderr:.2g}; problems solved: {solved or 'none needed'}."
        )
