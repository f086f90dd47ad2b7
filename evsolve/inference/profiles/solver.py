"""Who solves a profile's problems. Every answer is checked before it is used."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve._util.roots import Evaluation, find_crossings
from evsolve._util.wording import message, option
from evsolve.errors import SolverError
from evsolve.inference.profiles.convexity import Convexity
from evsolve.inference.profiles.equalities import Equalities, Point
from evsolve.inference.separation import Limits
from evsolve.model.fitted import Fit
from evsolve.solvers.registry import SolverChoice

ACCURACY = 1e-6  # in the possibility
_RELATIVE_ACCURACY = 1e-3  # in its logarithm, which keeps tiny possibilities meaningful
_ROUNDING = 1e-13  # of the loss
# In logits. Beyond it their rounding would pass ACCURACY, while what `far_rise` leaves out falls below it.
_FAR = 1e7
_FAR_FROM_FIT = 1e5  # the same, in lengths of the fitted coefficients
_JUST_BEYOND = 1.01  # a factor on that distance
_MAX_FAR_STEP = np.log(1e6)  # in the logarithm of the distance
_PENALTY_ROUNDING = 1e-2  # the most that its worst case may be, in the root of a quadratic penalty
_LENT_CURVATURE = 0.1  # as a share of the mean curvature
_LEAST_CONDITIONING = 1e-11
_FEWEST_FOR_QUASI_NEWTON = 50  # coefficients; with fewer, Hessians cost less than the extra steps


class Rise(NamedTuple):
    """The excess far from the fit, where only the penalty rises."""

    excess: float
    power: float  # of the distance, with which the excess grows there: from 1 under l1 to 2 under l2


class ProfileSolver:
    """What the profiles of one fitted model share: the choice of solver and the compiled programs."""

    def __init__(self, fit: Fit, choice: SolverChoice, limits: Limits | None) -> None:
        self.fit = fit
        self.choice = choice
        self.limits = limits

    def solve(self, problem: Equalities, values: Floats, start: Floats) -> Point:
        """Return the first attempt at the problem whose loss is confirmed.

        A dual bound near the loss confirms it. With huge coefficients or weights, rounding loosens that
        bound; two Newton runs that converge to one value from different starts then replace it.
        """
        bound = self.fit.loss
        earlier_losses: list[float] = []
        for point in self._attempts(problem, values, start):
            bound = max(bound, point.bound)
            if self._close(bound, point.loss) or self._repeats(point, earlier_losses):
                return point
            earlier_losses.append(point.converged)

        remedy: str = option("solver", "auto")
        if self.choice.name == "auto":
            remedy = "soft targets or an l2 penalty"
        raise SolverError(
            message(
                "The solver {} could not maximise the likelihood with coefficients or probabilities held "
                "fixed; try {}.",
                repr(self.choice.name),
                remedy,
            )
        )

    @cached_property
    def takes_quasi_newton_steps(self) -> bool:
        """Whether batches of problems first try steps that need no Hessian. A failed batch turns it off."""
        has_own_solver = self.choice.mode == "exact" and self.choice.backends.batched is not None
        is_large = self.fit.likelihood.size >= _FEWEST_FOR_QUASI_NEWTON
        return has_own_solver and is_large and self.metric is not None

    @cached_property
    def metric(self) -> Floats | None:
        """The covariance of a regular fit, or what stands in for it on separated data. Otherwise None.

        Separation leaves some directions without curvature, so they are lent a share of the usual one.
        """
        fit = self.fit
        if fit.regular:
            return fit.covariance
        if fit.separation is None or not fit.likelihood.smooth:
            return None
        free = fit.separation.free
        lent = _LENT_CURVATURE * fit.information.diagonal().mean()
        values, vectors = np.linalg.eigh(fit.information + lent * free @ free.T)
        if free.shape[1] == len(free) or values[0] <= _LEAST_CONDITIONING * values[-1]:
            return None
        return np.asarray(vectors / values @ vectors.T)

    @cached_property
    def convexity(self) -> Convexity | None:
        """What confirms quasi-Newton steps sooner under an l2 penalty, or None."""
        return Convexity.of(self.fit)

    def settled(self, bound: Floats, loss: Floats) -> Bools:
        """Return where a lower bound confirms a loss to `ACCURACY`, however small the possibility."""
        excess = np.maximum(bound - self.fit.loss, 0.0)
        return loss - bound <= ACCURACY * (1 + excess) + _ROUNDING * loss

    @cached_property
    def far(self) -> float:
        """The distance from which `far_rise` answers. A light row gives way sooner, which pushes it out."""
        likelihood = self.fit.likelihood
        if likelihood.smooth and not likelihood.root.any():
            return np.inf
        lightest = min(float(likelihood.weights.min()), 1.0)
        return max(_FAR / lightest, _FAR_FROM_FIT * float(np.linalg.norm(self.fit.coef)))

    def far_rise(self, functionals: Floats, offset: Floats) -> Rise | None:
        """Return the excess at a huge `offset` from the fit, or None if it is near or the data resist it.

        A penalty that is tiny on scaled columns lets separated classes' coefficients go so far that their
        loss is lost to rounding. That loss no longer changes, so the rise is the penalty of the move alone.
        """
        if self.far == np.inf or np.linalg.norm(offset) <= self.far:
            return None
        move = self._cheapest_move(functionals, offset)
        if move is None:
            return None
        likelihood = self.fit.likelihood
        residuals = likelihood.root @ move
        rounding = np.finfo(float).eps * np.linalg.norm(np.abs(likelihood.root) @ np.abs(move))
        if rounding > _PENALTY_ROUNDING * (1 + np.linalg.norm(residuals)):
            raise SolverError(
                message(
                    "The columns' units differ so much that rounding hides the penalty on the largest; "
                    "rescale them, or use {}.",
                    option("standardize", True),
                )
            )
        linear = float(likelihood.l1_weights @ np.abs(move))
        quadratic = float(np.square(residuals).sum()) / 2
        excess = linear + quadratic
        if excess > 0:
            return Rise(excess, power=1 + quadratic / excess)
        return None

    def far_distance_to_level(self, functionals: Floats, sign: float, level: float) -> float | None:
        """Return the distance at which a single function's `far_rise` is the level, or None if there is none.

        That rise is a power of the distance, which can be of any size, so the search is on logarithms.
        """
        if self.far == np.inf:
            return None
        first = _JUST_BEYOND * self.far
        # The program is best conditioned where the move costs about 1.
        own_penalty = float(np.abs(functionals[0]) @ self.fit.likelihood.l1_weights)
        if own_penalty:
            first = max(first, 1 / own_penalty)
        ends_far = True

        def evaluate(_: Ints, log_distance: Floats) -> Evaluation:
            """Return 1 less the step that the logarithm still needs, which has a slope of 1."""
            nonlocal ends_far
            rise = self.far_rise(functionals, sign * np.exp(log_distance))
            if rise is None:
                ends_far = False
                return Evaluation(np.zeros(1), stop=np.array([True]))
            step = min(np.log(level / rise.excess) / rise.power, _MAX_FAR_STEP)
            return Evaluation(np.array([1 - step]), slope=np.ones(1))

        log_distance = find_crossings(evaluate, np.log([first]))
        if not ends_far:
            return None
        return float(np.exp(log_distance[0]))

    def _cheapest_move(self, functionals: Floats, offset: Floats) -> Floats | None:
        if not offset.any():
            return None
        from evsolve.programs.far_profile import cheapest_move  # cvxpy is slow to import

        return cheapest_move(self.fit.likelihood, functionals, offset)

    def _close(self, one: float, other: float) -> bool:
        """Return whether two losses give the same possibility."""
        difference = abs(one - other) - _ROUNDING * one
        excess = max(min(one, other) - self.fit.loss, 0.0)
        same_logarithm = difference <= _RELATIVE_ACCURACY * (1 + excess)
        return same_logarithm and difference * np.exp(-excess) <= ACCURACY

    def _repeats(self, point: Point, earlier_losses: list[float]) -> bool:
        """Return whether this Newton run and an earlier one both converged to the point's loss."""
        for earlier in earlier_losses:
            runs_agree = self._close(earlier, point.converged)
            if runs_agree and self._close(min(earlier, point.converged), point.loss):
                return True
        return False

    def _attempts(self, problem: Equalities, values: Floats, start: Floats) -> Iterator[Point]:
        """Yield solutions of the problem, the cheapest first. A named outside solver gives its own alone."""
        backends = self.choice.backends
        if backends.profile and not backends.batched:
            yield from self._proposals(problem, values)
            return
        yield problem.minimise(values, start)
        yield problem.minimise(values, problem.likelihood.origin)
        if np.isfinite(self.far):  # on the way out there, Newton steps need a start near the solution
            offset = values - problem.functionals @ self.fit.coef
            move = self._cheapest_move(problem.functionals, offset)
            if move is not None:
                yield problem.minimise(values, self.fit.coef + move)
        for proposal in self._proposals(problem, values):
            yield problem.minimise(values, proposal.coef)
            yield proposal

    @cached_property
    def _outside(self) -> Any:
        """The outside solver of profiles, or None. A solver that knows no profiles is treated as `auto`."""
        choice = self.choice
        if not choice.backends.profile and choice.name != "newton":
            choice = choice.of("auto", "exact", choice.conic)
        if not choice.backends.profile:
            return None
        return choice.backends.profile(self.fit)

    def _proposals(self, problem: Equalities, values: Floats) -> Iterator[Point]:
        """Yield the outside solver's points, each with its own loss. Newton steps supply only the bound."""
        if self._outside is None:
            return
        for proposed in self._outside.points(problem.functionals, values):
            coef, loss = problem.feasible(values, proposed)
            yield problem.minimise(values, coef)._replace(coef=coef, loss=loss)
