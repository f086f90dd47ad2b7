"""One step of `full_newton`: the minimum of the damped quadratic model plus the kinks."""

from typing import NamedTuple

import numpy as np

from evsolve.arrays import Floats
from evsolve.model.kernels import Curvature, Evaluation, Packed, hessian_product
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Kinks
from evsolve.simd.jit import inlined, routine
from evsolve.simd.lanes import WIDTH, item, load, padded, store
from evsolve.simd.products import add_combination, add_scaled, aligned_zeros, clear, copy, dot

_MAX_REFINEMENTS = 20


class Workspace(NamedTuple):
    evaluation: Evaluation
    curvature: Curvature
    factor: Floats  # (size, padded size)
    point: Floats  # the start on entry, the solution on return
    gradient: Floats
    target: Floats  # where the step leads
    pull: Floats  # the model's gradient at the target, on the coefficients held at a kink
    vectors: Floats
    damping: Floats  # (1,): survives between calls, so that a long solve can be resumed

    @classmethod
    def of(cls, likelihood: Likelihood) -> "Workspace":
        space = aligned_zeros(likelihood.size + 14, padded(likelihood.size))
        evaluation, curvature = likelihood.new_evaluation(), likelihood.new_curvature()
        point, gradient, target, pull = space[:4]
        return cls(evaluation, curvature, space[14:], point, gradient, target, pull, space[4:14], np.zeros(1))


@inlined
def _factorise(
    hessian: Floats, shift: float, free: Floats, factor: Floats, reciprocals: Floats, column: Floats
) -> bool:
    """LDL' of hessian + shift on the free coefficients. False if rounding has made it indefinite."""
    for i in range(len(factor)):
        reciprocals[i] = 0.0
        first = i - i % WIDTH
        for j in range(first, factor.shape[1], WIDTH):
            store(factor, (i, j), load(hessian, (i, j)))
        if free[i] > 0.0:
            for j in range(i):
                column[j] = -item(factor, (j, i)) * item(reciprocals, j)
            add_combination(factor[i], column, factor[:i], first)
            pivot = factor[i, i] + shift
            if pivot < 0.25 * shift:
                return False
            reciprocals[i] = 1.0 / pivot
    return True


@inlined
def _substitute(factor: Floats, reciprocals: Floats, out: Floats) -> None:
    """Replace `out` by the factorised matrix's inverse times it, which is zero on the fixed coefficients."""
    size = len(factor)
    for i in range(size):
        out[i] *= reciprocals[i]
        for j in range(i + 1, size):
            out[j] -= item(factor, (i, j)) * item(out, i)
    for i in range(size - 1, -1, -1):
        later = 0.0
        for j in range(i + 1, size):
            later += item(factor, (i, j)) * item(out, j)
        out[i] -= later * reciprocals[i]


@inlined
def _solve_free(
    data: Packed, work: Workspace, damping: float, rounding: float, free: Floats, move: Floats
) -> None:
    """Solve (Hessian + damping) move = -pull on the free coefficients.

    Curvature below the `rounding` of the formed Hessian, as across a very narrow gap between classes, is
    recovered by conjugate gradients on products with the data.
    """
    reciprocals, scaled, direction, image = work.vectors[5], work.vectors[6], work.vectors[7], work.vectors[8]
    residual, shift = work.pull, max(damping, rounding)
    while not _factorise(work.curvature.hessian, shift, free, work.factor, reciprocals, scaled):
        shift *= 10.0
    clear(move)
    clear(direction)
    gain, previous = 0.0, 1.0
    for _ in range(_MAX_REFINEMENTS):
        copy(scaled, residual)
        _substitute(work.factor, reciprocals, scaled)
        remaining = dot(scaled, residual)
        if remaining * shift <= 0.01 * gain * damping:
            break
        add_scaled(direction, scaled, remaining / previous, direction)
        hidden = (shift - damping) * shift * dot(direction, direction) / damping  # by the shift, at most
        if gain == 0.0 and (hidden < 0.1 * remaining or shift < 10.0 * damping):
            add_scaled(move, move, -1.0, direction)
            break
        curvature = hessian_product(data, direction, image, work.evaluation)
        length = remaining / (curvature + damping * dot(direction, direction))
        add_scaled(move, move, -length, direction)
        add_scaled(image, image, damping, direction)
        add_scaled(residual, residual, -length, image)
        gain, previous = gain + length * remaining, remaining


@routine
def minimise_model(data: Packed, work: Workspace, kinks: Kinks, damping: float, rounding: float) -> bool:
    """Fill `work.target` and `work.pull` by a primal active-set method."""
    point, target, pull = work.point, work.target, work.pull
    free, slope, move, step = work.vectors[2], work.vectors[3], work.vectors[4], work.vectors[9]
    size = len(work.factor)
    copy(target, point)
    copy(pull, work.gradient)
    for j in range(size):
        free[j] = point[j] != kinks.at[j] or kinks.left[j] == kinks.right[j]
        slope[j] = (kinks.left[j] if point[j] < kinks.at[j] else kinks.right[j]) if free[j] else 0.0

    fixed_again = 0
    for _ in range(4 * size + 20):
        add_scaled(pull, pull, 1.0, slope)
        _solve_free(data, work, damping, rounding, free, move)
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
        if dot(free, free) == size:
            clear(pull)
            return True
        add_scaled(step, target, -1.0, point)
        hessian_product(data, step, pull, work.evaluation)
        add_scaled(pull, pull, damping, step)
        add_scaled(pull, pull, 1.0, work.gradient)
        if blocking >= 0:
            fixed_again += length == 0.0
            continue
        released = False
        for j in range(size):
            if not free[j] and not kinks.left[j] <= -pull[j] <= kinks.right[j]:
                free[j], released = 1.0, True
                slope[j] = kinks.left[j] if -pull[j] < kinks.left[j] else kinks.right[j]
        # Rounding alone can release a coefficient and fix it again for ever.
        if not released or fixed_again > size + 4:
            for j in range(size):
                pull[j] *= target[j] == kinks.at[j]
            return True
    return False
