"""Possibility priors on the coefficients: (22), its Laplace counterpart, and a Gaussian fuzzy vector."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import block_diag

from evsolve._util.arrays import Floats
from evsolve.belief import GaussianFuzzyVector, GaussianRandomFuzzyVector
from evsolve.belief.precision import spectrum_of
from evsolve.errors import InputError
from evsolve.model.coordinates import Coordinates

if TYPE_CHECKING:
    from evsolve.model.families.base import Family


@dataclass(frozen=True)
class Prior:
    """Penalties in the user's units, or on standardised columns. They spare intercepts and favour no class.

    `gaussian` is on the β that users see: the family's `layout`.
    """

    l2: float = 0.0
    l1: float = 0.0
    gaussian: GaussianFuzzyVector | None = None
    standardize: bool = False
    tuned: bool = False  # whether cross-validation chose `l2`
    random: GaussianRandomFuzzyVector | None = None  # `gaussian` is then the shape of its contour function

    def __bool__(self) -> bool:
        return bool(self.l2 or self.l1 or (self.gaussian is not None and self.gaussian.precision.any()))

    def blocks(self, n_classes: int) -> int:
        """How many classes carry coefficients. Under l1 all do, since its centre has no closed form."""
        return n_classes if self.l1 and n_classes > 2 else n_classes - 1

    def units(self, features: Floats, weights: Floats) -> Floats:
        """What the penalties multiply each slope by: zero for a column with no spread to standardise."""
        if not (self.standardize and (self.l2 or self.l1)):
            return np.ones(features.shape[1])
        shares = weights / weights.sum()
        offsets = (column - column[0] for column in features.T)
        return np.sqrt([shares @ (each - shares @ each) ** 2 for each in offsets])

    def functionals(self, family: "Family", units: Floats) -> Floats:
        """(terms, features + 1): the combinations of a class's coefficients that quadratic terms hold."""
        width = len(units) + 1
        rows = [np.empty((0, width))]
        if self.l2:
            rows.append(np.sqrt(self.l2) * np.eye(width)[1:] * units[:, None])
        if self.gaussian is not None:
            root = self._in_layout(family, len(units))[0]
            rows.append(
                root[:, : root.shape[1] - family.n_gaps].reshape(len(root) * (family.n_outcomes - 1), width)
            )
        return np.concatenate(rows)

    def ridge(self, family: "Family", coordinates: Coordinates, units: Floats) -> Floats:
        """(rank, terms): the l2 penalty on one class's internal coefficients is |coef @ ridge|^2 / 2."""
        if not self.l2:
            return np.empty((coordinates.rank + family.n_gaps, 0))
        slopes = np.sqrt(self.l2) * units * coordinates.to_user[1:].T
        return np.vstack([slopes, np.zeros((family.n_gaps, len(units)))])

    def gaussian_terms(self, family: "Family", coordinates: Coordinates) -> tuple[Floats, Floats]:
        """`root` and `shift` of the penalty |root @ coef - shift|^2 / 2 in internal coordinates."""
        blocks = self.blocks(family.n_outcomes)
        if self.gaussian is None:
            return np.empty((0, blocks * coordinates.rank + family.n_gaps)), np.empty(0)
        root, shift = self._in_layout(family, len(coordinates.scale))
        return root @ in_user_units(family, blocks, coordinates), shift

    def l1_weights(self, family: "Family", coordinates: Coordinates, units: Floats) -> Floats:
        """The multiplier of each internal coefficient's absolute value."""
        weights = np.zeros((self.blocks(family.n_outcomes), coordinates.rank + family.n_gaps))
        if self.l1:
            weights[:, 1 : coordinates.rank] = self.l1 * (units / coordinates.scale) @ coordinates.basis
        return weights.ravel()

    def _in_layout(self, family: "Family", n_features: int) -> tuple[Floats, Floats]:
        assert self.gaussian is not None
        mode, precision = np.atleast_1d(self.gaussian.mode), np.atleast_2d(self.gaussian.precision)
        root = spectrum_of(precision).root.T
        return root @ checked_layout(family, n_features, len(mode)), root @ mode


def checked_layout(family: "Family", n_features: int, length: int) -> Floats:
    """The family's `layout`, for a prior of this length."""
    expected = (family.n_outcomes - 1) * (n_features + 1) + family.n_gaps
    if length != expected:
        parts = f"an intercept and {n_features} slopes for each class after the first"
        if family.ordered:
            parts = f"{family.n_queries} thresholds and {n_features} slopes"
        raise InputError(f"The prior has {length} coordinates but the model has {expected}: {parts}.")
    return family.layout(expected)


def in_user_units(family: "Family", blocks: int, coordinates: Coordinates) -> Floats:
    """Maps internal coefficients to each later outcome's intercept and slopes, then the gaps."""
    differences = against_class(family.n_outcomes, 0)[:, family.n_outcomes - blocks :]
    return block_diag(np.kron(differences, coordinates.to_user), np.eye(family.n_gaps))


def against_class(n_classes: int, k: int) -> Floats:
    """(K - 1, K): maps a value for each class to the other classes' differences from class k."""
    identity = np.eye(n_classes)
    return (identity - identity[k])[identity[k] == 0]
