"""Read one sheet of an Excel workbook."""

import re
import warnings
from collections.abc import Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import openpyxl
import pandas as pd
import pyarrow as pa

from evsolve._util.messages import listing, quote
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.tables.readers.cells import (
    HEAD_ROWS,
    RawTable,
    column_names,
    find_header,
    holds,
    tidy,
    title_notes,
    without_empty_rows,
)


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> RawTable:
    """Read the named sheet, or else the first that has the wanted columns."""
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {page.title: page for page in book.worksheets}
            for page in sheets.values():
                page.reset_dimensions()  # some programs record too small a size, which would cut rows off
            title = _choose_sheet(sheets, wanted) if sheet is None else sheet
            if title not in sheets:
                raise InputError(f"The workbook has no sheet {quote(title)}; it has {listing(sheets)}.")
            rows = list(sheets[title].values)
    except InputError:
        raise
    except (BadZipFile, ZlibError, KeyError, SyntaxError, ValueError):
        raise InputError(f"{quote(path.name)} is not a readable xlsx workbook: save it again.") from None

    head = _head(rows)
    at = find_header(head, wanted)
    columns = list(zip_longest(*rows[at:]))
    block = without_empty_rows(
        [_column(cells[1:]) for cells in columns], pd.RangeIndex(at + 2, len(rows) + 1)
    )
    notes = title_notes(head[:at], f"row {at + 1}")
    if sheet is None and len(sheets) > 1:
        notes.append(
            f"Read the sheet {quote(title)} of {listing(sheets)}; {option('sheet', ...)} chooses another."
        )
    return RawTable(column_names([_text(cells[0]) for cells in columns]), iter([block]), notes)


def _choose_sheet(sheets: dict[str, Any], wanted: Sequence[str]) -> str:
    def merit(title: str) -> tuple[bool, bool]:
        named = any(any(row) and holds(row, wanted) for row in _head(sheets[title].values))
        return named, sheets[title].sheet_state == "visible"

    return max(sheets, key=merit)


def _head(rows: Any) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in islice(rows, HEAD_ROWS)]


def _column(cells: Sequence[Any]) -> pa.ChunkedArray:
    kinds = set(map(type, cells))
    if float in kinds and kinds <= {float, int, type(None)}:
        return pa.chunked_array([[None if cell is None else float(cell) for cell in cells]], pa.float64())
    return pa.chunked_array([[_text(cell) or None for cell in cells]], pa.string())


def _text(cell: Any) -> str:
    text = "" if cell is None else tidy(str(cell))
    # A true number among text cells must not look like 1.234, where the point might separate thousands.
    return text + "0" if isinstance(cell, float) and re.search(r"\.\d{3}$", text) else text
