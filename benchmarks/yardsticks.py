"""The peers that evsolve is timed against, each set up as well as it can be.

They share no code with the product, and are never charged for set-up or for the trivial class.
"""

import contextlib
import io
import time
import warnings

import cvxpy as cp
import numpy as np
import osqp
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.optimize import minimize, nnls


class Plain:
    """The model on standardised features, with the first class as baseline."""

    def __init__(self, features, codes, soft):
        self.varies = features.std(axis=0) > 0
        self.mean = features.mean(axis=0)[self.varies]
        self.scale = features.std(axis=0)[self.varies]
        self.design = self.extend(features)
        self.transposed = np.ascontiguousarray(self.design.T)
        self.n_classes = n_classes = codes.max() + 1
        self.targets = np.eye(n_classes)[codes]
        if soft:
            sizes = np.bincount(codes)[codes, None]
            self.targets = (self.targets * sizes + 1) / (sizes + n_classes)
        self.moments = (self.targets[:, 1:].T @ self.design).ravel()

    def extend(self, features):
        return np.column_stack([np.ones(len(features)), (features[:, self.varies] - self.mean) / self.scale])

    def probabilities(self, beta):
        logits = beta.reshape(self.n_classes - 1, -1) @ self.transposed
        top = np.maximum(logits.max(axis=0), 0.0)
        odds = np.exp(logits - top)
        normaliser = odds.sum(axis=0) + np.exp(-top)
        return odds / normaliser, (np.log(normaliser) + top).sum()

    def loss_and_gradient(self, beta):
        probabilities, log_normaliser = self.probabilities(beta)
        return log_normaliser - self.moments @ beta, (probabilities @ self.design).ravel() - self.moments

    def hessian(self, beta):
        p, _ = self.probabilities(beta)
        blocks = range(self.n_classes - 1)
        return np.block(
            [[(self.transposed * (p[a] * ((a == b) - p[b]))) @ self.design for b in blocks] for a in blocks]
        )

    def maximise(self):
        """Newton's method, for data that are not separated."""
        self.beta = np.zeros(len(self.moments))
        for _ in range(100):
            self.least, gradient = self.loss_and_gradient(self.beta)
            hessian = self.hessian(self.beta)
            step = np.linalg.solve(hessian, gradient)
            while self.loss_and_gradient(self.beta - step)[0] > self.least + 1e-9:
                step /= 2
            self.beta = self.beta - step
            if gradient @ step < 1e-20:
                break
        self.whitener = np.linalg.inv(np.linalg.cholesky(hessian)).T

    def constraints(self, x, k, u):
        contrasts = np.delete(np.eye(self.n_classes) - np.eye(self.n_classes)[k], k, axis=0)
        return np.kron(contrasts[:, 1:], self.extend(x)), contrasts @ np.log(u).T


def ecos(plain, x, problems, least, budget, **options):
    """Return ECOS's seconds a problem and its possibilities (NaN where it fails), within the budget."""
    blocks = plain.n_classes - 1
    width = plain.design.shape[1]
    beta = cp.Variable(blocks * width)
    matrix = cp.Parameter((blocks, beta.size))
    bounds = cp.Parameter(blocks)
    logits = plain.design @ cp.reshape(beta, (width, blocks), order="F")
    normalisers = cp.log_sum_exp(cp.hstack([np.zeros((len(plain.design), 1)), logits]), axis=1)
    program = cp.Problem(cp.Minimize(cp.sum(normalisers) - plain.moments @ beta), [matrix @ beta <= bounds])
    matrix.value, bounds.value = plain.constraints(x, *problems[0])
    program.get_problem_data(cp.ECOS, enforce_dpp=True)

    def solve(k, u):
        values = plain.constraints(x, k, u)
        start = time.perf_counter()
        matrix.value, bounds.value = values
        try:
            value = program.solve(solver=cp.ECOS, **options)
        except cp.SolverError:
            value = np.nan
        return time.perf_counter() - start, np.exp(least - value)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _within(budget, solve, problems)


def slsqp(plain, x, problems, budget):
    """Time SLSQP as `ecos` is timed: in whitened coordinates, with the analytic gradient, from β*."""

    def objective(w):
        loss, gradient = plain.loss_and_gradient(plain.beta + plain.whitener @ w)
        return loss - plain.least, gradient @ plain.whitener

    def solve(k, u):
        matrix, bounds = plain.constraints(x, k, u)
        normals = matrix @ plain.whitener
        room = bounds - matrix @ plain.beta
        root = np.linalg.cholesky(normals @ normals.T)
        star = -nnls(root.T, solve_triangular(root, -room, lower=True))[0] @ normals
        constraint = {"type": "ineq", "fun": lambda w: room - normals @ w, "jac": lambda w: -normals}
        start = time.perf_counter()
        result = minimize(
            objective, star, jac=True, method="SLSQP", constraints=constraint, options={"ftol": 1e-8}
        )
        return time.perf_counter() - start, np.exp(-result.fun)

    return _within(budget, solve, problems)


def _within(budget, solve, problems):
    results = []
    for k, u in problems:
        results.append(solve(k, u))
        if sum(seconds for seconds, _ in results) > budget:
            break
    seconds, values = np.array(results).T
    return seconds.mean(), values


def stacked_osqp(plain, x, u):
    """Return the seconds for all draws, each class as one block-diagonal problem, and the possibilities."""
    seconds = 0.0
    possibility = np.ones_like(u)
    for k in range(plain.n_classes):
        matrix, bounds = plain.constraints(x, k, u)
        normals = matrix @ plain.whitener
        room = bounds.T - matrix @ plain.beta
        precision = np.linalg.inv(normals @ normals.T)
        open_draws = (room < 0).any(axis=1)
        if not open_draws.any():
            continue
        upper = room[open_draws].ravel()
        quadratic = sparse.kron(sparse.identity(open_draws.sum()), sparse.triu(precision), format="csc")
        identity = sparse.identity(len(upper), format="csc")
        start = time.perf_counter()
        solver = osqp.OSQP()
        with contextlib.redirect_stdout(io.StringIO()):
            solver.setup(
                quadratic,
                0 * upper,
                identity,
                upper - np.inf,
                upper,
                eps_abs=1e-7,
                eps_rel=1e-7,
                verbose=False,
            )
            z = solver.solve(raise_error=False).x.reshape(-1, len(precision))
        seconds += time.perf_counter() - start
        possibility[open_draws, k] = np.exp(-((z @ precision) * z).sum(axis=1) / 2)
    return seconds, possibility
