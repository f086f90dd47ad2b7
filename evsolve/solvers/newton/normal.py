"""The batched solver of (38)."""

import numpy as np

from evsolve._simd.elementary import exp
from evsolve._simd.jit import inlined, kernel
from evsolve._simd.lanes import PADDING, WIDTH, if_less, item, lane_numbers, load, put, splat, store
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.problems import LIMIT, SOLVED, TRIVIAL, Answers, Solutions
from evsolve.solvers.base import Solver
from evsolve.solvers.newton.pivoting import Pivoting, relax, set_covariance, solve_complementarity

_SWEEPS = 3


class NormalNewton(Solver):
    """One Newton step is exact on a quadratic; cheap sweeps guess which constraints it must hold."""

    name = "newton"

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        self._pivoting = Pivoting.for_classes(fit.likelihood.n_outcomes)
        self._lanes = aligned_zeros(fit.likelihood.n_outcomes + 1, PADDING)
        self._moments: tuple[Floats, Floats] | None = None

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        if self._moments is None:
            self._moments = self.fit.logits(rows), self.fit.logit_covariance(rows)
        out.status.fill(SOLVED)
        _solve_batch(self._pivoting, self._lanes, *self._moments, log_u, self.warm, out.at(...))
        out.status -= (out.possibility >= 1).view(np.int8) * (SOLVED - TRIVIAL)

    def forget(self) -> None:
        self._moments = None


@kernel
def _solve_batch(
    work: Pivoting, lanes: Floats, logits: Floats, covariance: Floats, log_u: Floats, warm: bool, out: Answers
) -> None:
    (n_rows, n_draws, n_classes), (possibility, status, iterations) = log_u.shape, out
    for row in range(n_rows):
        for start in range(0, n_draws, WIDTH):
            count = gather_margins(lanes, logits[row], log_u[row, start:])
            for k in range(n_classes):
                _pose(work, lanes, covariance[row], k)
                relax(work, min(_SWEEPS, n_classes - 1) if warm else 0)
                passes = solve_complementarity(work, False)
                distance = splat(0.0)
                for a in range(n_classes - 1):
                    distance += load(work.multipliers, (a, 0)) * load(work.violation, (a, 0))
                store(lanes, (n_classes, 0), if_less(distance, 600.0, exp(-0.5 * distance), 0.0))
                for lane in range(count):
                    put(
                        possibility,
                        (row, start + lane, k),
                        item(lanes, (n_classes, lane)) if passes else np.nan,
                    )
                for lane in range(0 if passes == 1 else count):
                    put(status, (row, start + lane, k), SOLVED if passes else LIMIT)
                    put(iterations, (row, start + lane, k), max(passes - 1, 0))


@inlined
def gather_margins(lanes: Floats, logits: Floats, log_u: Floats) -> int:
    """Put logit less ln u of the first draws into lanes, a row a class; return how many draws there are."""
    count = min(WIDTH, len(log_u))
    for k in range(len(logits)):
        for lane in range(count):
            put(lanes, (k, lane), item(log_u, (lane, k)))
    for k in range(len(logits)):
        store(lanes, (k, 0), if_less(lane_numbers(), count, item(logits, k) - load(lanes, (k, 0)), 0.0))
    return count


@inlined
def _pose(work: Pivoting, lanes: Floats, covariance: Floats, k: int) -> None:
    set_covariance(work, covariance, 0, k)
    for a in range(len(work.covariance)):
        store(work.violation, (a, 0), load(lanes, (a + (a >= k), 0)) - load(lanes, (k, 0)))
