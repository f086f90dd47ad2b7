"""A batch of mass functions on one frame of classes."""

import textwrap
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evsolve._util.arrays import Bools, Floats
from evsolve._util.checks import checked_choice, checked_range
from evsolve._util.table_writer import aligned, html_table, html_text
from evsolve.belief import decisions, display, partial
from evsolve.belief.batch import Batch
from evsolve.belief.dempster import combine_batches
from evsolve.belief.labels import Labels, as_labels, finite_floats, flags_of, positions_of
from evsolve.belief.storage import (
    ClassSummary,
    FocalSets,
    TableSource,
    check_full_frame,
    checked_tables,
    summarise,
)
from evsolve.belief.subsets import members, subset_sums
from evsolve.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class MassFunctions(Batch):
    """Mass functions over the sets of `classes`, one for each row.

    Parameters
    ----------
    classes : K distinct labels.
    mass : (rows, 2**K), or (2**K,) for one mass function, whose results then have no row axis.
        Column i is the set that holds `classes[k]` where bit k of i is set.
    stderr, belief_stderr : standard errors of each mass and each belief, shaped like `mass`.
        Without both the masses are exact; one that is left out is bounded from the other.
    """

    def __init__(
        self,
        classes: Iterable[Any],
        mass: ArrayLike,
        stderr: ArrayLike | None = None,
        belief_stderr: ArrayLike | None = None,
    ) -> None:
        labels, values = as_labels(classes), finite_floats(mass, "mass")
        tables = checked_tables(len(labels), values, stderr, belief_stderr)
        super().__init__(labels, *summarise(tables), tables, single=values.ndim == 1)

    @classmethod
    def from_summary(
        cls,
        classes: Labels,
        summary: ClassSummary,
        summary_stderr: ClassSummary,
        tables: TableSource,
        index: "pd.Index | None" = None,
    ) -> Self:
        """A batch from parts that are already right: nothing is checked or copied."""
        batch = object.__new__(cls)
        Batch.__init__(batch, classes, summary, summary_stderr, tables, index)
        return batch

    @classmethod
    def like(cls, other: "MassFunctions") -> Self:
        """The same mass functions as an instance of this class."""
        batch = object.__new__(cls)
        vars(batch).update(vars(other))
        return batch

    @classmethod
    def on_sets(cls, classes: Labels, sets: Bools, masses: Floats) -> Self:
        """One exact mass function on the distinct non-empty sets that `sets` (sets, K) flags; not checked."""
        focal = FocalSets(sets, masses[None], np.zeros(1))
        return cls.from_summary(classes, *focal.summaries(), focal)[0]

    @classmethod
    def concatenate(cls, batches: Iterable["MassFunctions"]) -> Any:
        """The rows of several batches in turn, on the first one's frame. Predictions stay predictions."""
        listed = list(batches)
        if not listed or not all(isinstance(batch, MassFunctions) for batch in listed):
            raise InputError("Give one or more batches of mass functions to join.")
        parts = [batch.reordered(listed[0].classes) for batch in listed]
        alike = len({type(part) for part in parts}) == 1 and type(parts[0])._join is not Batch._join
        joined = (type(parts[0]) if alike else MassFunctions).like(parts[0])
        joined._join(parts)
        return joined

    @property
    def mass(self) -> Floats:
        """(rows, 2**K) masses, in binary order."""
        return self._shaped(self._dense().mass)

    @property
    def stderr(self) -> Floats:
        """The standard error of `mass`."""
        return self._shaped(self._dense().stderr)

    @property
    def belief_stderr(self) -> Floats:
        """The standard error of `belief_table()`."""
        return self._shaped(self._dense().belief_stderr)

    @property
    def plausibility_stderr(self) -> Floats:
        """The standard error of `plausibility_table()`."""
        return self.belief_stderr[..., ::-1]

    @property
    def summary(self) -> ClassSummary:
        """What is known of single classes, at any number of classes."""
        return ClassSummary(*map(self._shaped, self._summary))

    @property
    def summary_stderr(self) -> ClassSummary:
        """The standard errors of `summary`."""
        return ClassSummary(*map(self._shaped, self._summary_stderr))

    @property
    def ignorance(self) -> Floats:
        """(rows,) mass on the whole frame."""
        return self._shaped(self._summary.ignorance)

    @property
    def unassigned(self) -> Floats:
        """(rows,) mass on no single class: on all the sets of two or more."""
        return self._shaped(self._summary.unassigned)

    def belief(self, subset: Any = None) -> Floats:
        """Bel(A) = Σ_{B ⊆ A} m(B): (rows,) for a collection of labels, (rows, K) for each class without."""
        if subset is None:
            return self._shaped(self._summary.belief)
        return self._shaped(self._belief_in(flags_of(self.classes, subset)))

    def plausibility(self, subset: Any = None) -> Floats:
        """Pl(A) = 1 - Bel(not A): (rows,) for a collection of labels, (rows, K) for each class without."""
        if subset is None:
            return self._shaped(self._summary.plausibility)
        held = flags_of(self.classes, subset)
        if held.sum() == 1:
            return self._shaped(self._summary.plausibility[:, held.argmax()])
        return self._shaped(1 - self._belief_in(~held))

    def between(self, lowest: Any, highest: Any) -> tuple[Floats, Floats]:
        """(belief, plausibility) of the run of `order` from `lowest` to `highest`, both included."""
        first, last = positions_of(self._rising, [lowest, highest])
        if first > last:
            raise InputError(f"{lowest!r} comes after {highest!r}; give the lower class first.")
        run = self._rising[first : last + 1]
        return self.belief(run), self.plausibility(run)

    def at_least(self, lowest: Any) -> tuple[Floats, Floats]:
        """(belief, plausibility) of this class or a higher one."""
        return self.between(lowest, self._rising[-1])

    def at_most(self, highest: Any) -> tuple[Floats, Floats]:
        """(belief, plausibility) of this class or a lower one."""
        return self.between(self._rising[0], highest)

    @property
    def _rising(self) -> Labels:
        if self.order is None:
            raise InputError(
                "The classes are text, which has no order; list them from lowest to highest with classes=."
            )
        return self.order

    def belief_table(self) -> Floats:
        """(rows, 2**K) beliefs of all sets, in binary order."""
        return np.minimum(subset_sums(self.mass), 1.0)

    def plausibility_table(self) -> Floats:
        """(rows, 2**K) plausibilities of all sets, in binary order."""
        belief = self.belief_table()
        return belief[..., -1:] - belief[..., ::-1]

    def pignistic(self) -> Floats:
        """(rows, K) probabilities that share each mass equally among its classes."""
        return self._shaped(self._summary.pignistic)

    def normalized_plausibility(self) -> Floats:
        """(rows, K) plausibilities of the classes, scaled to sum to 1."""
        return self._shaped(self._probabilities("plausibility"))

    def decide(
        self, rule: str, reject_cost: float | None = None, loss: ArrayLike | None = None
    ) -> decisions.Decisions:
        """Choose for each row the class of least expected loss.

        Parameters
        ----------
        rule : "pessimistic" (upper expected loss), "optimistic" (lower), or the expected loss under the
            "pignistic", normalised "plausibility" or, for a model's predictions, "plug-in" probabilities.
        reject_cost : a row is rejected where its least expected loss is greater than this.
        loss : (K, K), `loss[i, j]` being the cost of choosing class j when the truth is class i, as in a
            confusion matrix; a DataFrame is matched by label. By default 0 if right and 1 if wrong.
        """
        checked_choice("rule", rule, decisions.RULES)
        cost = decisions.checked_reject_cost(reject_cost)
        expected = self._expected_loss(rule, decisions.checked_loss(self.classes, loss))
        chosen = decisions.choose(
            self.classes, self._shaped(expected), cost, self._shaped(self._preference())
        )
        return replace(chosen, index=self.index)

    def interval_dominance(self, loss: ArrayLike | None = None) -> decisions.SetDecisions:
        """Keep each class unless another's upper expected loss is below its lower expected loss."""
        matrix = decisions.checked_loss(self.classes, loss)
        bounds = self._shaped(self._loss_bounds(matrix))
        kept = decisions.undominated(bounds[..., 0, :], bounds[..., 1, :])
        return decisions.SetDecisions(self.classes, kept, bounds[..., 0, :], bounds[..., 1, :], self.index)

    def partial_classification(
        self, imprecision: float = 0.8, rule: str = "pignistic", loss: ArrayLike | None = None
    ) -> decisions.SetDecisions:
        """Choose for each row the set of classes with the best expected utility.

        Parameters
        ----------
        imprecision : from 0.5, where no set beats its best class, to 1. It is the utility of a right pair.
        rule, loss : as for `decide`.
        """
        checked_choice("rule", rule, decisions.RULES)
        imprecision, n_classes = checked_range("imprecision", imprecision, 0.5, 1), len(self.classes)
        matrix, preference = decisions.checked_loss(self.classes, loss), self._preference()
        losses = None if matrix is None else partial.extended_loss(matrix, imprecision)
        if rule not in ("pessimistic", "optimistic"):
            probabilities = self._probabilities(rule)
            if losses is None:
                kept = partial.best_leading_set(probabilities, imprecision, preference)
            else:
                kept = partial.best_set(probabilities @ losses, preference)
        else:
            kept = np.empty((len(self), n_classes), bool)
            for rows, tables in self._blocks():
                sets, worst = members(n_classes)[1:], rule == "pessimistic"
                if losses is None:
                    belief = subset_sums(tables.mass)
                    right = belief[:, 1:] if worst else 1 - belief[:, -2::-1]
                    expected = 1 - right * partial.set_weights(n_classes, imprecision)[sets.sum(axis=1), 0]
                else:
                    expected = tables.mass[:, 1:] @ decisions.loss_range(sets, losses)[:, int(worst)]
                kept[rows] = partial.best_set(expected, preference[rows])
        bounds = self._shaped(self._loss_bounds(matrix))
        return decisions.SetDecisions(
            self.classes, self._shaped(kept), bounds[..., 0, :], bounds[..., 1, :], self.index
        )

    def combine(self, other: "MassFunctions") -> "MassFunctions":
        """Dempster's rule, row by row, for independent sources. One mass function combines with every row.

        The frames are matched by label. Standard errors are first-order upper bounds.
        """
        if not isinstance(other, MassFunctions):
            raise InputError(f"Only mass functions can be combined, not {type(other).__name__}.")
        combined = MassFunctions.from_summary(self.classes, *combine_batches(self, other))
        combined.order = other.order if self.order is None else self.order
        return combined[0] if self._single and other._single else combined

    def to_array(self, classes: Iterable[Any] | None = None) -> Floats:
        """A copy of the masses in binary order, with bit k standing for `classes[k]` (by default ours)."""
        return (self if classes is None else self.reordered(classes)).mass.copy()

    def to_frame(self, by: str = "set") -> "pd.DataFrame":
        """One row for each mass function: `by="set"` gives the masses, `by="class"` the summary."""
        shown = self._as_shown()
        if checked_choice("by", by, ("set", "class")) == "set":
            return display.set_frame(shown.classes, *shown.focal_sets(), self.index)
        return display.class_frame(shown.classes, shown._summary, self.index)

    def __repr__(self) -> str:
        title, cells = self._described()
        return "\n".join([title, aligned(cells, left=0), *textwrap.wrap(self._remark(), 100)])

    def _repr_html_(self) -> str:
        title, cells = self._described()
        return html_text(title) + html_table(cells, left=0) + html_text(self._remark())

    def _described(self) -> tuple[str, list[list[str]]]:
        shown = self._as_shown()
        return display.describe(type(self).__name__, shown.classes, shown._summary, self._single)

    def _remark(self) -> str:
        return ""

    def _as_shown(self) -> Self:
        return self if self.order is None else self.reordered(self.order)

    @property
    def lists_sets(self) -> bool:
        """Whether the masses lie on a short list of sets, so that no query has a limit on the classes."""
        return isinstance(self._tables, FocalSets)

    def focal_sets(self) -> tuple[Bools, Floats]:
        """(sets, K) flags and (rows, sets) masses of the sets that can have mass."""
        if isinstance(self._tables, FocalSets):
            return self._tables.sets, self._tables.mass
        mass = self._dense().mass
        return members(len(self.classes))[1:], mass[:, 1:]

    def _belief_in(self, held: Bools) -> Floats:
        size = held.sum()
        if size in (0, len(held)):
            return np.full(len(self), float(size > 0))
        if size == 1:
            return self._summary.belief[:, held.argmax()]
        if size == len(held) - 1:
            return 1 - self._summary.plausibility[:, held.argmin()]
        return np.minimum(self._expectation(lambda sets: sets @ ~held == 0), 1.0)

    def _expectation(self, value_of_sets: Callable[[Bools], NDArray[Any]]) -> Floats:
        """Σ_A m(A) f(A) for each row, f being given the (sets, K) flags of non-empty sets."""
        if isinstance(self._tables, FocalSets):
            return np.tensordot(self._tables.mass, value_of_sets(self._tables.sets).astype(float), 1)
        check_full_frame(len(self.classes))
        values = np.asarray(value_of_sets(members(len(self.classes))[1:]), dtype=float)
        return self._by_block(lambda mass: np.tensordot(mass[:, 1:], values, 1), *values.shape[1:])

    def _preference(self) -> Floats:
        """What settles a tie between classes."""
        return self._summary.pignistic

    def _probabilities(self, rule: str) -> Floats:
        if rule == "pignistic":
            return self._summary.pignistic
        if rule == "plausibility":
            return self._summary.plausibility / self._summary.plausibility.sum(axis=1, keepdims=True)
        raise InputError("The plug-in rule needs a model's predictions; use the pignistic rule here.")

    def _loss_bounds(self, loss: Floats | None) -> Floats:
        """(rows, 2, K): the lower and the upper expected loss of choosing each class."""
        if loss is None:
            return 1 - np.stack([self._summary.plausibility, self._summary.belief], axis=1)
        return self._expectation(lambda sets: decisions.loss_range(sets, loss))

    def _expected_loss(self, rule: str, loss: Floats | None) -> Floats:
        if rule in ("optimistic", "pessimistic"):
            return self._loss_bounds(loss)[:, int(rule == "pessimistic")]
        probabilities = self._probabilities(rule)
        return 1 - probabilities if loss is None else probabilities @ loss
