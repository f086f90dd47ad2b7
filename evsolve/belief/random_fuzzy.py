"""Gaussian random fuzzy vectors: a Gaussian fuzzy vector whose mode is normally distributed."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evsolve._util.arrays import Floats
from evsolve.belief.gaussian import GaussianFuzzyVector
from evsolve.belief.labels import finite_floats
from evsolve.belief.precision import checked_precision, spectrum_of
from evsolve.errors import InputError


class GaussianRandomFuzzyVector:
    """A Gaussian fuzzy vector whose mode is itself random, with a normal distribution.

    It spans the range from a possibility distribution to a probability distribution, so that a `prior` can
    be partly Bayesian. The covariance says how the mode varies, and the precision how sharp the fuzzy vector
    around it is. The object cannot be changed.

    Parameters
    ----------
    mean : array-like of shape (p,)
        The mean μ of the mode.
    covariance : float or array-like of shape (p, p)
        The covariance Σ of the mode. At 0 this is a `GaussianFuzzyVector`. A number means that multiple of
        the identity.
    precision : float or array-like of shape (p, p)
        The precision H of the fuzzy vector. At 0 it says nothing, and at `np.inf` it is the normal
        distribution N(μ, Σ). A number means that multiple of the identity.

    Examples
    --------
    >>> from evsolve import GaussianRandomFuzzyVector
    >>> prior = GaussianRandomFuzzyVector([0, 0], covariance=1.0, precision=3.0)
    >>> round(float(prior.contour([0, 0])), 3)
    0.25
    """

    def __init__(self, mean: ArrayLike, covariance: ArrayLike, precision: ArrayLike) -> None:
        centre = finite_floats(mean, "mean")
        if centre.ndim != 1 or not centre.size:
            raise InputError(f"mean must be a vector of at least one number, but has shape {centre.shape}.")
        size = len(centre)
        self._infinite = bool(np.ndim(precision) == 0 and precision == np.inf)
        if self._infinite:
            precision = 1.0  # any definite precision will do, since only the mode is then used
        self._fuzzy = GaussianFuzzyVector(centre, _matrix(precision, size))
        self._covariance = checked_precision(_matrix(covariance, size), size, "covariance")
        self._covariance.flags.writeable = False

    @property
    def mean(self) -> Floats:
        """The mean of the random mode: shape (p,)."""
        return self._fuzzy.mode

    @property
    def covariance(self) -> Floats:
        """The covariance of the random mode: shape (p, p)."""
        return self._covariance

    @property
    def precision(self) -> Any:
        """The precision of the fuzzy vector around the mode: shape (p, p), or `np.inf`."""
        if self._infinite:
            return np.inf
        return self._fuzzy.precision

    @property
    def is_probability(self) -> bool:
        """Whether the precision is infinite, which makes this a normal distribution."""
        return self._infinite

    def contour(self, x: ArrayLike) -> Floats:
        """Compute the plausibility of single points: their membership, averaged over the random mode.

        Parameters
        ----------
        x : array-like of shape (..., p)
            The points.

        Returns
        -------
        ndarray of shape (...)
            The plausibilities. With an infinite precision they are the probabilities of single points,
            which are 0 unless the covariance is.
        """
        if self._infinite:
            at_mean = self._fuzzy.membership(x) == 1
            is_certain = not self.covariance.any()
            return np.where(at_mean & is_certain, 1.0, 0.0)
        _, log_determinant = np.linalg.slogdet(np.eye(len(self.mean)) + self.covariance @ self.precision)
        height = np.exp(-log_determinant / 2)
        return self.shape.membership(x) * height

    @cached_property
    def shape(self) -> GaussianFuzzyVector:
        """The `contour` rescaled to a height of 1: a Gaussian fuzzy vector of precision (H⁻¹ + Σ)⁻¹."""
        return GaussianFuzzyVector(self.mean, _widened(self.precision, self.covariance))

    def linear_image(self, U: ArrayLike) -> "GaussianRandomFuzzyVector":
        """Find what this evidence about β says about the linear combinations Uβ.

        Parameters
        ----------
        U : array-like of shape (q, p)
            A matrix with independent rows.

        Returns
        -------
        GaussianRandomFuzzyVector
            A vector of q coordinates.
        """
        image = self._fuzzy.linear_image(U)
        mapping = np.atleast_2d(finite_floats(U, "U"))
        covariance = _from_root(mapping @ spectrum_of(self.covariance).root)
        if self._infinite:
            return GaussianRandomFuzzyVector(image.mode, covariance, np.inf)
        return GaussianRandomFuzzyVector(image.mode, covariance, image.precision)

    def intersect(self, other: Any) -> "GaussianRandomFuzzyVector":
        """Combine with independent evidence by the product-intersection rule.

        The two fuzzy vectors are multiplied, and each pair of modes is weighted by how well they agree:
        by the height of the product.

        Parameters
        ----------
        other : GaussianRandomFuzzyVector or GaussianFuzzyVector
            Evidence about the same p coordinates.

        Returns
        -------
        GaussianRandomFuzzyVector
            The combined evidence. Its precision is the sum of the two.
        """
        if isinstance(other, GaussianFuzzyVector):
            other = GaussianRandomFuzzyVector(other.mode, 0.0, other.precision)
        if not isinstance(other, GaussianRandomFuzzyVector) or len(other.mean) != len(self.mean):
            raise InputError(f"Only a fuzzy vector of {len(self.mean)} coordinates can be intersected.")
        if other._infinite and not self._infinite:
            return other.intersect(self)
        precision, share, agreement = _product_of_fuzzy_parts(self.precision, other.precision, len(self.mean))

        # Both modes, their difference and the product's mode are linear in one standard normal vector.
        own_root = spectrum_of(self.covariance).root
        other_root = spectrum_of(other.covariance).root
        mode_root = np.hstack([own_root - share @ own_root, share @ other_root])
        difference_root = np.hstack([-own_root, other_root])

        # Weighting by agreement shifts and narrows that vector, as observing the difference would.
        weight = _widened(agreement, self.covariance + other.covariance)
        mean_difference = other.mean - self.mean
        shift = mode_root @ difference_root.T @ weight @ mean_difference
        mean = self.mean + share @ mean_difference - shift
        narrowed = np.eye(mode_root.shape[1]) - difference_root.T @ weight @ difference_root
        variances, axes = np.linalg.eigh(narrowed)
        covariance = _from_root(mode_root @ axes * np.sqrt(variances.clip(0)))
        return GaussianRandomFuzzyVector(mean, covariance, precision)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GaussianRandomFuzzyVector):
            return NotImplemented
        return (
            np.array_equal(self.mean, other.mean)
            and np.array_equal(self.covariance, other.covariance)
            and np.array_equal(self.precision, other.precision)
        )

    def __hash__(self) -> int:
        return hash(self._fuzzy)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.mean, self.covariance, self.precision)

    def __repr__(self) -> str:
        return f"GaussianRandomFuzzyVector({self.mean!r}, {self.covariance!r}, {self.precision!r})"


def _product_of_fuzzy_parts(first: Any, second: Any, size: int) -> tuple[Any, Floats, Any]:
    """Describe the product of two Gaussian fuzzy vectors that have these precisions.

    Returns its precision; the matrix that gives the share of the way from the first mode to the second at
    which its mode lies; and the precision with which its height falls as the two modes move apart.
    The second precision may be infinite only if the first is.
    """
    if np.ndim(first) == 0:
        return np.inf, np.zeros((size, size)), second
    precision = first + second
    inverse_root = spectrum_of(precision).inverse_root
    share = inverse_root @ inverse_root.T @ second
    rest = np.eye(size) - share
    agreement_root = np.hstack([share.T @ spectrum_of(first).root, rest.T @ spectrum_of(second).root])
    return precision, share, _from_root(agreement_root)


def _matrix(value: Any, size: int) -> Any:
    """Turn a number into that multiple of the identity, and leave a matrix as it is."""
    if np.ndim(value) == 0:
        return np.diag(np.full(size, value))
    return value


def _from_root(root: Floats) -> Floats:
    """Return R Rᵀ. Rounding cannot make a matrix indefinite that is built in this way."""
    return root @ root.T


def _widened(precision: Any, covariance: Floats) -> Floats:
    """Return (H⁻¹ + Σ)⁻¹ for a covariance Σ and a precision H, which may be singular or `np.inf`."""
    if np.ndim(precision) == 0:
        spectrum = spectrum_of(covariance)
        if len(spectrum.values) < len(covariance):
            raise InputError("With an infinite precision the covariance must be positive definite here.")
        return _from_root(spectrum.inverse_root)
    # With H = R Rᵀ this is R (I + Rᵀ Σ R)⁻¹ Rᵀ, which needs no inverse of H.
    root = spectrum_of(precision).root
    factor = np.linalg.cholesky(np.eye(root.shape[1]) + root.T @ covariance @ root)
    return _from_root(np.linalg.solve(factor, root.T).T)
