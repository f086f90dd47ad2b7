"""The batched solver of (37): quasi-Newton steps first, the exact Hessian for what they leave."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from evsolve._simd.lanes import padded
from evsolve._util.arrays import Floats, Ints
from evsolve.model.fitted import Fit
from evsolve.model.problems import BOUNDED, INACCURATE, LIMIT, SOLVED, RowProblem, Solutions
from evsolve.solvers.base import Solver
from evsolve.solvers.cache import WarmStarts, negligible_loss
from evsolve.solvers.newton import full, quasi
from evsolve.solvers.newton.lasso import LassoProblem
from evsolve.solvers.newton.lockstep import Lockstep
from evsolve.solvers.newton.normal import NormalNewton
from evsolve.solvers.newton.step import StepWorkspace
from evsolve.solvers.newton.working_set import for_one_design

_STEEPEST = 1e3  # beyond it, one training row changes the curvature too abruptly for BFGS
_STEEP = 20.0  # below it, no row was seen to stall the steps
_DEAR_HESSIAN = 48  # parameters, from which these steps are worth trying on any fit under a ridge
_LEAST_CONDITIONING = 1e-6  # below it, updates of the inverse information lose too many digits
_USUAL_SIZE = 500  # parameters, up to which that bound holds as it stands
_SLOTS = 1024  # a solve on the full Hessian costs far more than the search for its nearest neighbour
_KEPT_ENTRIES = 2**22  # of one row's problems, each of which has a copy of the design
_LONGEST_START = 20.0  # times the maximiser; beyond it warm starts have drifted along a level direction
_EXTRA_LENGTH = 10.0  # added to the maximiser's, which may be near zero
_EXP_COST = 10  # multiplications


def solvers(fit: Fit, mode: str, warm: bool) -> list[Solver]:
    """Return evsolve's own solvers for a fit and a mode, in the order in which they are tried."""
    if mode == "normal":
        return [NormalNewton(fit, warm)]
    if QuasiNewton.suits(fit):
        return [QuasiNewton(fit, warm), FullNewton(fit, warm)]
    return [FullNewton(fit, warm)]


class QuasiNewton(Solver):
    """Solves (37) by BFGS steps that start from the normal approximation, for the fits that it `suits`."""

    name = "newton"

    @staticmethod
    def suits(fit: Fit) -> bool:
        """Return whether the fit is well curved, and the loss itself keeps every step inside the domain.

        These steps know no bounds, so nothing would stop the thresholds round an empty class from crossing.
        """
        if not fit.likelihood.guards_its_domain:
            return False
        # The measure adds up over the coefficients, so it falls with their number alone.
        if not fit.conditioning * max(fit.likelihood.size / _USUAL_SIZE, 1.0) > _LEAST_CONDITIONING:
            return False
        if fit.likelihood.packed.ridge.size and fit.likelihood.size >= _DEAR_HESSIAN:
            return True
        _, steepness = fit.influence
        return steepness < _STEEPEST

    @staticmethod
    def may_stall(fit: Fit) -> bool:
        """Return whether a fit that these steps suit is so steep that they could waste much time on a row."""
        _, steepness = fit.influence
        return steepness > _STEEP and fit.likelihood.size >= _DEAR_HESSIAN

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        self.n_left = 0  # the problems that it has passed on so far
        self._work = quasi.MetricWorkspace.of(fit)
        size = fit.likelihood.size
        n_classes = fit.likelihood.n_outcomes
        step_cost = (size + _EXP_COST * n_classes) * (2 * fit.likelihood.n_rows + size)
        self._draw_cost = full.TYPICAL_ITERATIONS * n_classes * step_cost

    @cached_property
    def _lockstep(self) -> Lockstep:
        return Lockstep(self.fit, self._work)

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        data = self.fit.likelihood.packed
        negligible = negligible_loss.py_func(accuracy) if self.prune else np.inf
        request = quasi.Request(self.fit.loss, accuracy, self.warm, negligible)
        n_draws = log_u.shape[1]
        in_lockstep = Lockstep.suits(self.fit.likelihood, n_draws)
        row_cost = full.BURST if in_lockstep else self._draw_cost * n_draws  # lockstep takes a row at a time
        for some_rows in full.bursts(len(rows), row_cost):
            if some_rows.start > 0:
                self.forget()
            if in_lockstep:  # it leaves the slowest problems to the loop below
                self._lockstep.solve(
                    request, rows[some_rows.start], log_u[some_rows.start], out.at(some_rows)
                )
                if not out.unanswered[some_rows].any():
                    continue
            for some_draws in full.bursts(n_draws, self._draw_cost):
                at = (some_rows, some_draws)
                quasi.solve_batch(data, self._work, request, rows[some_rows], log_u[at], out.at(at))
        self.n_left += int(np.count_nonzero(out.unanswered))

    def solutions(self, query: Floats, log_u: Floats, accuracy: float) -> Iterator[tuple[Floats, float]]:
        """Yield the point and the excess loss of each problem of one draw that takes a solve.

        Where the steps do not converge, the point is the best feasible one that they reached.
        """
        likelihood = self.fit.likelihood
        for k in range(len(log_u)):
            out = Solutions.pending((1, 1, len(log_u)))
            out.status[0, 0, np.arange(len(log_u)) != k] = BOUNDED
            self.complete(query[None], log_u[None, None], accuracy, out)
            if out.status[0, 0, k] in (SOLVED, INACCURATE, LIMIT):
                point = self._work.point[: likelihood.size].copy()
                loss, _ = likelihood.loss_and_gradient(point, self._work.evaluation)
                yield point, max(loss - self.fit.loss, 0.0)

    def forget(self) -> None:
        self._work.cache.stored[:] = 0


class FullNewton(Solver):
    """Solves (37) by damped Newton steps on the exact Hessian. It takes any fit, even a separated one."""

    name = "newton (full Hessian)"

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        # The problem of each class met at this row, or None where it is too large to keep.
        self._seen: dict[int, RowProblem | None] = {}
        self._longest_starts = np.zeros(fit.likelihood.n_outcomes)
        self._origin = np.zeros(padded(fit.likelihood.size))
        self._origin[: fit.likelihood.size] = fit.likelihood.origin
        self._pose = LassoProblem if LassoProblem.suits(fit.likelihood) else RowProblem
        self._draw_cost = full.TYPICAL_ITERATIONS * full.iteration_cost(fit.likelihood, near=fit.coef)

    @cached_property
    def _work(self) -> StepWorkspace:
        return StepWorkspace.of(self.fit.likelihood)

    @cached_property
    def _cache(self) -> WarmStarts:
        likelihood = self.fit.likelihood
        return WarmStarts.empty(likelihood.n_outcomes, padded(likelihood.size), _SLOTS)

    def planes(self) -> tuple[Floats, Ints]:
        """Return a copy (K, slots, K + 1) of the current row's planes, and how many each class has."""
        cache = self._cache
        n_slots = cache.points.shape[1] - 1  # slot 0 has no plane
        counts = np.zeros_like(cache.stored)
        for k in self._seen:
            counts[k] = min(cache.stored[k], n_slots)
        filled = cache.planes[:, :, 1 : counts.max() + 1]
        return filled.transpose(0, 2, 1).copy(), counts

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        for row, k, draws in self.open_problems(rows, log_u, out):
            problem = self._problem(rows[row], k)
            ridge, prior = problem.precisions
            curvature = self._work.curvature._replace(ridge=ridge, prior=prior)
            chosen = for_one_design(self._work.chosen, problem.likelihood)
            work = self._work._replace(curvature=curvature, chosen=chosen)
            has_hessian = np.zeros(1, dtype=bool)
            kinks = problem.kinks(log_u[row, 0])
            for some in full.bursts(len(draws), self._draw_cost):
                batch = full.RowDraws(
                    k=k,
                    bounded=problem.bounded,
                    length=problem.length,
                    least_loss=self.fit.loss,
                    draws=draws[some],
                    log_u=log_u[row],
                    cache=self._cache,
                    origin=self._origin,
                    longest_starts=self._longest_starts,
                    prune=self.prune,
                    has_hessian=has_hessian,
                    multipliers=np.zeros(log_u.shape[2]),
                    out=out.at(row),
                )
                full.solve_draws(problem.likelihood.packed, work, kinks, accuracy, batch)
            separation = self.fit.separation
            if separation is not None and separation.training is not None:
                out.longest[row, k] = self._longest_solution(k)

    def _longest_solution(self, k: int) -> float:
        """Return the greatest length of the fit, and of the solutions for class k at the current row."""
        points = self._cache.points[k, : self._cache.stored[k] + 1]
        return math.sqrt(np.einsum("ij,ij->i", points, points).max())

    def _problem(self, x: Floats, k: int) -> RowProblem:
        """Return the problem of class k at the current row x. On first meeting it, reset its warm starts."""
        problem = self._seen.get(k) or self._pose(self.fit.likelihood, x, k)
        if k in self._seen:
            return problem

        packed = problem.likelihood.packed
        entries = (packed.design.size + packed.root.size) * self.fit.likelihood.n_outcomes
        self._seen[k] = problem if entries <= _KEPT_ENTRIES else None
        self._cache.stored[k] = 0
        self._cache.points[k, 0, : problem.likelihood.size] = problem.to_local(self.fit.coef)
        self._longest_starts[k] = 0.0
        if self.warm:
            self._longest_starts[k] = _LONGEST_START * (_EXTRA_LENGTH + math.hypot(*self.fit.coef))
        return problem

    def forget(self) -> None:
        self._seen.clear()
