"""The ways to turn a row into masses, and the one function that chooses among them."""

from evsolve.inference.predictive.routes.averages import (
    CubicControl,
    LassoControl,
    NoControl,
    PlanesControl,
    SteepControl,
)
from evsolve.inference.predictive.routes.base import Route
from evsolve.inference.predictive.routes.integrals import Quadrature, SeriesQuadrature
from evsolve.inference.predictive.routes.plain import PlainDraws, Vacuous
from evsolve.inference.predictive.routes.random_prior import ProbabilityPrior, RandomPrior
from evsolve.inference.predictive.row_solver import RowSolver
from evsolve.solvers.newton.batched import QuasiNewton


def choose_route(solver: RowSolver, identified: bool = True) -> Route:
    """Return the route for rows of this fit. The first condition that holds decides.

    `identified` says whether the rows lie in the span of the training rows.
    """
    fit = solver.fit
    random_prior = solver.plug_in.prior.random

    if not identified:
        return Vacuous(solver)
    if random_prior and random_prior.is_probability:
        return ProbabilityPrior(solver)
    if random_prior:
        return RandomPrior(solver)
    if solver.draws:
        return PlainDraws(solver)

    # With two outcomes one number draws the class, and the masses are integrals over it.
    if solver.on_runs and solver.expansion:
        return SeriesQuadrature(solver)
    if solver.on_runs:
        return Quadrature(solver)

    # Otherwise they are Monte Carlo averages, under the closest control variate that the fit allows.
    if solver.solver.mode == "normal":
        return NoControl(solver)
    if QuasiNewton.suits(fit) and QuasiNewton.may_stall(fit):
        return SteepControl(solver)
    if QuasiNewton.suits(fit):
        return CubicControl(solver)
    if not fit.likelihood.smooth and fit.separation is None and fit.covariance.size:
        return LassoControl(solver)
    return PlanesControl(solver)
