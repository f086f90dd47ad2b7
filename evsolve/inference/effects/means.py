"""Adjusted probabilities and their contrasts, as smooth functions of the coefficients.

Everything is computed from logarithms, so a ratio keeps its digits where both probabilities vanish.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from evsolve._util.arrays import Floats, row_blocks
from evsolve.inference.profiles.region import Derivatives
from evsolve.model.likelihood import Likelihood

_OVERFLOW = 700.0  # a logarithm beyond which a number counts as zero or infinite
_CERTAIN = 1 - 1e-10  # a difference of probabilities that counts as 1
_DIFFERENCE_STEP = 1e-6  # in logits, for the curvature of a row's log-odds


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
        self._family = likelihood.family
        self._contrasts = likelihood.contrasts(0)
        self._k = k
        self._log_shares = np.log(shares)
        self._by_row = queries.reshape(len(shares), -1, likelihood.rank)

    def derivatives(self, coef: Floats, with_hessian: bool = True) -> Derivatives:
        """Return the function and its derivatives at each row of coefficients. The Hessian may be empty."""
        logits = self._logits(coef)
        log_odds, slopes = self._row_log_odds(logits)
        softplus = np.log1p(np.exp(-np.abs(log_odds)))
        log_inside = np.minimum(log_odds, 0.0) - softplus
        log_outside = np.minimum(-log_odds, 0.0) - softplus
        log_mean, share_of_mean = self._log_mean(log_inside)
        log_complement, share_of_complement = self._log_mean(log_outside)
        value = log_mean - log_complement

        # The derivative of the value in each row's log-odds.
        inside = np.exp(log_inside)
        outside = np.exp(log_outside)
        influence = share_of_mean * outside + share_of_complement * inside
        gradient = self._to_coefficients(influence[:, :, None] * slopes)
        if not with_hessian:
            return Derivatives(value, gradient, np.empty((len(coef), 0, 0)))

        squares = slopes[..., :, None] * slopes[..., None, :]
        of_rows = (outside - inside)[..., None, None] * squares + self._row_curvature(logits, slopes)
        hessian = self._sum_of_rows(influence[..., None, None] * of_rows)
        hessian += np.tanh(value / 2)[:, None, None] * gradient[:, :, None] * gradient[:, None, :]
        return Derivatives(value, gradient, hessian)

    def _logits(self, coef: Floats) -> Floats:
        """Return the free logits (points, rows, K - 1)."""
        by_outcome = self._contrasts @ coef.reshape(len(coef), -1, self.queries.shape[1])
        logits = by_outcome @ self.queries.T
        return logits.transpose(0, 2, 1).reshape(len(coef), len(self.shares), -1)

    def _to_coefficients(self, slopes: Floats) -> Floats:
        """Return the gradient (points, size) of a function that has these slopes in the free logits."""
        by_query = slopes.reshape(len(slopes), len(self.queries), -1)
        by_outcome = by_query.transpose(0, 2, 1) @ self.queries
        return (self._contrasts.T @ by_outcome).reshape(len(slopes), -1)

    @property
    def _logit_is_log_odds(self) -> bool:
        return self._family.n_classes == 2 and self._family.has_odds_ratios and self._k == 1

    def _row_log_odds(self, logits: Floats) -> tuple[Floats, Floats]:
        """Return the class's log-odds (points, rows), and their slopes in the free logits."""
        if self._logit_is_log_odds:
            return logits[:, :, 0], np.ones_like(logits)
        flat = logits.reshape(-1, logits.shape[2])
        log_odds, slopes = self._family.log_odds(flat, np.full(len(flat), self._k))
        return log_odds.reshape(logits.shape[:2]), slopes.reshape(logits.shape)

    def _row_curvature(self, logits: Floats, slopes: Floats) -> Floats | float:
        """Return the Hessian of each row's log-odds, by finite differences: it only guides the steps."""
        if self._logit_is_log_odds:
            return 0.0
        moves = _DIFFERENCE_STEP * np.eye(logits.shape[2])
        changes = [self._row_log_odds(logits + move)[1] - slopes for move in moves]
        return np.stack(changes, axis=-1) / _DIFFERENCE_STEP

    def _log_mean(self, logs: Floats) -> tuple[Floats, Floats]:
        """Return the logarithm of the mean of exp(logs) over the rows, and each row's share of that mean."""
        weighted = logs + self._log_shares
        largest = weighted.max(axis=1, keepdims=True)
        terms = np.exp(weighted - largest)
        total = terms.sum(axis=1, keepdims=True)
        return (largest + np.log(total))[:, 0], terms / total

    def _sum_of_rows(self, curvature: Floats) -> Floats:
        """Return the Hessian in the coefficients, from those (points, rows, K - 1, K - 1) in the logits."""
        n_points, n_rows, n_logits, _ = curvature.shape
        size = self._contrasts.shape[1] * self.queries.shape[1]
        hessian = np.zeros((n_points, size, size))
        for rows in row_blocks(n_rows, n_points * n_logits * size):
            maps = self._contrasts[:, :, None] * self._by_row[rows, :, None, None]
            maps = maps.reshape(-1, n_logits, size)
            if n_logits == 1:  # a product of many tiny matrices is slow
                weighted = curvature[:, rows] * maps
            else:
                weighted = curvature[:, rows] @ maps
            hessian += maps.reshape(-1, size).T @ weighted.reshape(n_points, -1, size)
        return hessian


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
