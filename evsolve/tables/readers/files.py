"""Open a table file of any supported format."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa

from evsolve._util.messages import quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.readers.cells import TEXT_TYPES, Block, RawTable, column_names, tidy_column
from evsolve.tables.readers.delimited import read_delimited

BLOCK_CELLS = 1 << 20  # rows times columns that are read from a Parquet file at once
_PARQUET_BUFFER_BYTES = 1 << 16
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".sav", ".dta", ".rds", ".gz", ".zip"}
_WORKBOOKS = {".xlsx", ".xlsm"}
_PARQUET = {".parquet", ".pq"}
BINARY_FORMATS = _WORKBOOKS | _PARQUET | _OTHER_FORMATS


@contextmanager
def open_file(
    path: Path, wanted: Sequence[str], encoding: str | None, sheet: str | None
) -> Iterator[RawTable]:
    """Open a file by its extension. The wanted column names help to find the header and the sheet."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        name = quote(path.name)
        raise InputError(f"Files of type {suffix} are not read: save {name} as CSV, TSV, xlsx or Parquet.")
    try:
        if suffix in _WORKBOOKS:
            from evsolve.tables.readers.workbook import read_workbook

            yield read_workbook(path, wanted, sheet)
        elif suffix in _PARQUET:
            with _open_parquet(path) as table:
                yield table
        else:
            with open_text(path, encoding) as file:
                yield read_delimited(file, wanted)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or 'the file is damaged'}.") from None


def from_frame(frame: pd.DataFrame) -> RawTable:
    """Open a DataFrame as a table. Its index is ignored."""
    for name, dtype in frame.dtypes.items():  # Arrow would give back bands as records, and periods as counts
        if isinstance(getattr(dtype, "categories", None), pd.IntervalIndex | pd.PeriodIndex):
            frame = frame.copy(deep=False)
            frame[name] = frame[name].cat.rename_categories(str)
    try:
        table = pa.Table.from_pandas(frame, preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"Each column needs its own name and values of one type: {error.args[-1]}."
        ) from None
    return RawTable(table.column_names, _numbered([table]))


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a text file in the encoding that its byte-order mark names, or else `encoding`, or else UTF-8."""
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"The encoding {quote(encoding)} is not known: try cp1252.") from None
    with path.open("rb") as raw:
        marked = json.detect_encoding(raw.peek(4))  # "utf-8" where there is no mark
        if not encoding or marked != "utf-8":
            encoding = marked
        try:
            with io.TextIOWrapper(raw, encoding) as file:
                yield file
        except UnicodeError:
            template = (
                "{} is not {} text: save it as UTF-8, "
                "or name its encoding with {} (cp1252 is common on Windows)."
            )
            tried = encoding.removesuffix("-sig")
            raise InputError(message(template, quote(path.name), tried, option("encoding", ...))) from None


@contextmanager
def _open_parquet(path: Path) -> Iterator[RawTable]:
    """Open a Parquet file, to be read in blocks of bounded size."""
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            source = parquet.ParquetFile(file, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False)
            schema = source.schema_arrow
            block_rows = max(1, BLOCK_CELLS // max(1, len(schema)))
            batches = source.iter_batches(block_rows, use_threads=False)
            yield RawTable(
                column_names(schema.names),
                _numbered(pa.Table.from_batches([batch]) for batch in batches),
                index_names=(schema.pandas_metadata or {}).get("index_columns", ()),
            )
    except pa.ArrowException:
        raise InputError(f"{quote(path.name)} is not a readable Parquet file: save it again.") from None


def _numbered(tables: Iterable[pa.Table]) -> Iterator[Block]:
    """Yield blocks with rows counted from 1, for sources that have no lines."""
    start = 1
    for table in tables:
        columns = [_plain_column(column) for column in table.columns]
        yield Block(pa.table(columns, names=table.column_names), pd.RangeIndex(start, start + len(table)))
        start += len(table)


def _plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert any kind of text to tidied strings, and decimals to floats."""
    if column.type in TEXT_TYPES:
        return tidy_column(column.cast(pa.string()))
    if pa.types.is_decimal(column.type):
        return column.cast(pa.float64())
    return column
