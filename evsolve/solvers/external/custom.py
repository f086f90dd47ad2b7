"""Any function that minimises a smooth convex loss under linear inequalities, as a solver of evsolve's."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cholesky

from evsolve._util.arrays import Floats
from evsolve.errors import SolverError
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import Likelihood
from evsolve.model.problems import Status
from evsolve.solvers.external import backends
from evsolve.solvers.external.backends import ExactBackend, NormalBackend, NormalProposal, Proposal

_TOLERANCES = (1e-9, 1e-12, 1e-15)


@dataclass(frozen=True)
class Problem:
    """One problem for a solver given to `register_solver`.

    The task is to minimise `loss_and_gradient(point)[0]` subject to `matrix @ point <= bounds`. The loss is
    smooth and convex, and the coordinates are scaled so that its Hessian is near the identity.

    Attributes
    ----------
    kind : str
        "fit" for the maximum of the likelihood, "exact" for the possibility of a class, or "normal" for its
        normal approximation.
    loss_and_gradient : callable
        Takes a point, and returns the loss and its gradient there.
    matrix : ndarray of shape (n_constraints, n_variables)
        The left-hand sides of the constraints. A fit usually has none.
    bounds : ndarray of shape (n_constraints,)
        Their right-hand sides.
    start : ndarray of shape (n_variables,)
        A point to start from. It need not be feasible.
    tolerance : float
        The error in the loss that is asked for.
    hessian : callable
        Takes a point, and returns the Hessian there, of shape (n_variables, n_variables).
    """

    kind: str
    loss_and_gradient: Callable[[Floats], tuple[float, Floats]]
    matrix: Floats
    bounds: Floats
    start: Floats
    tolerance: float
    hessian: Callable[[Floats], Floats]


Solve = Callable[[Problem], Any]  # returns point, (point, success) or (point, success, iterations)


def _ask(solve: Solve, problem: Problem) -> Proposal:
    """Call a user's solver, and return its answer with the number of evaluations that it made."""
    calls = Counter[str]()

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        calls["loss"] += 1
        return problem.loss_and_gradient(point)

    def hessian(point: Floats) -> Floats:
        calls["hessian"] += 1
        return problem.hessian(point)

    try:
        answer = solve(replace(problem, loss_and_gradient=loss_and_gradient, hessian=hessian))
    except Exception as error:
        raise SolverError(f"The solver raised {type(error).__name__}: {error}") from error
    try:
        proposal = _as_proposal(answer, problem.start.shape)
    except (TypeError, ValueError):
        raise SolverError(
            f"The solver must return a point of {len(problem.start)} numbers, (point, success) or "
            f"(point, success, iterations), but returned this {type(answer).__name__}."
        ) from None
    return proposal._replace(evaluations=(calls["loss"], calls["hessian"]))


def _as_proposal(answer: Any, shape: tuple[int, ...]) -> Proposal:
    """Read what a user's solver returned. An answer of the wrong form raises TypeError or ValueError."""
    parts: tuple[Any, ...] = answer if isinstance(answer, tuple) else (answer,)
    defaults = (None, True, 0)
    point, success, iterations = parts + defaults[len(parts) :]
    claim = Status.SOLVED if success else Status.INACCURATE
    if point is None:
        return Proposal(None, Status.NUMERICAL_FAILURE, int(iterations))
    point = np.array(point, dtype=float).reshape(shape)
    if not np.isfinite(point).all():
        return Proposal(None, claim, int(iterations))
    return Proposal(point, claim, int(iterations))


class _Scaled:
    """The loss in variables v with coef = centre + basis @ v.

    An l1 term w|b| becomes w t under -t <= b <= t, with t a further variable, so that the loss stays smooth.
    """

    def __init__(self, likelihood: Likelihood, centre: Floats, basis: Floats, least_loss: float) -> None:
        self.likelihood = likelihood
        self.centre = centre
        self.basis = basis
        self.least_loss = least_loss
        self._penalised = np.flatnonzero(likelihood.l1_weights)
        self._lengths = np.linalg.norm(basis[self._penalised], axis=1)  # the unit of each t
        self._slopes = likelihood.l1_weights[self._penalised] * self._lengths
        self._inverse = np.linalg.pinv(basis)
        self._evaluation = likelihood.new_evaluation()

    @classmethod
    def at_zero(cls, likelihood: Likelihood, least_loss: float = 0.0) -> "_Scaled":
        """Scale by the curvature at zero, for where the information at the maximum is unknown or useless."""
        zero = likelihood.origin
        curvature = np.diag(likelihood.hessian(zero))
        basis = np.diag(np.where(curvature > 0, curvature, 1.0) ** -0.5)
        if likelihood.gauged:  # the first coefficient stays at zero
            basis = basis[:, 1:]
        return cls(likelihood, zero, basis, least_loss)

    def loss_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        """Return the loss above `least_loss`, and its gradient in the solver's variables."""
        coef = self._coef(point)
        loss, gradient = self.likelihood.loss_and_gradient(coef, self._evaluation)
        loss -= self.least_loss
        gradient = gradient @ self.basis
        if not len(self._penalised):
            return loss, gradient
        t = point[len(gradient) :]
        loss += self._slopes @ t - self.likelihood.l1_weights @ np.abs(coef)
        return loss, np.concatenate([gradient, self._slopes])

    def hessian(self, point: Floats) -> Floats:
        """Return the Hessian in the solver's variables. The loss is linear in t."""
        hessian = self.basis.T @ self.likelihood.hessian(self._coef(point)) @ self.basis
        return np.pad(hessian, (0, len(self._penalised)))

    def propose(
        self, solve: Solve, kind: str, matrix: Floats, bounds: Floats, start: Floats, tolerance: float
    ) -> Proposal:
        """Ask `solve` for the minimum under `matrix @ coef <= bounds`.

        `matrix`, `bounds`, `start` and the answer are in the likelihood's own coefficients.
        """
        matrix, bounds = self.likelihood.within_domain(matrix, bounds)
        bounds = bounds - matrix @ self.centre
        matrix = matrix @ self.basis
        point = self._inverse @ (start - self.centre)
        if len(self._penalised):
            matrix, bounds = self._with_l1_constraints(matrix, bounds)
            point = np.concatenate([point, np.abs(start[self._penalised]) / self._lengths])

        problem = Problem(kind, self.loss_and_gradient, matrix, bounds, point, tolerance, self.hessian)
        answer = _ask(solve, problem)
        if answer.coef is None:
            return answer
        return answer._replace(coef=self._coef(answer.coef))

    def _with_l1_constraints(self, matrix: Floats, bounds: Floats) -> tuple[Floats, Floats]:
        """Return the constraints with columns for t, and with rows for b - t <= 0 and -b - t <= 0."""
        b_rows = self.basis[self._penalised]
        b_centre = self.centre[self._penalised]
        minus_t = -np.diag(self._lengths)
        no_t = np.zeros((len(matrix), len(self._penalised)))
        extended = np.block([[matrix, no_t], [b_rows, minus_t], [-b_rows, minus_t]])
        return extended, np.concatenate([bounds, -b_centre, b_centre])

    def _coef(self, point: Floats) -> Floats:
        return self.centre + self.basis @ point[: self.basis.shape[1]]


def propose_fit(solve: Solve, likelihood: Likelihood, tolerance: float) -> Proposal:
    """Return the maximiser of the likelihood that `solve` finds from the origin."""
    scaled = _Scaled.at_zero(likelihood)
    no_constraints = np.empty((0, likelihood.size))
    return scaled.propose(solve, "fit", no_constraints, np.empty(0), scaled.centre, tolerance)


class CustomExact(ExactBackend):
    """Poses (37) to a user's solver, whitened by the information at the maximum. A warm start is β*."""

    tolerances = _TOLERANCES

    def __init__(self, solve: Solve, fit: Fit, warm: bool = True) -> None:
        super().__init__(fit, warm)
        self.solve = solve
        if fit.regular:
            self._scaled = _Scaled(fit.likelihood, fit.coef, cholesky(fit.covariance, lower=True), fit.loss)
        else:
            self._scaled = _Scaled.at_zero(fit.likelihood, fit.loss)

    def propose(self, x: Floats, k: int, log_u: Floats, tolerance: float, state: Any = None) -> Proposal:
        # On separated data the fitted point lies far out on a plateau, where gradients vanish.
        warm = self.warm and self.fit.separation is None
        start = backends.most_plausible_start(self.fit, x, k, log_u) if warm else self._scaled.centre
        matrix, bounds = self.fit.likelihood.constraints(x, k, log_u)
        return self._scaled.propose(self.solve, "exact", matrix, bounds, start, tolerance)


def _half_square(point: Floats) -> tuple[float, Floats]:
    return float(point @ point) / 2, np.array(point)


def _identity(point: Floats) -> Floats:
    return np.eye(len(point))


class CustomNormal(NormalBackend):
    """Poses (38) to a user's solver. A warm start is β* with the broken constraints as equalities."""

    tolerances = _TOLERANCES
    stack = 1

    def __init__(self, solve: Solve, warm: bool = True) -> None:
        super().__init__(warm)
        self.solve = solve

    def propose(self, root: Floats, violation: Floats, tolerance: float) -> NormalProposal:
        (excess,) = violation.T
        start = np.zeros(len(root))  # the maximiser
        if self.warm:
            broken = excess > 0
            start = np.linalg.lstsq(root[broken], -excess[broken])[0]
        problem = Problem("normal", _half_square, root.copy(), -excess, start, tolerance, _identity)
        answer = _ask(self.solve, problem)
        if answer.coef is None:
            return NormalProposal(None, None, answer.claim, answer.iterations, answer.evaluations)
        # The function gives no multipliers. These serve only the bound that its point is checked against.
        multipliers = backends.normal_multipliers(root, violation)
        return NormalProposal(
            answer.coef[:, None], multipliers, answer.claim, answer.iterations, answer.evaluations
        )
