"""Check the exact side itself: a sample of its solutions, re-solved through cvxpy and certified."""

from functools import partial

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve.belief.labels import Labels
from evsolve.inference.predictive.predictor import POSSIBILITY_ACCURACY, Predictor
from evsolve.solvers.registry import fallback, find_backends
from evsolve.studies.compare.problems import Group, sample_problems, value_and_violation
from evsolve.studies.jobs.workers import map_tasks

ALLOWED_ERROR = 1e-5
_BOUNDS = ["row", "class", "possibility", "lower", "upper", "confirmed"]
COLUMNS = [*_BOUNDS, "cvxpy", "cvxpy_solver", "cvxpy_agrees"]


def certified_sample(
    exact: Predictor,
    features: Floats,
    labels: pd.Index,
    classes: Labels,
    count: int,
    n_jobs: int | None,
    scheduler: str | None,
) -> pd.DataFrame:
    """A possibility is `confirmed` if the whole certified interval lies within `ALLOWED_ERROR` of it."""
    groups = sample_problems(exact.fit, features, count, exact.seed).groups
    answers = map_tasks(partial(_solve_again, exact), groups, n_jobs, scheduler)
    records = [
        (labels[group.row], group.label(exact.fit, classes), *record)
        for group, answer in zip(groups, answers, strict=True)
        for record in answer
    ]
    return pd.DataFrame(records, columns=COLUMNS)


def _solve_again(exact: Predictor, group: Group) -> list[tuple[float, float, float, bool, float, str, bool]]:
    name = fallback("exact", exact.fit.family.conic)
    make_backend = find_backends(name).exact
    assert make_backend is not None
    backend, records = make_backend(exact.fit, False), []
    ours = (
        exact.chain().solve(group.x[None], group.log_u[None], POSSIBILITY_ACCURACY).possibility[0, :, group.k]
    )
    for draw, (value, lower, upper) in enumerate(zip(ours, group.lower, group.upper, strict=True)):
        for tolerance in backend.tolerances:
            coef = backend.propose(group.x, group.k, group.log_u[draw], tolerance).coef
            again, broken = (
                (np.nan, 0.0) if coef is None else value_and_violation(exact.fit, group, draw, coef)
            )
            if agrees := bool(abs(again - value) <= ALLOWED_ERROR and broken <= ALLOWED_ERROR):
                break
        confirmed = bool(max(value - lower, upper - value) <= ALLOWED_ERROR)
        records.append((value, lower, upper, confirmed, again, name, agrees))
    return records
