"""One step of `full_newton`: the minimum of the damped quadratic model plus the kinks."""

from typing import NamedTuple

import numpy as np

from evsolve._simd.cholesky import factorise, lapack_arguments, substitute
from evsolve._simd.jit import inlined, routine
from evsolve._simd.lanes import WIDTH, item, padded, put, splat, store
from evsolve._simd.products import add_scaled, aligned_zeros, clear, copy, dot
from evsolve._util.arrays import Floats, Ints
from evsolve.model.kernels import Curvature, Evaluation, Packed, hessian_product
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Kinks

_MAX_REFINEMENTS = 20
_BOLD_ROUNDS = 8  # in which many coefficients reach their kinks at once; later ones go singly, never cycling


class StepWorkspace(NamedTuple):
    evaluation: Evaluation
    curvature: Curvature
    factor: Floats  # (padded size, padded size), of the free coefficients alone
    positions: Ints  # of those
    lapack: np.ndarray
    damping: Floats  # (1,): survives between calls, so that a long solve can be resumed
    # The rest are vectors of the padded size.
    point: Floats  # the start on entry, the solution on return
    gradient: Floats
    target: Floats  # where the step leads
    step: Floats  # from the point to the target
    trial: Floats  # the point that the line search is trying
    pull: Floats  # the model's gradient at the target, on the coefficients held at a kink
    free: Floats  # 1 for a coefficient that is not held at its kink
    kink_slope: Floats  # on the side where each free coefficient is
    move: Floats  # of the target, in one round of the active-set method
    compact: Floats  # a vector's free coefficients alone
    scaled: Floats  # the residual of conjugate gradients, divided by the factorised Hessian
    direction: Floats  # of conjugate gradients
    image: Floats  # the Hessian times some vector

    @classmethod
    def of(cls, likelihood: Likelihood) -> "StepWorkspace":
        size, n_vectors = likelihood.size, len(cls._fields) - cls._fields.index("point")
        space = aligned_zeros(padded(size) + n_vectors, padded(size))
        return cls(
            likelihood.new_evaluation(),
            likelihood.new_curvature(),
            space[:-n_vectors],
            np.zeros(size, np.int64),
            lapack_arguments(),
            np.zeros(1),
            *space[-n_vectors:],
        )


@inlined
def _factorise_free(work: StepWorkspace, count: int, shift: float) -> bool:
    """Factorise the Hessian plus `shift` on the free coefficients. False if rounding made it indefinite."""
    hessian, factor, positions = work.curvature.hessian, work.factor, work.positions
    for a in range(count):
        store(factor, (a, a - a % WIDTH), splat(0.0))
        store(factor, (a, (count - 1) // WIDTH * WIDTH), splat(0.0))
        row = item(positions, a)
        for b in range(a, count):
            put(factor, (a, b), item(hessian, (row, item(positions, b))))
        put(factor, (a, a), item(hessian, (row, row)) + shift)
    return factorise(work.factor, count, 0.25 * shift, work.lapack)


@inlined
def _solve_free(
    data: Packed, work: StepWorkspace, damping: float, rounding: float, free: Floats, move: Floats
) -> None:
    """Solve (Hessian + damping) move = -pull on the free coefficients.

    Curvature below the `rounding` of the formed Hessian, as across a very narrow gap between classes, is
    recovered by conjugate gradients on products with the data.
    """
    compact, scaled, direction, image = work.compact, work.scaled, work.direction, work.image
    residual, shift, count = work.pull, max(damping, rounding), 0
    for j in range(len(work.positions)):
        work.positions[count] = j
        count += free[j] > 0.0
    while not _factorise_free(work, count, shift) and shift < np.inf:
        shift *= 10.0
    clear(scaled)
    clear(move)
    clear(direction)
    gain, previous = 0.0, 1.0
    for _ in range(_MAX_REFINEMENTS):
        for a in range(count):
            compact[a] = residual[work.positions[a]]
        substitute(work.factor, count, compact)
        for a in range(count):
            scaled[work.positions[a]] = compact[a]
        remaining = dot(scaled, residual)
        if remaining * shift <= 0.01 * gain * damping:
            break
        add_scaled(direction, scaled, remaining / previous, direction)
        hidden = (shift - damping) * shift * dot(direction, direction) / damping  # by the shift, at most
        if gain == 0.0 and (hidden < 0.1 * remaining or shift < 10.0 * damping):
            add_scaled(move, move, -1.0, direction)
            break
        curvature, _ = hessian_product(data, direction, image, work.evaluation)
        length = remaining / (curvature + damping * dot(direction, direction))
        add_scaled(move, move, -length, direction)
        add_scaled(image, image, damping, direction)
        add_scaled(residual, residual, -length, image)
        gain, previous = gain + length * remaining, remaining


@inlined
def _advance(work: StepWorkspace, kinks: Kinks, bold: bool) -> tuple[float, bool]:
    """Move the target up to the first kink, or if `bold` each coefficient up to its own, and hold it there.

    Return the share of the move that was made, and whether a kink was met.
    """
    target, move, slope = work.target, work.move, work.kink_slope
    length, first, blocked = 1.0, -1, False
    for j in range(len(work.positions)):
        towards_kink = move[j] > 0.0 if slope[j] == kinks.left[j] else move[j] < 0.0
        if towards_kink and kinks.left[j] < kinks.right[j]:
            room = (kinks.at[j] - target[j]) / move[j]
            if bold and room < 1.0:
                target[j], move[j], work.free[j], slope[j], blocked = kinks.at[j], 0.0, 0.0, 0.0, True
            elif room < length:
                length, first = max(room, 0.0), j
    add_scaled(target, target, length, move)
    if first >= 0:
        target[first], work.free[first], slope[first] = kinks.at[first], 0.0, 0.0
    return length, blocked or first >= 0


@routine
def minimise_model(data: Packed, work: StepWorkspace, kinks: Kinks, damping: float, rounding: float) -> bool:
    """Fill `work.target` and `work.pull` by a primal active-set method."""
    point, target, pull = work.point, work.target, work.pull
    free, slope, move, step = work.free, work.kink_slope, work.move, work.step
    size = len(work.positions)
    copy(target, point)
    copy(pull, work.gradient)
    for j in range(size):
        free[j] = point[j] != kinks.at[j] or kinks.left[j] == kinks.right[j]
        slope[j] = (kinks.left[j] if point[j] < kinks.at[j] else kinks.right[j]) if free[j] else 0.0

    fixed_again, many_kinks = 0, False
    for j in range(size):
        many_kinks |= -np.inf < kinks.left[j] < 0.0
    for turn in range(4 * size + 20):
        add_scaled(pull, pull, 1.0, slope)
        _solve_free(data, work, damping, rounding, free, move)
        length, blocked = _advance(work, kinks, many_kinks and turn < _BOLD_ROUNDS)
        if dot(free, free) == size:
            clear(pull)
            return True
        add_scaled(step, target, -1.0, point)
        if many_kinks and damping >= rounding:  # rounds are many, and the formed Hessian is exact enough
            for j in range(size):
                put(pull, j, dot(step, work.curvature.hessian[j]))
        else:
            hessian_product(data, step, pull, work.evaluation)
        add_scaled(pull, pull, damping, step)
        add_scaled(pull, pull, 1.0, work.gradient)
        if blocked:
            fixed_again += length == 0.0
            continue
        # Only the strongest pulls are released at once: each wrong release costs a factorisation.
        strongest = 0.0
        for j in range(size):
            move[j] = 0.0 if free[j] else max(kinks.left[j] + pull[j], -pull[j] - kinks.right[j])
            strongest = max(strongest, move[j])
        for j in range(size):
            if move[j] > 0.5 * strongest:
                free[j] = 1.0
                slope[j] = kinks.left[j] if -pull[j] < kinks.left[j] else kinks.right[j]
        # Rounding alone can release a coefficient and fix it again for ever.
        if strongest == 0.0 or fixed_again > size + 4:
            for j in range(size):
                pull[j] *= target[j] == kinks.at[j]
            return True
    return False
