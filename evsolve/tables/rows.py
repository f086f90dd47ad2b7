"""Read the rows to predict, in chunks, with the types that the model was trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evsolve._util.arrays import Bools
from evsolve._util.messages import quote
from evsolve.errors import InputError
from evsolve.tables.columns import as_levels, as_numbers
from evsolve.tables.encoding import Column, Encoder, as_floats, level_codes
from evsolve.tables.missing import Missing
from evsolve.tables.numerals import NumberReader
from evsolve.tables.readers.cells import Block, Cells, RawTable
from evsolve.tables.readers.sources import Source, open_source
from evsolve.tables.stray_rows import refuse_remarks
from evsolve.tables.training_data import Dataset

CHUNK_ROWS = 8192
READING_OPTIONS = ("drop_missing", "missing", "encoding", "decimal", "sheet")


@dataclass(frozen=True)
class Rows:
    """A chunk of rows to predict, as `read_rows` yields it.

    Attributes
    ----------
    features : pandas.DataFrame
        The rows, ready for `predict_belief`. The index is the position among the data rows, from 1.
    ids : pandas.Series or None
        The identifier of each row as text, if a column of identifiers was named and found.
    notes : list of str
        The notes on the reading that arose since the previous chunk.
    others : pandas.DataFrame or None
        The further columns that were asked for, as far as the table has them.
    """

    features: pd.DataFrame
    ids: pd.Series | None
    notes: list[str]
    others: pd.DataFrame | None = None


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
    """Read a table of rows to predict in chunks, giving each column the type that it had in training.

    CSV and Parquet files are streamed, so a fault far down a file is raised after earlier chunks were
    yielded.

    Parameters
    ----------
    source : str, pathlib.Path or pandas.DataFrame
        A CSV, TSV, xlsx or Parquet file, a built-in `example:NAME`, or a table in memory.
    encoder : Encoder
        The columns of the training table. They are found by name, and other columns are ignored.
    id_column : str, optional
        A column of identifiers. If the table lacks it, a note says so.
    drop_missing : bool, default False
        Whether to drop rows with a missing feature. Otherwise they are an error.
    missing : sequence of str, optional
        The words that mean a missing value, in place of the usual list.
    encoding : str, optional
        The encoding of a text file without a byte-order mark; by default UTF-8.
    decimal : {".", ","}, optional
        The decimal mark; by default it is taken from the numbers in the file.
    sheet : str, optional
        The sheet of a workbook; by default the first that has the encoder's columns.
    chunk_rows : int, default 8192
        The largest number of rows in a chunk.
    others : sequence of Column, optional
        Further columns to read if the table has them, such as the target. They may have missing values and
        unknown levels.

    Yields
    ------
    Rows
        At least one row, with the encoder's columns in the encoder's order.

    Examples
    --------
    >>> from evsolve.tables.dataset import load_dataset
    >>> from evsolve.tables.encoding import Encoder
    >>> from evsolve.tables.rows import read_rows
    >>> encoder = Encoder.fit(load_dataset("example:iris").features)
    >>> [rows.features.shape for rows in read_rows("example:iris", encoder, chunk_rows=100)]
    [(100, 4), (50, 4)]
    """
    names = [column.name for column in encoder.columns]
    with open_source(source, names, encoding, sheet) as table:
        notes = table.notes
        reader = _BlockReader(table, encoder.columns, decimal, missing)
        if id_column is not None and not table.has(id_column):
            notes.append(f"The rows to predict have no column {quote(id_column)}, so they are numbered.")
            id_column = None

        # Each chunk is held back until the next exists, so that the last one can take the notes on a final
        # block that has no complete row.
        pending = None
        next_row = 1
        for block in table.blocks:
            row_numbers = pd.RangeIndex(next_row, next_row + len(block.rows))
            next_row = row_numbers.stop

            features, complete = reader.features(block, drop_missing, notes)
            features = features.set_axis(row_numbers)[complete]
            ids = None
            if id_column is not None:
                id_cells = block.cells(table.find(id_column), id_column)
                ids = read_ids(id_cells).set_axis(row_numbers)[complete]
            further = reader.further_columns(block, others).set_axis(row_numbers)[complete]

            for start in range(0, len(features), chunk_rows):
                if pending is not None:
                    yield pending
                chunk = slice(start, start + chunk_rows)
                chunk_ids = None if ids is None else ids.iloc[chunk]
                pending = Rows(features.iloc[chunk], chunk_ids, notes, further.iloc[chunk])
                notes = []
    if pending is None:
        raise InputError("The table to predict has no complete row below its column names.")
    pending.notes.extend(notes)
    yield pending


def read_labelled(source: Source, training: Dataset) -> tuple[pd.DataFrame, pd.Series, Any]:
    """Read a whole test table as `training` was read, and return its features, labels and weights.

    The weights are None if the table has none.
    """
    if training.trials is not None:
        raise InputError(
            "A test table cannot hold successes out of trials; give one weighted row for each class."
        )
    target = str(training.target.name)
    weights = training.settings.get("weights")
    wanted = [Column(target, tuple(training.classes))]
    if weights:
        wanted.append(Column(weights))
    reading = {name: training.settings[name] for name in READING_OPTIONS if name in training.settings}

    chunks = list(read_rows(source, Encoder.fit(training.features), others=wanted, **reading))
    features = pd.concat([chunk.features for chunk in chunks])
    others = pd.concat([chunk.others for chunk in chunks])
    if target not in others:
        raise InputError(f"The test table needs the column {quote(target)}.")
    if reading.get("drop_missing"):
        complete = others.notna().all(axis=1)
        features = features[complete]
        others = others[complete]
    return features, others[target], others.get(weights)


def read_ids(cells: Cells) -> pd.Series:
    """Return identifiers as text, exactly as they were written. A missing one is empty."""
    if cells.is_text:
        return cells.series(cells.values.fill_null(""))
    texts = ["" if value is None else str(value) for value in cells.values.to_pylist()]
    return pd.Series(texts, index=cells.rows, name=cells.name)


class _BlockReader:
    """Types the blocks of one table alike: with one decimal mark, and one list of missing values."""

    def __init__(
        self, table: RawTable, columns: Sequence[Column], decimal: str | None, missing: Sequence[str] | None
    ) -> None:
        self._table = table
        self._columns = columns
        self._positions = {column.name: table.find(column.name) for column in columns}
        self._numbers = NumberReader(decimal, table.point_is_usual, Missing.stray_fix())
        self._missing = Missing(missing)

    def features(self, block: Block, drop_missing: bool, notes: list[str]) -> tuple[pd.DataFrame, Bools]:
        """Return the features of a block, and a mask of the rows in which none is missing."""
        try:
            frame = self._typed_features(block)
            return frame, self._missing.complete_rows(frame, drop_missing, notes)
        except InputError:
            # Remarks are looked for only now: a row that the model can read is a case, however rare.
            refuse_remarks(block, self._table.names, (), self._missing)
            raise

    def further_columns(self, block: Block, columns: Sequence[Column]) -> pd.DataFrame:
        """Return those of the columns that the table has. Unknown levels are kept as they are."""
        typed = {}
        for column in columns:
            if self._table.has(column.name):
                cells = self._cells(block, self._table.find(column.name), column)
                typed[column.name] = self._values(cells, column)
        return pd.DataFrame(typed, block.rows)

    def _typed_features(self, block: Block) -> pd.DataFrame:
        """Return the features as floats and categories, and refuse a level that training did not have."""
        cells = {}
        for column in self._columns:
            cells[column.name] = self._cells(block, self._positions[column.name], column)
        self._numbers.settle([cells[column.name] for column in self._columns if column.levels is None])

        typed: dict[str, Any] = {}
        for column in self._columns:
            values = self._values(cells[column.name], column)
            if column.levels is None:
                typed[column.name] = as_floats(values)
            else:
                codes = level_codes(values, column.levels)
                typed[column.name] = pd.Categorical.from_codes(codes, column.levels)
        return pd.DataFrame(typed, block.rows)

    def _cells(self, block: Block, position: int, column: Column) -> Cells:
        """Return the cells of a column, with null for each word that means a missing value."""
        return self._missing.blank(block.cells(position, column.name), column.levels)

    def _values(self, cells: Cells, column: Column) -> pd.Series:
        """Read cells as numbers, or spell them as the column's levels."""
        if column.levels is None:
            return self._missing.blank_codes(as_numbers(cells, self._numbers))
        return self._missing.blank_codes(as_levels(cells, column.levels))
