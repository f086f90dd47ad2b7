"""The covariance of the training rows' latent values, from factorisations no larger than the Gram matrix.

Under an l2 penalty, each latent function's values at the rows have the prior covariance G = gram / l2. The
loss adds a curvature W, which does not couple different rows. The classes here work with S = (G⁻¹ + W)⁻¹
without inverting G, as in sections 3.4 and 3.5 of Rasmussen and Williams (2006).
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import blas, lapack

from evsolve._util.arrays import Floats, row_blocks
from evsolve.errors import SolverError


class LatentCovariance(ABC):
    """The matrix S. Vectors are arrays (rows, functions, count)."""

    @abstractmethod
    def dual(self, vectors: Floats) -> Floats:
        """Return G⁻¹ S times the vectors."""

    @abstractmethod
    def of_each_row(self) -> Floats:
        """Return the diagonal blocks of S, as (rows, functions, functions)."""


class OneFunction(LatentCovariance):
    """For two classes or an ordinal model. W is diagonal, and `curvatures` (rows,) is its diagonal."""

    def __init__(self, prior: Floats, curvatures: Floats) -> None:
        self._curvatures = curvatures
        self._roots = np.sqrt(curvatures)[:, None]
        self._factor = _factor_of_b(prior, curvatures)

    def dual(self, vectors: Floats) -> Floats:
        solved, _ = lapack.dpotrs(self._factor, vectors[:, 0] / self._roots, lower=True)
        return (self._roots * solved)[:, None]

    def of_each_row(self) -> Floats:
        inverse_factor, _ = lapack.dtrtri(self._factor, lower=True)
        diagonal_of_inverse = np.einsum("ij,ij->j", inverse_factor, inverse_factor)
        return ((1 - diagonal_of_inverse) / self._curvatures)[:, None, None]


class FunctionForEachClass(LatentCovariance):
    """For the softmax. With d a row's `expected` counts (rows, K), its block of W is diag(d) - d d' / Σd."""

    def __init__(self, prior: Floats, expected: Floats) -> None:
        self._expected = expected.T
        # For each class, E = (G + D⁻¹)⁻¹, where D is the diagonal matrix of its expected counts.
        self._inverses = np.empty((len(self._expected), *prior.shape))
        for inverse, counts in zip(self._inverses, self._expected, strict=True):
            triangle, _ = lapack.dpotri(_factor_of_b(prior, counts), lower=True, overwrite_c=True)
            np.add(triangle, triangle.T, out=inverse)
            np.fill_diagonal(inverse, triangle.diagonal())
            inverse *= np.sqrt(counts)
            inverse *= np.sqrt(counts)[:, None]
        self._factor_of_sum = _cholesky(self._inverses.sum(axis=0))

    def dual(self, vectors: Floats) -> Floats:
        by_class = vectors.swapaxes(0, 1)
        own = self._inverses @ (by_class / self._expected[:, :, None])
        shared, _ = lapack.dpotrs(self._factor_of_sum, (by_class - own).sum(axis=0), lower=True)
        return (own + self._inverses @ shared).swapaxes(0, 1)

    def of_each_row(self) -> Floats:
        n_classes, n_rows = self._expected.shape
        blocks = np.empty((n_rows, n_classes, n_classes))
        # What the classes share: U (Σ E)⁻¹ U', where each class's U is I - D⁻¹ E.
        for rows in row_blocks(n_rows, n_classes * n_rows, fewest=128):
            u = -self._inverses[:, rows] / self._expected[:, rows, None]
            u += np.eye(u.shape[1], n_rows, rows.start)
            solved = blas.dtrsm(1.0, self._factor_of_sum, u.reshape(-1, n_rows).T, lower=True)
            by_row = solved.T.reshape(u.shape).swapaxes(0, 1)
            blocks[rows] = by_row @ by_row.swapaxes(1, 2)
        # What each class has by itself: (G⁻¹ + D)⁻¹.
        own = (1 - np.einsum("kii->ki", self._inverses) / self._expected) / self._expected
        classes = np.arange(n_classes)
        blocks[:, classes, classes] += own.T
        return blocks


def _factor_of_b(prior: Floats, curvatures: Floats) -> Floats:
    """Return the Cholesky factor of B = I + √W G √W for a diagonal W. No eigenvalue of B is under 1."""
    roots = np.sqrt(curvatures)
    matrix = prior * roots
    matrix *= roots[:, None]
    np.fill_diagonal(matrix, matrix.diagonal() + 1)
    return _cholesky(matrix)


def _cholesky(matrix: Floats) -> Floats:
    """Return the lower Cholesky factor of a symmetric matrix, which it overwrites."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise SolverError("Rounding spoilt the search for a penalty; give l2 a number.")
    return factor
