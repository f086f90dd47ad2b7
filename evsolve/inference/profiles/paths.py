"""The state of the paths of `proximal.Search`, and what becomes of each after a step has been tried."""

import math
from typing import Any, NamedTuple

import numpy as np

from evsolve._simd.jit import inlined, kernel, routine
from evsolve._util.arrays import Floats, Ints
from evsolve.inference.profiles.region import Derivatives

# What a path seeks.
LEAST = 0
GREATEST = 1
ZERO = 2

ACCURACY = 1e-8  # of an extreme, relative to its distance from the function's value at the fit
LEAST_SLOPE = 1e-100  # below it the function is level
ZERO_SCALE = 4.0  # at most: the unit in which the function's distance from zero is measured
ROUGH = 0.1  # how nearly a first step must meet its condition, as a share
REACH_FACTOR = 4.0

_NEGLIGIBLE_GAIN = 1e-11
_HOPELESS = 1e-4  # a path is dropped if its step gains less than this share of its lag behind the best one
_UNPROMISING = 0.01  # the same in a hasty search, where the step need not meet its condition either
_NO_EXCESS = 1e-10
_MOST_CORRECTION = 0.01  # of an excess, since a huge price would take it to zero
_TOLERANCE_PER_MOVE = 0.3  # for each radius that the last step moved
_MOST_PULL_CHANGE = 2.0  # a factor, in the guess for the next step

# The reach, in logits.
_MOST_REACH = 1e8  # for each unit of the coefficients' length
_LEAST_REACH = 1e-9
_GOOD_ERROR = 0.25  # of the model, as a share of the gain that it promised
_ACCEPTABLE_ERROR = 0.9

# When a path has joined a better one.
_SETTLING = 0.6  # the most that it gains, as a share of its last gain
_SAME_GRADIENT = 0.03  # relative
_SAME_OUTLOOK = 0.003  # relative to the distance from the fit

# One path's numbers. It minimises `sign` times the function, and its value and derivatives carry that sign.
STATE = np.dtype(
    [
        ("goal", np.int64),
        ("sign", float),
        ("value", float),
        ("slope", float),  # the length of the gradient
        ("excess", float),  # infinite at a start, which may lie outside the region
        ("achieved", float),  # as `Best.least` counts it
        ("outlook", float),  # the same, carried to the path's condition however far off that is
        ("gain", float),  # of the last step, in the same units
        ("reach", float),
        ("pull", float),  # the multiplier of the model, times the length of its gradient
        ("tolerance", float),
        ("small_gains", np.int64),  # how many steps in a row have gained next to nothing
        ("leader", np.int64),  # the path that this one has joined, or its own position
        ("is_active", bool),
        ("is_gliding", bool),  # whether the last step was kept, and went as far as the path's condition
        ("is_slowing", bool),  # whether it was kept, and gained much less than the one before
        ("has_failed", bool),  # whether the path finished without any step
    ],
    align=True,
)
# The step that is proposed for a path.
STEP = np.dtype(
    [
        ("excess", float),
        ("model", float),  # the value that the model predicts
        ("share", float),  # 1 where the step meets its path's condition
        ("pull", float),
        ("force", float),  # the length of the gradient with which the loss resists it
        ("solved", bool),
        ("inside", bool),  # whether the step stopped short of that, near the model's own minimum
    ],
    align=True,
)


class Paths(NamedTuple):
    """Every array has an entry for each path."""

    state: np.ndarray  # of STATE
    coef: Floats
    gradient: Floats
    hessian: Floats
    step: np.ndarray  # of STEP
    trial: Floats  # the coefficients that the step reaches


class Aim(NamedTuple):
    """What all the paths of a search have in common."""

    level: float
    at_fit: float  # the function's value there
    bound: float  # an absolute value beyond which no extreme need be sought
    zero_scale: float
    precise: float  # how nearly a last step must meet its condition, as a share
    patience: int  # the small gains in a row that end a path
    may_join: bool  # whether a path ends where it meets a better one
    is_hasty: bool  # whether one that lags is dropped sooner, which leaves time for more starts


class Best(NamedTuple):
    """The best that any path has found, for each goal."""

    least: Floats  # of the function, of its negative, and of the excess at zero
    coef: Floats  # (3, size): where each was found


@inlined
def length(vector: Floats) -> float:
    """Return the Euclidean length of a vector that is not padded."""
    square = 0.0
    for j in range(len(vector)):
        square += vector[j] * vector[j]
    return math.sqrt(square)


@routine
def _admit(aim: Aim, best: Best, coef: Floats, value: float, excess: float) -> None:
    """Enter a point in `best`, for every goal that it serves."""
    if excess <= aim.level:
        _improve(best, LEAST, value, coef)
        _improve(best, GREATEST, -value, coef)
    if np.sign(aim.at_fit) * value <= 0.0:
        _improve(best, ZERO, excess, coef)


admit_point = kernel(_admit.py_func)


@inlined
def _improve(best: Best, goal: int, result: float, coef: Floats) -> None:
    if result < best.least[goal]:
        best.least[goal] = result
        for j in range(len(coef)):
            best.coef[goal, j] = coef[j]


@kernel
def judge_steps(
    aim: Aim, best: Best, paths: Paths, active: Ints, reached: Derivatives, roughest: float
) -> None:
    """Keep or refuse the step of each active path, given the function where it ends, and end some paths."""
    for position in range(len(active)):
        _judge(aim, best, paths, active[position], reached, position, roughest)
    for number in active:
        path = paths.state[number]
        if _is_finished(aim, best, path, paths.step[number]):
            path.is_active = False
            path.has_failed = path.achieved == np.inf
    if aim.may_join:
        for number in active:
            _join_better_path(aim, paths, number)


@inlined
def _judge(
    aim: Aim, best: Best, paths: Paths, number: int, reached: Derivatives, position: int, roughest: float
) -> None:
    """Record the point that one step reaches, move there if the model was good enough, and plan the next."""
    path = paths.state[number]
    step = paths.step[number]
    value = path.sign * reached.value[position]
    price = step.force / length(reached.gradient[position])
    achieved, outlook = _record(aim, best, path, step, paths.trial[number], value, price)

    # A step minimises the model plus the excess over the multiplier, so it is judged by that sum.
    multiplier = step.pull / path.slope
    is_first = path.excess == np.inf
    saving = path.excess - step.excess
    if step.inside and not is_first:
        saving = 0.0
    gain = max(path.value - step.model + saving / multiplier, 0.0)
    error = value - step.model
    accepted = step.solved and error <= _ACCEPTABLE_ERROR * gain

    if not accepted:
        path.reach /= REACH_FACTOR**2
    elif not is_first and error <= _GOOD_ERROR * gain:
        path.reach = min(REACH_FACTOR * path.reach, _MOST_REACH * (1 + length(paths.coef[number])))
    if accepted:
        _move(paths, number, reached, position)
        path.achieved = achieved
        path.outlook = outlook

    path.pull = step.pull
    if not _is_precise(aim, step):
        path.pull /= min(max(step.share, 1 / _MOST_PULL_CHANGE), _MOST_PULL_CHANGE)
    move = math.sqrt(gain * multiplier / aim.level)
    path.tolerance = max(min(roughest, _TOLERANCE_PER_MOVE * move), aim.precise)

    if path.goal == ZERO:
        gain *= multiplier
    path.is_gliding = accepted and not step.inside
    path.is_slowing = accepted and path.gain < np.inf and gain < _SETTLING * path.gain
    path.gain = gain


@inlined
def _is_precise(aim: Aim, step: Any) -> bool:
    return bool(step.solved and abs(step.share - 1) <= aim.precise)


@inlined
def _record(
    aim: Aim, best: Best, path: Any, step: Any, coef: Floats, value: float, price: float
) -> tuple[float, float]:
    """Enter the point just reached in `best`. Return what it achieves for its own goal, and its outlook.

    The `price` is the excess that buys one unit of the function there. It carries a point that all but meets
    its condition the rest of the way. At an extreme it is the slope of the profile, and elsewhere it promises
    less than a short move could deliver. The model's own multiplier would not: a short reach lowers it.
    """
    if not step.solved:
        return np.inf, np.inf
    excess = step.excess
    if path.goal == ZERO:
        outlook = excess + price * value
        is_near = abs(value) <= aim.precise * aim.zero_scale
        if is_near and outlook >= (1 - _MOST_CORRECTION) * excess - _NO_EXCESS:
            value = 0.0
            excess = outlook
        achieved = excess
    else:
        outlook = value + (excess - aim.level) / price
        if _is_precise(aim, step):
            value = outlook
            excess = aim.level
        achieved = value
    _admit(aim, best, coef, path.sign * value, max(excess, 0.0))
    return achieved, outlook


@inlined
def _move(paths: Paths, number: int, reached: Derivatives, position: int) -> None:
    """Take a path to the end of its step."""
    path = paths.state[number]
    size = paths.coef.shape[1]
    for i in range(size):
        paths.coef[number, i] = paths.trial[number, i]
        paths.gradient[number, i] = path.sign * reached.gradient[position, i]
        for j in range(size):
            paths.hessian[number, i, j] = path.sign * reached.hessian[position, i, j]
    path.value = path.sign * reached.value[position]
    path.slope = length(paths.gradient[number])
    path.excess = paths.step[number].excess


@inlined
def _distance(aim: Aim, path: Any) -> float:
    """Return how far a path has come from the fit, in the units of its goal, but no more than a few."""
    if path.goal == ZERO:
        return float(min(path.excess, ZERO_SCALE))
    return float(min(abs(path.value - path.sign * aim.at_fit), ZERO_SCALE))


@inlined
def _is_finished(aim: Aim, best: Best, path: Any, step: Any) -> bool:
    """Count a path's small gains. Return whether it has converged, or can never catch up with the best."""
    meets_condition = _is_precise(aim, step) or step.inside
    converged = path.gain <= _NEGLIGIBLE_GAIN + ACCURACY * _distance(aim, path)
    least = best.least[path.goal]
    hopeless = least < np.inf and path.gain < _HOPELESS * (path.achieved - least)
    unpromising = aim.is_hasty and path.gain < _UNPROMISING * (path.achieved - least) < np.inf
    if unpromising or (meets_condition and (converged or hopeless)):
        path.small_gains += 1
    else:
        path.small_gains = 0
    return bool(path.small_gains >= aim.patience or path.reach < _LEAST_REACH)


@inlined
def _join_better_path(aim: Aim, paths: Paths, number: int) -> None:
    """End a path that is settling where a better one already is.

    Their coefficients can stay far apart along a separating direction, where that no longer matters. So they
    are compared by the function's value and gradient.
    """
    path = paths.state[number]
    if not (path.is_active and path.is_gliding and path.is_slowing):
        return
    nearness = _SAME_OUTLOOK * _distance(aim, path)
    for other_number in range(len(paths.state)):
        other = paths.state[other_number]
        can_lead = other.goal == path.goal and other.leader == other_number and other.is_gliding
        if other_number == number or not (can_lead and 0.0 <= path.outlook - other.outlook <= nearness):
            continue
        square = 0.0
        for j in range(paths.gradient.shape[1]):
            square += (paths.gradient[number, j] - paths.gradient[other_number, j]) ** 2
        if math.sqrt(square) <= _SAME_GRADIENT * path.slope:
            path.leader = other_number
            path.is_active = False
            return


@inlined
def floor_of(aim: Aim, goal: int) -> float:
    """Return the result below which nothing need be sought for a goal."""
    return _NO_EXCESS if goal == ZERO else -aim.bound


@kernel
def drop_idle_paths(aim: Aim, best: Best, paths: Paths) -> None:
    """End the paths that have no slope to follow, or whose goal is already as low as it can be."""
    for number in range(len(paths.state)):
        path = paths.state[number]
        if not (best.least[path.goal] > floor_of(aim, path.goal) and path.slope > LEAST_SLOPE):
            path.is_active = False
