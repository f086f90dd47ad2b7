"""Minimise the loss under the equalities Uβ = z by Newton steps. U has orthonormal rows throughout."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.model.likelihood import Likelihood
from evsolve.model.priors import against_class
from evsolve.model.problems import Kinks, Status, with_gaps
from evsolve.solvers.certificates import dual_bound
from evsolve.solvers.newton.full import Minimum, find_minimum

_SPAN_TOLERANCE = 1e-12
_PENALTY = 1e3  # times the loss's own curvature: each round then gains three digits
_NEAR = 30.0  # in logits: beyond it the penalty starts softer
_SLOW, _STIFFEN = 0.01, 30.0  # a round that leaves this share of the gap stiffens the penalty's root so much
_GAP, _RELATIVE_GAP = 1e-10, 1e-14  # between a feasible point's loss and the least, when the rounds end
_MAX_ROUNDS = 20


class Point(NamedTuple):
    """The least loss lies between `bound` and `loss`, whatever the solver's status."""

    coef: Floats  # feasible
    loss: float  # at `coef`
    bound: float
    slope: Floats  # the multipliers: the gradient of the least loss in z
    converged: float  # the least loss by Newton's own stopping rule; NaN if that was not met


class Equalities(ABC):
    def __init__(self, likelihood: Likelihood, functionals: Floats) -> None:
        self.likelihood, self.functionals = likelihood, functionals
        self._tolerance = max(1e-13 * min(likelihood.weights.mean(), 1.0), likelihood.packed.loss_error / 2)

    @abstractmethod
    def minimise(self, values: Floats, start: Floats) -> Point: ...

    def feasible(self, values: Floats, coef: Floats) -> tuple[Floats, float]:
        """The nearest point that meets the equalities, and its loss."""
        gaps = self.likelihood.gaps
        moves: np.ndarray = self.functionals
        if (empty := self.likelihood.floors == 0).any():  # no barrier keeps these gaps open
            coef, moves = coef.copy(), moves.copy()
            coef[gaps], moves[:, gaps] = (
                np.maximum(coef[gaps], 0.0),
                moves[:, gaps] * ~(empty & (coef[gaps] <= 0)),
            )
            moves = (
                np.linalg.pinv(moves).T if np.linalg.matrix_rank(moves) == len(moves) else self.functionals
            )
        coef = coef + (values - self.functionals @ coef) @ moves
        return coef, self.likelihood.loss_and_gradient(coef)[0]


class Substitution(Equalities):
    """As in (25) and (31): in rotated features, with another baseline, the equalities fix coefficients."""

    def __init__(
        self, likelihood: Likelihood, functionals: Floats, baseline: int, rotation: Floats, held: Ints
    ) -> None:
        super().__init__(likelihood, functionals)
        n_classes = likelihood.n_outcomes
        (columns, gaps) = np.split(functionals.copy(), [likelihood.gaps.start], 1)
        if gaps.size:
            gaps[:] = np.linalg.solve(columns @ rotation[:, held], gaps)
        features, self._inverse = with_gaps(rotation, rotation.T, gaps)
        order = np.array([baseline, *range(baseline), *range(baseline + 1, n_classes)])
        placement = np.eye(n_classes)[:, order[1:]]
        self._classes = against_class(n_classes, 0) @ placement
        self._contrasts = against_class(n_classes, baseline)
        self._features, self._held = features, held
        self._local = likelihood.substituted(order, self._classes, features)
        local = self._classes.T @ functionals.reshape(len(functionals), n_classes - 1, -1) @ features
        self._to_held = np.linalg.inv(local.reshape(len(functionals), -1)[:, held])
        self._kinks = Kinks.of(self._local)

    def minimise(self, values: Floats, start: Floats) -> Point:
        self._kinks.fix(self._held, self._to_held @ values)
        start = (self._contrasts @ self.likelihood.by_class(start) @ self._inverse.T).ravel()
        minimum = find_minimum(self._local, self._kinks, start, self._tolerance)
        bound, multipliers = dual_bound(self._local, self._kinks, minimum.coef)
        coef = self._classes @ minimum.coef.reshape(len(self._classes), -1) @ self._features.T
        return Point(
            coef.ravel(), minimum.loss, bound, -multipliers[self._held] @ self._to_held, _converged(minimum)
        )


class Multipliers(Equalities):
    """The augmented Lagrangian, for what no rotation makes single coefficients, as under an l1 penalty.

    Its quadratic term has the form of a Gaussian prior, so the solver and the dual bound take it as it is.
    """

    def __init__(self, likelihood: Likelihood, functionals: Floats) -> None:
        super().__init__(likelihood, functionals)
        self._root = np.sqrt(_PENALTY) * steepness(likelihood, functionals)
        self._kinks = Kinks.of(likelihood)

    def minimise(self, values: Floats, start: Floats) -> Point:
        # Far out the profile is nearly flat, and the rounding of a stiff penalty would drown its slope.
        root = self._root / max(1.0, np.linalg.norm(values) / _NEAR)
        slope, last_gap = np.zeros(len(values)), np.inf
        for _ in range(_MAX_ROUNDS):
            pull = slope / root
            augmented = self.likelihood.with_penalty(root * self.functionals, root * values + pull)
            minimum = find_minimum(augmented, self._kinks, start, self._tolerance)
            start, constant = minimum.coef, float(pull @ pull) / 2
            slope = slope + root**2 * (values - self.functionals @ start)
            coef, loss = self.feasible(values, start)
            gap = loss - (minimum.loss - constant)
            if gap <= _GAP + _RELATIVE_GAP * loss:
                break
            if gap > _SLOW * last_gap:  # up to what the wall of a far row can need
                root = min(_STIFFEN * root, self._root * self.likelihood.packed.longest)
            last_gap = gap
        bound = dual_bound(augmented, self._kinks, start)[0] - constant
        return Point(coef, loss, bound, slope, _converged(minimum) - constant)


def _converged(minimum: Minimum) -> float:
    return minimum.loss if minimum.status == Status.SOLVED else np.nan


def steepness(likelihood: Likelihood, functionals: Floats) -> float:
    """Roughly the reciprocal of the shortest move in z that can cost one unit of loss."""
    priors = np.square(likelihood.root @ functionals.T).sum()
    kinks = np.square(functionals * likelihood.l1_weights).sum()
    return float(np.sqrt(likelihood.weights.sum() / 4 + priors + kinks))


def equalities(likelihood: Likelihood, functionals: Floats, baseline: int) -> Equalities:
    """Substitute where the functionals are the same combinations of features for each class they involve."""
    if likelihood.smooth:
        count, rank = len(functionals), likelihood.rank
        blocks = functionals.reshape(count, -1, rank)
        by_class = np.concatenate([-blocks.sum(axis=1, keepdims=True), blocks], axis=1)
        baseline *= likelihood.n_outcomes > 2  # with two outcomes, another would only change every sign
        others = np.delete(by_class, baseline, axis=1)[..., : rank - likelihood.family.n_gaps]
        involved = np.flatnonzero(np.abs(others).max(axis=(0, 2)) > _SPAN_TOLERANCE)
        _, sizes, directions = np.linalg.svd(others[:, involved].reshape(-1, others.shape[2]))
        span = int((sizes > _SPAN_TOLERANCE).sum())
        if span * len(involved) == count:
            held = (rank * involved[:, None] + np.arange(span)).ravel()
            return Substitution(likelihood, functionals, baseline, directions.T, held)
    return Multipliers(likelihood, functionals)
