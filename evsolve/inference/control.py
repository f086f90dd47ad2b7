"""A control variate for (37): the normal approximation, corrected for the skewness of the likelihood.

Any function of the draw would leave the estimate unbiased, so nothing here needs to converge. The third
derivative of the loss at the solution of (38) removes most of what separates that solution from (37).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from evsolve.arrays import Floats
from evsolve.belief import MAX_FULL_CLASSES
from evsolve.model.fitted import Fit
from evsolve.simd.elementary import exp
from evsolve.simd.jit import kernel
from evsolve.simd.lanes import PADDING, WIDTH, if_less, item, load, maximum, put, splat, store
from evsolve.simd.products import aligned_zeros
from evsolve.solvers.normal import gather_margins, pose
from evsolve.solvers.pivoting import Pivoting, relax

_SWEEPS = 4
_LARGEST_CORRECTION = 1.0  # of the logarithm of the loss; further out, the cubic term is no guide


class Control:
    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        n_classes = fit.likelihood.n_classes
        self._pivoting = Pivoting.for_classes(n_classes)
        self._lanes, self._pulls = aligned_zeros(2, n_classes + 1, PADDING)
        # How often each product of multipliers a >= b >= c occurs in the symmetric cubic form, over 3!.
        a, b, c = np.indices((n_classes - 1 if n_classes <= MAX_FULL_CLASSES else 0,) * 3)
        self._orderings = np.where(a == c, 1, np.where((a == b) | (b == c), 3, 6)) / 6

    def at(self, x: Floats) -> Callable[[Floats], Floats]:
        """The function from ln u (draws, K) to approximate possibilities at a row."""
        rows = x[None]
        return partial(
            self._evaluate, self.fit.logits(rows)[0], self.fit.logit_covariance(rows)[0], self._cubic(x)
        )

    def _evaluate(self, logits: Floats, covariance: Floats, cubic: Floats, log_u: Floats) -> Floats:
        possibility = np.empty_like(log_u)
        _approximate(self._pivoting, self._lanes, self._pulls, logits, covariance, cubic, log_u, possibility)
        return possibility

    def _cubic(self, x: Floats) -> Floats:
        """The cubic term of the loss, as a form in the multipliers of the K - 1 logits at x."""
        likelihood, size = self.fit.likelihood, len(self._orderings)
        form = np.zeros(self._orderings.shape)
        if not size:
            return form
        packed, fitted = likelihood.packed, self.fit.probabilities
        rank = likelihood.rank
        response = np.zeros((size, size + 1, rank))
        response[:, 1:] = -(x @ self.fit.covariance.reshape(size, rank, -1)).reshape(size, size, rank)
        for span in likelihood.spans(size * size):
            moves = response[:, None] @ packed.design[span]
            moves -= (moves * fitted[span]).sum(axis=2, keepdims=True)
            weighted = (moves * (fitted[span] * packed.weights[span, None])).reshape(size, -1)
            moves = moves.reshape(size, -1)
            for a in range(size):
                form[a] += (moves * weighted[a]) @ moves.T
        return form * self._orderings


@kernel
def _approximate(
    work: Pivoting,
    lanes: Floats,
    pulls: Floats,
    logits: Floats,
    covariance: Floats,
    cubic: Floats,
    log_u: Floats,
    possibility: Floats,
) -> None:
    n_classes = len(logits)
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
