"""Linear functions below the softmax loss, from which certificates are made."""

from collections.abc import Callable

import numpy as np
from scipy.special import xlog1py

from evsolve._util.arrays import Floats
from evsolve.model.families.base import Conjugate


class Entropy(Conjugate):
    """The bound ln Σ exp(z) >= q'z + entropy(q), which holds for any probabilities q. They start at p.

    `logits` gives the rows' logits (rows, K) at some coefficients, and `slope` the change in the bound's
    slope that a change in q makes.
    """

    def __init__(
        self,
        p: Floats,
        weights: Floats,
        logits: Callable[[Floats], Floats],
        slope: Callable[[Floats], Floats],
    ) -> None:
        self._p = p
        self._weights = weights
        self._logits = logits
        self._slope = slope
        self._growth = np.zeros_like(p)  # q / p - 1

    def move(self, step: Floats) -> Floats:
        """Take the step on the probabilities themselves, out of reach of the logits' rounding."""
        q = self._p * (1 + self._growth)

        # The relative change in q, to first order, but no further than to zero.
        change = self._logits(step)
        change -= np.take_along_axis(change, q.argmax(axis=1)[:, None], axis=1)
        change = np.maximum(change - (q * change).sum(axis=1, keepdims=True), -1.0)
        excess = (q * change).sum(axis=1, keepdims=True)  # over a total of one, where some were cut off at 0
        change = (change - excess) / (1 + excess)

        growth = np.maximum(self._growth + change * (1 + self._growth), -1.0)
        self._growth = growth
        relative_entropy = (self._p * (xlog1py(1 + growth, growth) - growth)).sum(axis=1)
        self.divergence = float(self._weights @ relative_entropy)
        return self._slope(q * change)
