"""Read the target of a training table: classes, a condition, or successes out of trials."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from evsolve._util.messages import name_first
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.tables.columns import as_categories, as_levels, integers_if_whole
from evsolve.tables.formulas.outcomes import computed_outcome
from evsolve.tables.formulas.parsing import Outcome
from evsolve.tables.formulas.syntax import Name, unparse
from evsolve.tables.labels import encode_labels
from evsolve.tables.readers.cells import Cells, tidy
from evsolve.tables.trials import outcome_counts


class Target(NamedTuple):
    """The checked target of the training rows."""

    values: pd.Series  # classes or, with trials, successes
    trials: pd.Series | None
    classes: list[Any]
    declared_classes: list[Any] | None  # for the estimator's `classes`


class TargetReader:
    """Reads the target as the settings of `load_dataset` describe it.

    `computed` is the left side of the formula, if that is more than the name of a column.
    """

    def __init__(self, settings: dict[str, Any], computed: Outcome | None) -> None:
        self.column: str = settings["target"]
        self._trials_column: str | None = settings.get("trials")
        self._computed = computed
        self.named_classes: list[Any] | None = None
        if "classes" in settings:
            self.named_classes = _typed_classes(settings["classes"])

    @property
    def holds_classes(self) -> bool:
        """Whether the target column holds the classes themselves."""
        return self._computed is None and self._trials_column is None

    def column_classes(self, cells: Cells) -> list[Any] | None:
        """Return the classes that the user or an ordered category declares for the target column."""
        if not self.holds_classes:
            return None
        if self.named_classes is None and cells.ordered:
            return _typed_classes(cells.levels or ())
        return self.named_classes

    def read(self, frame: pd.DataFrame, cells: Cells, units: dict[str, str]) -> Target:
        """Return the target of the rows in `frame`. `cells` is the target column as the source has it."""
        if self._computed is not None:
            values, trials = computed_outcome(self._computed, frame.infer_objects())
        else:
            values = frame[self.column].infer_objects()
            trials = None if self._trials_column is None else frame[self._trials_column]

        if trials is None:
            labels = integers_if_whole(values)
            declared = self._declared_classes(labels, cells)
            classes, _ = encode_labels(labels, declared)
            return Target(labels, None, classes.tolist(), declared)

        known_to_be_counts = self._computed is not None and self._computed.counts
        if not known_to_be_counts:
            if units.get(str(values.name)) == "%":
                values = _successes_from_percentages(values, trials)
            else:
                values = _successes_from_numbers(values, trials, from_text=cells.is_text)
        outcome_counts(values, trials)  # `fit` checks this too, but only here can a message name the line
        return Target(values, trials, self.named_classes or [0, 1], self.named_classes)

    def _declared_classes(self, labels: pd.Series, cells: Cells) -> list[Any] | None:
        """Return the classes that the estimator must be told, or None if it can sort the labels."""
        if self.named_classes is not None:
            if self._computed is None:
                return self.named_classes
            return as_levels(_cells_of(self.named_classes), [False, True]).tolist()
        ordered = self.column_classes(cells)
        if ordered is None:
            return None
        seen = set(labels.unique())  # as in `fit`, the categories give an order but add no class
        return [label for label in ordered if label in seen]


def _successes_from_percentages(fractions: pd.Series, trials: pd.Series) -> pd.Series:
    """Check percentages, already read as fractions, and return them as proportions or counts."""
    outside = ~fractions.between(0, 1).to_numpy()
    if outside.any():
        raise InputError(f"The {name_first(fractions * 100, outside)}, which is not from 0 to 100%.")
    if fractions.isin([0, 1]).all():  # without their sign, 0% and 100% could be taken for counts
        return integers_if_whole(fractions * trials).rename(fractions.name)
    return fractions


def _successes_from_numbers(successes: pd.Series, trials: pd.Series, from_text: bool) -> pd.Series:
    """Return counts as integers and proportions as floats, and refuse numbers that could be either."""
    k = unparse(Name(str(successes.name)))
    n = unparse(Name(str(trials.name)))
    how_to_choose = message(
        "leave out {}, and give {} the left side {} for counts, or {} for proportions",
        option("trials", ...),
        option("formula", ...),
        f"cbind({k}, {n} - {k})",
        f"cbind({k} * {n}, {n} - {k} * {n})",
    )
    checked = successes
    if from_text and successes.dtype.kind == "i":
        # Programs write the proportion 1.0 as 1, so in text the spelling does not mark a count.
        checked = successes.astype(float)
    outcome_counts(checked, trials, how_to_choose)
    return integers_if_whole(successes)


def _typed_classes(classes: Sequence[Any]) -> list[Any]:
    """Return the classes as a file's column would give them: "0" and "1" become integers."""
    if not all(isinstance(label, str) for label in classes):
        return list(classes)
    return as_categories(_cells_of(classes)).tolist()


def _cells_of(labels: Sequence[Any]) -> Cells:
    """Return labels as a column of text, so that they can be read as a file's cells are."""
    texts = [tidy(str(label)) for label in labels]
    return Cells("classes", pa.chunked_array([texts], pa.string()), pd.RangeIndex(len(texts)))
