"""Internal coordinates: features centred, whitened and reduced to the directions that are identified."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np
from scipy.linalg import lapack

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks
from evsolve.errors import InputError
from evsolve.model import collinearity
from evsolve.model.compensated import precise_product, two_sum

RANK_TOLERANCE = 1e-9  # how far a standardised row may leave the span of ordinary columns
_LEAST_SCALE = 8 * np.finfo(float).eps / RANK_TOLERANCE  # of the mean, so that last digits stay in the span
_FAINT = 1e-3  # a spread below it costs plain products more than three digits
_FAR = 1e3  # standard deviations from zero, beyond which a column's own rounding can rival a faint spread
_HUGE = 1e9  # a scale that can hide whole units, or ordinary values beside a code for missing ones
_PRODUCT_ERROR = 4e-16
_LARGEST_ERROR = 1e-11  # the numbers count as given beyond it, since more slack would cost accuracy
_OUTLYING = 30.0  # times the typical distance from the median


@dataclass(frozen=True)
class Coordinates:
    """Maps a row x of the user's to (1, (x - mean) / scale @ basis / spread)."""

    origin: Floats  # a training row: subtracting it first keeps the digits of columns far from zero
    offset: Floats  # mean - origin
    scale: Floats
    basis: Floats  # (features, rank - 1), orthonormal
    spread: Floats
    error: float  # how far rounding, in the user's numbers or here, can move an internal coordinate
    rounding: Floats | float = collinearity.ARITHMETIC  # of the standardised columns
    tolerance: float = RANK_TOLERANCE  # how far a row may leave the span, relative to its size
    training_residual: float = 0.0

    @property
    def rank(self) -> int:
        return len(self.spread) + 1

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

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

    @property
    def from_user(self) -> Floats:
        """The matrix (rank, features + 1) that undoes `to_user`."""
        matrix = np.zeros((self.rank, len(self.scale) + 1))
        matrix[0, 0] = 1.0
        matrix[0, 1:] = self.mean
        matrix[1:, 1:] = (self.basis * self.spread).T * self.scale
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
        self.refine(design[:, 1:], rows)
        return design

    def functionals(self, constants: Floats, rows: Floats) -> Floats:
        """As `transform`, for rows whose constants (rows, 1) are 0, 1 or -1."""
        internal = (rows - constants * self.origin - constants * self.offset) @ self.slopes
        self.refine(internal, rows, constants)
        return np.hstack([constants, internal])

    def refine(self, internal: Floats, rows: Floats, constants: Floats | float = 1.0) -> None:
        """Compute again, in twice the precision, the coordinates (rows, rank - 1) whose terms cancel."""
        if len(self._faint):
            shifted, lost = two_sum(rows, -constants * self.origin)
            centred, lost_again = two_sum(shifted, -constants * self.offset)
            unit = np.ldexp(1.0, np.frexp(self.scale)[1])  # a power of two, which rounds nothing
            internal[:, self._faint] = precise_product(
                centred / unit, (lost + lost_again) / unit, self.slopes[:, self._faint] * unit[:, None]
            )

    @cached_property
    def _faint(self) -> Ints:
        return (self.spread < _FAINT).nonzero()[0]

    def identified(self, rows: Floats) -> Bools:
        """Whether the data say anything about each row: whether it lies in the training rows' span."""
        if self.rank > len(self.scale):
            return np.ones(len(rows), dtype=bool)
        standard = self.centre(rows) / self.scale
        allowed = self.tolerance * np.abs(standard).max(axis=1, initial=1.0)
        return _residuals(standard, self.basis) <= np.maximum(allowed, 2 * self.training_residual)

    def relations(self) -> list[list[int]]:
        """For each dropped direction, the positions of the columns of which a combination is constant."""
        if self.rank > len(self.scale):
            return []
        return collinearity.find_relations(self.basis, self.spread, self.rounding).columns()


def _residuals(standard: Floats, basis: Floats) -> Floats:
    return np.abs(standard - standard @ basis @ basis.T).max(axis=1, initial=0.0)


def find_coordinates(
    features: Floats,
    weights: Floats,
    prior_rows: Floats,
    lasso: Floats | None,
    resistant: bool = False,
    truncate: bool = False,
) -> Coordinates:
    """Coordinates for the training rows.

    `prior_rows` (terms, features + 1) are the functionals that a Gaussian prior constrains; they identify
    directions as data do. `lasso` holds the l1 penalty of each column, if there is one. The columns are then
    only scaled, which keeps that penalty separable.
    `resistant` says that the weights already play down outlying rows. `truncate` drops every direction whose
    spread is under `RANK_TOLERANCE`, without asking whether it is rounding or information.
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

    tall = lasso is None and n_features < n_rows + len(prior_rows)
    moments = reduce(np.add, (part.T @ part if tall else (part**2).sum(axis=0) for part in weighted_blocks()))
    deviation = np.sqrt(moments.diagonal() if tall else moments)
    constant = deviation < 1e-140
    if np.count_nonzero(constant) and np.ptp(features[:, constant], axis=0).any():
        raise InputError("A feature varies by less than 1e-140; rescale it.")
    scale = np.maximum(deviation, _LEAST_SCALE * np.abs(mean) + 1e-150)
    distance = np.abs(mean / scale)
    distance[constant] = 0.0
    farthest = max(distance.tolist())
    located = partial(Coordinates, origin[:, 0], offset, scale)

    if lasso is not None:
        scale[constant & (lasso > 0)] = 1.0
        identified = ~constant | (lasso > 0)
        basis = np.eye(n_features)[:, identified]
        return located(basis, np.ones(basis.shape[1]), _error(features, distance, 1.0))
    if tall and farthest < _FAR:
        variances, basis, failed = lapack.dsyevd(moments / scale / scale[:, None])
        if not failed and variances[0] > _FAINT**2:
            return located(basis, np.sqrt(variances), _error(features, distance, variances[0] ** 0.5))

    triangle = _triangle(block / scale for block in weighted_blocks())
    spread, directions = _principal(triangle, collinearity.ARITHMETIC)
    if farthest < _FAR and spread.min(initial=1.0) > _FAINT and scale.max() < _HUGE:
        found = located(directions.T, spread, _error(features, distance, spread.min(initial=1.0)))
    elif truncate:
        kept = spread > RANK_TOLERANCE
        error = _error(features, distance, spread[spread >= _FAINT].min(initial=1.0))
        dropped = spread[~kept].max(initial=collinearity.ARITHMETIC)
        found = located(directions[kept].T, spread[kept], error, dropped)
    elif (
        not resistant
        and _hides_rows(triangle, spread)
        and ((scaling := resistant_weights(features, weights)) is not None)
    ):
        return find_coordinates(features, scaling, prior_rows, lasso, resistant=True)
    else:
        rounding = collinearity.Rounding.of(features, mean, deviation, scale)
        span = collinearity.judged_span(features, triangle, rounding, penalised=len(prior_rows) >= n_features)
        error = _error(features, distance, span.spread[span.spread >= _FAINT].min(initial=1.0))
        tolerance = max(min(RANK_TOLERANCE, _FAINT * span.spread.min(initial=1.0)), span.slack)
        found = located(span.basis, span.spread, error, rounding.noise, tolerance)
    found.basis[constant] = 0.0
    worst = max(_residuals(found.centre(features[block]) / scale, found.basis).max() for block in blocks)
    return replace(found, training_residual=min(worst, found.tolerance * np.sqrt(n_rows)))


def _hides_rows(triangle: Floats, spread: Floats) -> bool:
    """Whether some direction is so faint that an outlying row may have pushed it among the rounding."""
    return bool((spread > _FAINT**2).sum() < triangle.shape[1])


def _error(features: Floats, distance: Floats, least_spread: float) -> float:
    """`Coordinates.error`. Decimals far from zero are held roughly, but whole numbers exactly."""
    farthest = max(distance.tolist())
    if farthest > _FAR / 100:
        far = distance > _FAR / 100
        farthest = distance[far][~collinearity.whole(features[:, far])].max(initial=_FAR / 100)
    return min(_PRODUCT_ERROR * (1.0 + farthest) / min(least_spread, 1.0), _LARGEST_ERROR)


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
    return _principal(_triangle(blocks), RANK_TOLERANCE)


def _triangle(blocks: Iterator[Floats]) -> Floats:
    """A short matrix with the same products of columns as the stacked blocks."""
    triangle = next(blocks)
    for block in blocks:
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    return triangle


def _principal(triangle: Floats, least: float) -> tuple[Floats, Floats]:
    _, values, directions = np.linalg.svd(triangle, full_matrices=False)
    return values[values > least], directions[values > least]
