"""Where each coefficient stands in the flat vector that solvers work on.

The vector holds one *block* for each outcome that has coefficients, and a block holds one coefficient for
each column of the design, the constant first. An ordinal model has one block, followed by the *gaps* between
its successive thresholds. Gaps belong to no column, and are the only coefficients with a lower bound.

    multinomial, 3 classes   [intercept, slopes...] [intercept, slopes...]
    ordinal, 4 classes       [intercept, slopes..., gap, gap]

Other code needs to know nothing of gaps: each method here is right for models without them too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve.model.coordinates import Coordinates

# A class's rows resist a narrow gap with a force of their weight over its width. The other rows cannot push
# a million times their own weight, so no solution that matters reaches this share of the class's share.
_BOUND_PER_SHARE = 1e-6
_NARROWEST_GAP = 1e-12
_LEAST_TOTAL = 1e-300  # avoids a division by zero where there are no rows


def against_class(n_classes: int, k: int) -> Floats:
    """Return the matrix (K - 1, K) that takes a value for each class to the others' differences from k."""
    identity = np.eye(n_classes)
    is_other = identity[k] == 0
    return (identity - identity[k])[is_other]


@dataclass(frozen=True)
class Layout:
    """The arrangement of a model's coefficients, their bounds, and the linear maps that respect both."""

    n_outcomes: int
    blocks: int  # the last `blocks` outcomes have coefficients
    n_columns: int  # of the design, the constant included
    n_gaps: int

    @property
    def rank(self) -> int:
        """The length of a block, gaps included."""
        return self.n_columns + self.n_gaps

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.blocks * self.rank

    @property
    def gauged(self) -> bool:
        """Whether every outcome has coefficients. The first intercept is then held at 0."""
        return self.blocks == self.n_outcomes

    def description(self) -> dict[str, int]:
        """Return what the reader of an exported problem needs in order to find each coefficient."""
        return {"blocks": self.blocks, "gaps": self.n_gaps}

    # Outcomes

    def by_class(self, coef: Floats) -> Floats:
        """Return the coefficients as a matrix (outcomes, rank), with the baseline's zeros written out."""
        rank = self.rank
        matrix = np.zeros((self.n_outcomes, rank))
        matrix[-self.blocks :] = coef.reshape(self.blocks, rank)
        return matrix

    def contrasts(self, k: int) -> Floats:
        """Return (outcomes - 1, blocks): how each block enters the other logits less that of outcome k."""
        return against_class(self.n_outcomes, k)[:, -self.blocks :]

    # Functionals: linear functions of the coefficients, along the last axis of an array

    def split(self, functionals: Floats) -> tuple[Floats, Floats]:
        """Return the entries that multiply columns, and the rest, which no change of coordinates affects."""
        end = functionals.shape[-1] - self.n_gaps
        return functionals[..., :end], functionals[..., end:]

    def column_part(self, functionals: Floats) -> Floats:
        """Return the entries that multiply columns."""
        return self.split(functionals)[0]

    def pad(self, functionals: Floats) -> Floats:
        """Extend functionals (count, columns) with zeros for the coefficients that belong to no column."""
        return np.hstack([functionals, np.zeros((len(functionals), self.n_gaps))])

    # Changes of coordinates

    def whole_map(self, of_outcomes: Floats, of_columns: Floats) -> Floats:
        """Return the map of all coefficients that mixes the blocks by one matrix, the columns by another."""
        return block_diag(np.kron(of_outcomes, of_columns), np.eye(self.n_gaps))

    def times_columns(self, coef: Floats, matrix: Floats) -> Floats:
        """Return the coefficients with each block's column part multiplied by `matrix` on the right."""
        of_columns, rest = self.split(coef.reshape(self.blocks, -1))
        return np.hstack([of_columns @ matrix, rest]).ravel()

    def to_user(self, coordinates: Coordinates) -> Floats:
        """Return the map from internal coefficients to the user's units, against the first outcome."""
        return self.whole_map(self.contrasts(0), coordinates.to_user)

    def from_user(self, coordinates: Coordinates) -> Floats:
        """Return the map that undoes `to_user`, for a layout that is not gauged."""
        return self.whole_map(np.eye(self.blocks), coordinates.from_user)

    def extend_change(self, change: Floats, inverse: Floats, absorbed: Floats) -> tuple[Floats, Floats]:
        """Extend a change of the columns' coefficients, old = change @ new, and its inverse to a whole block.

        The first new coefficients also take up the functions `absorbed` of the gaps, one for each row.
        """
        if not self.n_gaps:
            return change, inverse
        count = len(absorbed)
        whole = block_diag(change, np.eye(self.n_gaps))
        whole[: self.n_columns, self.n_columns :] = -change[:, :count] @ absorbed
        whole_inverse = block_diag(inverse, np.eye(self.n_gaps))
        whole_inverse[:count, self.n_columns :] = absorbed
        return whole, whole_inverse

    def change_holding(self, functionals: Floats, rotation: Floats, held: Ints) -> tuple[Floats, Floats]:
        """Return a change of a block, and its inverse, after which the functionals involve only `held`.

        `rotation` is an orthogonal change of the columns that achieves this for their `column_part`.
        """
        if not self.n_gaps:
            return rotation, rotation.T
        of_columns, of_gaps = self.split(functionals)
        absorbed = np.asarray(np.linalg.solve(of_columns @ rotation[:, held], of_gaps), float)
        return self.extend_change(rotation, rotation.T, absorbed)

    # Bounds

    @property
    def has_bounds(self) -> bool:
        """Whether any coefficient has a lower bound."""
        return self.n_gaps > 0

    @property
    def bounded(self) -> slice:
        """The positions of the coefficients that have a lower bound."""
        size = self.size
        return slice(size - self.n_gaps, size)

    def lower_bounds(self, totals: Floats) -> Floats:
        """Return bounds (..., bounded) that keep the loss finite, given the classes' weights (..., K).

        The gap of a class without rows may close, so its bound is zero.
        """
        if not self.n_gaps:
            return totals[..., :0]
        shares = totals[..., 1:-1] / np.maximum(totals.sum(axis=-1, keepdims=True), _LEAST_TOTAL)
        return np.where(shares > 0, np.maximum(_BOUND_PER_SHARE * shares, _NARROWEST_GAP), 0.0)

    def origin(self) -> Floats:
        """Return a point inside the domain that knows nothing of the data."""
        origin = np.zeros(self.size)
        origin[self.bounded] = 1.0
        return origin

    def in_domain(self, coef: Floats) -> Bools:
        """Return whether each point (..., size) gives every class a probability of zero or more."""
        return np.asarray((coef[..., self.bounded] >= 0).all(axis=-1))

    def pulled_inside(self, coef: Floats, inner: Floats) -> Floats:
        """Return `coef`, moved to at least half as far from the domain's edge as the point `inner`."""
        pulled = coef.copy()
        pulled[self.bounded] = np.maximum(coef[self.bounded], inner[self.bounded] / 2)
        return pulled

    def moves_in_domain(self, coef: Floats, functionals: Floats, bounds: Floats) -> tuple[Floats, Floats]:
        """Return a point near `coef`, and for each orthonormal functional a move that raises it alone by 1.

        Where one of the `lower_bounds` is zero, the loss does not keep its coefficient inside the domain.
        The point is then put back inside, and the moves leave a coefficient that rests on its bound alone.
        """
        unguarded = bounds == 0
        if not unguarded.any():
            return coef, functionals
        inside = coef.copy()
        inside[self.bounded] = np.maximum(coef[self.bounded], 0.0)
        resting = unguarded & (coef[self.bounded] <= 0)
        allowed = functionals.copy()
        allowed[:, self.bounded] *= np.where(resting, 0.0, 1.0)
        if np.linalg.matrix_rank(allowed) < len(allowed):
            return inside, functionals
        return inside, np.asarray(np.linalg.pinv(allowed).T, float)

    def implied_bounds(self, functionals: Floats, bounds: Floats) -> tuple[Floats, Floats]:
        """Return `differences` and `least`: within the `lower_bounds`, differences @ values >= least.

        The values are those of the functionals. Two thresholds, for instance, differ by a sum of gaps.
        """
        of_columns, of_gaps = self.split(functionals)
        heights = of_gaps.sum(axis=1)
        higher, lower = np.nonzero(heights[:, None] > heights)
        alike = (of_columns[higher] == of_columns[lower]).all(axis=1)
        higher = higher[alike]
        lower = lower[alike]
        identity = np.eye(len(functionals))
        return identity[higher] - identity[lower], (of_gaps[higher] - of_gaps[lower]) @ bounds
