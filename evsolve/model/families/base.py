"""What a family provides. Solvers, profiles, separation and studies know no more of a likelihood.

A solver's problem tells *outcomes* apart at a *query*: a row on which each outcome has a logit, the first
zero. For the softmax the outcomes are the classes, and a row is its own one query. An ordinal row has a
query for each threshold, with the outcomes "below" and "above".
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks
from evsolve.model.families.links import Link
from evsolve.model.kernels import Evaluation, Packed
from evsolve.model.likelihood import Likelihood, TrainingSet


class Margins(ABC):
    """A table of linear functions of the coefficients, with a line for each training row first.

    A row's loss falls as its margins rise. Data are separated when some direction raises a margin and
    lowers none; the terms behind the raised margins then vanish.
    """

    exists: Bools  # where the table holds a margin
    can_vanish: Bools  # those that cost nothing however far they rise
    lengths: Floats  # (lines,): the scale of each line's margins

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.design = likelihood, likelihood.design
        self.lengths = likelihood.packed.lengths.ravel()[: likelihood.n_rows]

    @abstractmethod
    def values(self, coef: Floats) -> Floats: ...

    @abstractmethod
    def gradients(self, lines: Ints, places: Ints) -> Floats: ...

    @abstractmethod
    def remaining(self, coef: Floats) -> Floats:
        """About what each margin's term would add to the log-likelihood by vanishing."""

    @abstractmethod
    def apart(self, vanishing: Bools) -> Bools:
        """(K, K): whether some row of one class rules out the other."""

    @abstractmethod
    def limit(self, coef: Floats, vanishing: Bools) -> float:
        """The loss once these terms have vanished."""

    def along(self, direction: Floats) -> Floats:
        return self.values(direction) / self.lengths[:, None]

    def normals(self, lines: Ints, places: Ints) -> Floats:
        return self.gradients(lines, places) / self.lengths[lines, None]

    def blocks(self, chosen: Bools) -> Iterator[Floats]:
        lines, places = np.nonzero(chosen)
        for block in row_blocks(len(lines), self.likelihood.size, multiple=2 * self.likelihood.size):
            yield self.normals(lines[block], places[block])


class Conjugate(ABC):
    """A linear function below the rows' loss. It starts as the tangent at some coefficients."""

    divergence = 0.0  # how far below the loss it lies there

    @abstractmethod
    def move(self, step: Floats) -> Floats:
        """Become about the tangent one `step` further on, and return the change in slope."""


class Tangent(Conjugate):
    """Any convex loss lies above its tangents."""

    def __init__(self, likelihood: Likelihood, coef: Floats) -> None:
        self._likelihood, self._coef, self._offset = likelihood, coef, np.zeros_like(coef)

    def move(self, step: Floats) -> Floats:
        rows = self._likelihood.without_penalties()
        before = rows.loss_and_gradient(self._coef + self._offset)[1]
        self._offset = self._offset + step
        loss, slope = rows.loss_and_gradient(self._coef + self._offset)
        self.divergence = max(rows.loss_and_gradient(self._coef)[0] - loss + float(slope @ self._offset), 0.0)
        return slope - before if loss < np.inf else np.full_like(step, np.inf)


class Expansion(ABC):
    """The loss beyond its quadratic term, in a form whose cost does not grow with the training rows."""

    @abstractmethod
    def cubic(self, moves: Floats) -> Floats:
        """The third derivative (rows, count, count, count) along moves (rows, count, size)."""

    @abstractmethod
    def series(self, rows: Floats) -> tuple[Floats, Floats]:
        """With two outcomes, the terms (rows, 3) in d³, d⁴ and d⁵ of the excess d standard errors away.

        Then the error of that series, or of the cubic one, as a share of the mass on no single class.
        """


@dataclass(frozen=True)
class Family(ABC):
    n_classes: int
    name: str  # of the model
    link: Link  # between a logit and a probability, where there are two outcomes
    ordered: bool

    max_weight = 1e10  # beyond it, rounding in the log-likelihood shows in the possibilities
    conic = True  # whether it has an `expression`
    keeps_slopes = False  # whether an `Evaluation` needs its slopes, and one more chunk of terms

    @property
    @abstractmethod
    def n_outcomes(self) -> int: ...

    @property
    def n_gaps(self) -> int:
        """Coefficients that belong to no column, and must not be negative. They come last."""
        return 0

    @property
    def n_queries(self) -> int:
        return self.n_gaps + 1

    @abstractmethod
    def own_rows(self, counts: Floats) -> Any:
        """`Packed.own` for the packed counts: a NamedTuple that has the three routines of `model.kernels`."""

    @abstractmethod
    def start(self, likelihood: Likelihood) -> Floats:
        """The best coefficients without slopes."""

    @abstractmethod
    def leverage(self, likelihood: Likelihood, covariance: Floats, terms: Floats) -> tuple[Floats, Floats]:
        """For each term, a bound on the share of the information that rests on it, and its own curvature."""

    @abstractmethod
    def margins(self, likelihood: Likelihood) -> Margins: ...

    @abstractmethod
    def expression(self, likelihood: Likelihood, beta: Any, vanishing: Bools | None) -> Any:
        """The rows' log-likelihood at the cvxpy expression `beta`, without the terms of some margins."""

    @abstractmethod
    def leads(self, likelihood: Likelihood, rows: Floats, direction: Floats) -> Floats:
        """(rows, count, size): functions whose limits along `direction` fix the rows' probabilities."""

    @abstractmethod
    def probabilities(self, logits: Floats, limits: Floats | None = None) -> Floats:
        """(rows, K), from the logits at the rows' queries and the limits of their `leads`."""

    @abstractmethod
    def logits_of(self, probabilities: Floats) -> Floats:
        """(rows, K - 1): the free logits, which give these probabilities."""

    @abstractmethod
    def log_odds(self, logits: Floats, k: Ints) -> tuple[Floats, Floats]:
        """ln(θ_k / (1 - θ_k)) and its gradient, for (problems, K - 1) free logits and each one's class."""

    @abstractmethod
    def rivals(self, k: int) -> Floats:
        """(count, K - 1): the changes of those logits from which to look for the least θ_k."""

    @abstractmethod
    def row_derivatives(self, logits: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """Return the gradient and Hessian of each row's loss in its free logits, for counts (rows, K)."""

    @abstractmethod
    def moderated_log_probability(self, logits: Floats, covariance: Floats, k: Ints) -> Floats:
        """Return ln θ_k for each row, with its free logits shrunk by √(1 + their variance)."""

    def probabilities_of(self, free: Floats) -> Floats:
        """Undo `logits_of`."""
        return self.probabilities(np.pad(free.reshape(-1, self.n_outcomes - 1), [(0, 0), (1, 0)]))

    def conjugate(self, likelihood: Likelihood, coef: Floats, evaluation: Evaluation) -> Conjugate:
        return Tangent(likelihood, coef)

    def expansion(
        self, likelihood: Likelihood, coef: Floats, covariance: Floats, terms: Floats
    ) -> Expansion | None:
        """About a regular maximum, where that saves time."""
        return None

    def floors(self, totals: Floats) -> Floats:
        """(..., gaps): bounds that keep the loss finite, for the totals (..., K) of the classes."""
        return totals[..., :0]

    def domain(self, likelihood: Likelihood, beta: Any, vanishing: Bools | None) -> list[Any]:
        """The cvxpy constraints that `expression` does not imply."""
        return []

    def arranged(self, training: TrainingSet) -> TrainingSet:
        """The rows in the order that suits the kernels."""
        return training

    def layout(self, size: int) -> Floats:
        """Maps each block's intercept and slopes, then the gaps, to the β that users see."""
        return np.eye(size)

    def queries(self, rows: Floats) -> Floats:
        """(rows * queries, rank), for rows in internal coordinates."""
        return rows

    def posed(self, log_u: Floats) -> Floats:
        """What the problems at the queries take for ln u (rows, draws, outcomes) of points of the simplex."""
        return log_u

    def of_classes(self, possibility: Floats) -> Floats:
        """(rows, draws, K), from the outcomes' possibilities at the queries."""
        return possibility

    def substituted(self, packed: Packed, order: Ints, classes: Floats, features: Floats) -> Packed:
        """The family's part of `Likelihood.substituted`."""
        return packed

    def anchored(self, likelihood: Likelihood, coef: Floats) -> Likelihood:
        """The same function less a constant, if that keeps more digits near `coef` under heavy weights."""
        return likelihood
