"""What a family provides. Solvers, profiles, separation and studies know no more of a likelihood.

A solver's problem tells *outcomes* apart at a *query*: a row on which each outcome has a logit, the first
zero. For the softmax the outcomes are the classes, and a row is its own one query.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks
from evsolve.model.kernels import Evaluation, Packed
from evsolve.model.likelihood import Likelihood


class Margins(ABC):
    """A table of linear functions of the coefficients, with a line for each training row.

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
    def remaining(self, evaluation: Evaluation) -> Floats:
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


@dataclass(frozen=True)
class Family(ABC):
    n_classes: int

    @property
    @abstractmethod
    def n_outcomes(self) -> int: ...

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
    def conjugate(self, likelihood: Likelihood, coef: Floats, evaluation: Evaluation) -> Conjugate: ...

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

    def substituted(self, packed: Packed, order: Ints, classes: Floats, features: Floats) -> Packed:
        """The family's part of `Likelihood.substituted`."""
        return packed

    def anchored(self, likelihood: Likelihood, coef: Floats) -> Likelihood:
        """The same function less a constant, if that keeps more digits near `coef` under heavy weights."""
        return likelihood
