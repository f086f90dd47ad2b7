"""Solve a cvxpy problem. All that depends on the versions of cvxpy and its solvers is here."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from evsolve._util.arrays import Floats
from evsolve.errors import SolverError
from evsolve.programs.native import call_native

# Only SCS's explicit start takes cvxpy's internals. With any release but these, SCS starts cold.
TESTED_CVXPY = ("1.6", "1.10")
_LARGE_PROGRAM = 10_000  # numbers of data

# How the solvers that take Ctrl-C for themselves report it.
_ECOS_SIGINT = -4
_SCS_SIGINT = -5
_INTERRUPTED: dict[str, Callable[[Any], bool]] = {
    cp.ECOS: lambda result: result["info"]["exitFlag"] == _ECOS_SIGINT,
    cp.SCS: lambda result: result["info"]["status_val"] == _SCS_SIGINT,
    cp.OSQP: lambda result: result.info.status == "interrupted",
}


class ScsStart(NamedTuple):
    """The vectors of an earlier solution of the same problem, with one variable moved."""

    vectors: dict[str, Floats]
    variable: cp.Variable
    move: Floats


def solve(problem: cp.Problem, solver: str, options: dict[str, Any], start: ScsStart | None = None) -> str:
    """Solve, and return cvxpy's status. After `cp.SOLVER_ERROR` the variables hold stale values.

    cvxpy's own warm start is never used: it would make results depend on earlier calls.
    """
    options = deepcopy(options)  # cvxpy edits them
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            if solver in _INTERRUPTED:
                _solve_in_steps(problem, solver, options, start)
            else:
                backend = canon_backend(problem)
                problem.solve(solver, warm_start=False, enforce_dpp=True, canon_backend=backend, **options)
        except cp.SolverError as error:
            if solver not in cp.installed_solvers():
                raise SolverError(f"The solver {solver.lower()!r} cannot be imported ({error}).") from error
            return cp.SOLVER_ERROR
    return problem.status


def canon_backend(problem: cp.Problem) -> str | None:
    """Return the back end that should compile a problem, or None for cvxpy's choice.

    Without parameters, cvxpy 1.10 chooses one whose time and memory grow with the square of the rows.
    """
    if problem.parameters() or problem.size_metrics.num_scalar_data < _LARGE_PROGRAM:
        return None
    return cp.SCIPY_CANON_BACKEND


def _solve_in_steps(
    problem: cp.Problem, solver: str, options: dict[str, Any], start: ScsStart | None
) -> None:
    """Solve by the steps that cvxpy documents under `get_problem_data`, which show the native result."""
    data, chain, inverse = problem.get_problem_data(
        solver, enforce_dpp=True, canon_backend=canon_backend(problem), solver_opts=options
    )
    if start is None:
        call = partial(
            chain.solve_via_data, problem, data, warm_start=False, verbose=False, solver_opts=options
        )
    else:
        first = data["param_prob"].var_id_to_col[start.variable.id]
        primal = start.vectors["x"].copy()
        primal[first : first + len(start.move)] += start.move
        call = partial(
            chain.solver.solve_via_data,
            data,
            warm_start=True,
            verbose=False,
            solver_opts=options,
            solver_cache={cp.SCS: start.vectors | {"x": primal}},
        )
    problem.unpack_results(call_native(call, _INTERRUPTED[solver]), chain, inverse)


def scs_vectors(problem: cp.Problem) -> dict[str, Floats] | None:
    """Return the primal, dual and slack vectors of the latest solve; None where they cannot start another."""
    release = ".".join(cp.__version__.split(".")[:2])
    if release not in TESTED_CVXPY:
        return None
    kept: Any = problem.solver_stats.extra_stats
    return {name: kept[name] for name in ("x", "y", "s")}


def if_known(solver: str, **options: Any) -> dict[str, Any]:
    """Return those of the options that the installed version of a solver takes."""
    return {name: value for name, value in options.items() if _takes(solver, name, value)}


@cache
def _takes(solver: str, name: str, value: Any) -> bool:
    """Return whether a solver finishes a tiny problem with this option."""
    point = cp.Variable()
    try:
        return solve(cp.Problem(cp.Minimize(point), [point >= 0]), solver, {name: value}) == cp.OPTIMAL
    except Exception:  # each solver refuses an option in its own way
        return False


@cache
def has_exponential_cones(solver: str) -> bool:
    """Return whether cvxpy can state an exponential for this solver, as the exact likelihood needs."""
    try:
        cp.Problem(cp.Minimize(cp.exp(cp.Variable()))).get_problem_data(solver)
    except cp.SolverError:
        return False
    return True
