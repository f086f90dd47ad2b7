"""A shortcut for `proximal.Search` from good starts: Newton's method on the conditions of an optimum.

At an extreme on the level, and at the most possible zero, the gradient of the loss is minus a positive
multiple of the function's. Newton's steps reach such a point in two or three rounds, or fail, and say so.
"""

from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.inference.profiles.proximal import SmoothFunction
from evsolve.inference.profiles.region import Region

_MAX_ROUNDS = 8
_SHORT_STEP = 1e-5  # its square, in standard errors. The result's error is of the third order in the step.
_STIFFNESS = 1e3  # of the curvature that stands in for the constraint, against the loss's own


class Stationary(NamedTuple):
    """Strict local optima."""

    coef: Floats
    value: Floats
    excess: Floats


def stationary_points(
    region: Region, function: SmoothFunction, signs: Floats, starts: Floats, at_zero: bool = False
) -> Stationary | None:
    """Minimise each sign times the function on the level, or the excess where it is zero. None is failure.

    The region must be a regular fit's, from `Region.of_coefficients`.
    """
    coef = starts
    multiplier = None
    for _ in range(_MAX_ROUNDS):
        value, gradient, hessian = function.derivatives(coef).times(signs)
        excess, loss_gradient, loss_hessian = region.derivatives(coef)
        if not np.isfinite(excess).all():
            return None
        if multiplier is None:
            multiplier = -_dot(loss_gradient, gradient) / _dot(gradient, gradient)
        curvature = loss_hessian + multiplier[:, None, None] * hessian

        # The condition, as normal · step = rise. On the level it uses √excess, which is nearly linear.
        if at_zero:
            normal = gradient
            rise = -value
        else:
            normal = loss_gradient
            rise = 2 * (np.sqrt(region.level * excess) - excess)
        both_gradients = np.stack([loss_gradient, gradient], axis=2)
        responses = np.asarray(np.linalg.solve(curvature, both_gradients), float)
        to_loss = responses[:, :, 0]
        to_function = responses[:, :, 1]
        multiplier = -(rise + _dot(normal, to_loss)) / _dot(normal, to_function)
        step = -to_loss - multiplier[:, None] * to_function
        coef = coef + step
        if not ((multiplier > 0) & region.likelihood.layout.in_domain(coef)).all():
            return None

        squared_length = _form(loss_hessian, step)
        if (squared_length <= _SHORT_STEP).all():
            if not _are_minima(curvature, loss_hessian, normal):
                return None
            value = value + _dot(gradient, step) + _form(hessian, step) / 2
            excess = excess + _dot(loss_gradient, step) + squared_length / 2
            if at_zero:
                return Stationary(coef, np.zeros_like(value), excess + multiplier * value)
            value += (excess - region.level) / multiplier
            return Stationary(coef, signs * value, np.full_like(excess, region.level))
    return None


def _are_minima(curvature: Floats, loss_hessian: Floats, normal: Floats) -> bool:
    """Return whether every Lagrangian curves upwards in the directions that keep to its condition."""
    weight = _STIFFNESS * _form(loss_hessian, normal) / _dot(normal, normal) ** 2
    held = curvature + weight[:, None, None] * normal[:, :, None] * normal[:, None, :]
    return bool((np.linalg.eigvalsh(held)[:, 0] > 0).all())


def _dot(one: Floats, other: Floats) -> Floats:
    return (one * other).sum(axis=1)


def _form(matrices: Floats, vectors: Floats) -> Floats:
    """Return v'Mv for each pair of a matrix and a vector."""
    return _dot((matrices @ vectors[:, :, None])[:, :, 0], vectors)
