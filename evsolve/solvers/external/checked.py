"""Solvers made of a back end and a check. A back end's "optimal" or "inaccurate" is never believed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from evsolve._simd.jit import kernel
from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.layout import against_class
from evsolve.model.problems import BOUNDED, SOLVED, RowProblem, Solutions, Status
from evsolve.solvers import cache
from evsolve.solvers.base import Solver
from evsolve.solvers.certificates import Certificate, Certifier
from evsolve.solvers.external.backends import ExactBackend, NormalBackend, NormalProposal, Proposal

FINEST_ACCURACY = 5e-7  # what outside solvers reliably reach
_STATE_ENTRIES = 10  # for each training row and class: about the size of a conic solver's vectors

_highest_plane = kernel(cache.highest_plane.py_func)
_remember = kernel(cache.remember.py_func)


class CheckedExact(Solver):
    """Solves the exact problems on a back end. The answer is the likelihood at the back end's own point."""

    def __init__(
        self, name: str, backend: Callable[[Fit, bool], ExactBackend], fit: Fit, warm: bool = True
    ) -> None:
        super().__init__(fit, warm)
        self.name = name
        self._make_backend = backend
        self._certifier = Certifier(fit)
        n_classes = fit.likelihood.n_outcomes
        state_size = _STATE_ENTRIES * n_classes * fit.likelihood.n_rows
        n_slots = min(cache.MAX_ENTRIES // state_size, cache.MAX_SLOTS)
        # The cache keeps the planes, and `_states` the back end's own start for each class and slot.
        self._cache = cache.WarmStarts.empty(n_classes, 1, n_slots)
        self._states: dict[tuple[int, int], Any] = {}

    @cached_property
    def backend(self) -> ExactBackend:
        return self._make_backend(self.fit, self.warm)

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        for row, k, draws in self.open_problems(rows, log_u, out):
            problem = RowProblem(self.fit.likelihood, rows[row], k)
            for draw in draws:
                status, value, iterations = self._solve(problem, rows[row], k, log_u[row, draw], accuracy)
                out.status[row, draw, k] = status
                out.possibility[row, draw, k] = value
                out.iterations[row, draw, k] = iterations

    def forget(self) -> None:
        self._cache.stored[:] = 0
        self._states.clear()

    def _solve(
        self, problem: RowProblem, x: Floats, k: int, log_u: Floats, accuracy: float
    ) -> tuple[Status, float, int]:
        """Ask the back end at one tolerance after another. Return status, possibility and iterations."""
        lower_bound, slot = _highest_plane(self._cache, k, log_u)
        if self.prune and lower_bound > -np.log(accuracy):
            return Status.BOUNDED, 0.0, 0

        state = self._states.get((k, slot))
        allowed_error = max(accuracy, FINEST_ACCURACY)
        iterations = 0
        failure = Status.NUMERICAL_FAILURE
        for tolerance in self.backend.tolerances:
            proposal = self.backend.propose(x, k, log_u, tolerance, state)
            iterations += proposal.iterations
            certificate = self._certifier.certify(problem, log_u, proposal.coef)
            status, value = _reading(proposal, certificate, allowed_error, self.prune)
            error = max(certificate.upper - value, value - certificate.lower)
            if status <= Status.SOLVED and error <= allowed_error:
                if self.warm and certificate.excess > 0:
                    slot = _remember(self._cache, k, log_u, certificate.excess, certificate.multipliers)
                    self._states[k, slot] = proposal.state
                return status, value, iterations
            if proposal.coef is not None:
                state = proposal.state
                failure = max(proposal.claim, Status.INACCURATE)
        return failure, np.nan, iterations


def _reading(
    proposal: Proposal, certificate: Certificate, allowed_error: float, prune: bool
) -> tuple[Status, float]:
    """Return the status and possibility that a proposal amounts to, should its certificate be narrow."""
    if proposal.coef is None:
        status = Status.BOUNDED if prune else Status.NUMERICAL_FAILURE
        return status, 0.0
    if proposal.claim == Status.TRIVIAL:
        return Status.TRIVIAL, 1.0
    # Any point passes where the possibility is negligible, so there a solver that gave up earns no credit.
    gave_up = proposal.claim > Status.INACCURATE
    if gave_up and certificate.upper <= allowed_error:
        return Status.BOUNDED, certificate.lower
    return Status.SOLVED, certificate.lower


def normal_bounds(root: Floats, violation: Floats, proposal: NormalProposal) -> tuple[Floats, Floats]:
    """Bound the possibilities of (38): below by a proposal's repaired point, above by its multipliers."""
    if proposal.w is None or proposal.multipliers is None:
        return np.zeros(violation.shape[1]), np.ones(violation.shape[1])
    feasible_logits = np.minimum(root @ proposal.w, -violation)
    w = solve_triangular(root, feasible_logits, lower=True, check_finite=False)
    multipliers = np.maximum(proposal.multipliers, 0.0)
    dual = (multipliers * violation).sum(axis=0) - ((root.T @ multipliers) ** 2).sum(axis=0) / 2
    primal = (w**2).sum(axis=0) / 2
    return np.exp(-primal), np.exp(-np.maximum(dual, 0.0))


def normal_problems(fit: Fit, x: Floats, k: int, log_u: Floats) -> tuple[Floats, Floats]:
    """Return `root` and `violation` of (38), as `NormalProgram` takes them, for a row, a class and draws."""
    contrasts = against_class(fit.likelihood.n_outcomes, k)
    root = np.linalg.cholesky(contrasts @ fit.logit_covariance(x[None])[0] @ contrasts.T)
    margins = fit.logits(x[None]) - log_u
    return root, contrasts @ margins.T


class CheckedNormal(Solver):
    """Solves the normal problems on a back end. What a stack leaves is tried more tightly, then alone."""

    def __init__(
        self, name: str, backend: Callable[[bool], NormalBackend], fit: Fit, warm: bool = True
    ) -> None:
        super().__init__(fit, warm)
        self.name = name
        self._make_backend = backend

    @cached_property
    def backend(self) -> NormalBackend:
        return self._make_backend(self.warm)

    def complete(self, rows: Floats, log_u: Floats, accuracy: float, out: Solutions) -> None:
        for row, k, draws in self.open_problems(rows, log_u, out):
            root, violation = normal_problems(self.fit, rows[row], k, log_u[row].take(draws, axis=0))
            own = out.at((row, slice(None), k))
            # Unlike indexing, `compress` and `take` keep rows contiguous, for quick sums down the columns.
            if self.prune:
                negligible = _single_constraint_loss(root, violation) > -np.log(accuracy)
                own.status[draws[negligible]] = BOUNDED
                own.possibility[draws[negligible]] = 0.0
                draws = draws[~negligible]
                violation = violation.compress(~negligible, axis=1)
            answers = self._solve(root, violation, max(accuracy, FINEST_ACCURACY))
            own.possibility[draws] = answers.possibility
            own.status[draws] = answers.status
            own.iterations[draws] += answers.iterations

    def _solve(self, root: Floats, violation: Floats, allowed_error: float) -> Solutions:
        """Solve the problem of each column of `violation`, asking again until its bounds are close."""
        answers = Solutions.pending((violation.shape[1],))
        attempts = [(tolerance, self.backend.stack) for tolerance in self.backend.tolerances]
        attempts.append((self.backend.tolerances[-1], 1))
        for tolerance, stack in attempts:
            waiting = np.flatnonzero(answers.unanswered)
            if len(waiting) == 0:
                break
            for start in range(0, len(waiting), stack):
                some = waiting[start : start + stack]
                stacked = violation.take(some, axis=1)
                proposal = self.backend.propose(root, stacked, tolerance)
                lower, upper = normal_bounds(root, stacked, proposal)
                failure = max(proposal.claim, Status.INACCURATE).value
                answers.possibility[some] = lower
                answers.status[some] = np.where(upper - lower <= allowed_error, SOLVED, failure)
                answers.iterations[some] += proposal.iterations
        return answers

    def forget(self) -> None:
        """Do nothing: starts come from Proposition 1 alone."""


def _single_constraint_loss(root: Floats, violation: Floats) -> Floats:
    """Return a lower bound on each draw's loss in (38): the most that one of its constraints costs alone."""
    variances = (root**2).sum(axis=1)[:, None]
    losses = np.maximum(violation, 0.0) ** 2 / variances / 2
    return losses.max(axis=0)
