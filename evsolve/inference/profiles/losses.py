"""A smooth likelihood's loss and gradient at many points."""

import numpy as np

from evsolve._simd.jit import kernel
from evsolve._util.arrays import Floats, Ints
from evsolve.model.kernels import Evaluation, Packed, evaluate
from evsolve.model.likelihood import Likelihood
from evsolve.model.packing import padded_rows
from evsolve.solvers.newton.full import bursts


class Losses:
    """Takes the rows' loss in one call of a kernel, and the l2 penalty in two products of matrices."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        self._without_ridge = likelihood.packed._replace(ridge=np.empty((likelihood.rank, 0)))
        self._evaluation = likelihood.new_evaluation()

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the loss and its gradient at each row. Outside the domain the loss is infinite."""
        likelihood = self._likelihood
        padded_points = padded_rows(points)
        loss = np.full(len(points), np.inf)
        gradient = np.zeros_like(padded_points)
        inside = np.flatnonzero((points[:, likelihood.layout.bounded] > likelihood.lower_bounds).all(axis=1))
        for some in bursts(len(inside), (likelihood.n_rows + 1) * likelihood.size):
            _evaluate_each(self._without_ridge, self._evaluation, padded_points, inside[some], loss, gradient)
        gradient = gradient[:, : likelihood.size]

        ridge = likelihood.packed.ridge
        if not ridge.size:
            return loss, gradient
        n_terms = ridge.shape[1]
        products = (points.reshape(-1, likelihood.rank) @ ridge).reshape(len(points), -1, n_terms)
        centred = products - likelihood.packed.centring * products.sum(axis=1, keepdims=True)
        penalty = (products * centred).sum(axis=(1, 2)) / 2
        penalty_gradient = centred.reshape(-1, n_terms) @ ridge.T
        return loss + penalty, gradient + penalty_gradient.reshape(points.shape)


@kernel
def _evaluate_each(
    data: Packed, evaluation: Evaluation, points: Floats, chosen: Ints, loss: Floats, gradient: Floats
) -> None:
    for at in chosen:
        loss[at] = evaluate(data, points[at], gradient[at], evaluation)
