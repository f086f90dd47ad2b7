"""Say in plain words what the gaps mean."""

from typing import NamedTuple

import pandas as pd

from evsolve._util.wording import joined, message, option
from evsolve.studies.validate.rounding import Rounding
from evsolve.studies.validate.tables import GapTables

NORMAL = "normal approximation"
GIVEN = "given masses"
CLOSE = 0.02  # a largest gap up to this is graded "close"
FAR = 0.05  # and one beyond this "far"
_NEGLIGIBLE_GAP = 1e-6
_SMALLEST_SHOWN_STDERR = 5e-5  # anything less prints as 0.0000
_MEANINGS = {
    NORMAL: {
        "close": "The normal approximation can be trusted here",
        "rough": "The normal approximation is only a rough guide here",
        "far": "The normal approximation cannot be trusted here, so use exact mode",
    },
    GIVEN: {
        "close": "The given masses are close to the exact ones",
        "rough": "The given masses are only roughly the exact ones",
        "far": "The given masses are not the exact ones",
    },
}


class Judgement(NamedTuple):
    grade: str
    verdict: str
    passed: bool | None  # None without a limit


def judge(
    subject: str,
    bounds: tuple[float, float],
    max_gap: float | None,
    tables: GapTables,
    n_rows: int,
    certificates: pd.DataFrame,
    rounding: Rounding,
) -> Judgement:
    """Grade the largest gap, which lies within `bounds`. What its error leaves in doubt does not pass."""
    lower, upper = bounds
    grade = _grade(lower, upper)
    sentences = [_gap_sentence(subject, grade, tables.rows, n_rows)]
    if lower <= _NEGLIGIBLE_GAP:
        sentences.append("No gap stands out from the error of the computation.")
    sentences.append(_decision_sentence(tables.decisions))

    passed = None
    if max_gap is not None:
        checked_all = len(tables.rows) == n_rows
        passed = upper <= max_gap and checked_all
        sentences.append(_limit_sentence(max_gap, bounds, checked_all))

    n_failed = len(certificates) - int(certificates["confirmed"].sum())
    if n_failed:
        grade = "unconfirmed"
        if max_gap is not None:
            passed = False
        warning = f"Do not rely on this result: {n_failed} of the sampled exact solutions failed their check."
        sentences.insert(0, warning)

    if rounding.decimals is not None:
        sentences.append(_rounding_sentence(rounding))
    return Judgement(grade, joined(" ", sentences), passed)


def _grade(lower: float, upper: float) -> str:
    if upper <= CLOSE:
        return "close"
    if lower > FAR:
        return "far"
    if lower <= CLOSE and upper > FAR:
        return "unclear"
    return "rough"


def _gap_sentence(subject: str, grade: str, rows: pd.DataFrame, n_rows: int) -> str:
    """Say what the grade means and how large the gap is. `rows` has the worst row first."""
    meaning: str
    if grade == "unclear":
        meaning = message("The errors are too large for a verdict, so lower {}", option("tol"))
    else:
        meaning = _MEANINGS[subject][grade]

    if n_rows == 1:
        checked = "the one row"
    elif len(rows) == n_rows:
        checked = f"all {n_rows:,} rows"
    else:
        checked = f"{len(rows):,} random rows of {n_rows:,}"

    worst = rows.iloc[0]
    gap = f"{worst['gap']:.4f}"
    if worst["stderr"] >= _SMALLEST_SHOWN_STDERR:
        gap += f" (standard error {worst['stderr']:.4f})"
    return message(
        "{}: on {} the largest gap in a mass, belief or plausibility is {}.", meaning, checked, gap
    )


def _decision_sentence(decisions: pd.DataFrame) -> str:
    n_changed = decisions.loc[~decisions["near_tie"], "row"].nunique()
    if n_changed > 1:
        return f"A decision changes on {n_changed:,} rows."
    if n_changed == 1:
        return "A decision changes on 1 row."
    if len(decisions):
        return "No decision changes, apart from near ties."
    return "No decision changes."


def _limit_sentence(max_gap: float, bounds: tuple[float, float], checked_all: bool) -> str:
    lower, upper = bounds
    limit = f"The limit of {max_gap:g}"
    if lower > max_gap:
        return f"{limit} is exceeded."
    if not checked_all:
        template = "{} cannot be passed by a sample; leave out {} to check every row."
        return message(template, limit, option("max_rows"))
    if upper <= max_gap:
        return f"{limit} is met."
    template = "{} is too near the gap to tell, and does not pass; lower {} or change it."
    return message(template, limit, option("tol"))


def _rounding_sentence(rounding: Rounding) -> str:
    if rounding.forgiven:
        effect = "what that rounding explains is not counted as a gap"
    else:
        effect = "that is too few to allow for at this limit, so rounding counts as a gap"
    return f"The given masses have {rounding.decimals} decimals; {effect}."
