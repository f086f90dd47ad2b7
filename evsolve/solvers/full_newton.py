"""Damped proximal Newton steps on the exact Hessian: the fit, profiles, and the hard cases of (37).

It minimises the loss plus `Kinks`, and needs no minimiser to exist: on separated data it follows the
vanishing probabilities until what they can still give is below the tolerance.
"""

import math
from typing import NamedTuple

import numpy as np

from evsolve.arrays import Floats
from evsolve.model.kernels import Curvature, Evaluation, Packed, evaluate, form_hessian, rounding_error
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Kinks, Status
from evsolve.simd.jit import inlined, kernel, routine
from evsolve.simd.lanes import WIDTH, item, load, padded, store
from evsolve.simd.products import add_combination, add_scaled, aligned_zeros, copy, dot

MAX_ITERATIONS = 500
_LEAST_DAMPING = 2e-15  # relative to the Hessian's diagonal: the level of its rounding errors
_DRIFT = 2e-3  # a move this short, while convergence is fast, leaves the Hessian good enough
_SOLVED, _LIMIT, _FAILURE = (
    status.value for status in (Status.SOLVED, Status.ITERATION_LIMIT, Status.NUMERICAL_FAILURE)
)


class Workspace(NamedTuple):
    evaluation: Evaluation
    curvature: Curvature
    factor: Floats  # (size, padded size)
    point: Floats  # the start on entry, the solution on return
    residual: Floats  # on return, the gradient at the solution
    vectors: Floats
    damping: Floats  # (1,): survives between calls, so that a long solve can be resumed

    @classmethod
    def of(cls, likelihood: Likelihood) -> "Workspace":
        space = aligned_zeros(likelihood.size + 12, padded(likelihood.size))
        evaluation, curvature = likelihood.new_evaluation(), likelihood.new_curvature()
        return cls(evaluation, curvature, space[12:], space[0], space[1], space[2:12], np.zeros(1))


@routine
def _solve_free(hessian: Floats, damping: float, work: Workspace, free: Floats, out: Floats) -> bool:
    """Solve (hessian + damping) out = -residual on the free coefficients, by an LDL' factorisation."""
    factor, reciprocals, column = work.factor, work.vectors[8], work.vectors[9]
    size = len(factor)
    for i in range(size):
        reciprocals[i] = out[i] = 0.0
        first = i - i % WIDTH
        for j in range(first, factor.shape[1], WIDTH):
            store(factor, (i, j), load(hessian, (i, j)))
        if free[i] > 0.0:
            right = -item(work.residual, i)
            for j in range(i):
                entry = item(factor, (j, i)) * item(reciprocals, j)
                column[j] = -entry
                right -= entry * item(out, j)
            add_combination(factor[i], column, factor[:i], first)
            pivot = factor[i, i] + damping
            if not pivot > 0.25 * damping:
                return False
            reciprocals[i], out[i] = 1.0 / pivot, right
    for i in range(size - 1, -1, -1):
        right = out[i]
        for j in range(i + 1, size):
            right -= item(factor, (i, j)) * item(out, j)
        out[i] = right * reciprocals[i]
    return True


@routine
def _minimise_model(work: Workspace, kinks: Kinks, gradient: Floats, damping: float, target: Floats) -> bool:
    """Minimise the quadratic model plus the kinks by a primal active-set method, into `target`."""
    hessian, point, residual = work.curvature.hessian, work.point, work.residual
    free, slope, move, step = work.vectors[4], work.vectors[5], work.vectors[6], work.vectors[7]
    size = len(hessian)
    copy(target, point)
    copy(residual, gradient)
    for j in range(size):
        free[j] = point[j] != kinks.at[j] or kinks.left[j] == kinks.right[j]
        slope[j] = (kinks.left[j] if point[j] < kinks.at[j] else kinks.right[j]) if free[j] else 0.0

    fixed_again = 0
    for _ in range(4 * size + 20):
        add_scaled(residual, residual, 1.0, slope)
        if not _solve_free(hessian, damping, work, free, move):
            return False
        length, blocking = 1.0, -1
        for j in range(size):
            towards_kink = move[j] > 0.0 if slope[j] == kinks.left[j] else move[j] < 0.0
            if towards_kink and kinks.left[j] < kinks.right[j]:
                room = (kinks.at[j] - target[j]) / move[j]
                if room < length:
                    length, blocking = max(room, 0.0), j
        add_scaled(target, target, length, move)
        if blocking >= 0:
            target[blocking], free[blocking], slope[blocking] = kinks.at[blocking], 0.0, 0.0
        add_scaled(step, target, -1.0, point)
        add_scaled(residual, gradient, damping, step)
        add_combination(residual, step, hessian, 0)
        if blocking >= 0:
            fixed_again += length == 0.0
            continue
        released = False
        for j in range(size):
            if not free[j] and not kinks.left[j] <= -residual[j] <= kinks.right[j]:
                free[j], released = 1.0, True
                slope[j] = kinks.left[j] if -residual[j] < kinks.left[j] else kinks.right[j]
        # Rounding alone can release a coefficient and fix it again for ever.
        if not released or fixed_again > size + 4:
            return True
    return False


@routine
def make_feasible(kinks: Kinks, point: Floats) -> float:
    """Move `point` inside the bounds, and return the value of the kinks there."""
    value = 0.0
    for j in range(len(kinks.at)):
        distance = point[j] - kinks.at[j]
        slope = kinks.left[j] if distance < 0.0 else kinks.right[j]
        if abs(slope) == np.inf:
            point[j] = kinks.at[j]
        else:
            value += slope * distance
    return value


@inlined
def shorter_step(length: float, slope: float, rise: float) -> float:
    """Towards the minimum of the parabola through a rejected step."""
    parabola = -0.5 * length * slope / (rise - length * slope)
    return length * (min(0.5, parabola) if parabola > 0.2 else 0.2)


@routine
def minimise(
    data: Packed, work: Workspace, kinks: Kinks, least_loss: float, accuracy: float, max_iterations: int
) -> tuple[int, float, int]:
    """Return status, loss and iterations.

    The predicted gain that remains, times the possibility exp(least_loss - loss), ends below `accuracy`.
    """
    point, hessian = work.point, work.curvature.hessian
    gradient, target, trial, step = work.vectors[0], work.vectors[1], work.vectors[2], work.vectors[3]
    kinked = make_feasible(kinks, point)
    loss = kinked + evaluate(data, point, gradient, work.evaluation)
    stale, last_slope = True, -np.inf
    for iteration in range(1, max_iterations + 1):
        if stale:
            form_hessian(data, work.evaluation.probabilities, work.curvature)
        scale = 1e-6
        for j in range(len(hessian)):
            scale = max(scale, hessian[j, j])
        least = _LEAST_DAMPING * scale
        excess = max(loss - least_loss, 0.0)
        tolerance = max(accuracy, min(accuracy * math.exp(min(excess, 40.0)), 1e-6 * excess))

        # A damped step can promise little though much remains, so only the least damping ends the search.
        damping, slope = max(work.damping[0], least), 0.0
        while True:
            if not _minimise_model(work, kinks, gradient, damping, target):
                damping = least = 10.0 * damping
                if not damping < scale:
                    return _FAILURE, loss, iteration
                continue
            add_scaled(step, target, -1.0, point)
            slope = make_feasible(kinks, target) - kinked + dot(gradient, step)
            if -slope > tolerance + rounding_error(data, kinked):
                break
            if damping <= least:
                work.damping[0] = damping
                return _SOLVED, loss + 0.5 * slope, iteration
            damping = max(1e-3 * damping, least)

        size_of_logits = math.sqrt(dot(point, point))
        rounding = rounding_error(data, loss * (1.0 + size_of_logits))
        length = 1.0
        copy(trial, target)
        while True:
            kinked = make_feasible(kinks, trial)
            new_loss = kinked + evaluate(data, trial, gradient, work.evaluation)
            if new_loss <= loss + 0.01 * length * slope + 4.0 * rounding:
                break
            length = shorter_step(length, slope, new_loss - loss)
            if length < 1e-30:
                return _FAILURE, loss, iteration
            add_scaled(trial, point, length, step)
        # The damping that would have given the accepted step's length.
        work.damping[0] = 0.1 * damping + (1.0 / length - 1.0) * -slope / dot(step, step)
        stale = dot(step, step) > _DRIFT**2 or slope < 0.01 * last_slope or iteration == 1
        last_slope = slope
        loss = new_loss
        copy(point, trial)
    return _LIMIT, loss, max_iterations


@kernel
def _minimise(
    data: Packed, work: Workspace, kinks: Kinks, least_loss: float, accuracy: float, max_iterations: int
) -> tuple[int, float, int]:
    result = minimise(data, work, kinks, least_loss, accuracy, max_iterations)
    # A last step doubles the digits. It is not checked, so it is damped: a flat direction could take it far.
    gradient, target = work.vectors[0], work.vectors[1]
    if result[0] == _SOLVED and _minimise_model(
        work, kinks, gradient, work.damping[0] + 1e3 * accuracy, target
    ):
        copy(work.point, target)
    return result


class Minimum(NamedTuple):
    status: Status
    coef: Floats
    loss: float
    hessian: Floats  # very near `coef`
    iterations: int


def find_minimum(likelihood: Likelihood, kinks: Kinks, start: Floats, tolerance: float = 1e-13) -> Minimum:
    """Minimise to `tolerance` in the loss, in calls short enough for Ctrl-C to be heard."""
    work = Workspace.of(likelihood)
    work.point[: likelihood.size] = start
    burst = min(int(4e9 / iteration_cost(likelihood)) + 1, MAX_ITERATIONS)
    status, loss, iterations = _LIMIT, np.inf, 0
    while status == _LIMIT and iterations < MAX_ITERATIONS:
        status, loss, count = _minimise(likelihood.packed, work, kinks, np.inf, tolerance, burst)
        iterations += count
    size = likelihood.size
    return Minimum(Status(status), work.point[:size], loss, work.curvature.hessian[:, :size], iterations)


def iteration_cost(likelihood: Likelihood) -> float:
    """Multiplications in one step, roughly."""
    return (likelihood.n_rows / 4 + likelihood.size) * (likelihood.size + 10) ** 2
