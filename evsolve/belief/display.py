"""Mass functions as labelled tables and as text."""

from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve._util.table_writer import html_table, html_text
from evsolve.belief.labels import Labels, set_name
from evsolve.belief.storage import ClassSummary

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 6
SHOWN_CLASSES = 6
_SHOWN_DECISIONS = 24


def set_frame(classes: Labels, sets: Bools, mass: Floats, index: "pd.Index | None") -> "pd.DataFrame":
    """Return the masses as a table with a column for each set, named as in "{a, b}"."""
    import pandas as pd

    names = [set_name(classes[held]) for held in sets]
    return pd.DataFrame(mass, index=index, columns=names, copy=True)


def class_frame(classes: Labels, summary: ClassSummary, index: "pd.Index | None") -> "pd.DataFrame":
    """Return the summary as a table whose columns are (quantity, class), as in `frame["belief"]["a"]`."""
    import pandas as pd

    columns = []
    for quantity in "belief", "plausibility", "pignistic":
        columns += [(quantity, label) for label in classes]
    columns.append(("ignorance", ""))
    header = pd.MultiIndex.from_tuples(columns, names=["quantity", "class"])
    return pd.DataFrame(np.column_stack(summary), index=index, columns=header)


def describe(name: str, classes: Labels, summary: ClassSummary, single: bool) -> tuple[str, list[list[str]]]:
    """Return a title, and the cells of a table of the first rows and classes."""
    n_rows = len(summary.ignorance)
    shown_classes = classes[:SHOWN_CLASSES].tolist()
    omitted_classes = []
    if len(classes) > SHOWN_CLASSES:
        omitted_classes = ["..."]

    header = ["", *map(repr, shown_classes), *omitted_classes, rest_name(len(classes))]
    cells = [header]
    head = summary.of_rows(slice(SHOWN_ROWS))
    for row, unassigned in enumerate(head.unassigned):
        label = "" if single else str(row)
        bounds = [
            f"[{head.belief[row, k]:.3f}, {head.plausibility[row, k]:.3f}]" for k in range(len(shown_classes))
        ]
        cells.append([label, *bounds, *omitted_classes, f"{unassigned:.3f}"])
    if n_rows > SHOWN_ROWS:
        cells.append(["..."] + [""] * (len(header) - 1))

    size = f"{len(classes)} classes"
    if not single:
        size = f"{counted_rows(n_rows)}, {size}"
    return f"{name}: {size}, [belief, plausibility]", cells


def counted_rows(n_rows: int) -> str:
    """Return a number of rows in words, as in "1 row" or "1,200 rows"."""
    if n_rows == 1:
        return "1 row"
    return f"{n_rows:,} rows"


def rest_name(n_classes: int) -> str:
    """Return the heading of the mass on no single class. With two classes all of it is ignorance."""
    if n_classes == 2:
        return "ignorance"
    return "unassigned"


def frame_html(frame: "pd.DataFrame") -> str:
    """Return the first rows of a table of decisions as HTML, for a notebook."""
    head = frame.head(_SHOWN_DECISIONS)
    cells = [["", *frame]]
    for row in head.itertuples():
        cells.append([_rounded(cell) for cell in row])
    html = html_table(cells)
    if len(head) < len(frame):
        html += html_text(f"The first {len(head)} of {len(frame):,} rows.")
    return html


def _rounded(cell: Any) -> Any:
    if isinstance(cell, float):
        return f"{cell:.3f}"
    return cell
