"""Internal coordinates: features centred, whitened and reduced to the directions that are identified."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import lapack

from evsolve.arrays import Bools, Floats
from evsolve.errors import InputError

RANK_TOLERANCE = 1e-9  # spread, relative to the standardised columns, below which a direction is absent
_ROUNDING = 8 * np.finfo(float).eps / RANK_TOLERANCE  # makes a column's last digits fall under the tolerance
_WELL_CONDITIONED = 1e-6  # eigenvalue of the correlation matrix above which no QR is needed
_OUTLYING = 30.0  # times the typical distance from the median
_BLOCK_ENTRIES = 2**15


def row_blocks(n_rows: int, n_columns: int, multiple: int = 1) -> Iterator[slice]:
    """Slices of rows small enough for the processor's cache."""
    length = max(_BLOCK_ENTRIES // max(n_columns, 1) // multiple, 256 // multiple, 1) * multiple
    return (slice(start, start + length) for start in range(0, n_rows, length))


@dataclass(frozen=True)
class Coordinates:
    """Maps a row x of the user's to (1, (x - mean) / scale @ basis / spread)."""

    origin: Floats  # a training row: subtracting it first keeps the digits of columns far from zero
    offset: Floats  # mean - origin
    scale: Floats
    basis: Floats  # (features, rank - 1), orthonormal
    spread: Floats
    training_residual: float = 0.0

    @property
    def rank(self) -> int:
        return len(self.spread) + 1

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    @property
    def error(self) -> float:
        """How far rounding, in the user's numbers or here, can move an internal coordinate."""
        magnitude = 1.0 + max(map(abs, (self.mean / self.scale).tolist()))
        return 4e-16 * magnitude / min([1.0, *self.spread.tolist()])

    @cached_property
    def slopes(self) -> Floats:
        """(features, rank - 1): maps internal slopes to the user's."""
        return self.basis / self.spread / self.scale[:, None]

    @property
    def to_user(self) -> Floats:
        """(features + 1, rank): maps one class's coefficients, intercept first, to the user's units."""
        matrix = np.zeros((len(self.scale) + 1, self.rank))
        matrix[0, 0] = 1.0
        matrix[1:, 1:] = self.slopes
        matrix[0, 1:] = -self.mean @ matrix[1:, 1:]
        return matrix

    def centre(self, rows: Floats) -> Floats:
        centred = rows - self.origin
        centred -= self.offset
        return centred

    def transform(self, rows: Floats) -> Floats:
        """(rows, rank). Each row is computed alone, so that its digits do not depend on the batch."""
        design = np.empty((len(rows), self.rank))
        design[:, 0] = 1.0
        design[:, 1:] = (self.centre(rows)[:, None, :] @ self.slopes)[:, 0]
        return design

    def identified(self, rows: Floats) -> Bools:
        """Whether the data say anything about each row: whether it lies in the training rows' span."""
        if self.rank > len(self.scale):
            return np.ones(len(rows), dtype=bool)
        standard = self.centre(rows) / self.scale
        allowed = RANK_TOLERANCE * np.abs(standard).max(axis=1, initial=1.0)
        return _residuals(standard, self.basis) <= np.maximum(allowed, 2 * self.training_residual)


def _residuals(standard: Floats, basis: Floats) -> Floats:
    return np.abs(standard - standard @ basis @ basis.T).max(axis=1, initial=0.0)


def find_coordinates(features: Floats, weights: Floats, prior_rows: Floats, rotate: bool) -> Coordinates:
    """Coordinates for the training rows.

    `prior_rows` (terms, features + 1) are the functionals that a Gaussian prior constrains; they identify
    directions as data do. Without `rotate` the columns are only scaled, which keeps an l1 penalty separable.
    """
    n_rows, n_features = features.shape
    total, columns = weights.sum(), features.T  # long rows keep NumPy's inner loops long
    blocks = list(row_blocks(n_rows, n_features))
    origin = features[weights.argmax(), :, None].copy()
    offset = sum((columns[:, block] - origin) @ weights[block] for block in blocks) / total
    mean, uniform = origin[:, 0] + offset, not np.count_nonzero(weights != weights[0])

    def weighted_blocks() -> Iterator[Floats]:
        for block in blocks:
            centred = columns[:, block] - origin
            centred -= offset[:, None]
            centred *= n_rows**-0.5 if uniform else np.sqrt(weights[block] / total)
            yield centred.T
        if len(prior_rows):
            yield (prior_rows[:, 1:] - prior_rows[:, :1] * mean) / np.sqrt(total)

    tall = rotate and n_features < n_rows + len(prior_rows)
    moments = reduce(np.add, (part.T @ part if tall else (part**2).sum(axis=0) for part in weighted_blocks()))
    deviation = np.sqrt(moments.diagonal() if tall else moments)
    constant = deviation < 1e-140
    if np.count_nonzero(constant) and np.ptp(features[:, constant], axis=0).any():
        raise InputError("A feature varies by less than 1e-140; rescale it.")
    scale = np.maximum(deviation, _ROUNDING * np.abs(mean) + 1e-150)
    unrotated = Coordinates(origin[:, 0], offset, scale, np.empty((n_features, 0)), np.empty(0))

    if not rotate:
        scale[constant] = 1.0
        return replace(unrotated, basis=np.eye(n_features), spread=np.ones(n_features))
    if tall:
        variances, basis, failed = lapack.dsyevd(moments / scale / scale[:, None])
        if not failed and variances[0] > _WELL_CONDITIONED:
            return Coordinates(unrotated.origin, offset, scale, basis, np.sqrt(variances))

    spread, directions = principal_directions(block / scale for block in weighted_blocks())
    basis = directions.T
    basis[constant] = 0.0
    worst = max(_residuals(unrotated.centre(features[block]) / scale, basis).max() for block in blocks)
    residual = min(worst, RANK_TOLERANCE * np.sqrt(n_rows))
    return replace(unrotated, basis=basis, spread=spread, training_residual=residual)


def resistant_weights(features: Floats, weights: Floats) -> Floats | None:
    """Weights for `find_coordinates` under which no few rows set the scale; None if none do.

    A code such as 999999 in one cell, or one enormous weight, would squeeze the rest into the last digits.
    """
    sample = features[:: len(features) // 4096 + 1]
    centre = np.quantile(sample, 0.5, axis=0, method="lower")
    offsets = np.sort(np.abs(sample - centre), axis=0)
    ties = (offsets == 0).sum(axis=0)  # so that a column of mostly zeros is measured by its other values
    typical = offsets[(ties + len(sample) - 1) // 2, np.arange(len(ties))]
    excess = np.ones(len(features))
    for j in np.flatnonzero(typical):
        excess = np.maximum(np.abs(features[:, j] - centre[j]) / (_OUTLYING * typical[j]), excess)
    resistant = np.minimum(weights, _OUTLYING * np.median(weights)) / excess**2
    return resistant if (resistant < weights).any() else None


def principal_directions(blocks: Iterator[Floats]) -> tuple[Floats, Floats]:
    """Singular values above the rank tolerance, and their right vectors as rows, of stacked blocks."""
    triangle = next(blocks)
    for block in blocks:
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    _, values, directions = np.linalg.svd(triangle, full_matrices=False)
    kept = values > RANK_TOLERANCE
    return values[kept], directions[kept]
