"""A likelihood together with its maximum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from evsolve.arrays import Bools, Floats
from evsolve.belief import GaussianFuzzyVector
from evsolve.model.coordinates import Coordinates, row_blocks
from evsolve.model.likelihood import Likelihood
from evsolve.simd.products import aligned_zeros


@dataclass(frozen=True)
class Separation:
    """How the likelihood approaches a supremum that it does not reach."""

    vanishing: Bools  # (rows, K): the fitted probabilities that tend to zero
    free: Floats  # (size, dimension): an orthonormal basis of what the other probabilities leave open
    direction: Floats  # (size,): along it every vanishing probability falls and nothing else changes


@dataclass(frozen=True)
class Fit:
    """On separated data `coef` is a finite point whose loss is within rounding of the infimum `loss`."""

    likelihood: Likelihood
    coordinates: Coordinates
    coef: Floats
    loss: float
    separation: Separation | None = None

    @cached_property
    def normal(self) -> GaussianFuzzyVector:
        """The approximation (19), in internal coordinates."""
        return GaussianFuzzyVector(self.coef, self.likelihood.hessian(self.coef))

    @cached_property
    def regular(self) -> bool:
        """Whether the normal approximation exists and its covariance can be trusted."""
        if self.separation is not None or not self.likelihood.smooth:
            return False
        precision = self.normal.precision
        scale = np.sqrt(np.diag(precision))
        return bool(scale.all() and np.linalg.eigvalsh(precision / scale / scale[:, None])[0] > 1e-11)

    def logits(self, rows: Floats) -> Floats:
        """(rows, K) for rows in internal coordinates."""
        return (rows[:, None, :] @ self.likelihood.by_class(self.coef).T)[:, 0]

    def logit_covariance(self, rows: Floats) -> Floats:
        """(rows, K, K): U I⁻¹ U' of (32), with a row and a column of zeros for the baseline."""
        blocks, rank = self.likelihood.blocks, self.likelihood.rank
        half = rows[:, None, None, :] @ self.normal.covariance.reshape(blocks, rank, -1)
        covariance = np.zeros((len(rows), blocks + 1, blocks + 1))
        covariance[:, 1:, 1:] = (half.reshape(len(rows), -1, rank) @ rows[:, :, None]).reshape(
            -1, blocks, blocks
        )
        return covariance

    def logit_spread(self, rows: Floats) -> Floats:
        """With two classes, the scale on which the logit's possibility falls, like a standard error."""
        if self.regular:
            return np.sqrt(self.logit_covariance(rows)[:, 1, 1])
        return np.sqrt(((rows[:, None, :] @ self._damped_root) ** 2).sum(axis=(1, 2)))

    @cached_property
    def _damped_root(self) -> Floats:
        values, vectors = np.linalg.eigh(self.likelihood.hessian(self.coef))
        return vectors / np.sqrt(np.maximum(values, 1e-14 * max(values[-1], 1.0)))

    @cached_property
    def leverage(self) -> tuple[Floats, Floats]:
        """Each fitted probability, and a bound on the share of the information that rests on it; chunked."""
        packed, n_classes = self.likelihood.packed, self.likelihood.n_classes
        chunks, rank, chunk = packed.design.shape
        covariance = self.normal.covariance.reshape(n_classes - 1, rank, -1)
        fitted, leverage = aligned_zeros(2, *packed.counts.shape)
        for part in row_blocks(chunks * chunk, n_classes * self.likelihood.size, multiple=chunk):
            span = slice(part.start // chunk, part.stop // chunk)
            rows = packed.design[span].transpose(0, 2, 1).reshape(-1, rank)
            p = softmax(rows @ self.likelihood.by_class(self.coef).T, axis=1)
            logits = np.zeros((len(rows), n_classes, n_classes))
            half = (rows @ covariance).reshape(n_classes - 1, len(rows), n_classes - 1, rank)
            logits[:, 1:, 1:] = np.einsum("aibj,ij->iab", half, rows)
            with_mean = np.einsum("iab,ib->ia", logits, p)
            variance = np.einsum("iaa->ia", logits) - 2 * with_mean + (with_mean * p).sum(1, keepdims=True)
            share = p / np.maximum(1 - p, 1e-6) * np.maximum(variance, 0.0)
            for out, values in (fitted, p), (leverage, share):
                out[span] = values.reshape(-1, chunk, n_classes).transpose(0, 2, 1)
        leverage *= packed.weights[:, None, :]
        return fitted, leverage
