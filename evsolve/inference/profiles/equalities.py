"""Minimise the loss under the equalities Uβ = z by Newton steps. U has orthonormal rows throughout."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.model.layout import against_class
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Kinks, Status
from evsolve.solvers.certificates import dual_bound
from evsolve.solvers.newton.full import Minimum, find_minimum

_LOSS_TOLERANCE = 1e-13  # of Newton's method, for weights of 1 or more
_SPAN_TOLERANCE = 1e-12

# The augmented Lagrangian.
_PENALTY = 1e3  # times the loss's own curvature: each round then gains three digits
_NEAR = 30.0  # in logits: beyond it the penalty starts softer
_SLOW_PROGRESS = 0.01  # a round that leaves more than this share of the error stiffens the penalty
_STIFFENING = 30.0  # the factor on the penalty's root then
_ERROR = 1e-10  # between a feasible point's loss and the least, when the rounds end
_RELATIVE_ERROR = 1e-14
_MAX_ROUNDS = 20


class Point(NamedTuple):
    """A solution. The least loss lies between `bound` and `loss`, whatever the solver's status."""

    coef: Floats  # feasible
    loss: float  # at `coef`
    bound: float
    slope: Floats  # the multipliers: the gradient of the least loss in z
    converged: float  # the least loss by Newton's own stopping rule; NaN if that was not met


class Equalities(ABC):
    """The problem of minimising a likelihood's loss with some functionals held, at any values."""

    def __init__(self, likelihood: Likelihood, functionals: Floats) -> None:
        self.likelihood = likelihood
        self.functionals = functionals
        wanted = _LOSS_TOLERANCE * min(likelihood.weights.mean(), 1.0)
        self._tolerance = max(wanted, likelihood.packed.loss_error / 2)

    @abstractmethod
    def minimise(self, values: Floats, start: Floats) -> Point:
        """Return the best point at which the functionals have these values. `start` need not be feasible."""

    def feasible(self, values: Floats, coef: Floats) -> tuple[Floats, float]:
        """Return the nearest point to `coef` that meets the equalities, and its loss."""
        likelihood = self.likelihood
        coef, moves = likelihood.layout.moves_in_domain(coef, self.functionals, likelihood.lower_bounds)
        coef = coef + (values - self.functionals @ coef) @ moves
        loss, _ = likelihood.loss_and_gradient(coef)
        return coef, loss


class Substitution(Equalities):
    """Holds the functionals by a change of coordinates that makes them single coefficients.

    As in (25) and (31), the *local* coordinates have another baseline class and rotated features. `held` are
    the positions of the local coefficients that the equalities fix.
    """

    def __init__(
        self, likelihood: Likelihood, functionals: Floats, baseline: int, rotation: Floats, held: Ints
    ) -> None:
        super().__init__(likelihood, functionals)
        n_classes = likelihood.n_outcomes
        count = len(functionals)
        self._held = held

        # As matrices with a row for each class, coef = classes @ local @ features.T.
        others = [k for k in range(n_classes) if k != baseline]
        self._classes = against_class(n_classes, 0) @ np.eye(n_classes)[:, others]
        self._contrasts = against_class(n_classes, baseline)
        self._features, self._inverse = likelihood.layout.change_holding(functionals, rotation, held)
        self._local = likelihood.substituted(np.array([baseline, *others]), self._classes, self._features)
        self._kinks = Kinks.of(self._local)

        local_functionals = self._classes.T @ functionals.reshape(count, n_classes - 1, -1) @ self._features
        self._to_held = np.linalg.inv(local_functionals.reshape(count, -1)[:, held])

    def minimise(self, values: Floats, start: Floats) -> Point:
        self._kinks.fix(self._held, self._to_held @ values)
        local_start = self._contrasts @ self.likelihood.by_class(start) @ self._inverse.T
        minimum = find_minimum(self._local, self._kinks, local_start.ravel(), self._tolerance)
        bound, multipliers = dual_bound(self._local, self._kinks, minimum.coef)
        coef = self._classes @ minimum.coef.reshape(len(self._classes), -1) @ self._features.T
        slope = -multipliers[self._held] @ self._to_held
        return Point(coef.ravel(), minimum.loss, bound, slope, _converged_loss(minimum))


class Multipliers(Equalities):
    """Holds the functionals by an augmented Lagrangian, where no rotation serves, as under an l1 penalty.

    Its quadratic term has the form of a Gaussian prior, so the solver and the dual bound take it as it is.
    """

    def __init__(self, likelihood: Likelihood, functionals: Floats) -> None:
        super().__init__(likelihood, functionals)
        self._root = np.sqrt(_PENALTY) * steepness(likelihood, functionals)
        self._kinks = Kinks.of(likelihood)

    def minimise(self, values: Floats, start: Floats) -> Point:
        # Far out the profile is nearly flat, and the rounding of a stiff penalty would drown its slope.
        root = self._root / max(1.0, np.linalg.norm(values) / _NEAR)
        multipliers = np.zeros(len(values))
        previous_error = np.inf
        for _ in range(_MAX_ROUNDS):
            # Completing the square moves the multipliers into the penalty, and adds a constant.
            shift = multipliers / root
            constant = float(shift @ shift) / 2
            augmented = self.likelihood.with_penalty(root * self.functionals, root * values + shift)
            minimum = find_minimum(augmented, self._kinks, start, self._tolerance)
            start = minimum.coef
            multipliers = multipliers + root**2 * (values - self.functionals @ minimum.coef)

            coef, loss = self.feasible(values, minimum.coef)
            error = loss - (minimum.loss - constant)
            if error <= _ERROR + _RELATIVE_ERROR * loss:
                break
            if error > _SLOW_PROGRESS * previous_error:
                # A row far from the others makes the loss steeper, at most by the row's length.
                root = min(_STIFFENING * root, self._root * self.likelihood.packed.longest)
            previous_error = error
        bound, _ = dual_bound(augmented, self._kinks, minimum.coef)
        return Point(coef, loss, bound - constant, multipliers, _converged_loss(minimum) - constant)


def _converged_loss(minimum: Minimum) -> float:
    return minimum.loss if minimum.status == Status.SOLVED else np.nan


def steepness(likelihood: Likelihood, functionals: Floats) -> float:
    """Return roughly the reciprocal of the shortest move in z that can cost one unit of loss."""
    from_rows = likelihood.weights.sum() / 4
    from_prior = np.square(likelihood.root @ functionals.T).sum()
    from_l1 = np.square(functionals * likelihood.l1_weights).sum()
    return float(np.sqrt(from_rows + from_prior + from_l1))


def equalities(likelihood: Likelihood, functionals: Floats, baseline: int) -> Equalities:
    """Return the problem that holds the functionals, by substitution where that is possible.

    It is possible if the loss is smooth and the functionals are the same combinations of features for each
    class that they involve.
    """
    if not likelihood.smooth:
        return Multipliers(likelihood, functionals)
    if likelihood.n_outcomes == 2:  # another baseline would only change every sign
        baseline = 0

    count = len(functionals)
    blocks = functionals.reshape(count, -1, likelihood.rank)
    by_class = np.concatenate([-blocks.sum(axis=1, keepdims=True), blocks], axis=1)
    others = likelihood.layout.column_part(np.delete(by_class, baseline, axis=1))
    involved = np.flatnonzero(np.abs(others).max(axis=(0, 2)) > _SPAN_TOLERANCE)
    _, singular_values, directions = np.linalg.svd(others[:, involved].reshape(-1, others.shape[2]))
    span = np.count_nonzero(singular_values > _SPAN_TOLERANCE)
    if span * len(involved) != count:
        return Multipliers(likelihood, functionals)
    held = (likelihood.rank * involved[:, None] + np.arange(span)).ravel()
    return Substitution(likelihood, functionals, baseline, directions.T, held)
