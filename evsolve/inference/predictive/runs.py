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
    """Return the first and the last class of each run, the shorter runs first."""
    length, last = np.triu_indices(n_classes)
    return last - length, last


@cache
def _is_run(n_classes: int) -> Floats:
    """Return a table (first, last) that is 1 where the first class is not after the last."""
    return np.tri(n_classes).T


def run_sets(n_classes: int) -> Bools:
    """Return (runs, K): which classes each run holds."""
    first, last = run_ends(n_classes)
    classes = np.arange(n_classes)
    return (classes >= first[:, None]) & (classes <= last[:, None])


def vacuous_runs(n_rows: int, n_classes: int) -> Estimates:
    """Return total ignorance for each row: all the mass is on the longest run."""
    mass = np.zeros((n_rows, n_classes * (n_classes + 1) // 2))
    mass[:, -1] = 1.0
    return Estimates(mass, np.zeros((n_rows, 1)), np.zeros(n_rows, np.int64))


def run_masses(sides: Sides, link: Link, centre: Floats) -> Estimates:
    """Return the mass of each run, and for each row one bound on the errors. No belief exceeds `centre`."""
    n_rows, n_classes = centre.shape
    common = _commonalities(sides, link, n_rows, n_classes)
    # A run's mass is its commonality, less those of the two runs one class longer, plus that of their union.
    mass = common[:, 1:, :-1] - common[:, :-1, :-1] - common[:, 1:, 1:] + common[:, :-1, 1:]
    mass *= _is_run(n_classes)
    valid = _below_probabilities(np.where(mass < sides.resolution, 0.0, mass), centre)

    repair = np.abs(valid - mass).max(axis=(1, 2))
    error = sides.error.reshape(n_rows, -1).sum(axis=1) + repair
    nodes = sides.nodes.reshape(n_rows, -1).sum(axis=1).astype(np.int64)
    first, last = run_ends(n_classes)
    return Estimates(valid[:, first, last], error[:, None], nodes)


def _commonalities(sides: Sides, link: Link, n_rows: int, n_classes: int) -> Floats:
    """Return for each row a table whose entry (a + 1, b) is the commonality of the run from a to b.

    Its borders are zero.
    """
    below, above = sides.area.reshape(n_rows, -1, 2).transpose(2, 0, 1)
    passed = link.cdf(sides.peak.reshape(n_rows, -1, 2)[:, :, 1])  # the probability of being above
    threshold = np.arange(n_classes - 1)
    common = np.zeros((n_rows, n_classes + 1, n_classes + 1))
    # A single class can be reached past the threshold under it, less what is surely past the one over it.
    common[:, 1, 0] = 1.0
    common[:, threshold + 2, threshold + 1] = passed + above
    common[:, threshold + 1, threshold] += below - passed
    # Two neighbours share the doubt on both sides of their threshold.
    common[:, threshold + 1, threshold + 1] = below + above
    if n_classes > 2 and sides.panels:
        _fill_longer_runs(_Tails.of(sides), sides.start, common)
    return common


def _below_probabilities(mass: Floats, centre: Floats) -> Floats:
    """Shrink masses (rows, first, last) until no run's belief is above its probability.

    The run of all classes gets what they lose.
    """
    mass[:, 0, -1] = 0.0
    belief = mass[:, ::-1].cumsum(axis=1)[:, ::-1].cumsum(axis=2)
    ceiling = (centre[:, None] * _is_run(centre.shape[1])).cumsum(axis=2) * (1 - MARGIN)
    ceiling[:, 0, -1] = 1.0
    excessive = belief > ceiling
    if excessive.any():
        allowed_share = np.divide(ceiling, belief, out=np.ones_like(mass), where=excessive)
        # A run takes the least share among the runs that start no later and end no sooner.
        allowed_share = np.minimum.accumulate(allowed_share, axis=1)
        mass *= np.minimum.accumulate(allowed_share[:, :, ::-1], axis=2)[:, :, ::-1]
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
        first = np.searchsorted(side, np.arange(len(sides.area) + 1))

        to_series, to_tail = _series_maps()
        _, weights, _ = kronrod_rule()
        tail = integrand @ to_tail
        area_so_far = np.cumsum(integrand @ weights)
        last_of_side = first[side + 1] - 1
        tail[:, 0] += area_so_far[last_of_side] - area_so_far
        return cls(first, low, high, possibility @ to_series, tail)


@cache
def _series_maps() -> tuple[np.ndarray, np.ndarray]:
    """Return the maps from values at the nodes to their Chebyshev series, and to that of their tail."""
    nodes = 2 * kronrod_rule()[0] - 1
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1))
    return to_series.T, chebyshev.chebint(to_series, lbnd=1, scl=-0.5).T


@kernel
def _fill_longer_runs(tails: _Tails, start: Floats, common: Floats) -> None:
    """Write the commonalities of the runs of three or more classes."""
    n_thresholds = common.shape[1] - 2
    for row in range(len(common)):
        for a in range(n_thresholds - 1):
            for b in range(a + 2, n_thresholds + 1):
                at_most = 2 * (row * n_thresholds + a)
                at_least = 2 * (row * n_thresholds + b) - 1
                t = _crossing(tails, start, at_most, at_least)
                area = _value(tails, tails.tail, at_least, t) + _value(tails, tails.tail, at_most, -t)
                common[row, a + 1, b] = area
                if area == 0.0:  # longer runs have no more
                    break


@inlined
def _crossing(tails: _Tails, start: Floats, at_most: int, at_least: int) -> float:
    """Find by bisection where the falling side `at_least` meets the rising side `at_most`."""
    low = start[at_least]
    high = -start[at_most]
    for _ in range(_BISECTIONS):
        t = (low + high) / 2
        falling = _value(tails, tails.possibility, at_least, t)
        rising = _value(tails, tails.possibility, at_most, -t)
        if falling > rising:
            low = t
        else:
            high = t
    return low


@inlined
def _value(tails: _Tails, series: Floats, side: int, t: float) -> float:
    """Evaluate a side's series at t by Clenshaw's recurrence. It is zero beyond the last panel."""
    for panel in range(tails.first[side], tails.first[side + 1]):
        if t < tails.high[panel]:
            x = 2 * (t - tails.low[panel]) / (tails.high[panel] - tails.low[panel]) - 1
            latest = 0.0
            earlier = 0.0
            for degree in range(series.shape[1] - 1, 0, -1):
                following = 2 * x * latest + (series[panel, degree] - earlier)
                earlier = latest
                latest = following
            return x * latest + series[panel, 0] - earlier
    return 0.0
