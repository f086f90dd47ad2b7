"""Check the exact side itself: a sample of its solutions, certified, and some re-solved by another solver."""

from functools import partial
from typing import Any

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
    solved_again: int,
    n_jobs: int | None,
    scheduler: str | None,
) -> pd.DataFrame:
    """A possibility is `confirmed` if the whole certified interval lies within `ALLOWED_ERROR` of it."""
    fit = exact.fit
    groups = sample_problems(fit, features, count, exact.seed).groups if count else []
    before = np.cumsum([0, *(len(group.log_u) for group in groups)])
    tasks = [(group, solved_again - int(made)) for group, made in zip(groups, before, strict=False)]
    check = partial(_check, exact)
    answers = map_tasks(check, tasks, n_jobs, scheduler) if solved_again > 10 else map(check, tasks)
    records = [
        (labels[group.row], group.label(exact.fit, classes), *record)
        for group, answer in zip(groups, answers, strict=True)
        for record in answer
    ]
    return pd.DataFrame(records, columns=COLUMNS).astype({"cvxpy_agrees": "boolean"})


def _check(exact: Predictor, task: tuple[Group, int]) -> list[tuple[Any, ...]]:
    (group, solved_again), name = task, fallback("exact", exact.fit.family.conic)
    ours = (
        exact.chain().solve(group.x[None], group.log_u[None], POSSIBILITY_ACCURACY).possibility[0, :, group.k]
    )
    make_backend, records = find_backends(name).exact, []
    backend = make_backend(exact.fit, False) if make_backend and solved_again > 0 else None
    for draw, (value, lower, upper) in enumerate(zip(ours, group.lower, group.upper, strict=True)):
        again, agrees = np.nan, None
        for tolerance in backend.tolerances if backend and draw < solved_again else ():
            assert backend is not None
            coef = backend.propose(group.x, group.k, group.log_u[draw], tolerance).coef
            again, broken = (
                (np.nan, 0.0) if coef is None else value_and_violation(exact.fit, group, draw, coef)
            )
            if agrees := bool(abs(again - value) <= ALLOWED_ERROR and broken <= ALLOWED_ERROR):
                break
        confirmed = bool(max(value - lower, upper - value) <= ALLOWED_ERROR)
        records.append((value, lower, upper, confirmed, again, name, agrees))
    return records
