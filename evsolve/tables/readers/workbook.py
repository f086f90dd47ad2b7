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
from evsolve._util.wording import message, option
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

_THREE_DECIMALS = re.compile(r"\.\d{3}$")


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> RawTable:
    """Read the named sheet, or else the first that has the wanted columns."""
    rows, title, all_titles = _read_sheet(path, wanted, sheet)
    head = _head(rows)
    header_position = find_header(head, wanted)
    header_number = header_position + 1  # as a spreadsheet counts its rows

    names = []
    columns = []
    for cells in zip_longest(*rows[header_position:]):
        names.append(_text(cells[0]))
        columns.append(_column(cells[1:]))
    row_numbers = pd.RangeIndex(header_number + 1, len(rows) + 1)
    block = without_empty_rows(columns, row_numbers)

    notes = title_notes(head[:header_position], f"row {header_number}")
    if sheet is None and len(all_titles) > 1:
        template = "Read the sheet {} of {}; {} chooses another."
        notes.append(message(template, quote(title), listing(all_titles), option("sheet", ...)))
    return RawTable(column_names(names), iter([block]), notes)


def _read_sheet(path: Path, wanted: Sequence[str], title: str | None) -> tuple[list[Any], str, list[str]]:
    """Return the rows of one sheet, its title, and the titles of all the sheets."""
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            for sheet in sheets.values():
                sheet.reset_dimensions()  # some programs record too small a size, which would cut rows off
            if title is None:
                title = _choose_sheet(sheets, wanted)
            if title not in sheets:
                raise InputError(f"The workbook has no sheet {quote(title)}; it has {listing(sheets)}.")
            rows = list(sheets[title].values)
            return rows, title, list(sheets)
    except InputError:  # it is a ValueError too
        raise
    except (BadZipFile, ZlibError, KeyError, SyntaxError, ValueError):
        raise InputError(f"{quote(path.name)} is not a readable xlsx workbook: save it again.") from None


def _choose_sheet(sheets: dict[str, Any], wanted: Sequence[str]) -> str:
    """Return the title of the first sheet with the wanted column names, preferring a visible one."""

    def merit(title: str) -> tuple[bool, bool]:
        sheet = sheets[title]
        filled_rows = [row for row in _head(sheet.values) if any(row)]
        has_names = any(holds(row, wanted) for row in filled_rows)
        is_visible = sheet.sheet_state == "visible"
        return has_names, is_visible

    return max(sheets, key=merit)


def _head(rows: Any) -> list[list[str]]:
    """Return as text the rows in which the header is looked for."""
    first_rows = islice(rows, HEAD_ROWS)
    return [list(map(_text, row)) for row in first_rows]


def _column(cells: Sequence[Any]) -> pa.ChunkedArray:
    """Return a column of numbers with a fraction among them as floats, and any other column as text."""
    kinds = set(map(type, cells))
    is_all_numbers = kinds <= {float, int, type(None)}
    if is_all_numbers and float in kinds:
        floats = [None if cell is None else float(cell) for cell in cells]
        return pa.chunked_array([floats], pa.float64())
    texts = [_text(cell) or None for cell in cells]
    return pa.chunked_array([texts], pa.string())


def _text(cell: Any) -> str:
    """Return a cell's value as tidied text."""
    if cell is None:
        return ""
    text = tidy(str(cell))
    # A true number among text cells must not look like 1.234, where the point might separate thousands.
    if isinstance(cell, float) and _THREE_DECIMALS.search(text):
        return text + "0"
    return text
