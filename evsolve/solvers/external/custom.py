"""Any function that minimises a smooth convex loss under linear inequalities, as a solver of evsolve's."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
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
    """Minimise `loss_and_gradient(point)[0]` subject to `matrix @ point <= bounds`.

    The loss is smooth and convex, and the coordinates are scaled so that its Hessian is near the identity.
    """

    kind: str  # "fit", "exact" for (37) or "normal" for (38)
    loss_and_gradient: Callable[[Floats], tuple[float, Floats]]
    matrix: Floats  # (constraints, variables); a fit usually has no constraint
    bounds: Floats  # (constraints,)
    start: Floats  # (variables,); it need not be feasible
    tolerance: float  # the error in the loss that is asked for
    hessian: Callable[[Floats], Floats]  # (variables, variables) at a point


Solve = Callable[[Problem], Any]  # returns point, (point, success) or (point, success, iterations)


def _ask(solve: Solve, problem: Problem) -> Proposal:
    calls = Counter[str]()

    def counted(name: str, point: Floats) -> Any:
        calls[name] += 1
        return getattr(problem, name)(point)

    functions: Any = {name: partial(counted, name) for name in ("loss_and_gradient", "hessian")}
    return _answer(solve, replace(problem, **functions))._replace(
        evaluations=(calls["loss_and_gradient"], calls["hessian"])
    )


def _answer(solve: Solve, problem: Problem) -> Proposal:
    try:
        answer = solve(problem)
    except Exception as error:
        raise SolverError(f"The solver raised {type(error).__name__}: {error}") from error
    parts: tuple[Any, ...] = answer if isinstance(answer, tuple) else (answer,)
    try:
        point, success, iterations = parts + (None, True, 0)[len(parts) :]
        claim, count = Status.SOLVED if success else Status.INACCURATE, int(iterations)
        if point is None:
            return Proposal(None, Status.NUMERICAL_FAILURE, count)
        point = np.array(point, dtype=float).reshape(problem.start.shape)
    except (TypeError, ValueError):
        raise SolverError(
            f"The solver must return a point of {len(problem.start)} numbers, (point, success) or "
            f"(point, success, iterations), but returned this {type(answer).__name__}."
        ) from None
    return Proposal(point if np.isfinite(point).all() else None, claim, count)


class _Scaled:
    """The loss in variables v with coef = centre + basis @ v.

    An l1 term w|b| becomes w t under -t <= b <= t, with t a further variable, so that the loss stays smooth.
    """

    def __init__(self, likelihood: Likelihood, centre: Floats, basis: Floats, least_loss: float) -> None:
        self.likelihood, self.centre, self.basis, self.least_loss = likelihood, centre, basis, least_loss
        self._penalised = np.flatnonzero(likelihood.l1_weights)
        self._lengths = np.linalg.norm(basis[self._penalised], axis=1)
        self._slopes = likelihood.l1_weights[self._penalised] * self._lengths
        self._inverse, self._evaluation = np.linalg.pinv(basis), likelihood.new_evaluation()

    @classmethod
    def at_zero(cls, likelihood: Likelihood, least_loss: float = 0.0) -> "_Scaled":
        """Scaled by the curvature at zero, for where the information at the maximum is unknown or useless."""
        zero = likelihood.origin
        curvature = np.diag(likelihood.hessian(zero))
        basis = np.diag(np.where(curvature > 0, curvature, 1.0) ** -0.5)
        return cls(likelihood, zero, basis[:, int(likelihood.gauged) :], least_loss)

    def loss_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        coef = self._coef(point)
        loss, gradient = self.likelihood.loss_and_gradient(coef, self._evaluation)
        loss, gradient = loss - self.least_loss, gradient @ self.basis
        if not len(self._penalised):
            return loss, gradient
        loss += self._slopes @ point[len(gradient) :] - self.likelihood.l1_weights @ np.abs(coef)
        return loss, np.concatenate([gradient, self._slopes])

    def hessian(self, point: Floats) -> Floats:
        own = self.basis.T @ self.likelihood.hessian(self._coef(point)) @ self.basis
        return np.pad(own, (0, len(self._penalised)))

    def propose(
        self, solve: Solve, kind: str, matrix: Floats, bounds: Floats, start: Floats, tolerance: float
    ) -> Proposal:
        """`matrix`, `bounds`, `start` and the answer are in the likelihood's own coefficients."""
        matrix, bounds = self.likelihood.within_domain(matrix, bounds)
        matrix, bounds = matrix @ self.basis, bounds - matrix @ self.centre
        point = self._inverse @ (start - self.centre)
        if len(self._penalised):
            held, at = self.basis[self._penalised], self.centre[self._penalised]
            ceiling = -np.diag(self._lengths)
            matrix = np.block([[matrix, np.zeros((len(matrix), len(at)))], [held, ceiling], [-held, ceiling]])
            bounds = np.concatenate([bounds, -at, at])
            point = np.concatenate([point, np.abs(start[self._penalised]) / self._lengths])
        answer = _ask(
            solve, Problem(kind, self.loss_and_gradient, matrix, bounds, point, tolerance, self.hessian)
        )
        return answer if answer.coef is None else answer._replace(coef=self._coef(answer.coef))

    def _coef(self, point: Floats) -> Floats:
        return self.centre + self.basis @ point[: self.basis.shape[1]]


def propose_fit(solve: Solve, likelihood: Likelihood, tolerance: float) -> Proposal:
    scaled, nothing = _Scaled.at_zero(likelihood), np.empty((0, likelihood.size))
    return scaled.propose(solve, "fit", nothing, np.empty(0), scaled.centre, tolerance)


class CustomExact(ExactBackend):
    """(37), whitened by the information at the maximum. A warm start is β*; a cold one is the origin."""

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
    """(38). A warm start is β* with the broken constraints as equalities; a cold one is the maximiser."""

    tolerances = _TOLERANCES
    stack = 1

    def __init__(self, solve: Solve, warm: bool = True) -> None:
        super().__init__(warm)
        self.solve = solve

    def propose(self, root: Floats, violation: Floats, tolerance: float) -> NormalProposal:
        (excess,) = violation.T
        start, broken = np.zeros(len(root)), excess > 0
        if self.warm:
            start = np.linalg.lstsq(root[broken], -excess[broken])[0]
        answer = _ask(
            self.solve, Problem("normal", _half_square, root.copy(), -excess, start, tolerance, _identity)
        )
        if answer.coef is None:
            return NormalProposal(None, None, answer.claim, answer.iterations, answer.evaluations)
        # The function gives no multipliers. These serve only the bound that its point is checked against.
        multipliers = backends.normal_multipliers(root, violation)
        return NormalProposal(
            answer.coef[:, None], multipliers, answer.claim, answer.iterations, answer.evaluations
        )
