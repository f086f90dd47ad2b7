"""Many problems of one row from one interpolant, where the classes are few and evaluations are costly.

β enters (37) only through the K - 1 logits at x, so all of a row's problems minimise one smooth profile
function of those logits. It is sampled on a Chebyshev grid in coordinates w in which (38a) is |w|².
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.polynomial import chebyshev

from evsolve.arrays import Floats
from evsolve.model.coordinates import row_blocks
from evsolve.model.fitted import Fit
from evsolve.model.priors import against_class
from evsolve.model.problems import Solutions, Status

_RADIUS = 6.5  # of the grid; solutions beyond it are left to the solver, whose planes soon dismiss them
_POINTS = (8, 11, 16, 24)  # on each axis, tried in turn
_PROBLEMS_A_NODE = 10  # a node costs several evaluations, and a problem solved directly about one
_MAX_STEPS = 25


def interpolate(
    fit: Fit, profile: Callable[[Floats, float], Floats], x: Floats, log_u: Floats, accuracy: float, out: Solutions
) -> None:
    """Answer what an interpolant can, for the single row of `out`. `profile` solves (29) at given logits."""
    n_draws, n_classes = log_u.shape
    dimension = n_classes - 1
    affordable = [points for points in _POINTS if points**dimension * _PROBLEMS_A_NODE <= n_draws * dimension]
    if not affordable or n_draws < 500:
        return
    centre, root = fit.logits(x[None])[0], np.zeros((n_classes, dimension))
    root[1:] = np.linalg.cholesky(fit.logit_covariance(x[None])[0, 1:, 1:])
    for points in affordable:
        axis = chebyshev.chebpts1(points)
        grid = np.stack(np.meshgrid(*[axis] * dimension, indexing="ij"), axis=-1).reshape(-1, dimension)
        series = profile(centre + _RADIUS * grid @ root.T, accuracy / 20).reshape((points,) * dimension)
        if not np.isfinite(series).all():
            return
        for _ in range(dimension):
            series = np.tensordot(series, np.linalg.inv(chebyshev.chebvander(axis, points - 1)), (0, 1))
        last_two = (np.indices(series.shape) >= points - 2).any(axis=0)
        if np.abs(series[last_two]).sum() < accuracy:
            break
    else:
        return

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
    loss = np.full(room.shape[1], np.nan)
    open_draws = np.flatnonzero((room < 0).any(axis=0))
    w = _project(np.zeros((len(normals), len(open_draws))), normals, room[:, open_draws])
    for _ in range(_MAX_STEPS):
        inside = np.abs(w).max(axis=0) <= _RADIUS
        open_draws, w = open_draws[inside], w[:, inside]
        if not len(open_draws):
            break
        value, gradient = _value_and_gradient(series, w)
        step = _project(w - gradient, normals, room[:, open_draws]) - w
        gain = -(step * (gradient + step / 2)).sum(axis=0)
        done = 20 * np.abs(gain) < accuracy * np.exp(np.minimum(value, 12.0))
        loss[open_draws[done]] = (value - gain)[done]
        open_draws, w = open_draws[~done], (w + step)[:, ~done]
    return loss


def _value_and_gradient(series: Floats, w: Floats) -> tuple[Floats, Floats]:
    points = len(series)
    derivative = chebyshev.chebder(np.eye(points), scl=1 / _RADIUS).T
    bases = [chebyshev.chebvander(coordinate / _RADIUS, points - 1).T for coordinate in w]
    slopes = [derivative @ basis[:-1] for basis in bases]
    value = np.tensordot(series, bases[0], (0, 0))
    gradient = [np.tensordot(series, slopes[0], (0, 0))]
    for basis, slope in zip(bases[1:], slopes[1:], strict=True):
        gradient = [np.einsum("a...n,an->...n", part, basis) for part in gradient]
        gradient.append(np.einsum("a...n,an->...n", value, slope))
        value = np.einsum("a...n,an->...n", value, basis)
    return value, np.array(gradient)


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
