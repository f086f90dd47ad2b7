"""Adjusted probabilities and their contrasts, as smooth functions of the coefficients.

Everything is computed from logarithms, so a ratio keeps its digits where both probabilities vanish.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from evsolve._util.arrays import Floats
from evsolve.inference.effects.mean_kernels import mean_log_odds, mean_rows
from evsolve.inference.profiles.region import Derivatives
from evsolve.model.likelihood import Likelihood
from evsolve.solvers.newton.full import bursts

_OVERFLOW = 700.0  # a logarithm beyond which a number counts as zero or infinite
_CERTAIN = 1 - 1e-10  # a difference of probabilities that counts as 1


class Scale(NamedTuple):
    """How a quantity follows from the log-odds of adjusted probabilities.

    The search works on `transform` of the log-odds, or on the difference of two such values.
    """

    transform: Callable[[Floats], tuple[Floats, Floats, Floats]]  # with its first two derivatives
    shown: Callable[[Floats], Floats]  # from what the search works on to the quantity itself
    bound: float


def _log_odds(log_odds: Floats) -> tuple[Floats, Floats, Floats]:
    return log_odds, np.ones_like(log_odds), np.zeros_like(log_odds)


def _log_probability(log_odds: Floats) -> tuple[Floats, Floats, Floats]:
    complement = expit(-log_odds)
    return log_expit(log_odds), complement, -complement * expit(log_odds)


def _probability(log_odds: Floats) -> tuple[Floats, Floats, Floats]:
    probability = expit(log_odds)
    slope = probability * expit(-log_odds)
    return probability, slope, slope * (1 - 2 * probability)


PROBABILITY = Scale(_log_odds, expit, _OVERFLOW)
DIFFERENCE = Scale(_probability, lambda difference: np.clip(difference, -1.0, 1.0), _CERTAIN)
RATIO = Scale(_log_probability, np.exp, _OVERFLOW)
ODDS_RATIO = Scale(_log_odds, np.exp, _OVERFLOW)
CONTRASTS = {"difference": DIFFERENCE, "ratio": RATIO, "odds ratio": ODDS_RATIO}


class MeanLogOdds:
    """The log-odds of the weighted mean of class k's probability over some rows."""

    def __init__(self, likelihood: Likelihood, queries: Floats, shares: Floats, k: int) -> None:
        self.queries = queries  # as `Fit.queries` gives them
        self.shares = shares  # of each row in the mean
        self._to_blocks = _threshold_blocks(likelihood, queries, k)
        n_logits = likelihood.blocks
        if self._to_blocks is not None:
            n_logits = len(self._to_blocks) // likelihood.rank
        first_queries = queries[:: likelihood.family.n_queries]
        self._rows = mean_rows(likelihood, first_queries, shares, k, n_logits)

    def derivatives(self, coef: Floats, with_hessian: bool = True) -> Derivatives:
        """Return the function and its derivatives at each row of coefficients. The Hessian may be empty."""
        to_blocks = self._to_blocks
        if to_blocks is None:
            return self._in_blocks(np.array(coef, order="C"), with_hessian)
        value, gradient, hessian = self._in_blocks(coef @ to_blocks.T, with_hessian)
        if with_hessian:
            hessian = to_blocks.T @ hessian @ to_blocks
        return Derivatives(value, gradient @ to_blocks, hessian)

    def _in_blocks(self, points: Floats, with_hessian: bool) -> Derivatives:
        """Return the derivatives in coefficients that have one block for each of a row's logits."""
        count, size = points.shape
        hessian_size = size if with_hessian else 0
        out = Derivatives(
            np.empty(count), np.zeros(points.shape), np.empty((count, hessian_size, hessian_size))
        )
        for some in bursts(count, len(self.shares) * size * (1 + hessian_size)):
            mean_log_odds(self._rows, points[some], Derivatives(*(array[some] for array in out)))
        return out


def _threshold_blocks(likelihood: Likelihood, queries: Floats, k: int) -> Floats | None:
    """Return the map from the coefficients to a block for each threshold of class k, or None without gaps.

    Such a block is a copy of the coefficients, whose intercept has taken up the threshold's gaps.
    """
    n_queries = likelihood.family.n_queries
    if n_queries == 1:
        return None
    offsets = queries[:n_queries] - queries[0]
    own_offsets = offsets[max(k - 1, 0) : k + 1]
    blocks = np.tile(np.eye(likelihood.size), (len(own_offsets), 1, 1))
    blocks[:, 0] += own_offsets
    return blocks.reshape(-1, likelihood.size)


@dataclass(frozen=True)
class Effect:
    """An adjusted probability, or its contrast with a reference, on the scale on which the search works."""

    mean: MeanLogOdds
    reference: MeanLogOdds | None
    scale: Scale

    @property
    def bound(self) -> float:
        return self.scale.bound

    @property
    def means(self) -> list[MeanLogOdds]:
        if self.reference is None:
            return [self.mean]
        return [self.mean, self.reference]

    @property
    def queries(self) -> Floats:
        """Those of all the means' rows."""
        return np.vstack([mean.queries for mean in self.means])

    def derivatives(self, coef: Floats, with_hessian: bool = True) -> Derivatives:
        """Return the function and its derivatives at each row of coefficients. The Hessian may be empty."""
        own = self._transformed(self.mean, coef, with_hessian)
        if self.reference is None:
            return own
        reference = self._transformed(self.reference, coef, with_hessian)
        return Derivatives(*map(np.subtract, own, reference))

    def value_at(self, coef: Floats) -> float:
        """Return the function's value at one vector of coefficients."""
        return float(self.derivatives(coef[None], with_hessian=False).value[0])

    def shown(self, values: Floats) -> Floats:
        """Return the quantity that users see. A value past the bound stands for the end of the scale."""
        past_bound = np.abs(values) >= self.bound
        return self.scale.shown(np.where(past_bound, np.copysign(np.inf, values), values))

    def _transformed(self, mean: MeanLogOdds, coef: Floats, with_hessian: bool) -> Derivatives:
        log_odds, gradient, hessian = mean.derivatives(coef, with_hessian)
        value, slope, curvature = self.scale.transform(log_odds)
        if with_hessian:
            squares = gradient[:, :, None] * gradient[:, None, :]
            hessian = slope[:, None, None] * hessian + curvature[:, None, None] * squares
        return Derivatives(value, slope[:, None] * gradient, hessian)
