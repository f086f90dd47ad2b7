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
    """GFV(M, H) with the random mode M ~ N(μ, Σ). Immutable.

    Parameters
    ----------
    mean, covariance : μ (p,) and Σ (p, p). With Σ = 0 it is a `GaussianFuzzyVector`.
    precision : H (p, p). With H = 0 it says nothing, and with `np.inf` it is the probability N(μ, Σ).
        For either matrix, a number stands for that multiple of the identity.
    """

    def __init__(self, mean: ArrayLike, covariance: ArrayLike, precision: ArrayLike) -> None:
        centre = finite_floats(mean, "mean")
        if centre.ndim != 1 or not centre.size:
            raise InputError(f"mean must be a vector of at least one number, but has shape {centre.shape}.")
        self._infinite = bool(np.isscalar(precision) or np.ndim(precision) == 0) and precision == np.inf
        self._fuzzy = GaussianFuzzyVector(centre, _matrix(1.0 if self._infinite else precision, len(centre)))
        self._covariance = checked_precision(_matrix(covariance, len(centre)), len(centre), "covariance")
        self._covariance.flags.writeable = False

    @property
    def mean(self) -> Floats:
        return self._fuzzy.mode

    @property
    def covariance(self) -> Floats:
        return self._covariance

    @property
    def precision(self) -> Any:
        return np.inf if self._infinite else self._fuzzy.precision

    @property
    def is_probability(self) -> bool:
        return bool(self._infinite)

    def contour(self, x: ArrayLike) -> Floats:
        """The plausibility (...) of points (..., p): their mean membership. Under a probability it is 0."""
        if self._infinite:
            at_mean = self._fuzzy.membership(x) == 1
            return np.asarray(at_mean * float(not self.covariance.any()))
        spread = np.eye(len(self.mean)) + self.covariance @ self.precision
        return self.shape.membership(x) * np.exp(-np.linalg.slogdet(spread)[1] / 2)

    @cached_property
    def shape(self) -> GaussianFuzzyVector:
        """The contour function scaled to a height of 1, whose precision is (H⁻¹ + Σ)⁻¹."""
        return GaussianFuzzyVector(self.mean, _blurred(self.precision, self.covariance))

    def linear_image(self, U: ArrayLike) -> "GaussianRandomFuzzyVector":
        """That of Uβ, for U (q, p) with independent rows."""
        image, mapping = self._fuzzy.linear_image(U), np.atleast_2d(finite_floats(U, "U"))
        covariance = _cleaned(mapping @ spectrum_of(self.covariance).root)
        return GaussianRandomFuzzyVector(
            image.mode, covariance, np.inf if self._infinite else image.precision
        )

    def intersect(self, other: Any) -> "GaussianRandomFuzzyVector":
        """The product intersection: each pair of modes is weighted by the height of its product."""
        if isinstance(other, GaussianFuzzyVector):
            other = GaussianRandomFuzzyVector(other.mode, 0.0, other.precision)
        if not isinstance(other, GaussianRandomFuzzyVector) or len(other.mean) != len(self.mean):
            raise InputError(f"Only a fuzzy vector of {len(self.mean)} coordinates can be intersected.")
        if other._infinite and not self._infinite:
            return other.intersect(self)
        identity, apart = np.eye(len(self.mean)), other.mean - self.mean
        precision, share, agreement = np.inf, 0 * identity, other.precision
        if not self._infinite:
            precision = self.precision + other.precision
            root = spectrum_of(precision).inverse_root
            share = root @ root.T @ other.precision  # of the way from this mode to the other
            rest = identity - share
            roots = share.T @ spectrum_of(self.precision).root, rest.T @ spectrum_of(other.precision).root
            agreement = _cleaned(np.hstack(roots))
        spread = self.covariance + other.covariance
        weight = _blurred(agreement, spread)
        own, theirs = spectrum_of(self.covariance).root, spectrum_of(other.covariance).root
        mode, difference = np.hstack([own - share @ own, share @ theirs]), np.hstack([-own, theirs])
        mean = self.mean + share @ apart - mode @ difference.T @ weight @ apart
        left, axes = np.linalg.eigh(np.eye(mode.shape[1]) - difference.T @ weight @ difference)
        return GaussianRandomFuzzyVector(mean, _cleaned(mode @ axes * np.sqrt(left.clip(0))), precision)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GaussianRandomFuzzyVector):
            return NotImplemented
        return all(map(np.array_equal, self.__reduce__()[1], other.__reduce__()[1]))

    def __hash__(self) -> int:
        return hash(self._fuzzy)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.mean, self.covariance, self.precision)

    def __repr__(self) -> str:
        return f"GaussianRandomFuzzyVector({self.mean!r}, {self.covariance!r}, {self.precision!r})"


def _matrix(value: Any, size: int) -> Any:
    return np.diag(np.full(size, value)) if np.ndim(value) == 0 else value


def _cleaned(root: Floats) -> Floats:
    """A matrix from its root, so that rounding cannot make it indefinite."""
    return root @ root.T


def _blurred(precision: Any, covariance: Floats) -> Floats:
    """(H⁻¹ + Σ)⁻¹, for any H."""
    if np.ndim(precision) == 0:
        spectrum = spectrum_of(covariance)
        if len(spectrum.values) < len(covariance):
            raise InputError("With an infinite precision the covariance must be positive definite here.")
        return _cleaned(spectrum.inverse_root)
    root = spectrum_of(precision).root
    factor = np.linalg.cholesky(np.eye(root.shape[1]) + root.T @ covariance @ root)
    return _cleaned(np.linalg.solve(factor, root.T).T)
