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

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.errors import SolverError
from evsolve.model.families.links import Link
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
_STILL_HIGH = 0.9  # a possibility so near that of the peak hides no drop before it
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
    nodes: Floats  # how many were solved
    panels: list[Panels]
    resolution: float  # a smaller mass cannot be told from zero


@cache
def kronrod_rule() -> tuple[Floats, Floats, Floats]:
    """Return nodes on [0, 1], their weights, and the weights of the embedded Gauss rule."""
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
    """Return the share of the usual errors that is allowed, given the observations of each class."""
    share = totals[totals > 0].min() / totals.sum()
    return float(min(max(share / _RARE, _FINEST), 1.0))


def side_peaks(fit: Fit, queries: Floats) -> Floats:
    """Return the fitted logit of each side."""
    return np.outer(fit.logits(queries)[:, 1], [-1.0, 1.0]).ravel()


def side_possibilities(
    solver: Chain, queries: Floats, sides: Ints, z: Floats, accuracy: float
) -> tuple[Floats, Counter[str]]:
    """Return the possibilities that some sides' logits reach `z` (sides, nodes), and who solved them."""
    own_outcome = (np.arange(len(sides)), slice(None), sides % 2)
    log_u = np.zeros((*z.shape, 2))
    log_u[own_outcome] = z
    solutions = solver.solve(queries[sides // 2], log_u, accuracy)
    return solutions.possibility[own_outcome], solutions.answered_by


class _Pending(NamedTuple):
    """The intervals of t that are still to be integrated."""

    side: Ints
    low: Floats
    high: Floats
    outermost: Bools  # whether nothing beyond it has been looked at


class _Measured(NamedTuple):
    """What the rule found on each pending interval."""

    panels: Panels
    area: Floats
    error: Floats  # between the two rules
    unseen: Floats  # the most that can lie before the first node
    tail: Floats  # the most that can lie beyond an outermost interval


def integrate_sides(fit: Fit, solve: Solve, queries: Floats, totals: Floats) -> Sides:
    """Return the area of both sides of each query. `totals` are the observations of each class.

    Each side starts with one panel from its peak. A panel whose two rules disagree is halved, and one
    whose tail may still matter is followed by a longer one.
    """
    link = fit.family.link
    resolution = resolution_for(totals)
    panel_error = _PANEL_ERROR * resolution
    least_tail = _TAIL * resolution
    last_logit = -link.quantile(least_tail)

    def to_t(z: Floats) -> Floats:
        return np.arcsinh(np.clip(z, -last_logit, last_logit) / _STRETCH)

    peak = side_peaks(fit, queries)
    n_sides = len(peak)
    start = to_t(peak)
    edge = float(to_t(last_logit))
    first_end = to_t(peak + np.repeat(_FIRST_PANEL * fit.logit_spread(queries), 2))
    pending = _Pending(np.arange(n_sides), start, first_end, np.ones(n_sides, dtype=bool))

    area, errors, n_nodes = np.zeros((3, n_sides))
    finished: list[Panels] = []
    for _ in range(_MAX_ROUNDS):
        pending = _without_empty(pending, edge)
        if not len(pending.side):
            return Sides(peak, start, area, errors + least_tail, n_nodes, finished, 2 * least_tail)
        if n_nodes.max() > _MAX_NODES:
            break
        found = _measure(pending, solve, link, start, edge)
        done = found.error + found.unseen <= panel_error
        extend = found.tail > least_tail

        own_error = np.where(done, found.error + ACCURACY * found.area, 0.0)
        dropped_tail = np.where(extend, 0.0, found.tail)
        area += np.bincount(pending.side, np.where(done, found.area, 0.0), n_sides)
        errors += np.bincount(pending.side, own_error + dropped_tail, n_sides)
        n_nodes += np.bincount(pending.side, minlength=n_sides) * found.panels.possibility.shape[1]
        if fit.family.n_classes > 2:  # the masses of runs need the shapes of the sides too
            finished.append(Panels._make(part[done] for part in found.panels))
        pending = _following(pending, ~done, extend, edge)
    raise SolverError(
        "The integrals that give the masses did not converge; try soft targets or an l2 penalty."
    )


def _without_empty(pending: _Pending, edge: float) -> _Pending:
    """Drop the intervals of no width. A first one that ends below the range covers the whole range."""
    below_range = pending.outermost & (pending.high <= -edge)
    pending = pending._replace(high=np.where(below_range, edge, pending.high))
    kept = pending.high > pending.low
    return _Pending._make(part[kept] for part in pending)


def _measure(pending: _Pending, solve: Solve, link: Link, start: Floats, edge: float) -> _Measured:
    """Apply the rule to each pending interval."""
    side, low, high, outermost = pending
    nodes, weights, embedded = kronrod_rule()
    width = (high - low)[:, None]
    t = low[:, None] + width * nodes
    z = _STRETCH * np.sinh(t)
    possibility = solve(side, z)
    density = _STRETCH * np.cosh(t) * np.exp(link.log_density(z)) * width
    integrand = possibility * density

    area = (integrand * weights).sum(axis=1)
    error = np.abs(area - (integrand * embedded).sum(axis=1))
    # A drop between the peak and the first node is seen by neither rule.
    dropped_early = (low == start[side]) & (possibility[:, 0] < _STILL_HIGH)
    unseen = np.where(dropped_early, density[:, 0] * nodes[0], 0.0)
    tail = np.where(outermost & (high < edge), possibility[:, -1] * link.cdf(-z[:, -1]), 0.0)
    return _Measured(Panels(side, low, high, possibility, integrand), area, error, unseen, tail)


def _following(pending: _Pending, split: Bools, extend: Bools, edge: float) -> _Pending:
    """Return the halves of the intervals to split, then one of twice the width after each one to extend."""
    side, low, high, _ = pending
    middle = (low + high) / 2
    beyond = np.minimum(high + 2 * (high - low), edge)
    n_halves = 2 * np.count_nonzero(split)
    return _Pending(
        side=np.concatenate([side[split], side[split], side[extend]]),
        low=np.concatenate([low[split], middle[split], high[extend]]),
        high=np.concatenate([middle[split], high[split], beyond[extend]]),
        outermost=np.arange(n_halves + np.count_nonzero(extend)) >= n_halves,
    )
