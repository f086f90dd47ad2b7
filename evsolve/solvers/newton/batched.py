"""The batched solver of (37): quasi-Newton steps first, the exact Hessian for what they leave."""

import math
from functools import cached_property, partial

import numpy as np

from evsolve._simd.lanes import padded
from evsolve._util.arrays import Floats, Ints
from evsolve.model.fitted import Fit
from evsolve.model.problems import RowProblem, Solutions
from evsolve.solvers.base import Solver
from evsolve.solvers.cache import WarmStarts
from evsolve.solvers.newton import full, quasi
from evsolve.solvers.newton.interpolation import interpolate
from evsolve.solvers.newton.normal import NormalNewton
from evsolve.solvers.newton.step import StepWorkspace

_STEEPEST = 1e3  # beyond it a training row acts as a wall
_LEAST_CONDITIONING = 1e-6  # below it, updates of the inverse information lose too many digits
_WORTH_INTERPOLATING = {2: 2e4, 3: 2e4, 4: 1.5e5}  # by classes: the multiplications of one evaluation
_FINE = 1e-6  # averages ask for less accuracy, and are cheaper without an interpolant
_SLOTS = 1024  # a solve on the full Hessian costs far more than the search for its nearest neighbour
_KEPT_ENTRIES = 2**22  # of one row's problems, each of which has a copy of the design
_LONGEST_START = 20.0  # times the maximiser; beyond it warm starts have drifted along a level direction


class QuasiNewton(Solver):
    """For fits that it `suits`: the normal approximation is its first metric."""

    name = "newton"

    @staticmethod
    def suits(fit: Fit) -> bool:
        """Whether the fit is well curved, and the loss itself keeps every step inside the domain.

        These steps know no bounds, so nothing would stop the thresholds round an empty class from crossing.
        """
        if not fit.likelihood.floors.all():
            return False
        return fit.conditioning > _LEAST_CONDITIONING and fit.influence[1] < _STEEPEST

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        likelihood = fit.likelihood
        size, n_classes = likelihood.size, likelihood.n_outcomes
        self._work = quasi.MetricWorkspace.of(fit)
        self._costly = likelihood.n_rows * (size + 10 * n_classes) > _WORTH_INTERPOLATING.get(
            n_classes, np.inf
        )
        self._draw_cost = 10.0 * n_classes * (size + 10 * n_classes) * (2 * likelihood.n_rows + size)

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        if self._costly and accuracy < _FINE and len(rows) == 1 and self.warm and self.prune:
            interpolate(self.fit, partial(self._profile, rows), rows[0], log_u[0], accuracy, out)
        self._run(rows, log_u, quasi.Request(self.fit.loss, accuracy, self.warm, self.prune), out)

    def _profile(self, rows: Floats, logits: Floats, accuracy: float) -> Floats:
        """The excess with one row's logits held at each of (points, K); NaN where it is unsolved."""
        out = Solutions.pending((1, *logits.shape))
        self.forget()
        self._run(rows, logits[None], quasi.Request(self.fit.loss, accuracy, True, False, True), out)
        self.forget()  # those planes hold for equalities only
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(out.unanswered, np.nan, -np.log(out.possibility))[0, :, 0]

    def _run(self, rows: Floats, log_u: Floats, request: quasi.Request, out: Solutions) -> None:
        for some in full.bursts(len(rows), self._draw_cost * log_u.shape[1]):
            if some.start:
                self.forget()
            for draws in full.bursts(log_u.shape[1], self._draw_cost):
                at = some, draws
                quasi.solve_batch(
                    self.fit.likelihood.packed, self._work, request, rows[some], log_u[at], out.at(at)
                )

    def forget(self) -> None:
        self._work.cache.stored[:] = 0


class FullNewton(Solver):
    name = "newton (full Hessian)"

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        self._seen: dict[int, RowProblem | None] = {}  # for each class met at this row
        self._longest_starts = np.zeros(fit.likelihood.n_outcomes)
        self._origin = np.zeros(padded(fit.likelihood.size))
        self._origin[: fit.likelihood.size] = fit.likelihood.origin

    @cached_property
    def _work(self) -> StepWorkspace:
        return StepWorkspace.of(self.fit.likelihood)

    @cached_property
    def _cache(self) -> WarmStarts:
        likelihood = self.fit.likelihood
        return WarmStarts.empty(likelihood.n_outcomes, padded(likelihood.size), _SLOTS)

    def planes(self) -> tuple[Floats, Ints]:
        """A copy (K, slots, K + 1) of the row's planes, and how many each class has."""
        cache = self._cache
        counts = np.minimum(cache.stored, cache.points.shape[1] - 1) * [
            k in self._seen for k in range(len(cache.stored))
        ]
        return cache.planes[:, :, 1 : counts.max() + 1].transpose(0, 2, 1).copy(), counts

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        for row, k, draws in self.open_problems(rows, log_u, out):
            problem = self._seen.get(k) or RowProblem(self.fit.likelihood, rows[row], k)
            if k not in self._seen:
                packed = problem.likelihood.packed
                small = (packed.design.size + packed.root.size) * log_u.shape[2] <= _KEPT_ENTRIES
                self._seen[k] = problem if small else None
                self._cache.stored[k] = 0
                self._longest_starts[k] = self.warm * _LONGEST_START * (10.0 + math.hypot(*self.fit.coef))
                self._cache.points[k, 0, : problem.likelihood.size] = problem.to_local(self.fit.coef)
            ridge, prior = problem.likelihood.precisions
            curvature = self._work.curvature._replace(ridge=ridge, prior=prior)
            work, kinks = self._work._replace(curvature=curvature), problem.kinks(log_u[row, 0])
            for some in full.bursts(len(draws), 10 * full.iteration_cost(problem.likelihood)):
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
                    multipliers=np.zeros(log_u.shape[2]),
                    out=out.at(row),
                )
                full.solve_draws(problem.likelihood.packed, work, kinks, accuracy, batch)

    def forget(self) -> None:
        self._seen.clear()


def solvers(fit: Fit, mode: str, warm: bool) -> list[Solver]:
    if mode == "normal":
        return [NormalNewton(fit, warm)]
    return [*([QuasiNewton(fit, warm)] if QuasiNewton.suits(fit) else []), FullNewton(fit, warm)]
