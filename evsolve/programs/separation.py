"""The linear program that finds every probability which can vanish at no cost."""

import cvxpy as cp
import numpy as np

from evsolve.arrays import Floats
from evsolve.errors import SolverError


def separating_direction(normals: Floats) -> Floats:
    """A direction d with normals @ d >= 0, and >= 1 in every row that any such d makes positive."""
    direction, reached = cp.Variable(normals.shape[1]), cp.Variable(len(normals), bounds=[0, 1])
    problem = cp.Problem(cp.Maximize(cp.sum(reached)), [normals @ direction >= reached])
    try:
        problem.solve(solver=cp.HIGHS, primal_feasibility_tolerance=1e-9)
    except cp.SolverError as error:
        raise SolverError("The linear program that looks for separation failed.") from error
    if problem.status != cp.OPTIMAL or direction.value is None:
        raise SolverError(f"The linear program that looks for separation ended as {problem.status}.")
    return np.asarray(direction.value)
