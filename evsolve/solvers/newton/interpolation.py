"""Many problems of one row from one interpolant, where the classes are few and evaluations are costly.

β enters (37) only through the K - 1 logits at x, so all of a row's problems minimise one smooth profile
function of those logits. It is sampled in coordinates w in which (38a) is |w|², on a Gauss-Hermite grid,
which keeps the error small where the possibility is large.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.polynomial import hermite

from evsolve._util.arrays import Floats, row_blocks
from evsolve.model.fitted import Fit
from evsolve.model.priors import against_class
from evsolve.model.problems import Solutions, Status

_RADIUS = 6.5  # solutions beyond it are left to the solver, whose planes soon dismiss them
_POINTS = (9, 13, 20)  # on each axis, tried in turn
_FEWEST_DRAWS = 500
_PROBLEMS_A_NODE = 6  # a node costs several evaluations, and a problem solved directly about one
_MAX_STEPS = 25
_NODE_ACCURACY = 0.05  # of the accuracy asked for, since interpolation magnifies the nodes' errors
_TAIL = 4.0  # times the accuracy: last terms that make a finer grid needless
_SAFETY = 10.0  # how far the predicted gain of a step may fall short of the gain that remains


def interpolate(
    fit: Fit,
    profile: Callable[[Floats, float], Floats],
    x: Floats,
    log_u: Floats,
    accuracy: float,
    out: Solutions,
) -> None:
    """Answer what an interpolant can, for the single row of `out`. `profile` solves (29) at given logits."""
    n_draws, n_classes = log_u.shape
    dimension = n_classes - 1
    if n_draws < _FEWEST_DRAWS:
        return
    centre, root = fit.logits(x[None])[0], np.zeros((n_classes, dimension))
    root[1:] = np.linalg.cholesky(fit.logit_covariance(x[None])[0, 1:, 1:])
    # With many training rows most possibilities are negligible, and cost the solver nothing.
    margins = centre - log_u[:_FEWEST_DRAWS]
    spread = np.linalg.norm(root[:, None] - root, axis=2) + np.eye(n_classes)
    distance = ((margins[:, None, :] - margins[:, :, None]) / spread).max(axis=2)
    problems = np.mean((distance > 0) & (distance < _RADIUS)) * log_u.size
    affordable = [points for points in _POINTS if points**dimension * _PROBLEMS_A_NODE <= problems]
    if not affordable:
        return
    for points in affordable:
        axis = hermite.hermgauss(points)[0]
        grid = np.stack(np.meshgrid(*[axis] * dimension, indexing="ij"), axis=-1).reshape(-1, dimension)
        series = profile(centre + grid @ root.T, _NODE_ACCURACY * accuracy).reshape((points,) * dimension)
        if not np.isfinite(series).all():
            return
        for _ in range(dimension):
            series = np.tensordot(series, np.linalg.inv(_basis(axis, points)), (0, 0))
        if _last_terms(series).sum() < _TAIL * accuracy:
            break

    for k in range(n_classes):
        contrasts = against_class(n_classes, k)
        for block in row_blocks(n_draws, points ** (dimension - 1)):
            loss = _minimise(series, contrasts @ root, contrasts @ (log_u[block] - centre).T, accuracy)
            found = np.flatnonzero(np.isfinite(loss))
            at = 0, block.start + found, k
            out.possibility[at], out.status[at] = np.exp(-np.maximum(loss[found], 0.0)), Status.SOLVED


def _minimise(series: Floats, normals: Floats, room: Floats, accuracy: float) -> Floats:
    """The least of the interpolant under normals @ w <= room, a column a draw; NaN where left to the solver.

    Its Hessian is near the identity, so projected gradient steps converge fast.
    """
    points, loss = len(series), np.full(room.shape[1], np.nan)
    open_draws = np.flatnonzero((room < 0).any(axis=0))
    w = _project(np.zeros((len(normals), len(open_draws))), normals, room[:, open_draws])
    for _ in range(_MAX_STEPS):
        inside = (w**2).sum(axis=0) <= _RADIUS**2
        open_draws, w = open_draws[inside], w[:, inside]
        if not len(open_draws):
            break
        bases = [_basis(coordinate, points) for coordinate in w]
        value = _evaluate(series, bases)
        gradient = np.array([_evaluate(_derivative(series, axis), bases) for axis in range(len(w))])
        step = _project(w - gradient, normals, room[:, open_draws]) - w
        gain = -(step * (gradient + step / 2)).sum(axis=0)
        allowed = np.minimum(accuracy * np.exp(np.minimum(value, 30.0)), 0.1)
        done = _SAFETY * np.abs(gain) < allowed
        # The last two degrees, in absolute value, stand for all that the series leaves out.
        doubt = _evaluate(_last_terms(series), [np.abs(basis[:, done]) for basis in bases])
        loss[open_draws[done]] = np.where(doubt < allowed[done], (value - gain)[done], np.nan)
        open_draws, w = open_draws[~done], (w + step)[:, ~done]
    return loss


def _basis(w: Floats, points: int) -> Floats:
    """(points, len(w)): Hermite polynomials, scaled so that exp(-w² / 2) times each stays below about 1."""
    norms = np.cumprod(np.sqrt(np.maximum(2.0 * np.arange(points), 1.0)))
    return hermite.hermvander(w, points - 1).T / norms[:, None]


def _derivative(series: Floats, axis: int) -> Floats:
    lowering = np.diag(np.sqrt(2.0 * np.arange(1, len(series))), 1)
    return np.moveaxis(np.tensordot(lowering, series, (1, axis)), 0, axis)


def _last_terms(series: Floats) -> Floats:
    return np.abs(series) * (np.indices(series.shape) >= len(series) - 2).any(axis=0)


def _evaluate(series: Floats, bases: list[Floats]) -> Floats:
    value = series @ bases[-1]
    for basis in reversed(bases[:-1]):
        value = np.einsum("...an,an->...n", value, basis)
    return value


def _project(w: Floats, normals: Floats, room: Floats) -> Floats:
    """The nearest feasible points: of the few sets of active constraints, the one whose dual is largest."""
    violation, gram = normals @ w - room, normals @ normals.T
    nearest, largest = w, np.zeros(w.shape[1])
    for size in range(1, len(normals) + 1):
        for active in map(list, combinations(range(len(normals)), size)):
            multipliers = np.linalg.inv(gram[np.ix_(active, active)]) @ violation[active]
            dual = (multipliers * violation[active]).sum(axis=0) * (multipliers.min(axis=0) >= 0)
            nearest = np.where(dual > largest, w - normals[active].T @ multipliers, nearest)
            largest = np.maximum(dual, largest)
    return nearest
