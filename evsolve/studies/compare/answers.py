"""Score the points and times that other programs wrote for exported problems."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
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
    known = {
        name: (instance, kind, number)
        for instance, each in posed.items()
        for name, kind, number in each.each()
    }
    if not len(answers):
        raise InputError("The table of answers has no rows.")
    for name in answers["name"][~answers["name"].isin(known)]:
        raise InputError(
            f"The answers name the problem {quote(name)}, which is not posed here; give the data, "
            f"the options and the {option('n_problems')} that export had."
        )
    trials = []
    for solver, own in answers.groupby("solver", sort=False):
        kinds = {known[name][1] for name in own["name"]}
        for name, (instance, kind, number) in known.items():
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

    def measured(at: Floats) -> Attempt:
        with np.errstate(all="ignore"):
            value = (
                float(np.exp(-at @ at / 2)) if kind == "normal" else relative_likelihood(posed.sample.fit, at)
            )
            return Attempt("solved", seconds, value=value, violation=(matrix @ at - bounds).max(initial=0.0))

    if posed.sample.fit.separation is None or not posed.sample.fit.family.conic:
        return measured(point)
    # A CBF file leaves out the terms that can vanish, so its solution still has that step to take.
    return measured(posed.program(kind, number).completed(point))
