"""Open a table file of any supported format."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa

from evsolve.errors import InputError
from evsolve.tables.cells import Block, RawTable, column_names, tidy_column
from evsolve.tables.delimited import read_delimited
from evsolve.tables.messages import quote

BLOCK_CELLS = 1 << 20
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".sav", ".dta", ".rds", ".gz", ".zip"}


@contextmanager
def open_file(
    path: Path, wanted: Sequence[str], encoding: str | None, sheet: str | None
) -> Iterator[RawTable]:
    """Open a file by its extension. The wanted column names help to find the header and the sheet."""
    suffix, name = path.suffix.lower(), quote(path.name)
    if suffix in _OTHER_FORMATS:
        raise InputError(f"Files of type {suffix} are not read: save {name} as CSV, TSV, xlsx or Parquet.")
    try:
        if suffix in {".xlsx", ".xlsm"}:
            from evsolve.tables.workbook import read_workbook

            yield read_workbook(path, wanted, sheet)
        elif suffix in {".parquet", ".pq"}:
            with _open_parquet(path) as table:
                yield table
        else:
            with _open_text(path, encoding or "utf-8-sig", wanted) as table:
                yield table
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or 'the file is damaged'}.") from None


def from_frame(frame: pd.DataFrame) -> RawTable:
    """A table that is already in memory."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return RawTable(table.column_names, _numbered([table]))


@contextmanager
def _open_text(path: Path, encoding: str, wanted: Sequence[str]) -> Iterator[RawTable]:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"--encoding {quote(encoding)} is not known: try cp1252 or utf-16.") from None
    try:
        with path.open(encoding=encoding) as file:
            yield read_delimited(file, wanted)
    except UnicodeError:
        raise InputError(
            f"{quote(path.name)} is not {encoding.removesuffix('-sig')} text: save it as UTF-8, "
            "or name its encoding with --encoding (cp1252 and utf-16 are common on Windows)."
        ) from None


@contextmanager
def _open_parquet(path: Path) -> Iterator[RawTable]:
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            source = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            schema = source.schema_arrow
            batches = source.iter_batches(max(1, BLOCK_CELLS // max(1, len(schema))), use_threads=False)
            yield RawTable(
                column_names(schema.names),
                _numbered(pa.Table.from_batches([batch]) for batch in batches),
                index_names=(schema.pandas_metadata or {}).get("index_columns", ()),
            )
    except pa.ArrowException:
        raise InputError(f"{quote(path.name)} is not a readable Parquet file: save it again.") from None


def _numbered(tables: Iterable[pa.Table]) -> Iterator[Block]:
    """Blocks with rows counted from 1, for sources that have no lines."""
    start = 1
    for table in tables:
        columns = [_plain_column(column) for column in table.columns]
        yield Block(pa.table(columns, names=table.column_names), pd.RangeIndex(start, start + len(table)))
        start += len(table)


def _plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return tidy_column(column.cast(pa.string()))
    return column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column
