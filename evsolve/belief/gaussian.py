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
    """GFV(m, H), with mode m (p,) and positive semidefinite precision H (p, p). Immutable.

    Along a null direction of H every value is fully possible: the vector is ignorant there.
    """

    def __init__(self, mode: ArrayLike, precision: ArrayLike) -> None:
        centre = finite_floats(mode, "mode")
        if centre.ndim != 1 or not centre.size:
            raise InputError(f"mode must be a vector of at least one number, but has shape {centre.shape}.")
        self._mode = _frozen(centre)
        self._precision = _frozen(checked_precision(precision, len(centre)))

    @property
    def mode(self) -> Floats:
        return self._mode

    @property
    def precision(self) -> Floats:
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
        """The degree of membership of points (..., p), as (...)."""
        offsets = _points(x, "x", len(self.mode)) - self.mode
        with np.errstate(over="ignore"):
            return np.exp(-0.5 * np.square(offsets @ self._spectrum.root).sum(axis=-1))

    def alpha_cut(self, alpha: float) -> "Ellipsoid":
        """The points whose membership is at least `alpha`."""
        return Ellipsoid(self, checked_range("alpha", alpha, 0, 1))

    def intersect(self, other: "GaussianFuzzyVector") -> "GaussianFuzzyVector":
        """The normalised product intersection (4), which combines independent evidence."""
        if not isinstance(other, GaussianFuzzyVector) or len(other.mode) != len(self.mode):
            raise InputError(
                f"Only a Gaussian fuzzy vector of {len(self.mode)} coordinates can be intersected."
            )
        precision = self.precision + other.precision
        root = spectrum_of(precision).inverse_root
        pull = other.precision @ (other.mode - self.mode)
        return GaussianFuzzyVector(self.mode + root @ (root.T @ pull), precision)

    def linear_image(self, U: ArrayLike) -> "GaussianFuzzyVector":
        """The fuzzy vector of Uβ (Proposition 1), for U (q, p) with independent rows."""
        mapping = self._checked_map(U)
        factor, _ = image_factors(self._spectrum, mapping)
        return GaussianFuzzyVector(mapping @ self.mode, factor.T @ factor)

    def most_plausible(self, U: ArrayLike, z: ArrayLike) -> Floats:
        """β* of Proposition 1, a most plausible β with Uβ = z: (..., p) for z (..., q)."""
        mapping = self._checked_map(U)
        _, gain = image_factors(self._spectrum, mapping)
        return self.mode + (_points(z, "z", len(mapping)) - mapping @ self.mode) @ gain.T

    def marginal(self, indices: ArrayLike) -> "GaussianFuzzyVector":
        """The fuzzy vector of some coordinates, (5)."""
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
        mapping = np.atleast_2d(_points(U, "U", len(self.mode)))
        if mapping.ndim != 2 or not len(mapping):
            raise InputError(f"U must be a matrix with at least one row, but has shape {mapping.shape}.")
        return mapping


@dataclass(frozen=True)
class Ellipsoid:
    """An α-cut: the points with (x - m)ᵀ H (x - m) ≤ radius², unbounded along the null directions of H."""

    vector: GaussianFuzzyVector
    alpha: float

    @property
    def radius(self) -> float:
        return float(np.sqrt(2 * abs(np.log(self.alpha)))) if self.alpha > 0 else np.inf

    def contains(self, x: ArrayLike) -> Bools:
        return self.vector.membership(x) >= self.alpha

    def bounds(self) -> Floats:
        """(p, 2): the least and the greatest value of each coordinate."""
        mode = self.vector.mode
        if self.vector.rank == len(mode):
            precision = 1 / self.vector.covariance.diagonal()
        else:
            precision = np.array([self.vector.marginal(k).precision.item() for k in range(len(mode))])
        reach = np.divide(
            self.radius, np.sqrt(precision), out=np.full(len(mode), np.inf), where=precision > 0
        )
        return np.column_stack([mode - reach, mode + reach])


@dataclass(frozen=True)
class GaussianFuzzyNumber:
    """GFN(m, h), with membership exp(-h (x - m)² / 2). A precision of 0 is total ignorance."""

    mode: float
    precision: float

    def __post_init__(self) -> None:
        if not (isinstance(self.mode, Real) and isinstance(self.precision, Real)):
            raise InputError("The mode and precision of a Gaussian fuzzy number must be numbers.")
        self.as_vector()  # which checks the values

    def as_vector(self) -> GaussianFuzzyVector:
        return GaussianFuzzyVector([self.mode], [[self.precision]])

    def membership(self, x: ArrayLike) -> Floats:
        return self.as_vector().membership(finite_floats(x, "x")[..., None])

    def alpha_cut(self, alpha: float) -> tuple[float, float]:
        """The interval where the membership is at least `alpha`."""
        low, high = self.as_vector().alpha_cut(alpha).bounds()[0]
        return float(low), float(high)

    def intersect(self, other: "GaussianFuzzyNumber") -> "GaussianFuzzyNumber":
        """The normalised product intersection (4)."""
        if not isinstance(other, GaussianFuzzyNumber):
            raise InputError("A Gaussian fuzzy number can only be intersected with another.")
        product = self.as_vector().intersect(other.as_vector())
        return GaussianFuzzyNumber(product.mode.item(), product.precision.item())


def _frozen(array: Floats) -> Floats:
    array.flags.writeable = False
    return array


def _points(values: ArrayLike, name: str, size: int) -> Floats:
    points = np.atleast_1d(finite_floats(values, name))
    if points.shape[-1] != size:
        raise InputError(f"The last axis of {name} must have length {size}, but its shape is {points.shape}.")
    return points
