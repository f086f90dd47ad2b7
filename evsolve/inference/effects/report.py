"""The tables of effects and of effective values, as text for a person."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.table_writer import aligned
from evsolve._util.text import printable
from evsolve.inference.effects.results import ESTIMATES, is_penalised
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.cut import SAMPLING_WEIGHTS, Cut
from evsolve.inference.profiles.digits import chance_text, estimate_texts

OPEN = "open: the data fit a range of values equally well."
UNSETTLED = (
    "The effect has many local extremes on these data, so an interval may be wider than the search found."
)
_SEPARATED = (
    "The data are separated, so some estimates and ends are limits that no finite coefficients reach."
)
_UNBOUNDED = "The slope may be zero or the data are separated, so not every set is a bounded interval."
_CONTRAST_TITLES = {"difference": "Difference", "ratio": "Ratio", "odds ratio": "Odds ratio"}
_TESTS = {"exact": "likelihood-ratio tests", "normal": "the normal approximation"}
_TEST_HEADINGS = {"pl_zero": "Pl(no effect)", "p_value": "p"}
_NOTE_WIDTH = 100


def value_text(value: Any) -> str:
    """Format a value of one of the user's columns. A whole number shows no decimals."""
    if isinstance(value, float):
        return f"{value:.10g}"
    return str(value)


def effects_title(model: FittedModel, column: str, contrast: str | None, over: str) -> str:
    """Return the sentence that says what a table of effects holds. `over` names the averaged rows."""
    target = model.evidence.target or "the outcome"
    if contrast is None:
        quantity = "Adjusted probability"
    else:
        quantity = f"{_CONTRAST_TITLES[contrast]} of adjusted probabilities"
    return f"{quantity} of {target} with {column} set to each value, over {over}; {model.mode} mode."


def effective_title(model: FittedModel, column: str, held: dict[str, Any]) -> str:
    """Return the sentence that says what a table of effective values holds."""
    outcome = "the class" if len(model.classes) == 2 else "the class or a higher one"
    title = f"The value of {column} at which {outcome} has the probability"
    if held:
        title += ", at " + ", ".join(f"{name} = {value_text(value)}" for name, value in held.items())
    return f"{title}; {model.mode} mode."


def notes_on(model: FittedModel, cut: Cut, table: pd.DataFrame) -> list[str]:
    """Return what a reader of the table must know."""
    notes = []
    if table["estimate"].isna().any():
        notes.append(OPEN)
    if "shape" in table and (table["shape"] != "interval").any():
        notes.append(_UNBOUNDED)
    elif model.separation is not None:
        notes.append(_SEPARATED)
    if "settled" in table:
        notes.append(f"{UNSETTLED} Such lines are not `settled`; a penalty avoids them.")
    if cut.level is None:
        notes.append(SAMPLING_WEIGHTS)
    return notes


def report(model: FittedModel, cut: Cut, title: str, table: pd.DataFrame) -> str:
    """Return the title, the table with as many digits as its intervals need, and the notes."""
    intervals = f"Likelihood intervals at {cut}"
    if "p_value" in table:
        intervals += f"; p from {_TESTS[model.mode]}"
    elif cut.level is not None and is_penalised(model):
        intervals += "; a penalty, a prior or soft targets make that level nominal"
    heading = f"{fill(printable(title), _NOTE_WIDTH)}\n{intervals}."

    n_labels = list(table).index("estimate")
    has_shapes = "shape" in table and (table["shape"] != "interval").any()
    rows = [_cells(record, n_labels, has_shapes) for record in table.to_dict("records")]
    body = aligned([list(rows[0]), *(list(row.values()) for row in rows)], n_labels)
    notes = [fill(note, _NOTE_WIDTH) for note in notes_on(model, cut, table)]
    return "\n\n".join([heading, body, *notes])


def _cells(record: dict[Any, Any], n_labels: int, has_shapes: bool) -> dict[str, str]:
    """Return the texts of one line, by the headings of their columns."""
    cells = {str(name): value_text(record[name]) for name in list(record)[:n_labels]}
    cells.update(zip(ESTIMATES, estimate_texts([record[name] for name in ESTIMATES]), strict=True))
    for name, heading in _TEST_HEADINGS.items():
        if name in record:
            cells[heading] = chance_text(record[name])
    if "settled" in record:
        cells["settled"] = "yes" if record["settled"] else "no"
    if has_shapes:
        cells["set"] = record["shape"]
        if not np.isnan(record["gap_lower"]):
            gap_lower, gap_upper = estimate_texts([record["gap_lower"], record["gap_upper"]])
            cells["set"] += f": up to {gap_lower}, and from {gap_upper}"
    return cells
