"""The one table writer: aligned text and HTML for people, and CSV. Users' text stays text in each."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from evsolve._util.text import printable

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

GAP = "  "
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')  # some spreadsheets split cells at semicolons and tabs


def pad(text: str, width: int, left: bool = True) -> str:
    """Flush left or right in `width` columns of a terminal, where some characters take two."""
    from rich.cells import cell_len

    room = " " * (width - cell_len(text))
    return text + room if left else room + text


def aligned(rows: Iterable[Sequence[Any]], left: int = 1) -> str:
    """Columns that are never cut; the first `left` are flush left, the others flush right."""
    from rich.cells import cell_len

    table = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    lines = (GAP.join(pad(cell, widths[at], at < left) for at, cell in enumerate(row)) for row in table)
    return "\n".join(line.rstrip() for line in lines)


def html_table(rows: Iterable[Sequence[Any]], left: int = 1) -> str:
    """As `aligned`, for a notebook. The first row is the heading."""

    def line(cells: Sequence[Any], tag: str) -> str:
        sides = ["left"] * left + ["right"] * len(cells)
        each = (
            f'<{tag} style="text-align:{side}">{_inert(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=False)
        )
        return f"<tr>{''.join(each)}</tr>"

    head, *body = rows
    cells = "".join(line(row, "td") for row in body)
    return f"<table><thead>{line(head, 'th')}</thead><tbody>{cells}</tbody></table>"


def html_text(text: str) -> str:
    return f"<p>{'<br>'.join(map(_inert, text.splitlines()))}</p>"


def _inert(value: Any) -> str:
    """A notebook would typeset what lies between dollar signs, unless they are in different elements."""
    return escape(printable(value)).replace("$", "<span>$</span>")


def csv_cell(value: Any) -> str:
    """Quoted where it must be. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = str(value)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        try:
            float(text)
        except ValueError:
            text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_text(frame: "pd.DataFrame", header: bool = True) -> str:
    """Whole lines, without the index. Numbers read back exactly, and a missing value is empty."""
    head = ",".join(map(csv_cell, frame.columns)) + "\n" if header else ""
    if not len(frame):
        return head
    return head + whole_text(lines([_csv_column(column) for _, column in frame.items()], ",")) + "\n"


def _csv_column(column: "pd.Series") -> "pa.Array":
    import pyarrow as pa

    if column.dtype.kind in "fiu":
        return pa.array(column, from_pandas=True).cast(pa.string()).fill_null("")
    codes, distinct = column.factorize()
    return pa.array([*map(csv_cell, distinct), ""]).take(codes % (len(distinct) + 1))


def lines(pieces: Sequence[Any], separator: str = "") -> "pa.Array":
    """Join columns of text, and constants, row by row."""
    import pyarrow.compute as pc

    return pc.binary_join_element_wise(*pieces, separator)


def joined_runs(cells: "pa.Array", length: int, separator: str) -> "pa.Array":
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    offsets = pa.array(np.arange(0, len(cells) + 1, length), pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(offsets, cells), separator)


def whole_text(rows: "pa.Array", separator: str = "\n") -> str:
    return joined_runs(rows, len(rows), separator)[0].as_py()
