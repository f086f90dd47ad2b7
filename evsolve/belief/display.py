"""Mass functions as labelled tables and as text."""

from typing import TYPE_CHECKING

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve._util.table_writer import html_table, html_text
from evsolve.belief.labels import Labels, set_name
from evsolve.belief.storage import ClassSummary

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 6
SHOWN_CLASSES = 6


def set_frame(classes: Labels, sets: Bools, mass: Floats, index: "pd.Index | None") -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(mass, index=index, columns=[set_name(classes[held]) for held in sets], copy=True)


def class_frame(classes: Labels, summary: ClassSummary, index: "pd.Index | None") -> "pd.DataFrame":
    """Columns are (quantity, class), so that `frame["belief"]` has one column for each class."""
    import pandas as pd

    columns = [(quantity, label) for quantity in summary._fields[:3] for label in classes]
    header = pd.MultiIndex.from_tuples([*columns, ("ignorance", "")], names=["quantity", "class"])
    return pd.DataFrame(np.column_stack(summary), index=index, columns=header)


def describe(name: str, classes: Labels, summary: ClassSummary, single: bool) -> tuple[str, list[list[str]]]:
    """A title, and the cells of the first rows and classes."""
    n_rows, shown = len(summary.ignorance), classes[:SHOWN_CLASSES].tolist()
    more, head = ["..."] * (len(classes) > len(shown)), ClassSummary(*(part[:SHOWN_ROWS] for part in summary))
    cells = [["", *map(repr, shown), *more, rest_name(len(classes))]]
    for row, (low, high, rest) in enumerate(
        zip(head.belief, head.plausibility, head.unassigned, strict=True)
    ):
        bounds = [f"[{low[k]:.3f}, {high[k]:.3f}]" for k in range(len(shown))]
        cells.append(["" if single else str(row), *bounds, *more, f"{rest:.3f}"])
    cells += [["..."] + [""] * (len(cells[0]) - 1)] * (n_rows > SHOWN_ROWS)
    rows = "" if single else f"{n_rows:,} row{'s' * (n_rows != 1)}, "
    return f"{name}: {rows}{len(classes)} classes, [belief, plausibility]", cells


def rest_name(n_classes: int) -> str:
    """What the mass on no single class is called. With two classes it is that of the frame."""
    return "ignorance" if n_classes == 2 else "unassigned"


def frame_html(frame: "pd.DataFrame") -> str:
    head = frame.head(4 * SHOWN_ROWS)
    rows = ([f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row] for row in head.itertuples())
    more = html_text(f"The first {len(head)} of {len(frame):,} rows.") if len(head) < len(frame) else ""
    return html_table([["", *frame], *rows]) + more
