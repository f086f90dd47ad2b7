"""SciPy's SLSQP, on the adapter that users' solvers get: whitened coordinates and an analytic gradient."""

from scipy.optimize import minimize

from evsolve._util.arrays import Floats
from evsolve.solvers.external import custom


def solve(problem: custom.Problem) -> tuple[Floats, bool, int]:
    slope = -problem.matrix
    room = {"type": "ineq", "fun": lambda point: problem.bounds + slope @ point, "jac": lambda point: slope}
    result = minimize(
        problem.loss_and_gradient,
        problem.start,
        jac=True,
        method="SLSQP",
        constraints=[room] if len(slope) else [],
        options={"ftol": problem.tolerance, "maxiter": 1000},
    )
    return result.x, result.success, result.nit
