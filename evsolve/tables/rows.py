"""Read the rows to predict, in chunks, with the types that the model was trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from evsolve._util.messages import quote
from evsolve.errors import InputError
from evsolve.tables.columns import as_levels, as_numbers
from evsolve.tables.encoding import Column, Encoder, as_floats, level_codes
from evsolve.tables.missing import Missing
from evsolve.tables.numerals import NumberReader
from evsolve.tables.readers.cells import Block, Cells
from evsolve.tables.readers.sources import Source, open_source
from evsolve.tables.roles import refuse_remarks

if TYPE_CHECKING:
    from evsolve.tables.dataset import Dataset

CHUNK_ROWS = 8192
READING_OPTIONS = ("drop_missing", "missing", "encoding", "decimal", "sheet")


@dataclass(frozen=True)
class Rows:
    """Rows ready for `predict_belief`, and the notes that arose since the previous chunk."""

    features: pd.DataFrame
    ids: pd.Series | None
    notes: list[str]
    others: pd.DataFrame | None = None  # the columns asked for besides, as far as the table has them


def read_rows(
    source: Source,
    encoder: Encoder,
    *,
    id_column: str | None = None,
    drop_missing: bool = False,
    missing: Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    chunk_rows: int = CHUNK_ROWS,
    others: Sequence[Column] = (),
) -> Iterator[Rows]:
    """Yield a table in chunks of 1 to `chunk_rows` rows, with the encoder's columns in its order.

    CSV and Parquet files are streamed, so a late fault is raised after earlier chunks were yielded.

    Parameters
    ----------
    encoder : its columns are found by name, and the rest are ignored.
    others : further columns to read if they are there, such as the target. Any value may stand in them.
    source, id_column, drop_missing, missing, encoding, decimal, sheet : as for `load_dataset`.
    """
    names = [column.name for column in encoder.columns]
    with open_source(source, names, encoding, sheet) as table:
        positions, notes = [table.find(name) for name in names], table.notes
        if id_column is not None and not table.has(id_column):
            notes.append(f"The rows to predict have no column {quote(id_column)}, so they are numbered.")
            id_column = None
        numbers, gaps = NumberReader(decimal, table.point_is_usual, Missing.stray_fix()), Missing(missing)
        pending = None  # held back, so that the notes on a last block without complete rows find a chunk
        first = 1
        for block in table.blocks:
            cells = [block.cells(at, name) for at, name in zip(positions, names, strict=True)]
            try:
                frame = _typed(cells, encoder.columns, numbers, gaps)
                kept = gaps.complete_rows(frame, drop_missing, notes)
            except InputError:  # a row that the model can read is a case, however rare its values
                refuse_remarks(block, table.names, (), gaps)
                raise
            numbered = pd.RangeIndex(first, first + len(frame))
            frame, ids, first = frame.set_axis(numbered)[kept], None, numbered.stop
            if id_column is not None:
                ids = read_ids(block.cells(table.find(id_column), id_column)).set_axis(numbered)[kept]
            besides = pd.DataFrame(
                {
                    each.name: _loosely(block, table.find(each.name), each, numbers, gaps)
                    for each in others
                    if table.has(each.name)
                },
                block.rows,
            )
            besides = besides.set_axis(numbered)[kept]
            for start in range(0, len(frame), chunk_rows):
                if pending is not None:
                    yield pending
                part = slice(start, start + chunk_rows)
                pending = Rows(
                    frame.iloc[part], None if ids is None else ids.iloc[part], notes, besides.iloc[part]
                )
                notes = []
    if pending is None:
        raise InputError("The table to predict has no complete row below its column names.")
    pending.notes.extend(notes)
    yield pending


def read_labelled(source: Source, training: "Dataset") -> tuple[pd.DataFrame, pd.Series, Any]:
    """A whole table with the columns of a training table: its features, labels, and weights if it has any."""
    if training.trials is not None:
        raise InputError(
            "A test table cannot hold successes out of trials; give one weighted row for each class."
        )
    target, weights = str(training.target.name), training.settings.get("weights")
    wanted = [Column(target, tuple(training.classes)), *([Column(weights)] if weights else [])]
    reading = {name: training.settings[name] for name in READING_OPTIONS if name in training.settings}
    parts = list(read_rows(source, Encoder.fit(training.features), others=wanted, **reading))
    features = pd.concat([part.features for part in parts])
    others = pd.concat([part.others for part in parts])
    if target not in others:
        raise InputError(f"The test table needs the column {quote(target)}.")
    kept = others.notna().all(axis=1) | (not reading.get("drop_missing"))
    return features[kept], others[target][kept], others[weights][kept] if weights in others else None


def _loosely(block: Block, at: int, column: Column, numbers: NumberReader, missing: Missing) -> pd.Series:
    cells = missing.blank(block.cells(at, column.name), column.levels)
    return missing.blank_codes(
        as_numbers(cells, numbers) if column.levels is None else as_levels(cells, column.levels)
    )


def read_ids(cells: Cells) -> pd.Series:
    """Identifiers as text, exactly as written; a missing one is empty."""
    if cells.is_text:
        return cells.series(cells.values.fill_null(""))
    texts = ["" if value is None else str(value) for value in cells.values.to_pylist()]
    return pd.Series(texts, index=cells.rows, name=cells.name)


def _typed(
    cells: Sequence[Cells], columns: Sequence[Column], numbers: NumberReader, missing: Missing
) -> pd.DataFrame:
    pairs = [
        (missing.blank(values, column.levels), column) for values, column in zip(cells, columns, strict=True)
    ]
    numbers.settle([values for values, column in pairs if column.levels is None])

    def typed(values: Cells, levels: Sequence[Any] | None) -> Any:
        if levels is None:
            return as_floats(missing.blank_codes(as_numbers(values, numbers)))
        spelled = missing.blank_codes(as_levels(values, levels))
        return pd.Categorical.from_codes(level_codes(spelled, levels), levels)

    return pd.DataFrame(
        {column.name: typed(values, column.levels) for values, column in pairs}, cells[0].rows
    )
