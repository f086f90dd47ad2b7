"""Internal coordinates: features centred, whitened and reduced to the directions that are identified."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import lapack

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks
from evsolve.errors import InputError
from evsolve.model import collinearity
from evsolve.model.compensated import Doubled, two_sum

RANK_TOLERANCE = 1e-9  # how far a standardised row may leave the span of ordinary columns

# The scale of a column
_LEAST_DEVIATION = 1e-140  # below it, squares would underflow
_LEAST_SCALE = 1e-150
_LEAST_RELATIVE_SCALE = 8 * np.finfo(float).eps / RANK_TOLERANCE  # so that last digits stay in the span
_HUGE_SCALE = 1e9  # it can hide whole units, or ordinary values beside a code for missing ones

# Rounding
_MANY_ROWS = 1000  # from which the rounding of one factorisation can pass `collinearity.ARITHMETIC`
_FAINT = 1e-3  # a spread below it costs plain products more than three digits
_FAR = 1e3  # standard deviations from zero, beyond which a column's own rounding can rival a faint spread
_NEAR = 10.0  # standard deviations from zero, within which it does not matter whether numbers are exact
_PRODUCT_ERROR = 4e-16
_LARGEST_ERROR = 1e-11  # the numbers count as given beyond it, since more slack would cost accuracy

# Blocks of rows
_FEWEST_ROWS = 256
_ROWS_PER_COLUMN = 3
_MOST_ENTRIES = 2**22

# Outlying rows
_OUTLYING = 30.0  # times the typical distance from the median
_MEDIAN_SAMPLE = 4096  # rows, at most, from which medians are taken


@dataclass(frozen=True)
class Coordinates:
    """The map from a row x of the user's to the internal row (1, (x - mean) / scale @ basis / spread)."""

    origin: Floats  # a training row: subtracting it first keeps the digits of columns far from zero
    offset: Floats  # mean - origin
    scale: Floats  # of each column: about its standard deviation
    basis: Floats  # (features, rank - 1), orthonormal
    spread: Floats  # the standard deviation of the scaled rows along each direction of the basis
    error: float  # how far rounding, in the user's numbers or here, can move an internal coordinate
    rounding: Floats | float = collinearity.ARITHMETIC  # of the standardised columns
    tolerance: float = RANK_TOLERANCE  # how far a row may leave the span, relative to its size
    training_residual: float = 0.0  # how far the training rows leave it

    @classmethod
    def identity(cls, n_features: int) -> "Coordinates":
        """Return the coordinates of rows that are internal already."""
        zeros = np.zeros(n_features)
        ones = np.ones(n_features)
        return cls(zeros, zeros, ones, np.eye(n_features), ones, _PRODUCT_ERROR)

    @property
    def rank(self) -> int:
        """The number of internal columns, the constant included."""
        return len(self.spread) + 1

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    @cached_property
    def slopes(self) -> Floats:
        """The matrix (features, rank - 1) that maps internal slopes to the user's."""
        return self.basis / self.spread / self.scale[:, None]

    @property
    def to_user(self) -> Floats:
        """The matrix (features + 1, rank) that maps one class's intercept and slopes to the user's units."""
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
        """Return the rows less the mean."""
        centred = rows - self.origin
        centred -= self.offset
        return centred

    def transform(self, rows: Floats) -> Floats:
        """Return the internal rows (rows, rank). Each is computed alone, so no digit depends on the batch."""
        design = np.empty((len(rows), self.rank))
        design[:, 0] = 1.0
        design[:, 1:] = (self.centre(rows)[:, None, :] @ self.slopes)[:, 0]
        self.refine(design[:, 1:], rows)
        return design

    def functionals(self, constants: Floats, rows: Floats) -> Floats:
        """Return the internal form of rows whose constants (rows, 1) are 0, 1 or -1 rather than always 1."""
        internal = (rows - constants * self.origin - constants * self.offset) @ self.slopes
        self.refine(internal, rows, constants)
        return np.hstack([constants, internal])

    def refine(self, internal: Floats, rows: Floats, constants: Floats | float = 1.0) -> None:
        """Compute again, in twice the precision, the coordinates (rows, rank - 1) whose terms cancel."""
        if not len(self._faint):
            return
        shifted, lost = two_sum(rows, -constants * self.origin)
        centred, lost_again = two_sum(shifted, -constants * self.offset)
        product = Doubled(centred, lost + lost_again).times_columns(self.slopes[:, self._faint], self.scale)
        internal[:, self._faint] = product.high

    @cached_property
    def _faint(self) -> Ints:
        return (self.spread < _FAINT).nonzero()[0]

    def identified(self, rows: Floats) -> Bools:
        """Return whether the data say anything about each row: whether it lies in the training rows' span."""
        if self.rank > len(self.scale):  # no direction was dropped
            return np.ones(len(rows), dtype=bool)
        standard = self.centre(rows) / self.scale
        allowed = self.tolerance * np.abs(standard).max(axis=1, initial=1.0)
        return _residuals(standard, self.basis) <= np.maximum(allowed, 2 * self.training_residual)

    def relations(self) -> list[list[int]]:
        """Return, for each dropped direction, the positions of the columns that combine to a constant."""
        if self.rank > len(self.scale):
            return []
        return collinearity.find_relations(self.basis, self.spread, self.rounding).columns()


def _residuals(standard: Floats, basis: Floats) -> Floats:
    """Return how far each standardised row lies from the span of the basis, in its worst column."""
    return np.abs(standard - standard @ basis @ basis.T).max(axis=1, initial=0.0)


def find_coordinates(
    features: Floats,
    weights: Floats,
    prior_rows: Floats,
    lasso: Floats | None,
    resistant: bool = False,
    truncate: bool = False,
) -> Coordinates:
    """Return coordinates in which the weighted training rows are centred, uncorrelated and of unit variance.

    The methods are tried from the cheapest to the most careful, each only where rounding allows it.

    Parameters
    ----------
    features, weights : ndarray
        The training rows and their weights.
    prior_rows : ndarray of shape (terms, features + 1)
        The functionals that a Gaussian prior constrains. They identify directions as data do.
    lasso : ndarray or None
        The l1 penalty of each column. The columns are then only scaled, which keeps that penalty separable.
    resistant : bool
        Whether the weights already play down outlying rows.
    truncate : bool
        Whether to drop every direction whose spread is under `RANK_TOLERANCE`, without asking whether it is
        rounding or information.
    """
    n_rows, n_features = features.shape
    rows = _CentredRows(features, weights, prior_rows)
    if not n_features:
        lasso = np.empty(0)  # without columns there is nothing to mix
    if lasso is not None:
        return _only_scaled(_Columns(rows, rows.variances()), lasso)

    # 1. Most tables are tall and well conditioned, and their covariance matrix is enough.
    if n_features < n_rows + len(prior_rows):
        covariance = rows.covariance()
        columns = _Columns(rows, covariance.diagonal())
        found = _from_covariance(columns, covariance)
        if found is not None:
            return found
    else:
        columns = _Columns(rows, rows.variances())

    # 2. Singular values keep twice the digits, and usually leave no doubt about which directions to drop.
    triangle = _triangle(block / columns.scale for block in rows.blocks())
    spread, directions = _principal(triangle, collinearity.ARITHMETIC)
    if columns.near_zero and spread.min(initial=1.0) > _FAINT and columns.scale.max() < _HUGE_SCALE:
        return _finished(columns.coordinates(directions.T, spread), columns)
    if truncate:
        return _finished(_truncated(columns, spread, directions), columns)

    # 3. An outlying row may have pushed a direction down among the rounding. If so, play that row down.
    n_clear_directions = np.count_nonzero(spread > _FAINT**2)
    if not resistant and n_clear_directions < n_features:
        scaling = resistant_weights(features, weights)
        if scaling is not None:
            return find_coordinates(features, scaling, prior_rows, lasso, resistant=True)

    # 4. Judge each faint direction against the rounding of its columns.
    if n_rows > max(_MANY_ROWS, n_features):
        triangle = _refined(columns, triangle)
    return _finished(_judged(columns, triangle, penalised=len(prior_rows) >= n_features), columns)


def block_length(n_features: int) -> int:
    """Return the fewest rows to take at a time. Each block also costs a pass over a square matrix."""
    affordable = _MOST_ENTRIES // max(n_features, 1)
    return max(min(_ROWS_PER_COLUMN * n_features, affordable), _FEWEST_ROWS)


class _CentredRows:
    """The training rows, centred and times the root of their share of the weight; then the prior's rows."""

    def __init__(self, features: Floats, weights: Floats, prior_rows: Floats) -> None:
        self.features = features
        n_rows, n_features = features.shape
        self.slices = list(row_blocks(n_rows, n_features, fewest=block_length(n_features)))
        self._weights = weights
        self._total_weight = weights.sum()
        self._prior_rows = prior_rows
        self.origin = features[weights.argmax()].copy()
        weighted_sum = sum(self._from_origin(rows) @ weights[rows] for rows in self.slices)
        self.offset = weighted_sum / self._total_weight
        self.mean = self.origin + self.offset

    def _from_origin(self, rows: slice) -> Floats:
        """Return some rows less the origin, transposed: long lines keep NumPy's inner loops long."""
        return self.features.T[:, rows] - self.origin[:, None]

    def blocks(self) -> Iterator[Floats]:
        """Yield the rows a block at a time, so that the table is never copied whole."""
        weights = self._weights
        equal_weights = not np.count_nonzero(weights != weights[0])
        for rows in self.slices:
            centred = self._from_origin(rows)
            centred -= self.offset[:, None]
            if equal_weights:
                centred *= len(weights) ** -0.5
            else:
                centred *= np.sqrt(weights[rows] / self._total_weight)
            yield centred.T
        if len(self._prior_rows):
            constants = self._prior_rows[:, :1]
            yield (self._prior_rows[:, 1:] - constants * self.mean) / np.sqrt(self._total_weight)

    def covariance(self) -> Floats:
        return reduce(np.add, (block.T @ block for block in self.blocks()))

    def variances(self) -> Floats:
        return reduce(np.add, ((block**2).sum(axis=0) for block in self.blocks()))


class _Columns:
    """The scale of each column, and its distance from zero on that scale."""

    def __init__(self, rows: _CentredRows, variances: Floats) -> None:
        self.rows = rows
        self.deviation = np.sqrt(variances)
        self.constant = self.deviation < _LEAST_DEVIATION
        if np.count_nonzero(self.constant) and np.ptp(rows.features[:, self.constant], axis=0).any():
            raise InputError(f"A feature varies by less than {_LEAST_DEVIATION:g}; rescale it.")
        self.scale = np.maximum(self.deviation, _LEAST_RELATIVE_SCALE * np.abs(rows.mean) + _LEAST_SCALE)
        self._distance = np.abs(rows.mean / self.scale)
        self._distance[self.constant] = 0.0
        self._farthest = max(self._distance.tolist(), default=0.0)  # quicker than NumPy for a few numbers
        self.near_zero = self._farthest < _FAR

    def coordinates(
        self,
        basis: Floats,
        spread: Floats,
        rounding: Floats | float = collinearity.ARITHMETIC,
        tolerance: float = RANK_TOLERANCE,
    ) -> Coordinates:
        """Return the coordinates that scale these columns, and then use this basis."""
        # Faint directions do not count, since `Coordinates.refine` computes them in twice the precision.
        least_spread = min((each for each in spread.tolist() if each >= _FAINT), default=1.0)
        error = self._error(least_spread)
        return Coordinates(
            self.rows.origin, self.rows.offset, self.scale, basis, spread, error, rounding, tolerance
        )

    def _error(self, least_spread: float) -> float:
        """Return `Coordinates.error`. Decimals far from zero are held roughly, but whole numbers exactly."""
        farthest = self._farthest
        if farthest > _NEAR:
            far = self._distance > _NEAR
            inexact = ~collinearity.whole(self.rows.features[:, far])
            farthest = self._distance[far][inexact].max(initial=_NEAR)
        return min(_PRODUCT_ERROR * (1.0 + farthest) / min(least_spread, 1.0), _LARGEST_ERROR)


def _only_scaled(columns: _Columns, lasso: Floats) -> Coordinates:
    """Return coordinates that do not mix the columns. A constant one stays if the penalty identifies it."""
    penalised = lasso > 0
    columns.scale[columns.constant & penalised] = 1.0
    basis = np.eye(len(lasso))[:, ~columns.constant | penalised]
    return columns.coordinates(basis, np.ones(basis.shape[1]))


def _from_covariance(columns: _Columns, covariance: Floats) -> Coordinates | None:
    """Return the principal axes of the correlation matrix, or None if rounding could distort them."""
    if not columns.near_zero:
        return None
    variances, basis, failed = lapack.dsyevd(covariance / columns.scale / columns.scale[:, None])
    if not failed and variances[0] > _FAINT**2:
        return columns.coordinates(basis, np.sqrt(variances))
    return None


def _truncated(columns: _Columns, spread: Floats, directions: Floats) -> Coordinates:
    """Return coordinates without the directions whose spread is under the fixed tolerance."""
    kept = spread > RANK_TOLERANCE
    largest_dropped = spread[~kept].max(initial=collinearity.ARITHMETIC)
    return columns.coordinates(directions[kept].T, spread[kept], rounding=largest_dropped)


def _refined(columns: _Columns, triangle: Floats) -> Floats:
    """Return the triangle without the rounding that builds up over many rows of repeated values.

    That rounding can pass for a faint direction. The rows are factorised again along the triangle's own
    axes, where each direction's rounding is in proportion to its own spread.
    """
    _, _, axes = np.linalg.svd(triangle)
    return _triangle(block / columns.scale @ axes.T for block in columns.rows.blocks()) @ axes


def _judged(columns: _Columns, triangle: Floats, penalised: bool) -> Coordinates:
    """Return coordinates for the directions that stand clear of their columns' rounding."""
    features = columns.rows.features
    rounding = collinearity.Rounding.of(features, columns.rows.mean, columns.deviation, columns.scale)
    span = collinearity.judged_span(features, triangle, rounding, penalised)
    well_under_every_spread = min(RANK_TOLERANCE, _FAINT * span.spread.min(initial=1.0))
    tolerance = max(well_under_every_spread, span.slack)
    return columns.coordinates(span.basis, span.spread, rounding.noise, tolerance)


def _finished(found: Coordinates, columns: _Columns) -> Coordinates:
    """Clear constant columns from the basis, and measure how far the training rows leave its span."""
    found.basis[columns.constant] = 0.0
    features = columns.rows.features
    worst = 0.0
    for rows in columns.rows.slices:
        standard = found.centre(features[rows]) / found.scale
        worst = max(_residuals(standard, found.basis).max(), worst)
    return replace(found, training_residual=min(worst, found.tolerance * np.sqrt(len(features))))


def resistant_weights(features: Floats, weights: Floats) -> Floats | None:
    """Return weights for `find_coordinates` under which no few rows set the scale, or None if none do.

    A code such as 999999 in one cell, or one enormous weight, would squeeze the rest into the last digits.
    """
    sample = features[:: len(features) // _MEDIAN_SAMPLE + 1]
    median = np.quantile(sample, 0.5, axis=0, method="lower")
    distances = np.sort(np.abs(sample - median), axis=0)
    # The median of the nonzero distances, so that a column of mostly zeros is measured by its other values.
    n_ties = np.count_nonzero(distances == 0, axis=0)
    typical = distances[(n_ties + len(sample) - 1) // 2, np.arange(len(n_ties))]

    excess = np.ones(len(features))  # by what factor each row is too far out, in its worst column
    for column in np.flatnonzero(typical):
        distance = np.abs(features[:, column] - median[column])
        excess = np.maximum(distance / (_OUTLYING * typical[column]), excess)
    resistant = np.minimum(weights, _OUTLYING * np.median(weights)) / excess**2
    if (resistant < weights).any():
        return resistant
    return None


def principal_directions(blocks: Iterator[Floats]) -> tuple[Floats, Floats]:
    """Return the stacked blocks' singular values above the rank tolerance, and the right vectors as rows."""
    return _principal(_triangle(blocks), RANK_TOLERANCE)


def _triangle(blocks: Iterator[Floats]) -> Floats:
    """Return a short matrix with the same products of columns as the stacked blocks."""
    triangle = next(blocks)
    for block in blocks:
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    return triangle


def _principal(triangle: Floats, least: float) -> tuple[Floats, Floats]:
    """Return the singular values above `least`, and their right vectors as rows."""
    _, values, directions = np.linalg.svd(triangle, full_matrices=False)
    kept = values > least
    return values[kept], directions[kept]
