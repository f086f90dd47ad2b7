"""The leave-one-out score of `inference.tuning`, computed from the Gram matrix of the training rows.

With K classes a Newton step here costs K n³ for n rows, where one on the span's coordinates costs K³ n³. No
coordinates are needed either, so that a kernel's width can change from one fit to the next.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from evsolve._util.arrays import Floats
from evsolve.errors import SolverError
from evsolve.inference.spanning.covariances import FunctionForEachClass, LatentCovariance, OneFunction
from evsolve.inference.tuning import LEAST_CURVATURE, LeftOut
from evsolve.model.training import TrainingSet

_CURVATURE_FLOOR = 1e-10  # for each unit of a row's weight, so that it can be divided by
_MAX_STEPS = 100
_MAX_HALVINGS = 30


class Point(NamedTuple):
    """A model, as it is seen at the training rows."""

    latent: Floats  # (rows, functions): the values of the penalised functions
    dual: Floats  # the same shape: G⁻¹ times `latent`
    intercepts: Floats  # (K - 1,): one for each free logit

    def halfway_to(self, other: "Point") -> "Point":
        return Point(*((own + others) / 2 for own, others in zip(self, other, strict=True)))


class NewtonStep(NamedTuple):
    """Where a Newton step leads, and the parts of the inverse Hessian at its start."""

    logits: Floats  # at the start
    target: Point
    gain: float  # by which the quadratic approximation of the penalised loss falls
    covariance: LatentCovariance  # given the intercepts
    responses: Floats  # (rows, functions, K - 1): how far the latent values fall as each intercept rises
    intercept_precision: Floats


class GramScorer:
    """Fits and scores models of one training set, in which every class must have some weight.

    A fit ends when a step would lower the loss by less than `tolerance`.
    """

    def __init__(self, training: TrainingSet, tolerance: float) -> None:
        self._training = training
        self._family = training.family
        self._counts = np.ascontiguousarray(training.counts(slice(None)).T)
        self._tolerance = tolerance

        n_classes = training.n_classes
        self._has_one_function = self._family.n_outcomes == 2
        # The matrix (K - 1, functions) by which the latent functions enter the free logits.
        if self._has_one_function:
            self._loadings = np.ones((n_classes - 1, 1))
        else:
            self._loadings = np.eye(n_classes)[1:] - np.eye(n_classes)[0]
        zeros = np.zeros((len(self._counts), self._loadings.shape[1]))
        shares = self._counts.sum(axis=0, keepdims=True) / self._counts.sum()
        self.flat = Point(zeros, zeros, self._family.logits_of(shares)[0])
        self._flat_loss = self._loss(self.flat)

    def leave_out(self, prior: Floats, start: Point) -> tuple[LeftOut, Point]:
        """Return the left-out predictions and the fit, under the prior covariance G = gram / l2.

        `start` is `flat`, or the fit under another prior.
        """
        step = self._last_step(prior, start)
        loadings = self._loadings
        covariance = loadings @ step.covariance.of_each_row() @ loadings.T
        by_intercepts = np.eye(len(loadings)) - loadings @ step.responses
        of_intercepts = np.linalg.inv(step.intercept_precision)
        covariance += by_intercepts @ of_intercepts @ by_intercepts.swapaxes(1, 2)
        change = self._logits(step.target) - step.logits
        return LeftOut.of(self._training, step.logits, covariance, change), step.target

    def _last_step(self, prior: Floats, start: Point) -> NewtonStep:
        """Minimise the penalised loss, and return the step that gains almost nothing."""
        # The start's penalty under this prior is unknown, so the first step is judged against the flat model.
        point = self._newton_step(prior, start).target
        loss = self._loss(point)
        if not loss < self._flat_loss:
            point = self.flat
            loss = self._flat_loss

        for _ in range(_MAX_STEPS):
            step = self._newton_step(prior, point)
            if step.gain <= self._tolerance:
                return step
            point, loss = self._descend(point, loss, step.target)
        raise SolverError("A fit in the search for a penalty failed, so none was chosen; give l2 a number.")

    def _descend(self, point: Point, loss: float, target: Point) -> tuple[Point, float]:
        """Halve the step to the target until the loss falls. Return the new point and its loss."""
        for _ in range(_MAX_HALVINGS):
            new_loss = self._loss(target)
            if new_loss < loss + self._tolerance:
                return target, new_loss
            target = point.halfway_to(target)
        return point, loss

    def _newton_step(self, prior: Floats, point: Point) -> NewtonStep:
        """Minimise the penalty plus the quadratic approximation of the loss at a point."""
        logits = self._logits(point)
        gradient, hessian = self._family.row_derivatives(logits, self._counts)
        crossed = self._loadings.T @ hessian  # between the latent values and the intercepts
        curvature = crossed @ self._loadings
        covariance = self._covariance(prior, logits, curvature)

        # The latent values that are best at the present intercepts, and their responses to each intercept.
        mismatch = point.latent - prior @ point.dual  # zero, unless the point comes from another prior
        residual = curvature @ mismatch[:, :, None] - (gradient @ self._loadings + point.dual)[:, :, None]
        duals = covariance.dual(np.concatenate([residual, crossed], axis=2))
        duals[:, :, 0] += point.dual
        latents = (prior @ duals.reshape(len(prior), -1)).reshape(duals.shape)
        responses = latents[:, :, 1:]

        precision = hessian.sum(axis=0) - np.einsum("ifa,ifb->ab", crossed, responses)
        # This keeps the intercepts' variance finite where every row is fitted perfectly, or a class left out.
        precision += LEAST_CURVATURE * self._training.weights.sum() * np.eye(len(precision))
        slope = gradient.sum(axis=0) + np.einsum("ifa,if->a", crossed, latents[:, :, 0] - point.latent)
        change = -np.linalg.solve(precision, slope)
        mixture = np.append(1.0, -change)
        target = Point(latents @ mixture, duals @ mixture, point.intercepts + change)

        of_logits = self._logits(target) - logits
        of_loss = np.einsum("ia,iab,ib->", of_logits, hessian, of_logits)
        of_penalty = np.vdot(target.dual - point.dual, target.latent - point.latent)
        return NewtonStep(logits, target, float(of_loss + of_penalty) / 2, covariance, responses, precision)

    def _covariance(self, prior: Floats, logits: Floats, curvature: Floats) -> LatentCovariance:
        weights = self._training.weights
        if self._has_one_function:
            return OneFunction(prior, np.maximum(curvature[:, 0, 0], _CURVATURE_FLOOR * weights))
        probabilities = np.maximum(self._family.probabilities_of(logits), _CURVATURE_FLOOR)
        return FunctionForEachClass(prior, weights[:, None] * probabilities)

    def _logits(self, point: Point) -> Floats:
        return point.latent @ self._loadings.T + point.intercepts

    def _loss(self, point: Point) -> float:
        """Return the penalised loss. It is infinite or NaN where an ordinal model's thresholds cross."""
        with np.errstate(all="ignore"):
            probabilities = self._family.probabilities_of(self._logits(point))
        penalty = np.vdot(point.dual, point.latent) / 2
        return float(penalty - xlogy(self._counts, probabilities).sum())
