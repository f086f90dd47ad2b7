"""Score the points and times that other programs wrote for exported problems."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.checks import checked_choice
from evsolve._util.messages import quote
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.studies.compare.instances import Posed
from evsolve.studies.compare.problems import relative_likelihood
from evsolve.studies.compare.runners import Attempt
from evsolve.tables.readers.sources import open_source
from evsolve.tables.rows import read_ids

_COLUMNS = ("name", "solver", "time", "point")
_FORMS = ("cbf", "csv")  # the files that a solver read; where the table does not say, the first


def scored_answers(source: Any, posed: Mapping[str, Posed], tolerance: float) -> list[dict[str, Any]]:
    """Return a trial for each solver in the table and each problem, of the kinds that it answered at all."""
    answers = _read_answers(source)
    # Two instances may pose the same problem, under one name, and its answer then serves both.
    problems = [(instance, *problem) for instance, each in posed.items() for problem in each.each()]
    kind_of = {name: kind for _, name, kind, _ in problems}
    unknown = answers["name"][~answers["name"].isin(kind_of)]
    if len(unknown):
        raise InputError(
            message(
                "The answers name the problem {}, which is not posed here; give the data, "
                "the options and the {} that export had.",
                quote(unknown.iloc[0]),
                option("n_problems"),
            )
        )

    trials = []
    for solver, own in answers.groupby("solver", sort=False):
        setting = {"solver": f"{solver} (outside)", "tolerance": tolerance, "warm": False, "batch": False}
        answered_kinds = {kind_of[name] for name in own["name"]}
        for instance, name, kind, number in problems:
            if kind in answered_kinds:
                problem = {"instance": instance, "problem": kind, "number": number}
                attempt = _attempt(posed[instance], kind, number, own[own["name"] == name])
                trials.append(problem | setting | attempt._asdict())
    return trials


def _read_answers(source: Any) -> pd.DataFrame:
    """Read the table of answers, every cell as text."""
    if not isinstance(source, pd.DataFrame):
        source = Path(source)
    with open_source(source, ["name"], None, None) as table:
        block = table.whole()
        names = list(_COLUMNS)
        if table.has("form"):
            names.append("form")
        answers = pd.DataFrame({name: read_ids(block.cells(table.find(name), name)) for name in names})
    if not len(answers):
        raise InputError("The table of answers has no rows.")
    if "form" not in answers:
        return answers.assign(form=_FORMS[0])
    forms = [checked_choice("form", form.lower() or _FORMS[0], _FORMS) for form in answers["form"]]
    return answers.assign(form=forms)


def _attempt(posed: Posed, kind: str, number: int, rows: pd.DataFrame) -> Attempt:
    """Evaluate one solver's point for one problem. `rows` are its lines for that problem in the table."""
    if not len(rows):
        return Attempt("missing", detail="it has no answer")
    if len(rows) > 1:
        return Attempt("malformed", detail="it has two answers")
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
    attempt = Attempt("solved", seconds, value=value, violation=violation)
    if rows["form"].item() == "csv":
        return attempt
    return attempt.charged(posed.presolve_of_cbf(kind, number))
