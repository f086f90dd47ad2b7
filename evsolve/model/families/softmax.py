"""The logistic and multinomial models, (17) and (28)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logsumexp, softmax

from evsolve._simd.lanes import padded
from evsolve._simd.products import aligned_zeros
from evsolve._util.arrays import Bools, Floats, Ints, unit_rows
from evsolve._util.progress import Progress
from evsolve.errors import InputError
from evsolve.model.compensated import Doubled
from evsolve.model.families.base import EMPTY_SHARE, LEAST_FADED, Conjugate, Expansion, Family, Margins
from evsolve.model.families.links import LOGIT
from evsolve.model.families.softmax_anchored import AnchoredRows
from evsolve.model.families.softmax_dual import Entropy
from evsolve.model.families.softmax_expansion import expand, logit_covariances, third_derivative_along
from evsolve.model.families.softmax_kernels import SoftmaxRows
from evsolve.model.families.softmax_precise import PreciseSoftmax
from evsolve.model.families.softmax_wide import wide_hessian
from evsolve.model.kernels import Evaluation, Packed
from evsolve.model.layout import against_class
from evsolve.model.objective import Objective

_ANCHORED_ERROR = 2e-15  # times the root of the total weight, since plausible logits move by its reciprocal
_LEAST_COMPLEMENT = 1e-6  # of a probability, where a leverage divides by it


@dataclass(frozen=True)
class Softmax(Family):
    """A model in which each class has a logit, and a probability in proportion to its exponential."""

    has_latent_belief = True
    has_precise_loss = True

    def __post_init__(self) -> None:
        if self.link != LOGIT:
            raise InputError(f"The softmax has no kernel for the {self.link.name} link, only for the logit.")

    @property
    def n_outcomes(self) -> int:
        return self.n_classes

    def own_rows(self) -> SoftmaxRows:
        return SoftmaxRows()

    def start(self, objective: Objective) -> Floats:
        logits = np.log(np.maximum(objective.totals, EMPTY_SHARE * objective.total_weight))
        start = np.zeros((self.n_classes, objective.rank))
        start[:, 0] = logits - logits[0]
        return start[-objective.blocks :].ravel()

    def leverage(self, objective: Objective, covariance: Floats, terms: Floats) -> tuple[Floats, Floats]:
        """Use the variance of each logit less the mean of the row's logits under its probabilities."""
        leverage = aligned_zeros(*terms.shape)
        expected = terms * objective.packed.weights[:, None]
        for span, logit_covariance in logit_covariances(objective, covariance):
            p = terms[span]
            with_mean = np.einsum("cabi,cbi->cai", logit_covariance, p)
            of_mean = (with_mean * p).sum(axis=1, keepdims=True)
            variance = np.einsum("caai->cai", logit_covariance) - 2 * with_mean + of_mean
            leverage[span] = expected[span] / np.maximum(1 - p, _LEAST_COMPLEMENT) * np.maximum(variance, 0.0)
        return leverage, expected

    def expansion(
        self, objective: Objective, coef: Floats, covariance: Floats, terms: Floats
    ) -> Expansion | None:
        return expand(objective, coef, covariance, terms)

    def third_derivative(self, objective: Objective, terms: Floats, moves: Floats) -> Floats:
        return third_derivative_along(objective, terms, moves)

    def wide_hessian(self, objective: Objective, coef: Floats, progress: Progress) -> Floats:
        evaluation = objective.new_evaluation()
        objective.loss_and_gradient(coef, evaluation)
        hessian = wide_hessian(objective, evaluation.terms, progress)
        objective.add_precisions(hessian)
        return hessian

    def conjugate(self, objective: Objective, coef: Floats, evaluation: Evaluation) -> Conjugate:
        design = objective.design
        weights = objective.weights

        def logits(step: Floats) -> Floats:
            return design @ objective.by_class(step).T

        def slope(change: Floats) -> Floats:
            by_class = (weights[:, None] * change).T @ design
            return by_class[-objective.blocks :].ravel()

        return Entropy(objective.unpack(evaluation.terms), weights, logits, slope)

    def precise_loss(self, design: Doubled, codes: Ints, weights: Floats) -> PreciseSoftmax:
        return PreciseSoftmax(design, codes, weights, self.n_classes)

    def margins(self, objective: Objective) -> Margins:
        return _RivalMargins(objective)

    def expression(self, objective: Objective, beta: Any, vanishing: Bools | None) -> Any:
        """Write each row's loss in its logits against one reference class.

        Logits against the first class are sparsest. Where that class may vanish, the row's own class serves.
        """
        import cvxpy as cp

        references = np.zeros(objective.n_rows, int)
        if vanishing is not None:
            references = objective.counts.argmax(axis=1)
        included = np.arange(self.n_classes) != references[:, None]
        if vanishing is not None:
            included &= ~vanishing

        rows, others = np.nonzero(included)
        design = objective.design[rows]
        signs = _contrasts(objective, references[rows], others)
        blocks = [sparse.csr_array(sign[:, None] * design) for sign in signs.T]
        margins = sparse.hstack(blocks, format="csr")  # the reference's logit less each included one
        value = -(objective.counts[included] @ margins) @ beta

        # Rows with equally many logits share one log_sum_exp.
        n_logits = included.sum(axis=1)
        for count in np.unique(n_logits[n_logits > 0]).tolist():
            chosen = n_logits == count
            n_chosen = np.count_nonzero(chosen)
            logits = cp.reshape(-margins[chosen.repeat(n_logits)] @ beta, (int(n_chosen), count), order="C")
            with_reference = cp.hstack([np.zeros((n_chosen, 1)), logits])
            value -= objective.weights[chosen] @ cp.log_sum_exp(with_reference, axis=1)
        return value

    def leads(self, objective: Objective, rows: Floats, direction: Floats) -> Floats:
        """Return the logit that leads along `direction`, less each other one."""
        leader = (rows @ objective.by_class(direction).T).argmax(axis=1)
        signs = _contrasts(objective, leader[:, None], np.arange(self.n_classes))
        return (signs[..., None] * unit_rows(rows)[:, None, None]).reshape(len(rows), self.n_classes, -1)

    def probabilities(self, logits: Floats, limits: Floats | None = None) -> Floats:
        if limits is not None:
            logits = np.where(limits > 0, -np.inf, logits)
        return softmax(logits, axis=1)

    def logits_of(self, probabilities: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(probabilities[:, 1:]) - np.log(probabilities[:, :1])

    def log_odds(self, logits: Floats, k: Ints) -> tuple[Floats, Floats]:
        is_own = np.eye(self.n_classes, dtype=bool)[k]
        logits = np.hstack([np.zeros((len(k), 1)), logits])
        others = np.where(is_own, -np.inf, logits)
        top = others.max(axis=1)
        shares = np.exp(others - top[:, None])
        total = shares.sum(axis=1)
        gradient = np.where(is_own, 1.0, 0.0 - shares / total[:, None])
        return logits[is_own] - top - np.log(total), gradient[:, 1:]

    def rivals(self, k: int) -> Floats:
        return against_class(self.n_classes, k)[:, 1:]

    def row_derivatives(self, logits: Floats, counts: Floats) -> tuple[Floats, Floats]:
        p = self.probabilities_of(logits)[:, 1:]
        expected = counts.sum(axis=1, keepdims=True) * p
        hessian = expected[:, :, None] * (np.eye(self.n_classes - 1) - p[:, None, :])
        return expected - counts[:, 1:], hessian

    def row_gradient(self, logits: Floats, counts: Floats) -> Floats:
        weights = counts @ np.ones(self.n_classes)
        return (_probabilities_by_class(logits)[1:] * weights).T - counts[:, 1:]

    def extra_gain(self, fitted: Floats, logits: Floats, move: Floats, counts: Floats) -> float:
        """A change c in a row's probabilities p costs Σ c² / p, so no matrix is needed."""
        before = _probabilities_by_class(fitted)
        after = _probabilities_by_class(logits)
        centred = _with_baseline(move)
        centred -= (before * centred).sum(axis=0)
        fading = before / (after + LEAST_FADED * before + np.finfo(float).tiny)
        of_rows = (before * centred**2 * (fading - 1)).sum(axis=0)
        return float(of_rows @ counts.sum(axis=1)) / 2

    def moderated_log_probability(self, logits: Floats, covariance: Floats, k: Ints) -> Floats:
        """Take each class's logit against that of class k, so that no baseline plays a part."""
        rows = np.arange(len(k))
        logits = np.pad(logits, [(0, 0), (1, 0)])
        covariance = np.pad(covariance, [(0, 0), (1, 0), (1, 0)])
        variance = np.einsum("iaa->ia", covariance)
        variance_of_lead = variance + variance[rows, k, None] - 2 * covariance[rows, k]
        leads = logits - logits[rows, k, None]
        return -logsumexp(leads / np.sqrt(1 + np.abs(variance_of_lead)), axis=1)

    def substituted(self, packed: Packed, order: Ints, classes: Floats, features: Floats) -> Packed:
        """Reorder the counts, and write any anchor in the new coefficients."""
        counts = packed.counts
        if order[0] != 0:
            counts = aligned_zeros(*counts.shape)
            counts[:] = packed.counts[:, order]
        own = packed.own
        if isinstance(own, AnchoredRows):
            anchor = self._substituted_anchor(own.anchor, classes, features)
            own = AnchoredRows(anchor, np.ascontiguousarray(own.anchor_logs[:, order]))
        return packed._replace(counts=counts, own=own)

    def _substituted_anchor(self, anchor: Floats, classes: Floats, features: Floats) -> Floats:
        blocks = len(classes)
        size = blocks * len(features)
        by_class = np.linalg.solve(classes, anchor[:size].reshape(blocks, -1))
        by_class = np.linalg.solve(features, by_class.T).T
        if blocks == self.n_classes:  # in another gauge, all logits would be far from the anchor's
            by_class[:, 0] -= by_class[0, 0]
        return np.asarray(np.pad(by_class.ravel(), (0, len(anchor) - size)), float)

    def anchor(self, objective: Objective, coef: Floats) -> tuple[Packed, float]:
        """Count the loss from its value at `coef`, where each row's log-probabilities are kept."""
        packed = objective.packed
        logs = objective.by_class(coef) @ packed.design
        behind_leader = np.arange(self.n_classes)[:, None] != logs.argmax(axis=1, keepdims=True)
        logs -= logs.max(axis=1, keepdims=True)
        logs -= np.log1p(np.where(behind_leader, np.exp(logs), 0.0).sum(axis=1, keepdims=True))
        residual_terms = np.where(behind_leader, packed.weights[:, None] * np.exp(logs) + packed.counts, 0.0)
        anchor = np.pad(coef, (0, padded(len(coef)) - len(coef)))
        anchored = packed._replace(
            loss_error=_ANCHORED_ERROR * packed.total_weight**0.5,
            residual_size=float(np.linalg.norm(residual_terms)),
            own=AnchoredRows(anchor, np.ascontiguousarray(logs)),
        )
        return anchored, -float(np.vdot(packed.counts, logs))


def _with_baseline(logits: Floats) -> Floats:
    """Return (K, rows) for free logits (rows, K - 1). Long lines keep NumPy's inner loops long."""
    by_class = np.zeros((logits.shape[1] + 1, len(logits)))  # stacking would keep the logits' own order
    by_class[1:] = logits.T
    return by_class


def _probabilities_by_class(logits: Floats) -> Floats:
    """Return the probabilities (K, rows) of free logits (rows, K - 1)."""
    by_class = _with_baseline(logits)
    odds = np.exp(by_class - by_class.max(axis=0))
    return odds / odds.sum(axis=0)


def _contrasts(objective: Objective, winners: Ints, losers: Ints) -> Floats:
    """Return (..., blocks): how each block enters the winner's logit less the loser's."""
    classes = np.eye(objective.n_classes)[:, -objective.blocks :]
    return classes[winners] - classes[losers]


class _RivalMargins(Margins):
    """(rows, K): a row's own logit less that of each other class."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        counts = objective.counts
        self._own = counts.argmax(axis=1)
        self.can_vanish = counts == 0
        self.exists = np.arange(objective.n_classes) != self._own[:, None]

    def values(self, coef: Floats) -> Floats:
        logits = self.design @ self.objective.by_class(coef).T
        return np.take_along_axis(logits, self._own[:, None], axis=1) - logits

    def gradients(self, lines: Ints, places: Ints) -> Floats:
        signs = _contrasts(self.objective, self._own[lines], places)
        return (signs[:, :, None] * self.design[lines, None]).reshape(-1, self.objective.size)

    def remaining(self, coef: Floats) -> Floats:
        return softmax(-self.values(coef), axis=1) * self.objective.weights[:, None]

    def apart(self, vanishing: Bools) -> Bools:
        apart = np.zeros((self.objective.n_classes,) * 2, bool)
        rows, rivals = np.nonzero(vanishing)
        apart[self._own[rows], rivals] = True
        return apart

    def limit(self, coef: Floats, vanishing: Bools) -> float:
        objective = self.objective
        logits = -self.values(coef)
        if isinstance(objective.packed.own, AnchoredRows):  # only the kernel knows the anchored loss
            loss, _ = objective.loss_and_gradient(coef)
            freed = np.where(vanishing, softmax(logits, axis=1), 0.0).sum(axis=1)
            return float(loss + objective.weights @ np.log1p(-freed))
        logs = log_softmax(np.where(vanishing, -np.inf, logits), axis=1)
        logs = np.where(vanishing, 0.0, logs)
        return objective.penalty(coef) - float(np.vdot(objective.counts, logs))
