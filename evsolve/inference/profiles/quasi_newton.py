"""Minimise the loss under many sets of equalities at once, without forming a Hessian.

Each problem takes L-BFGS steps. Their first inverse Hessian is the fit's covariance given the held values,
so one matrix product serves every problem of a batch.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Bools, Floats
from evsolve.inference.profiles.convexity import Convexity
from evsolve.inference.profiles.equalities import Point
from evsolve.inference.profiles.losses import Losses
from evsolve.model.likelihood import Likelihood

_MAX_STEPS = 80
_COEFFICIENTS_PER_STEP = 2  # a small model gets fewer steps, since its Newton steps are cheap
_MEMORY = 20  # steps
_BACKTRACK = 0.3  # the factor on the length of a step that did not lower the loss
_ROUNDING = 1e-13  # of the loss: a step may raise it by this much


class _Pair(NamedTuple):
    """One step of each problem, and the change that it made in the gradient."""

    step: Floats  # (problems, size)
    change: Floats
    weight: Floats  # (problems, 1): 1 / (step · change), or 0 where the step taught nothing


def minimise_together(
    likelihood: Likelihood,
    metric: Floats,
    convexity: Convexity | None,
    functionals: Floats,
    responses: Floats,
    starts: Floats,
    is_solved: Callable[[Floats, Floats], Bools],
) -> list[Point | None]:
    """Return each problem's solution, or None where these steps do not reach one.

    Parameters
    ----------
    likelihood : Likelihood
        A smooth one.
    metric : array of shape (size, size)
        About the inverse of its Hessian at the fit.
    convexity : Convexity or None
        Its least curvature, where that is known.
    functionals : array of shape (problems, count, size)
        Orthonormal rows. Each problem holds them at the values that they have at its start.
    responses : array of shape (problems, count, size)
        How the best coefficients change with those values, in the normal approximation.
    starts : array of shape (problems, size)
    is_solved : callable
        Takes a lower and an upper bound on each least loss, and tells where they are near enough.
    """
    solutions: list[Point | None] = [None] * len(starts)
    batch = _Batch(likelihood, metric, functionals, responses, starts)
    batch.keep(np.isfinite(batch.loss))
    for _ in range(min(likelihood.size // _COEFFICIENTS_PER_STEP, _MAX_STEPS)):
        bound = batch.lower_bound(convexity)
        solved = is_solved(bound, batch.loss)
        for at in np.flatnonzero(solved).tolist():
            loss = float(batch.loss[at])
            point = Point(batch.coef[at].copy(), loss, float(bound[at]), batch.slope_at_minimum(at), loss)
            solutions[batch.problem[at]] = point
        batch.keep(~solved)
        if not len(batch.problem):
            break
        batch.step()
    return solutions


class _Batch:
    """The unfinished problems. Every array has a row for each."""

    def __init__(
        self, likelihood: Likelihood, metric: Floats, functionals: Floats, responses: Floats, starts: Floats
    ) -> None:
        self._losses = Losses(likelihood)
        self._metric = metric
        self._functionals = functionals
        self._responses = responses
        self._lengths = np.ones((len(starts), 1))  # of the next step, as a share of the whole one
        self._pairs: list[_Pair] = []
        self.problem = np.arange(len(starts))
        self.coef = starts
        self.loss, self.slope, self._gradient = self._evaluate(starts)

    def keep(self, kept: Bools) -> None:
        """Drop the other problems."""
        if kept.all():
            return
        self._functionals = self._functionals[kept]
        self._responses = self._responses[kept]
        self._lengths = self._lengths[kept]
        self._gradient = self._gradient[kept]
        self._pairs = [_Pair(*(part[kept] for part in pair)) for pair in self._pairs]
        self.problem = self.problem[kept]
        self.coef = self.coef[kept]
        self.loss = self.loss[kept]
        self.slope = self.slope[kept]

    def lower_bound(self, convexity: Convexity | None) -> Floats:
        """Return `dual_bound` at each point: the tangent, charged for the gradient that remains.

        A known curvature lessens that charge.
        """
        radius = 2 * (1 + np.linalg.norm(self.coef, axis=1))
        charge = np.linalg.norm(self._gradient, axis=1) * radius
        if convexity is not None and len(charge):
            charge = np.minimum(charge, convexity.greatest_fall(self.loss, self._gradient))
        return self.loss - charge

    def slope_at_minimum(self, at: int) -> Floats:
        """Return one problem's multipliers, corrected for the gradient that remains."""
        return np.asarray(self.slope[at] + self._responses[at] @ self._gradient[at])

    def step(self) -> None:
        """Try a step in each problem. One that fails is not taken, but still tells the curvature."""
        step = -self._lengths * self._direction()
        loss, slope, gradient = self._evaluate(self.coef + step)
        self._remember(step, gradient - self._gradient, np.isfinite(loss))

        lower = loss <= self.loss + _ROUNDING * np.abs(self.loss)
        taken = lower[:, None]
        self._lengths = np.where(taken, 1.0, _BACKTRACK * self._lengths)
        self.coef = np.where(taken, self.coef + step, self.coef)
        self.loss = np.where(lower, loss, self.loss)
        self.slope = np.where(taken, slope, self.slope)
        self._gradient = np.where(taken, gradient, self._gradient)

    def _evaluate(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the loss, its slopes along the functionals, and the rest of its gradient."""
        loss, gradient = self._losses.at(points)
        overflowed = ~np.isfinite(gradient).all(axis=1)
        loss[overflowed] = np.inf
        gradient[overflowed] = 0.0
        slope = self._held_values(gradient)
        return loss, slope, gradient - _combined(slope, self._functionals)

    def _direction(self) -> Floats:
        """Return the estimated inverse Hessian times the gradient, by the two-loop recursion."""
        vector = self._gradient.copy()
        shares = []
        for pair in reversed(self._pairs):
            share = pair.weight * _dots(pair.step, vector)
            vector -= share * pair.change
            shares.append(share)

        vector = vector @ self._metric
        vector -= _combined(self._held_values(vector), self._responses)

        for pair, share in zip(self._pairs, reversed(shares), strict=True):
            vector += (share - pair.weight * _dots(pair.change, vector)) * pair.step
        # Rounding in an ill-conditioned covariance must not move the held values.
        return vector - _combined(self._held_values(vector), self._functionals)

    def _remember(self, step: Floats, change: Floats, evaluated: Bools) -> None:
        curvature = _dots(step, change)
        usable = evaluated[:, None] & (curvature > np.finfo(float).tiny)
        weight = 1 / np.where(usable, curvature, np.inf)
        self._pairs.append(_Pair(step, change, weight))
        del self._pairs[:-_MEMORY]

    def _held_values(self, vectors: Floats) -> Floats:
        """Return each problem's functionals at its own vector, (problems, count)."""
        return (self._functionals @ vectors[:, :, None])[:, :, 0]


def _dots(one: Floats, other: Floats) -> Floats:
    """Return the inner products of corresponding rows, as a column."""
    return np.vecdot(one, other)[:, None]


def _combined(weights: Floats, rows: Floats) -> Floats:
    """Return each problem's weighted sum of its own rows (problems, count, size)."""
    return np.einsum("pc,pcs->ps", weights, rows)
