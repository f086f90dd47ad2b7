"""Gaussian fuzzy vectors and numbers: the membership function exp(-(x - m)ᵀ H (x - m) / 2)."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evsolve._util.arrays import Bools, Floats
from evsolve._util.checks import checked_range
from evsolve.belief.labels import finite_floats
from evsolve.belief.precision import Spectrum, checked_precision, image_factors, spectrum_of
from evsolve.errors import InputError


class GaussianFuzzyVector:
    """A possibility distribution shaped like a normal density, with a peak of height 1.

    A point x has the degree of membership exp(-(x - m)ᵀ H (x - m) / 2), where m is the mode and H the
    precision. This is the form of a relative likelihood in large samples, and of a `prior` on coefficients.
    Unlike a normal distribution it may have a singular H: along a null direction of H, every value is fully
    possible. The object cannot be changed.

    Parameters
    ----------
    mode : array-like of shape (p,)
        A most possible point.
    precision : array-like of shape (p, p)
        A symmetric positive semidefinite matrix, which plays the part of an inverse covariance.

    Examples
    --------
    >>> from evsolve import GaussianFuzzyVector
    >>> beta = GaussianFuzzyVector([0, 1], [[0, 0], [0, 4]])  # nothing is known of the first coordinate
    >>> beta.membership([[100, 1], [0, 2]]).round(3).tolist()
    [1.0, 0.135]
    """

    def __init__(self, mode: ArrayLike, precision: ArrayLike) -> None:
        centre = finite_floats(mode, "mode")
        if centre.ndim != 1 or not centre.size:
            raise InputError(f"mode must be a vector of at least one number, but has shape {centre.shape}.")
        self._mode = _frozen(centre)
        self._precision = _frozen(checked_precision(precision, len(centre)))

    @property
    def mode(self) -> Floats:
        """A point of membership 1: shape (p,)."""
        return self._mode

    @property
    def precision(self) -> Floats:
        """The matrix H that says how fast the membership falls away from the mode: shape (p, p)."""
        return self._precision

    @property
    def rank(self) -> int:
        """The number of independent directions about which something is known."""
        return len(self._spectrum.values)

    @cached_property
    def covariance(self) -> Floats:
        """The inverse of the precision, which must be positive definite."""
        if self.rank < len(self.mode):
            raise InputError("The precision is singular and has no inverse; use marginal or linear_image.")
        root = self._spectrum.inverse_root
        return _frozen(root @ root.T)

    def membership(self, x: ArrayLike) -> Floats:
        """Compute how possible some points are.

        Parameters
        ----------
        x : array-like of shape (..., p)
            The points.

        Returns
        -------
        ndarray of shape (...)
            The degrees of membership, from 0 to 1.
        """
        offsets = _points(x, "x", len(self.mode)) - self.mode
        with np.errstate(over="ignore"):
            squared_distance = np.square(offsets @ self._spectrum.root).sum(axis=-1)
            return np.exp(-0.5 * squared_distance)

    def alpha_cut(self, alpha: float) -> "Ellipsoid":
        """Find the region of the points that are at least so possible.

        Parameters
        ----------
        alpha : float
            The least membership, from 0 to 1.

        Returns
        -------
        Ellipsoid
            The points whose membership is at least `alpha`.
        """
        return Ellipsoid(self, checked_range("alpha", alpha, 0, 1))

    def intersect(self, other: "GaussianFuzzyVector") -> "GaussianFuzzyVector":
        """Combine with independent evidence: multiply the memberships, and rescale the peak to 1.

        Parameters
        ----------
        other : GaussianFuzzyVector
            Evidence about the same p coordinates.

        Returns
        -------
        GaussianFuzzyVector
            Its precision is the sum of the two, and its mode is their precision-weighted mean.
        """
        if not isinstance(other, GaussianFuzzyVector) or len(other.mode) != len(self.mode):
            raise InputError(
                f"Only a Gaussian fuzzy vector of {len(self.mode)} coordinates can be intersected."
            )
        precision = self.precision + other.precision
        inverse_root = spectrum_of(precision).inverse_root
        gradient = other.precision @ (other.mode - self.mode)  # of the product's logarithm, at our mode
        step = inverse_root @ (inverse_root.T @ gradient)
        return GaussianFuzzyVector(self.mode + step, precision)

    def linear_image(self, U: ArrayLike) -> "GaussianFuzzyVector":
        """Find what this evidence about β says about the linear combinations z = Uβ.

        Parameters
        ----------
        U : array-like of shape (q, p)
            A matrix with independent rows.

        Returns
        -------
        GaussianFuzzyVector
            A vector of q coordinates. The membership of z is the greatest of any β with Uβ = z.
        """
        mapping = self._checked_map(U)
        factor, _ = image_factors(self._spectrum, mapping)
        return GaussianFuzzyVector(mapping @ self.mode, factor.T @ factor)

    def most_plausible(self, U: ArrayLike, z: ArrayLike) -> Floats:
        """Find a most possible β among those with Uβ = z.

        Parameters
        ----------
        U : array-like of shape (q, p)
            A matrix with independent rows.
        z : array-like of shape (..., q)
            The values at which Uβ is held.

        Returns
        -------
        ndarray of shape (..., p)
            For each z, a β of greatest membership.
        """
        mapping = self._checked_map(U)
        _, gain = image_factors(self._spectrum, mapping)
        offsets = _points(z, "z", len(mapping)) - mapping @ self.mode
        return self.mode + offsets @ gain.T

    def marginal(self, indices: ArrayLike) -> "GaussianFuzzyVector":
        """Find what this evidence says about some coordinates, maximising the membership over the others.

        Parameters
        ----------
        indices : int or array-like of int
            The positions of the coordinates to keep.

        Returns
        -------
        GaussianFuzzyVector
            The vector of those coordinates.
        """
        try:
            selection = np.eye(len(self.mode))[np.atleast_1d(indices)]
        except IndexError:
            raise InputError(f"indices must be positions among the {len(self.mode)} coordinates.") from None
        return self.linear_image(selection)

    def __eq__(self, other: object) -> bool:
        """Equal as fuzzy sets, so the modes may differ along a null direction."""
        if not isinstance(other, GaussianFuzzyVector):
            return NotImplemented
        same_precision = np.array_equal(self.precision, other.precision)
        return same_precision and not (self.precision @ (self.mode - other.mode)).any()

    def __hash__(self) -> int:
        return hash(tuple(self.precision.diagonal()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.mode, self.precision)

    def __repr__(self) -> str:
        return f"GaussianFuzzyVector(mode={self.mode!r}, precision={self.precision!r})"

    @cached_property
    def _spectrum(self) -> Spectrum:
        return spectrum_of(self.precision)

    def _checked_map(self, U: ArrayLike) -> Floats:
        """Return the user's linear map as a matrix with one column for each coordinate."""
        mapping = np.atleast_2d(_points(U, "U", len(self.mode)))
        if mapping.ndim != 2 or not len(mapping):
            raise InputError(f"U must be a matrix with at least one row, but has shape {mapping.shape}.")
        return mapping


@dataclass(frozen=True)
class Ellipsoid:
    """The points of a Gaussian fuzzy vector whose membership is at least `alpha`: the result of `alpha_cut`.

    They satisfy (x - m)ᵀ H (x - m) ≤ radius², so the region is unbounded along the null directions of H.

    Attributes
    ----------
    vector : GaussianFuzzyVector
        The vector, with mode m and precision H.
    alpha : float
        The membership on the boundary.
    """

    vector: GaussianFuzzyVector
    alpha: float

    @property
    def radius(self) -> float:
        """The Mahalanobis distance from the mode to the boundary, √(-2 ln alpha)."""
        if self.alpha <= 0:
            return np.inf
        return float(np.sqrt(2 * abs(np.log(self.alpha))))

    def contains(self, x: ArrayLike) -> Bools:
        """Test whether points lie in the region.

        Parameters
        ----------
        x : array-like of shape (..., p)
            The points.

        Returns
        -------
        ndarray of bool, of shape (...)
            True for a point inside or on the boundary.
        """
        return self.vector.membership(x) >= self.alpha

    def bounds(self) -> Floats:
        """Find the range of each coordinate over the region.

        Returns
        -------
        ndarray of shape (p, 2)
            The least and the greatest value of each coordinate. They may be infinite.
        """
        mode = self.vector.mode
        if self.vector.rank == len(mode):
            marginal_precision = 1 / self.vector.covariance.diagonal()
        else:
            marginals = [self.vector.marginal(k) for k in range(len(mode))]
            marginal_precision = np.array([marginal.precision.item() for marginal in marginals])

        bounded = marginal_precision > 0
        half_width = np.full(len(mode), np.inf)
        half_width[bounded] = self.radius / np.sqrt(marginal_precision[bounded])
        return np.column_stack([mode - half_width, mode + half_width])


@dataclass(frozen=True)
class GaussianFuzzyNumber:
    """A bell-shaped possibility distribution of one number x, whose membership is exp(-h (x - m)² / 2).

    Parameters
    ----------
    mode : float
        The most possible value, m.
    precision : float
        The factor h, which plays the part of an inverse variance. At 0, every value is fully possible.

    Examples
    --------
    >>> from evsolve import GaussianFuzzyNumber
    >>> low, high = GaussianFuzzyNumber(1, 4).alpha_cut(0.1465)
    >>> round(low, 2), round(high, 2)
    (0.02, 1.98)
    """

    mode: float
    precision: float

    def __post_init__(self) -> None:
        if not (isinstance(self.mode, Real) and isinstance(self.precision, Real)):
            raise InputError("The mode and precision of a Gaussian fuzzy number must be numbers.")
        self.as_vector()  # which checks the values

    def as_vector(self) -> GaussianFuzzyVector:
        """Convert the number to a vector.

        Returns
        -------
        GaussianFuzzyVector
            The same distribution, on one coordinate.
        """
        return GaussianFuzzyVector([self.mode], [[self.precision]])

    def membership(self, x: ArrayLike) -> Floats:
        """Compute how possible some values are.

        Parameters
        ----------
        x : float or array-like
            The values.

        Returns
        -------
        ndarray
            The degrees of membership, from 0 to 1, shaped like `x`.
        """
        return self.as_vector().membership(finite_floats(x, "x")[..., None])

    def alpha_cut(self, alpha: float) -> tuple[float, float]:
        """Find the interval of the values that are at least so possible.

        Parameters
        ----------
        alpha : float
            The least membership, from 0 to 1.

        Returns
        -------
        low : float
            The lower end.
        high : float
            The upper end.
        """
        low, high = self.as_vector().alpha_cut(alpha).bounds()[0]
        return float(low), float(high)

    def intersect(self, other: "GaussianFuzzyNumber") -> "GaussianFuzzyNumber":
        """Combine with independent evidence: multiply the memberships, and rescale the peak to 1.

        Parameters
        ----------
        other : GaussianFuzzyNumber
            Evidence about the same quantity.

        Returns
        -------
        GaussianFuzzyNumber
            Its precision is the sum of the two, and its mode is their precision-weighted mean.
        """
        if not isinstance(other, GaussianFuzzyNumber):
            raise InputError("A Gaussian fuzzy number can only be intersected with another.")
        product = self.as_vector().intersect(other.as_vector())
        return GaussianFuzzyNumber(product.mode.item(), product.precision.item())


def _frozen(array: Floats) -> Floats:
    """Make an array read-only, and return it."""
    array.flags.writeable = False
    return array


def _points(values: ArrayLike, name: str, size: int) -> Floats:
    """Return the argument called `name` as finite points, with `size` coordinates along the last axis."""
    points = np.atleast_1d(finite_floats(values, name))
    if points.shape[-1] != size:
        raise InputError(f"The last axis of {name} must have length {size}, but its shape is {points.shape}.")
    return points
