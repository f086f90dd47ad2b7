"""The programs on the exact likelihood: the fit, and (37)."""

import cvxpy as cp
import numpy as np

from evsolve.arrays import Floats
from evsolve.model.likelihood import Likelihood


def log_likelihood(likelihood: Likelihood, beta: cp.Expression) -> cp.Expression:
    """ln L(β) of (17) and (28) less the penalties of (22), for flat internal coefficients."""
    logits = likelihood.design @ cp.reshape(beta, (likelihood.rank, likelihood.blocks), order="F")
    if likelihood.blocks < likelihood.n_classes:
        logits = cp.hstack([np.zeros((likelihood.n_rows, 1)), logits])
    value = cp.sum(cp.multiply(likelihood.counts, logits)) - likelihood.weights @ cp.log_sum_exp(
        logits, axis=1
    )
    if len(likelihood.root):
        value -= cp.sum_squares(likelihood.root @ beta - likelihood.packed.shift) / 2
    if not likelihood.smooth:
        penalised = np.flatnonzero(likelihood.l1_weights)
        value -= cp.norm1(cp.multiply(likelihood.l1_weights[penalised], beta[penalised]))
    return value


def gauge(likelihood: Likelihood, beta: cp.Expression) -> list[cp.Constraint]:
    """Where every class has coefficients, only differences of intercepts matter: the first is zero."""
    return [beta[0] == 0] if likelihood.blocks == likelihood.n_classes else []


class FitProgram:
    """Maximise ln L(β)."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.beta = cp.Variable(likelihood.size)
        self.problem = cp.Problem(
            cp.Maximize(log_likelihood(likelihood, self.beta)), gauge(likelihood, self.beta)
        )


class PossibilityProgram:
    """(37): maximise ln L(β) subject to x'(β_l - β_k) <= ln(u_l / u_k) for every class l other than k.

    It is compiled once for a model, centred on the maximiser, and re-solved for each x, k and u.
    """

    def __init__(self, likelihood: Likelihood, centre: Floats) -> None:
        self._likelihood, self._centre = likelihood, centre
        self.shift = cp.Variable(likelihood.size)
        self.beta = centre + self.shift
        self.contrasts = cp.Parameter((likelihood.n_classes - 1, likelihood.size))
        self.room = cp.Parameter(likelihood.n_classes - 1)
        self.problem = cp.Problem(
            cp.Maximize(log_likelihood(likelihood, self.beta)),
            [self.contrasts @ self.shift <= self.room, *gauge(likelihood, self.beta)],
        )

    def pose(self, x: Floats, k: int, log_u: Floats) -> None:
        contrasts, bounds = self._likelihood.constraints(x, k, log_u)
        self.contrasts.value, self.room.value = contrasts, bounds - contrasts @ self._centre

    def relax(self) -> None:
        """Switch the constraints off. Infinite bounds would break the solvers."""
        self.contrasts.value, self.room.value = np.zeros(self.contrasts.shape), np.ones(self.room.shape)
