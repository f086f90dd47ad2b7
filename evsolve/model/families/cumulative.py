"""The probit and ordinal models: P(Y ≤ j | x) = F(α_j - x'β).

The coefficients are the intercept -α_1, the slopes, and the *gaps* between successive thresholds. That is a
linear change of (α, β), so constraints stay linear, and the order of the thresholds is a bound.
"""

from typing import Any

import numpy as np

from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Bools, Floats, Ints, unit_rows
from evsolve.model.families.base import Family, Margins
from evsolve.model.families.cumulative_kernels import LogitRows, ProbitRows
from evsolve.model.families.links import LOGIT
from evsolve.model.likelihood import Likelihood, TrainingSet

# A class's rows resist a narrow gap with a force of their weight over its width. The other rows cannot push
# a million times their own weight, so no solution that matters reaches this share of the class's share.
_FLOOR, _NARROWEST = 1e-6, 1e-12
_EMPTY_SHARE = 1e-6  # stands in for that of a class without rows
_SURE = 1e-300  # the least probability that log-odds tell from zero


class Cumulative(Family):
    max_weight = 1e8
    keeps_slopes = True

    @property
    def conic(self) -> bool:  # type: ignore[override]
        return self.link.name == "logit"

    @property
    def n_outcomes(self) -> int:
        return 2

    @property
    def n_gaps(self) -> int:
        return self.n_classes - 2

    @property
    def offsets(self) -> Floats:
        """(K - 1, gaps): how the gaps enter the logit of each threshold."""
        return -np.tri(self.n_queries, self.n_gaps, -1)

    def own_rows(self, counts: Floats) -> LogitRows | ProbitRows:
        return (LogitRows if self.link.name == "logit" else ProbitRows)(self.n_gaps)

    def arranged(self, training: TrainingSet) -> TrainingSet:
        return training.take(np.argsort(training.codes.astype(np.int8), kind="stable"))

    def floors(self, totals: Floats) -> Floats:
        shares = totals[..., 1:-1] / np.maximum(totals.sum(axis=-1, keepdims=True), _SURE)
        return np.where(shares > 0, np.maximum(_FLOOR * shares, _NARROWEST), 0.0)

    def start(self, likelihood: Likelihood) -> Floats:
        shares = np.maximum(likelihood.totals / likelihood.total_weight, _EMPTY_SHARE)
        thresholds, start = self.link.quantile(shares.cumsum()[:-1] / shares.sum()), np.zeros(likelihood.size)
        start[0], start[likelihood.gaps] = -thresholds[0], np.diff(thresholds)
        return start

    def layout(self, size: int) -> Floats:
        """The thresholds, then the slopes. The probit model keeps the logistic model's intercept."""
        if not self.ordered:
            return np.eye(size)
        n_columns = size - self.n_gaps
        return np.vstack([-self.queries(np.eye(1, n_columns)), np.eye(size)[1:n_columns]])

    def queries(self, rows: Floats) -> Floats:
        return np.hstack([rows.repeat(self.n_queries, axis=0), np.tile(self.offsets, (len(rows), 1))])

    def posed(self, log_u: Floats) -> Floats:
        """The first entry of a point is the uniform number that draws the class."""
        logit, posed = log_u[..., 1] - log_u[..., 0], np.zeros_like(log_u)
        posed[..., 1] = -np.sign(logit) * self.link.quantile(LOGIT.cdf(-np.abs(logit)))
        return posed.repeat(self.n_queries, axis=0)

    def of_classes(self, possibility: Floats) -> Floats:
        """A class is below every later threshold and above every earlier one."""
        sides = possibility.reshape(-1, self.n_queries, *possibility.shape[1:]).transpose(3, 0, 2, 1)
        classes = np.ones((*sides.shape[1:3], self.n_classes))
        classes[..., :-1] = np.minimum.accumulate(sides[0, ..., ::-1], axis=-1)[..., ::-1]
        classes[..., 1:] = np.minimum(classes[..., 1:], np.minimum.accumulate(sides[1], axis=-1))
        return classes

    def leverage(self, likelihood: Likelihood, covariance: Floats, terms: Floats) -> tuple[Floats, Floats]:
        design, gaps = likelihood.packed.design, likelihood.gaps
        variance, of_gaps = aligned_zeros(*terms.shape), covariance[gaps, gaps]
        of_offsets = ((self.offsets @ of_gaps) * self.offsets).sum(axis=1)[:, None]
        for span in likelihood.spans(likelihood.size):
            half = covariance @ design[span]
            of_score = np.einsum("cji,cji->ci", half, design[span])[:, None]
            variance[: len(design)][span, :-1] = of_score + 2 * self.offsets @ half[:, gaps] + of_offsets
        variance[-1, : self.n_gaps, 0] = of_gaps.diagonal()
        return np.multiply(variance, terms, out=variance), terms

    def margins(self, likelihood: Likelihood) -> Margins:
        return _ThresholdMargins(likelihood, self)

    def expression(self, likelihood: Likelihood, beta: Any, vanishing: Bools | None) -> Any:
        """ln(F(a) - F(b)) = ln F(a) + ln F(-b) + ln(1 - exp(b - a))."""
        import cvxpy as cp

        counts, design, n_rows = likelihood.counts, likelihood.design, likelihood.n_rows
        vanishing = np.zeros((n_rows + self.n_gaps, 2), bool) if vanishing is None else vanishing
        value: Any = cp.Constant(0.0)
        for place, (sign, weights) in enumerate([(1, counts[:, 1:]), (-1, counts[:, :-1])]):
            rows, thresholds = np.nonzero(weights * ~vanishing[:n_rows, place, None])
            logits = design[rows]
            logits[:, likelihood.gaps] += self.offsets[thresholds]
            if len(rows):
                value -= weights[rows, thresholds] @ cp.logistic(-sign * logits @ beta)
        totals = likelihood.totals[1:-1]
        if len(kept := np.flatnonzero(totals * ~vanishing[n_rows:, 0])):
            value += totals[kept] @ cp.log(1 - cp.exp(-beta[likelihood.gaps.start + kept]))
        return value

    def domain(self, likelihood: Likelihood, beta: Any, vanishing: Bools | None) -> list[Any]:
        bounded = likelihood.totals[1:-1] == 0
        if vanishing is not None:
            bounded &= ~vanishing[likelihood.n_rows :, 0]
        return [beta[likelihood.gaps.start + at] >= 0 for at in np.flatnonzero(bounded)]

    def leads(self, likelihood: Likelihood, rows: Floats, direction: Floats) -> Floats:
        return unit_rows(rows).reshape(-1, self.n_queries, likelihood.size)

    def probabilities(self, logits: Floats, limits: Floats | None = None) -> Floats:
        logits = logits[:, 1].reshape(-1, self.n_queries)
        ends = _with_ends(logits if limits is None else np.where(limits, limits, logits))
        return np.exp(self.link.log_between(ends[:, :-1], ends[:, 1:]))

    def logits_of(self, probabilities: Floats) -> Floats:
        shares = probabilities / probabilities.sum(axis=1, keepdims=True)
        below, above = shares.cumsum(axis=1)[:, :-1], shares[:, ::-1].cumsum(axis=1)[:, -2::-1]
        return np.sign(below - above) * self.link.quantile(np.minimum(below, above))

    def log_odds(self, logits: Floats, k: Ints) -> tuple[Floats, Floats]:
        ends, at, link = _with_ends(logits), np.arange(len(k)), self.link
        upper, lower = ends[at, k], ends[at, k + 1]
        inside = np.maximum(link.log_between(upper, lower), -np.finfo(float).max / 4)
        outside = np.logaddexp(link.log_cdf(-upper), link.log_cdf(lower))
        # Only the gradient's direction survives where a gap has closed.
        scale = np.maximum(inside + outside, np.maximum(*map(link.log_density, (upper, lower))) - 100.0)
        gradient = np.zeros_like(ends)
        gradient[at, k], gradient[at, k + 1] = (
            sign * np.exp(link.log_density(end) - scale) for sign, end in ((1, upper), (-1, lower))
        )
        return inside - outside, gradient[:, 1:-1]

    def rivals(self, k: int) -> Floats:
        """For a middle class: close its gap, or move the row below or above it."""
        moves = np.eye(self.n_queries)
        return np.array([moves[k] - moves[k - 1], -moves[k - 1], moves[k]])

    def row_derivatives(self, logits: Floats, counts: Floats) -> tuple[Floats, Floats]:
        link = self.link
        ends = _with_ends(logits)
        log_probability = link.log_between(ends[:, :-1], ends[:, 1:])
        log_probability[counts == 0] = 0.0  # an empty class may have no probability, and adds nothing
        log_density = link.log_density(logits)
        # Threshold j lies between classes j and j + 1: the density there, over either one's probability.
        below = np.exp(log_density - log_probability[:, :-1])
        above = np.exp(log_density - log_probability[:, 1:])
        gradient = counts[:, :-1] * below - counts[:, 1:] * above
        squares = counts[:, :-1] * below**2 + counts[:, 1:] * above**2
        across_class = -counts[:, 1:-1] * above[:, :-1] * below[:, 1:]

        at = np.arange(self.n_queries)
        hessian = np.zeros((len(logits), self.n_queries, self.n_queries))
        hessian[:, at, at] = squares + gradient * link.log_density_slope(logits)
        hessian[:, at[:-1], at[1:]] = across_class
        hessian[:, at[1:], at[:-1]] = across_class
        return gradient, hessian

    def moderated_log_probability(self, logits: Floats, covariance: Floats, k: Ints) -> Floats:
        """Both thresholds of class k shrink alike, which keeps their order."""
        rows = np.arange(len(k))
        variances = np.pad(np.einsum("iaa->ia", covariance), [(0, 0), (1, 1)], mode="edge")
        variance = np.abs(variances[rows, k] + variances[rows, k + 1]) / 2
        to_logistic_scale = np.exp(self.link.log_density(0.0) - LOGIT.log_density(0.0))
        shrinkage = np.sqrt(1 + to_logistic_scale**2 * variance)
        ends = _with_ends(logits) / shrinkage[:, None]
        return self.link.log_between(ends[rows, k], ends[rows, k + 1])


def _with_ends(logits: Floats) -> Floats:
    """Class k lies between entries k and k + 1."""
    edge = np.full((len(logits), 1), np.inf)
    return np.hstack([edge, logits, -edge])


class _ThresholdMargins(Margins):
    """(rows + gaps, 2): how far a row lies above the threshold under its class, and under the one above.

    Each gap has a line too, which keeps a separating direction from crossing the thresholds.
    """

    def __init__(self, likelihood: Likelihood, family: Cumulative) -> None:
        super().__init__(likelihood)
        counts, self._family, n_gaps = likelihood.counts, family, family.n_gaps
        self._own, hard = counts.argmax(axis=1), np.count_nonzero(counts, axis=1) == 1
        of_rows = np.column_stack([self._own > 0, self._own <= n_gaps])
        self.exists = np.vstack([of_rows, np.tile([True, False], (n_gaps, 1))])
        self.can_vanish = self.exists & np.append(hard, np.full(n_gaps, hard.all()))[:, None]
        self.lengths = np.append(self.lengths, np.ones(n_gaps))
        # A margin that does not exist borrows a threshold, and is never read.
        self._thresholds = np.column_stack([self._own - 1, self._own]).clip(0, n_gaps)

    def _logits(self, coef: Floats) -> Floats:
        return (self.design @ coef)[:, None] + self._family.offsets @ coef[self.likelihood.gaps]

    def values(self, coef: Floats) -> Floats:
        of_rows = np.take_along_axis(self._logits(coef), self._thresholds, axis=1) * [1, -1]
        return np.vstack([of_rows, np.outer(coef[self.likelihood.gaps], [1, 0])])

    def gradients(self, lines: Ints, places: Ints) -> Floats:
        gaps, of_gap = self.likelihood.gaps, lines >= len(self._own)
        rows = np.where(of_gap, 0, lines)
        gradients = self.design[rows]
        gradients[:, gaps] += self._family.offsets[self._thresholds[rows, places]]
        gradients *= ((1 - 2 * places) * ~of_gap)[:, None]
        gradients[of_gap, gaps.start + lines[of_gap] - len(self._own)] = 1.0
        return gradients

    def remaining(self, coef: Floats) -> Floats:
        weights = np.append(self.likelihood.weights, np.zeros(self._family.n_gaps))
        return weights[:, None] * self._family.link.cdf(-self.values(coef))

    def apart(self, vanishing: Bools) -> Bools:
        own = np.eye(self._family.n_classes)[self._own]
        clear_of_lower, clear_of_higher = (vanishing[: len(own)].T @ own > 0)[:, :, None]
        lower = np.tri(own.shape[1], k=-1, dtype=bool)
        return (clear_of_lower & lower) | (clear_of_higher & lower.T)

    def limit(self, coef: Floats, vanishing: Bools) -> float:
        ends, counts = _with_ends(self._logits(coef)), self.likelihood.counts
        rows, classes = np.nonzero(counts)
        upper = np.where(vanishing[rows, 0], np.inf, ends[rows, classes])
        lower = np.where(vanishing[rows, 1], -np.inf, ends[rows, classes + 1])
        logs = self._family.link.log_between(upper, lower)
        return self.likelihood.penalty(coef) - float(counts[rows, classes] @ logs)
