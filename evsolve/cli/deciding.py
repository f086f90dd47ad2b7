"""The decision options of `evsolve predict`, checked before any row is computed."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_choice
from evsolve._util.messages import listing
from evsolve._util.wording import for_command_line
from evsolve.belief import RULES, Decisions, PredictiveBelief, SetDecisions
from evsolve.belief.decisions import checked_loss, checked_reject_cost
from evsolve.belief.labels import Labels
from evsolve.belief.storage import check_full_frame
from evsolve.errors import InputError
from evsolve.tables.columns import as_levels, as_numbers
from evsolve.tables.encoding import as_floats, level_codes
from evsolve.tables.numerals import NumberReader
from evsolve.tables.readers.sources import open_source

DOMINANCE = "interval-dominance"
# Each name of partial classification, with the rule by which it weighs the sets.
PARTIAL = {"partial": "pignistic"} | {f"partial-{rule}": rule for rule in RULES}
_DEFAULT_IMPRECISION = 0.8


@dataclass(frozen=True)
class Decider:
    """A decision rule with its settings."""

    rule: str
    reject_cost: float | None = None
    imprecision: float | None = None
    loss: Floats | None = None

    def __post_init__(self) -> None:
        checked_choice("rule", self.rule, (*RULES, DOMINANCE, *PARTIAL))
        if self.imprecision is not None and self.rule not in PARTIAL:
            raise InputError("--imprecision is for --rule partial.")
        if self.gives_sets and self.rejects:
            raise InputError(
                f"--rule {self.rule} keeps a set of classes and never rejects; drop --reject-cost."
            )
        checked_reject_cost(self.reject_cost)

    @property
    def gives_sets(self) -> bool:
        return self.rule not in RULES

    @property
    def rejects(self) -> bool:
        return self.reject_cost is not None

    @property
    def best_rule(self) -> str:
        """The rule that picks the one best class of a row."""
        if self.rule == DOMINANCE:
            return "pessimistic"  # the pessimist's class is never dominated
        return PARTIAL.get(self.rule, self.rule)

    def with_losses(self, path: Path | None, classes: Labels, encoding: str | None, on_runs: bool) -> Self:
        """Return a decider with the losses in the file at `path`, if there is one.

        `on_runs` says that the model gives mass only to runs of ordered classes. Otherwise the pessimistic
        and optimistic rules need the mass of every set, which limits the number of classes.
        """
        if path is None:
            return self
        loss = checked_loss(classes, _read_losses(path, classes, encoding))
        if self.best_rule in ("pessimistic", "optimistic") and not on_runs:
            check_full_frame(len(classes))
        return replace(self, loss=loss)

    def decide(self, belief: PredictiveBelief) -> tuple[Decisions, SetDecisions | None]:
        """Return the best class of each row, and its set of classes if the rule gives sets."""
        sets = None
        if self.rule == DOMINANCE:
            sets = belief.interval_dominance(self.loss)
        elif self.rule in PARTIAL:
            imprecision = _DEFAULT_IMPRECISION if self.imprecision is None else self.imprecision
            sets = belief.partial_classification(imprecision, self.best_rule, self.loss)
        return belief.decide(self.best_rule, self.reject_cost, self.loss), sets


def _read_losses(path: Path, classes: Labels, encoding: str | None) -> Floats:
    """Return the losses in a file. An error says what the file should look like, and then what is wrong."""
    labels = classes.tolist()
    try:
        return _loss_matrix(path, labels, encoding)
    except InputError as error:
        cause = for_command_line(error)
        raise InputError(
            f"--loss needs a first column of true classes, then a column for each of {listing(labels)}; "
            f"{cause[0].lower()}{cause[1:]}"
        ) from None


def _loss_matrix(path: Path, labels: list[Any], encoding: str | None) -> Floats:
    """Read the losses as a matrix of true class by chosen class, both in the order of `labels`.

    The header names the chosen classes and the one other column the true ones, each in any order.
    """
    names = [str(label) for label in labels]
    with open_source(path, names, encoding, None) as table:
        class_columns = [table.find(name) for name in names]
        block = table.whole()

    filled_columns = [at for at, column in enumerate(block.table.columns) if column.null_count < len(column)]
    other_columns = [at for at in filled_columns if at not in class_columns]
    if len(other_columns) != 1 or len(block.rows) != len(labels):
        raise InputError(f"It has {len(other_columns)} other column(s) and {len(block.rows)} row(s).")

    true_classes = as_levels(block.cells(other_columns[0], "true class"), labels)
    true_codes = level_codes(true_classes, labels)
    if sorted(true_codes) != list(range(len(labels))):
        raise InputError("Its column of true classes does not name each class once.")

    columns = [block.cells(at, name) for at, name in zip(class_columns, names, strict=True)]
    reader = NumberReader(None, table.point_is_usual)
    reader.settle(columns)
    numbers = [as_numbers(cells, reader) for cells in columns]
    losses = np.column_stack([as_floats(column) for column in numbers])
    return losses[true_codes.argsort()]
