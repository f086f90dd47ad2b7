"""A control variate for (37): the normal approximation, corrected for the skewness of the likelihood.

Any function of the draw would leave the estimate unbiased, so nothing here needs to converge. The third
derivative of the loss at the solution of (38) removes most of what separates that solution from (37).
"""

import math
from typing import Any, NamedTuple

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
from evsolve.solvers.newton.pivoting import Pivoting, relax, set_covariance, solve_complementarity

_BLOCK_ENTRIES = 2**16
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


class Control:
    """Approximate possibilities at some rows. With an `Expansion`, (38) is solved exactly for its bound."""

    def __init__(self, fit: Fit, rows: Floats, expansion: Expansion | None) -> None:
        self.fit, self._expansion = fit, expansion
        self._pivoting = Pivoting.for_classes(fit.likelihood.n_classes)
        self._moments = fit.logits(rows), fit.logit_covariance(rows), self._cubic(rows)

    def __call__(self, positions: Ints, log_u: Floats) -> Floats:
        """(rows, draws, K) at the rows in `positions`, for ln u of that shape."""
        possibility, (n_draws, n_classes) = np.empty(log_u.shape), log_u.shape[1:]
        (lanes, pulls) = aligned_zeros(2, n_classes + 1, PADDING)
        waiting = np.empty((n_classes, n_draws + 1), np.int64)
        scratch = _Scratch(
            self._pivoting,
            lanes,
            pulls,
            np.empty((n_classes, n_classes)),
            waiting,
            np.empty(n_classes, np.int64),
        )
        _approximate_rows(scratch, self._moments, positions, log_u, self._expansion is not None, possibility)
        return possibility

    def _cubic(self, rows: Floats) -> Floats:
        """The cubic term of the loss, as a form in the multipliers of each row's K - 1 logits."""
        likelihood, rank = self.fit.likelihood, self.fit.likelihood.rank
        size = likelihood.n_classes - 1 if likelihood.n_classes <= MAX_FULL_CLASSES else 0
        if not size:
            return np.zeros((len(rows), 0, 0, 0))
        moves = -(rows[:, None, None, :] @ self.fit.covariance.reshape(size, rank, -1))[:, :, 0]
        form = self._expansion.cubic(moves) if self._expansion else self._summed_over_rows(moves)
        # How often each product of multipliers a >= b >= c occurs in the symmetric form, over 3!.
        i, j, k = np.indices(form.shape[1:])
        return np.ascontiguousarray(form * np.where(i == k, 1, np.where((i == j) | (j == k), 3, 6)) / 6)

    def _summed_over_rows(self, moves: Floats) -> Floats:
        """As `Expansion.cubic`."""
        likelihood, (n_rows, size, _) = self.fit.likelihood, moves.shape
        packed, form = likelihood.packed, np.zeros((n_rows, size, size, size))
        response = np.zeros((n_rows, size, 1, size + 1, likelihood.rank))
        response[:, :, 0, 1:] = moves.reshape(n_rows, size, size, -1)
        for span in likelihood.spans(size * size):
            p = self.fit.terms[span]
            length = max(_BLOCK_ENTRIES // (size * p.size), 1)
            for some in (slice(first, first + length) for first in range(0, n_rows, length)):
                logits = response[some] @ packed.design[span]
                logits -= (logits * p).sum(axis=3, keepdims=True)
                weighted = (logits * (p * packed.weights[span, None])).reshape(len(logits), size, -1)
                logits = logits.reshape(weighted.shape)
                for a in range(size):
                    later = (logits[:, : a + 1] * weighted[:, a, None]) @ logits[:, : a + 1].transpose(
                        0, 2, 1
                    )
                    form[some, a, : a + 1, : a + 1] += later
        return form


@kernel
def _approximate_rows(
    scratch: _Scratch, moments: Any, rows: Ints, log_u: Floats, exact: bool, out: Floats
) -> None:
    for at, row in enumerate(rows):
        logits, covariance, cubic = moments[0][row], moments[1][row], moments[2][row]
        _screen(scratch, logits, covariance, log_u[at], out[at])
        for k in range(len(logits)):
            set_covariance(scratch.pivoting, covariance, 0, k)
            for start in range(0, scratch.counts[k], WIDTH):
                draws = scratch.waiting[k, start : min(start + WIDTH, scratch.counts[k])]
                _pose(scratch, logits, log_u[at], draws, k)
                relax(scratch.pivoting, _SWEEPS)
                if exact:
                    solve_complementarity(scratch.pivoting, False)
                store(scratch.lanes, (0, 0), _corrected(scratch, cubic, k))
                for lane in range(len(draws)):
                    put(out, (at, item(draws, lane), k), item(scratch.lanes, (0, lane)))


@inlined
def _screen(
    scratch: _Scratch, logits: Floats, covariance: Floats, log_u: Floats, possibility: Floats
) -> None:
    """Answer 1 where no constraint is broken and 0 elsewhere, and list the draws that need more."""
    lanes, scales, n_classes = scratch.lanes, scratch.scales, len(logits)
    for k in range(n_classes):
        scratch.counts[k] = 0
        for other in range(n_classes):
            variance = covariance[k, k] + covariance[other, other] - 2.0 * covariance[k, other]
            scales[k, other] = 1.0 / math.sqrt(2.0 * _NEGLIGIBLE * variance) if other != k else 0.0
    for start in range(0, len(log_u), WIDTH):
        count = gather_margins(lanes, logits, log_u[start:])
        for k in range(n_classes):
            worst, listed = splat(0.0), item(scratch.counts, k)
            for other in range(n_classes):
                worst = maximum(
                    worst, (load(lanes, (other, 0)) - load(lanes, (k, 0))) * item(scales, (k, other))
                )
            store(lanes, (n_classes, 0), worst)
            for lane in range(count):
                distance = item(lanes, (n_classes, lane))
                put(possibility, (start + lane, k), 1.0 * (distance == 0.0))
                put(scratch.waiting, (k, listed), start + lane)
                listed += (distance > 0.0) & (distance < 1.0)
            put(scratch.counts, k, listed)


@inlined
def _pose(scratch: _Scratch, logits: Floats, log_u: Floats, draws: Ints, k: int) -> None:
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
    """The possibility, from the multipliers of (38)."""
    work, pulls = scratch.pivoting, scratch.pulls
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
    return exp(0.0 - quadratic * exp(if_less(ratio, _LARGEST_CORRECTION, ratio, _LARGEST_CORRECTION)))
