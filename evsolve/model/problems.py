"""The problems posed on a likelihood, and what a solver says about them."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from evsolve._util.arrays import Floats, Ints
from evsolve.model.likelihood import Likelihood


class Status(IntEnum):
    """What became of one problem. Only the first three carry an answer."""

    TRIVIAL = 0  # the maximiser of the likelihood is feasible: the possibility is 1
    BOUNDED = 1  # solved problems bound the possibility within the accuracy asked for
    SOLVED = 2
    PENDING = 3
    INACCURATE = 4
    ITERATION_LIMIT = 5
    NUMERICAL_FAILURE = 6


# As plain numbers, for kernels.
TRIVIAL, BOUNDED, SOLVED, PENDING, INACCURATE, LIMIT, FAILURE = (status.value for status in Status)


class Answers(NamedTuple):
    """The arrays of some `Solutions`, as kernels take them."""

    possibility: Floats
    status: np.ndarray
    iterations: np.ndarray


@dataclass
class Solutions:
    """Answers to (37) or (38), each array (rows, draws, K)."""

    possibility: Floats
    status: np.ndarray
    iterations: np.ndarray
    answered_by: Counter[str] = field(default_factory=Counter)

    @classmethod
    def pending(cls, shape: tuple[int, ...]) -> "Solutions":
        status = np.full(shape, PENDING, dtype=np.int8)
        return cls(np.empty(shape), status, np.zeros(shape, dtype=np.int32))

    def at(self, index: Any) -> Answers:
        return Answers(self.possibility[index], self.status[index], self.iterations[index])

    @property
    def unanswered(self) -> np.ndarray:
        return self.status > SOLVED


class Kinks(NamedTuple):
    """The convex terms max(left * (b - at), right * (b - at)), one for each coefficient b.

    Slopes (0, inf) bound b from above, (-inf, inf) fix it, (-w, w) are an l1 term, (0, 0) leave it free.
    """

    at: Floats
    left: Floats
    right: Floats

    @classmethod
    def of(cls, likelihood: Likelihood) -> "Kinks":
        """Those of the likelihood itself."""
        kinks = cls(np.zeros(likelihood.size), -likelihood.l1_weights, likelihood.l1_weights.copy())
        kinks.at[likelihood.gaps], kinks.left[likelihood.gaps] = likelihood.floors, -np.inf
        if likelihood.gauged:
            kinks.fix(np.array([0]), np.zeros(1))
        return kinks

    def fix(self, positions: Ints, values: Floats) -> None:
        self.at[positions], self.left[positions], self.right[positions] = values, -np.inf, np.inf

    def nearest(self, point: Floats) -> Floats:
        """The nearest point within the bounds."""
        return np.where(np.isinf(np.where(point < self.at, self.left, self.right)), self.at, point)


def with_gaps(features: Floats, inverse: Floats, held: Floats) -> tuple[Floats, Floats]:
    """Extend a change of coefficients, and its inverse, so that the first new ones include `held` @ gaps."""
    if not held.size:
        return features, inverse
    rank, identity = len(features), np.eye(held.shape[1])
    whole, whole_inverse = block_diag(features, identity), block_diag(inverse, identity)
    whole[:rank, rank:], whole_inverse[: len(held), rank:] = -features[:, : len(held)] @ held, held
    return whole, whole_inverse


class RowProblem:
    """(37) for one query and outcome, in coordinates where its constraints are bounds on the intercepts.

    As in (31), the features are moved so that the logits at x are intercepts. Outcome k becomes the baseline
    or, if there are just two, gives the features its sign.
    """

    def __init__(self, likelihood: Likelihood, x: Floats, k: int) -> None:
        n_classes, rank, blocks = likelihood.n_outcomes, likelihood.rank, likelihood.blocks
        self.order = np.array([k, *range(k), *range(k + 1, n_classes)])
        first, n_columns = n_classes - blocks, rank - likelihood.family.n_gaps
        self._placed: Ints = np.arange(2) if n_classes == 2 else self.order
        sign = 1 - 2 * k if n_classes == 2 else 1
        placement = np.eye(n_classes)[:, self._placed]
        classes = (placement - placement[0] * first)[first:, first:]
        features, row = np.eye(n_columns), x[:n_columns]
        if likelihood.smooth:  # a reflection keeps the design orthonormal however far away x is
            self.length = float(np.linalg.norm(row))
            mirror = row + self.length * features[0]
            inverse = features = np.outer(mirror, mirror * (2 / (mirror @ mirror))) - features
        else:
            self.length = 1.0
            features[0, 1:] = -row[1:]
            inverse = 2 * np.eye(n_columns) - features
        gaps = sign * x[None, n_columns:] / self.length
        features, self._inverse = with_gaps(sign * features, sign * inverse, gaps)
        self._original = likelihood
        self.likelihood = likelihood.substituted(self._placed, classes, features)
        self.bounded = rank * np.arange(1 - first, blocks)

    def bounds(self, log_u: Floats) -> Floats:
        """(..., K - 1): the right-hand sides of (37b-d) as bounds on the coefficients `bounded`."""
        return (log_u[..., self.order[1:]] - log_u[..., self.order[:1]]) / self.length

    def kinks(self, log_u: Floats) -> Kinks:
        kinks = Kinks.of(self.likelihood)
        kinks.at[self.bounded], kinks.right[self.bounded] = self.bounds(log_u), np.inf
        return kinks

    def to_local(self, coef: Floats) -> Floats:
        matrix = self._original.by_class(coef)[self._placed] @ self._inverse.T
        if not self.likelihood.gauged:
            return (matrix[1:] - matrix[0]).ravel()
        matrix[:, 0] -= matrix[0, 0]
        return matrix.ravel()
