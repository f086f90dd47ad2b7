"""The programs on the exact likelihood: the fit, and the possibility of a class."""

from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy import sparse

from evsolve._util.arrays import Bools, Floats
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.programs.reduction import Reduction, under_inequalities


def log_likelihood(likelihood: Likelihood, beta: cp.Expression, reduction: Reduction | None) -> cp.Expression:
    """Return ln L(β) less the penalties of (22), without the terms that a reduction leaves out."""
    value = likelihood.family.expression(likelihood, beta, _vanishing(reduction))
    if len(likelihood.root):
        value -= cp.sum_squares(likelihood.root @ beta - likelihood.shift) / 2
    if not likelihood.smooth:
        penalised = np.flatnonzero(likelihood.l1_weights)
        value -= cp.norm1(cp.multiply(likelihood.l1_weights[penalised], beta[penalised]))
    return value


def _vanishing(reduction: Reduction | None) -> Bools | None:
    return None if reduction is None else reduction.vanishing


def centre_for(fit: Fit) -> Floats:
    """Return the point round which a model's programs are stated."""
    if fit.separation is not None:  # the fitted point is then far from any solution
        return np.zeros_like(fit.coef)
    return fit.coef


class LikelihoodProgram:
    """Maximise ln L(β), or what a reduction leaves of it, where β is `centre` plus the variable `shift`.

    `shift` has an entry for each of the coefficients `unknowns`. Subclasses add the constraints.
    """

    problem: cp.Problem
    settled: Floats | None = None  # a solution, where the reduction leaves nothing to solve

    def __init__(self, likelihood: Likelihood, centre: Floats, reduction: Reduction | None) -> None:
        self.likelihood = likelihood
        self.centre = centre
        self.reduction = reduction
        self.unknowns = np.arange(likelihood.size) if reduction is None else reduction.unknowns

    def _build(self) -> None:
        """Make `shift`, `beta` and `problem`."""
        likelihood = self.likelihood
        self.shift = cp.Variable(len(self.unknowns))
        placement = sparse.eye_array(likelihood.size, format="csc")[:, self.unknowns]
        self.beta = self.centre + placement @ self.shift
        gauge = [self.beta[0] == 0] if likelihood.gauged else []
        domain = likelihood.family.domain(likelihood, self.beta, _vanishing(self.reduction))
        objective = cp.Maximize(log_likelihood(likelihood, self.beta, self.reduction))
        self.problem = cp.Problem(objective, self._constraints() + gauge + domain)

    def _constraints(self) -> list[cp.Constraint]:
        """Return the constraints of this kind of program."""
        return []

    def completed(self, coef: Floats) -> Floats:
        """Turn a solution of the reduced program into one of the whole."""
        if self.reduction is None:
            return coef
        return self.reduction.completed(coef, np.empty((0, len(coef))), np.empty(0))


class FitProgram(LikelihoodProgram):
    """Maximise ln L(β)."""

    def __init__(self, likelihood: Likelihood, reduction: Reduction | None = None) -> None:
        super().__init__(likelihood, np.zeros(likelihood.size), reduction)
        if len(self.unknowns):
            self._build()
        else:
            self.settled = self.centre


class PossibilityProgram(LikelihoodProgram):
    """(37): maximise ln L(β) subject to x'(β_l - β_k) <= ln(u_l / u_k) for every class l other than k."""

    def __init__(self, fit: Fit, reduction: Reduction | None = None) -> None:
        super().__init__(fit.likelihood, centre_for(fit), reduction)
        self._kept = np.ones(fit.likelihood.n_outcomes - 1, bool)  # the constraints that are stated
        if reduction is not None:
            self._kept = ~reduction.slackened
        if self._kept.any():
            self._build()
        else:  # the supremum itself is approached within the constraints
            self.settled = fit.coef

    def _constraints(self) -> list[cp.Constraint]:
        count = int(self._kept.sum())
        self.contrasts = cp.Parameter((count, self.shift.size))
        self.slack = cp.Parameter(count)  # of each constraint at the centre
        return [self.contrasts @ self.shift <= self.slack]

    def pose(self, matrix: Floats, bounds: Floats) -> "PossibilityProgram":
        """Set the constraints to `matrix @ coef <= bounds`, and return this program."""
        self._posed = matrix, bounds
        if self.settled is None:
            self.contrasts.value = matrix[np.ix_(self._kept, self.unknowns)]
            self.slack.value = (bounds - matrix @ self.centre)[self._kept]
        return self

    def completed(self, coef: Floats) -> Floats:
        if self.reduction is None:
            return coef
        return self.reduction.completed(coef, *self._posed)


class PossibilityPrograms:
    """The compiled programs of one model. One serves all, but separated data need one for a row and class."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._row = b""  # to which `_by_class` belongs
        self._by_class: dict[int, PossibilityProgram] = {}

    def posed(self, x: Floats, k: int, log_u: Floats) -> PossibilityProgram:
        """Return the program for a row, a class and a draw, ready to be solved."""
        matrix, bounds = self._fit.likelihood.constraints(x, k, log_u)
        if x.tobytes() != self._row:
            self._row = x.tobytes()
            self._by_class = {}
        if k not in self._by_class:
            self._by_class[k] = self._program(matrix)
        return self._by_class[k].pose(matrix, bounds)

    def _program(self, matrix: Floats) -> PossibilityProgram:
        """Return a program whose optimum is attained under constraints with these left-hand sides."""
        fit = self._fit
        if fit.separation is None:
            return self._whole
        reduction = under_inequalities(fit.likelihood, fit.separation, matrix)
        if reduction is None:
            return self._whole
        return PossibilityProgram(fit, reduction)

    def relaxed(self) -> PossibilityProgram:
        """Return the program with constraints that always hold. Infinite bounds would break the solvers."""
        count = self._fit.likelihood.n_outcomes - 1
        return self._whole.pose(np.zeros((count, self._fit.likelihood.size)), np.ones(count))

    @cached_property
    def _whole(self) -> PossibilityProgram:
        return PossibilityProgram(self._fit)
