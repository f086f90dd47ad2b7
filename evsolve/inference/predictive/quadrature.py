"""Two outcomes: the integrals (27) by adaptive Gauss-Kronrod quadrature, all rows at once.

A *side* is an outcome at a query. Its possibility is 1 up to its fitted logit, the peak, and only falls
beyond it, which bounds what a tail can hold. Its area is the integral beyond the peak of that possibility
times the link's density: how far its plausibility lies above its probability.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from evsolve._util.arrays import Floats, Ints
from evsolve.errors import SolverError
from evsolve.model.fitted import Fit
from evsolve.solvers.base import Chain

_GAUSS_POINTS = 10
_PANEL_ERROR = 3e-7  # between the two rules; the Kronrod rule, which is kept, is far better than that
ACCURACY = 5e-7  # of each possibility
_TAIL = 2e-8
_RARE = 0.01  # with a class of a smaller share, the errors above shrink in proportion
_FINEST = 1e-6  # the most that they shrink, since smaller errors would be lost in rounding
_STRETCH = 3.0  # z = _STRETCH * sinh(t) spreads the nodes as the density thins out
_FIRST_PANEL = 6.0  # standard deviations of the logit
_MAX_ROUNDS = 60
_MAX_NODES = 5000  # for a side; a smooth integrand needs a few dozen, and more means noise

Solve = Callable[[Ints, Floats], Floats]  # the possibilities of some sides at some logits


class Panels(NamedTuple):
    """Intervals of t on which the integrand is as good as a polynomial."""

    side: Ints
    low: Floats
    high: Floats
    possibility: Floats  # (panels, nodes)
    integrand: Floats


class Sides(NamedTuple):
    """Side 2i + k is outcome k at query i."""

    peak: Floats
    start: Floats  # the peak, in t
    area: Floats
    error: Floats
    nodes: Floats
    panels: list[Panels]
    resolution: float  # a smaller mass cannot be told from zero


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


def resolution_for(totals: Floats) -> float:
    """The share of the usual errors that is allowed, given the observations of each class."""
    share = totals[totals > 0].min() / totals.sum()
    return float(min(max(share / _RARE, _FINEST), 1.0))


def side_peaks(fit: Fit, queries: Floats) -> Floats:
    return np.outer(fit.logits(queries)[:, 1], [-1.0, 1.0]).ravel()


def side_possibilities(
    solver: Chain, queries: Floats, sides: Ints, z: Floats, accuracy: float
) -> tuple[Floats, Counter[str]]:
    """That the logits of some sides reach `z` (sides, nodes), and who solved them."""
    at, log_u = (np.arange(len(sides)), slice(None), sides % 2), np.zeros((*z.shape, 2))
    log_u[at] = z
    solutions = solver.solve(queries[sides // 2], log_u, accuracy)
    return solutions.possibility[at], solutions.answered_by


def integrate_sides(fit: Fit, solve: Solve, queries: Floats, totals: Floats) -> Sides:
    (nodes, weights, embedded), link = kronrod_rule(), fit.family.link
    resolution = resolution_for(totals)
    panel_error, least_tail = _PANEL_ERROR * resolution, _TAIL * resolution
    last = -link.quantile(least_tail)

    def stretched(z: Floats) -> Floats:
        return np.arcsinh(np.clip(z, -last, last) / _STRETCH)

    peak, reach = side_peaks(fit, queries), np.repeat(_FIRST_PANEL * fit.logit_spread(queries), 2)
    n_sides, start, edge = len(peak), stretched(peak), stretched(last)
    side, low, high = np.arange(n_sides), start, stretched(peak + reach)
    outermost, finished = np.ones(n_sides, dtype=bool), []
    area, errors, used = np.zeros((3, n_sides))
    for _ in range(_MAX_ROUNDS):
        # A peak far below the edge leaves its first panel empty.
        high = np.where(outermost & (high <= -edge), edge, high)
        kept = high > low
        side, low, high, outermost = side[kept], low[kept], high[kept], outermost[kept]
        if not len(side) or used.max() > _MAX_NODES:
            break
        t = low[:, None] + (high - low)[:, None] * nodes
        z = _STRETCH * np.sinh(t)
        possibility = solve(side, z)
        density = _STRETCH * np.cosh(t) * np.exp(link.log_density(z)) * (high - low)[:, None]
        integrand = possibility * density
        value = (integrand * weights).sum(axis=1)
        error = np.abs(value - (integrand * embedded).sum(axis=1))
        # A drop before the first node is seen by neither rule.
        hidden = np.where((possibility[:, 0] < 0.9) & (low == start[side]), density[:, 0] * nodes[0], 0.0)
        done = error + hidden <= panel_error
        tail = np.where(outermost & (high < edge), possibility[:, -1] * link.cdf(-z[:, -1]), 0.0)
        extend, split = tail > least_tail, ~done
        area += np.bincount(side, value * done, n_sides)
        errors += np.bincount(side, (error + ACCURACY * value) * done + tail * ~extend, n_sides)
        used += np.bincount(side, minlength=n_sides) * len(nodes)
        if fit.family.n_gaps:
            finished.append(Panels(side[done], low[done], high[done], possibility[done], integrand[done]))

        middle, beyond = (low + high) / 2, np.minimum(high + 2 * (high - low), edge)
        side = np.concatenate([side[split], side[split], side[extend]])
        low = np.concatenate([low[split], middle[split], high[extend]])
        high = np.concatenate([middle[split], high[split], beyond[extend]])
        outermost = np.arange(len(side)) >= 2 * split.sum()
    if len(side):
        raise SolverError(
            "The integrals that give the masses did not converge; try soft targets or an l2 penalty."
        )
    return Sides(peak, start, area, errors + least_tail, used, finished, 2 * least_tail)
