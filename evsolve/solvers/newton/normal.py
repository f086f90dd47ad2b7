"""The batched solver of the normal approximation (38), which takes a draw in each lane."""

import numpy as np

from evsolve._simd.elementary import exp
from evsolve._simd.jit import inlined, kernel
from evsolve._simd.lanes import PADDING, WIDTH, Lanes, if_less, item, lane_numbers, load, put, splat, store
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.problems import LIMIT, SOLVED, TRIVIAL, Answers, Solutions
from evsolve.solvers.base import Solver
from evsolve.solvers.newton.pivoting import Pivoting, other_class, relax, set_covariance, solve_multipliers

_SWEEPS = 3  # of Gauss-Seidel, to guess the active set
_ZERO_BEYOND = 600.0  # the squared distance at which `exp` on lanes reaches its floor


class NormalNewton(Solver):
    """Solves (38) by pivoting: one Newton step is exact on a quadratic, once the active set is known."""

    name = "newton"

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        self._pivoting = Pivoting.for_classes(fit.likelihood.n_outcomes)
        self._lanes = aligned_zeros(fit.likelihood.n_outcomes + 1, PADDING)
        self._moments: tuple[Floats, Floats] | None = None  # the rows' logits and their covariances

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        if self._moments is None:
            self._moments = self.fit.logits(rows), self.fit.logit_covariance(rows)
        out.status.fill(SOLVED)
        _solve_batch(self._pivoting, self._lanes, *self._moments, log_u, self.warm, out.at(...))
        # Subtracting marks the trivial problems many times faster than assigning through a mask.
        is_trivial = (out.possibility >= 1).view(np.int8)
        out.status -= is_trivial * (SOLVED - TRIVIAL)

    def forget(self) -> None:
        self._moments = None


@kernel
def _solve_batch(
    work: Pivoting, lanes: Floats, logits: Floats, covariance: Floats, log_u: Floats, warm: bool, out: Answers
) -> None:
    """Solve (38) for every row, draw and class. `out.status` must be SOLVED on entry.

    `lanes` is scratch space, with a row for the margins of each class and a last one for possibilities.
    """
    n_rows, n_draws, n_classes = log_u.shape
    sweeps = min(_SWEEPS, n_classes - 1) if warm else 0
    for row in range(n_rows):
        for start in range(0, n_draws, WIDTH):
            n_lanes = gather_margins(lanes, logits[row], log_u[row, start:])
            for k in range(n_classes):
                _pose(work, lanes, covariance[row], k)
                relax(work, sweeps)
                passes = solve_multipliers(work)
                if passes == 0:
                    for lane in range(n_lanes):
                        put(out.possibility, (row, start + lane, k), np.nan)
                        put(out.status, (row, start + lane, k), LIMIT)
                    continue

                store(lanes, (n_classes, 0), _possibility(work.multipliers, work.violation))
                for lane in range(n_lanes):
                    put(out.possibility, (row, start + lane, k), item(lanes, (n_classes, lane)))
                if passes > 1:
                    for lane in range(n_lanes):
                        put(out.iterations, (row, start + lane, k), passes - 1)


@inlined
def gather_margins(lanes: Floats, logits: Floats, log_u: Floats) -> int:
    """Put logit less ln u of the first draws into lanes, a row a class; return how many draws there are."""
    n_lanes = min(WIDTH, len(log_u))
    for k in range(len(logits)):
        for lane in range(n_lanes):
            put(lanes, (k, lane), item(log_u, (lane, k)))
    for k in range(len(logits)):
        margins = item(logits, k) - load(lanes, (k, 0))
        store(lanes, (k, 0), if_less(lane_numbers(), n_lanes, margins, 0.0))
    return n_lanes


@inlined
def _pose(work: Pivoting, margins: Floats, covariance: Floats, k: int) -> None:
    """Set up the problems of class k: each other class violates its constraint by its lead in margin."""
    set_covariance(work, covariance, 0, k)
    for a in range(len(work.covariance)):
        lead = load(margins, (other_class(a, k), 0)) - load(margins, (k, 0))
        store(work.violation, (a, 0), lead)


@inlined
def _possibility(multipliers: Floats, violation: Floats) -> Lanes:
    """Return exp(-d² / 2), where the squared distance to the feasible set is multipliers @ violation."""
    squared_distance = splat(0.0)
    for a in range(len(multipliers)):
        squared_distance += load(multipliers, (a, 0)) * load(violation, (a, 0))
    return if_less(squared_distance, _ZERO_BEYOND, exp(-0.5 * squared_distance), 0.0)
