"""The least value of smooth functions over a region. For the greatest, negate the function.

A function need not be convex, so it can have several local minima, and each gets descents from several
directions. A descent goes as far as the level allows in its direction, turns to where the function falls
fastest there, and repeats. All the descents of a batch advance together.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, unit_rows
from evsolve.errors import SolverError
from evsolve.inference.profiles.level import Excess, find_level, radius_of, share_of_radius
from evsolve.inference.profiles.region import Region

_ACCURACY = 1e-8  # of a function's value, by default
_MAX_ROUNDS = 400

# How near the level a descent must come, relative to the radius.
_ROUGH = 0.1  # before its first turn
_ON_THE_LEVEL = 1e-3  # before it ends; Newton's step then completes the estimate
_TOLERANCE_PER_CHANGE = 0.1  # in between, for each unit by which the last turn changed the estimate

# Distances, in the units of the points.
_FIRST_DISTANCE = 4.0  # at most
_IRREGULAR_FIRST_DISTANCE = 1.0  # without a normal approximation
_LEAST_DISTANCE = 1e-9
_NEAR_THE_ORIGIN = 1.0

_NEARLY_NORMAL = 0.5  # a standard error of the point, under which that approximation can aim the descents
_NORMAL_TURNS = 3  # taken on that approximation, which costs no fits
_PLAIN_TURNS = 4  # improvements in a row before momentum sets in
_MOMENTUM_RANGE = 1.0  # the most that the function may differ at the point that momentum looks ahead to
_SAME_DIRECTION = 0.05  # relative, in standard errors
_SAME_IRREGULAR_DIRECTION = 0.001  # the same, without a normal approximation


class Objective(ABC):
    """Smooth functions to minimise, each of the point of one view of a region.

    The steps suit points and values on a scale like that of logits. Only `evaluate` is required.
    """

    floor = -np.inf  # a value so low that nothing lower need be sought
    least_origin = -np.inf  # along a direction, points below it are all alike to the functions
    suits_normal = True  # whether a small standard error makes the normal approximation a good guide

    @abstractmethod
    def evaluate(self, functions: Ints, point: Floats) -> tuple[Floats, Floats]:
        """Return the value and the gradient of some of the functions, each at its own point."""

    def at_floor(self, functions: Ints, point: Floats) -> Bools:
        """Return which of the functions can fall no further from their points."""
        return self.evaluate(functions, point)[0] <= self.floor

    def agree(self, estimate: Floats, previous: Floats) -> Bools:
        """Return where two successive estimates of a minimum are equal within the accuracy wanted."""
        return np.abs(estimate - previous) <= _ACCURACY


def least_values(region: Region, objective: Objective, views: Ints, directions: Floats) -> Floats:
    """Return the least value that each function takes in the region.

    Parameters
    ----------
    region : Region
        The coefficients to search.
    objective : Objective
        The functions.
    views : array of shape (functions,)
        The view whose point each function takes.
    directions : array of shape (functions, starts, dimension)
        The unit vectors along which each function's descents set out.
    """
    search = _Search(region, objective, views, directions)
    for _ in range(_MAX_ROUNDS):
        if not len(search.descents.function):
            return search.least
        search.advance()
    raise SolverError("The end of a probability interval was not found; try soft targets or an l2 penalty.")


@dataclass
class _Descents:
    """The descents under way. Every array has an entry for each, and those of one function are adjacent."""

    function: Ints
    view: Ints
    direction: Floats
    distance: Floats  # from the origin to the level along the direction: a guess, to start from
    tolerance: Floats  # how near the level the next move must come
    # The latest fit, as in `Held`.
    coef: Floats
    point: Floats
    excess: Floats
    slack: Floats
    estimate: Floats  # of the minimum, from the latest move
    improvements: Floats  # how many moves in a row have lowered it

    def select(self, kept: Bools) -> "_Descents":
        return _Descents(**{name: array[kept] for name, array in vars(self).items()})


class _Search:
    """The descents of a batch of functions, and the least value that each function has reached."""

    def __init__(self, region: Region, objective: Objective, views: Ints, directions: Floats) -> None:
        self.region = region
        self.objective = objective
        self.n_starts = directions.shape[1]
        self.least = objective.evaluate(np.arange(len(views)), region.centre[views])[0]

        can_fall = np.flatnonzero(self.least > objective.floor)
        function = can_fall.repeat(self.n_starts)
        view = views[function]
        count = len(function)
        self.descents = _Descents(
            function=function,
            view=view,
            direction=directions[can_fall].reshape(count, directions.shape[2]),
            distance=np.full(count, _IRREGULAR_FIRST_DISTANCE),
            tolerance=np.full(count, _ROUGH),
            coef=region.coef[view],
            point=region.centre[view],
            excess=np.zeros(count),
            slack=np.zeros(count),
            estimate=np.full(count, np.inf),
            improvements=np.zeros(count),
        )
        if region.covariance is not None:
            self._aim_by_normal_approximation(region.covariance[view])
            self.descents = self.descents.select(~self._duplicates())

    def advance(self) -> None:
        """Move every descent to the level, record and drop those that have finished, and turn the others."""
        descents = self.descents
        previous_point = descents.point.copy()
        remaining = self._move_to_level()
        value, gradient = self.objective.evaluate(descents.function, descents.point)
        estimate = value + (gradient * descents.direction).sum(axis=1) * remaining

        finished = self._record_finished(value, estimate)

        descents.improvements = np.where(estimate < descents.estimate, descents.improvements + 1, 0.0)
        gradient = self._gradient_with_momentum(value, gradient, previous_point)
        self._turn(gradient, remaining)
        self._tighten_tolerance(estimate)
        descents.estimate = estimate

        answered = self.least[descents.function] <= self.objective.floor
        self.descents = descents.select(~(finished | answered | self._duplicates()))

    def _aim_by_normal_approximation(self, covariance: Floats) -> None:
        """Take the first turns on the normal ellipsoid where it is a good guide, and guess the distances."""
        region = self.region
        descents = self.descents
        radius = radius_of(region.level)
        nearly_normal = np.einsum("pii->pi", covariance).max(axis=1) < _NEARLY_NORMAL**2
        if self.objective.suits_normal and nearly_normal.any():
            for _ in range(_NORMAL_TURNS):
                response = (covariance @ descents.direction[:, :, None])[:, :, 0]
                standard_error = np.sqrt(region.variance(descents.view, descents.direction))
                on_ellipsoid = descents.point + radius * response / standard_error[:, None]
                _, gradient = self.objective.evaluate(descents.function, on_ellipsoid)
                turning = nearly_normal & gradient.any(axis=1)
                descents.direction[turning] = -unit_rows(gradient)[turning]
        standard_error = np.sqrt(region.variance(descents.view, descents.direction))
        descents.distance = np.minimum(radius * standard_error, _FIRST_DISTANCE)

    def _origin(self) -> Floats:
        """Return the value of direction · point from which each distance is measured.

        It is the fit's, unless separation has taken that far beyond what matters to the function.
        """
        at_fit = (self.descents.direction * self.region.centre[self.descents.view]).sum(axis=1)
        return np.maximum(at_fit, self.objective.least_origin)

    def _move_to_level(self) -> Floats:
        """Move each descent along its direction to near the level, and return the distance that remains."""
        region = self.region
        descents = self.descents
        origin = self._origin()
        origin_was_raised = origin == self.objective.least_origin
        penalty_root = region.penalty_root(descents.view, descents.direction)

        def excess_at(some: Ints, distance: Floats) -> Excess:
            target = origin[some] + distance
            held = region.hold(
                descents.view[some], descents.direction[some], target, penalty_root[some], descents.coef[some]
            )
            descents.coef[some] = held.coef
            descents.point[some] = held.point
            descents.excess[some] = held.excess
            descents.slack[some] = held.slack

            share = share_of_radius(held.excess, region.level)
            near_enough = np.abs(share - 1) <= descents.tolerance[some]
            at_floor = (share <= 1) & self.objective.at_floor(descents.function[some], held.point)
            level_is_behind = (share > 1) & origin_was_raised[some] & (distance < _NEAR_THE_ORIGIN)
            return Excess(held.excess, stop=near_enough | at_floor | level_is_behind)

        distance = find_level(excess_at, region.level, descents.distance)
        return self._newton_step_to_level(distance, slope=penalty_root**2 * descents.slack)

    def _newton_step_to_level(self, distance: Floats, slope: Floats) -> Floats:
        """Return Newton's step on √excess, given the slope of the excess; zero where it is not reliable."""
        level = self.region.level
        excess = self.descents.excess
        rise = 2 * (np.sqrt(level * excess) - excess)
        is_short = slope * distance > np.abs(rise)
        near_level = np.abs(share_of_radius(excess, level) - 1) <= _ROUGH
        return np.divide(rise, slope, out=np.zeros_like(rise), where=is_short & near_level)

    def _record_finished(self, value: Floats, estimate: Floats) -> Bools:
        """Return which descents have converged or reached the floor, and enter their results in `least`."""
        level = self.region.level
        descents = self.descents
        on_level = np.abs(share_of_radius(descents.excess, level) - 1) <= _ON_THE_LEVEL
        moved_precisely = on_level | (descents.tolerance <= _ON_THE_LEVEL)
        converged = moved_precisely & self.objective.agree(estimate, descents.estimate)
        at_floor = self.objective.at_floor(descents.function, descents.point) & (descents.excess <= level)
        finished = converged | at_floor

        result = np.where(on_level, estimate, value)
        np.minimum.at(self.least, descents.function[finished], result[finished])
        return finished

    def _gradient_with_momentum(self, value: Floats, gradient: Floats, previous_point: Floats) -> Floats:
        """Return the gradient to turn by: after a run of improvements, the one at a point further ahead.

        Where the level and the function curve alike, plain turns would converge slowly.
        """
        descents = self.descents
        momentum = np.maximum(descents.improvements - _PLAIN_TURNS, 0.0) / (descents.improvements + 1)
        if not momentum.any():
            return gradient
        ahead = descents.point + momentum[:, None] * (descents.point - previous_point)
        value_ahead, gradient_ahead = self.objective.evaluate(descents.function, ahead)
        usable = np.abs(value_ahead - value) < _MOMENTUM_RANGE
        return np.where(usable[:, None], gradient_ahead, gradient)

    def _turn(self, gradient: Floats, remaining: Floats) -> None:
        """Point each descent down its gradient, and guess the new distance from where it stands."""
        descents = self.descents
        has_gradient = gradient.any(axis=1, keepdims=True)
        descents.direction = np.where(has_gradient, -unit_rows(gradient), descents.direction)
        target = (descents.direction * descents.point).sum(axis=1) + remaining + descents.slack
        descents.distance = np.maximum(target - self._origin(), _LEAST_DISTANCE)

    def _tighten_tolerance(self, estimate: Floats) -> None:
        """Halve each tolerance at least, and tighten it further as the estimate settles."""
        descents = self.descents
        change = np.abs(estimate - descents.estimate)
        tolerance = np.minimum(_TOLERANCE_PER_CHANGE * change, descents.tolerance / 2)
        descents.tolerance = np.maximum(tolerance, _ON_THE_LEVEL / 2)

    def _duplicates(self) -> Bools:
        """Return which descents have come to the direction of an earlier one for the same function."""
        region = self.region
        descents = self.descents
        threshold = _SAME_DIRECTION
        if region.covariance is None:
            threshold = _SAME_IRREGULAR_DIRECTION

        duplicate = np.zeros(len(descents.function), bool)
        for lag in range(1, self.n_starts):
            earlier = np.flatnonzero(descents.function[lag:] == descents.function[:-lag])
            if not len(earlier):
                break
            later = earlier + lag
            view = descents.view[earlier]
            difference = descents.direction[later] - descents.direction[earlier]
            own_variance = region.variance(view, descents.direction[earlier])
            duplicate[later] |= region.variance(view, difference) < threshold**2 * own_variance
        return duplicate
