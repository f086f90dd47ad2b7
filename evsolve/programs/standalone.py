"""The fit or an exact problem as a program that stands alone, whose solution needs no further step."""

import cvxpy as cp

from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.programs.likelihood import log_likelihood
from evsolve.programs.reduction import under_inequalities


def standalone_program(
    fit: Fit, matrix: Floats, bounds: Floats
) -> tuple[cp.Expression, list[cp.Constraint], cp.Variable]:
    """Return the loss, the constraints and the coefficients of a problem with `matrix @ coef <= bounds`.

    On separated data the least loss is not attained, and conic solvers stop short of it. Each term that can
    vanish is therefore replaced by a linear constraint that makes it negligible.
    """
    likelihood = fit.likelihood
    coef = cp.Variable(likelihood.size)
    constraints = []
    if likelihood.gauged:
        constraints.append(coef[0] == 0)

    reduction = None
    if fit.separation is not None:
        reduction = under_inequalities(likelihood, fit.separation, matrix)
    if reduction is not None and len(reduction.margins):
        constraints.append(reduction.margins @ coef >= reduction.depth)

    matrix, bounds = likelihood.within_domain(matrix, bounds)
    if len(matrix):
        constraints.append(matrix @ coef <= bounds)
    return -log_likelihood(likelihood, coef, reduction), constraints, coef
