"""A control variate for (37): the normal approximation, corrected for the skewness of the likelihood.

Any function of the draw would leave the estimate unbiased, so nothing here needs to converge. The third
derivative of the loss at the solution of (38) removes most of what separates that solution from (37).
"""

import math
from typing import NamedTuple

import numpy as np

from evsolve._simd.elementary import exp
from evsolve._simd.jit import inlined, kernel
from evsolve._simd.lanes import PADDING, WIDTH, Lanes, if_less, item, load, maximum, put, splat, store
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats, Ints
from evsolve.belief import MAX_FULL_CLASSES
from evsolve.model.families.base import Expansion
from evsolve.model.fitted import Fit
from evsolve.solvers.newton.normal import gather_margins
from evsolve.solvers.newton.pivoting import Pivoting, relax, set_covariance, solve_multipliers

_SWEEPS = 4
_LARGEST_CORRECTION = 1.0  # of the logarithm of the loss; further out, the cubic term is no guide
_NEGLIGIBLE = 12.0  # a normal excess from which the possibility counts as zero


class _Scratch(NamedTuple):
    pivoting: Pivoting
    lanes: Floats  # (K + 1, lanes)
    pulls: Floats  # (K + 1, lanes)
    scales: Floats  # (K, K): the reciprocal standard errors of differences of logits
    waiting: Ints  # (K, draws): for each class, the draws at which it is neither trivial nor negligible
    counts: Ints  # (K,): of those


class _Moments(NamedTuple):
    """What the control knows of each row."""

    logits: Floats  # (rows, K)
    covariance: Floats  # (rows, K, K)
    cubic: Floats  # (rows, K - 1, K - 1, K - 1), or empty with too many classes


class Control:
    """Approximate possibilities at some rows.

    With an `Expansion`, (38) is solved exactly, since the bound on the control's error needs that.
    """

    def __init__(self, fit: Fit, rows: Floats, expansion: Expansion | None) -> None:
        self._exact = expansion is not None
        self._pivoting = Pivoting.for_classes(fit.likelihood.n_classes)
        self._moments = _Moments(fit.logits(rows), fit.logit_covariance(rows), _cubic(fit, rows, expansion))

    def __call__(self, positions: Ints, log_u: Floats) -> Floats:
        """Return the possibilities (rows, draws, K) at the rows in `positions`, for ln u of that shape."""
        _, n_draws, n_classes = log_u.shape
        lanes, pulls = aligned_zeros(2, n_classes + 1, PADDING)
        scratch = _Scratch(
            self._pivoting,
            lanes,
            pulls,
            scales=np.empty((n_classes, n_classes)),
            waiting=np.empty((n_classes, n_draws + 1), np.int64),
            counts=np.empty(n_classes, np.int64),
        )
        possibility = np.empty(log_u.shape)
        _approximate_rows(scratch, self._moments, positions, log_u, self._exact, possibility)
        return possibility


def _cubic(fit: Fit, rows: Floats, expansion: Expansion | None) -> Floats:
    """Return the cubic term of the loss, as a form in the multipliers of each row's K - 1 logits."""
    likelihood = fit.likelihood
    if likelihood.n_classes > MAX_FULL_CLASSES:
        return np.zeros((len(rows), 0, 0, 0))
    # How the coefficients move with each multiplier, under the normal approximation.
    by_logit = fit.covariance.reshape(likelihood.n_classes - 1, likelihood.rank, -1)
    moves = -(rows[:, None, None, :] @ by_logit)[:, :, 0]
    if expansion:
        third = expansion.cubic(moves)
    else:
        third = fit.family.third_derivative(likelihood, fit.terms, moves)
    # How often each product of multipliers a >= b >= c occurs in the symmetric form.
    a, b, c = np.indices(third.shape[1:])
    orderings = np.select([a == c, (a == b) | (b == c)], [1, 3], 6)
    return np.ascontiguousarray(third * orderings / 6)


@kernel
def _approximate_rows(
    scratch: _Scratch, moments: _Moments, rows: Ints, log_u: Floats, exact: bool, out: Floats
) -> None:
    """Fill `out` (rows, draws, K), solving (38) for one lane's worth of draws at a time."""
    for at, row in enumerate(rows):
        logits = moments.logits[row]
        covariance = moments.covariance[row]
        cubic = moments.cubic[row]
        _screen(scratch, logits, covariance, log_u[at], out[at])
        for k in range(len(logits)):
            set_covariance(scratch.pivoting, covariance, 0, k)
            for start in range(0, scratch.counts[k], WIDTH):
                draws = scratch.waiting[k, start : min(start + WIDTH, scratch.counts[k])]
                _pose(scratch, logits, log_u[at], draws, k)
                relax(scratch.pivoting, _SWEEPS)
                if exact:
                    solve_multipliers(scratch.pivoting)
                store(scratch.lanes, (0, 0), _corrected(scratch, cubic, k))
                for lane in range(len(draws)):
                    put(out, (at, item(draws, lane), k), item(scratch.lanes, (0, lane)))


@inlined
def _screen(
    scratch: _Scratch, logits: Floats, covariance: Floats, log_u: Floats, possibility: Floats
) -> None:
    """Answer 1 where no constraint is broken and 0 elsewhere, and list the draws that need more."""
    lanes = scratch.lanes
    scales = scratch.scales
    n_classes = len(logits)
    for k in range(n_classes):
        scratch.counts[k] = 0
        for other in range(n_classes):
            variance = covariance[k, k] + covariance[other, other] - 2.0 * covariance[k, other]
            scales[k, other] = 1.0 / math.sqrt(2.0 * _NEGLIGIBLE * variance) if other != k else 0.0
    for start in range(0, len(log_u), WIDTH):
        count = gather_margins(lanes, logits, log_u[start:])
        for k in range(n_classes):
            # The worst broken constraint, in units of the distance at which the possibility is negligible.
            worst = splat(0.0)
            for other in range(n_classes):
                violation = load(lanes, (other, 0)) - load(lanes, (k, 0))
                worst = maximum(worst, violation * item(scales, (k, other)))
            listed = item(scratch.counts, k)
            store(lanes, (n_classes, 0), worst)
            for lane in range(count):
                distance = item(lanes, (n_classes, lane))
                put(possibility, (start + lane, k), 1.0 if distance == 0.0 else 0.0)
                # Every draw is written, and only one that needs more moves the end on: this has no branch.
                put(scratch.waiting, (k, listed), start + lane)
                listed += (distance > 0.0) & (distance < 1.0)
            put(scratch.counts, k, listed)


@inlined
def _pose(scratch: _Scratch, logits: Floats, log_u: Floats, draws: Ints, k: int) -> None:
    """Put into the lanes how far each draw breaks the constraints of class k."""
    violation = scratch.pivoting.violation
    for a in range(len(violation)):
        other = a + (a >= k)
        lead = item(logits, other) - item(logits, k)
        store(violation, (a, 0), splat(0.0))
        for lane in range(len(draws)):
            draw = item(draws, lane)
            put(violation, (a, lane), lead - item(log_u, (draw, other)) + item(log_u, (draw, k)))


@inlined
def _corrected(scratch: _Scratch, cubic: Floats, k: int) -> Lanes:
    """Return the possibility from the multipliers of (38): its loss, scaled by the cubic term's share."""
    work = scratch.pivoting
    pulls = scratch.pulls  # on each class's logit
    quadratic = own_pull = splat(0.0)
    for a in range(len(work.covariance)):
        multiplier = load(work.multipliers, (a, 0))
        gain = load(work.violation, (a, 0)) - 0.5 * item(work.covariance, (a, a)) * multiplier
        for b in range(a):
            gain -= item(work.covariance, (a, b)) * load(work.multipliers, (b, 0))
        quadratic += multiplier * gain
        own_pull -= multiplier
        store(pulls, (a + (a >= k), 0), multiplier)
    store(pulls, (k, 0), own_pull)

    skew = splat(0.0)
    for a in range(len(cubic)):
        of_a = splat(0.0)
        for b in range(a + 1):
            of_b = splat(0.0)
            for c in range(b + 1):
                of_b += item(cubic, (a, b, c)) * load(pulls, (c + 1, 0))
            of_a += of_b * load(pulls, (b + 1, 0))
        skew += of_a * load(pulls, (a + 1, 0))
    quadratic = maximum(quadratic, 1e-100)
    ratio = maximum(skew / quadratic, -_LARGEST_CORRECTION)
    ratio = if_less(ratio, _LARGEST_CORRECTION, ratio, _LARGEST_CORRECTION)
    return exp(0.0 - quadratic * exp(ratio))
