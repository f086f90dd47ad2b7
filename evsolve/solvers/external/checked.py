"""Solvers made of a back end and a check. A back end's "optimal" or "inaccurate" is never believed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from evsolve._simd.jit import kernel
from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.priors import against_class
from evsolve.model.problems import RowProblem, Solutions, Status
from evsolve.solvers import cache
from evsolve.solvers.base import Solver
from evsolve.solvers.certificates import Certifier
from evsolve.solvers.external.backends import ExactBackend, NormalBackend, NormalProposal, Proposal

FINEST_ACCURACY = 5e-7  # what outside solvers reliably reach

_highest_plane, _remember = kernel(cache.highest_plane.py_func), kernel(cache.remember.py_func)


class CheckedExact(Solver):
    """The exact problems on a back end. The answer is the likelihood at the back end's own point."""

    def __init__(
        self, name: str, backend: Callable[[Fit, bool], ExactBackend], fit: Fit, warm: bool = True
    ) -> None:
        super().__init__(fit, warm)
        self.name, self._make_backend = name, backend
        self._certifier = Certifier(fit)
        n_classes = fit.likelihood.n_outcomes
        state_size = 10 * n_classes * fit.likelihood.n_rows  # about that of a conic solver's vectors
        self._cache = cache.WarmStarts.empty(
            n_classes, 1, min(cache.MAX_ENTRIES // state_size, cache.MAX_SLOTS)
        )
        self._states: dict[tuple[int, int], Any] = {}

    @cached_property
    def backend(self) -> ExactBackend:
        return self._make_backend(self.fit, self.warm)

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        for row, k, draws in self.open_problems(rows, log_u, out):
            problem = RowProblem(self.fit.likelihood, rows[row], k)
            for draw in draws:
                at = row, draw, k
                out.status[at], out.possibility[at], out.iterations[at] = self._solve(
                    problem, rows[row], k, log_u[row, draw], accuracy
                )

    def forget(self) -> None:
        self._cache.stored[:] = 0
        self._states.clear()

    def _solve(
        self, problem: RowProblem, x: Floats, k: int, log_u: Floats, accuracy: float
    ) -> tuple[Status, float, int]:
        bound, slot = _highest_plane(self._cache, k, log_u)
        if self.prune and bound > -np.log(accuracy):
            return Status.BOUNDED, 0.0, 0
        state, iterations, failure = self._states.get((k, slot)), 0, Status.NUMERICAL_FAILURE
        allowed = max(accuracy, FINEST_ACCURACY)
        for tolerance in self.backend.tolerances:
            proposal = self.backend.propose(x, k, log_u, tolerance, state)
            iterations += proposal.iterations
            certificate = self._certifier.certify(problem, log_u, proposal.coef)
            status = _status(proposal, certificate.upper <= allowed, self.prune)
            value = 1.0 if status == Status.TRIVIAL else 0.0 if proposal.coef is None else certificate.lower
            error = max(certificate.upper - value, value - certificate.lower)
            if status <= Status.SOLVED and error <= allowed:
                if self.warm and certificate.excess > 0:
                    slot = _remember(self._cache, k, log_u, certificate.excess, certificate.multipliers)
                    self._states[k, slot] = proposal.state
                return status, value, iterations
            if proposal.coef is not None:
                state, failure = proposal.state, max(proposal.claim, Status.INACCURATE)
        return failure, np.nan, iterations


def _status(proposal: Proposal, negligible: bool, prune: bool) -> Status:
    """What a proposal amounts to, should its certificate be narrow."""
    if proposal.coef is None:
        return Status.BOUNDED if prune else Status.NUMERICAL_FAILURE
    if proposal.claim == Status.TRIVIAL:
        return Status.TRIVIAL
    # Any point passes where the possibility is negligible, so there a solver that gave up earns no credit.
    return Status.BOUNDED if negligible and proposal.claim > Status.INACCURATE else Status.SOLVED


def normal_bounds(root: Floats, violation: Floats, proposal: NormalProposal) -> tuple[Floats, Floats]:
    """Bounds on the possibilities of (38), from a proposal's repaired point and its multipliers."""
    if proposal.w is None or proposal.multipliers is None:
        return np.zeros(violation.shape[1]), np.ones(violation.shape[1])
    w = solve_triangular(root, np.minimum(root @ proposal.w, -violation), lower=True, check_finite=False)
    multipliers = np.maximum(proposal.multipliers, 0.0)
    dual = (multipliers * violation).sum(axis=0) - ((root.T @ multipliers) ** 2).sum(axis=0) / 2
    return np.exp(-(w**2).sum(axis=0) / 2), np.exp(-np.maximum(dual, 0.0))


def normal_problems(fit: Fit, x: Floats, k: int, log_u: Floats) -> tuple[Floats, Floats]:
    """`root` and `violation` of (38) for a row, a class and draws (draws, K)."""
    contrasts = against_class(fit.likelihood.n_outcomes, k)
    root = np.linalg.cholesky(contrasts @ fit.logit_covariance(x[None])[0] @ contrasts.T)
    return root, contrasts @ (fit.logits(x[None]) - log_u).T


class CheckedNormal(Solver):
    """The normal problems on a back end. What a stack leaves is solved more tightly, and at last alone."""

    def __init__(
        self, name: str, backend: Callable[[bool], NormalBackend], fit: Fit, warm: bool = True
    ) -> None:
        super().__init__(fit, warm)
        self.name, self._make_backend = name, backend

    @cached_property
    def backend(self) -> NormalBackend:
        return self._make_backend(self.warm)

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        for row, k, draws in self.open_problems(rows, log_u, out):
            root, violation = normal_problems(self.fit, rows[row], k, log_u[row, draws])
            # One constraint alone already bounds the possibility.
            alone = np.maximum(violation, 0.0) ** 2 / (root**2).sum(axis=1)[:, None] / 2
            left = alone.max(axis=0) <= (-np.log(accuracy) if self.prune else np.inf)
            out.status[row, draws[~left], k], out.possibility[row, draws[~left], k] = Status.BOUNDED, 0.0
            tolerances, stack = self.backend.tolerances, self.backend.stack
            for tolerance, size in [(each, stack) for each in tolerances] + [(tolerances[-1], 1)]:
                waiting = np.flatnonzero(left)
                for start in range(0, len(waiting), size):
                    some = waiting[start : start + size]
                    proposal = self.backend.propose(root, violation[:, some], tolerance)
                    lower, upper = normal_bounds(root, violation[:, some], proposal)
                    left[some] = ~(upper - lower <= max(accuracy, FINEST_ACCURACY))
                    at = row, draws[some], k
                    out.possibility[at] = lower
                    out.status[at] = np.where(
                        left[some], max(proposal.claim, Status.INACCURATE), Status.SOLVED
                    )
                    out.iterations[at] += proposal.iterations

    def forget(self) -> None:
        """Starts come from Proposition 1 alone."""
