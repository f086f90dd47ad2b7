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
from evsolve.belief.storage import ClassSummary, FocalSets, TableSource, check_full_frame, summarise
from evsolve.belief.subsets import members, subset_sums
from evsolve.belief.validation import checked_tables
from evsolve.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_REMARK_WIDTH = 100


class MassFunctions(Batch):
    """A batch of mass functions on the same classes, one for each row.

    A mass function shares a total of 1 among *sets* of classes. Mass on a set supports the claim that the
    true class lies in it, without saying which one it is. The *belief* of a set is the mass that supports it,
    and its *plausibility* is the mass that does not contradict it: a lower and an upper probability.

    Tables over all sets are in *binary order*: column i is the set that holds `classes[k]` if bit k of i is
    set. For classes a and b the columns are the empty set, {a}, {b} and {a, b}.

    A batch has a length, and its rows are selected by position as an array's are. An integer index gives a
    single mass function, whose results lack the row axis in the shapes stated below.

    Parameters
    ----------
    classes : sequence
        The distinct labels, which together are called the frame.
    mass : array-like of shape (n_rows, 2**n_classes) or (2**n_classes,)
        The masses in binary order. Each row sums to 1, with nothing on the empty set.
    stderr : array-like, optional
        The standard error of each mass, shaped like `mass`.
    belief_stderr : array-like, optional
        The standard error of each set's belief, shaped like `mass`. If only one table of errors is given,
        the other is bounded from it. With neither, the masses are exact.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The labels, in the order of every array.
    order : ndarray or None
        The same labels from lowest to highest, or None if they have no order.
    index : pandas.Index or None
        The labels of the rows, if they have any.

    Examples
    --------
    >>> from evsolve import MassFunctions
    >>> masses = MassFunctions(["ill", "well"], [0, 0.5, 0.25, 0.25])
    >>> float(masses.belief("ill")), float(masses.plausibility("ill"))
    (0.5, 0.75)
    >>> masses.pignistic().tolist()
    [0.625, 0.375]
    """

    def __init__(
        self,
        classes: Iterable[Any],
        mass: ArrayLike,
        stderr: ArrayLike | None = None,
        belief_stderr: ArrayLike | None = None,
    ) -> None:
        labels = as_labels(classes)
        values = finite_floats(mass, "mass")
        tables = checked_tables(len(labels), values, stderr, belief_stderr)
        summary, summary_stderr = summarise(tables)
        super().__init__(labels, summary, summary_stderr, tables, single=values.ndim == 1)

    @classmethod
    def from_summary(
        cls,
        classes: Labels,
        summary: ClassSummary,
        summary_stderr: ClassSummary,
        tables: TableSource,
        index: "pd.Index | None" = None,
    ) -> Self:
        """Assemble a batch from parts that are known to be right. Nothing is checked or copied.

        Parameters
        ----------
        classes : ndarray of shape (n_classes,)
            The labels.
        summary : ClassSummary
            The values of single classes.
        summary_stderr : ClassSummary
            Their standard errors.
        tables : MassTables, FocalSets, callable or None
            The masses of sets, a function that builds them for given rows, or None if they are not known.
        index : pandas.Index, optional
            The labels of the rows.

        Returns
        -------
        MassFunctions
            A batch that shares these arrays.
        """
        batch = object.__new__(cls)
        Batch.__init__(batch, classes, summary, summary_stderr, tables, index)
        return batch

    @classmethod
    def like(cls, other: "MassFunctions") -> Self:
        """Give existing mass functions the type on which this method is called.

        Parameters
        ----------
        other : MassFunctions
            The mass functions.

        Returns
        -------
        MassFunctions
            An instance of this class that shares the arrays of `other`.
        """
        batch = object.__new__(cls)
        vars(batch).update(vars(other))
        return batch

    @classmethod
    def on_sets(cls, classes: Labels, sets: Bools, masses: Floats) -> Self:
        """Build one exact mass function from a list of sets. Nothing is checked.

        Parameters
        ----------
        classes : ndarray of shape (n_classes,)
            The labels.
        sets : ndarray of bool, of shape (n_sets, n_classes)
            The classes in each set. The sets must be distinct, and none may be empty.
        masses : ndarray of shape (n_sets,)
            The mass of each set. They must sum to 1.

        Returns
        -------
        MassFunctions
            A single mass function, which needs no table of all sets.
        """
        focal = FocalSets(sets, masses[None], stderr=np.zeros(1))
        summary, summary_stderr = focal.summaries()
        return cls.from_summary(classes, summary, summary_stderr, focal)[0]

    @classmethod
    def concatenate(cls, batches: Iterable["MassFunctions"]) -> Any:
        """Join the rows of several batches, one batch after another.

        Parameters
        ----------
        batches : iterable of MassFunctions
            Batches on the same classes, which are matched by label.

        Returns
        -------
        MassFunctions
            All the rows, with the classes in the first batch's order. If every batch is a
            `PredictiveBelief`, so is the result.
        """
        listed = list(batches)
        if not listed or not all(isinstance(batch, MassFunctions) for batch in listed):
            raise InputError("Give one or more batches of mass functions to join.")
        parts = [batch.reordered(listed[0].classes) for batch in listed]

        # A subclass is kept only if every part has it, and it knows how to join what it adds.
        kind = type(parts[0])
        same_kind = all(type(part) is kind for part in parts)
        if not same_kind or kind._join is Batch._join:
            kind = MassFunctions
        joined = kind.like(parts[0])
        joined._join(parts)
        return joined

    @property
    def mass(self) -> Floats:
        """The mass of every set, in binary order: shape (n_rows, 2**n_classes)."""
        return self._shaped(self._dense().mass)

    @property
    def stderr(self) -> Floats:
        """The numerical standard error of each entry of `mass`. It is zero for exact masses."""
        return self._shaped(self._dense().stderr)

    @property
    def belief_stderr(self) -> Floats:
        """The numerical standard error of each entry of `belief_table()`."""
        return self._shaped(self._dense().belief_stderr)

    @property
    def plausibility_stderr(self) -> Floats:
        """The numerical standard error of each entry of `plausibility_table()`."""
        return self.belief_stderr[..., ::-1]

    @property
    def summary(self) -> ClassSummary:
        """Each class's `belief`, `plausibility` and `pignistic` probability, and each row's `ignorance`.

        Unlike the tables of all sets, these are available for any number of classes.
        """
        return ClassSummary(*map(self._shaped, self._summary))

    @property
    def summary_stderr(self) -> ClassSummary:
        """The numerical standard error of each value in `summary`."""
        return ClassSummary(*map(self._shaped, self._summary_stderr))

    @property
    def ignorance(self) -> Floats:
        """The mass on the set of all classes, which rules none out: shape (n_rows,)."""
        return self._shaped(self._summary.ignorance)

    @property
    def unassigned(self) -> Floats:
        """The total mass on sets of two or more classes: shape (n_rows,)."""
        return self._shaped(self._summary.unassigned)

    def belief(self, subset: Any = None) -> Floats:
        """Compute how far the evidence supports a set of classes: the total mass of its subsets.

        Parameters
        ----------
        subset : label or collection of labels, optional
            The set. By default each class is taken alone.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_classes) without `subset`
            The belief, a lower probability that the true class is in the set.
        """
        if subset is None:
            return self._shaped(self._summary.belief)
        return self._shaped(self._belief_in(flags_of(self.classes, subset)))

    def plausibility(self, subset: Any = None) -> Floats:
        """Compute how far the evidence allows a set of classes: the total mass of the sets that meet it.

        Parameters
        ----------
        subset : label or collection of labels, optional
            The set. By default each class is taken alone.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_classes) without `subset`
            The plausibility, an upper probability that the true class is in the set. It is one minus the
            belief of the other classes.
        """
        if subset is None:
            return self._shaped(self._summary.plausibility)
        held = flags_of(self.classes, subset)
        if held.sum() == 1:
            return self._shaped(self._summary.plausibility[:, held.argmax()])
        return self._shaped(1 - self._belief_in(~held))

    def between(self, lowest: Any, highest: Any) -> tuple[Floats, Floats]:
        """Bound the probability of a range of ordered classes.

        Parameters
        ----------
        lowest : label
            The first class of the range, in the order of the attribute `order`.
        highest : label
            The last class of the range, which is included.

        Returns
        -------
        belief : ndarray of shape (n_rows,)
            The lower probability of the range.
        plausibility : ndarray of shape (n_rows,)
            Its upper probability.
        """
        first, last = positions_of(self._rising, [lowest, highest])
        if first > last:
            raise InputError(f"{lowest!r} comes after {highest!r}; give the lower class first.")
        run = self._rising[first : last + 1]
        return self.belief(run), self.plausibility(run)

    def at_least(self, lowest: Any) -> tuple[Floats, Floats]:
        """Bound the probability of a given class or a higher one.

        Parameters
        ----------
        lowest : label
            The lowest class that counts. The classes must have an `order`.

        Returns
        -------
        belief : ndarray of shape (n_rows,)
            The lower probability of these classes.
        plausibility : ndarray of shape (n_rows,)
            Their upper probability.
        """
        return self.between(lowest, self._rising[-1])

    def at_most(self, highest: Any) -> tuple[Floats, Floats]:
        """Bound the probability of a given class or a lower one.

        Parameters
        ----------
        highest : label
            The highest class that counts. The classes must have an `order`.

        Returns
        -------
        belief : ndarray of shape (n_rows,)
            The lower probability of these classes.
        plausibility : ndarray of shape (n_rows,)
            Their upper probability.
        """
        return self.between(self._rising[0], highest)

    @property
    def _rising(self) -> Labels:
        """The classes from lowest to highest. It is an error to ask if they have no order."""
        if self.order is None:
            raise InputError(
                "The classes are text, which has no order; list them from lowest to highest with classes=."
            )
        return self.order

    def belief_table(self) -> Floats:
        """Compute the belief of every set of classes.

        Returns
        -------
        ndarray of shape (n_rows, 2**n_classes)
            The beliefs, in binary order.
        """
        return np.minimum(subset_sums(self.mass), 1.0)

    def plausibility_table(self) -> Floats:
        """Compute the plausibility of every set of classes.

        Returns
        -------
        ndarray of shape (n_rows, 2**n_classes)
            The plausibilities, in binary order.
        """
        belief = self.belief_table()
        of_complement = belief[..., ::-1]
        return belief[..., -1:] - of_complement

    def pignistic(self) -> Floats:
        """Turn the masses into probabilities by sharing each set's mass equally among its classes.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The pignistic probabilities. Each lies between its class's belief and plausibility.
        """
        return self._shaped(self._summary.pignistic)

    def normalized_plausibility(self) -> Floats:
        """Turn the masses into probabilities by rescaling the plausibilities of the classes.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The plausibility of each class, divided by the row's total.
        """
        return self._shaped(self._probabilities("plausibility"))

    def decide(
        self, rule: str, reject_cost: float | None = None, loss: ArrayLike | None = None
    ) -> decisions.Decisions:
        """Choose for each row the class of least expected loss, or decline to choose.

        Parameters
        ----------
        rule : {"pessimistic", "optimistic", "pignistic", "plausibility", "plug-in"}
            How the loss is averaged. "pessimistic" gives each set's mass to its worst case, which yields
            the upper expected loss, and "optimistic" to its best case, which yields the lower. The others
            use probabilities: `pignistic()`, `normalized_plausibility()` or a prediction's `plug_in`.
        reject_cost : float, optional
            The cost of making no decision. A row is rejected if its least expected loss is greater.
        loss : array-like of shape (n_classes, n_classes), optional
            `loss[i, j]` is the cost of choosing class j when the truth is class i, as in a confusion
            matrix. A DataFrame is matched by label. By default an error costs 1 and a right answer 0.

        Returns
        -------
        Decisions
            Each row's `best` class, its `expected_loss`, and whether the row is `rejected`.

        Examples
        --------
        >>> from evsolve import MassFunctions
        >>> masses = MassFunctions(["ill", "well"], [[0, 0.9, 0, 0.1], [0, 0.2, 0.3, 0.5]])
        >>> masses.decide("pessimistic", reject_cost=0.25).labels.tolist()
        ['ill', None]
        """
        checked_choice("rule", rule, decisions.RULES)
        cost = decisions.checked_reject_cost(reject_cost)
        matrix = decisions.checked_loss(self.classes, loss)
        expected_loss = self._shaped(self._expected_loss(rule, matrix))
        preference = self._shaped(self._preference())
        chosen = decisions.choose(self.classes, expected_loss, cost, preference)
        return replace(chosen, index=self.index)

    def interval_dominance(self, loss: ArrayLike | None = None) -> decisions.SetDecisions:
        """Keep for each row the classes that no other class clearly beats.

        Choosing a class has a lower and an upper expected loss. A class is dropped if its lower expected
        loss exceeds the upper one of another class.

        Parameters
        ----------
        loss : array-like of shape (n_classes, n_classes), optional
            `loss[i, j]` is the cost of choosing class j when the truth is class i. By default an error
            costs 1 and a right answer 0.

        Returns
        -------
        SetDecisions
            The classes `kept` for each row, and the bounds on their expected losses.

        Examples
        --------
        >>> from evsolve import MassFunctions
        >>> masses = MassFunctions(["ill", "well"], [[0, 0.9, 0, 0.1], [0, 0.2, 0.3, 0.5]])
        >>> masses.interval_dominance().labels
        [['ill'], ['ill', 'well']]
        """
        lower, upper = self._shaped_loss_bounds(decisions.checked_loss(self.classes, loss))
        kept = decisions.undominated(lower, upper)
        return decisions.SetDecisions(self.classes, kept, lower, upper, self.index)

    def partial_classification(
        self, imprecision: float = 0.8, rule: str = "pignistic", loss: ArrayLike | None = None
    ) -> decisions.SetDecisions:
        """Choose for each row the set of classes that best trades being right against being precise.

        Parameters
        ----------
        imprecision : float, default=0.8
            What a pair of classes that holds the truth is worth, if the true class alone is worth 1. At
            0.5 no set beats its best class; at 1 a larger set costs nothing.
        rule : {"pessimistic", "optimistic", "pignistic", "plausibility", "plug-in"}, default="pignistic"
            How the loss is averaged; see `decide`.
        loss : array-like of shape (n_classes, n_classes), optional
            `loss[i, j]` is the cost of choosing class j when the truth is class i. By default an error
            costs 1 and a right answer 0.

        Returns
        -------
        SetDecisions
            The classes `kept` for each row, and the bounds on their expected losses.
        """
        checked_choice("rule", rule, decisions.RULES)
        imprecision = checked_range("imprecision", imprecision, 0.5, 1)
        matrix = decisions.checked_loss(self.classes, loss)
        kept = self._best_sets(rule, imprecision, matrix)
        lower, upper = self._shaped_loss_bounds(matrix)
        return decisions.SetDecisions(self.classes, self._shaped(kept), lower, upper, self.index)

    def combine(self, other: "MassFunctions") -> "MassFunctions":
        """Pool the evidence of two independent sources by Dempster's rule, row by row.

        The product of two sets' masses goes to their intersection. What falls on the empty set is
        dropped, and the rest is rescaled to sum to 1.

        Parameters
        ----------
        other : MassFunctions
            Mass functions on the same classes, which are matched by label. They must have the same rows,
            unless either side is a single mass function, which then combines with every row.

        Returns
        -------
        MassFunctions
            The combined masses. Their standard errors are first-order upper bounds.
        """
        if not isinstance(other, MassFunctions):
            raise InputError(f"Only mass functions can be combined, not {type(other).__name__}.")
        combined = MassFunctions.from_summary(self.classes, *combine_batches(self, other))
        combined.order = self.order
        if combined.order is None:
            combined.order = other.order
        if self._single and other._single:
            return combined[0]
        return combined

    def to_array(self, classes: Iterable[Any] | None = None) -> Floats:
        """Copy the masses into an array.

        Parameters
        ----------
        classes : sequence, optional
            The labels in another order, so that bit k of a column's number stands for `classes[k]`.

        Returns
        -------
        ndarray of shape (n_rows, 2**n_classes)
            The masses, in binary order.
        """
        if classes is None:
            return self.mass.copy()
        return self.reordered(classes).mass.copy()

    def to_frame(self, by: str = "set") -> "pd.DataFrame":
        """Put the mass functions in a labelled table.

        Parameters
        ----------
        by : {"set", "class"}, default="set"
            "set" gives a column of masses for each set. "class" gives the belief, plausibility and
            pignistic probability of each class, and the ignorance.

        Returns
        -------
        pandas.DataFrame
            One row for each mass function.
        """
        checked_choice("by", by, ("set", "class"))
        shown = self._as_shown()
        if by == "class":
            return display.class_frame(shown.classes, shown._summary, self.index)
        sets, mass = shown.focal_sets()
        return display.set_frame(shown.classes, sets, mass, self.index)

    def __repr__(self) -> str:
        title, cells = self._described()
        return "\n".join([title, aligned(cells, left=0), *textwrap.wrap(self._remark(), _REMARK_WIDTH)])

    def _repr_html_(self) -> str:
        title, cells = self._described()
        return html_text(title) + html_table(cells, left=0) + html_text(self._remark())

    def _described(self) -> tuple[str, list[list[str]]]:
        """Return the title and the cells of the table that is printed."""
        shown = self._as_shown()
        return display.describe(type(self).__name__, shown.classes, shown._summary, self._single)

    def _remark(self) -> str:
        """Return what a subclass prints below the table."""
        return ""

    def _as_shown(self) -> Self:
        """Return the batch with its classes from lowest to highest, if they have an order."""
        if self.order is None:
            return self
        return self.reordered(self.order)

    @property
    def lists_sets(self) -> bool:
        """Whether the masses lie on a short list of sets, so that no query has a limit on the classes."""
        return isinstance(self._tables, FocalSets)

    def focal_sets(self) -> tuple[Bools, Floats]:
        """List the sets that can have mass, with their masses.

        Returns
        -------
        sets : ndarray of bool, of shape (n_sets, n_classes)
            The classes in each set. Unless `lists_sets` is true, every non-empty set is listed.
        mass : ndarray of shape (n_rows, n_sets)
            The mass of each set. The row axis is kept even for a single mass function.
        """
        if isinstance(self._tables, FocalSets):
            return self._tables.sets, self._tables.mass
        mass = self._dense().mass
        return members(len(self.classes))[1:], mass[:, 1:]

    def _belief_in(self, held: Bools) -> Floats:
        """Return each row's belief in the set that `held` flags, from the summary where that is enough."""
        size = held.sum()
        if size == 0:
            return np.zeros(len(self))
        if size == len(held):
            return np.ones(len(self))
        if size == 1:
            return self._summary.belief[:, held.argmax()]
        if size == len(held) - 1:
            return 1 - self._summary.plausibility[:, held.argmin()]

        def is_subset(sets: Bools) -> Bools:
            has_other_class = sets @ ~held
            return ~has_other_class

        return np.minimum(self._expectation(is_subset), 1.0)

    def _expectation(self, value_of_sets: Callable[[Bools], NDArray[Any]]) -> Floats:
        """Return each row's mean of a function of sets, weighted by their masses.

        `value_of_sets` is given the (n_sets, n_classes) flags of non-empty sets.
        """
        if isinstance(self._tables, FocalSets):
            values = value_of_sets(self._tables.sets).astype(float)
            return np.tensordot(self._tables.mass, values, 1)

        check_full_frame(len(self.classes))
        non_empty_sets = members(len(self.classes))[1:]
        values = np.asarray(value_of_sets(non_empty_sets), dtype=float)
        means = np.empty((len(self), *values.shape[1:]))
        for rows, tables in self._blocks():
            means[rows] = np.tensordot(tables.mass[:, 1:], values, 1)
        return means

    def _preference(self) -> Floats:
        """Return the (n_rows, n_classes) scores that settle a tie between classes: the highest wins."""
        return self._summary.pignistic

    def _probabilities(self, rule: str) -> Floats:
        """Return the (n_rows, n_classes) probabilities under which a decision rule averages the loss."""
        if rule == "pignistic":
            return self._summary.pignistic
        if rule == "plausibility":
            return self._summary.plausibility / self._summary.plausibility.sum(axis=1, keepdims=True)
        raise InputError("The plug-in rule needs a model's predictions; use the pignistic rule here.")

    def _loss_bounds(self, loss: Floats | None) -> Floats:
        """Return the lower and upper expected loss of choosing each class, as (n_rows, 2, n_classes)."""
        if loss is None:
            return 1 - np.stack([self._summary.plausibility, self._summary.belief], axis=1)
        return self._expectation(lambda sets: decisions.loss_range(sets, loss))

    def _shaped_loss_bounds(self, loss: Floats | None) -> tuple[Floats, Floats]:
        """Return the lower and the upper expected losses as the user sees them."""
        bounds = self._shaped(self._loss_bounds(loss))
        return bounds[..., decisions.LOWER, :], bounds[..., decisions.UPPER, :]

    def _expected_loss(self, rule: str, loss: Floats | None) -> Floats:
        """Return the (n_rows, n_classes) expected loss of choosing each class. None is the 0-1 loss."""
        if rule in decisions.BOUND_OF_RULE:
            return self._loss_bounds(loss)[:, decisions.BOUND_OF_RULE[rule]]
        probabilities = self._probabilities(rule)
        if loss is None:
            return 1 - probabilities
        return probabilities @ loss

    def _best_sets(self, rule: str, imprecision: float, loss: Floats | None) -> Bools:
        """Return the (n_rows, n_classes) flags of each row's set of least expected loss."""
        preference = self._preference()
        set_losses = None
        if loss is not None:
            set_losses = partial.extended_loss(loss, imprecision)

        if rule in decisions.BOUND_OF_RULE:
            bound = decisions.BOUND_OF_RULE[rule]
            kept = np.empty((len(self), len(self.classes)), bool)
            for rows, tables in self._blocks():
                expected_loss = partial.expected_loss_bound(tables.mass, bound, imprecision, set_losses)
                kept[rows] = partial.best_set(expected_loss, preference[rows])
            return kept

        probabilities = self._probabilities(rule)
        if set_losses is None:
            return partial.best_leading_set(probabilities, imprecision, preference)
        return partial.best_set(probabilities @ set_losses, preference)
