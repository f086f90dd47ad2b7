"""Possibility priors on the coefficients: (22), its Laplace counterpart, and a Gaussian fuzzy vector."""

from dataclasses import dataclass, field, replace

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.belief import GaussianFuzzyVector, GaussianRandomFuzzyVector
from evsolve.belief.precision import spectrum_of
from evsolve.errors import InputError
from evsolve.model.coordinates import Coordinates
from evsolve.model.families.base import Family
from evsolve.model.layout import Layout
from evsolve.model.packing import QuadraticPenalties


@dataclass(frozen=True)
class Prior:
    """Penalties in the user's units, or on standardised columns. They spare intercepts and favour no class.

    `gaussian` is a prior on the coefficients as users see them: see `Family.to_shown`.
    """

    l2: float = 0.0
    l1: float = 0.0
    gaussian: GaussianFuzzyVector | None = None
    standardize: bool = False
    tuned: bool = False  # whether cross-validation chose `l2`
    random: GaussianRandomFuzzyVector | None = None  # `gaussian` is then the shape of its contour function
    kernel: str | None = None  # whose squared norm `l2` penalises, in place of the squared slopes
    gamma: float | None = None  # None if the kernel has none, or if it is still to be chosen
    gamma_tuned: bool = False
    span_units: Floats | None = field(default=None, compare=False, repr=False)  # of a span's coordinates

    def __bool__(self) -> bool:
        """Return whether the prior says anything."""
        if self.l2 or self.l1:
            return True
        return self.gaussian is not None and bool(self.gaussian.precision.any())

    @property
    def is_linear(self) -> bool:
        """Whether the logits are linear in the design's columns."""
        return self.kernel in (None, "linear")

    def untuned(self) -> "Prior":
        """Return the prior as it was before cross-validation chose anything."""
        prior = self
        if self.tuned:
            prior = replace(prior, l2=0.0)
        if self.gamma_tuned:
            prior = replace(prior, gamma=None)
        return prior

    def blocks(self, n_classes: int) -> int:
        """Return how many classes carry coefficients. Under l1 all do, as its centre has no closed form."""
        if self.l1 and n_classes > 2:
            return n_classes
        return n_classes - 1

    def units(self, features: Floats, weights: Floats) -> Floats:
        """Return what the penalties multiply each slope by: 1, or the column's standard deviation."""
        if self.span_units is not None:  # the span has standardised the columns already
            return self.span_units
        if not (self.standardize and (self.l2 or self.l1)):
            return np.ones(features.shape[1])
        return standard_deviations(features, weights)

    def functionals(self, family: Family, units: Floats) -> Floats:
        """Return the combinations (terms, features + 1) of a block that quadratic penalties hold."""
        n_columns = len(units) + 1
        rows = [np.empty((0, n_columns))]
        if self.l2:
            rows.append(np.sqrt(self.l2) * np.eye(n_columns)[1:] * units[:, None])
        if self.gaussian is not None:
            root, _ = _gaussian_penalty(self.gaussian, family, len(units))
            layout = family.layout_for(n_columns)
            rows.append(layout.column_part(root).reshape(len(root) * layout.blocks, n_columns))
        return np.concatenate(rows)

    def quadratic_penalties(
        self, family: Family, layout: Layout, coordinates: Coordinates, units: Floats
    ) -> QuadraticPenalties:
        """Return the l2 penalty and the Gaussian prior in internal coordinates."""
        if self.l2:
            ridge = np.zeros((layout.rank, len(units)))
            ridge[: layout.n_columns] = np.sqrt(self.l2) * units * coordinates.to_user[1:].T
        else:
            ridge = np.empty((layout.rank, 0))
        if self.gaussian is None:
            return QuadraticPenalties(ridge, np.empty((0, layout.size)), np.empty(0))
        root, shift = _gaussian_penalty(self.gaussian, family, len(units))
        return QuadraticPenalties(ridge, root @ layout.to_user(coordinates), shift)

    def l1_weights(self, layout: Layout, coordinates: Coordinates, units: Floats) -> Floats:
        """Return the multiplier of each internal coefficient's absolute value."""
        weights = np.zeros((layout.blocks, layout.rank))
        if self.l1:
            weights[:, 1 : layout.n_columns] = self.l1 * (units / coordinates.scale) @ coordinates.basis
        return weights.ravel()


def standard_deviations(features: Floats, weights: Floats) -> Floats:
    """Return the weighted standard deviation of each column."""
    shares = weights / weights.sum()
    variances = []
    for column in features.T:
        shifted = column - column[0]  # so that a constant column gives exactly zero
        variances.append(shares @ (shifted - shares @ shifted) ** 2)
    return np.sqrt(variances)


def _gaussian_penalty(prior: GaussianFuzzyVector, family: Family, n_features: int) -> tuple[Floats, Floats]:
    """Return `root` and `shift` of the penalty |root @ coef - shift|² / 2, for `coef` in the user's units."""
    mode = np.atleast_1d(prior.mode)
    root = spectrum_of(np.atleast_2d(prior.precision)).root.T
    return root @ to_prior_coordinates(family, n_features, len(mode)), root @ mode


def to_prior_coordinates(family: Family, n_features: int, length: int) -> Floats:
    """Return the map from coefficients in the user's units to the coordinates of a prior of this length."""
    expected = family.layout_for(n_features + 1).size
    if length != expected:
        parts = family.describe_coefficients(n_features)
        raise InputError(f"The prior has {length} coordinates but the model has {expected}: {parts}.")
    return family.to_shown(expected)
