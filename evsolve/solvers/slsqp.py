"""SciPy's SLSQP, on the adapter that users' solvers get: whitened coordinates and an analytic gradient."""

from scipy.optimize import minimize

from evsolve._util.arrays import Floats
from evsolve.solvers.external import custom

_MAX_ITERATIONS = 1000


def solve(problem: custom.Problem) -> tuple[Floats, bool, int]:
    """Return SLSQP's point, whether it reports success, and its iterations."""
    jacobian = -problem.matrix

    def slack(point: Floats) -> Floats:
        return problem.bounds + jacobian @ point

    constraints = []
    if len(jacobian):
        constraints.append({"type": "ineq", "fun": slack, "jac": lambda _: jacobian})
    result = minimize(
        problem.loss_and_gradient,
        problem.start,
        jac=True,
        method="SLSQP",
        constraints=constraints,
        options={"ftol": problem.tolerance, "maxiter": _MAX_ITERATIONS},
    )
    return result.x, result.success, result.nit
