"""The normal approximation on OSQP, many draws in one block-diagonal problem."""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import osqp
from scipy import sparse

from evsolve._util.arrays import Bools, Floats
from evsolve.model.problems import Status
from evsolve.programs.native import call_native
from evsolve.solvers.external.backends import NormalBackend, NormalProposal

_CLAIMS = {
    "solved": Status.SOLVED,
    "solved inaccurate": Status.INACCURATE,
    "maximum iterations reached": Status.ITERATION_LIMIT,
}
_LEAST_SCALE = 1e-3  # of a block: smaller violations are not magnified further
_BLOCKS_STEP = 32  # stacks are filled up to a multiple of this, so that a few workspaces serve them all


class StackedOsqp(NormalBackend):
    """Solves a stack of draws at once. Set-up costs more than solving, so OSQP's workspaces are kept."""

    tolerances = (1e-8, 1e-10, 1e-12)
    stack = 1024

    def __init__(self, warm: bool = True) -> None:
        super().__init__(warm)
        self._workspaces: dict[tuple[int, int, float], Any] = {}  # by block size, blocks and tolerance

    def propose(self, root: Floats, violation: Floats, tolerance: float) -> NormalProposal:
        size, n_draws = violation.shape
        # Blocks share one stopping test, so each is brought to unit size; the problem is homogeneous.
        row_scale = np.linalg.norm(root, axis=1)[:, None]
        normals = root / row_scale
        scaled = violation / row_scale
        block_scale = np.maximum(scaled.max(axis=0), _LEAST_SCALE)
        scaled /= block_scale

        result = self._solve(normals, scaled, tolerance)
        claim = _CLAIMS.get(result.info.status, Status.NUMERICAL_FAILURE)
        if claim == Status.NUMERICAL_FAILURE:
            return NormalProposal(None, None, claim, result.info.iter)
        w = _as_columns(result.x, size, n_draws) * block_scale
        multipliers = _as_columns(result.y, size, n_draws) * block_scale
        return NormalProposal(w, multipliers / row_scale, claim, result.info.iter)

    def _solve(self, normals: Floats, violation: Floats, tolerance: float) -> Any:
        """Return OSQP's result for normals @ w + violation <= 0, with one block for each column."""
        size, n_draws = violation.shape
        n_blocks = n_draws
        if n_draws > 1:
            n_blocks += -n_draws % _BLOCKS_STEP
        upper_bounds = np.ones((n_blocks, size))  # w = 0 solves the blocks that only fill the stack
        upper_bounds[:n_draws] = -violation.T
        multipliers = np.zeros((n_blocks, size))
        if self.warm:
            multipliers[:n_draws] = _start_multipliers(normals @ normals.T, violation).T

        key = (size, n_blocks, tolerance)
        solver = self._workspaces.pop(key, None) or _workspace(size, n_blocks, tolerance, self.warm)
        solver.update(Ax=np.tile(normals.ravel(order="F"), n_blocks), u=upper_bounds.ravel())
        solver.warm_start(x=(-multipliers @ normals).ravel(), y=multipliers.ravel())
        result = _run(solver)
        if result.info.rho_updates == 0:  # an adapted step size would make results depend on earlier calls
            self._workspaces[key] = solver
        return result


def _as_columns(stacked: Floats, size: int, n_draws: int) -> Floats:
    """Return the first blocks of one of OSQP's vectors as the columns of a contiguous matrix."""
    return np.ascontiguousarray(stacked.reshape(-1, size)[:n_draws].T)


def _run(solver: Any) -> Any:
    """Return the result of an OSQP solve, during which Ctrl-C still reaches Python.

    OSQP's status misses a signal in its last steps, but its own flag does not. Reading that spares
    `call_native` a thread, which costs more than a short solve.
    """
    solve = partial(solver.solve, raise_error=False)
    read_flag = _interrupt_flag(solver.ext.__file__)
    if read_flag is None:
        return call_native(solve, lambda result: result.info.status == "interrupted")
    return call_native(solve, lambda _: read_flag() != 0, may_forget=False)


@cache
def _interrupt_flag(library: str) -> Callable[[], int] | None:
    """Return the C function that tells whether OSQP's last solve got SIGINT; None where a build hides it."""
    return getattr(ctypes.CDLL(library), "osqp_is_interrupted", None)


def _workspace(size: int, n_blocks: int, tolerance: float, warm: bool) -> Any:
    """Set OSQP up to minimise |w|² / 2 under dense blocks of constraints, whose entries are still to come."""
    n_variables = size * n_blocks
    blocks = sparse.kron(sparse.identity(n_blocks), np.ones((size, size)), format="csc")
    solver = osqp.OSQP(algebra="builtin")  # or each call searches for the others
    solver.setup(
        sparse.identity(n_variables, format="csc"),
        np.zeros(n_variables),
        sparse.csc_matrix(blocks),
        np.full(n_variables, -np.inf),
        np.ones(n_variables),
        eps_abs=tolerance,
        eps_rel=0.0,
        rho=1.0,
        scaling=0,
        check_termination=1 if warm else 10,  # a warm start is usually the solution
        max_iter=20_000,
        verbose=False,
    )
    return solver


def _start_multipliers(covariance: Floats, violation: Floats) -> Floats:
    """Return the multipliers of β* in Proposition 1, a column a draw, from a guess of the active set.

    The broken constraints are held as equalities. Then those with negative multipliers are released, and
    newly broken ones are held.
    """
    broken = violation > 0
    multipliers = _held_multipliers(covariance, violation, broken)
    newly_broken = ~broken & (covariance @ multipliers < violation)
    held = (multipliers > 0) | newly_broken
    return np.maximum(_held_multipliers(covariance, violation, held), 0.0)


def _held_multipliers(covariance: Floats, violation: Floats, held: Bools) -> Floats:
    """Return the multipliers that make the `held` constraints equalities, a column a draw.

    This is Gauss-Jordan elimination on all draws at once, which is far quicker than a LAPACK call for each
    tiny system. A constraint that is not held gets a pivot row of zeros, and so a multiplier of zero.
    """
    size, n_draws = violation.shape
    augmented = np.empty((size, size + 1, n_draws))
    augmented[:, :size] = covariance[:, :, None]
    augmented[:, size] = violation
    for j in range(size):
        later_columns = augmented[:, j + 1 :]
        reciprocal = np.where(held[j], 1.0 / augmented[j, j], 0.0)
        pivot_row = later_columns[j] * reciprocal
        later_columns -= augmented[:, j, None] * pivot_row
        later_columns[j] = pivot_row
    return augmented[:, size]
