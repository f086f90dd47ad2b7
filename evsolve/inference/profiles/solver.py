"""Who solves a profile's problems. Every answer is checked before it is used."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.wording import option
from evsolve.errors import SolverError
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
_PENALTY_ROUNDING = 1e-2  # the most that its worst case may be, in the root of a quadratic penalty


class Rise(NamedTuple):
    excess: float
    power: float  # of the distance, with which the excess grows there: from 1 under l1 to 2 under l2


class ProfileSolver:
    """What the profiles of one fitted model share: the choice of solver and the compiled programs."""

    def __init__(self, fit: Fit, choice: SolverChoice, limits: Limits | None) -> None:
        self.fit, self.choice, self.limits = fit, choice, limits

    def solve(self, problem: Equalities, values: Floats, start: Floats) -> Point:
        """Accept a point whose loss is near a dual bound. With huge coefficients or weights, rounding
        loosens that bound; two Newton runs that converge to one value from different starts then replace it.
        """
        bound = self.fit.loss
        earlier: list[float] = []
        for point in self._attempts(problem, values, start):
            bound = max(bound, point.bound)
            agreed = [min(each, point.converged) for each in earlier if self._close(each, point.converged)]
            if any(self._close(least, point.loss) for least in (bound, *agreed)):
                return point
            earlier.append(point.converged)
        remedy = "soft targets or an l2 penalty" if self.choice.name == "auto" else option("solver", "auto")
        raise SolverError(
            f"The solver {self.choice.name!r} could not maximise the likelihood with coefficients or "
            f"probabilities held fixed; try {remedy}."
        )

    def far_rise(self, functionals: Floats, offset: Floats) -> Rise | None:
        """The answer at a huge `offset` from the fit, or None if it is near or the data resist the move.

        A penalty that is tiny on scaled columns lets separated classes' coefficients go so far that their
        loss is lost to rounding. That loss no longer changes, so the rise is the penalty of the move alone.
        """
        if np.linalg.norm(offset) <= self.far:
            return None
        likelihood = self.fit.likelihood
        move = self._cheapest_move(functionals, offset)
        if move is None:
            return None
        rounding = np.finfo(float).eps * np.linalg.norm(np.abs(likelihood.root) @ np.abs(move))
        if rounding > _PENALTY_ROUNDING * (1 + np.linalg.norm(likelihood.root @ move)):
            raise SolverError(
                "The columns' units differ so much that rounding hides the penalty on the largest; "
                f"rescale them, or use {option('standardize', True)}."
            )
        linear = float(likelihood.l1_weights @ np.abs(move))
        quadratic = float(np.square(likelihood.root @ move).sum()) / 2
        excess = linear + quadratic
        return Rise(excess, 1 + quadratic / excess) if excess > 0 else None

    def _cheapest_move(self, functionals: Floats, offset: Floats) -> Floats | None:
        from evsolve.programs.far_profile import cheapest_move  # cvxpy is slow to import

        return cheapest_move(self.fit.likelihood, functionals, offset) if offset.any() else None

    @cached_property
    def far(self) -> float:
        """The distance from which `far_rise` answers. A light row gives way sooner, which pushes it out."""
        likelihood = self.fit.likelihood
        if likelihood.smooth and not likelihood.root.any():
            return np.inf
        lightest = min(float(likelihood.weights.min()), 1.0)
        return max(_FAR / lightest, _FAR_FROM_FIT * float(np.linalg.norm(self.fit.coef)))

    def _close(self, one: float, other: float) -> bool:
        """Whether two losses give the same possibility."""
        gap, excess = abs(one - other) - _ROUNDING * one, max(min(one, other) - self.fit.loss, 0.0)
        return gap <= _RELATIVE_ACCURACY * (1 + excess) and gap * np.exp(-excess) <= ACCURACY

    def _attempts(self, problem: Equalities, values: Floats, start: Floats) -> Iterator[Point]:
        backends = self.choice.backends
        if backends.profile and not backends.batched:
            yield from self._proposals(problem, values)
            return
        yield problem.minimise(values, start)
        yield problem.minimise(values, problem.likelihood.origin)
        if np.isfinite(self.far):  # on the way out there, Newton steps need a start near the solution
            move = self._cheapest_move(problem.functionals, values - problem.functionals @ self.fit.coef)
            if move is not None:
                yield problem.minimise(values, self.fit.coef + move)
        for proposal in self._proposals(problem, values):
            yield problem.minimise(values, proposal.coef)
            yield proposal

    @cached_property
    def _outside(self) -> Any:
        """A solver that knows no profiles is treated as `auto`."""
        choice = self.choice
        if not choice.backends.profile and choice.name != "newton":
            choice = choice.of("auto", "exact", choice.conic)
        return choice.backends.profile and choice.backends.profile(self.fit)

    def _proposals(self, problem: Equalities, values: Floats) -> Iterator[Point]:
        """The loss is that of the solver's own point; Newton steps from there supply only the bound."""
        for proposed in self._outside.points(problem.functionals, values) if self._outside else ():
            coef, loss = problem.feasible(values, proposed)
            yield problem.minimise(values, coef)._replace(coef=coef, loss=loss)
