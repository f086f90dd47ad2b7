"""cvxpy's solvers as back ends of the programs."""

import warnings
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from evsolve.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Status
from evsolve.programs.likelihood import FitProgram, PossibilityProgram
from evsolve.programs.normal import NormalProgram
from evsolve.solvers.backends import (
    ExactBackend,
    NormalBackend,
    NormalProposal,
    Proposal,
    most_plausible_start,
)

_CLAIMS = {
    cp.OPTIMAL: Status.SOLVED,
    cp.OPTIMAL_INACCURATE: Status.INACCURATE,
    cp.USER_LIMIT: Status.ITERATION_LIMIT,
}


def solver_options(solver: str, tolerance: float) -> dict[str, Any]:
    """Each solver's names for its tolerance. Other solvers run with their defaults."""
    options: dict[str, dict[str, Any]] = {
        "ECOS": {"abstol": tolerance, "reltol": tolerance, "feastol": tolerance, "max_iters": 300},
        "CLARABEL": {"tol_gap_abs": tolerance, "tol_gap_rel": tolerance, "tol_feas": tolerance},
        "SCS": {"eps_abs": tolerance, "eps_rel": tolerance, "max_iters": 20_000, "linear_solver": "qdldl"},
    }
    return options.get(solver, {})


def run(problem: cp.Problem, solver: str, tolerance: float, start: Any = None) -> tuple[Status, int]:
    """Solve, and return the solver's claim and iterations. After a numerical failure values are stale."""
    options = solver_options(solver, tolerance)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            if start is None:  # cvxpy's own warm start would make results depend on earlier calls
                problem.solve(solver=solver, warm_start=False, enforce_dpp=True, **options)
            else:
                data, chain, inverse = problem.get_problem_data(solver, enforce_dpp=True, solver_opts=options)
                result = chain.solver.solve_via_data(data, True, False, options, {solver: start(data)})
                problem.unpack_results(result, chain, inverse)
        except cp.SolverError:
            return Status.NUMERICAL_FAILURE, 0
    return _CLAIMS.get(problem.status, Status.NUMERICAL_FAILURE), int(problem.solver_stats.num_iters or 0)


def proposal(beta: cp.Expression, claim: Status, iterations: int) -> Proposal:
    coef: Any = None if claim == Status.NUMERICAL_FAILURE else beta.value
    return Proposal(coef if coef is not None and np.isfinite(coef).all() else None, claim, iterations)


def propose_fit(solver: str, likelihood: Likelihood, tolerance: float) -> Proposal:
    program = FitProgram(likelihood)
    return proposal(program.beta, *run(program.problem, solver, tolerance))


class ConicExact(ExactBackend):
    """Interior-point solvers take no start: what they keep between problems is the compiled program."""

    def __init__(self, solver: str, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        self.solver = solver
        centre = fit.coef if fit.separation is None else np.zeros_like(fit.coef)
        self.program = PossibilityProgram(fit.likelihood, centre)

    def propose(self, x: Floats, k: int, log_u: Floats, tolerance: float, state: Any = None) -> Proposal:
        self.program.pose(x, k, log_u)
        return proposal(self.program.beta, *run(self.program.problem, self.solver, tolerance))


class ScsExact(ConicExact):
    """SCS starts from a solved problem's primal, dual and slack vectors, moved to β*."""

    tolerances = (1e-7, 1e-9, 1e-11)

    def propose(self, x: Floats, k: int, log_u: Floats, tolerance: float, state: Any = None) -> Proposal:
        if not self.warm:
            return super().propose(x, k, log_u, tolerance)
        star = most_plausible_start(self.fit, x, k, log_u)
        state = state or (self._at_maximum, self.fit.coef)
        neighbour, its_star = state

        def start(data: dict[str, Any]) -> dict[str, Floats]:
            first = data["param_prob"].var_id_to_col[self.program.shift.id]
            move = np.zeros_like(neighbour["x"])
            move[first : first + len(star)] = star - its_star
            return neighbour | {"x": neighbour["x"] + move}

        self.program.pose(x, k, log_u)
        answer = proposal(
            self.program.beta, *run(self.program.problem, self.solver, tolerance, neighbour and start)
        )
        return answer if answer.coef is None else answer._replace(state=(self._canonical(), star))

    @cached_property
    def _at_maximum(self) -> dict[str, Floats] | None:
        self.program.relax()
        claim, _ = run(self.program.problem, self.solver, self.tolerances[0])
        return self._canonical() if claim == Status.SOLVED else None

    def _canonical(self) -> dict[str, Floats]:
        vectors: Any = self.program.problem.solver_stats.extra_stats
        return {name: vectors[name] for name in "xys"}


class ConicNormal(NormalBackend):
    def __init__(self, solver: str, warm: bool = True) -> None:
        super().__init__(warm)
        self.solver = solver
        # ECOS and SCS turn a stack's objective into one cone or one tolerance, which costs digits.
        self.stack = 1 if solver == "ECOS" else 64
        self._programs: dict[tuple[int, ...], NormalProgram] = {}

    def propose(self, root: Floats, violation: Floats, tolerance: float) -> NormalProposal:
        size, draws = violation.shape
        shape = size, 1 if draws == 1 else max(draws, self.stack)
        if shape not in self._programs:
            self._programs[shape] = NormalProgram(size + 1, shape[1])
        program = self._programs[shape]
        program.root.value = root
        program.violation.value = np.pad(violation, [(0, 0), (0, shape[1] - draws)], constant_values=-1.0)
        w, claim, iterations, _ = proposal(program.w, *run(program.problem, self.solver, tolerance))
        if w is None:
            return NormalProposal(None, None, claim, iterations)
        multipliers = np.reshape(program.constraint.dual_value, shape)
        return NormalProposal(w[:, :draws], multipliers[:, :draws], claim, iterations)
