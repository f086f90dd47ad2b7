"""The program behind the exact possibility distributions (20), (24) and (29)."""

import cvxpy as cp

from evsolve.arrays import Floats
from evsolve.model.likelihood import Likelihood
from evsolve.programs.likelihood import gauge, log_likelihood


class ProfileProgram:
    """Maximise ln L(β) subject to Uβ = z: U selects coefficients in (20), and logits at a row in (25), (30).

    It is compiled once for a model and a number of equalities, and re-solved for each U and z.
    """

    def __init__(self, likelihood: Likelihood, centre: Floats, n_equalities: int) -> None:
        self._centre = centre
        shift = cp.Variable(likelihood.size)
        self.beta = centre + shift
        self.functionals = cp.Parameter((n_equalities, likelihood.size))
        self.distance = cp.Parameter(n_equalities)
        self.problem = cp.Problem(
            cp.Maximize(log_likelihood(likelihood, self.beta)),
            [self.functionals @ shift == self.distance, *gauge(likelihood, self.beta)],
        )

    def pose(self, functionals: Floats, values: Floats) -> None:
        self.functionals.value, self.distance.value = functionals, values - functionals @ self._centre
