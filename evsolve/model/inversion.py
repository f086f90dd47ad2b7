"""The inverse of a Hessian, made in the Hessian's own memory."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from evsolve._util.arrays import Floats, row_blocks
from evsolve._util.progress import Progress, report_step

_LARGEST_AT_ONCE = 5000  # rows; on more, one call of LAPACK would keep Ctrl-C and progress waiting
_PANEL = 384  # rows that one sweep eliminates


class InverseHessian(NamedTuple):
    """The inverse of a Hessian, and the diagonal of the Hessian itself."""

    covariance: Floats  # empty if the Hessian is not positive definite
    diagonal: Floats


def invert_hessian(hessian: Floats, progress: Progress = None) -> InverseHessian:
    """Return the inverse of a Hessian, which may be overwritten."""
    diagonal = hessian.diagonal().copy()
    return InverseHessian(invert(hessian, progress), diagonal)


def invert(matrix: Floats, progress: Progress = None) -> Floats:
    """Return the inverse of a symmetric matrix, or an empty one if it is not positive definite.

    The matrix may be overwritten.
    """
    size = len(matrix)
    if size <= _LARGEST_AT_ONCE:
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        if failed:
            return np.empty((0, 0))
        inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
        return _mirrored(inverse)

    for start in range(0, size, _PANEL):
        if not _sweep(matrix, slice(start, start + _PANEL)):
            return np.empty((0, 0))
        report_step(progress)
    np.negative(matrix, out=matrix)
    return np.ascontiguousarray(_mirrored(matrix))


def _sweep(matrix: Floats, panel: slice) -> bool:
    """Apply the sweep operator to some rows. Return False if their pivot block is not positive definite.

    This is Gauss-Jordan elimination in a form that keeps the symmetry, so only the lower triangle counts.
    Sweeping every row once leaves minus the inverse, for the work of a Cholesky factor and its inversion.
    """
    factor, failed = lapack.dpotrf(matrix[panel, panel], lower=True)
    if failed:
        return False
    inverse_factor, _ = lapack.dtrtri(factor, lower=True)
    columns = np.vstack([matrix[panel, : panel.stop].T, matrix[panel.stop :, panel]])
    whitened = columns @ inverse_factor.T

    for start in range(0, len(matrix), _PANEL):
        stop = start + _PANEL
        if start != panel.start:
            matrix[start:stop, :stop] -= whitened[start:stop] @ whitened[:stop].T

    solved = whitened @ inverse_factor
    matrix[panel, : panel.start] = solved[: panel.start].T
    matrix[panel.stop :, panel] = solved[panel.stop :]
    matrix[panel, panel] = -inverse_factor.T @ inverse_factor
    return True


def _mirrored(matrix: Floats) -> Floats:
    """Copy the lower triangle to the upper one. It goes in blocks, since a whole copy would be large."""
    for rows in row_blocks(len(matrix), len(matrix)):
        corner = matrix[rows, rows]
        np.copyto(corner, corner.T, where=~np.tri(len(corner), dtype=bool))
        matrix[: rows.start, rows] = matrix[rows, : rows.start].T
    return matrix
