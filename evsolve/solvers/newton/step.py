"""One step of the damped Newton method: the minimum of the quadratic model plus the `Kinks`.

A kink is a bound or an l1 term on one coefficient. The model is minimised by a primal active-set method:
each coefficient is either held at its kink, or free on one side of it, where the kink adds a constant slope.
"""

from typing import NamedTuple

import numpy as np

from evsolve._simd.cholesky import factorise, lapack_arguments, substitute
from evsolve._simd.jit import inlined, routine
from evsolve._simd.lanes import WIDTH, item, padded, put, splat, store
from evsolve._simd.products import add_scaled, aligned_zeros, clear, copy, dot
from evsolve._util.arrays import Floats, Ints
from evsolve.model.kernels import Curvature, Evaluation, Packed, hessian_product
from evsolve.model.likelihood import Likelihood
from evsolve.model.limits import check_newton_size
from evsolve.model.problems import Kinks
from evsolve.solvers.newton.working_set import (
    AllCoefficients,
    WorkingSet,
    coefficients_for,
    formed_product,
    is_l1_term,
    slot_of,
)

# The linear solve.
_LEAST_PIVOT = 0.25  # of the diagonal shift: a smaller pivot is the work of rounding
_SHIFT_GROWTH = 10.0  # after a failed factorisation
_MAX_REFINEMENTS = 20  # by conjugate gradients
_REFINED = 0.01  # of the gain so far: conjugate gradients stop when no more than this can remain
_HARMLESS_LOSS = 0.1  # of the gain: if the shift hides less, the step needs no refinement
_HARMLESS_SHIFT = 10.0  # times the damping: nor does it under a smaller shift

# The active-set method.
_BLOCK_ROUNDS = 8  # in which many coefficients reach their kinks at once; later ones go singly, never cycling
_ROUNDS_A_COEFFICIENT = 4
_EXTRA_ROUNDS = 20
_EXTRA_STALLS = 4  # rounds that move nothing are allowed once for each coefficient, and this often besides
_RELEASE_SHARE = 0.5  # of the largest violation: coefficients above it are released together
_TIE = 1e-9  # of an l1 weight: a smaller violation is rounding


class StepWorkspace(NamedTuple):
    """The arrays in which the damped Newton method works. Kernels allocate nothing themselves."""

    evaluation: Evaluation
    curvature: Curvature
    chosen: AllCoefficients | WorkingSet  # the coefficients whose Hessian is formed
    factor: Floats  # (padded size, padded size): Cholesky factor of the Hessian of the free coefficients
    positions: Ints  # (size,): starts with the positions of the free coefficients
    lapack: np.ndarray
    damping: Floats  # (1,): survives between calls, so that a long solve can be resumed
    # The rest are vectors of the padded size.
    point: Floats  # the start on entry, the solution on return
    gradient: Floats
    target: Floats  # where the step leads
    step: Floats  # from the point to the target
    trial: Floats  # the point that the line search is trying
    model_gradient: Floats  # at the target; minus the multipliers of the coefficients held at a kink
    free: Floats  # 1 for a coefficient that is not held at its kink, otherwise 0
    kink_slope: Floats  # on the side where each free coefficient is
    move: Floats  # of the target, in one round of the active-set method
    compact: Floats  # a vector's free coefficients alone
    preconditioned: Floats  # the residual of conjugate gradients, divided by the factorised Hessian
    direction: Floats  # of conjugate gradients
    image: Floats  # the Hessian times some vector

    @classmethod
    def of(cls, likelihood: Likelihood) -> "StepWorkspace":
        """Allocate a workspace for a likelihood. One block of memory holds the factor and the vectors."""
        check_newton_size(likelihood.size)
        width = padded(likelihood.size)
        n_vectors = len(cls._fields) - cls._fields.index("point")
        space = aligned_zeros(width + n_vectors, width)
        return cls(
            likelihood.new_evaluation(),
            likelihood.new_curvature(),
            coefficients_for(likelihood),
            space[:width],
            np.zeros(likelihood.size, np.int64),
            lapack_arguments(),
            np.zeros(1),
            *space[width:],
        )


@routine
def minimise_model(data: Packed, work: StepWorkspace, kinks: Kinks, damping: float, rounding: float) -> bool:
    """Minimise the damped quadratic model round `work.point`. Return False if the rounds ran out.

    The minimiser is left in `work.target`, and the model's gradient there in `work.model_gradient`.
    `rounding` is the error of the formed Hessian.
    """
    size = len(work.positions)
    gradient = work.model_gradient
    copy(work.target, work.point)
    copy(gradient, work.gradient)
    _start_active_set(kinks, work.point, work.free, work.kink_slope)
    has_l1 = _has_l1_terms(kinks)
    stalls = 0

    for turn in range(_ROUNDS_A_COEFFICIENT * size + _EXTRA_ROUNDS):
        # 1. Move the free coefficients towards their minimum, as far as the kinks allow.
        add_scaled(gradient, gradient, 1.0, work.kink_slope)
        _solve_free(data, work, damping, rounding)
        as_block = has_l1 and turn < _BLOCK_ROUNDS
        share, met_kink = _advance(kinks, work.target, work.move, work.free, work.kink_slope, as_block)
        all_free = dot(work.free, work.free) == size
        if all_free:
            clear(gradient)
            return True

        # 2. Find the model's gradient at the new target.
        add_scaled(work.step, work.target, -1.0, work.point)
        if has_l1 and damping >= rounding:  # rounds are many, and the formed Hessian is exact enough
            formed_product(work.chosen, work.curvature.hessian, work.step, gradient)
        else:
            hessian_product(data, work.step, gradient, work.evaluation)
        add_scaled(gradient, gradient, damping, work.step)
        add_scaled(gradient, gradient, 1.0, work.gradient)
        if met_kink:
            if share == 0.0:
                stalls += 1
            continue

        # 3. The free coefficients are at their minimum. Release held ones that would gain by moving.
        released = _release(kinks, gradient, work.free, work.kink_slope, work.move)
        cycling = stalls > size + _EXTRA_STALLS  # rounding alone can release and hold a coefficient for ever
        if cycling or not released:
            for j in range(size):
                if work.target[j] != kinks.at[j]:
                    gradient[j] = 0.0
            return True
    return False


@inlined
def _start_active_set(kinks: Kinks, point: Floats, free: Floats, kink_slope: Floats) -> None:
    """Hold the coefficients that lie on a kink, and give each other one the slope of its side."""
    for j in range(len(kinks.at)):
        if point[j] == kinks.at[j] and kinks.left[j] != kinks.right[j]:
            free[j] = 0.0
            kink_slope[j] = 0.0
        else:
            free[j] = 1.0
            kink_slope[j] = kinks.left[j] if point[j] < kinks.at[j] else kinks.right[j]


@inlined
def _has_l1_terms(kinks: Kinks) -> bool:
    """Return whether some kink is an l1 term, not a bound. Many coefficients may then lie on their kinks."""
    for j in range(len(kinks.at)):  # noqa: SIM110, since numba compiles no generator
        if -np.inf < kinks.left[j] < 0.0:
            return True
    return False


@inlined
def _advance(
    kinks: Kinks, target: Floats, move: Floats, free: Floats, kink_slope: Floats, as_block: bool
) -> tuple[float, bool]:
    """Add `move` to `target` up to the first kink, and hold the coefficient that meets it.

    With `as_block` the whole move is made, but each coefficient stops at its own kink. Return the share of
    the move that was made, and whether a kink was met.
    """
    share = 1.0
    first = -1
    met_kink = False
    for j in range(len(kinks.at)):
        left_of_kink = kink_slope[j] == kinks.left[j]
        towards_kink = move[j] > 0.0 if left_of_kink else move[j] < 0.0
        if towards_kink and kinks.left[j] < kinks.right[j]:
            share_to_kink = (kinks.at[j] - target[j]) / move[j]
            if as_block and share_to_kink < 1.0:
                target[j] = kinks.at[j]
                move[j] = 0.0
                free[j] = 0.0
                kink_slope[j] = 0.0
                met_kink = True
            elif share_to_kink < share:
                share = max(share_to_kink, 0.0)
                first = j

    add_scaled(target, target, share, move)
    if first >= 0:
        target[first] = kinks.at[first]
        free[first] = 0.0
        kink_slope[first] = 0.0
        met_kink = True
    return share, met_kink


@inlined
def _release(kinks: Kinks, gradient: Floats, free: Floats, kink_slope: Floats, violation: Floats) -> bool:
    """Free held coefficients whose gradient is steeper than their kink. Return whether there were any.

    Only the largest violations are released at once, since each wrong release costs a factorisation.
    With an even number of classes, shifting all the slopes of a column often leaves l1 as it is. The gradient
    of the column's zero then ties with its kink, and releasing it would only cycle.

    `violation` is scratch space.
    """
    largest = 0.0
    for j in range(len(kinks.at)):
        violation[j] = 0.0
        if free[j] == 0.0:
            violation[j] = max(kinks.left[j] + gradient[j], -gradient[j] - kinks.right[j])
            if is_l1_term(kinks, j) and violation[j] < _TIE * kinks.right[j]:
                violation[j] = 0.0
        largest = max(largest, violation[j])

    for j in range(len(kinks.at)):
        if violation[j] > _RELEASE_SHARE * largest:
            free[j] = 1.0
            moves_left = -gradient[j] < kinks.left[j]
            kink_slope[j] = kinks.left[j] if moves_left else kinks.right[j]
    return largest != 0.0


@inlined
def _solve_free(data: Packed, work: StepWorkspace, damping: float, rounding: float) -> None:
    """Solve (Hessian + damping) move = -model_gradient on the free coefficients, overwriting that gradient.

    The formed Hessian is factorised with a diagonal shift of at least its `rounding`. Curvature below that,
    as across a very narrow gap between classes, is recovered by conjugate gradients on products with the
    data, with the factor as their preconditioner.
    """
    n_free = 0
    for j in range(len(work.positions)):
        if work.free[j] > 0.0:
            work.positions[n_free] = j
            n_free += 1

    shift = max(damping, rounding)
    while True:
        gather_free(work, n_free, shift)
        factorised = factorise(work.factor, n_free, _LEAST_PIVOT * shift, work.lapack)
        if factorised or not shift < np.inf:
            break
        shift *= _SHIFT_GROWTH

    residual = work.model_gradient
    clear(work.preconditioned)
    clear(work.move)
    clear(work.direction)
    gain = 0.0
    previous = 1.0
    for _ in range(_MAX_REFINEMENTS):
        for a in range(n_free):
            work.compact[a] = residual[work.positions[a]]
        substitute(work.factor, n_free, work.compact)
        for a in range(n_free):
            work.preconditioned[work.positions[a]] = work.compact[a]
        remaining = dot(work.preconditioned, residual)
        if remaining * shift <= _REFINED * gain * damping:
            break

        add_scaled(work.direction, work.preconditioned, remaining / previous, work.direction)
        squared_length = dot(work.direction, work.direction)
        hidden_gain = (shift - damping) * shift * squared_length / damping  # by the shift, at most
        shift_is_harmless = hidden_gain < _HARMLESS_LOSS * remaining or shift < _HARMLESS_SHIFT * damping
        if gain == 0.0 and shift_is_harmless:
            add_scaled(work.move, work.move, -1.0, work.direction)
            break

        curvature, _ = hessian_product(data, work.direction, work.image, work.evaluation)
        step_size = remaining / (curvature + damping * squared_length)
        add_scaled(work.move, work.move, -step_size, work.direction)
        add_scaled(work.image, work.image, damping, work.direction)
        add_scaled(residual, residual, -step_size, work.image)
        gain += step_size * remaining
        previous = remaining


@inlined
def gather_free(work: StepWorkspace, n_free: int, shift: float) -> None:
    """Copy the upper triangle of the free coefficients' Hessian to the factor, with a diagonal `shift`."""
    out = work.factor
    hessian = work.curvature.hessian
    last_lanes = (n_free - 1) // WIDTH * WIDTH
    for a in range(n_free):
        # The factorisation reads whole vectors, which reach past both ends of the triangle's row.
        store(out, (a, a - a % WIDTH), splat(0.0))
        store(out, (a, last_lanes), splat(0.0))
        row = slot_of(work.chosen, item(work.positions, a))
        for b in range(a, n_free):
            column = slot_of(work.chosen, item(work.positions, b))
            put(out, (a, b), item(hessian, (row, column)))
        put(out, (a, a), item(hessian, (row, row)) + shift)
