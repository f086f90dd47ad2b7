"""The root finder: where each of many increasing functions of a positive number reaches 1.

It takes Newton steps where the caller knows the slope and secant steps elsewhere, and keeps each crossing
in a bracket. It is quickest on functions that are nearly linear and start from 0 at 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.errors import SolverError

RESOLUTION = 1e-9  # the default relative width of a bracket that ends a search
_TOLERANCE = 1e-5  # of a value; the step that follows gains as many digits again
# The factor by which one step may move a point outwards. Newton's steps from a flat start overshoot more.
_SECANT_GROWTH = 16.0
_NEWTON_GROWTH = 8.0
# While a bracket's ends differ by more than the first factor, bisection divides the upper by the second.
_WIDE_BRACKET = 16.0
_SHRINKAGE = 4.0
_MAX_CORRECTION = 0.1  # for curvature, as a share of Newton's step
_MAX_ROUNDS = 200


class Evaluation(NamedTuple):
    """What the caller knows about some functions, each at one point."""

    value: Floats
    slope: Floats | None = None  # an entry that is not positive, or is NaN, counts as unknown
    stop: Bools | None = None  # where the caller needs no better point than this one


def find_crossings(
    evaluate: Callable[[Ints, Floats], Evaluation],
    start: Floats,
    limit: Floats | float = np.inf,
    resolution: float = RESOLUTION,
) -> Floats:
    """Return the point at which each function reaches 1, or its limit if it is still below 1 there.

    Parameters
    ----------
    evaluate : callable
        Takes the positions of the unfinished functions and a point for each. It is called once a round.
    start : array of shape (functions,)
        The first points, which are positive.
    limit : float or array of shape (functions,)
        No function is evaluated beyond it.
    resolution : float
        A function that jumps over 1 is followed until its bracket has this relative width.
    """
    crossings = np.empty(len(start))
    if not len(start):
        return crossings
    searches = _Searches.starting_at(start, limit)
    for _ in range(_MAX_ROUNDS):
        point = searches.point
        evaluation = evaluate(searches.function, point)
        searches.update_bracket(evaluation.value)

        converged = np.abs(evaluation.value - 1) <= _TOLERANCE
        proposal = searches.interpolate(evaluation)
        accepted = searches.accepts(proposal, converged)
        done = converged | searches.exhausted(resolution)
        if evaluation.stop is not None:
            done |= evaluation.stop

        n_done = np.count_nonzero(done)
        if n_done:
            # Only a converged search takes a last step that is not evaluated.
            last_step = np.minimum(proposal, searches.limit)
            crossings[searches.function] = np.where(converged & accepted, last_step, point)
        if n_done == len(done):
            return crossings
        searches.step(proposal, accepted, evaluation)
        if n_done:
            searches = searches.select(~done)
    raise SolverError("The end of an interval was not found; try soft targets or an l2 penalty.")


@dataclass
class _Searches:
    """The unfinished searches. Every array has an entry for each."""

    function: Ints  # its position among the caller's functions
    point: Floats
    limit: Floats
    below: Floats  # the bracket's lower end, where the value is under 1
    above: Floats  # its upper end, which is infinite until a value reaches 1
    previous_point: Floats
    previous_value: Floats
    step_before_last: Floats

    @classmethod
    def starting_at(cls, start: Floats, limit: Floats | float) -> "_Searches":
        zeros = np.zeros(len(start))
        infinite = zeros + np.inf
        return cls(
            function=np.arange(len(start)),
            point=np.minimum(start, limit),
            limit=zeros + limit,
            below=zeros,
            above=infinite,
            previous_point=zeros,
            previous_value=zeros,
            step_before_last=infinite,
        )

    def update_bracket(self, value: Floats) -> None:
        """Make the current point the lower or the upper end of the bracket."""
        is_below = value < 1
        self.below = np.where(is_below, self.point, self.below)
        self.above = np.where(is_below, self.above, self.point)

    def interpolate(self, evaluation: Evaluation) -> Floats:
        """Return where each function seems to reach 1, from its last two points. It may not be finite."""
        value, slope, _ = evaluation
        shortfall = 1 - value
        rise = value - self.previous_value
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            secant_step = shortfall * (self.point - self.previous_point) / rise
            if slope is None:
                return self.point + secant_step
            newton_step = shortfall / slope
            # Inverse quadratic interpolation: the secant tells the curvature, unless that seems large.
            correction = (newton_step - secant_step) * shortfall / rise
            is_small = np.abs(correction / newton_step) < _MAX_CORRECTION
            newton_step = np.where(is_small, newton_step + correction, newton_step)
        return self.point + np.where(slope > 0, newton_step, secant_step)

    def accepts(self, proposal: Floats, converged: Bools) -> Bools:
        """Return which proposals lie in their brackets and make progress.

        Newton and secant steps can cycle. As in Brent's method, a step inside a finite bracket must
        therefore be under half of the step before last.
        """
        in_bracket = (proposal >= self.below) & (proposal <= self.above)
        shrinking = np.abs(proposal - self.point) < self.step_before_last / 2
        return in_bracket & (shrinking | converged | np.isinf(self.above))

    def exhausted(self, resolution: float) -> Bools:
        """Return which searches have reached their limit, or have no bracket left to divide."""
        at_limit = self.below >= self.limit
        narrow = self.above - self.below <= resolution * self.below
        return at_limit | narrow

    def step(self, proposal: Floats, accepted: Bools, evaluation: Evaluation) -> None:
        """Move to the accepted proposals, and bisect elsewhere. No point goes too far out."""
        if np.count_nonzero(accepted) < len(accepted):
            wide = self.above > _WIDE_BRACKET * self.below
            bisection = np.where(wide, self.above / _SHRINKAGE, (self.below + self.above) / 2)
            proposal = np.where(accepted, proposal, bisection)
        growth = _SECANT_GROWTH if evaluation.slope is None else _NEWTON_GROWTH
        furthest = np.minimum(growth * self.point, self.limit)

        self.step_before_last = np.abs(self.point - self.previous_point)
        self.previous_point = self.point
        self.previous_value = evaluation.value
        self.point = np.minimum(proposal, furthest)

    def select(self, kept: Bools) -> "_Searches":
        return _Searches(**{name: array[kept] for name, array in vars(self).items()})
