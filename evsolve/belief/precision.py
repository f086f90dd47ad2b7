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
# A null vector's error is taken as this many roundings times the condition number, within these limits.
_NULL_ROUNDINGS = 100
_NULL_ERROR_LIMITS = (1e-12, 1e-6)


class Spectrum(NamedTuple):
    """The eigendecomposition of a precision H, after scaling it to a unit diagonal.

    H = D V diag(values) Vᵀ D, where D = diag(scale) and V is `vectors`. Only positive eigenvalues are listed.
    """

    scale: Floats
    values: Floats
    vectors: Floats
    null_vectors: Floats
    vacuous: Bools  # coordinates whose precision is exactly zero

    @property
    def root(self) -> Floats:
        """A matrix R with R Rᵀ = H."""
        return self.scale[:, None] * self.vectors * np.sqrt(self.values)

    @property
    def inverse_root(self) -> Floats:
        """A matrix W with Wᵀ H W = I, so that W Wᵀ is a generalised inverse of H."""
        return self.vectors / np.sqrt(self.values) / self.scale[:, None]


def checked_precision(precision: ArrayLike, size: int, name: str = "precision") -> Floats:
    """Return a symmetric copy of the argument called `name`, which must be positive semidefinite."""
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
    """Decompose a symmetric matrix, and refuse it if it is not positive semidefinite."""
    vacuous = precision.diagonal() <= 0
    informed = ~vacuous
    scale = np.sqrt(np.where(vacuous, 1.0, precision.diagonal()))
    scaled = precision / scale / scale[:, None]
    values, informed_vectors = np.linalg.eigh(scaled[informed][:, informed])
    largest = values.max(initial=0.0)
    if precision[vacuous].any() or (values < -NEGATIVITY * largest).any():
        raise InputError(f"{name} must be positive semidefinite, but it has a negative eigenvalue.")

    vectors = np.zeros((len(scale), len(values)))
    vectors[informed] = informed_vectors
    positive = values > RANK_TOLERANCE * len(values) * largest
    vacuous_axes = np.eye(len(scale))[:, vacuous]
    null_vectors = np.hstack([vectors[:, ~positive], vacuous_axes])
    return Spectrum(scale, values[positive], vectors[:, positive], null_vectors, vacuous)


def image_factors(spectrum: Spectrum, mapping: Floats) -> tuple[Floats, Floats]:
    """Return the matrices F and G that describe z = Uβ, for a fuzzy β of mode m and any precision.

    Fᵀ F is the precision of z, and m + G (z - Um) is a most plausible β that gives z. This extends
    Proposition 1 of Denœux (2024) to a singular precision.

    Write β - m = W a + N b, where a costs |a|² and b, along the null directions, is free. The part of z
    that b can reach is then unconstrained, and a is the shortest vector that gives the rest.
    """
    scaled, row_scale, column_scale = _equilibrate(spectrum, mapping)
    whitening = spectrum.vectors / np.sqrt(spectrum.values)
    effect_of_a = scaled @ whitening
    effect_of_b = scaled @ spectrum.null_vectors

    # 1. Split the directions of z into those that b reaches and those that are constrained.
    tolerance = _null_vector_error(spectrum)
    left, singular_values, right = np.linalg.svd(effect_of_b)
    n_free = np.count_nonzero(singular_values > tolerance)
    constrained = left[:, n_free:]
    is_rounding = np.linalg.norm(constrained, axis=1) < tolerance
    constrained[is_rounding] = 0.0  # or it would pass for information

    # 2. Find the shortest a that gives the constrained part of z.
    basis, triangle = np.linalg.qr(effect_of_a.T @ constrained)
    factor = np.linalg.solve(triangle.T, constrained.T)
    a_of_z = basis @ factor

    # 3. Let b give what is left of z.
    pseudo_inverse = (right[:n_free].T / singular_values[:n_free]) @ left[:, :n_free].T
    b_of_z = pseudo_inverse @ (np.eye(len(scaled)) - effect_of_a @ a_of_z)

    gain = (whitening @ a_of_z + spectrum.null_vectors @ b_of_z) / column_scale[:, None]
    return factor / row_scale, gain / row_scale


def _null_vector_error(spectrum: Spectrum) -> float:
    """Bound the error of the null vectors, which grows with the condition number of the other directions."""
    condition = spectrum.values.max(initial=1.0) / spectrum.values.min(initial=1.0)
    return float(np.clip(_NULL_ROUNDINGS * EPSILON * condition, *_NULL_ERROR_LIMITS))


def _equilibrate(spectrum: Spectrum, mapping: Floats) -> tuple[Floats, Floats, Floats]:
    """Return U in the spectrum's coordinates with rows of size 1, and the scales of its rows and columns."""
    vacuous = spectrum.vacuous
    sizes = np.abs(mapping) / spectrum.scale

    # A coordinate of zero precision has no unit of its own, so it takes that of the rows it enters.
    row_sizes = sizes[:, ~vacuous].max(axis=1, initial=0.0)
    has_unit = row_sizes > 0
    relative_sizes = (sizes[has_unit] / row_sizes[has_unit, None]).max(axis=0, initial=0.0)
    borrowed_scale = _or_one(np.where(relative_sizes > 0, relative_sizes, sizes.max(axis=0)))
    column_scale = np.where(vacuous, borrowed_scale, spectrum.scale)

    row_scale = _or_one(np.abs(mapping / column_scale).max(axis=1))
    scaled = mapping / column_scale / row_scale[:, None]
    if np.linalg.matrix_rank(scaled) < len(scaled):
        raise InputError("The rows of the linear map must be independent; drop those that the others imply.")
    return scaled, row_scale, column_scale


def _or_one(sizes: Floats) -> Floats:
    """Replace zeros by ones, so that the sizes can be divided by."""
    return np.where(sizes > 0, sizes, 1.0)
