"""From the sides of a row's thresholds to its masses, which lie on runs of classes.

At one uniform number, the possibilities rise to 1 at the class drawn and fall again. So the *commonality* of
the run from a to b, the mass of all runs that hold it, is the integral of the lesser of two sides: "at most
a" and "at least b". One falls where the other rises, so it is the sum of their tails from where they cross.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from evsolve._simd.jit import inlined, kernel
from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.inference.predictive.estimates import MARGIN, Estimates
from evsolve.inference.predictive.quadrature import Panels, Sides, kronrod_rule
from evsolve.model.families.links import Link

_BISECTIONS = 20  # the sum is stationary at the crossing, so its error is the square of theirs


@cache
def run_ends(n_classes: int) -> tuple[Ints, Ints]:
    """The first and the last class of each run, the shorter runs first."""
    length, last = np.triu_indices(n_classes)
    return last - length, last


@cache
def _is_run(n_classes: int) -> Floats:
    """(first, last): 1 where the first class is not after the last."""
    return np.tri(n_classes).T


def run_sets(n_classes: int) -> Bools:
    (first, last), classes = run_ends(n_classes), np.arange(n_classes)
    return (classes >= first[:, None]) & (classes <= last[:, None])


def run_masses(sides: Sides, link: Link, centre: Floats) -> Estimates:
    """The mass of each run, and for each row one bound on the errors. No belief exceeds `centre`."""
    n_rows, n_classes = centre.shape
    below, above = sides.area.reshape(n_rows, -1, 2).transpose(2, 0, 1)
    passed = link.cdf(sides.peak.reshape(n_rows, -1, 2)[:, :, 1])
    # Entry (a + 1, b) is the commonality of the run from a to b; the borders are zero.
    common, at = np.zeros((n_rows, n_classes + 1, n_classes + 1)), np.arange(n_classes - 1)
    common[:, 1, 0] = 1.0
    common[:, at + 2, at + 1] = passed + above
    common[:, at + 1, at] += below - passed
    common[:, at + 1, at + 1] = below + above
    if n_classes > 2 and sides.panels:
        _cross(_Tails.of(sides), sides.start, common)
    mass = _is_run(n_classes) * (
        common[:, 1:, :-1] - common[:, :-1, :-1] - common[:, 1:, 1:] + common[:, :-1, 1:]
    )
    found = _within(np.where(mass < sides.resolution, 0.0, mass), centre)
    error = sides.error.reshape(n_rows, -1).sum(axis=1) + np.abs(found - mass).max(axis=(1, 2))
    nodes = sides.nodes.reshape(n_rows, -1).sum(axis=1).astype(np.int64)
    return Estimates(found[:, *run_ends(n_classes)], error[:, None], nodes)


def _within(mass: Floats, centre: Floats) -> Floats:
    """(rows, first, last). What a run's belief has above its probability moves to the whole frame."""
    mass[:, 0, -1] = 0.0
    belief = mass[:, ::-1].cumsum(axis=1)[:, ::-1].cumsum(axis=2)
    ceiling = (centre[:, None] * _is_run(centre.shape[1])).cumsum(axis=2) * (1 - MARGIN)
    ceiling[:, 0, -1] = 1.0
    if (excessive := belief > ceiling).any():
        ratio = np.divide(ceiling, belief, out=np.ones_like(mass), where=excessive)
        mass *= np.minimum.accumulate(np.minimum.accumulate(ratio, axis=1)[:, :, ::-1], axis=2)[:, :, ::-1]
    mass[:, 0, -1] = np.maximum(1 - mass.sum(axis=(1, 2)), 0.0)
    return mass


class _Tails(NamedTuple):
    """The panels in order, with Chebyshev series for the possibility and for the area beyond a point."""

    first: Ints  # (sides + 1,): where each side's panels begin
    low: Floats
    high: Floats
    possibility: Floats
    tail: Floats

    @classmethod
    def of(cls, sides: Sides) -> "_Tails":
        panels = Panels(*map(np.concatenate, zip(*sides.panels, strict=True)))
        order = np.lexsort((panels.low, panels.side))
        side, low, high, possibility, integrand = Panels._make(each[order] for each in panels)
        first, (to_series, to_tail) = np.searchsorted(side, np.arange(len(sides.area) + 1)), _series_maps()
        tail, areas = integrand @ to_tail, np.cumsum(integrand @ kronrod_rule()[1])
        tail[:, 0] += areas[first[side + 1] - 1] - areas
        return cls(first, low, high, possibility @ to_series, tail)


@cache
def _series_maps() -> tuple[np.ndarray, np.ndarray]:
    nodes = 2 * kronrod_rule()[0] - 1
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1))
    return to_series.T, chebyshev.chebint(to_series, lbnd=1, scl=-0.5).T


@kernel
def _cross(tails: _Tails, start: Floats, common: Floats) -> None:
    n_queries = common.shape[1] - 2
    for row in range(len(common)):
        for a in range(n_queries - 1):
            for b in range(a + 2, n_queries + 1):
                at_most, at_least = 2 * (row * n_queries + a), 2 * (row * n_queries + b) - 1
                low, high = start[at_least], -start[at_most]
                for _ in range(_BISECTIONS):
                    t = (low + high) / 2
                    falling = _value(tails, tails.possibility, at_least, t)
                    rising = _value(tails, tails.possibility, at_most, -t)
                    low, high = (t, high) if falling > rising else (low, t)
                area = _value(tails, tails.tail, at_least, low) + _value(tails, tails.tail, at_most, -low)
                common[row, a + 1, b] = area
                if area == 0.0:
                    break


@inlined
def _value(tails: _Tails, series: Floats, side: int, t: float) -> float:
    """Clenshaw's recurrence on the panel that holds t; zero beyond the last."""
    for panel in range(tails.first[side], tails.first[side + 1]):
        if t < tails.high[panel]:
            x = 2 * (t - tails.low[panel]) / (tails.high[panel] - tails.low[panel]) - 1
            later = latest = 0.0
            for degree in range(series.shape[1] - 1, 0, -1):
                later, latest = 2 * x * later + (series[panel, degree] - latest), later
            return x * later + series[panel, 0] - latest
    return 0.0
