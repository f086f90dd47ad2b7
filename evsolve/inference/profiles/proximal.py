"""The extremes of one smooth function of all the coefficients over a region, and the excess of its zero.

`descent` moves on the region's boundary, which suits the few logits of one row. A mean over many rows can
curve more than the boundary does, have its extreme inside, or be level far out on separated data. So each
*path* here takes proximal steps, from a start anywhere:

1. Replace the function by a convex quadratic model, damped so that its minimum lies within the *reach*.
2. Minimise the loss plus a multiple of that model. The multiple, or *pull*, is raised until the excess
   meets the level or, for the test of zero, until the model is zero.
3. Keep the step if the function fell about as the model said, and adjust the reach.

The result of a path is a local extreme, so callers give several starts. All paths advance together.
`pulls` takes the first two steps, and `paths` the third.
"""

from functools import cached_property
from typing import Protocol

import numpy as np

from evsolve._util.arrays import Floats, Ints, unit_rows
from evsolve.errors import SolverError
from evsolve.inference.profiles.level import radius_of
from evsolve.inference.profiles.paths import (
    ACCURACY,
    LEAST_SLOPE,
    ROUGH,
    STATE,
    STEP,
    ZERO,
    ZERO_SCALE,
    Aim,
    Best,
    Paths,
    admit_point,
    drop_idle_paths,
    floor_of,
    judge_steps,
)
from evsolve.inference.profiles.pulls import PULLS, Puller
from evsolve.inference.profiles.region import Derivatives, Region

_MAX_ROUNDS = 300

# How nearly a step must meet its condition, as a share.
_PRECISE = 5e-5  # the result is then corrected, which leaves about the square of this
_TIGHTENING = 0.9  # of the rough tolerance in each round, so that paths cannot cycle
_EXCESS_ERROR = 1e-8

# The first reach, in logits.
_REGULAR_REACH = 100.0
_IRREGULAR_REACH = 3.0
# Where the loss is level in some direction, a small gain may only mean that the reach is still short.
_IRREGULAR_PATIENCE = 3


class SmoothFunction(Protocol):
    """A function of the coefficients, which need not be convex."""

    @property
    def bound(self) -> float:
        """An absolute value beyond which no extreme need be sought."""

    def derivatives(self, coef: Floats) -> Derivatives:
        """Return the function and its derivatives at each row of coefficients."""


class Search:
    """Follows paths, and keeps the best that any of them has found.

    With `may_join`, a path ends where it meets a better one. With `is_hasty`, it ends once it seems
    unlikely to catch up.

    Attributes
    ----------
    best : array of shape (3,)
        For each goal, the least found so far: of the function, of its negative, and of the excess at zero.
    best_coef : array of shape (3, size)
        Where each was found.
    """

    def __init__(
        self, region: Region, function: SmoothFunction, at_fit: float, may_join: bool, is_hasty: bool
    ) -> None:
        self.region = region
        self.function = function
        self.at_fit = at_fit
        self.best = np.array([at_fit, -at_fit, np.inf if at_fit else 0.0])
        self.best_coef = region.coef.repeat(3, axis=0)
        self._best = Best(self.best, self.best_coef)
        self._signs = np.array([1.0, -1.0, np.sign(at_fit)])
        self._aim = Aim(
            level=float(region.level),
            at_fit=float(at_fit),
            bound=function.bound,
            zero_scale=min(abs(at_fit), ZERO_SCALE) or 1.0,
            precise=max(_PRECISE, _EXCESS_ERROR / region.level),
            patience=_IRREGULAR_PATIENCE if region.covariance is None else 1,
            may_join=may_join,
            is_hasty=is_hasty,
        )

    def follow(self, goals: Ints, starts: Floats) -> Floats:
        """Follow a path towards each goal from its row of `starts`, and return about what each achieved."""
        paths = self._paths_from(goals, starts)
        state = paths.state
        for round_number in range(_MAX_ROUNDS):
            drop_idle_paths(self._aim, self._best, paths)
            (active,) = state["is_active"].nonzero()
            if not len(active):
                break
            self._puller.propose(self._aim, paths, active)
            reached = self.function.derivatives(paths.trial[active])
            judge_steps(self._aim, self._best, paths, active, reached, ROUGH * _TIGHTENING**round_number)

        # A path may run out of rounds while it creeps on, but not while it leads and still moves far.
        is_leading = state["achieved"] <= self.best[goals] + ACCURACY
        is_unfinished = state["is_active"] & is_leading & (state["tolerance"] > self._aim.precise)
        if is_unfinished.any() or set(goals.tolist()) != set(goals[~state["has_failed"]].tolist()):
            raise SolverError("An effect's interval was not found; try soft targets or an l2 penalty.")
        return state["achieved"][_last_leaders(state["leader"])]

    def is_at_floor(self, goal: int) -> bool:
        """Return whether a goal's best result is as low as it can be."""
        return bool(self.best[goal] <= floor_of.py_func(self._aim, goal))

    def admit(self, coef: Floats, value: Floats, excess: Floats) -> None:
        """Enter some points in `best`, each for every goal that it serves."""
        for point in zip(coef, value, excess, strict=True):
            admit_point(self._aim, self._best, *point)

    @cached_property
    def _puller(self) -> Puller:
        return Puller(self.region)

    def _paths_from(self, goals: Ints, starts: Floats) -> Paths:
        region = self.region
        sign = self._signs[goals]
        value, gradient, hessian = self.function.derivatives(starts).times(sign)
        state = np.zeros(len(goals), STATE)
        state["goal"] = goals
        state["sign"] = sign
        state["value"] = value
        state["slope"] = np.linalg.norm(gradient, axis=1)
        state["tolerance"] = ROUGH
        state["leader"] = np.arange(len(goals))
        state["is_active"] = True
        for unknown in "excess", "achieved", "outlook", "gain":
            state[unknown] = np.inf

        if region.covariance is None:
            state["reach"] = np.maximum(np.linalg.norm(starts, axis=1) / 2, _IRREGULAR_REACH)
            state["pull"] = np.clip(region.level, PULLS[0], 1.0)
        else:
            state["reach"] = _REGULAR_REACH
            state["pull"] = np.clip(self._normal_pull(goals, unit_rows(gradient), gradient), *PULLS)
            state["is_gliding"] = True
        return Paths(state, starts.copy(), gradient, hessian, np.zeros(len(goals), STEP), starts.copy())

    def _normal_pull(self, goals: Ints, direction: Floats, gradient: Floats) -> Floats:
        """Return the pull that would meet each goal if the loss were quadratic and the function linear."""
        assert self.region.covariance is not None
        variance = ((direction @ self.region.covariance[0]) * direction).sum(axis=1) + LEAST_SLOPE
        to_level = radius_of(self.region.level) * np.sqrt(variance)
        to_zero = abs(self.at_fit) / (np.linalg.norm(gradient, axis=1) + LEAST_SLOPE)
        return np.where(goals == ZERO, to_zero, to_level) / variance


def _last_leaders(leader: Ints) -> Ints:
    """Return the path in which each one ends, given the path that it joined first."""
    while (leader != leader[leader]).any():
        leader = leader[leader]
    return leader
