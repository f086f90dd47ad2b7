"""A control variate for (37): the normal approximation, corrected for the skewness of the likelihood.

Any function of the draw would leave the estimate unbiased, so nothing here needs to converge. The third
derivative of the loss at the solution of (38) removes most of what separates that solution from (37).
"""

from typing import Any, NamedTuple

import numpy as np

from evsolve._simd.elementary import exp
from evsolve._simd.jit import inlined, kernel
from evsolve._simd.lanes import PADDING, WIDTH, if_less, item, load, maximum, put, splat, store
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Floats, Ints
from evsolve.belief import MAX_FULL_CLASSES
from evsolve.model.fitted import Fit
from evsolve.solvers.newton.normal import gather_margins, pose
from evsolve.solvers.newton.pivoting import Pivoting, relax

_BLOCK_ENTRIES = 2**16
_SWEEPS = 4
_LARGEST_CORRECTION = 1.0  # of the logarithm of the loss; further out, the cubic term is no guide


class _Scratch(NamedTuple):
    pivoting: Pivoting
    lanes: Floats
    pulls: Floats


class Control:
    """Approximate possibilities at some rows."""

    def __init__(self, fit: Fit, rows: Floats) -> None:
        self.fit = fit
        n_classes = fit.likelihood.n_classes
        lanes, pulls = aligned_zeros(2, n_classes + 1, PADDING)
        self._scratch = _Scratch(Pivoting.for_classes(n_classes), lanes, pulls)
        self._moments = fit.logits(rows), fit.logit_covariance(rows), self._cubic(rows)

    def __call__(self, positions: Ints, log_u: Floats) -> Floats:
        """(rows, draws, K) at the rows in `positions`, for ln u of that shape."""
        possibility = np.empty(log_u.shape)
        _approximate_rows(self._scratch, self._moments, positions, log_u, possibility)
        return possibility

    def _cubic(self, rows: Floats) -> Floats:
        """The cubic term of the loss, as a form in the multipliers of each row's K - 1 logits."""
        likelihood, rank = self.fit.likelihood, self.fit.likelihood.rank
        size = likelihood.n_classes - 1 if likelihood.n_classes <= MAX_FULL_CLASSES else 0
        form = np.zeros((len(rows), size, size, size))
        if not size:
            return form
        packed, fitted = likelihood.packed, self.fit.terms
        response = np.zeros((len(rows), size, 1, size + 1, rank))
        gains = rows[:, None, None, :] @ self.fit.covariance.reshape(size, rank, -1)
        response[:, :, 0, 1:] = -gains.reshape(len(rows), size, size, rank)
        for span in likelihood.spans(size * size):
            p = fitted[span]
            length = max(_BLOCK_ENTRIES // (size * p.size), 1)
            for some in (slice(first, first + length) for first in range(0, len(rows), length)):
                moves = response[some] @ packed.design[span]
                moves -= (moves * p).sum(axis=3, keepdims=True)
                weighted = (moves * (p * packed.weights[span, None])).reshape(len(moves), size, -1)
                moves = moves.reshape(weighted.shape)
                for a in range(size):
                    form[some, a] += (moves * weighted[:, a, None]) @ moves.transpose(0, 2, 1)
        # How often each product of multipliers a >= b >= c occurs in the symmetric form, over 3!.
        i, j, k = np.indices(form.shape[1:])
        return form * np.where(i == k, 1, np.where((i == j) | (j == k), 3, 6)) / 6


@kernel
def _approximate_rows(scratch: _Scratch, moments: Any, rows: Ints, log_u: Floats, out: Floats) -> None:
    for at, row in enumerate(rows):
        _approximate(scratch, moments[0][row], moments[1][row], moments[2][row], log_u[at], out[at])


@inlined
def _approximate(
    scratch: _Scratch, logits: Floats, covariance: Floats, cubic: Floats, log_u: Floats, possibility: Floats
) -> None:
    (work, lanes, pulls), n_classes = scratch, len(logits)
    for start in range(0, len(log_u), WIDTH):
        count = gather_margins(lanes, logits, log_u[start:])
        for k in range(n_classes):
            pose(work, lanes, covariance, k)
            relax(work, _SWEEPS)
            quadratic = own_pull = splat(0.0)
            for a in range(n_classes - 1):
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
            store(lanes, (n_classes, 0), exp(0.0 - quadratic * exp(ratio)))
            for lane in range(count):
                put(possibility, (start + lane, k), item(lanes, (n_classes, lane)))
