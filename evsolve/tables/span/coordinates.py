"""The span of the training rows, in which a model under an l2 penalty can be fitted exactly.

The penalty sees the slopes only through their length, and the likelihood only through their inner products
with rows. So orthonormal coordinates in the span of the training rows, and one more for a new row's distance
from that span, give each new row the problems that the columns themselves would give it. With a kernel as the
inner product, the same coordinates give the kernel model.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from evsolve._util.arrays import Floats, row_blocks
from evsolve.errors import InputError
from evsolve.tables.inputs import LARGEST
from evsolve.tables.matrices import Matrix
from evsolve.tables.span.kernels import Kernel
from evsolve.tables.span.scaling import Scaling

_ROUNDING = 4e-15  # of the largest inner product: a squared distance from the span below it is rounding
_NEGLIGIBLE = 1e-10  # a coordinate, as a share of the least distance that counts
_GREATEST_RATIO = 1e9  # of a weighted inner product to l2, beyond which its rounding would show in the masses


@dataclass(frozen=True, eq=False)
class ComparedRows:
    """The training rows, scaled and compared with each other. This much holds for every gamma."""

    kernel: Kernel
    scaling: Scaling
    rows: Matrix  # scaled
    weights: Floats
    compared: Floats  # (rows, rows)

    @classmethod
    def of(cls, kernel: Kernel, features: Matrix, weights: Floats, standardize: bool) -> Self:
        """Scale the features, and compare every pair of rows."""
        scaling = Scaling.learn(features, weights, standardize, centre=standardize or kernel.ignores_origin)
        rows = scaling.apply(features)
        return cls(kernel, scaling, rows, weights, kernel.compare(scaling, rows, rows))

    def gram(self, gamma: float | None) -> Floats:
        """Return the kernel's value for every pair of rows."""
        return _finite(self.kernel.values(self.compared, gamma))

    def least_l2(self, gamma: float | None) -> float:
        """Return the weakest penalty under which the rounding of the inner products is harmless."""
        squares = _finite(self.kernel.values(self.compared.diagonal(), gamma))
        return float(squares.max() * self.weights.max() / _GREATEST_RATIO)


@dataclass(frozen=True, eq=False)
class Span:
    """Maps a row of features to its coordinates in the span, followed by its distance from the span.

    If standardising removed constant columns, a last coordinate is 1 for a row that differs there. No penalty
    acts on it, so that such a row is unidentified.
    """

    kernel: Kernel
    gamma: float | None
    scaling: Scaling
    pivots: Matrix  # the scaled training rows that span the others
    factor: Floats  # lower triangular: the coordinates of the pivots

    @classmethod
    def of(cls, training: ComparedRows, gamma: float | None) -> tuple[Self, Floats]:
        """Return the span, and the coordinates of the training rows, by a pivoted Cholesky factorisation."""
        gram = training.gram(gamma)
        tolerance = _ROUNDING * gram.diagonal().max()
        triangle, order, rank, _ = lapack.dpstrf(gram, tol=tolerance, lower=True)
        order -= 1  # LAPACK counts from 1
        in_order = np.tril(triangle[:, :rank])
        # A narrow kernel leaves values down to 1e-300, whose squares underflow.
        in_order[np.abs(in_order) < _NEGLIGIBLE * np.sqrt(tolerance)] = 0.0

        pivots = training.rows[order[:rank]]
        span = cls(training.kernel, gamma, training.scaling, pivots, np.asfortranarray(in_order[:rank]))
        coordinates = np.zeros((len(gram), len(span.units)), order="F")
        coordinates[order, :rank] = in_order
        return span, coordinates

    @property
    def rank(self) -> int:
        return len(self.factor)

    @property
    def units(self) -> Floats:
        """What the penalty multiplies the slope of each coordinate by."""
        units = np.ones(self.rank + 1)
        if self.scaling.factor.all():
            return units
        return np.append(units, 0.0)

    def coordinates(self, features: Matrix) -> Floats:
        """Return the coordinates of new rows. Each is computed alone, so no digit depends on the batch."""
        n_rows, n_features = features.shape
        coordinates = np.zeros((n_rows, len(self.units)))
        row_size = self.rank + 1
        if not self.scaling.is_sparse:
            row_size += n_features
        for block in row_blocks(n_rows, row_size, fewest=16):
            coordinates[block, : self.rank + 1] = self._project(self.scaling.apply(features[block]))
        if not self.scaling.factor.all():
            coordinates[:, -1] = self.scaling.leaves_constants(features)
        return coordinates

    def _project(self, rows: Matrix) -> Floats:
        """Return (rows, rank + 1): the coordinates of scaled rows in the span, and their distance from it."""
        kernel = self.kernel
        inside = np.zeros((rows.shape[0], self.rank))
        if self.rank:
            products = _finite(kernel.values(kernel.compare(self.scaling, rows, self.pivots), self.gamma))
            for position, row_products in enumerate(products):
                inside[position] = blas.dtrsv(self.factor, row_products, lower=True)
        squares = _finite(kernel.values(kernel.compare_with_itself(self.scaling, rows), self.gamma))
        outside = np.maximum(squares - (inside * inside).sum(axis=1), 0.0)
        return np.column_stack([inside, np.sqrt(outside)])

    def in_columns(self, slopes: Floats) -> tuple[Floats, Floats]:
        """Return the linear function that has these slopes (count, coordinates) in the span.

        The results are its values (count,) at a row of zeros, and its slopes (count, features) in the user's
        units. They hold only for the linear kernel.
        """
        scaling = self.scaling
        of_pivots = solve_triangular(self.factor, slopes[:, : self.rank].T, lower=True, trans="T").T
        scaled = of_pivots @ self.pivots - np.outer(of_pivots.sum(axis=1), scaling.remainder)
        in_units = scaled * scaling.factor
        return -(in_units @ scaling.shift + scaled @ scaling.remainder), in_units


def _finite(products: Floats) -> Floats:
    """Return inner products, unless they are too large to compute with."""
    if not (np.abs(products) < LARGEST**2).all():
        raise InputError("A row is so large that its inner products overflow; rescale the columns.")
    return products
