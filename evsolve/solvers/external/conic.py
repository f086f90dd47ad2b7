"""cvxpy's solvers as back ends of the programs."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Status
from evsolve.programs.likelihood import FitProgram, LikelihoodProgram, PossibilityPrograms
from evsolve.programs.normal import NormalProgram
from evsolve.programs.profile import ProfilePrograms
from evsolve.programs.reduction import of_the_fit
from evsolve.programs.running import ScsStart, if_known, scs_vectors, solve
from evsolve.solvers.external.backends import (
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
# Clarabel now and then stalls at the edge of an exponential cone, at any tolerance. Shorter steps keep clear.
_AFTER_A_STALL = {cp.CLARABEL: ({"max_step_fraction": 0.9}, {"max_step_fraction": 0.7})}
_NORMAL_STACK = 64  # draws in one program


def solver_options(solver: str, tolerance: float) -> dict[str, Any]:
    """Return the options that set a solver's tolerance. Solvers not named here run with their defaults."""
    if solver == cp.ECOS:
        return {"abstol": tolerance, "reltol": tolerance, "feastol": tolerance, "max_iters": 300}
    if solver == cp.CLARABEL:
        return {"tol_gap_abs": tolerance, "tol_gap_rel": tolerance, "tol_feas": tolerance}
    if solver == cp.SCS:
        without_mkl = if_known(solver, linear_solver="qdldl")
        return {"eps_abs": tolerance, "eps_rel": tolerance, "max_iters": 20_000} | without_mkl
    return {}


def run(
    problem: cp.Problem, solver: str, tolerance: float, start: ScsStart | None = None
) -> tuple[Status, int]:
    """Solve, and return the solver's claim and iterations. After a numerical failure values are stale."""
    options = solver_options(solver, tolerance)
    status = solve(problem, solver, options, start)
    for change in _AFTER_A_STALL.get(solver, ()):
        if status == cp.SOLVER_ERROR:
            status = solve(problem, solver, options | change, start)
    if status == cp.SOLVER_ERROR:
        return Status.NUMERICAL_FAILURE, 0
    iterations = int(problem.solver_stats.num_iters or 0)
    return _CLAIMS.get(status, Status.NUMERICAL_FAILURE), iterations


def _usable_value(expression: cp.Expression, claim: Status) -> Floats | None:
    """Return an expression's value after a solve, or None if it is stale, missing or not finite."""
    if claim == Status.NUMERICAL_FAILURE:
        return None
    value: Any = expression.value
    if value is None or not np.isfinite(value).all():
        return None
    return value


def _propose(
    program: LikelihoodProgram, solver: str, tolerance: float, start: ScsStart | None = None
) -> Proposal:
    """Solve a program, and complete its point where a reduction left terms out."""
    if program.settled is not None:
        return Proposal(program.completed(program.settled), Status.TRIVIAL, 0)
    claim, iterations = run(program.problem, solver, tolerance, start)
    coef = _usable_value(program.beta, claim)
    if coef is None:
        return Proposal(None, claim, iterations)
    return Proposal(program.completed(coef), claim, iterations)


def propose_fit(solver: str, likelihood: Likelihood, tolerance: float) -> Proposal:
    """Return a solver's maximiser of the likelihood.

    Separation is looked for only if the solver has trouble, which spares most fits a linear program.
    """
    answer = _propose(FitProgram(likelihood), solver, tolerance)
    if answer.claim == Status.SOLVED:
        return answer
    reduction = of_the_fit(likelihood)
    if reduction is None:
        return answer
    reduced_answer = _propose(FitProgram(likelihood, reduction), solver, tolerance)
    if reduced_answer.coef is None:
        return answer
    return reduced_answer


class ConicExact(ExactBackend):
    """Solves (37) through cvxpy. Interior-point solvers take no start, so only the program is kept."""

    def __init__(self, solver: str, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        self.solver = solver
        self.programs = PossibilityPrograms(fit)

    def propose(self, x: Floats, k: int, log_u: Floats, tolerance: float, state: Any = None) -> Proposal:
        return _propose(self.programs.posed(x, k, log_u), self.solver, tolerance)


class ScsExact(ConicExact):
    """Solves (37) on SCS, from a solved problem's primal, dual and slack vectors, moved to β*."""

    tolerances = (1e-7, 1e-9, 1e-11)

    def propose(self, x: Floats, k: int, log_u: Floats, tolerance: float, state: Any = None) -> Proposal:
        if not self.warm:
            return super().propose(x, k, log_u, tolerance)
        star = most_plausible_start(self.fit, x, k, log_u)
        neighbour = state or self._at_maximum
        program = self.programs.posed(x, k, log_u)
        start = None
        if neighbour and neighbour.program is program:
            move = star - neighbour.star
            start = ScsStart(neighbour.vectors, program.shift, move[program.unknowns])
        answer = _propose(program, self.solver, tolerance, start)
        if answer.coef is None or answer.claim == Status.TRIVIAL:
            return answer
        return answer._replace(state=_ScsSolution.latest(program, star))

    @cached_property
    def _at_maximum(self) -> "_ScsSolution | None":
        """The solution without constraints, from which a row's first problem starts."""
        if self.fit.separation is not None:
            return None
        program = self.programs.relaxed()
        claim, _ = run(program.problem, self.solver, self.tolerances[0])
        if claim != Status.SOLVED:
            return None
        return _ScsSolution.latest(program, self.fit.coef)


class _ScsSolution(NamedTuple):
    """What SCS needs to start one problem from the solution of another."""

    program: LikelihoodProgram
    vectors: dict[str, Floats]
    star: Floats  # β* of the solved problem

    @classmethod
    def latest(cls, program: LikelihoodProgram, star: Floats) -> "_ScsSolution | None":
        """Return the program's latest solution, or None if this cvxpy cannot start from it."""
        vectors = scs_vectors(program.problem)
        if vectors is None:
            return None
        return cls(program, vectors, star)


class ConicProfile:
    """Solves the profiles of one fitted model through cvxpy."""

    def __init__(self, solver: str, fit: Fit) -> None:
        self.solver = solver
        self.programs = ProfilePrograms(fit)

    def points(self, functionals: Floats, values: Floats) -> Iterator[Floats]:
        """Yield the solver's maximisers under `functionals @ coef == values`, one for each tolerance."""
        for tolerance in ExactBackend.tolerances:
            coef = _propose(self.programs.posed(functionals, values), self.solver, tolerance).coef
            if coef is not None:
                yield coef


class ConicNormal(NormalBackend):
    """Solves (38) through cvxpy, with one compiled program for single draws and one for stacks."""

    def __init__(self, solver: str, warm: bool = True) -> None:
        super().__init__(warm)
        self.solver = solver
        # ECOS and SCS turn a stack's objective into one cone or one tolerance, which costs digits.
        self.stack = 1 if solver == "ECOS" else _NORMAL_STACK
        self._programs: dict[tuple[int, ...], NormalProgram] = {}

    def propose(self, root: Floats, violation: Floats, tolerance: float) -> NormalProposal:
        size, n_draws = violation.shape
        n_columns = 1 if n_draws == 1 else max(n_draws, self.stack)
        shape = (size, n_columns)
        if shape not in self._programs:
            self._programs[shape] = NormalProgram(size + 1, n_columns)
        program = self._programs[shape]
        program.root.value = root
        # Columns that only fill the stack break no constraint.
        program.violation.value = np.pad(violation, [(0, 0), (0, n_columns - n_draws)], constant_values=-1.0)

        claim, iterations = run(program.problem, self.solver, tolerance)
        w = _usable_value(program.w, claim)
        if w is None:
            return NormalProposal(None, None, claim, iterations)
        multipliers = np.reshape(program.constraint.dual_value, shape)
        return NormalProposal(w[:, :n_draws], multipliers[:, :n_draws], claim, iterations)
