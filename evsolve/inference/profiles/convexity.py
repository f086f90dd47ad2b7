"""How far a logistic or multinomial loss under l2 can still fall, judging by its gradient.

The penalty's curvature P holds the slopes, so the fall is of the second order in the gradient, where
`dual_bound` charges the first. The intercepts have only the rows' curvature S, but that cannot fade faster
than the excess E grows: E is at least the divergence from the fitted probabilities, which keeps √S within
√(2E) of its value at the fit. The rows' curvature in the slopes is at most κ P anywhere. Together,

    fall ≤ (|slopes' gradient| in P⁻¹ + |intercepts' gradient| √(1 + κ) / √S)² / 2.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit

_LEAST_CONDITIONING = 1e-10  # of the penalty's precision
_CAUTION = 30.0  # a factor on the fall, which leaves losses far more accurate than a profile demands
_MOST_VARIANCE = 0.5  # of a unit vector of logits, under any probabilities


@dataclass(frozen=True)
class Convexity:
    """The least curvature of one fit's loss."""

    least_loss: float
    whitening: Floats  # (slopes, slopes): its square is the inverse of the penalty's precision in one block
    centring: float  # P⁻¹ adds this multiple of the square of the blocks' sum
    intercept_curvature: float  # S at the fit, in its weakest direction
    coupling: float  # κ

    @classmethod
    def of(cls, fit: Fit) -> Self | None:
        """Return that of a regular fit, or None for another model or without a penalty on every slope."""
        likelihood = fit.likelihood
        layout = likelihood.layout
        ridge, prior = likelihood.precisions
        is_softmax = fit.family.has_odds_ratios and not layout.has_bounds and not layout.gauged
        if not (is_softmax and fit.regular and ridge.size) or prior.size:
            return None
        values, vectors = np.linalg.eigh(ridge[1:, 1:])
        if values[0] <= _LEAST_CONDITIONING * values[-1]:
            return None
        whitening = vectors / np.sqrt(values)

        # The inverse of I - c 11' is I + c 11' / (1 - c blocks).
        shared = likelihood.packed.centring
        centring = shared / (1 - shared * layout.blocks)
        rows = np.sqrt(likelihood.weights)[:, None] * likelihood.design[:, 1:] @ whitening
        coupling = _MOST_VARIANCE * np.linalg.eigvalsh(rows.T @ rows)[-1]
        of_intercepts = fit.information[:: layout.rank, :: layout.rank]
        return cls(fit.loss, whitening, centring, np.linalg.eigvalsh(of_intercepts)[0], coupling)

    def greatest_fall(self, loss: Floats, gradient: Floats) -> Floats:
        """Return the most that each loss can fall, given its gradient (points, size). It may be infinite."""
        by_block = gradient.reshape(len(gradient), -1, len(self.whitening) + 1)
        slopes = by_block[:, :, 1:].reshape(-1, len(self.whitening)) @ self.whitening
        slopes = slopes.reshape(len(gradient), -1, len(self.whitening))
        squares = np.square(slopes).sum(axis=(1, 2)) + self.centring * np.square(slopes.sum(axis=1)).sum(
            axis=1
        )

        excess = np.maximum(loss - self.least_loss, 0.0)
        root_curvature = np.sqrt(self.intercept_curvature) - np.sqrt(2 * excess)
        of_intercepts = np.sqrt(1 + self.coupling) * np.linalg.norm(by_block[:, :, 0], axis=1)
        of_intercepts = np.divide(
            of_intercepts, root_curvature, out=np.full_like(loss, np.inf), where=root_curvature > 0
        )
        return _CAUTION * (np.sqrt(squares) + of_intercepts) ** 2 / 2
