"""Score the points and times that other programs wrote for exported problems."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.messages import quote
from evsolve._util.wording import option
from evsolve.errors import InputError
from evsolve.studies.compare.instances import Posed
from evsolve.studies.compare.problems import relative_likelihood
from evsolve.studies.compare.runners import Attempt
from evsolve.tables.readers.sources import open_source
from evsolve.tables.rows import read_ids

_COLUMNS = ("name", "solver", "time", "point")


def scored_answers(source: Any, posed: Mapping[str, Posed], tolerance: float) -> list[dict[str, Any]]:
    """A trial for each solver in the table and each problem, of the kinds that it answered at all."""
    with open_source(
        source if isinstance(source, pd.DataFrame) else Path(source), ["name"], None, None
    ) as table:
        block = table.whole()
        answers = pd.DataFrame({name: read_ids(block.cells(table.find(name), name)) for name in _COLUMNS})
    # Two instances may pose the same problem, under one name, and its answer then serves both.
    problems = [(instance, *problem) for instance, each in posed.items() for problem in each.each()]
    kind_of = {name: kind for _, name, kind, _ in problems}
    if not len(answers):
        raise InputError("The table of answers has no rows.")
    unknown = answers["name"][~answers["name"].isin(kind_of)]
    if len(unknown):
        raise InputError(
            f"The answers name the problem {quote(unknown.iloc[0])}, which is not posed here; give the data, "
            f"the options and the {option('n_problems')} that export had."
        )
    trials = []
    for solver, own in answers.groupby("solver", sort=False):
        kinds = {kind_of[name] for name in own["name"]}
        for instance, name, kind, number in problems:
            if kind in kinds:
                setting = {
                    "solver": f"{solver} (outside)",
                    "tolerance": tolerance,
                    "warm": False,
                    "batch": False,
                }
                attempt = _attempt(posed[instance], kind, number, own[own["name"] == name])
                trials.append(
                    {"instance": instance, "problem": kind, "number": number} | setting | attempt._asdict()
                )
    return trials


def _attempt(posed: Posed, kind: str, number: int, rows: pd.DataFrame) -> Attempt:
    if len(rows) != 1:
        return (
            Attempt("malformed", detail="it has two answers")
            if len(rows)
            else Attempt("missing", detail="it has no answer")
        )
    matrix, bounds = posed.constraints(kind, number)
    try:
        seconds = float(rows["time"].item().replace(",", "."))
        point = np.array(rows["point"].item().split(), float)
    except ValueError:
        return Attempt("malformed", detail="its time or point is not made of numbers")
    if len(point) != matrix.shape[1] or not np.isfinite(point).all() or not 0 < seconds < np.inf:
        return Attempt(
            "malformed", detail=f"it needs a time above 0 and a point of {matrix.shape[1]} finite numbers"
        )

    with np.errstate(all="ignore"):
        if kind == "normal":
            value = float(np.exp(-point @ point / 2))
        else:
            value = relative_likelihood(posed.sample.fit, point)
        violation = (matrix @ point - bounds).max(initial=0.0)
    return Attempt("solved", seconds, value=value, violation=violation)
