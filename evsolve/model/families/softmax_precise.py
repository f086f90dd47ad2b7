"""The softmax loss of hard labels, with its logits and gradient in twice the precision of a float."""

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.model.compensated import Doubled, two_sum
from evsolve.model.families.base import Conjugate, PreciseLoss
from evsolve.model.families.softmax_dual import Entropy


class PreciseSoftmax(PreciseLoss):
    """Each row's logits are taken against its own class, so that no two long ones are ever subtracted.

    A *term* is a row and one class. Its *lead* is that class's logit less the logit of the row's own.
    """

    def __init__(self, design: Doubled, codes: Ints, weights: Floats, n_classes: int) -> None:
        self._design = design
        self._columns = Doubled(design.high.T, design.low.T)
        self._codes = codes
        self._weights = weights[:, None]
        self._is_own = codes[:, None] == np.arange(n_classes)
        self._p = np.zeros(self._is_own.shape)

    def move_to(self, coef: Floats) -> float:
        leads = self._leads(coef)
        highest = leads.max(axis=1, keepdims=True)
        odds = np.exp(leads - highest)
        total = odds.sum(axis=1, keepdims=True)
        self._p = odds / total
        return float(np.vdot(self._weights, highest + np.log(total)))

    def gradient(self) -> Floats:
        return self._sum_of_leads(self._p)

    def hessian_root(self) -> Floats:
        rows, classes = np.nonzero(self._p)
        p = self._p[rows]
        is_term = classes[:, None] == np.arange(p.shape[1])
        rest = np.where(is_term, 0.0, p).sum(axis=1, keepdims=True)  # 1 - p, with all its digits
        centred = np.where(is_term, rest, -p)
        by_class = centred * np.sqrt(self._weights[rows] * p[is_term, None])
        root = by_class[:, :, None] * self._design.high[rows, None, :]
        return root.reshape(len(rows), -1)

    def by_design(self, coef: Floats) -> Floats:
        blocks = coef.reshape(self._p.shape[1], -1)
        against_own = blocks - blocks[self._codes, None]
        return np.einsum("it,itr->ir", self._weights * self._p, against_own)

    def conjugate(self) -> Conjugate:
        return Entropy(self._p, self._weights[:, 0], self._leads, self._sum_of_leads)

    def _leads(self, coef: Floats) -> Floats:
        """Return the lead of each term, (rows, K)."""
        high, low = self._design.times(coef.reshape(self._p.shape[1], -1).T)
        return (high - high[self._is_own, None]) + (low - low[self._is_own, None])

    def _sum_of_leads(self, shares: Floats) -> Floats:
        """Return the gradient of the sum of the leads, each times its row's weight and its share."""
        residuals = np.where(self._is_own, 0.0, self._weights * shares)
        # A row's residuals must sum to exactly zero, or a shift common to its likely classes gets a slope.
        total = np.zeros(len(residuals))
        lost = np.zeros(len(residuals))
        for column in residuals.T:
            total, lost_now = two_sum(total, column)
            lost += lost_now
        residuals[self._is_own] = -total
        high, low = self._columns.times(residuals)
        low -= self._columns.high @ (self._is_own * lost[:, None])
        return (high + low).T.ravel()
