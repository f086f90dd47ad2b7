"""The one table writer: aligned text and HTML for people, and CSV. Users' text stays text in each."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from evsolve._util.text import csv_quoted, printable

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

GAP = "  "
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')  # some spreadsheets split cells at semicolons and tabs
_FORMULA_STARTS = ("=", "+", "-", "@")


def pad(text: str, width: int, left: bool = True) -> str:
    """Return text flush left or right in `width` columns of a terminal, where some characters take two."""
    from rich.cells import cell_len

    room = " " * (width - cell_len(text))
    if left:
        return text + room
    return room + text


def aligned(rows: Iterable[Sequence[Any]], left: int = 1) -> str:
    """Return a table whose columns are never cut. The first `left` are flush left, the others flush right."""
    from rich.cells import cell_len

    table = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    text_lines = []
    for row in table:
        cells = [pad(cell, widths[at], left=at < left) for at, cell in enumerate(row)]
        text_lines.append(GAP.join(cells).rstrip())
    return "\n".join(text_lines)


def html_table(rows: Iterable[Sequence[Any]], left: int = 1) -> str:
    """Return a table for a notebook. The first row is the heading; `left` columns are flush left."""
    heading, *body = rows
    heading_html = _html_row(heading, "th", left)
    body_html = "".join(_html_row(row, "td", left) for row in body)
    return f"<table><thead>{heading_html}</thead><tbody>{body_html}</tbody></table>"


def _html_row(cells: Sequence[Any], tag: str, left: int) -> str:
    elements = []
    for at, cell in enumerate(cells):
        side = "left" if at < left else "right"
        elements.append(f'<{tag} style="text-align:{side}">{_escaped(cell)}</{tag}>')
    return f"<tr>{''.join(elements)}</tr>"


def html_text(text: str) -> str:
    """Return plain text as a paragraph for a notebook, with its line breaks."""
    return f"<p>{'<br>'.join(map(_escaped, text.splitlines()))}</p>"


def _escaped(value: Any) -> str:
    """Return a value as HTML that a notebook shows literally."""
    # A notebook would typeset what lies between dollar signs, unless they are in different elements.
    return escape(printable(value)).replace("$", "<span>$</span>")


def csv_cell(value: Any) -> str:
    """Return one cell of CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = str(value)
    if text.lstrip().startswith(_FORMULA_STARTS) and not _is_number(text):
        text = "'" + text
    if _NEEDS_QUOTES.search(text):
        return csv_quoted(text)
    return text


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def csv_text(frame: "pd.DataFrame", header: bool = True) -> str:
    """Return a table as CSV, without its index. Numbers read back exactly; missing cells are empty."""
    text = ""
    if header:
        text += ",".join(map(csv_cell, frame.columns)) + "\n"
    if len(frame):
        columns = [_csv_column(column) for _, column in frame.items()]
        text += whole_text(lines(columns, ",")) + "\n"
    return text


def _csv_column(column: "pd.Series") -> "pa.Array":
    """Return the CSV cells of a column. Each distinct text is quoted only once."""
    import pyarrow as pa

    if column.dtype.kind in "fiu":
        return pa.array(column, from_pandas=True).cast(pa.string()).fill_null("")
    codes, distinct = column.factorize()
    cells = pa.array(["", *map(csv_cell, distinct)])
    return cells.take(codes + 1)  # a missing value has the code -1


def lines(pieces: Sequence[Any], separator: str = "") -> "pa.Array":
    """Join columns of text, and constants, row by row."""
    import pyarrow.compute as pc

    return pc.binary_join_element_wise(*pieces, separator)


def joined_runs(cells: "pa.Array", length: int, separator: str) -> "pa.Array":
    """Join each run of `length` consecutive cells into one text."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    offsets = pa.array(np.arange(0, len(cells) + 1, length), pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(offsets, cells), separator)


def whole_text(rows: "pa.Array", separator: str = "\n") -> str:
    """Join all the rows into one Python string."""
    return joined_runs(rows, len(rows), separator)[0].as_py()
