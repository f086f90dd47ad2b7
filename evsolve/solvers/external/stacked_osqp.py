"""The normal approximation on OSQP, many draws in one block-diagonal problem."""

from functools import partial

import numpy as np
import osqp
from scipy import sparse

from evsolve._util.arrays import Floats
from evsolve.model.problems import Status
from evsolve.programs.native import call_native
from evsolve.solvers.external.backends import NormalBackend, NormalProposal

_CLAIMS = {
    "solved": Status.SOLVED,
    "solved inaccurate": Status.INACCURATE,
    "maximum iterations reached": Status.ITERATION_LIMIT,
}


class StackedOsqp(NormalBackend):
    tolerances = (1e-8, 1e-10, 1e-12)
    stack = 1024

    def propose(self, root: Floats, violation: Floats, tolerance: float) -> NormalProposal:
        size, draws = violation.shape
        # Blocks share one stopping test, so each is brought to unit size; the problem is homogeneous.
        row_scale = np.linalg.norm(root, axis=1)[:, None]
        normals, scaled = root / row_scale, violation / row_scale
        block_scale = np.maximum(scaled.max(axis=0), 1e-3)
        scaled /= block_scale
        total = size * draws
        solver = osqp.OSQP(algebra="builtin")  # or each call searches for the others
        solver.setup(
            _stacked(np.ones((1, 1)), total),
            np.zeros(total),
            _stacked(normals, draws),
            np.full(total, -np.inf),
            -scaled.ravel(order="F"),
            eps_abs=tolerance,
            eps_rel=0.0,
            rho=1.0,
            scaling=0,
            check_termination=10,
            max_iter=20_000,
            verbose=False,
        )
        if self.warm:
            start = _start_multipliers(normals @ normals.T, scaled)
            solver.warm_start(x=(-normals.T @ start).ravel(order="F"), y=start.ravel(order="F"))
        result = call_native(
            partial(solver.solve, raise_error=False), lambda each: each.info.status == "interrupted"
        )
        claim = _CLAIMS.get(result.info.status, Status.NUMERICAL_FAILURE)
        if claim == Status.NUMERICAL_FAILURE:
            return NormalProposal(None, None, claim, result.info.iter)
        w, multipliers = (np.reshape(part, (draws, size)).T * block_scale for part in (result.x, result.y))
        return NormalProposal(w, multipliers / row_scale, claim, result.info.iter)


def _stacked(block: Floats, count: int) -> sparse.csc_matrix:
    """Copies of a square block along the diagonal. `sparse.kron` would cost as much as the solve."""
    (columns, rows), size = np.nonzero(block.T), len(block)
    starts = np.append(0, np.tile(np.bincount(columns, minlength=size), count).cumsum())
    entries = np.tile(block[rows, columns], count), (rows + size * np.arange(count)[:, None]).ravel(), starts
    return sparse.csc_matrix(entries, shape=(size * count, size * count))


def _start_multipliers(covariance: Floats, violation: Floats) -> Floats:
    """Those of β* in Proposition 1, with the broken constraints as equalities, less any that then pull."""
    identity, held = np.eye(len(covariance)), violation.T > 0
    for _ in range(2):
        system = np.where(held[:, :, None] & held[:, None, :], covariance, identity)
        multipliers = np.linalg.solve(system, (violation.T * held)[:, :, None])[:, :, 0]
        held = (multipliers > 0) | (~held & (multipliers @ covariance < violation.T))
    return np.maximum(multipliers.T, 0.0)
