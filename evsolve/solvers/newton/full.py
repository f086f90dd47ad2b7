"""Problems solved on the exact Hessian: the fit, profiles, and the hard cases of (37)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined, kernel
from evsolve._simd.products import add_scaled, copy, norm
from evsolve._util.arrays import Floats, Ints
from evsolve.model.kernels import Packed
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import BOUNDED, LIMIT, PENDING, SOLVED, Answers, Kinks, Status
from evsolve.solvers.cache import WarmStarts, highest_plane, negligible_loss, remember
from evsolve.solvers.newton.damped import minimise
from evsolve.solvers.newton.step import StepWorkspace

MAX_ITERATIONS = 500
BURST = 4e9  # multiplications in one call of a kernel, during which Ctrl-C is not heard
WARM_ITERATIONS = 60
_SAFETY = 2e-4  # a vanishing probability can hide a long gentle slope from the predicted gain
_LEEWAY = 100.0  # gives back most of that safety where the step shows that nothing is hidden
_HIGH = 15.0  # the excess from which a start is far up a slope
_LEASH = 3.0  # times the length of a cold solution: a warm start within it has not drifted
_TIE = 5 * _LEEWAY  # times the tolerance: an excess that may be the solver's own error


class RowDraws(NamedTuple):
    """Some draws of one `RowProblem`, and the (draws, K) arrays that take their answers."""

    k: int
    bounded: Ints
    length: float
    least_loss: float
    draws: Ints
    log_u: Floats
    cache: WarmStarts  # slot 0 is the latest point known to lose nothing
    origin: Floats  # the cold start
    longest_starts: Floats  # (K,); zero for cold starts
    prune: bool  # whether solved problems may answer others
    multipliers: Floats  # (K,), scratch
    out: Answers


_minimise = kernel(minimise.py_func)


@kernel
def solve_draws(data: Packed, work: StepWorkspace, kinks: Kinks, accuracy: float, batch: RowDraws) -> None:
    for draw in batch.draws:
        at, out = (draw, batch.k), batch.out
        out.status[at], out.possibility[at], out.iterations[at] = _solve_draw(
            data, work, kinks, accuracy, batch, batch.log_u[draw]
        )


@inlined
def _solve_draw(
    data: Packed, work: StepWorkspace, kinks: Kinks, accuracy: float, batch: RowDraws, log_u: Floats
) -> tuple[int, float, int]:
    k, bounded, cache, point = batch.k, batch.bounded, batch.cache, work.point
    lossless = True
    for a in range(len(bounded)):
        kinks.at[bounded[a]] = (log_u[a + (a >= k)] - log_u[k]) / batch.length
        lossless &= cache.points[k, 0, bounded[a]] <= kinks.at[bounded[a]]
    bound, slot = highest_plane(cache, k, log_u)
    if batch.prune and (lossless or bound > negligible_loss(accuracy)):
        return BOUNDED, 1.0 if lossless else 0.0, 0

    copy(point, cache.points[k, slot])
    outcome, loss, warm_count, cold_count, tolerance = LIMIT, 0.0, 0, 0, _SAFETY * accuracy
    if norm(point) < batch.longest_starts[k]:
        outcome, loss, warm_count = _from_warm_start(data, work, kinks, batch.least_loss, tolerance)
    if outcome != SOLVED:  # far up a slope the Hessian is blind, and the origin is the better start
        copy(point, batch.origin)
        work.damping[0] = 0.0
        outcome, loss, cold_count = minimise(
            data, work, kinks, batch.least_loss, tolerance, MAX_ITERATIONS, False, _LEEWAY, np.inf
        )
        if batch.longest_starts[k] > 0.0:
            batch.longest_starts[k] = max(batch.longest_starts[k], _LEASH * norm(point))

    excess = loss - batch.least_loss
    if excess <= _TIE * tolerance:  # exactly, so that classes which are equally possible tie
        excess = 0.0
    if outcome == SOLVED and batch.longest_starts[k] > 0.0:
        slot, multipliers = 0, batch.multipliers
        if excess > 0.0:
            multipliers[k] = 0.0
            for a in range(len(bounded)):
                multipliers[a + (a >= k)] = max(-work.pull[bounded[a]], 0.0) / batch.length
                multipliers[k] -= multipliers[a + (a >= k)]
            slot = remember(cache, k, log_u, excess, multipliers)
        copy(cache.points[k, slot], point)
    return outcome, math.exp(-excess), warm_count + cold_count


@inlined
def _from_warm_start(
    data: Packed, work: StepWorkspace, kinks: Kinks, least_loss: float, tolerance: float
) -> tuple[int, float, int]:
    """Halve a start far up a slope while that gains: with probabilities of 0 and 1 the Hessian is blind."""
    ceiling, before = least_loss + _HIGH, np.inf
    while True:
        work.damping[0] = 0.0
        outcome, loss, count = minimise(
            data, work, kinks, least_loss, tolerance, WARM_ITERATIONS, False, _LEEWAY, ceiling
        )
        if outcome != PENDING:
            return outcome, loss, count
        if loss < before - 1.0:
            add_scaled(work.point, work.point, -0.5, work.point)
        else:
            ceiling = np.inf
            if before < np.inf:  # undo the last halving
                add_scaled(work.point, work.point, 1.0, work.point)
        before = loss


class Minimum(NamedTuple):
    status: Status
    coef: Floats
    loss: float
    hessian: Floats  # very near `coef`
    iterations: int


def find_minimum(
    likelihood: Likelihood,
    kinks: Kinks,
    start: Floats,
    tolerance: float = 1e-13,
    max_iterations: int = MAX_ITERATIONS,
) -> Minimum:
    """Minimise to `tolerance` in the loss, in calls short enough for Ctrl-C to be heard."""
    work = StepWorkspace.of(likelihood)
    work.point[: likelihood.size] = start
    burst = min(int(BURST / iteration_cost(likelihood)) + 1, max_iterations)
    status, loss, iterations = LIMIT, np.inf, 0
    while status == LIMIT and iterations < max_iterations:
        status, loss, count = _minimise(
            likelihood.packed, work, kinks, np.inf, tolerance, burst, True, 0.0, np.inf
        )
        iterations += count
    size = likelihood.size
    return Minimum(Status(status), work.point[:size], loss, work.curvature.hessian[:, :size], iterations)


def iteration_cost(likelihood: Likelihood) -> float:
    """Multiplications in one step, roughly. Under l1 each change of the zeros takes a factorisation."""
    factorisations = 1 if likelihood.smooth else 1 + likelihood.size / 10
    return (likelihood.n_rows / 4 + factorisations * likelihood.size) * (likelihood.size + 10) ** 2


def bursts(count: int, cost: float) -> Iterator[slice]:
    """Slices of `count` jobs, each short enough for one call of a kernel."""
    length = max(int(BURST / cost), 1)
    return (slice(start, start + length) for start in range(0, count, length))
