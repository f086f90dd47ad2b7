"""Two classes: the integrals (27) by adaptive Gauss-Kronrod quadrature, all rows at once.

With z = logit θ, m({0}) integrates (1 - possibility) times the logistic density above the fitted logit, and
m({1}) does so below it. The possibility only falls away from that logit, which bounds what a tail can hold.
"""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.special import expit

from evsolve._util.arrays import Floats, Ints
from evsolve.errors import SolverError
from evsolve.model.fitted import Fit
from evsolve.solvers.base import Chain

_GAUSS_POINTS = 10
_PANEL_ERROR = 3e-7  # between the two rules; the Kronrod rule, which is kept, is far better than that
_ACCURACY = 5e-7  # of each possibility
_TAIL = 2e-8
_EDGE = 18.0  # the logistic density holds less than _TAIL beyond it
_RARE = 0.01  # with a class of a smaller share, the errors above shrink in proportion
_STRETCH = 3.0  # z = _STRETCH * sinh(t) spreads the nodes as the density thins out
_FIRST_PANEL = 6.0  # standard deviations of the logit
_MAX_ROUNDS = 60
_MAX_NODES = 5000  # for a side; a smooth integrand needs a few dozen, and more means noise


class TwoClassMasses(NamedTuple):
    singletons: Floats  # (rows, 2)
    errors: Floats  # (rows, 2)
    nodes: Ints
    answered_by: Counter[str]


@cache
def kronrod_rule() -> tuple[Floats, Floats, Floats]:
    """Nodes on [0, 1], their weights, and the weights of the embedded Gauss rule."""
    n = _GAUSS_POINTS
    gauss, gauss_weights = legendre.leggauss(n)
    fine, fine_weights = legendre.leggauss(2 * n + 2)
    basis = legendre.legvander(fine, n + 1)
    # The added nodes are the roots of the polynomial orthogonal to all lower ones under the weight P_n.
    moments = (basis[:, : n + 1].T * fine_weights * basis[:, n]) @ basis
    added = legendre.legroots(np.append(np.linalg.solve(moments[:, :-1], -moments[:, -1]), 1.0))
    nodes = np.sort(np.concatenate([gauss, added.real]))
    weights = np.linalg.solve(legendre.legvander(nodes, 2 * n).T, np.eye(2 * n + 1)[0])
    embedded = np.zeros_like(weights)
    embedded[1::2] = gauss_weights / 2
    return (nodes + 1) / 2, weights, embedded


def two_class_masses(fit: Fit, solver: Chain, rows: Floats, totals: Floats) -> TwoClassMasses:
    """Side 2i + k integrates the possibility of class k at row i, in the logit of that class."""
    nodes, weights, embedded = kronrod_rule()
    resolution = min(totals[totals > 0].min() / totals.sum() / _RARE, 1.0)
    panel_error, least_tail, last = _PANEL_ERROR * resolution, _TAIL * resolution, _EDGE - np.log(resolution)

    def stretched(z: Floats) -> Floats:
        return np.arcsinh(np.clip(z, -last, last) / _STRETCH)

    logits = np.diff(fit.logits(rows), axis=1)
    peak = np.hstack([-logits, logits]).ravel()
    reach = np.repeat(_FIRST_PANEL * fit.logit_spread(rows), 2)
    n_sides, edge = len(peak), stretched(np.array(last))

    side, low, high = np.arange(n_sides), stretched(peak), stretched(peak + reach)
    outermost = np.ones(n_sides, dtype=bool)
    area, errors, used = np.zeros((3, n_sides))
    answered_by: Counter[str] = Counter()
    for _ in range(_MAX_ROUNDS):
        # A peak far below the edge leaves its first panel empty.
        high = np.where(outermost & (high <= -edge), edge, high)
        kept = high > low
        side, low, high, outermost = side[kept], low[kept], high[kept], outermost[kept]
        if not len(side) or used.max() > _MAX_NODES:
            break
        t = low[:, None] + (high - low)[:, None] * nodes
        z, panels, classes = _STRETCH * np.sinh(t), np.arange(len(side)), side % 2
        log_u = np.zeros((*z.shape, 2))
        log_u[panels, :, classes] = z
        solutions = solver.solve(rows[side // 2], log_u, _ACCURACY)
        answered_by += solutions.answered_by
        possibility = solutions.possibility[panels, :, classes]

        density = _STRETCH * np.cosh(t) / (2 + 2 * np.cosh(z)) * (high - low)[:, None]
        integrand = possibility * density
        value = (integrand * weights).sum(axis=1)
        error = np.abs(value - (integrand * embedded).sum(axis=1))
        # A drop before the first node is seen by neither rule.
        hidden = np.where(possibility[:, 0] < 0.9, density[:, 0] * nodes[0], 0.0) * (
            low == stretched(peak[side])
        )
        done = error + hidden <= panel_error
        tail = np.where(outermost & (high < edge), possibility[:, -1] * expit(-z[:, -1]), 0.0)
        extend, split = tail > least_tail, ~done
        area += np.bincount(side, value * done, n_sides)
        errors += np.bincount(side, (error + _ACCURACY * value) * done + tail * ~extend, n_sides)
        used += np.bincount(side, minlength=n_sides) * len(nodes)

        middle, beyond = (low + high) / 2, np.minimum(high + 2 * (high - low), edge)
        side = np.concatenate([side[split], side[split], side[extend]])
        low, high = (
            np.concatenate([low[split], middle[split], high[extend]]),
            np.concatenate([middle[split], high[split], beyond[extend]]),
        )
        outermost = np.arange(len(side)) >= 2 * split.sum()
    if len(side):
        raise SolverError(
            "The integrals that give the masses did not converge; try soft targets or an l2 penalty."
        )

    # Each side bounds the plausibility of its class, and so the mass of the other one.
    against = np.maximum(expit(-peak) - area, 0.0)
    errors += least_tail
    against[against < 2 * least_tail] = 0.0
    return TwoClassMasses(
        against.reshape(-1, 2)[:, ::-1],
        errors.reshape(-1, 2)[:, ::-1],
        used.reshape(-1, 2).sum(axis=1).astype(np.int64),
        answered_by,
    )
