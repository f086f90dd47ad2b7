"""Damped proximal Newton steps on the exact Hessian.

The method minimises the loss plus `Kinks`, and needs no minimiser to exist: on separated data it follows the
vanishing probabilities until what they can still give is below the tolerance.

Throughout, a *gain* is a fall in the loss, `slope` is the loss's directional derivative along the whole step
(so it is negative), and `scale` is one plus the length of the current point.
"""

import math
from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined, routine
from evsolve._simd.products import add_scaled, copy, dot, norm
from evsolve._util.arrays import Floats
from evsolve.model.kernels import Packed, evaluate, hessian_product, rounding_error
from evsolve.model.problems import FAILURE, LIMIT, PENDING, SOLVED, Kinks
from evsolve.solvers.newton.step import StepWorkspace, minimise_model
from evsolve.solvers.newton.working_set import (
    admit_violators,
    choose,
    form_chosen_hessian,
    n_chosen,
    step_kinks,
)

# The line search.
_SUFFICIENT_DECREASE = 0.01  # the share of the predicted gain that a step must deliver
ROUNDING_MARGIN = 4.0  # times the loss's rounding: a smaller rise is no evidence against a step
_HARDEST_CUT = 0.2  # of a rejected step; the cut is limited both ways, since the parabola is only a guess
_MILDEST_CUT = 0.5
_LEAST_STEP_SIZE = 1e-30  # a step cut so far has met a loss that is not a number
_TAIL_GAIN = 0.6  # of the slope: a full step gains 0.5 on a parabola, and 0.63 on a vanishing probability
_LONG_STEP_SIZE = 2.0  # tried first after a step that gained so much
_LONG_STEPS_UNTIL = 1e3  # times the tolerance: going further would only leave warm starts without curvature

# Rounding.
_LOGIT_ERROR = 4e-16  # relative to the length of the point
_HESSIAN_ROUNDING = 2e-15  # relative to its diagonal
_LEAST_CURVATURE = 1e-6  # of a row's weight: replaces a diagonal whose probabilities have all vanished
_SLOPE_ERROR = 2.0  # times the design's error: a slope that rounding alone can give a level direction
_LEVEL_STEP = 0.1  # relative to the length of the point: how far such a slope may move it

# When to stop.
_RELATIVE_ACCURACY = 1e-6  # of the excess loss, so that tiny possibilities still leave usable planes
_LARGEST_DISCOUNT = 40.0  # of the excess: beyond it the relative accuracy rules, and exp could overflow
_HIDDEN_GAIN = 1e3  # times the tolerance: the gain that an unexplained slope may hide
_POLISH_DAMPING = 1e3  # times the tolerance, which keeps an unchecked last step short along flat directions

# The damping is multiplied by one of these three.
_AFTER_FULL_STEP = 0.1
_AFTER_NEGLIGIBLE_STEP = 1e-3
_AFTER_FAILED_MODEL = 30.0
_MAX_DAMPING = 1e60  # no damping helps a Hessian that is not a number
_LONGEST_STEP = 1e3  # relative to the length of the point
_NO_CURVATURE = 10.0  # a slope under this many times the damping's part shows a step that no curvature limits

# When the Hessian of the last step is good enough for the next.
_REUSE_MOVE = 2e-3  # the longest move
_REUSE_LOGIT_MOVE = 0.1  # the most that it may change a logit: a far row's curvature comes and goes within it
_REUSE_SLOPE_RATIO = 0.01  # the largest ratio of successive slopes


class _Negligible(NamedTuple):
    """What is too small to matter at the current point."""

    gain: float
    slope: float
    curvature: float  # of the formed Hessian
    damping: float  # the least worth using


@routine
def minimise(
    data: Packed,
    work: StepWorkspace,
    kinks: Kinks,
    least_loss: float,
    accuracy: float,
    max_iterations: int,
    polish: bool,
    leeway: float,
    ceiling: float,
) -> tuple[int, float, int]:
    """Minimise from `work.point`, and leave the solution there. Return status, loss and iterations.

    The predicted gain that remains, times the possibility exp(least_loss - loss), ends below `accuracy`.
    Where no slope is hidden, it may be `leeway` times more. With `polish` a last step doubles the digits.
    A start whose loss is above `ceiling` is left pending.
    """
    copy(work.trial, work.point)
    loss = np.inf
    slope = -np.inf
    damping = 0.0
    needs_hessian = True
    try_long_step = False
    reuse_move = min(_REUSE_MOVE, _REUSE_LOGIT_MOVE / data.longest)

    for iteration in range(max_iterations + 1):
        # 1. Take the step chosen last. The first iteration only evaluates the start.
        scale = 1.0 + norm(work.point)
        step_size, new_loss, kink_loss = _search_line(data, work, kinks, loss, slope, scale, try_long_step)
        if step_size < _LEAST_STEP_SIZE:
            return FAILURE, loss, iteration
        if iteration > 0:  # the damping that would have given the accepted step's length
            shortening = max(1.0 / step_size - 1.0, 0.0)
            work.damping[0] = _AFTER_FULL_STEP * damping + shortening * -slope / dot(work.step, work.step)
        elif new_loss > ceiling:
            return PENDING, new_loss, 0
        on_exponential_tail = iteration > 0 and new_loss - loss < _TAIL_GAIN * slope
        loss = new_loss
        previous_slope = slope
        copy(work.point, work.trial)
        if iteration == max_iterations:
            break

        # 2. Choose the next step, or stop.
        if needs_hessian:
            choose(work.chosen, kinks, work.point, work.gradient)
            form_chosen_hessian(work.chosen, data, work.evaluation, work.curvature)
        excess = max(loss - least_loss, 0.0)
        tolerance = _loss_tolerance(excess, accuracy) + rounding_error(data, kink_loss)
        negligible = _negligible(data, work, loss, kink_loss, scale, tolerance)
        status, slope, damping = _choose_step(data, work, kinks, kink_loss, scale, negligible, polish, leeway)
        if status == FAILURE:
            return FAILURE, loss, iteration
        if status == SOLVED:
            return SOLVED, loss + 0.5 * slope, iteration + 1

        # 3. Plan the next iteration.
        converging_slowly = slope < _REUSE_SLOPE_RATIO * previous_slope
        is_whole = n_chosen(work.chosen, len(kinks.at)) == len(kinks.at)
        after_rough_start = iteration == 0 and is_whole  # a working set's start has followed its bounds
        needs_hessian = norm(work.step) > reuse_move or converging_slowly or after_rough_start
        try_long_step = on_exponential_tail and -slope > _LONG_STEPS_UNTIL * tolerance
        copy(work.trial, work.target)
    return LIMIT, loss, max_iterations


@inlined
def _search_line(
    data: Packed,
    work: StepWorkspace,
    kinks: Kinks,
    loss: float,
    slope: float,
    scale: float,
    try_long_step: bool,
) -> tuple[float, float, float]:
    """Shorten the step until `work.trial` gains enough.

    Return the step size, the loss at the trial, and the part of that loss which the kinks give.
    """
    step_size = 1.0
    if try_long_step:
        step_size = _LONG_STEP_SIZE
        add_scaled(work.trial, work.point, step_size, work.step)

    while True:
        kink_loss = make_feasible(kinks, work.trial)
        new_loss = kink_loss + evaluate(data, work.trial, work.gradient, work.evaluation)
        error = rounding_error(data, new_loss) + _LOGIT_ERROR * _residual_size(data, new_loss) * scale
        is_long = step_size > 1.0
        required_share = _TAIL_GAIN if is_long else _SUFFICIENT_DECREASE * step_size
        acceptable_loss = loss + required_share * slope + ROUNDING_MARGIN * error
        at_start = loss == np.inf
        if at_start or new_loss <= acceptable_loss < np.inf:
            return step_size, new_loss, kink_loss

        step_size = 1.0 if is_long else shorter_step(step_size, slope, new_loss - loss)
        if step_size < _LEAST_STEP_SIZE:
            return step_size, new_loss, kink_loss
        add_scaled(work.trial, work.point, step_size, work.step)


@inlined
def shorter_step(step_size: float, slope: float, rise: float) -> float:
    """Return the step size to try after a rejected one, near the minimum of the parabola through it."""
    cut = -0.5 * step_size * slope / (rise - step_size * slope)
    if cut > _HARDEST_CUT:
        return step_size * min(_MILDEST_CUT, cut)
    return step_size * _HARDEST_CUT  # also where the rise is not a number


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
def _choose_step(
    data: Packed,
    work: StepWorkspace,
    kinks: Kinks,
    kink_loss: float,
    scale: float,
    negligible: _Negligible,
    polish: bool,
    leeway: float,
) -> tuple[int, float, float]:
    """Fill `work.step` and `work.target`. Return a status, the step's slope and the damping used.

    The status is PENDING if the step is worth taking. A damped step can promise little though much remains,
    so only the least damping ends the search as SOLVED.
    """
    least_damping = negligible.damping
    damping = max(work.damping[0], least_damping)
    polishing = False
    model_kinks = step_kinks(work.chosen, kinks)
    while True:
        model_solved = minimise_model(data, work, model_kinks, damping, negligible.curvature)
        add_scaled(work.step, work.target, -1.0, work.point)
        slope = make_feasible(kinks, work.target) - kink_loss + dot(work.gradient, work.step)
        distance = norm(work.step)
        slope_tolerance = negligible.gain + negligible.slope * min(distance, scale)

        # 1. The step is useless if it leads uphill, or goes far along a direction without curvature.
        descends = model_solved and slope <= slope_tolerance
        unbounded = distance > _LONGEST_STEP * scale and -slope < _NO_CURVATURE * damping * distance**2
        if unbounded or not descends:
            damping *= _AFTER_FAILED_MODEL
            least_damping = damping
            if not damping < _MAX_DAMPING:
                return FAILURE, slope, damping
            continue
        if polishing:
            copy(work.point, work.target)
            return SOLVED, slope, damping

        # 2. The step promises a gain that matters.
        if -slope > slope_tolerance + leeway * negligible.gain:
            return PENDING, slope, damping

        # 3. It promises none, but that may be the damping's doing.
        if damping > least_damping:
            damping = max(_AFTER_NEGLIGIBLE_STEP * damping, least_damping)
            continue

        # 4. A short step can leave a slope unexplained: the damping holds it back, or the curvature of an
        # outlying row, which vanishes a little further on.
        _, overshoot = hessian_product(data, work.step, work.image, work.evaluation)
        hidden_slope = overshoot + damping * distance
        if hidden_slope > _HIDDEN_GAIN * slope_tolerance / scale + negligible.slope:
            return PENDING, slope, damping

        # 5. The step would release zeros that lie outside the working set.
        if admit_violators(work.chosen, kinks, work.gradient, work.image):
            form_chosen_hessian(work.chosen, data, work.evaluation, work.curvature)
            continue

        if not polish:
            return SOLVED, slope, damping
        damping = negligible.curvature + _POLISH_DAMPING * negligible.gain
        polishing = True


@inlined
def _loss_tolerance(excess: float, accuracy: float) -> float:
    """Return the error in the loss that moves the possibility exp(-excess) by `accuracy` at most."""
    discounted = accuracy * math.exp(min(excess, _LARGEST_DISCOUNT))
    return max(accuracy, min(discounted, _RELATIVE_ACCURACY * excess))


@inlined
def _negligible(
    data: Packed,
    work: StepWorkspace,
    loss: float,
    kink_loss: float,
    scale: float,
    tolerance: float,
) -> _Negligible:
    """Return the gain, slope, curvature and damping that are too small to matter at the current point."""
    diagonal = _LEAST_CURVATURE * _row_weight(data)
    hessian = work.curvature.hessian
    for j in range(n_chosen(work.chosen, len(hessian))):
        diagonal = max(diagonal, hessian[j, j])
    curvature = _HESSIAN_ROUNDING * diagonal

    # Rounding tilts a level direction. Such a slope is neither followed nor counted: far enough along it,
    # a row on the edge of a separated region would seem to be outside.
    slope = _SLOPE_ERROR * data.design_error * (_residual_size(data, loss) + norm(work.gradient))
    damping = slope / (_LEVEL_STEP * scale)

    # l1 leaves directions exactly level, where refining the step would only cost; but a weak penalty's own
    # slope must still be able to carry the point far.
    if kink_loss > 0.0:
        l1_damping = min(curvature, kink_loss / (_LONGEST_STEP * scale**2))
        damping = max(damping, l1_damping)
    return _Negligible(tolerance, slope, curvature, damping)


@inlined
def _residual_size(data: Packed, loss: float) -> float:
    """Return roughly the length of the rows' residuals, whose rounding the gradient carries."""
    return math.sqrt(data.residual_size**2 + _row_weight(data) * max(loss, 0.0))


@inlined
def _row_weight(data: Packed) -> float:
    """Return the mean weight of the packed rows."""
    return data.total_weight / data.weights.size
