"""A slow last resort for (37) across gaps between classes so narrow that rounding hides them.

A gap of width m takes coefficients of about 30 / m, which magnify the rounding of the rows as much. Here the
rows are formed again from the user's numbers in twice the precision, and Newton steps come from a root of the
Hessian, which keeps twice its digits. A ridge that shrinks in stages keeps each stage's minimum finite.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from evsolve._util.arrays import Bools, Floats
from evsolve.model.collinearity import whole
from evsolve.model.compensated import Doubled, two_sum
from evsolve.model.fitted import Fit
from evsolve.model.problems import SOLVED, Solutions
from evsolve.model.training import TrainingSet

_NAME = "newton (twice the precision)"
_MOST_ENTRIES = 2**22  # of the Hessian's root
_WIDEST = 1e-5  # an answer whose bounds are further apart is not used

# The stages
_RIDGES = 10.0 ** -np.r_[3:24:3, 23:31]  # closer together where rounding may begin to count
_STAGE_ITERATIONS = 100
_STAGE_GAIN = 1e-11  # a Newton step that promises less ends a stage
_STORED_ERROR = 1e-15  # of a number that is not whole, relative to itself

# The steps
_ROOT_ERROR = 1e-15  # of a column of the Hessian's root, relative to its length
_SUFFICIENT_DECREASE = 0.01
_LOSS_ERROR = 1e-13  # relative; a step to a near bound may gain less
_HALVINGS = 0.5 ** np.arange(40)
_JUST_PAST = 1 + 1e-9

# The dual point. Each correction is shorter than the last, and so leaves less rounding of its own.
_CORRECTION_DAMPINGS = 10.0 ** np.arange(0, 20, 2)  # times the ridge
_RADIUS = 3.0  # times a solution's length: how far from it a point of twice that length can be


class Possibility(NamedTuple):
    """The answer to one problem, and bounds on it."""

    value: float
    lower: float
    upper: float


class _Stage(NamedTuple):
    """The minimum under one ridge."""

    charged_loss: float
    coef: Floats
    ridge: float


class Infimum(NamedTuple):
    """Bounds on a least loss. The upper one is attained."""

    lower: float
    upper: float


class PreciseNewton:
    """Solves single problems of a separated fit, at rows in the user's units."""

    def __init__(self, fit: Fit, training: TrainingSet) -> None:
        self.fit = fit
        self._training = training

    @classmethod
    def of(cls, fit: Fit) -> "PreciseNewton | None":
        """Return the solver for a fit, or None if the fit's family or size rules it out."""
        if fit.separation is None or fit.separation.training is None:
            return None
        likelihood = fit.likelihood
        if likelihood.n_rows * likelihood.n_classes**2 * likelihood.rank > _MOST_ENTRIES:
            return None
        return cls(fit, fit.separation.training)

    @cached_property
    def _least_loss(self) -> Infimum:
        no_bounds = np.full(self.fit.likelihood.n_classes, np.inf)
        return _Problem(self.fit, self._training, self._training.features[0], 0, no_bounds).solve()

    def complete(self, features: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        """Solve again the problems that have no answer, or one that rounding may have moved by `accuracy`."""
        doubtful = out.unanswered
        for (row, k), length in out.longest.items():
            error = self.fit.likelihood.packed.design_error * length * out.possibility[row, :, k]
            doubtful[row, :, k] |= (out.status[row, :, k] == SOLVED) & (error > accuracy)

        for row, draw, k in np.argwhere(doubtful).tolist():
            found = self.solve(features[row], k, log_u[row, draw])
            if found.upper - found.lower <= max(accuracy, _WIDEST):
                out.possibility[row, draw, k] = found.value
                out.status[row, draw, k] = SOLVED
                out.answered_by[_NAME] += 1

    def solve(self, row: Floats, k: int, log_u: Floats) -> Possibility:
        """Return the possibility of class k for one draw."""
        least = self._least_loss
        constrained = _Problem(self.fit, self._training, row, k, log_u - log_u[k]).solve()
        return Possibility(
            value=_possibility(constrained.upper - least.upper),
            lower=_possibility(constrained.upper - least.lower),
            upper=_possibility(constrained.lower - least.upper),
        )


def _possibility(excess: float) -> float:
    return math.exp(-max(excess, 0.0))


class _Problem:
    """The least loss with the logits at one row, less that of class k, bounded from above.

    Each class has a block of coefficients, with the origin at the row. Class k's intercept is held at zero,
    and so are the slopes of the heaviest class.
    """

    def __init__(self, fit: Fit, training: TrainingSet, row: Floats, k: int, bounds: Floats) -> None:
        self._features = np.vstack([training.features, row])
        self._slopes = fit.coordinates.slopes
        self._mean_weight = float(training.weights.mean())
        centred = Doubled(*two_sum(training.features, -row))
        high, low = centred.times_columns(self._slopes, fit.coordinates.scale)
        design = Doubled(np.insert(high, 0, 1.0, axis=1), np.insert(low, 0, 0.0, axis=1))
        self._loss = fit.family.precise_loss(design, training.codes, training.weights)

        shape = (training.n_classes, fit.coordinates.rank)
        moving = np.ones(shape, bool)
        moving[k, 0] = False
        moving[training.totals.argmax(), 1:] = False
        self._moving = moving.ravel()
        upper_bounds = np.full(shape, np.inf)
        upper_bounds[:, 0] = bounds
        self._bounds = upper_bounds.ravel()

    def solve(self) -> Infimum:
        """Return the bounds at the stage whose loss is least, once the rounding of the data is charged.

        So a gap that only the last digit of some decimals opens is treated as closed.
        """
        stages = []
        coef = np.minimum(self._bounds, 0.0)
        for ridge in self._mean_weight * _RIDGES:
            coef = self._minimise(coef, ridge)
            charged_loss = self._loss.move_to(coef) + self._rounding_charge(coef)
            stages.append(_Stage(charged_loss, coef, ridge))
        best = min(stages, key=lambda stage: stage.charged_loss)
        loss = self._loss.move_to(best.coef)
        return Infimum(loss - self._duality_gap(best.coef, best.ridge), loss)

    def _minimise(self, coef: Floats, ridge: float) -> Floats:
        """Return the minimiser under a ridge, from a feasible start."""
        value = self._loss.move_to(coef) + ridge * coef @ coef / 2
        for _ in range(_STAGE_ITERATIONS):
            gradient = self._loss.gradient() + ridge * coef
            step = self._feasible_step(coef, gradient, ridge)
            promised = -gradient @ step
            if promised < _STAGE_GAIN * self._mean_weight:
                break

            for step_size in self._step_sizes(coef, step):
                trial = np.minimum(coef + step_size * step, self._bounds)
                trial_value = self._loss.move_to(trial) + ridge * trial @ trial / 2
                required_gain = _SUFFICIENT_DECREASE * step_size * promised - _LOSS_ERROR * value
                if trial_value <= value - required_gain:
                    break
            else:
                break
            coef = trial
            value = trial_value
        return coef

    def _feasible_step(self, coef: Floats, gradient: Floats, ridge: float) -> Floats:
        """Return a Newton step that takes no coefficient on its bound further out."""
        free = self._free(coef, gradient)
        while True:
            step = self._step(gradient, free, ridge)
            outward = (coef == self._bounds) & (step > 0)
            if not outward.any():
                return step
            free &= ~outward

    def _free(self, coef: Floats, gradient: Floats) -> Bools:
        """Return which coefficients a step may move: not those that press against their bounds."""
        presses = (coef == self._bounds) & (gradient < 0)
        return self._moving & ~presses

    def _step(self, gradient: Floats, free: Bools, damping: float) -> Floats:
        """Return the damped Newton step in the free coefficients, from the loss's current point."""
        root = self._loss.hessian_root()[:, free]
        diagonal = np.maximum(_ROOT_ERROR * np.linalg.norm(root, axis=0), math.sqrt(damping))
        factor = np.linalg.qr(np.vstack([root, np.diag(diagonal)]), mode="r")
        step = np.zeros_like(gradient)
        step[free] = -cho_solve((factor, False), gradient[free], check_finite=False)
        return step

    def _step_sizes(self, coef: Floats, step: Floats) -> Floats:
        """Return the step sizes to try. The first goes no further than just past the nearest bound."""
        rising = (step > 0) & (coef < self._bounds)
        to_bounds = (self._bounds[rising] - coef[rising]) / step[rising]
        return _HALVINGS * min(_JUST_PAST * to_bounds.min(initial=np.inf), 1.0)

    def _rounding_charge(self, coef: Floats) -> float:
        """Return how far the last digits of the user's numbers can move the loss. Equal ones move as one."""
        by_feature = self._loss.by_design(coef)[:, 1:] @ self._slopes.T
        by_feature = np.vstack([by_feature, -by_feature.sum(axis=0)])  # the row moves the origin
        inexact = ~whole(self._features)
        charge = 0.0
        for values, derivatives in zip(self._features.T[inexact], by_feature.T[inexact], strict=True):
            distinct, which = np.unique(values, return_inverse=True)
            charge += np.abs(distinct * np.bincount(which, derivatives)).sum()
        return _STORED_ERROR * charge

    def _duality_gap(self, coef: Floats, ridge: float) -> float:
        """Return how far below its value at `coef` the loss can fall, within twice that point's length.

        Newton steps turn the tangent at `coef` until no slope is left but what the ridge balanced.
        """
        slope = self._loss.gradient()
        conjugate = self._loss.conjugate()
        for damping in ridge * _CORRECTION_DAMPINGS:
            step = self._step(slope + ridge * coef, self._free(coef, slope), damping)
            slope = slope + conjugate.move(step)
        imbalance = np.linalg.norm(slope[self._free(coef, slope)])
        radius = _RADIUS * (1 + np.linalg.norm(coef))
        return float(conjugate.divergence + imbalance * radius)
