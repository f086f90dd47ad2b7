"""The extremes of one smooth function of all the coefficients over a region, and the excess of its zero.

`descent` moves on the region's boundary, which suits the few logits of one row. A mean over many rows can
curve more than the boundary does, have its extreme inside, or be level far out on separated data. So each
*path* here takes proximal steps, from a start anywhere:

1. Replace the function by a convex quadratic model, damped so that its minimum lies within the *reach*.
2. Minimise the loss plus a multiple of that model. The multiple, or *pull*, is raised until the excess
   meets the level or, for the test of zero, until the model is zero.
3. Keep the step if the function fell about as the model said, and adjust the reach.

The result of a path is a local extreme, so callers give several starts. All paths advance together.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, unit_rows
from evsolve._util.roots import Evaluation, find_crossings
from evsolve.errors import SolverError
from evsolve.inference.profiles.level import radius_of, share_of_radius
from evsolve.inference.profiles.region import Derivatives, Region

# What a path seeks.
LEAST = 0
GREATEST = 1
ZERO = 2

_MAX_ROUNDS = 300
_ACCURACY = 1e-8  # of an extreme, relative to its distance from the function's value at the fit
_NEGLIGIBLE_GAIN = 1e-11
_HOPELESS = 1e-4  # a path is dropped if its step gains less than this share of its lag behind the best one
_LEAST_SLOPE = 1e-100  # below it the function is level

# How nearly a step must meet its condition, as a share.
_ROUGH = 0.1
_PRECISE = 3e-4  # the multiplier then corrects the result, which leaves about the square of this
_TIGHTENING = 0.9  # of the rough tolerance in each round, so that paths cannot cycle
_TOLERANCE_PER_MOVE = 0.3  # for each radius that the last step moved
_EXCESS_ERROR = 1e-8
_NO_EXCESS = 1e-10
_ZERO_SCALE = 4.0  # at most: the unit in which the function's distance from zero is measured

_PULLS = (1e-12, 1e10)
_PULL_RESOLUTION = 1e-6
_MOST_PULL_CHANGE = 2.0  # a factor, in the guess for the next step
_NEARLY_MINIMAL = 0.8  # the share of the model's whole fall with which a step may end inside the region
_STEEPEST_CURVE = 1e6  # of the model, relative to its slope

# The reach, in logits.
_REGULAR_REACH = 100.0
_IRREGULAR_REACH = 3.0
_MOST_REACH = 1e8  # for each unit of the coefficients' length
_FURTHEST_TARGET = 100.0  # the same, down the gradient
_LEAST_REACH = 1e-9
_REACH_FACTOR = 4.0
_GOOD_ERROR = 0.25  # of the model, as a share of the gain that it promised
_ACCEPTABLE_ERROR = 0.9


class SmoothFunction(Protocol):
    """A function of the coefficients, which need not be convex."""

    @property
    def bound(self) -> float:
        """An absolute value beyond which no extreme need be sought."""

    def derivatives(self, coef: Floats) -> Derivatives:
        """Return the function and its derivatives at each row of coefficients."""


@dataclass
class _Paths:
    """The paths under way, with an entry in every array. Each minimises `sign` times the function."""

    number: Ints
    is_active: Bools
    goal: Ints
    sign: Floats
    coef: Floats
    excess: Floats  # infinite at a start, which may lie outside the region
    value: Floats  # signed, as are the derivatives
    gradient: Floats
    hessian: Floats
    is_gliding: Bools  # whether the last step was kept, and went as far as the path's condition
    achieved: Floats  # as `Search.best` counts it
    reach: Floats
    pull: Floats  # the multiplier of the model, times the length of its gradient
    tolerance: Floats
    small_gains: Ints  # how many steps in a row have gained next to nothing

    @property
    def length(self) -> Floats:
        """The size of each path's coefficients, at least 1."""
        return 1 + np.linalg.norm(self.coef, axis=1)

    def select(self, kept: Bools) -> "_Paths":
        if kept.all():
            return self
        return _Paths(**{name: array[kept] for name, array in vars(self).items()})


class _Steps(NamedTuple):
    """A proposed step for each path."""

    coef: Floats
    excess: Floats
    solved: Bools
    model: Floats  # the value that the model predicts
    share: Floats  # 1 where the step meets its path's condition
    inside: Bools  # whether the step stopped short of that, near the model's own minimum
    pull: Floats


class Search:
    """Follows paths, and keeps the best that any of them has found.

    Attributes
    ----------
    best : array of shape (3,)
        For each goal, the least found so far: of the function, of its negative, and of the excess at zero.
    best_coef : array of shape (3, size)
        Where each was found.
    """

    def __init__(self, region: Region, function: SmoothFunction, at_fit: float) -> None:
        self.region = region
        self.function = function
        self.at_fit = at_fit
        self.best = np.array([at_fit, -at_fit, np.inf if at_fit else 0.0])
        self.best_coef = region.coef.repeat(3, axis=0)
        self._signs = np.array([1.0, -1.0, np.sign(at_fit)])
        self._zero_scale = min(abs(at_fit), _ZERO_SCALE) or 1.0
        self._precise = max(_PRECISE, _EXCESS_ERROR / region.level)

    def follow(self, goals: Ints, starts: Floats) -> Floats:
        """Follow a path towards each goal from its row of `starts`, and return about what each achieved."""
        paths = self._paths_from(goals, starts)
        achieved = paths.achieved.copy()
        has_failed = np.zeros(len(goals), bool)
        for round_number in range(_MAX_ROUNDS):
            paths = paths.select(self._can_improve(paths))
            if not len(paths.goal):
                break
            finished = self._advance(paths, roughest=_ROUGH * _TIGHTENING**round_number)
            achieved[paths.number] = paths.achieved
            has_failed[paths.number] = finished & np.isinf(paths.achieved)
            paths.is_active = ~finished

        # A path may run out of rounds while it creeps on, but not while it leads and still moves far.
        is_leading = paths.achieved <= self.best[paths.goal] + _ACCURACY
        is_unfinished = paths.is_active & is_leading & (paths.tolerance > self._precise)
        if is_unfinished.any() or np.setdiff1d(goals, goals[~has_failed]).size:
            raise SolverError("An effect's interval was not found; try soft targets or an l2 penalty.")
        return achieved

    def admit(self, coef: Floats, value: Floats, excess: Floats) -> None:
        """Enter some points in `best`, each for every goal that it serves."""
        in_region = excess <= self.region.level
        past_zero = self._signs[ZERO] * value <= 0
        candidates = np.where([in_region, in_region, past_zero], [value, -value, excess], np.inf)
        leader = candidates.argmin(axis=1)
        least = candidates.min(axis=1)
        improved = least < self.best
        self.best[improved] = least[improved]
        self.best_coef[improved] = coef[leader[improved]]

    def _paths_from(self, goals: Ints, starts: Floats) -> _Paths:
        region = self.region
        count = len(goals)
        sign = self._signs[goals]
        value, gradient, hessian = self.function.derivatives(starts).times(sign)
        direction = unit_rows(gradient)
        if region.covariance is None:
            reach = np.maximum(np.linalg.norm(starts, axis=1) / 2, _IRREGULAR_REACH)
            pull = np.full(count, min(region.level, 1.0))
        else:
            reach = np.full(count, _REGULAR_REACH)
            pull = self._normal_pull(goals, direction, gradient)
        return _Paths(
            number=np.arange(count),
            is_active=np.ones(count, bool),
            goal=goals,
            sign=sign,
            coef=starts.copy(),
            excess=np.full(count, np.inf),
            value=value,
            gradient=gradient,
            hessian=hessian,
            is_gliding=np.full(count, region.covariance is not None),
            achieved=np.full(count, np.inf),
            reach=reach,
            pull=np.clip(pull, *_PULLS),
            tolerance=np.full(count, _ROUGH),
            small_gains=np.zeros(count, int),
        )

    def _normal_pull(self, goals: Ints, direction: Floats, gradient: Floats) -> Floats:
        """Return the pull that would meet each goal if the loss were quadratic and the function linear."""
        assert self.region.covariance is not None
        variance = ((direction @ self.region.covariance[0]) * direction).sum(axis=1) + _LEAST_SLOPE
        to_level = radius_of(self.region.level) * np.sqrt(variance)
        to_zero = abs(self.at_fit) / (np.linalg.norm(gradient, axis=1) + _LEAST_SLOPE)
        return np.where(goals == ZERO, to_zero, to_level) / variance

    def _can_improve(self, paths: _Paths) -> Bools:
        """Return which paths have a slope to follow, and a goal that is not yet as low as it can be."""
        bound = self.function.bound
        floors = np.array([-bound, -bound, _NO_EXCESS])
        is_open = self.best > floors
        has_slope = np.abs(paths.gradient).max(axis=1) > _LEAST_SLOPE
        return paths.is_active & is_open[paths.goal] & has_slope

    def _advance(self, paths: _Paths, roughest: float) -> Bools:
        """Try one step on every path, and return which of them have finished."""
        slope = np.linalg.norm(paths.gradient, axis=1)
        steps = self._propose(paths, slope)
        reached = self.function.derivatives(steps.coef).times(paths.sign)
        multiplier = steps.pull / slope  # the excess that buys one unit of the function
        is_precise = steps.solved & (np.abs(steps.share - 1) <= self._precise)
        achieved = self._record(paths, steps, reached.value, multiplier, is_precise)

        # A step minimises the model plus the excess over the multiplier, so it is judged by that sum.
        is_first = np.isinf(paths.excess)
        saving = np.where(steps.inside & ~is_first, 0.0, paths.excess - steps.excess)
        gain = np.maximum(paths.value - steps.model + saving / multiplier, 0.0)
        error = reached.value - steps.model
        accepted = steps.solved & (error <= _ACCEPTABLE_ERROR * gain)
        self._adjust_reach(paths, accepted, is_good=~is_first & (error <= _GOOD_ERROR * gain))

        paths.coef[accepted] = steps.coef[accepted]
        paths.excess[accepted] = steps.excess[accepted]
        paths.value[accepted] = reached.value[accepted]
        paths.gradient[accepted] = reached.gradient[accepted]
        paths.hessian[accepted] = reached.hessian[accepted]
        paths.achieved[accepted] = achieved[accepted]
        paths.is_gliding = accepted & ~steps.inside
        overshoot = np.clip(steps.share, 1 / _MOST_PULL_CHANGE, _MOST_PULL_CHANGE)
        paths.pull = np.where(is_precise, steps.pull, steps.pull / overshoot)

        move = np.sqrt(gain * multiplier / self.region.level)
        tolerance = np.minimum(_TOLERANCE_PER_MOVE * move, roughest)
        paths.tolerance = np.maximum(tolerance, self._precise)

        gain_in_goal = np.where(paths.goal == ZERO, gain * multiplier, gain)
        return self._finished(paths, gain_in_goal, is_precise | steps.inside)

    def _propose(self, paths: _Paths, slope: Floats) -> _Steps:
        """Return the steps that minimise each path's model, as far as its condition allows."""
        root, target, whole_fall = _convex_models(paths, slope)
        shift = (root @ paths.coef[:, :, None])[:, :, 0] + target
        count = len(slope)
        steps = _Steps(
            coef=paths.coef.copy(),
            excess=np.empty(count),
            solved=np.empty(count, bool),
            model=np.empty(count),
            share=np.empty(count),
            inside=np.empty(count, bool),
            pull=np.empty(count),
        )

        def share_at(some: Ints, pull: Floats) -> Evaluation:
            weight = np.sqrt(pull)[:, None]
            fits = self.region.pull(weight[:, None] * root[some], weight * shift[some], steps.coef[some])
            moved = (root[some] @ (fits.coef - paths.coef[some])[:, :, None])[:, :, 0]
            fall = (moved * (target[some] - moved / 2)).sum(axis=1)
            model = paths.value[some] - slope[some] * fall

            to_level = share_of_radius(fits.excess, self.region.level)
            share = np.where(paths.goal[some] == ZERO, 1 - model / self._zero_scale, to_level)
            near_enough = np.abs(share - 1) <= paths.tolerance[some]
            inside = (share < 1 - self._precise) & (fall >= _NEARLY_MINIMAL * whole_fall[some])
            for kept, found in zip(steps, (*fits, model, share, inside, pull), strict=True):
                kept[some] = found
            return Evaluation(share, stop=near_enough | inside | ~fits.solved | (pull < _PULLS[0]))

        find_crossings(share_at, paths.pull, _PULLS[1], _PULL_RESOLUTION)
        return steps

    def _record(
        self, paths: _Paths, steps: _Steps, value: Floats, multiplier: Floats, is_precise: Bools
    ) -> Floats:
        """Enter the points just reached in `best`, and return what each achieves for its own goal.

        The multiplier is the slope of the profile, so it carries a point that all but meets its condition
        the rest of the way.
        """
        level = self.region.level
        seeks_zero = paths.goal == ZERO
        near_level = is_precise & ~seeks_zero
        near_zero = steps.solved & seeks_zero & (np.abs(value) <= self._precise * self._zero_scale)

        corrected_value = np.where(near_level, value + (steps.excess - level) / multiplier, value)
        corrected_value[near_zero] = 0.0
        corrected_excess = np.where(near_zero, steps.excess + multiplier * value, steps.excess)
        corrected_excess[near_level] = level
        corrected_excess[~steps.solved] = np.inf
        self.admit(steps.coef, paths.sign * corrected_value, np.maximum(corrected_excess, 0.0))
        return np.where(seeks_zero, corrected_excess, corrected_value)

    def _adjust_reach(self, paths: _Paths, accepted: Bools, is_good: Bools) -> None:
        """Lengthen the reach where the model was good, and shorten it where the step was refused."""
        longer = np.minimum(_REACH_FACTOR * paths.reach, _MOST_REACH * paths.length)
        shorter = paths.reach / _REACH_FACTOR**2
        paths.reach = np.where(accepted, np.where(is_good, longer, paths.reach), shorter)

    def _finished(self, paths: _Paths, gain: Floats, meets_condition: Bools) -> Bools:
        """Return which paths have converged, or gain too little ever to catch up with the best."""
        distance = np.where(paths.goal == ZERO, paths.excess, np.abs(paths.value - paths.sign * self.at_fit))
        wanted = _NEGLIGIBLE_GAIN + _ACCURACY * np.minimum(distance, _ZERO_SCALE)
        converged = meets_condition & (gain <= wanted)
        lag = paths.achieved - np.minimum(self.best[paths.goal], np.finfo(float).max)
        hopeless = meets_condition & (gain < _HOPELESS * lag)
        paths.small_gains = np.where(converged | hopeless, paths.small_gains + 1, 0)

        # Where the loss is level in some direction, a small gain may only mean that the reach is still short.
        patience = 1 if self.region.covariance is not None else 3
        return (paths.small_gains >= patience) | (paths.reach < _LEAST_REACH)


def _convex_models(paths: _Paths, slope: Floats) -> tuple[Floats, Floats, Floats]:
    """Return `root` and `target` of each path's model, and how far that can fall, over the slope.

    After a step d the model has changed by slope * (|root @ d - target|² - |target|²) / 2. It leaves out the
    function's negative curvature.
    """
    # A gliding path moves across the gradient. Curvature that couples those moves with the
    # gradient's direction then plays no part, but its positive half would slow them.
    direction = paths.gradient / slope[:, None]
    along = (paths.hessian @ direction[:, :, None])[:, :, 0]
    across = along - (along * direction).sum(axis=1, keepdims=True) * direction
    across[~paths.is_gliding] = 0.0
    coupling = across[:, :, None] * direction[:, None, :]
    curvatures, axes = np.linalg.eigh(paths.hessian - coupling - coupling.transpose(0, 2, 1))

    relative = np.clip(curvatures / slope[:, None], 0.0, _STEEPEST_CURVE)
    damped = relative + 1 / paths.reach[:, None]
    curved_terms = np.sqrt(damped)[:, :, None] * axes.transpose(0, 2, 1)

    # One more term holds the slope. Its target is not too far, or its rounding would hide the loss.
    distance = np.minimum(_REACH_FACTOR * paths.reach, _FURTHEST_TARGET * paths.length)
    sloping_term = direction / np.sqrt(distance)[:, None]
    root = np.concatenate([curved_terms, sloping_term[:, None]], axis=1)
    target = np.zeros(root.shape[:2])
    target[:, -1] = -np.sqrt(distance)

    along_axes = (direction[:, None] @ axes)[:, 0]
    curvature = 1 / (along_axes**2 / damped).sum(axis=1) + 1 / distance
    return root, target, 1 / (2 * curvature)
