"""What a family provides. Solvers, profiles, separation and studies know no more of a likelihood.

A solver's problem tells *outcomes* apart at a *query*: a row on which each outcome has a logit, the first
zero. For the softmax the outcomes are the classes, and a row is its own one query. An ordinal row has a
query for each threshold, with the outcomes "below" and "above". Either way a row has K - 1 *free logits*.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints, row_blocks
from evsolve._util.progress import Progress
from evsolve.errors import LimitError
from evsolve.model.compensated import Doubled
from evsolve.model.families.links import LOGIT, Link
from evsolve.model.kernels import Evaluation, Packed
from evsolve.model.layout import Layout
from evsolve.model.objective import Objective

INTERCEPT = "(intercept)"
EMPTY_SHARE = 1e-6  # the share of the weight that a starting point gives to a class without rows
_SHORT_MOVE = 0.03  # of any logit: the curvature hardly changes along it
LEAST_FADED = 0.003  # see `Family.extra_gain`


class Margins(ABC):
    """A table of linear functions of the coefficients, with a line for each training row first.

    A row's loss falls as its margins rise. Data are separated when some direction raises a margin and
    lowers none; the terms behind the raised margins then vanish.
    """

    exists: Bools  # where the table holds a margin
    can_vanish: Bools  # those that cost nothing however far they rise
    lengths: Floats  # (lines,): the scale of each line's margins

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.design = objective.design
        self.lengths = objective.packed.lengths.ravel()[: objective.n_rows]

    @abstractmethod
    def values(self, coef: Floats) -> Floats:
        """Return the whole table at these coefficients."""

    @abstractmethod
    def gradients(self, lines: Ints, places: Ints) -> Floats:
        """Return the gradient (count, size) of the margin at each pair of a line and a place in it."""

    @abstractmethod
    def remaining(self, coef: Floats) -> Floats:
        """Return about what each margin's term would add to the log-likelihood by vanishing."""

    @abstractmethod
    def apart(self, vanishing: Bools) -> Bools:
        """Return (K, K): whether some row of one class rules out the other."""

    @abstractmethod
    def limit(self, coef: Floats, vanishing: Bools) -> float:
        """Return the loss once these terms have vanished."""

    def along(self, direction: Floats) -> Floats:
        """Return how fast each margin rises along a direction, relative to the scale of its line."""
        return self.values(direction) / self.lengths[:, None]

    def normals(self, lines: Ints, places: Ints) -> Floats:
        """Return the `gradients`, each relative to the scale of its line."""
        return self.gradients(lines, places) / self.lengths[lines, None]

    def blocks(self, chosen: Bools) -> Iterator[Floats]:
        """Yield the `normals` of the chosen margins, a block at a time."""
        lines, places = np.nonzero(chosen)
        size = self.objective.size
        for block in row_blocks(len(lines), size, multiple=2 * size):
            yield self.normals(lines[block], places[block])


class Conjugate(ABC):
    """A linear function below the rows' loss. It starts as the tangent at some coefficients."""

    divergence = 0.0  # how far below the loss it lies there

    @abstractmethod
    def move(self, step: Floats) -> Floats:
        """Become about the tangent one `step` further on, and return the change in slope."""


class Tangent(Conjugate):
    """The exact tangent at another point, which serves any family: a convex loss lies above its tangents."""

    def __init__(self, objective: Objective, coef: Floats) -> None:
        self._objective = objective
        self._coef = coef
        self._offset = np.zeros_like(coef)
        self._of_offset = 0.0
        self._linear_step = np.zeros_like(coef)
        self._linear_change = np.zeros_like(coef)

    def move(self, step: Floats) -> Floats:
        rows = self._objective.without_penalties()
        if np.linalg.norm(step) * rows.packed.longest < _SHORT_MOVE:
            # Huge coefficients would round so short a step away, so it is taken on the slope itself.
            change = rows.hessian(self._coef + self._offset) @ step
            self._linear_step += step
            self._linear_change += change
        else:
            _, old_slope = rows.loss_and_gradient(self._coef + self._offset)
            self._offset = self._offset + step
            change = self._slope_at_offset(rows) - old_slope
        # Twice the quadratic term covers the higher ones; the last term is the short steps' lever.
        of_short_steps = float(
            self._linear_change @ self._linear_step + abs(self._linear_change @ self._offset)
        )
        self.divergence = self._of_offset + of_short_steps
        return change

    def _slope_at_offset(self, rows: Objective) -> Floats:
        """Return the slope at the point of tangency, and note how far under the loss that tangent began."""
        loss, slope = rows.loss_and_gradient(self._coef + self._offset)
        loss_at_start, _ = rows.loss_and_gradient(self._coef)
        self._of_offset = max(loss_at_start - loss + float(slope @ self._offset), 0.0)
        if loss < np.inf:
            return slope
        return np.full_like(slope, np.inf)


class PreciseLoss(ABC):
    """The rows' loss in twice the precision, at one point at a time. Each class has its own coefficients."""

    @abstractmethod
    def move_to(self, coef: Floats) -> float:
        """Return the loss at `coef`, which the other methods then refer to."""

    @abstractmethod
    def gradient(self) -> Floats:
        """Return the gradient in the coefficients."""

    @abstractmethod
    def hessian_root(self) -> Floats:
        """Return a tall matrix whose products of columns are the Hessian."""

    @abstractmethod
    def by_design(self, coef: Floats) -> Floats:
        """Return the derivative in each entry of the design, at the current point `coef`."""

    @abstractmethod
    def conjugate(self) -> Conjugate:
        """Return the tangent, in a form that can be moved."""


class Expansion(ABC):
    """The loss beyond its quadratic term, in a form whose cost does not grow with the training rows."""

    @abstractmethod
    def cubic(self, moves: Floats) -> Floats:
        """Return the third derivative (rows, count, count, count) along moves (rows, count, size)."""

    @abstractmethod
    def series(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the terms of the excess loss d standard errors away, and the error of stopping there.

        With two outcomes the terms (rows, 3) are those in d³, d⁴ and d⁵. With more there are none, and the
        error is that of `cubic`. It is given as a share of the mass on no single class.
        """


@dataclass(frozen=True)
class Family(ABC):
    """The mathematics of one kind of model, for a given number of classes.

    The defaults describe a model whose classes have no order, and whose rows are their own queries.
    """

    n_classes: int
    name: str  # of the model: a label to show or to save, not to decide by
    link: Link  # between a logit and a probability, where there are two outcomes

    max_weight: ClassVar[float] = 1e10  # beyond it, rounding in the log-likelihood shows in the possibilities
    keeps_slopes: ClassVar[bool] = False  # whether an `Evaluation` needs slopes, and one more chunk of terms
    sorts_rows: ClassVar[bool] = False  # whether its kernels are quicker on rows sorted by class

    needs_class_order: ClassVar[bool] = False  # whether the order of the classes is part of the model
    shares_coefficients: ClassVar[bool] = False  # whether one set serves all classes, with no baseline class
    draws_by_one_number: ClassVar[bool] = False  # whether u is a uniform number, not a point of the simplex
    has_run_intervals: ClassVar[bool] = False  # whether "at most" or "at least" a class has an interval
    has_latent_belief: ClassVar[bool] = False  # whether the weights-of-evidence belief function exists
    has_precise_loss: ClassVar[bool] = False  # whether `precise_loss` is provided

    # What the model offers

    @property
    @abstractmethod
    def n_outcomes(self) -> int:
        """How many outcomes a query tells apart."""

    @property
    def n_queries(self) -> int:
        """How many queries each row has, and so how many intercepts an outcome has."""
        return 1

    @property
    def has_odds_ratios(self) -> bool:
        """Whether the exponential of a slope is an odds ratio."""
        return self.link == LOGIT

    @property
    def conic(self) -> bool:
        """Whether exponential cones can state the loss, so that there is an `expression`."""
        return self.link == LOGIT

    @classmethod
    def check_total_weight(cls, total: float) -> None:
        """Refuse weights too heavy for this family's kernels."""
        if total > cls.max_weight:
            raise LimitError(f"The weights sum to {total:g}, past this model's limit of {cls.max_weight:g}.")

    def layout_for(self, n_columns: int, blocks: int | None = None) -> Layout:
        """Return the layout for a design of so many columns. By default the first outcome has no block."""
        if blocks is None:
            blocks = self.n_outcomes - 1
        return Layout(self.n_outcomes, blocks, n_columns, n_gaps=self.n_queries - 1)

    # How users see the coefficients and the outcomes

    @property
    def scale_title(self) -> str:
        """The heading of a table of coefficients. A {} in it takes the baseline class."""
        return self.link.unit + " against the class {}"

    def intercept_names(self, classes: Sequence[Any]) -> list[str]:
        """Return the names of the `n_queries` coefficients that users see before the slopes."""
        return [INTERCEPT]

    def describe_coefficients(self, n_features: int) -> str:
        """Say in words which coefficients users see, in their order."""
        return f"an intercept and {n_features} slopes for each class after the first"

    def outcome_label(self, classes: Any, query: int, k: int) -> Any:
        """Return what users call outcome k at one of a row's queries."""
        return classes[k]

    def to_shown(self, size: int) -> Floats:
        """Return the map from `size` coefficients in the user's units to those that users see."""
        return np.eye(size)

    def shown_maps(self, to_user: Floats, from_user: Floats) -> tuple[Floats, Floats]:
        """Extend the `Layout` maps of these names so that they end and start at what users see."""
        return to_user, from_user

    def shown_functionals(self, functionals: Floats) -> Floats:
        """Return the functionals that users see, given those of the columns: the intercept's, then slopes."""
        return functionals

    # Queries and draws

    def queries(self, rows: Floats) -> Floats:
        """Return the queries (rows * queries, rank) of rows (rows, columns) that start with the constant."""
        return rows

    def gives_one_number(self, u: Any) -> bool:
        """Return whether the user's `u` holds one number for each draw, rather than points of the simplex."""
        is_pair_of_classes = self.n_classes == 2 and np.shape(u)[1:] == (2,)
        return self.draws_by_one_number and not is_pair_of_classes

    def posed(self, log_u: Floats) -> Floats:
        """Return ln u for the queries' problems, from points (rows, draws, outcomes) of the simplex."""
        return log_u

    def of_classes(self, possibility: Floats) -> Floats:
        """Return the classes' possibilities (rows, draws, K), from those of the outcomes at the queries."""
        return possibility

    # The loss

    @abstractmethod
    def own_rows(self) -> Any:
        """Return `Packed.own`: a NamedTuple whose class chooses the three routines of `model.kernels`."""

    @abstractmethod
    def start(self, objective: Objective) -> Floats:
        """Return the best coefficients without slopes."""

    @abstractmethod
    def leverage(self, objective: Objective, covariance: Floats, terms: Floats) -> tuple[Floats, Floats]:
        """Return a bound on the share of the information that rests on each term, and its own curvature."""

    @abstractmethod
    def margins(self, objective: Objective) -> Margins:
        """Return the margins by which separation is judged."""

    @abstractmethod
    def expression(self, objective: Objective, beta: Any, vanishing: Bools | None) -> Any:
        """Return the rows' log-likelihood at the cvxpy expression `beta`, less the vanishing terms."""

    def domain(self, objective: Objective, beta: Any, vanishing: Bools | None) -> list[Any]:
        """Return the cvxpy constraints that `expression` does not imply."""
        return []

    def wide_hessian(self, objective: Objective, coef: Floats, progress: Progress) -> Floats:
        """Return `Objective.hessian`, in the way that is best for hundreds of columns."""
        return Objective.hessian(objective, coef)

    def conjugate(self, objective: Objective, coef: Floats, evaluation: Evaluation) -> Conjugate:
        """Return the tangent at `coef`, where `evaluation` was made, in a form that can be moved."""
        return Tangent(objective, coef)

    def expansion(
        self, objective: Objective, coef: Floats, covariance: Floats, terms: Floats
    ) -> Expansion | None:
        """Return an expansion of the loss about a regular maximum, or None where it would save no time."""
        return None

    def precise_loss(self, design: Doubled, codes: Ints, weights: Floats) -> PreciseLoss:
        """Return the unpenalised loss of rows with hard labels, if the family `has_precise_loss`."""
        raise NotImplementedError(f"The {self.name} model has no loss in twice the precision.")

    def third_derivative(self, objective: Objective, terms: Floats, moves: Floats) -> Floats:
        """Return the loss's third derivative along moves (rows, count, size), summed over the training rows.

        `terms` are those of the point. Of the symmetric result (rows, count, count, count), only the entries
        whose first index is the greatest are filled. A family with more than two outcomes must provide it.
        """
        raise NotImplementedError(f"The {self.name} model has no third derivative.")

    def substituted(self, packed: Packed, order: Ints, classes: Floats, features: Floats) -> Packed:
        """Finish `Likelihood.substituted`, by changing what only the family understands."""
        return packed

    def anchor(self, objective: Objective, coef: Floats) -> tuple[Packed, float]:
        """Return rows whose loss keeps more digits near `coef`, and the constant that it leaves out."""
        return objective.packed, 0.0

    # The probabilities of one row

    @abstractmethod
    def leads(self, objective: Objective, rows: Floats, direction: Floats) -> Floats:
        """Return functionals (rows, count, size) whose limits along `direction` fix the probabilities."""

    @abstractmethod
    def probabilities(self, logits: Floats, limits: Floats | None = None) -> Floats:
        """Return (rows, K), from the logits at the rows' queries and the limits of their `leads`."""

    @abstractmethod
    def logits_of(self, probabilities: Floats) -> Floats:
        """Return the free logits (rows, K - 1) that give these probabilities."""

    def row_gradient(self, logits: Floats, counts: Floats) -> Floats:
        """Return the first part of `row_derivatives`."""
        return self.row_derivatives(logits, counts)[0]

    def extra_gain(self, fitted: Floats, logits: Floats, move: Floats, counts: Floats) -> float:
        """Return what the change in the rows' gradients that `move` makes at `fitted` costs more at `logits`.

        All three are free logits (rows, K - 1). The cost of a change c under a Hessian W is c'W⁻¹c / 2, and
        no curvature is taken to fall below `LEAST_FADED` of its fitted value.
        """
        _, before = self.row_derivatives(fitted, counts)
        _, after = self.row_derivatives(logits, counts)
        change = (before @ move[:, :, None])[:, :, 0]
        # A row has no curvature at a threshold that does not touch its class.
        floor = LEAST_FADED * np.einsum("iaa->ia", before) + np.finfo(float).tiny ** 0.5
        after += floor[:, :, None] * np.eye(move.shape[1])
        response = np.linalg.solve(after, change[:, :, None])[:, :, 0]
        return float(np.vdot(change, response - move)) / 2

    def probabilities_of(self, free: Floats) -> Floats:
        """Return the probabilities (rows, K) that these free logits give."""
        at_queries = free.reshape(-1, self.n_outcomes - 1)
        return self.probabilities(np.pad(at_queries, [(0, 0), (1, 0)]))

    @abstractmethod
    def log_odds(self, logits: Floats, k: Ints) -> tuple[Floats, Floats]:
        """Return ln(θ_k / (1 - θ_k)) and its gradient, for free logits (problems, K - 1) and each k."""

    @abstractmethod
    def rivals(self, k: int) -> Floats:
        """Return the changes (count, K - 1) of the free logits from which to look for the least θ_k."""

    def squeezed_out(self, logits: Floats, k: Ints, width: float) -> Bools:
        """Return whether each problem's free logits leave its middle class k less room than `width`."""
        return np.zeros(len(k), bool)

    @abstractmethod
    def row_derivatives(self, logits: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """Return the gradient and Hessian of each row's loss in its free logits, for counts (rows, K)."""

    @abstractmethod
    def moderated_log_probability(self, logits: Floats, covariance: Floats, k: Ints) -> Floats:
        """Return ln θ_k for each row, with its free logits shrunk by √(1 + their variance)."""
