"""Check the exact side itself: a sample of its solutions, certified, and some re-solved by another solver."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve.belief.labels import Labels
from evsolve.inference.predictive.predictor import POSSIBILITY_ACCURACY, Predictor
from evsolve.model.fitted import Fit
from evsolve.solvers.registry import fallback, find_backends
from evsolve.studies.compare.problems import Group, sample_problems, value_and_violation
from evsolve.studies.jobs.workers import map_tasks

ALLOWED_ERROR = 1e-5
COLUMNS = [
    "row",
    "class",
    "possibility",
    "lower",
    "upper",
    "confirmed",
    "cvxpy",
    "cvxpy_solver",
    "cvxpy_agrees",
]

# The default counts keep this check well under the cost of the rows checked.
_FEWEST_BY_DEFAULT = 2
_MOST_BY_DEFAULT = 10
_ROWS_PER_CERTIFICATE = 20
_ROWS_PER_SECOND_SOLVE = 250
_BINARY_SPEED_UP = 10  # so many rows with two outcomes count as one row with more
_LONG_TABLE = 2000  # training rows


def certified_sample(
    exact: Predictor,
    features: Floats,
    labels: pd.Index,
    classes: Labels,
    count: int | None,
    n_jobs: int | None,
    scheduler: str | None,
) -> pd.DataFrame:
    """Return a table of `count` exact solutions at these rows, each with its checks.

    A possibility is `confirmed` if the whole certified interval lies within `ALLOWED_ERROR` of it.
    """
    if count is None:
        count, n_solved_again = _default_counts(exact, len(features))
    else:
        n_solved_again = count
    groups = []
    if count:
        groups = sample_problems(exact.fit, features, count, exact.seed).groups

    tasks = []
    left_to_solve = n_solved_again
    for group in groups:
        tasks.append((group, left_to_solve))
        left_to_solve -= len(group.log_u)

    check = partial(_check_group, exact)
    answers: Iterable[list[tuple[Any, ...]]]
    if n_solved_again > _MOST_BY_DEFAULT:
        answers = map_tasks(check, tasks, n_jobs, scheduler)
    else:  # too few to be worth starting workers
        answers = map(check, tasks)

    records = []
    for group, checks in zip(groups, answers, strict=True):
        place = (labels[group.row], group.label(exact.fit, classes))
        records += [place + record for record in checks]
    return pd.DataFrame(records, columns=COLUMNS).astype({"cvxpy_agrees": "boolean"})


def _default_counts(exact: Predictor, n_rows: int) -> tuple[int, int]:
    """Return how many solutions to certify, and how many of those to solve again with another solver."""
    if exact.plug_in.prior.random:
        return 0, 0
    if exact.fit.likelihood.n_rows > _LONG_TABLE:
        return _FEWEST_BY_DEFAULT, 0
    cost: float = n_rows * exact.fit.family.n_queries
    if exact.fit.family.n_outcomes == 2:
        cost /= _BINARY_SPEED_UP
    n_certified = int(np.clip(cost // _ROWS_PER_CERTIFICATE, _FEWEST_BY_DEFAULT, _MOST_BY_DEFAULT))
    n_solved_again = min(int(cost // _ROWS_PER_SECOND_SOLVE), _MOST_BY_DEFAULT)
    return n_certified, n_solved_again


def _check_group(exact: Predictor, task: tuple[Group, int]) -> list[tuple[Any, ...]]:
    """Return a record for each problem of a group. The task says how many of them to solve again."""
    group, n_solved_again = task
    solutions = exact.chain().solve(group.x[None], group.log_u[None], POSSIBILITY_ACCURACY)
    possibilities = solutions.possibility[0, :, group.k]

    solver_name = fallback("exact", exact.fit.family.conic)
    make_backend = find_backends(solver_name).exact
    backend = None
    if make_backend and n_solved_again > 0:
        backend = make_backend(exact.fit, False)

    records = []
    for draw, value in enumerate(possibilities):
        lower = group.lower[draw]
        upper = group.upper[draw]
        confirmed = bool(max(value - lower, upper - value) <= ALLOWED_ERROR)
        second_value = np.nan
        agrees = None
        if backend is not None and draw < n_solved_again:
            second_value, agrees = _solve_again(backend, exact.fit, group, draw, value)
        records.append((value, lower, upper, confirmed, second_value, solver_name, agrees))
    return records


def _solve_again(backend: Any, fit: Fit, group: Group, draw: int, expected: float) -> tuple[float, bool]:
    """Return another solver's value and whether it agrees. Its tolerances are tried until one does."""
    value = np.nan
    for tolerance in backend.tolerances:
        coef = backend.propose(group.x, group.k, group.log_u[draw], tolerance).coef
        if coef is None:
            value = np.nan
            continue
        value, violation = value_and_violation(fit, group, draw, coef)
        if abs(value - expected) <= ALLOWED_ERROR and violation <= ALLOWED_ERROR:
            return value, True
    return value, False
