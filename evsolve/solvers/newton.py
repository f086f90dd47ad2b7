"""The batched solver of (37): quasi-Newton steps first, the exact Hessian for what they leave."""

import math
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from evsolve.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.problems import RowProblem, Solutions
from evsolve.simd.lanes import padded
from evsolve.solvers import full_newton, quasi_newton
from evsolve.solvers.base import Solver
from evsolve.solvers.cache import WarmStarts
from evsolve.solvers.interpolation import interpolate
from evsolve.solvers.newton_step import StepWorkspace
from evsolve.solvers.pivoting import Pivoting

_STEEPEST = 1e3  # beyond it a training row acts as a wall
_LEAST_CONDITIONING = 1e-6  # below it, updates of the inverse information lose too many digits
_FINE = 1e-6  # Monte Carlo averages ask for less, and are cheaper without an interpolant
# By the number of classes, the cost of an evaluation above which an interpolant is cheaper.
_WORTH_INTERPOLATING = {2: 2e4, 3: 2e4, 4: 1.5e5}
_LONGEST_START = (
    20.0  # times the maximiser; beyond it a chain of warm starts has drifted along a level direction
)


def _bursts(count: int, cost: float) -> Iterator[slice]:
    length = max(int(full_newton.BURST / cost), 1)
    return (slice(start, start + length) for start in range(0, count, length))


class QuasiNewton(Solver):
    """For fits that it `suits`: the normal approximation is its first metric."""

    name = "newton"

    @staticmethod
    def suits(fit: Fit) -> bool:
        return fit.conditioning > _LEAST_CONDITIONING and fit.steepness < _STEEPEST

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        likelihood = fit.likelihood
        size, n_classes = likelihood.size, likelihood.n_classes
        self._work = quasi_newton.MetricWorkspace.of(fit)
        self._evaluation = likelihood.new_evaluation()
        self._pivoting = Pivoting.for_classes(n_classes)
        self._cache = WarmStarts.empty(n_classes, len(self._work.centre))
        self._evaluation_cost = likelihood.n_rows * (size + 10 * n_classes)
        self._draw_cost = 10.0 * n_classes * (size + 10 * n_classes) * (2 * likelihood.n_rows + size)

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        demanding = accuracy < _FINE and self._evaluation_cost > _WORTH_INTERPOLATING.get(
            log_u.shape[2], np.inf
        )
        if demanding and len(rows) == 1 and self.warm and self.prune:
            interpolate(self.fit, partial(self.profile, rows[0]), rows[0], log_u[0], accuracy, out)
        request = quasi_newton.Request(self.fit.loss, accuracy, self.warm, self.prune, equalities=False)
        self._run(rows, log_u, request, out)

    def profile(self, x: Floats, logits: Floats, accuracy: float) -> Floats:
        """The loss above its minimum with the logits at x held at each of (points, K); NaN where unsolved."""
        out = Solutions.pending((1, *logits.shape))
        self.forget()
        request = quasi_newton.Request(self.fit.loss, accuracy, warm=True, prune=False, equalities=True)
        self._run(x[None], logits[None], request, out)
        self.forget()  # those planes hold for equalities only
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(out.unanswered, np.nan, -np.log(out.possibility))[0, :, 0]

    def _run(self, rows: Floats, log_u: Floats, request: quasi_newton.Request, out: Solutions) -> None:
        for some in _bursts(len(rows), self._draw_cost * log_u.shape[1]):
            if some.start:
                self.forget()
            for draws in _bursts(log_u.shape[1], self._draw_cost):
                quasi_newton.solve_batch(
                    self.fit.likelihood.packed,
                    self._evaluation,
                    self._work,
                    self._pivoting,
                    self._cache,
                    request,
                    rows[some],
                    log_u[some, draws],
                    out.possibility[some, draws],
                    out.status[some, draws],
                    out.iterations[some, draws],
                )

    def forget(self) -> None:
        self._cache.stored[:] = 0


class FullNewton(Solver):
    name = "newton (full Hessian)"

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        self._seen: set[int] = set()

    @cached_property
    def _work(self) -> StepWorkspace:
        return StepWorkspace.of(self.fit.likelihood)

    @cached_property
    def _cache(self) -> WarmStarts:
        likelihood = self.fit.likelihood
        return WarmStarts.empty(likelihood.n_classes, padded(likelihood.size))

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        for row, k, draws in self.open_problems(rows, log_u, out):
            problem = RowProblem(self.fit.likelihood, rows[row], k)
            if k not in self._seen:
                self._seen.add(k)
                self._cache.stored[k] = 0
                self._cache.points[k, 0, : problem.likelihood.size] = problem.to_local(self.fit.coef)
            curvature = self._work.curvature._replace(prior=problem.likelihood.prior_precision)
            work, kinks = self._work._replace(curvature=curvature), problem.kinks(log_u[row, 0])
            for some in _bursts(len(draws), 10 * full_newton.iteration_cost(problem.likelihood)):
                batch = full_newton.RowDraws(
                    k=k,
                    bounded=problem.bounded,
                    length=problem.length,
                    least_loss=self.fit.loss,
                    draws=draws[some],
                    log_u=log_u[row],
                    cache=self._cache,
                    longest_start=self.warm * _LONGEST_START * (10.0 + math.hypot(*self.fit.coef)),
                    prune=self.prune,
                    multipliers=np.zeros(log_u.shape[2]),
                    possibility=out.possibility[row],
                    status=out.status[row],
                    iterations=out.iterations[row],
                )
                full_newton.solve_draws(problem.likelihood.packed, work, kinks, accuracy, batch)

    def forget(self) -> None:
        self._seen.clear()
