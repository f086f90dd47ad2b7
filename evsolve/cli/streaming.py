"""Predict a chunk of rows, write it and let it go, so that memory does not grow with the output."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TextIO

from evsolve.belief import MAX_FULL_CLASSES
from evsolve.belief.predictive import undecided_remark
from evsolve.cli.deciding import Decider
from evsolve.cli.models import saved_model
from evsolve.cli.options import ModelOptions, TableOptions, names
from evsolve.cli.output.formats import Chunk, CsvFormat, JsonFormat
from evsolve.cli.output.glance import TableFormat
from evsolve.cli.output.terminal import counted, note, progress_bar, text_width
from evsolve.cli.queries import Queries
from evsolve.cli.scoring import Scorecard
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.cut import SAMPLING_WEIGHTS
from evsolve.tables.encoding import Column
from evsolve.tables.rows import CHUNK_ROWS, READING_OPTIONS, Rows, read_rows

_CHUNK_MASSES = 2**19
_SAMPLED_CHUNK_ROWS = 1024  # with three or more classes rows are slow, and the reader should not wait


@dataclass(frozen=True)
class RowSource:
    """`whole` is known where all the rows are in memory."""

    parts: Iterable[Rows]
    whole: Rows | None


def prepare(
    train: str, at: str | None, table: TableOptions, model: ModelOptions
) -> tuple[FittedModel, RowSource]:
    """The fitted model and the rows to predict: those of `at`, else an instance's, else the training rows."""
    saved = saved_model(train, table, model, used=() if at is None else ("id", *READING_OPTIONS))
    if saved is None:
        dataset = table.load(train)
        fitted, ids, missing = model.fit(dataset), dataset.ids, dataset.settings.get("missing")
        own = Rows(dataset.features, ids, []) if dataset.at is None else Rows(dataset.at, None, [])
    else:
        fitted, ids, missing = saved.model, saved.ids, names(table.missing)
        own = saved.training_rows()
    for line in fitted.notes:
        note(line)
    if at is None:
        return fitted, RowSource([own], own)
    reading: dict[str, Any] = {name: getattr(table, name) for name in READING_OPTIONS} | {"missing": missing}
    id_column = table.id or (None if ids is None else str(ids.name))
    target = fitted.evidence.target
    others = [] if target is None else [Column(target, tuple(fitted.classes.tolist()))]
    others += [Column(table.weights)] if table.weights else []
    parts = read_rows(at, fitted.encoder, id_column=id_column, others=others, **reading)
    head = list(islice(parts, 2))
    return fitted, RowSource(chain(head, parts), head[0] if len(head) == 1 else None)


def write_predictions(
    model: FittedModel, source: RowSource, decider: Decider, queries: Queries, kind: str, stream: TextIO
) -> None:
    if kind == "table":
        form: TableFormat | CsvFormat | JsonFormat = TableFormat(
            model.classes, decider, queries, source.whole, text_width(stream)
        )
    else:
        form = CsvFormat(queries.cut) if kind == "csv" else JsonFormat(model, decider, queries.cut)
    if queries.cut is not None and queries.cut.level is None:
        note(SAMPLING_WEIGHTS)
    totals, n_rows = _Totals(), None if source.whole is None else len(source.whole.features)
    scorecard = Scorecard(model, decider)
    with ExitStack() as bar:
        advance = None
        for features, ids, others in _chunks(source.parts, model):
            advance = advance or bar.enter_context(progress_bar("Predicting", n_rows, totals.rows))
            belief = model.beliefs(features, advance)
            if stream is sys.stdout:  # the rows may reach the terminal on which the bar is drawn
                bar.close()
                advance = None
            chunk = Chunk(
                features.index,
                ids,
                belief,
                *decider.decide(belief),
                queries.runs,
                queries.answer(features, belief),
            )
            stream.write(form.text(chunk, first=not totals.rows))
            stream.flush()
            totals.add(chunk)
            scorecard.add(chunk, others)
    if isinstance(form, JsonFormat):
        stream.write(form.tail(totals.solver_counts, scorecard.scores()))
        stream.flush()
    for line in chain(
        form.notes if isinstance(form, TableFormat) else (), totals.notes(model, decider), scorecard.notes()
    ):
        note(line)


def _chunks(parts: Iterable[Rows], model: FittedModel) -> Iterator[tuple[Any, ...]]:
    """Short enough for a prediction to keep its masses, so that no row is computed twice."""
    n_classes = len(model.classes)
    length = CHUNK_ROWS if n_classes == 2 else _SAMPLED_CHUNK_ROWS
    if n_classes <= MAX_FULL_CLASSES:
        length = min(length, _CHUNK_MASSES >> n_classes)
    for part in parts:
        for line in part.notes:
            note(line)
        for start in range(0, len(part.features), length):
            rows = slice(start, start + length)
            yield tuple(
                None if each is None else each.iloc[rows] for each in (part.features, part.ids, part.others)
            )


@dataclass
class _Totals:
    rows: int = 0
    flagged: int = 0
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
        if remark := undecided_remark(model.separation is not None, self.flagged, self.rows):
            yield remark + " Such rows have a * in the table, and plug_in_unique false." * bool(self.flagged)
        if decider.rejects:
            yield f"The {decider.rule} rule rejects {self.rejected:,} of {counted(self.rows, 'row')}."
        solved = ", ".join(f"{count:,} by {name}" for name, count in self.solver_counts.most_common())
        yield (
            f"{counted(self.rows, 'row')} in {model.mode} mode; "
            f"largest standard error {self.largest_stderr:.2g}; problems solved: {solved or 'none needed'}."
        )
