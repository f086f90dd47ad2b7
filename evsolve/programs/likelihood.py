"""The programs on the exact likelihood: the fit, and the possibility of a class."""

from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy import sparse

from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.programs.reduction import Reduction, under_inequalities


def log_likelihood(likelihood: Likelihood, beta: cp.Expression, reduction: Reduction | None) -> cp.Expression:
    """ln L(β) less the penalties of (22), without the terms that a reduction leaves out."""
    value = likelihood.family.expression(likelihood, beta, None if reduction is None else reduction.vanishing)
    if len(likelihood.root):
        value -= cp.sum_squares(likelihood.root @ beta - likelihood.shift) / 2
    if not likelihood.smooth:
        penalised = np.flatnonzero(likelihood.l1_weights)
        value -= cp.norm1(cp.multiply(likelihood.l1_weights[penalised], beta[penalised]))
    return value


def centre_for(fit: Fit) -> Floats:
    """Where a model's programs are centred. On separated data the fitted point is far from any solution."""
    return fit.coef if fit.separation is None else np.zeros_like(fit.coef)


class LikelihoodProgram:
    """Maximise ln L(centre + move), or what a reduction leaves of it."""

    problem: cp.Problem
    settled: Floats | None = None  # a solution, where the reduction leaves nothing to solve

    def __init__(self, likelihood: Likelihood, centre: Floats, reduction: Reduction | None) -> None:
        self.likelihood, self.centre, self.reduction = likelihood, centre, reduction
        self.unknowns = np.arange(likelihood.size) if reduction is None else reduction.unknowns

    def _state(self) -> None:
        """Make `shift`, `beta` and `problem`."""
        self.shift = cp.Variable(len(self.unknowns))
        likelihood = self.likelihood
        self.beta = (
            self.centre + sparse.eye_array(likelihood.size, format="csc")[:, self.unknowns] @ self.shift
        )
        gauge = [self.beta[0] == 0] if likelihood.gauged else []
        vanishing = self.reduction.vanishing if self.reduction else None
        domain = likelihood.family.domain(likelihood, self.beta, vanishing)
        objective = cp.Maximize(log_likelihood(likelihood, self.beta, self.reduction))
        self.problem = cp.Problem(objective, self._constraints() + gauge + domain)

    def _constraints(self) -> list[cp.Constraint]:
        return []

    def completed(self, coef: Floats) -> Floats:
        """A solution of the whole program, from one of what is left of it."""
        if self.reduction is None:
            return coef
        return self.reduction.completed(coef, np.empty((0, len(coef))), np.empty(0))


class FitProgram(LikelihoodProgram):
    """Maximise ln L(β)."""

    def __init__(self, likelihood: Likelihood, reduction: Reduction | None = None) -> None:
        super().__init__(likelihood, np.zeros(likelihood.size), reduction)
        if len(self.unknowns):
            self._state()
        else:
            self.settled = self.centre


class PossibilityProgram(LikelihoodProgram):
    """(37): maximise ln L(β) subject to x'(β_l - β_k) <= ln(u_l / u_k) for every class l other than k."""

    def __init__(self, fit: Fit, reduction: Reduction | None = None) -> None:
        super().__init__(fit.likelihood, centre_for(fit), reduction)
        self._kept = (
            np.ones(fit.likelihood.n_outcomes - 1, bool) if reduction is None else ~reduction.slackened
        )
        if self._kept.any():
            self._state()
        else:  # the supremum itself is approached within the constraints
            self.settled = fit.coef

    def _constraints(self) -> list[cp.Constraint]:
        count = int(self._kept.sum())
        self.contrasts, self.room = cp.Parameter((count, self.shift.size)), cp.Parameter(count)
        return [self.contrasts @ self.shift <= self.room]

    def pose(self, matrix: Floats, bounds: Floats) -> "PossibilityProgram":
        self._posed = matrix, bounds
        if self.settled is None:
            self.contrasts.value = matrix[np.ix_(self._kept, self.unknowns)]
            self.room.value = (bounds - matrix @ self.centre)[self._kept]
        return self

    def completed(self, coef: Floats) -> Floats:
        return coef if self.reduction is None else self.reduction.completed(coef, *self._posed)


class PossibilityPrograms:
    """One compiled program serves a whole model, except that separated data need one for a row and class."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._row = fit, b""
        self._by_class: dict[int, PossibilityProgram] = {}

    def posed(self, x: Floats, k: int, log_u: Floats) -> PossibilityProgram:
        fit = self._fit
        matrix, bounds = fit.likelihood.constraints(x, k, log_u)
        if x.tobytes() != self._row:
            self._row, self._by_class = x.tobytes(), {}
        if k not in self._by_class:
            reduction = fit.separation and under_inequalities(fit.likelihood, fit.separation, matrix)
            self._by_class[k] = PossibilityProgram(fit, reduction) if reduction else self._whole
        return self._by_class[k].pose(matrix, bounds)

    def relaxed(self) -> PossibilityProgram:
        """With the constraints switched off. Infinite bounds would break the solvers."""
        count = self._fit.likelihood.n_outcomes - 1
        return self._whole.pose(np.zeros((count, self._fit.likelihood.size)), np.ones(count))

    @cached_property
    def _whole(self) -> PossibilityProgram:
        return PossibilityProgram(self._fit)
