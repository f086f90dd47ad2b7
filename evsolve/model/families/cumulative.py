"""The probit and ordinal models: P(Y ≤ j | x) = F(α_j - x'β).

The coefficients are the intercept -α_1, the slopes, and the *gaps* between successive thresholds. That is a
linear change of (α, β), so constraints stay linear, and the order of the thresholds is a bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Bools, Floats, Ints, unit_rows
from evsolve.errors import InputError
from evsolve.model.families.base import EMPTY_SHARE, Family, Margins
from evsolve.model.families.links import LOGIT
from evsolve.model.objective import Objective

_LEAST_LOG = -np.finfo(float).max / 4  # in place of ln 0, so that a few of them can still be added
_LARGEST_LOG_SLOPE = 100.0


@dataclass(frozen=True)
class Cumulative(Family):
    """A model with thresholds on one score. With two classes it is shown as the logistic model is."""

    max_weight = 1e8
    keeps_slopes = True
    sorts_rows = True

    def __post_init__(self) -> None:
        if self.link.kernel is None:
            raise InputError(f"The {self.link.name} link has no kernel, so its loss cannot be computed.")
        # Upper tails are taken as F(-z), here and in the quadrature, and a change of sign swaps outcomes.
        if not self.link.symmetric:
            raise InputError(
                f"The {self.link.name} link is not symmetric, and this model needs F(-z) = 1 - F(z)."
            )

    @property
    def n_outcomes(self) -> int:
        return 2

    @property
    def n_queries(self) -> int:
        return self.n_classes - 1

    @property
    def n_gaps(self) -> int:
        return self.n_classes - 2

    @property
    def offsets(self) -> Floats:
        """The matrix (K - 1, gaps) by which the gaps enter the logit of each threshold."""
        return -np.tri(self.n_queries, self.n_gaps, -1)

    def outcome_label(self, classes: Any, query: int, k: int) -> Any:
        if not self.n_gaps:
            return classes[k]
        side = ("at most", "at least")[k]
        return f"{side} {classes[query + k]}"

    def queries(self, rows: Floats) -> Floats:
        return np.hstack([rows.repeat(self.n_queries, axis=0), np.tile(self.offsets, (len(rows), 1))])

    def posed(self, log_u: Floats) -> Floats:
        """Take the first entry of each point as the uniform number that draws the class."""
        logit = log_u[..., 1] - log_u[..., 0]
        smaller_share = LOGIT.cdf(-np.abs(logit))
        posed = np.zeros_like(log_u)
        posed[..., 1] = -np.sign(logit) * self.link.quantile(smaller_share)
        return posed.repeat(self.n_queries, axis=0)

    def of_classes(self, possibility: Floats) -> Floats:
        """Take for each class the least possibility of being below later thresholds or above earlier ones."""
        by_query = possibility.reshape(-1, self.n_queries, *possibility.shape[1:])
        below, above = by_query.transpose(3, 0, 2, 1)  # each (rows, draws, queries)
        below_all_later = np.minimum.accumulate(below[..., ::-1], axis=-1)[..., ::-1]
        above_all_earlier = np.minimum.accumulate(above, axis=-1)
        classes = np.ones((*below.shape[:2], self.n_classes))
        classes[..., :-1] = below_all_later
        classes[..., 1:] = np.minimum(classes[..., 1:], above_all_earlier)
        return classes

    def own_rows(self) -> Any:
        assert self.link.kernel is not None
        return self.link.kernel(self.n_gaps)

    def start(self, objective: Objective) -> Floats:
        shares = np.maximum(objective.totals / objective.total_weight, EMPTY_SHARE)
        thresholds = self.link.quantile(shares.cumsum()[:-1] / shares.sum())
        start = np.zeros(objective.size)
        start[0] = -thresholds[0]
        start[objective.layout.bounded] = np.diff(thresholds)
        return start

    def leverage(self, objective: Objective, covariance: Floats, terms: Floats) -> tuple[Floats, Floats]:
        """Multiply each term's curvature by the variance of its logit, or of its gap."""
        design = objective.packed.design
        gaps = objective.layout.bounded
        gap_covariance = covariance[gaps, gaps]
        offset_variance = ((self.offsets @ gap_covariance) * self.offsets).sum(axis=1)[:, None]
        variance = aligned_zeros(*terms.shape)
        of_rows = variance[: len(design)]
        for span in objective.spans(objective.size):
            half = covariance @ design[span]
            score_variance = np.einsum("cji,cji->ci", half, design[span])[:, None]
            of_rows[span, :-1] = score_variance + 2 * self.offsets @ half[:, gaps] + offset_variance
        variance[-1, : self.n_gaps, 0] = gap_covariance.diagonal()
        return np.multiply(variance, terms, out=variance), terms

    def margins(self, objective: Objective) -> Margins:
        return _ThresholdMargins(objective, self)

    def expression(self, objective: Objective, beta: Any, vanishing: Bools | None) -> Any:
        """Use ln(F(a) - F(b)) = ln F(a) + ln F(-b) + ln(1 - exp(b - a)), which holds for the logit link."""
        import cvxpy as cp

        n_rows = objective.n_rows
        gaps = objective.layout.bounded
        if vanishing is None:
            vanishing = np.zeros((n_rows + self.n_gaps, 2), bool)
        counts_above = objective.counts[:, 1:]  # of the class just above each threshold
        counts_below = objective.counts[:, :-1]

        value: Any = cp.Constant(0.0)
        for place, (sign, counts) in enumerate([(1, counts_above), (-1, counts_below)]):
            rows, thresholds = np.nonzero((counts != 0) & ~vanishing[:n_rows, place, None])
            if len(rows):
                logits = objective.design[rows]
                logits[:, gaps] += self.offsets[thresholds]
                value -= counts[rows, thresholds] @ cp.logistic(-sign * logits @ beta)

        middle_totals = objective.totals[1:-1]
        kept = np.flatnonzero((middle_totals != 0) & ~vanishing[n_rows:, 0])
        if len(kept):
            value += middle_totals[kept] @ cp.log(1 - cp.exp(-beta[gaps.start + kept]))
        return value

    def domain(self, objective: Objective, beta: Any, vanishing: Bools | None) -> list[Any]:
        """Bound the gaps of classes without rows, which appear in no logarithm."""
        unguarded = objective.totals[1:-1] == 0
        if vanishing is not None:
            unguarded &= ~vanishing[objective.n_rows :, 0]
        first_gap = objective.layout.bounded.start
        return [beta[first_gap + gap] >= 0 for gap in np.flatnonzero(unguarded)]

    def leads(self, objective: Objective, rows: Floats, direction: Floats) -> Floats:
        """Return the logit of each threshold."""
        return unit_rows(rows).reshape(-1, self.n_queries, objective.size)

    def probabilities(self, logits: Floats, limits: Floats | None = None) -> Floats:
        free = logits[:, 1].reshape(-1, self.n_queries)
        if limits is not None:
            free = np.where(limits != 0, limits, free)
        ends = _with_ends(free)
        return np.exp(self.link.log_between(ends[:, :-1], ends[:, 1:]))

    def logits_of(self, probabilities: Floats) -> Floats:
        shares = probabilities / probabilities.sum(axis=1, keepdims=True)
        below = shares.cumsum(axis=1)[:, :-1]
        above = shares[:, ::-1].cumsum(axis=1)[:, -2::-1]
        return np.sign(below - above) * self.link.quantile(np.minimum(below, above))

    def log_odds(self, logits: Floats, k: Ints) -> tuple[Floats, Floats]:
        link = self.link
        problems = np.arange(len(k))
        ends = _with_ends(logits)
        upper = ends[problems, k]
        lower = ends[problems, k + 1]
        log_inside = np.maximum(link.log_between(upper, lower), _LEAST_LOG)
        log_outside = np.logaddexp(link.log_cdf(-upper), link.log_cdf(lower))

        upper_log_density = link.log_density(upper)
        lower_log_density = link.log_density(lower)
        # Only the gradient's direction survives where a gap has closed.
        least_scale = np.maximum(upper_log_density, lower_log_density) - _LARGEST_LOG_SLOPE
        log_scale = np.maximum(log_inside + log_outside, least_scale)
        gradient = np.zeros_like(ends)
        gradient[problems, k] = np.exp(upper_log_density - log_scale)
        gradient[problems, k + 1] = -np.exp(lower_log_density - log_scale)
        return log_inside - log_outside, gradient[:, 1:-1]

    def rivals(self, k: int) -> Floats:
        """For a middle class: close its gap, or move the row below or above it."""
        moves = np.eye(self.n_queries)
        return np.array([moves[k] - moves[k - 1], -moves[k - 1], moves[k]])

    def squeezed_out(self, logits: Floats, k: Ints, width: float) -> Bools:
        problems = np.arange(len(k))
        ends = _with_ends(logits)
        return ends[problems, k] - ends[problems, k + 1] < width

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
        """Shrink both thresholds of class k alike, which keeps their order."""
        rows = np.arange(len(k))
        variances = np.pad(np.einsum("iaa->ia", covariance), [(0, 0), (1, 1)], mode="edge")
        variance = np.abs(variances[rows, k] + variances[rows, k + 1]) / 2
        to_logistic_scale = np.exp(self.link.log_density(0.0) - LOGIT.log_density(0.0))
        shrinkage = np.sqrt(1 + to_logistic_scale**2 * variance)
        ends = _with_ends(logits) / shrinkage[:, None]
        return self.link.log_between(ends[rows, k], ends[rows, k + 1])


class Ordinal(Cumulative):
    """A cumulative model of classes that rise in order. Users see the thresholds α, then the slopes."""

    needs_class_order = True
    shares_coefficients = True
    draws_by_one_number = True
    has_run_intervals = True

    @property
    def scale_title(self) -> str:
        return f"{self.link.unit} of a higher class"

    def intercept_names(self, classes: Sequence[Any]) -> list[str]:
        return [f"{below}|{above}" for below, above in pairwise(classes)]

    def describe_coefficients(self, n_features: int) -> str:
        return f"{self.n_queries} thresholds and {n_features} slopes"

    def to_shown(self, size: int) -> Floats:
        return self.shown_functionals(np.eye(size - self.n_gaps))

    def shown_maps(self, to_user: Floats, from_user: Floats) -> tuple[Floats, Floats]:
        to_shown = self.to_shown(len(to_user))
        return to_shown @ to_user, from_user @ np.linalg.inv(to_shown)

    def shown_functionals(self, functionals: Floats) -> Floats:
        thresholds = -self.queries(functionals[:1])
        slopes = self.layout_for(functionals.shape[1]).pad(functionals[1:])
        return np.vstack([thresholds, slopes])


def _with_ends(logits: Floats) -> Floats:
    """Return the free logits between inf and -inf, so that class k lies between entries k and k + 1."""
    edge = np.full((len(logits), 1), np.inf)
    return np.hstack([edge, logits, -edge])


class _ThresholdMargins(Margins):
    """(rows + gaps, 2): how far a row lies above the threshold under its class, and under the one above.

    Each gap has a line too, which keeps a separating direction from crossing the thresholds.
    """

    def __init__(self, objective: Objective, family: Cumulative) -> None:
        super().__init__(objective)
        self._family = family
        self._gaps = objective.layout.bounded
        n_gaps = family.n_gaps
        counts = objective.counts
        self._own = counts.argmax(axis=1)

        has_lower_class = self._own > 0
        has_higher_class = self._own < family.n_classes - 1
        of_rows = np.column_stack([has_lower_class, has_higher_class])
        of_gaps = np.tile([True, False], (n_gaps, 1))
        self.exists = np.vstack([of_rows, of_gaps])
        hard = np.count_nonzero(counts, axis=1) == 1
        self.can_vanish = self.exists & np.append(hard, np.full(n_gaps, hard.all()))[:, None]
        self.lengths = np.append(self.lengths, np.ones(n_gaps))
        # A margin that does not exist borrows a threshold, and is never read.
        self._thresholds = np.column_stack([self._own - 1, self._own]).clip(0, n_gaps)

    def _logits(self, coef: Floats) -> Floats:
        return (self.design @ coef)[:, None] + self._family.offsets @ coef[self._gaps]

    def values(self, coef: Floats) -> Floats:
        of_rows = np.take_along_axis(self._logits(coef), self._thresholds, axis=1) * [1, -1]
        of_gaps = np.outer(coef[self._gaps], [1, 0])
        return np.vstack([of_rows, of_gaps])

    def gradients(self, lines: Ints, places: Ints) -> Floats:
        n_rows = len(self._own)
        is_gap = lines >= n_rows
        rows = np.where(is_gap, 0, lines)
        gradients = self.design[rows]
        gradients[:, self._gaps] += self._family.offsets[self._thresholds[rows, places]]
        signs = np.where(places == 0, 1.0, -1.0)
        signs[is_gap] = 0.0
        gradients *= signs[:, None]
        gradients[is_gap, self._gaps.start + lines[is_gap] - n_rows] = 1.0
        return gradients

    def remaining(self, coef: Floats) -> Floats:
        weights = np.append(self.objective.weights, np.zeros(self._family.n_gaps))
        return weights[:, None] * self._family.link.cdf(-self.values(coef))

    def apart(self, vanishing: Bools) -> Bools:
        n_classes = self._family.n_classes
        of_rows = vanishing[: len(self._own)]
        classes = np.arange(n_classes)
        rules_out_lower = np.isin(classes, self._own[of_rows[:, 0]])[:, None]
        rules_out_higher = np.isin(classes, self._own[of_rows[:, 1]])[:, None]
        is_lower = np.tri(n_classes, k=-1, dtype=bool)
        return (rules_out_lower & is_lower) | (rules_out_higher & is_lower.T)

    def limit(self, coef: Floats, vanishing: Bools) -> float:
        ends = _with_ends(self._logits(coef))
        counts = self.objective.counts
        rows, classes = np.nonzero(counts)
        upper = np.where(vanishing[rows, 0], np.inf, ends[rows, classes])
        lower = np.where(vanishing[rows, 1], -np.inf, ends[rows, classes + 1])
        logs = self._family.link.log_between(upper, lower)
        return self.objective.penalty(coef) - float(counts[rows, classes] @ logs)
