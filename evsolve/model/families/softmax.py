"""The logistic and multinomial models, (17) and (28)."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logsumexp, softmax, xlog1py

from evsolve._simd.lanes import padded
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Bools, Floats, Ints, unit_rows
from evsolve.model.families.base import Conjugate, Expansion, Family, Margins
from evsolve.model.families.softmax_anchored import AnchoredRows
from evsolve.model.families.softmax_expansion import expand, logit_covariances
from evsolve.model.families.softmax_kernels import SoftmaxRows
from evsolve.model.kernels import Evaluation, Packed
from evsolve.model.likelihood import Likelihood
from evsolve.model.priors import against_class

_ANCHORED_ERROR = 2e-15  # times the root of the total weight, since plausible logits move by its reciprocal
_EMPTY_SHARE = 1e-6  # stands in for that of a class without rows


class Softmax(Family):
    @property
    def n_outcomes(self) -> int:
        return self.n_classes

    def own_rows(self, counts: Floats) -> SoftmaxRows:
        return SoftmaxRows()

    def start(self, likelihood: Likelihood) -> Floats:
        logits = np.log(np.maximum(likelihood.totals, _EMPTY_SHARE * likelihood.total_weight))
        start = np.zeros((self.n_classes, likelihood.rank))
        start[:, 0] = logits - logits[0]
        return start[-likelihood.blocks :].ravel()

    def leverage(self, likelihood: Likelihood, covariance: Floats, terms: Floats) -> tuple[Floats, Floats]:
        leverage, expected = aligned_zeros(*terms.shape), terms * likelihood.packed.weights[:, None]
        for span, logits in logit_covariances(likelihood, covariance):
            p = terms[span]
            with_mean = np.einsum("cabi,cbi->cai", logits, p)
            variance = np.einsum("caai->cai", logits) - 2 * with_mean + (with_mean * p).sum(1, keepdims=True)
            leverage[span] = expected[span] / np.maximum(1 - p, 1e-6) * np.maximum(variance, 0.0)
        return leverage, expected

    def expansion(
        self, likelihood: Likelihood, coef: Floats, covariance: Floats, terms: Floats
    ) -> Expansion | None:
        return expand(likelihood, coef, covariance, terms)

    def conjugate(self, likelihood: Likelihood, coef: Floats, evaluation: Evaluation) -> Conjugate:
        return _Entropy(likelihood, likelihood.unpack(evaluation.terms))

    def margins(self, likelihood: Likelihood) -> Margins:
        return _RivalMargins(likelihood)

    def expression(self, likelihood: Likelihood, beta: Any, vanishing: Bools | None) -> Any:
        """Logits against the first class are sparsest; where it may vanish, the row's own class serves."""
        import cvxpy as cp

        anchors = np.zeros(likelihood.n_rows, int) if vanishing is None else likelihood.counts.argmax(axis=1)
        terms = np.arange(self.n_classes) != anchors[:, None]
        terms = terms if vanishing is None else terms & ~vanishing
        (rows, others), lengths = np.nonzero(terms), terms.sum(axis=1)
        signs, design = _contrasts(likelihood, anchors[rows], others), likelihood.design[rows]
        gradients = sparse.hstack(
            [sparse.csr_array(sign[:, None] * design) for sign in signs.T], format="csr"
        )
        value = -(likelihood.counts[terms] @ gradients) @ beta
        for length in np.unique(lengths[lengths > 0]).tolist():
            rows = lengths == length
            logits = cp.reshape(-gradients[rows.repeat(lengths)] @ beta, (int(rows.sum()), length), order="C")
            with_anchor = cp.hstack([np.zeros((logits.shape[0], 1)), logits])
            value -= likelihood.weights[rows] @ cp.log_sum_exp(with_anchor, axis=1)
        return value

    def leads(self, likelihood: Likelihood, rows: Floats, direction: Floats) -> Floats:
        """The leading logit less each other one."""
        leader = (rows @ likelihood.by_class(direction).T).argmax(axis=1)
        signs = _contrasts(likelihood, leader[:, None], np.arange(self.n_classes))
        return (signs[..., None] * unit_rows(rows)[:, None, None]).reshape(len(rows), self.n_classes, -1)

    def probabilities(self, logits: Floats, limits: Floats | None = None) -> Floats:
        return softmax(logits if limits is None else np.where(limits > 0, -np.inf, logits), axis=1)

    def logits_of(self, probabilities: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(probabilities[:, 1:]) - np.log(probabilities[:, :1])

    def log_odds(self, logits: Floats, k: Ints) -> tuple[Floats, Floats]:
        own, logits = np.eye(self.n_classes, dtype=bool)[k], np.hstack([np.zeros((len(k), 1)), logits])
        others = np.where(own, -np.inf, logits)
        top = others.max(axis=1)
        shares = np.exp(others - top[:, None])
        total = shares.sum(axis=1)
        return logits[own] - top - np.log(total), (own - shares / total[:, None])[:, 1:]

    def rivals(self, k: int) -> Floats:
        return against_class(self.n_classes, k)[:, 1:]

    def row_derivatives(self, logits: Floats, counts: Floats) -> tuple[Floats, Floats]:
        p = self.probabilities_of(logits)[:, 1:]
        expected = counts.sum(axis=1, keepdims=True) * p
        hessian = expected[:, :, None] * (np.eye(self.n_classes - 1) - p[:, None, :])
        return expected - counts[:, 1:], hessian

    def moderated_log_probability(self, logits: Floats, covariance: Floats, k: Ints) -> Floats:
        """Each class's logit is taken against that of class k, so that no baseline plays a part."""
        rows = np.arange(len(k))
        logits = np.pad(logits, [(0, 0), (1, 0)])
        covariance = np.pad(covariance, [(0, 0), (1, 0), (1, 0)])
        variance = np.einsum("iaa->ia", covariance)
        variance_of_lead = variance + variance[rows, k, None] - 2 * covariance[rows, k]
        leads = logits - logits[rows, k, None]
        return -logsumexp(leads / np.sqrt(1 + np.abs(variance_of_lead)), axis=1)

    def substituted(self, packed: Packed, order: Ints, classes: Floats, features: Floats) -> Packed:
        counts, own = packed.counts, packed.own
        if order[0]:
            counts = aligned_zeros(*counts.shape)
            counts[:] = packed.counts[:, order]
        if isinstance(own, AnchoredRows):
            anchor, logs = own
            size = len(classes) * len(features)
            by_class = np.linalg.solve(classes, anchor[:size].reshape(len(classes), -1))
            by_class = np.linalg.solve(features, by_class.T).T
            if len(classes) == self.n_classes:  # in another gauge, all logits would be far from the anchor's
                by_class[:, 0] -= by_class[0, 0]
            anchor = np.pad(by_class.ravel(), (0, len(anchor) - size))
            own = AnchoredRows(anchor, np.ascontiguousarray(logs[:, order]))
        return packed._replace(counts=counts, own=own)

    def anchored(self, likelihood: Likelihood, coef: Floats) -> Likelihood:
        packed = likelihood.packed
        logs = likelihood.by_class(coef) @ packed.design
        behind = np.arange(self.n_classes)[:, None] != logs.argmax(axis=1, keepdims=True)
        logs -= logs.max(axis=1, keepdims=True)
        logs -= np.log1p((np.exp(logs) * behind).sum(axis=1, keepdims=True))
        terms = (packed.weights[:, None] * np.exp(logs) + packed.counts) * behind
        packed = packed._replace(
            loss_error=_ANCHORED_ERROR * packed.total_weight**0.5,
            residual_size=float(np.linalg.norm(terms)),
            own=AnchoredRows(np.pad(coef, (0, padded(len(coef)) - len(coef))), np.ascontiguousarray(logs)),
        )
        return replace(likelihood, packed=packed, anchor_loss=-float(np.vdot(packed.counts, logs)))


def _contrasts(likelihood: Likelihood, winners: Ints, losers: Ints) -> Floats:
    """(..., blocks): how each block enters one logit less another."""
    classes = np.eye(likelihood.n_classes)[:, -likelihood.blocks :]
    return classes[winners] - classes[losers]


class _RivalMargins(Margins):
    """(rows, K): a row's own logit less that of each other class."""

    def __init__(self, likelihood: Likelihood) -> None:
        super().__init__(likelihood)
        self._own, self.can_vanish = likelihood.counts.argmax(axis=1), likelihood.counts == 0
        self.exists = np.arange(likelihood.n_classes) != self._own[:, None]

    def values(self, coef: Floats) -> Floats:
        logits = self.design @ self.likelihood.by_class(coef).T
        return np.take_along_axis(logits, self._own[:, None], axis=1) - logits

    def gradients(self, lines: Ints, places: Ints) -> Floats:
        signs = _contrasts(self.likelihood, self._own[lines], places)
        return (signs[:, :, None] * self.design[lines, None]).reshape(-1, self.likelihood.size)

    def remaining(self, coef: Floats) -> Floats:
        return softmax(-self.values(coef), axis=1) * self.likelihood.weights[:, None]

    def apart(self, vanishing: Bools) -> Bools:
        return np.eye(self.likelihood.n_classes)[self._own].T @ vanishing > 0

    def limit(self, coef: Floats, vanishing: Bools) -> float:
        likelihood, logits = self.likelihood, -self.values(coef)
        if isinstance(likelihood.packed.own, AnchoredRows):
            freed = (softmax(logits, axis=1) * vanishing).sum(axis=1)
            return float(likelihood.loss_and_gradient(coef)[0] + likelihood.weights @ np.log1p(-freed))
        logs = np.where(vanishing, 0.0, log_softmax(np.where(vanishing, -np.inf, logits), axis=1))
        return likelihood.penalty(coef) - float(np.vdot(likelihood.counts, logs))


class _Entropy(Conjugate):
    """Any probabilities q give ln Σ exp(z) >= q'z + entropy(q)."""

    def __init__(self, likelihood: Likelihood, p: Floats) -> None:
        self._likelihood, self._p = likelihood, p
        self._growth = np.zeros_like(p)  # q / p - 1

    def move(self, step: Floats) -> Floats:
        """The step is taken on the probabilities themselves, out of reach of the logits' rounding."""
        likelihood, q = self._likelihood, self._p * (1 + self._growth)
        design, weights = likelihood.design, likelihood.weights
        change = design @ likelihood.by_class(step).T
        change -= np.take_along_axis(change, q.argmax(axis=1)[:, None], axis=1)
        change = np.maximum(change - (q * change).sum(axis=1, keepdims=True), -1.0)
        excess = (q * change).sum(axis=1, keepdims=True)  # over a total of one, where some were cut off at 0
        change = (change - excess) / (1 + excess)
        self._growth = growth = np.maximum(self._growth + change * (1 + self._growth), -1.0)
        self.divergence = float(weights @ (self._p * (xlog1py(1 + growth, growth) - growth)).sum(axis=1))
        return ((weights[:, None] * q * change).T @ design)[-likelihood.blocks :].ravel()
