"""The problems posed on a likelihood, and what a solver says about them."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from evsolve._util.arrays import Floats, Ints
from evsolve.model.layout import Layout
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
    # For `PreciseNewton`, the length of the longest solution for each row and class.
    longest: dict[tuple[int, int], float] = field(default_factory=dict)

    @classmethod
    def pending(cls, shape: tuple[int, ...]) -> "Solutions":
        """Return room for the answers to problems that are all still to be solved."""
        status = np.full(shape, PENDING, dtype=np.int8)
        return cls(np.empty(shape), status, np.zeros(shape, dtype=np.int32))

    def at(self, index: Any) -> Answers:
        """Return each of the arrays at this index."""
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
        """Return the kinks of the likelihood itself: its l1 penalty, its lower bounds and its gauge."""
        layout = likelihood.layout
        kinks = cls(np.zeros(likelihood.size), -likelihood.l1_weights, likelihood.l1_weights.copy())
        if layout.has_bounds:
            kinks.at[layout.bounded] = likelihood.lower_bounds
            kinks.left[layout.bounded] = -np.inf
        if layout.gauged:
            kinks.fix(np.array([0]), np.zeros(1))
        return kinks

    def fix(self, positions: Ints, values: Floats) -> None:
        """Hold the coefficients at these positions at these values."""
        self.at[positions] = values
        self.left[positions] = -np.inf
        self.right[positions] = np.inf

    def nearest(self, point: Floats) -> Floats:
        """Return the nearest point within the bounds."""
        slope = np.where(point < self.at, self.left, self.right)
        return np.where(np.isinf(slope), self.at, point)

    def at_for_totals(self, layout: Layout, totals: Floats, n_variants: int) -> Floats:
        """Return `at` for each variant of a likelihood whose classes weigh `totals`, (K,) or (variants, K).

        Only lower bounds depend on the totals, so the result has no rows if the layout has no bounds.
        """
        if not layout.has_bounds:
            return np.empty((0, len(self.at)))
        at = np.tile(self.at, (n_variants, 1))
        not_fixed = np.flatnonzero(self.right[layout.bounded] == 0)
        at[:, layout.bounded.start + not_fixed] = layout.lower_bounds(totals)[..., not_fixed]
        return at


class RowProblem:
    """(37) for one query and outcome, in coordinates where its constraints are bounds on the intercepts.

    As in (31), the features are moved so that the logits at x are intercepts. Outcome k becomes the baseline
    or, if there are just two, gives the features its sign.
    """

    def __init__(self, likelihood: Likelihood, x: Floats, k: int) -> None:
        layout = likelihood.layout
        n_outcomes = layout.n_outcomes
        self._original = likelihood
        self.order = np.array([k, *range(k), *range(k + 1, n_outcomes)])
        self._placed: Ints = self.order
        sign = 1
        if n_outcomes == 2:
            self._placed = np.arange(2)
            sign = (1, -1)[k]

        placement = np.eye(n_outcomes)[:, self._placed]
        if layout.gauged:
            of_outcomes = placement
            first_bounded = 1  # outcome k has a block too, whose intercept the gauge holds
        else:
            of_outcomes = (placement - placement[0])[1:, 1:]
            first_bounded = 0
        self.likelihood = self._substituted(x, sign, of_outcomes)
        self.bounded = layout.rank * np.arange(first_bounded, layout.blocks)

    def _substituted(self, x: Floats, sign: int, of_outcomes: Floats) -> Likelihood:
        """Return the likelihood in this problem's coordinates, and set `length`, which divides the bounds."""
        likelihood = self._original
        row, rest = likelihood.layout.split(x)
        if likelihood.smooth:
            self.length = float(np.linalg.norm(row))
            change, inverse = _reflection(row, self.length)
        else:
            self.length = 1.0
            change, inverse = _translation(row)
        absorbed = sign * rest[None] / self.length
        change, self._inverse = likelihood.layout.extend_change(sign * change, sign * inverse, absorbed)
        return likelihood.substituted(self._placed, of_outcomes, change)

    def _local_blocks(self, blocks: Floats) -> Floats:
        """Return blocks of coefficients (count, rank) in this problem's columns."""
        return blocks @ self._inverse.T

    @property
    def precisions(self) -> tuple[Floats, Floats]:
        """The `precisions` of the penalties in this problem's coordinates."""
        return self.likelihood.precisions

    def bounds(self, log_u: Floats) -> Floats:
        """Return (..., K - 1): the right-hand sides of (37b-d), as bounds on the coefficients `bounded`."""
        return (log_u[..., self.order[1:]] - log_u[..., self.order[:1]]) / self.length

    def kinks(self, log_u: Floats) -> Kinks:
        """Return the likelihood's own kinks together with the constraints of one draw."""
        kinks = Kinks.of(self.likelihood)
        kinks.at[self.bounded] = self.bounds(log_u)
        kinks.right[self.bounded] = np.inf
        return kinks

    def to_local(self, coef: Floats) -> Floats:
        """Return coefficients of the original likelihood in this problem's coordinates."""
        matrix = self._local_blocks(self._original.by_class(coef)[self._placed])
        if not self.likelihood.gauged:
            return (matrix[1:] - matrix[0]).ravel()
        matrix[:, 0] -= matrix[0, 0]
        return matrix.ravel()


def _reflection(row: Floats, length: float) -> tuple[Floats, Floats]:
    """Return the reflection that takes `row` to the first axis, and its inverse, which is the same.

    It keeps the design orthonormal however far away the row is.
    """
    identity = np.eye(len(row))
    mirror = row + length * identity[0]
    reflection = np.outer(mirror, mirror * (2 / (mirror @ mirror))) - identity
    return reflection, reflection


def _translation(row: Floats) -> tuple[Floats, Floats]:
    """Return the change that centres the features at `row`, and its inverse. It leaves l1's slopes alone."""
    change = np.eye(len(row))
    change[0, 1:] = -row[1:]
    return change, 2 * np.eye(len(row)) - change
