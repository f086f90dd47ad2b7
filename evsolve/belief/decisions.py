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
TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Decisions:
    """For each row, the best class (kept even where it is rejected) and its expected loss."""

    classes: Labels
    position: Ints
    expected_loss: Floats
    rejected: Bools
    index: Any = None

    @property
    def best(self) -> Labels:
        """The label of the best class, rejected or not."""
        return self.classes[self.position]

    @property
    def labels(self) -> Any:
        """The decisions as a masked array: a mask marks rejection, since any value could be a label."""
        chosen = np.ma.MaskedArray(self.classes[np.atleast_1d(self.position)], mask=self.rejected)
        return chosen if np.ndim(self.position) else chosen[0]

    def to_frame(self) -> "pd.DataFrame":
        """The columns best, decision (missing where rejected), expected_loss and rejected."""
        import pandas as pd

        best, rejected = np.atleast_1d(self.best), np.atleast_1d(self.rejected)
        decision = pd.Series(
            np.where(rejected, np.array(None), best.astype(object)), self.index, dtype=object
        )
        columns = {
            "best": best,
            "decision": decision,
            "expected_loss": self.expected_loss,
            "rejected": rejected,
        }
        return pd.DataFrame(columns, index=self.index)

    def _repr_html_(self) -> str:
        return frame_html(self.to_frame())


@dataclass(frozen=True, eq=False)
class SetDecisions:
    """For each row, the (rows, K) flags of the classes kept, and the bounds on their expected losses."""

    classes: Labels
    kept: Bools
    lower_loss: Floats
    upper_loss: Floats
    index: Any = None

    @property
    def labels(self) -> list[Any]:
        """For each row, the list of labels kept."""
        lists = [self.classes[flags].tolist() for flags in np.atleast_2d(self.kept)]
        return lists if self.kept.ndim == 2 else lists[0]

    def to_frame(self) -> "pd.DataFrame":
        """For each class, a column that says whether it is kept."""
        import pandas as pd

        return pd.DataFrame(np.atleast_2d(self.kept), self.index, self.classes.tolist())

    def _repr_html_(self) -> str:
        return frame_html(self.to_frame())


def checked_reject_cost(reject_cost: Any) -> float:
    return np.inf if reject_cost is None else checked_range("reject_cost", reject_cost, 0, np.inf)


def checked_loss(classes: Labels, loss: Any) -> Floats | None:
    """The (true, chosen) loss matrix in the order of the classes, or None for the 0-1 loss."""
    if loss is None:
        return None
    matrix, size = finite_floats(loss, "loss"), len(classes)
    if matrix.shape != (size, size):
        raise InputError(f"loss must be {size} by {size} (true class by chosen class), not {matrix.shape}.")
    if hasattr(loss, "columns"):
        true, chosen = (positions_of(classes, axis) for axis in (loss.index, loss.columns))
        if len(set(true)) < size or len(set(chosen)) < size:
            raise InputError("The rows and the columns of loss must each name every class once.")
        matrix = matrix[np.ix_(true.argsort(), chosen.argsort())]
    return None if np.array_equal(matrix, 1 - np.eye(size)) else matrix


def loss_range(sets: Bools, loss: Floats) -> Floats:
    """(sets, 2, K): the least and the greatest loss of each choice when the truth lies in each set."""
    losses, held = np.broadcast_to(loss, (len(sets), *loss.shape)), sets[:, :, None]
    least = losses.min(axis=1, where=held, initial=np.inf)
    return np.stack([least, losses.max(axis=1, where=held, initial=-np.inf)], axis=1)


def choose(classes: Labels, expected_loss: Floats, reject_cost: float, preference: Floats) -> Decisions:
    """The class preferred among those within `TIE` of the least loss. A tie with rejection is accepted."""
    least = expected_loss.min(axis=-1)
    preference = np.where(expected_loss <= least[..., None] + TIE, preference, -1.0)
    position = (preference >= preference.max(axis=-1, keepdims=True) - TIE).argmax(axis=-1)
    return Decisions(classes, position, least, least > reject_cost + TIE)


def undominated(lower: Floats, upper: Floats) -> Bools:
    kept = lower <= upper.min(axis=-1, keepdims=True) + TIE
    # Estimated bounds can cross by their standard error, and a class never dominates itself.
    np.put_along_axis(kept, upper.argmin(axis=-1, keepdims=True), True, axis=-1)
    return kept
