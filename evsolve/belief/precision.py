"""The linear algebra of a precision matrix that may be singular and badly scaled."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evsolve._util.arrays import Bools, Floats
from evsolve.belief.labels import finite_floats
from evsolve.errors import InputError

EPSILON = float(np.finfo(float).eps)
# Tolerances apply to the matrix scaled to a unit diagonal, so that they do not depend on the units.
ASYMMETRY = 1e-8
NEGATIVITY = 1e-10
RANK_TOLERANCE = 16 * EPSILON  # times the size and the largest eigenvalue


class Spectrum(NamedTuple):
    """H = D V diag(values) Vᵀ D, with D = diag(scale) and only the positive eigenvalues."""

    scale: Floats
    values: Floats
    vectors: Floats
    null_vectors: Floats
    vacuous: Bools  # coordinates whose precision is exactly zero

    @property
    def root(self) -> Floats:
        """R with R Rᵀ = H."""
        return self.scale[:, None] * self.vectors * np.sqrt(self.values)

    @property
    def inverse_root(self) -> Floats:
        """W with Wᵀ H W = I."""
        return self.vectors / np.sqrt(self.values) / self.scale[:, None]


def checked_precision(precision: ArrayLike, size: int, name: str = "precision") -> Floats:
    """A symmetric positive semidefinite copy."""
    matrix = finite_floats(precision, name)
    if matrix.shape != (size, size):
        raise InputError(f"{name} must be {size} by {size} to match the mode, not {matrix.shape}.")
    scale = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > ASYMMETRY * scale[:, None] * scale).any():
        raise InputError(f"{name} must be a symmetric matrix.")
    matrix = matrix / 2 + matrix.T / 2
    try:
        np.linalg.cholesky(matrix)  # settles the usual, definite case at a fraction of the cost
    except np.linalg.LinAlgError:
        spectrum_of(matrix, name)
    return matrix


def spectrum_of(precision: Floats, name: str = "precision") -> Spectrum:
    vacuous = precision.diagonal() <= 0
    scale = np.sqrt(np.where(vacuous, 1.0, precision.diagonal()))
    values, informed = np.linalg.eigh((precision / scale / scale[:, None])[~vacuous][:, ~vacuous])
    largest = values.max(initial=0.0)
    if precision[vacuous].any() or (values < -NEGATIVITY * largest).any():
        raise InputError(f"{name} must be positive semidefinite, but it has a negative eigenvalue.")
    vectors = np.zeros((len(scale), len(values)))
    vectors[~vacuous] = informed
    positive = values > RANK_TOLERANCE * len(values) * largest
    null_vectors = np.hstack([vectors[:, ~positive], np.eye(len(scale))[:, vacuous]])
    return Spectrum(scale, values[positive], vectors[:, positive], null_vectors, vacuous)


def image_factors(spectrum: Spectrum, mapping: Floats) -> tuple[Floats, Floats]:
    """Proposition 1 for any H: F with Fᵀ F the precision of z = Uβ, and G with β* = m + G (z - Um).

    Write β - m = W a + N b, where a costs |a|² and b, along the null directions, is free. The part of z
    that b can reach is then unconstrained, and a is the shortest vector that gives the rest.
    """
    scaled, row_scale, scale = _equilibrate(spectrum, mapping)
    whitening = spectrum.vectors / np.sqrt(spectrum.values)
    costly, free = scaled @ whitening, scaled @ spectrum.null_vectors
    # Null vectors are known only to rounding times the condition number of the rest.
    condition = spectrum.values.max(initial=1.0) / spectrum.values.min(initial=1.0)
    tolerance = np.clip(100 * EPSILON * condition, 1e-12, 1e-6)
    left, reach, right = np.linalg.svd(free)
    n_free = int((reach > tolerance).sum())
    pinned = left[:, n_free:]
    pinned[np.linalg.norm(pinned, axis=1) < tolerance] = 0.0  # or rounding would pass for information

    basis, triangle = np.linalg.qr(costly.T @ pinned)
    factor = np.linalg.solve(triangle.T, pinned.T)
    paid = basis @ factor
    unpaid = (right[:n_free].T / reach[:n_free]) @ left[:, :n_free].T @ (np.eye(len(scaled)) - costly @ paid)
    gain = (whitening @ paid + spectrum.null_vectors @ unpaid) / scale[:, None]
    return factor / row_scale, gain / row_scale


def _equilibrate(spectrum: Spectrum, mapping: Floats) -> tuple[Floats, Floats, Floats]:
    """U in the spectrum's coordinates with rows of size 1, and the scales of its rows and columns."""
    scale, vacuous = spectrum.scale.copy(), spectrum.vacuous
    sizes = np.abs(mapping) / scale
    informed = sizes[:, ~vacuous].max(axis=1, initial=0.0)
    # A coordinate of zero precision has no unit of its own, so it takes that of the rows it enters.
    relative = (sizes[informed > 0] / informed[informed > 0, None]).max(axis=0, initial=0.0)
    scale[vacuous] = _or_one(np.where(relative > 0, relative, sizes.max(axis=0)))[vacuous]
    row_scale = _or_one(np.abs(mapping / scale).max(axis=1))
    scaled = mapping / scale / row_scale[:, None]
    if np.linalg.matrix_rank(scaled) < len(scaled):
        raise InputError("The rows of the linear map must be independent; drop those that the others imply.")
    return scaled, row_scale, scale


def _or_one(sizes: Floats) -> Floats:
    return np.where(sizes > 0, sizes, 1.0)
