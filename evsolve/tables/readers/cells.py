"""What every file format is read into: named Arrow columns, not yet typed, that know their lines."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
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
_PADDING = " \t\r\n\0\u00a0\u202f\u200b\u3000\ufeff"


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

    def series(self, values: Any = None) -> pd.Series:
        """The column, or other Arrow values for the same rows, in pandas."""
        converted = (self.values if values is None else values).to_pandas()
        return converted.set_axis(self.rows).rename(self.name)

    def name_first(self, mask: Any) -> str:
        """Name the first cell that an Arrow mask marks."""
        return name_first(self.series(), flags(mask))


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table."""

    table: pa.Table
    rows: pd.Index

    def cells(self, position: int, name: str) -> Cells:
        values = self.table.column(position)
        if not pa.types.is_dictionary(values.type):
            return Cells(name, values, self.rows)
        if values.type.value_type not in TEXT_TYPES:
            levels = [plain(level) for level in values[:1].to_pandas().cat.categories]
            return Cells(name, values, self.rows, levels, values.type.ordered)
        words = [chunk.dictionary.cast(pa.string()) for chunk in values.chunks]
        texts = [some.take(chunk.indices) for some, chunk in zip(words, values.chunks, strict=True)]
        listed, cells = (tidy_column(pa.chunked_array(part, pa.string())) for part in (words, texts))
        return Cells(name, cells, self.rows, pc.unique(listed).drop_null().to_pylist(), values.type.ordered)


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
        """False where 1.234 may well mean 1234."""
        return self.separator != ";"

    def whole(self) -> Block:
        """All the rows at once."""
        blocks = [block for block in self.blocks if len(block.rows)]
        if not blocks:
            raise no_rows()
        rows = blocks[0].rows.append([block.rows for block in blocks[1:]])
        return Block(pa.concat_tables(block.table for block in blocks), rows)

    def has(self, name: str) -> bool:
        return holds(self.names, [name])

    def find(self, name: str) -> int:
        """The position of a column. Letter case matters only where it tells two columns apart."""
        if name not in self.names:
            alike = [known for known in self.names if _key(known) == _key(name)]
            name = alike[0] if len(alike) == 1 else name
        return locate([name], self.names)[0]


def no_rows() -> InputError:
    return InputError("The table has no rows of data: it needs a row of column names and rows below it.")


def flags(mask: Any) -> Bools:
    """An Arrow mask in NumPy, with nulls false."""
    return np.asarray(mask.fill_null(False).to_numpy(zero_copy_only=False))


def tidy(text: str) -> str:
    """Remove the differences that a person cannot see: padding, no-break spaces, detached accents."""
    return unicodedata.normalize("NFC", text.strip(_PADDING)).replace("\u00a0", " ")


def tidy_column(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """`tidy` for a whole column of text, with null for an empty cell."""
    if pc.all(pc.string_is_ascii(values), min_count=0).as_py():
        values = pc.ascii_trim(values, _PADDING[:5])
    else:
        distinct = pc.unique(values).drop_null()
        tidied = pa.array([tidy(text) for text in distinct.to_pylist()], values.type)
        values = pc.take(tidied, pc.index_in(values, distinct))
    empty = pc.equal(pc.binary_length(values), 0)
    return pc.if_else(empty, None, values) if pc.any(empty).as_py() else values


def without_empty_rows(columns: Sequence[pa.ChunkedArray], rows: pd.Index) -> Block:
    """The block of these columns, less the rows in which every cell is empty."""
    table = pa.table(list(columns), names=[str(at) for at in range(len(columns))])
    if any(column.null_count == 0 for column in columns):
        return Block(table, rows)
    filled = np.any([flags(column.is_valid()) for column in columns], axis=0)
    return Block(table.filter(filled), rows[filled])


def holds(row: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a row has all the wanted column names."""
    return {_key(name) for name in wanted} <= {_key(cell) for cell in row}


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """Which of the first rows names the columns, as opposed to a title above them.

    It is the first that spans the table and has the wanted names; failing that, the first that has
    the names, or else the first that spans the table.
    """
    filled = {at: used for at, row in enumerate(rows) if (used := {k for k, cell in enumerate(row) if cell})}
    if not filled:
        raise no_rows()
    counts = Counter(column for used in filled.values() for column in used)
    busy = sorted(column for column, count in counts.items() if 2 * count > len(filled))
    needed = set(busy[1:] or busy)  # the first column may be an index, which has no name
    return max(filled, key=lambda at: (holds(rows[at], wanted), needed <= filled[at], -at))


def column_names(header: Sequence[str]) -> list[str]:
    """The header, with the names that pandas invents for unnamed columns made empty again."""
    invented = r"Unnamed: \d+(\.\d+)?|__index_level_\d+__"
    return ["" if re.fullmatch(invented, name) else tidy(name) for name in header]


def title_notes(above: Sequence[Sequence[str]], place: str) -> list[str]:
    """The note that owns up to skipping what stands above the header."""
    return [f"Took {place} as the header and skipped the text above it."] if any(map(any, above)) else []


def _key(name: str) -> str:
    return tidy(name).casefold()
