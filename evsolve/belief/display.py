"""Mass functions as labelled tables and as text."""

from typing import TYPE_CHECKING

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve._util.table_writer import aligned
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


def describe(name: str, classes: Labels, summary: ClassSummary, single: bool) -> str:
    """The first rows and classes. Labels go through `repr`, which keeps control codes off the terminal."""
    n_rows, shown = len(summary.ignorance), classes[:SHOWN_CLASSES].tolist()
    more = ["..."] if len(classes) > len(shown) else []
    cells = [["", *map(repr, shown), *more, "ignorance"]]
    for row in range(min(n_rows, SHOWN_ROWS)):
        bounds = [
            f"[{summary.belief[row, k]:.3f}, {summary.plausibility[row, k]:.3f}]" for k in range(len(shown))
        ]
        cells.append(["" if single else str(row), *bounds, *more, f"{summary.ignorance[row]:.3f}"])
    rows = "" if single else f"{n_rows:,} row{'s' * (n_rows != 1)}, "
    title = f"{name}: {rows}{len(classes)} classes, [belief, plausibility]"
    return "\n".join([title, aligned(cells, left=0), *["..."] * (n_rows > SHOWN_ROWS)])
