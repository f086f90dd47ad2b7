"""Decisions from expected losses: one class with an option to reject, or a set of classes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve._util.checks import checked_range
from evsolve.belief.display import frame_html
from evsolve.belief.labels import Labels, finite_floats, positions_of
from evsolve.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

RULES = ("plug-in", "pessimistic", "optimistic", "pignistic", "plausibility")
TIE = 1e-9  # expected losses or probabilities that differ by less count as equal
_PREFERENCE = TIE / 100  # the weight of a preference that settles ties between probabilities

# The positions of the two bounds on an expected loss, and the rules that decide by one of them.
LOWER = 0
UPPER = 1
BOUND_OF_RULE = {"optimistic": LOWER, "pessimistic": UPPER}


@dataclass(frozen=True, eq=False)
class Decisions:
    """One class for each row, with the option to reject it: the result of `MassFunctions.decide`.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The labels.
    position : ndarray of shape (n_rows,)
        The position in `classes` of each row's best class, even if the row is rejected.
    expected_loss : ndarray of shape (n_rows,)
        The expected loss of choosing that class.
    rejected : ndarray of bool, of shape (n_rows,)
        Whether that loss exceeds the cost of making no decision.
    index : pandas.Index or None
        The labels of the rows, if they have any.
    """

    classes: Labels
    position: Ints
    expected_loss: Floats
    rejected: Bools
    index: Any = None

    @property
    def best(self) -> Labels:
        """The label of each row's best class, whether or not the row is rejected."""
        return self.classes[self.position]

    @property
    def labels(self) -> Any:
        """The decisions as a masked array: a mask marks rejection, since any value could be a label."""
        chosen = np.ma.MaskedArray(self.classes[np.atleast_1d(self.position)], mask=self.rejected)
        if np.ndim(self.position) == 0:
            return chosen[0]
        return chosen

    def to_frame(self) -> "pd.DataFrame":
        """Put the decisions in a table.

        Returns
        -------
        pandas.DataFrame
            The columns best, decision (missing where the row is rejected), expected_loss and rejected.
        """
        import pandas as pd

        best = np.atleast_1d(self.best)
        rejected = np.atleast_1d(self.rejected)
        decision = best.astype(object)
        decision[rejected] = None
        columns = {
            "best": best,
            "decision": pd.Series(decision, self.index, dtype=object),
            "expected_loss": self.expected_loss,
            "rejected": rejected,
        }
        return pd.DataFrame(columns, index=self.index)

    def _repr_html_(self) -> str:
        return frame_html(self.to_frame())


@dataclass(frozen=True, eq=False)
class SetDecisions:
    """A set of classes for each row: the result of `interval_dominance` and `partial_classification`.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The labels.
    kept : ndarray of bool, of shape (n_rows, n_classes)
        Whether each class is in the row's set.
    lower_loss : ndarray of shape (n_rows, n_classes)
        The lower expected loss of choosing each class alone.
    upper_loss : ndarray of shape (n_rows, n_classes)
        The upper expected loss of choosing each class alone.
    index : pandas.Index or None
        The labels of the rows, if they have any.
    """

    classes: Labels
    kept: Bools
    lower_loss: Floats
    upper_loss: Floats
    index: Any = None

    @property
    def labels(self) -> list[Any]:
        """For each row, the list of the labels in its set."""
        if self.kept.ndim == 1:
            return self.classes[self.kept].tolist()
        return [self.classes[flags].tolist() for flags in self.kept]

    def to_frame(self) -> "pd.DataFrame":
        """Put the sets in a table.

        Returns
        -------
        pandas.DataFrame
            For each class, a column that says whether it is in the row's set.
        """
        import pandas as pd

        return pd.DataFrame(np.atleast_2d(self.kept), self.index, self.classes.tolist())

    def _repr_html_(self) -> str:
        return frame_html(self.to_frame())


def checked_reject_cost(reject_cost: Any) -> float:
    """Return the user's cost of rejecting a row. Without one it is infinite, so that no row is rejected."""
    if reject_cost is None:
        return np.inf
    return checked_range("reject_cost", reject_cost, 0, np.inf)


def checked_loss(classes: Labels, loss: Any) -> Floats | None:
    """Return the (true, chosen) loss matrix in the order of the classes, or None for the 0-1 loss."""
    if loss is None:
        return None
    matrix = finite_floats(loss, "loss")
    size = len(classes)
    if matrix.shape != (size, size):
        raise InputError(f"loss must be {size} by {size} (true class by chosen class), not {matrix.shape}.")
    if hasattr(loss, "columns"):
        true = positions_of(classes, loss.index)
        chosen = positions_of(classes, loss.columns)
        if len(set(true)) < size or len(set(chosen)) < size:
            raise InputError("The rows and the columns of loss must each name every class once.")
        matrix = matrix[np.ix_(true.argsort(), chosen.argsort())]
    if np.array_equal(matrix, 1 - np.eye(size)):
        return None
    return matrix


def loss_range(sets: Bools, loss: Floats) -> Floats:
    """Return the least and greatest loss of each choice if the truth is in each set: (sets, 2, choices)."""
    losses = np.broadcast_to(loss, (len(sets), *loss.shape))
    in_set = sets[:, :, None]
    least = losses.min(axis=1, where=in_set, initial=np.inf)
    greatest = losses.max(axis=1, where=in_set, initial=-np.inf)
    return np.stack([least, greatest], axis=1)


def choose(classes: Labels, expected_loss: Floats, reject_cost: float, preference: Floats) -> Decisions:
    """Choose the class of least expected loss for each row.

    A tie goes to the greater preference, then to the first class. A row that ties with rejection is accepted.
    """
    least_loss = expected_loss.min(axis=-1)
    tied = expected_loss <= least_loss[..., None] + TIE
    preference = np.where(tied, preference, -1.0)
    preferred = preference >= preference.max(axis=-1, keepdims=True) - TIE
    rejected = least_loss > reject_cost + TIE
    return Decisions(classes, preferred.argmax(axis=-1), least_loss, rejected)


def undominated(lower: Floats, upper: Floats) -> Bools:
    """Flag the classes whose lower expected loss is not above any other class's upper one."""
    kept = lower <= upper.min(axis=-1, keepdims=True) + TIE
    # Estimated bounds can cross by their standard error, and a class never dominates itself.
    np.put_along_axis(kept, upper.argmin(axis=-1, keepdims=True), True, axis=-1)
    return kept


def best_likeliest_set(probabilities: Floats, worth: Floats, preference: Floats) -> Bools:
    """Flag each row's set of greatest expected worth, if a right set of s classes is worth `worth[s - 1]`.

    The best set of each size holds the likeliest classes, so only the size has to be chosen. A tie goes to
    the smaller set, then to the greater preference.
    """
    likeliest_first = np.argsort(-(probabilities + _PREFERENCE * preference), axis=1, kind="stable")
    chance_of_truth = np.take_along_axis(probabilities, likeliest_first, axis=1).cumsum(axis=1)
    expected_worth = chance_of_truth * worth

    is_best = expected_worth >= expected_worth.max(axis=1, keepdims=True) - TIE
    smallest_best_size = is_best.argmax(axis=1) + 1
    rank = likeliest_first.argsort(axis=1)
    return rank < smallest_best_size[:, None]
