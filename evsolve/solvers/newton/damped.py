"""Damped proximal Newton steps on the exact Hessian.

It minimises the loss plus `Kinks`, and needs no minimiser to exist: on separated data it follows the
vanishing probabilities until what they can still give is below the tolerance.
"""

import math
from typing import NamedTuple

import numpy as np

from evsolve._simd.jit import inlined, routine
from evsolve._simd.products import add_scaled, copy, dot, norm
from evsolve._util.arrays import Floats
from evsolve.model.kernels import Packed, evaluate, form_hessian, hessian_product, rounding_error
from evsolve.model.problems import FAILURE, LIMIT, PENDING, SOLVED, Kinks
from evsolve.solvers.newton.step import StepWorkspace, minimise_model

# The line search.
_SUFFICIENT = 0.01  # the share of the predicted gain that a step must deliver
ROUNDING_MARGIN = 4.0  # times the loss's rounding: a smaller rise is no evidence against a step
_HARDEST_CUT, _MILDEST_CUT = 0.2, 0.5  # of a rejected step, since the parabola is only a guess
_SHORTEST = 1e-30  # a step cut to this share has met a loss that is not a number
_CRAWL = 0.6  # of the slope: a full step gains 0.5 on a parabola, and 0.63 on a vanishing probability
_STRETCH = 2.0  # of the step after such a crawl
_STRETCH_UNTIL = 1e3  # times the tolerance: a longer step would then only make later warm starts blind

# Rounding.
_LOGIT_ERROR = 4e-16  # relative to the length of the point
_HESSIAN_ROUNDING = 2e-15  # relative to its diagonal
_LEAST_CURVATURE = 1e-6  # of a row's weight: stands in for a diagonal whose probabilities have all vanished
_TILT = 2.0  # times the design's error: a slope that rounding alone can give a level direction
_LEVEL_STEP = 0.1  # relative to the length of the point: how far such a slope may move it

# When to stop.
_RELATIVE_ACCURACY = 1e-6  # of the excess loss, so that tiny possibilities still leave usable planes
_LARGEST_DISCOUNT = 40.0  # of the excess: beyond it the relative accuracy rules, and exp could overflow
_HIDDEN = 1e3  # times the tolerance: the gain that an unexplained slope may hide
_LAST_DAMPING = 1e3  # times the tolerance, which keeps an unchecked last step short along flat directions

# The damping.
_EASE, _RELEASE, _STIFFEN = 0.1, 1e-3, 30.0  # after a full step, one that promises nothing, a failed model
_STIFFEST = 1e60  # no damping helps a Hessian that is not a number
_FURTHEST = 1e3  # a step, relative to the length of the point
_BLIND = 10.0  # a slope under this many times the damping's share shows a step that no curvature limits

# When the Hessian of the last step is good enough for the next.
_DRIFT = 2e-3  # the longest move
_LOGIT_DRIFT = 0.1  # the most that it may change a logit: a far row's curvature comes and goes within it
_FAST = 0.01  # the largest ratio of successive slopes


class _Slack(NamedTuple):
    """What is too small to matter at the current point."""

    gain: float
    slope: float
    curvature: float  # of the formed Hessian
    damping: float  # the least worth using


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
    return length * (min(_MILDEST_CUT, parabola) if parabola > _HARDEST_CUT else _HARDEST_CUT)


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
    loss, slope, damping, stale, stretch = np.inf, -np.inf, 0.0, True, False
    drift = min(_DRIFT, _LOGIT_DRIFT / data.longest)
    for iteration in range(max_iterations + 1):
        reach = 1.0 + norm(work.point)
        share, new_loss, kinked = _search_line(data, work, kinks, loss, slope, reach, stretch)
        if share < _SHORTEST:
            return FAILURE, loss, iteration
        if iteration:  # the damping that would have given the accepted step's length
            shortened = max(1.0 / share - 1.0, 0.0)
            work.damping[0] = _EASE * damping + shortened * -slope / dot(work.step, work.step)
        elif new_loss > ceiling:
            return PENDING, new_loss, 0
        crawling = iteration > 0 and new_loss - loss < _CRAWL * slope
        loss, last_slope = new_loss, slope
        copy(work.point, work.trial)
        if iteration == max_iterations:
            break

        if stale:
            form_hessian(data, work.evaluation, work.curvature)
        tolerance = _tolerance(max(loss - least_loss, 0.0), accuracy) + rounding_error(data, kinked)
        slack = _slack(data, work, loss, kinked, reach, tolerance)
        outcome, slope, damping = _choose_step(data, work, kinks, kinked, reach, slack, polish, leeway)
        if outcome == FAILURE:
            return FAILURE, loss, iteration
        if outcome == SOLVED:
            return SOLVED, loss + 0.5 * slope, iteration + 1
        stale = norm(work.step) > drift or slope < _FAST * last_slope or iteration == 0
        stretch = crawling and -slope > _STRETCH_UNTIL * tolerance
        copy(work.trial, work.target)
    return LIMIT, loss, max_iterations


@inlined
def _search_line(
    data: Packed, work: StepWorkspace, kinks: Kinks, loss: float, slope: float, reach: float, stretch: bool
) -> tuple[float, float, float]:
    """Shorten the step until `work.trial` gains enough. Return the share left, the loss, the kinks' part."""
    share = _STRETCH if stretch else 1.0
    if stretch:
        add_scaled(work.trial, work.point, share, work.step)
    while True:
        kinked = make_feasible(kinks, work.trial)
        new_loss = kinked + evaluate(data, work.trial, work.gradient, work.evaluation)
        error = rounding_error(data, new_loss) + _LOGIT_ERROR * _residual_size(data, new_loss) * reach
        enough = loss + (_CRAWL if share > 1.0 else _SUFFICIENT * share) * slope + ROUNDING_MARGIN * error
        if loss == np.inf or new_loss <= enough < np.inf:
            return share, new_loss, kinked
        share = 1.0 if share > 1.0 else shorter_step(share, slope, new_loss - loss)
        if share < _SHORTEST:
            return share, new_loss, kinked
        add_scaled(work.trial, work.point, share, work.step)


@inlined
def _tolerance(excess: float, accuracy: float) -> float:
    """The error in the loss that moves the possibility exp(-excess) by `accuracy` at most."""
    discounted = accuracy * math.exp(min(excess, _LARGEST_DISCOUNT))
    return max(accuracy, min(discounted, _RELATIVE_ACCURACY * excess))


@inlined
def _slack(
    data: Packed, work: StepWorkspace, loss: float, kinked: float, reach: float, tolerance: float
) -> _Slack:
    hessian = work.curvature.hessian
    diagonal = _LEAST_CURVATURE * _row_weight(data)
    for j in range(len(hessian)):
        diagonal = max(diagonal, hessian[j, j])
    curvature = _HESSIAN_ROUNDING * diagonal
    # Rounding tilts a level direction. Such a slope is neither followed nor counted: far enough along it,
    # a row on the edge of a separated region would seem to be outside.
    slope = _TILT * data.design_error * (_residual_size(data, loss) + norm(work.gradient))
    damping = slope / (_LEVEL_STEP * reach)
    # l1 leaves directions exactly level, where refining the step would only cost; but a weak penalty's own
    # slope must still be able to carry the point far.
    if kinked > 0.0:
        damping = max(damping, min(curvature, kinked / (_FURTHEST * reach**2)))
    return _Slack(tolerance, slope, curvature, damping)


@inlined
def _choose_step(
    data: Packed,
    work: StepWorkspace,
    kinks: Kinks,
    kinked: float,
    reach: float,
    slack: _Slack,
    polish: bool,
    leeway: float,
) -> tuple[int, float, float]:
    """Fill `work.step` and `work.target`. Return whether the search has ended, the slope and the damping.

    A damped step can promise little though much remains, so only the least damping ends the search.
    """
    least, last = slack.damping, False
    damping = max(work.damping[0], least)
    while True:
        modelled = minimise_model(data, work, kinks, damping, slack.curvature)
        add_scaled(work.step, work.target, -1.0, work.point)
        slope = make_feasible(kinks, work.target) - kinked + dot(work.gradient, work.step)
        distance = norm(work.step)
        doubt = slack.gain + slack.slope * min(distance, reach)
        blind = distance > _FURTHEST * reach and -slope < _BLIND * damping * distance**2
        if blind or not (modelled and slope <= doubt):
            damping = least = _STIFFEN * damping
            if not damping < _STIFFEST:
                return FAILURE, slope, damping
        elif last:
            copy(work.point, work.target)
            return SOLVED, slope, damping
        elif -slope > doubt + leeway * slack.gain:
            return PENDING, slope, damping
        elif damping > least:
            damping = max(_RELEASE * damping, least)
        elif _hidden_slope(data, work, damping) > _HIDDEN * doubt / reach + slack.slope:
            return PENDING, slope, damping
        elif polish:
            damping, last = slack.curvature + _LAST_DAMPING * slack.gain, True
        else:
            return SOLVED, slope, damping


@inlined
def _hidden_slope(data: Packed, work: StepWorkspace, damping: float) -> float:
    """The slope that a short step leaves unexplained, held back by the damping or by an outlier's wall."""
    _, overshoot = hessian_product(data, work.step, work.image, work.evaluation)
    return overshoot + damping * norm(work.step)


@inlined
def _residual_size(data: Packed, loss: float) -> float:
    """Roughly the length of the rows' residuals, whose rounding the gradient carries."""
    return math.sqrt(data.residual_size**2 + _row_weight(data) * max(loss, 0.0))


@inlined
def _row_weight(data: Packed) -> float:
    return data.total_weight / data.weights.size
