"""The linear programs on separated data: which probabilities can vanish, and what must follow them."""

import cvxpy as cp
import numpy as np

from evsolve._util.arrays import Floats
from evsolve.errors import SolverError


def separating_direction(normals: Floats, least_slope: float = 0.0) -> Floats:
    """Return a direction d with normals @ d >= 0, and >= 1 in every row that any such d makes positive.

    A price on the length of d leaves at zero the rows that rise by less than about `least_slope`.
    """
    direction = cp.Variable(normals.shape[1])
    reached = cp.Variable(len(normals), bounds=[0, 1])  # each row's slope, counted up to 1
    gain = cp.sum(reached)
    if least_slope:  # scaled so that the price is above the solver's tolerance
        gain = (gain - least_slope * cp.norm1(direction)) / np.sqrt(least_slope)
    return _solved(cp.Problem(cp.Maximize(gain), [normals @ direction >= reached]), direction)


def lowering_direction(normals: Floats, target: Floats) -> Floats:
    """Return the direction in the unit cube that lowers target @ d most, with normals @ d >= 0."""
    direction = cp.Variable(normals.shape[1], bounds=[-1, 1])
    return _solved(cp.Problem(cp.Minimize(target @ direction), [normals @ direction >= 0]), direction)


def _solved(problem: cp.Problem, direction: cp.Variable) -> Floats:
    """Solve a linear program, and return the value of its variable `direction`."""
    try:
        problem.solve(solver=cp.HIGHS, primal_feasibility_tolerance=1e-9)
    except cp.SolverError as error:
        raise SolverError("The linear program that examines separation failed.") from error
    if problem.status != cp.OPTIMAL or direction.value is None:
        raise SolverError(f"The linear program that examines separation ended as {problem.status}.")
    return np.asarray(direction.value)
