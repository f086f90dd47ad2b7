"""Problems solved on the exact Hessian: the fit, profiles, and the hard cases of (37)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined, kernel
from evsolve._simd.products import add_scaled, clear, copy, norm
from evsolve._util.arrays import Bools, Floats, Ints
from evsolve._util.progress import Progress, report_step
from evsolve.model.kernels import Packed
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import BOUNDED, LIMIT, PENDING, SOLVED, Answers, Kinks, Status
from evsolve.solvers.cache import WarmStarts, highest_plane, negligible_loss, remember
from evsolve.solvers.newton.damped import minimise
from evsolve.solvers.newton.following import follow
from evsolve.solvers.newton.pivoting import other_class
from evsolve.solvers.newton.step import StepWorkspace
from evsolve.solvers.newton.working_set import uses_working_set

MAX_ITERATIONS = 500
WARM_ITERATIONS = 60  # after these, a warm start is given up for the origin
TYPICAL_ITERATIONS = 10  # of one solve, for estimating its cost
BURST = 4e9  # multiplications in one call of a kernel, during which Ctrl-C is not heard
_SAFETY = 2e-4  # a vanishing probability can hide a long gentle slope from the predicted gain
_LEEWAY = 100.0  # gives back most of that safety where the step shows that nothing is hidden
_SATURATED_EXCESS = 15.0  # a start that loses more may have probabilities of 0 and 1, and so no curvature
_HALVING_GAIN = 1.0  # the fall in the loss for which such a start is halved again
_START_LENGTH = 3.0  # times the length of a cold solution: a shorter warm start has not drifted
_SET_PER_NONZERO = 2  # coefficients in a typical working set, for each one that is not zero at the fit
_TIE = 5 * _LEEWAY  # times the tolerance: an excess that may be the solver's own error


class Minimum(NamedTuple):
    """The result of `find_minimum`."""

    status: Status
    coef: Floats
    loss: float
    hessian: Floats  # very near `coef`
    iterations: int


_minimise = kernel(minimise.py_func)


def find_minimum(
    likelihood: Likelihood,
    kinks: Kinks,
    start: Floats,
    tolerance: float = 1e-13,
    max_iterations: int = MAX_ITERATIONS,
    progress: Progress = None,
) -> Minimum:
    """Minimise the loss plus `kinks` to `tolerance`, in calls short enough for Ctrl-C to be heard."""
    size = likelihood.size
    work = StepWorkspace.of(likelihood)
    work.point[:size] = start
    burst = min(int(BURST / iteration_cost(likelihood)) + 1, max_iterations)

    status = LIMIT
    loss = np.inf
    iterations = 0
    while status == LIMIT and iterations < max_iterations:
        # The tolerance is absolute, and the last step is polished.
        status, loss, count = _minimise(
            likelihood.packed, work, kinks, np.inf, tolerance, burst, True, 0.0, np.inf
        )
        iterations += count
        report_step(progress)

    coef = work.point[:size]
    hessian = work.curvature.hessian[:, :size]
    if uses_working_set(likelihood):  # the steps formed only a part
        hessian = likelihood.hessian(coef)
    return Minimum(Status(status), coef, loss, hessian, iterations)


def iteration_cost(likelihood: Likelihood, near: Floats | None = None) -> float:
    """Return roughly the number of multiplications in one Newton step, `near` some point if that is known."""
    moving = likelihood.size
    if near is not None and uses_working_set(likelihood):
        moving = min(moving, _SET_PER_NONZERO * int(np.count_nonzero(near)))
    factorisations = 1.0
    if not likelihood.smooth:  # under l1, each change of the zeros takes a factorisation
        factorisations += moving / 10
    gradient = likelihood.n_rows * (likelihood.size - moving)
    return gradient + (likelihood.n_rows / 4 + factorisations * moving) * (moving + 10) ** 2


def bursts(count: int, cost: float) -> Iterator[slice]:
    """Split `count` jobs of `cost` multiplications each into slices that suit one call of a kernel."""
    length = max(int(BURST / cost), 1)
    return (slice(start, start + length) for start in range(0, count, length))


class RowDraws(NamedTuple):
    """Some draws of one `RowProblem`, and the (draws, K) arrays that take their answers."""

    k: int  # the class whose possibility is sought
    bounded: Ints  # the coefficients that the constraints bound, one for each other class
    length: float  # of the row, by which those bounds are divided
    least_loss: float
    draws: Ints  # the rows of `log_u` to solve
    log_u: Floats
    cache: WarmStarts  # slot 0 is the latest point known to lose nothing
    origin: Floats  # the cold start
    longest_starts: Floats  # (K,): longer warm starts are not used; zero for cold starts only
    prune: bool  # whether solved problems may answer others
    has_hessian: Bools  # (1,): whether the workspace holds one of this problem; it lasts from burst to burst
    multipliers: Floats  # (K,), scratch
    out: Answers


@kernel
def solve_draws(data: Packed, work: StepWorkspace, kinks: Kinks, accuracy: float, batch: RowDraws) -> None:
    """Solve (37) for each draw of a batch, to `accuracy` in the possibility."""
    for draw in batch.draws:
        log_u = batch.log_u[draw]
        status, possibility, iterations = _solve_draw(data, work, kinks, accuracy, batch, log_u)
        if status != BOUNDED:
            batch.has_hessian[0] = status == SOLVED
        batch.out.status[draw, batch.k] = status
        batch.out.possibility[draw, batch.k] = possibility
        batch.out.iterations[draw, batch.k] = iterations


@inlined
def _solve_draw(
    data: Packed,
    work: StepWorkspace,
    kinks: Kinks,
    accuracy: float,
    batch: RowDraws,
    log_u: Floats,
) -> tuple[int, float, int]:
    """Solve (37) for one draw. Return status, possibility and iterations."""
    k = batch.k
    cache = batch.cache

    # 1. Set the bounds, and see whether solved problems already give the answer.
    loses_nothing = True
    for a in range(len(batch.bounded)):
        j = batch.bounded[a]
        kinks.at[j] = (log_u[other_class(a, k)] - log_u[k]) / batch.length
        if not cache.points[k, 0, j] <= kinks.at[j]:
            loses_nothing = False
    least_excess, slot = highest_plane(cache, k, log_u)
    if batch.prune and loses_nothing:
        return BOUNDED, 1.0, 0
    if batch.prune and least_excess > negligible_loss(accuracy):
        return BOUNDED, 0.0, 0

    # 2. Start from the nearest solved problem.
    tolerance = _SAFETY * accuracy
    status = LIMIT
    loss = 0.0
    iterations = 0
    copy(work.point, cache.points[k, slot])
    if norm(work.point) < batch.longest_starts[k]:
        _moves_to_bounds(work.step, work.point, kinks, batch, slot)
        follow(work.chosen, data, work, kinks, work.step, batch.has_hessian[0])
        status, loss, iterations = _from_warm_start(data, work, kinks, batch.least_loss, tolerance)

    # 3. Where probabilities are 0 and 1 the Hessian vanishes, and the origin is the better start.
    uses_warm_starts = batch.longest_starts[k] > 0.0
    if status != SOLVED:
        copy(work.point, batch.origin)
        work.damping[0] = 0.0
        status, loss, cold_iterations = minimise(
            data, work, kinks, batch.least_loss, tolerance, MAX_ITERATIONS, False, _LEEWAY, np.inf
        )
        iterations += cold_iterations
        if uses_warm_starts:
            batch.longest_starts[k] = max(batch.longest_starts[k], _START_LENGTH * norm(work.point))

    # 4. Keep the solution for later draws.
    excess = loss - batch.least_loss
    if excess <= _TIE * tolerance:  # exactly zero, so that classes which are equally possible tie
        excess = 0.0
    if status == SOLVED and uses_warm_starts:
        slot = 0
        if excess > 0.0:
            _class_multipliers(batch.multipliers, work.model_gradient, batch.bounded, batch.length, k)
            slot = remember(cache, k, log_u, excess, batch.multipliers)
        copy(cache.points[k, slot], work.point)
    return status, math.exp(-excess), iterations


@inlined
def _moves_to_bounds(out: Floats, point: Floats, kinks: Kinks, batch: RowDraws, slot: int) -> None:
    """Write the move of each coefficient that breaks its bound, or whose bound held in the slot's problem."""
    clear(out)
    for a in range(len(batch.bounded)):
        j = batch.bounded[a]
        multiplier = batch.cache.planes[batch.k, other_class(a, batch.k), slot]
        if point[j] > kinks.at[j] or multiplier > 0.0:
            out[j] = kinks.at[j] - point[j]


@inlined
def _class_multipliers(out: Floats, gradient: Floats, bounded: Ints, length: float, k: int) -> None:
    """Write the multiplier of each other class's constraint to `out`, and minus their sum for class k."""
    out[k] = 0.0
    for a in range(len(bounded)):
        multiplier = max(-gradient[bounded[a]], 0.0) / length
        out[other_class(a, k)] = multiplier
        out[k] -= multiplier


@inlined
def _from_warm_start(
    data: Packed, work: StepWorkspace, kinks: Kinks, least_loss: float, tolerance: float
) -> tuple[int, float, int]:
    """Minimise from `work.point`. Return status, loss and iterations.

    A start with a high loss is first halved for as long as that gains, since with probabilities of 0 and 1
    the Hessian vanishes.
    """
    ceiling = least_loss + _SATURATED_EXCESS
    previous_loss = np.inf
    while True:
        work.damping[0] = 0.0
        status, loss, iterations = minimise(
            data, work, kinks, least_loss, tolerance, WARM_ITERATIONS, False, _LEEWAY, ceiling
        )
        if status != PENDING:
            return status, loss, iterations
        if loss < previous_loss - _HALVING_GAIN:
            add_scaled(work.point, work.point, -0.5, work.point)
        else:
            ceiling = np.inf
            if previous_loss < np.inf:  # undo the last halving
                add_scaled(work.point, work.point, 1.0, work.point)
        previous_loss = loss
