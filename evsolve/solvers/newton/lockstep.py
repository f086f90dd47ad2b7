"""Quasi-Newton steps on many problems of a row at once, where the metric is too large for the cache.

A product with such a metric waits for memory, and costs little more for many gradients than for one. So each
problem pauses where it needs that product, and one call of BLAS serves them all. The steps are `quasi`'s.
"""

from dataclasses import dataclass

import numpy as np

from evsolve._simd.jit import kernel
from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import PENDING, SOLVED, Answers
from evsolve.solvers.newton import quasi

_FEWEST_PARAMETERS = 1800
_ROWS_PER_PARAMETER = 1.0  # on a longer table the loss itself takes most of the time
_FEWEST_PROBLEMS = 64  # of a row
_AT_ONCE = 32  # problems
_UPDATE_ENTRIES = 2**24  # of all their updates together, which limits the evaluations of each
_LOWEST_LIMIT = 16

_start_row = kernel(quasi.start_row.py_func)
_start_problem = kernel(quasi.start_problem.py_func)
_try_step = kernel(quasi.try_step.py_func)
_accept_step = kernel(quasi.accept_step.py_func)
_finish_problem = kernel(quasi.finish_problem.py_func)


@dataclass
class _Problem:
    """A problem that has been started."""

    work: quasi.MetricWorkspace
    at: quasi.Place
    log_u: Floats
    loss: float = np.inf  # at `work.point`
    trial_loss: float = np.inf
    n_updates: int = 0
    evaluations: int = 0


class Lockstep:
    """Solves the problems of one row, with a workspace for each problem under way."""

    @staticmethod
    def suits(likelihood: Likelihood, n_draws: int) -> bool:
        """Return whether products with the metric outweigh the loss, and enough problems can share them."""
        if likelihood.size < max(_FEWEST_PARAMETERS, likelihood.n_rows / _ROWS_PER_PARAMETER):
            return False
        return n_draws * (likelihood.n_outcomes - 1) >= _FEWEST_PROBLEMS

    def __init__(self, fit: Fit, work: quasi.MetricWorkspace) -> None:
        self._data = fit.likelihood.packed
        self._size = fit.likelihood.size
        self._work = work
        affordable = _UPDATE_ENTRIES // (_AT_ONCE * 4 * self._size)  # an evaluation adds four vectors
        self._workspaces = [work.sibling(fit, max(affordable, _LOWEST_LIMIT)) for _ in range(_AT_ONCE)]

    def solve(self, request: quasi.Request, x: Floats, log_u: Floats, out: Answers) -> None:
        """Solve what it can of the problems of the row x and its draws (draws, K). `out` is (1, draws, K)."""
        _start_row(self._work, x, True)
        waiting = np.argwhere(out.status[0] > SOLVED).tolist()[::-1]
        idle = self._workspaces.copy()
        under_way: list[_Problem] = []
        while waiting or under_way:
            # 1. Take each problem to its next trial, or to its end.
            paused = []
            for problem in under_way:
                if self._goes_on(problem, request, x, out):
                    paused.append(problem)
                else:
                    idle.append(problem.work)

            # 2. Start further problems in the workspaces that are idle.
            while waiting and idle:
                draw, k = waiting.pop()
                problem = _Problem(idle[-1], (0, draw, k), log_u[draw])
                needs_solve = _start_problem(problem.work, request, problem.log_u, problem.at, out)
                if needs_solve and self._goes_on(problem, request, x, out):
                    paused.append(problem)
                    idle.pop()

            # 3. Multiply all their gradients by the metric.
            under_way = paused
            if under_way:
                self._accept_steps(under_way)

    def _goes_on(self, problem: _Problem, request: quasi.Request, x: Floats, out: Answers) -> bool:
        """Find a problem's next trial. Return False, with its answer recorded, if it needs none."""
        work = problem.work
        k = problem.at[2]
        status, loss, problem.evaluations = _try_step(
            self._data, work, request, x, k, problem.log_u, problem.loss, problem.evaluations
        )
        if status != PENDING:
            _finish_problem(work, request, problem.log_u, problem.at, out, status, loss, problem.evaluations)
        problem.trial_loss = loss
        return bool(status == PENDING)

    def _accept_steps(self, problems: list[_Problem]) -> None:
        gradients = np.array([problem.work.new_gradient[: self._size] for problem in problems])
        products = gradients @ self._work.metric[: self._size]
        for problem, product in zip(problems, products, strict=True):
            problem.work.first_scaled[:] = product
            problem.n_updates = _accept_step(problem.work, problem.n_updates, problem.loss == np.inf)
            problem.loss = problem.trial_loss
