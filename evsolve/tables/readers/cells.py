"""What every file format is read into: named Arrow columns, not yet typed, that know their lines."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evsolve._util.arrays import Bools
from evsolve._util.messages import name_first
from evsolve.errors import InputError
from evsolve.tables.encoding import locate
from evsolve.tables.kinds import plain

HEAD_ROWS = 200  # the header is looked for in this many rows
TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.null())
_ASCII_PADDING = " \t\r\n\0"
_PADDING = _ASCII_PADDING + "\u00a0\u202f\u200b\u3000\ufeff"
_INVENTED_NAME = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")  # by pandas


@dataclass(frozen=True)
class Cells:
    """A column. Text is tidied and empty cells are null; `rows` numbers them as the file does."""

    name: str
    values: pa.ChunkedArray
    rows: pd.Index
    levels: list[Any] | None = None  # where the source declares categories
    ordered: bool = False

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.values.type) or pa.types.is_large_string(self.values.type))

    @property
    def is_empty(self) -> bool:
        """Whether every cell is missing."""
        return bool(self.values.null_count == len(self.values))

    def series(self, values: Any = None) -> pd.Series:
        """Convert the column, or other Arrow values for the same rows, to pandas."""
        if values is None:
            values = self.values
        return values.to_pandas().set_axis(self.rows).rename(self.name)

    def name_first(self, mask: Any) -> str:
        """Name the first cell that an Arrow mask marks."""
        return name_first(self.series(), flags(mask))


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table."""

    table: pa.Table
    rows: pd.Index

    def cells(self, position: int, name: str) -> Cells:
        """Return one column under this name, with its levels if the source stores it as a category."""
        values = self.table.column(position)
        if not pa.types.is_dictionary(values.type):
            return Cells(name, values, self.rows)
        ordered = values.type.ordered
        if values.type.value_type not in TEXT_TYPES:
            categories = values[:1].to_pandas().cat.categories
            plain_levels = [plain(level) for level in categories]
            return Cells(name, values, self.rows, plain_levels, ordered)
        texts, levels = _decode_text_dictionary(values)
        return Cells(name, texts, self.rows, levels, ordered)


def _decode_text_dictionary(values: pa.ChunkedArray) -> tuple[pa.ChunkedArray, list[str]]:
    """Return the tidied cells and levels of a category of text, whose chunks each have a dictionary."""
    level_chunks = []
    cell_chunks = []
    for chunk in values.chunks:
        dictionary = chunk.dictionary.cast(pa.string())
        level_chunks.append(dictionary)
        cell_chunks.append(dictionary.take(chunk.indices))
    texts = tidy_column(pa.chunked_array(cell_chunks, pa.string()))
    levels = tidy_column(pa.chunked_array(level_chunks, pa.string()))
    return texts, pc.unique(levels).drop_null().to_pylist()


@dataclass
class RawTable:
    """An open table, whose blocks can be read once. A column without a name is called ""."""

    names: list[str]
    blocks: Iterator[Block]
    notes: list[str] = field(default_factory=list)
    index_names: Sequence[str] = ()  # columns that the file itself marks as a row index
    separator: str | None = None  # of a text file

    @property
    def point_is_usual(self) -> bool:
        """Whether 1.234 can be taken to have a decimal point. Between semicolons it may well mean 1234."""
        return self.separator != ";"

    def whole(self) -> Block:
        """Read all the rows as one block."""
        blocks = [block for block in self.blocks if len(block.rows)]
        if not blocks:
            raise no_rows()
        first_rows, *later_rows = (block.rows for block in blocks)
        table = pa.concat_tables(block.table for block in blocks)
        return Block(table, first_rows.append(later_rows))

    def has(self, name: str) -> bool:
        """Return whether the table has this column, in any letter case."""
        return holds(self.names, [name])

    def find(self, name: str) -> int:
        """Return the position of a column. Letter case matters only where it tells two columns apart."""
        return locate([column_meant(name, self.names)], self.names)[0]


def column_meant(name: str, columns: Collection[str]) -> str:
    """Return the one column that `name` spells in any letter case, or else `name` itself."""
    alike = [known for known in columns if _key(known) == _key(name)]
    if len(alike) == 1:
        return alike[0]
    return name


def no_rows() -> InputError:
    return InputError("The table has no rows of data: it needs a row of column names and rows below it.")


def flags(mask: Any) -> Bools:
    """Convert an Arrow mask to NumPy, with False for null."""
    return np.asarray(mask.fill_null(False).to_numpy(zero_copy_only=False))


def any_true(mask: Any) -> bool:
    """Return whether an Arrow mask has a true entry."""
    return bool(pc.any(mask).as_py())


def all_true(mask: Any) -> bool:
    """Return whether an Arrow mask has no false entry. Nulls are ignored."""
    return bool(pc.all(mask, min_count=0).as_py())


def tidy(text: str) -> str:
    """Remove the differences that a person cannot see: padding, no-break spaces, detached accents."""
    unpadded = text.strip(_PADDING)
    composed = unicodedata.normalize("NFC", unpadded)
    return composed.replace("\u00a0", " ")


def tidy_column(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Apply `tidy` to a whole column of text, and make its empty cells null."""
    if all_true(pc.string_is_ascii(values)):
        values = pc.ascii_trim(values, _ASCII_PADDING)
    else:
        distinct = pc.unique(values).drop_null()
        tidied = pa.array([tidy(text) for text in distinct.to_pylist()], values.type)
        positions = pc.index_in(values, distinct)
        values = pc.take(tidied, positions)
    empty = pc.equal(pc.binary_length(values), 0)
    if any_true(empty):
        return pc.if_else(empty, None, values)
    return values


def without_empty_rows(columns: Sequence[pa.ChunkedArray], rows: pd.Index) -> Block:
    """Make a block of these columns, leaving out the rows in which every cell is empty."""
    names = [str(position) for position in range(len(columns))]
    table = pa.table(list(columns), names=names)
    if any(column.null_count == 0 for column in columns):
        return Block(table, rows)
    filled_cells = [flags(column.is_valid()) for column in columns]
    filled = np.any(filled_cells, axis=0)
    return Block(table.filter(filled), rows[filled])


def holds(row: Sequence[str], wanted: Sequence[str]) -> bool:
    """Return whether a row has all the wanted column names, in any letter case."""
    present = {_key(cell) for cell in row}
    return all(_key(name) in present for name in wanted)


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """Return the position of the row that names the columns, as opposed to a title above them.

    It is the first that spans the table and has the wanted names; failing that, the first that has
    the names, or else the first that spans the table.
    """
    filled_columns = {}
    for position, row in enumerate(rows):
        if any(row):
            filled_columns[position] = {column for column, cell in enumerate(row) if cell}
    if not filled_columns:
        raise no_rows()

    # A row spans the table if it fills the columns that most rows fill.
    counts = Counter(chain.from_iterable(filled_columns.values()))
    half_the_rows = len(filled_columns) / 2
    usual_columns = sorted(column for column, count in counts.items() if count > half_the_rows)
    if len(usual_columns) > 1:
        del usual_columns[0]  # the first column may be an index, which has no name

    def merit(position: int) -> tuple[bool, bool]:
        has_names = holds(rows[position], wanted)
        spans_table = filled_columns[position].issuperset(usual_columns)
        return has_names, spans_table

    return max(filled_columns, key=merit)  # the first among equals


def column_names(header: Sequence[str]) -> list[str]:
    """Tidy a header, and make the names that pandas invents for unnamed columns empty again."""
    return ["" if _INVENTED_NAME.fullmatch(name) else tidy(name) for name in header]


def title_notes(above: Sequence[Sequence[str]], place: str) -> list[str]:
    """Return a note if the rows above the header hold any text, which is skipped."""
    if any(any(row) for row in above):
        return [f"Took {place} as the header and skipped the text above it."]
    return []


def _key(name: str) -> str:
    """Return the form in which column names are compared."""
    return tidy(name).casefold()
