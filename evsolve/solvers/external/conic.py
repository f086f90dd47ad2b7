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


def solver_options(solver: str, tolerance: float) -> dict[str, Any]:
    """Each solver's names for its tolerance. Other solvers run with their defaults."""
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
    for attempt in options, *(options | change for change in _AFTER_A_STALL.get(solver, ())):
        status = solve(problem, solver, attempt, start)
        if status != cp.SOLVER_ERROR:
            break
    iterations = 0 if status == cp.SOLVER_ERROR else int(problem.solver_stats.num_iters or 0)
    return _CLAIMS.get(status, Status.NUMERICAL_FAILURE), iterations


def proposal(beta: cp.Expression, claim: Status, iterations: int) -> Proposal:
    coef: Any = None if claim == Status.NUMERICAL_FAILURE else beta.value
    return Proposal(coef if coef is not None and np.isfinite(coef).all() else None, claim, iterations)


def _propose(
    program: LikelihoodProgram, solver: str, tolerance: float, start: ScsStart | None = None
) -> Proposal:
    """A point of the whole problem, from the solver's point of what is left of it."""
    if program.settled is not None:
        return Proposal(program.completed(program.settled), Status.TRIVIAL, 0)
    answer = proposal(program.beta, *run(program.problem, solver, tolerance, start))
    return answer if answer.coef is None else answer._replace(coef=program.completed(answer.coef))


def propose_fit(solver: str, likelihood: Likelihood, tolerance: float) -> Proposal:
    """Separation is looked for only if the solver has trouble, which spares most fits a linear program."""
    answer = _propose(FitProgram(likelihood), solver, tolerance)
    if answer.claim != Status.SOLVED and (reduction := of_the_fit(likelihood)):
        again = _propose(FitProgram(likelihood, reduction), solver, tolerance)
        return answer if again.coef is None else again
    return answer


class ConicExact(ExactBackend):
    """Interior-point solvers take no start: what they keep between problems is the compiled program."""

    def __init__(self, solver: str, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        self.solver, self.programs = solver, PossibilityPrograms(fit)

    def propose(self, x: Floats, k: int, log_u: Floats, tolerance: float, state: Any = None) -> Proposal:
        return _propose(self.programs.posed(x, k, log_u), self.solver, tolerance)


class ScsExact(ConicExact):
    """SCS starts from a solved problem's primal, dual and slack vectors, moved to β*."""

    tolerances = (1e-7, 1e-9, 1e-11)

    def propose(self, x: Floats, k: int, log_u: Floats, tolerance: float, state: Any = None) -> Proposal:
        if not self.warm:
            return super().propose(x, k, log_u, tolerance)
        star = most_plausible_start(self.fit, x, k, log_u)
        neighbour = state or self._at_maximum
        program, start = self.programs.posed(x, k, log_u), None
        if neighbour and neighbour.program is program:
            start = ScsStart(neighbour.vectors, program.shift, (star - neighbour.star)[program.unknowns])
        answer = _propose(program, self.solver, tolerance, start)
        if answer.coef is None or answer.claim == Status.TRIVIAL:
            return answer
        return answer._replace(state=_ScsSolution.latest(program, star))

    @cached_property
    def _at_maximum(self) -> "_ScsSolution | None":
        if self.fit.separation is not None:
            return None
        program = self.programs.relaxed()
        claim, _ = run(program.problem, self.solver, self.tolerances[0])
        return _ScsSolution.latest(program, self.fit.coef) if claim == Status.SOLVED else None


class _ScsSolution(NamedTuple):
    program: LikelihoodProgram
    vectors: dict[str, Floats]
    star: Floats

    @classmethod
    def latest(cls, program: LikelihoodProgram, star: Floats) -> "_ScsSolution | None":
        vectors = scs_vectors(program.problem)
        return None if vectors is None else cls(program, vectors, star)


class ConicProfile:
    """The profiles of one fitted model on one solver."""

    def __init__(self, solver: str, fit: Fit) -> None:
        self.solver, self.programs = solver, ProfilePrograms(fit)

    def points(self, functionals: Floats, values: Floats) -> Iterator[Floats]:
        """The solver's maximisers under `functionals @ coef == values`, at one tolerance after another."""
        for tolerance in ExactBackend.tolerances:
            coef = _propose(self.programs.posed(functionals, values), self.solver, tolerance).coef
            if coef is not None:
                yield coef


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
        w, claim, iterations, *_ = proposal(program.w, *run(program.problem, self.solver, tolerance))
        if w is None:
            return NormalProposal(None, None, claim, iterations)
        multipliers = np.reshape(program.constraint.dual_value, shape)
        return NormalProposal(w[:, :draws], multipliers[:, :draws], claim, iterations)
