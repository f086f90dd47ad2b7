"""The decision options of `evsolve predict`, checked before any row is computed."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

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
PARTIAL = {"partial": "pignistic"} | {f"partial-{rule}": rule for rule in RULES}


@dataclass(frozen=True)
class Decider:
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
        """Beside interval dominance, the best class is the pessimist's, which is never dominated."""
        return "pessimistic" if self.rule == DOMINANCE else PARTIAL.get(self.rule, self.rule)

    def with_losses(self, path: Path | None, classes: Labels, encoding: str | None, on_runs: bool) -> Self:
        loss = None if path is None else checked_loss(classes, _read_losses(path, classes, encoding))
        if loss is not None and self.best_rule in ("pessimistic", "optimistic") and not on_runs:
            check_full_frame(len(classes))
        return replace(self, loss=loss)

    def decide(self, belief: PredictiveBelief) -> tuple[Decisions, SetDecisions | None]:
        sets = belief.interval_dominance(self.loss) if self.rule == DOMINANCE else None
        if self.rule in PARTIAL:
            imprecision = 0.8 if self.imprecision is None else self.imprecision
            sets = belief.partial_classification(imprecision, self.best_rule, self.loss)
        return belief.decide(self.best_rule, self.reject_cost, self.loss), sets


def _read_losses(path: Path, classes: Labels, encoding: str | None) -> Floats:
    """The header names the chosen classes and the one other column the true ones, each in any order."""
    labels = classes.tolist()
    names = [str(label) for label in labels]
    try:
        with open_source(path, names, encoding, None) as table:
            chosen, block = [table.find(name) for name in names], table.whole()
        filled = [at for at, column in enumerate(block.table.columns) if column.null_count < len(column)]
        others = [at for at in filled if at not in chosen]
        if len(others) != 1 or len(block.rows) != len(labels):
            raise InputError(f"It has {len(others)} other column(s) and {len(block.rows)} row(s).")
        true = level_codes(as_levels(block.cells(others[0], "true class"), labels), labels)
        if sorted(true) != list(range(len(labels))):
            raise InputError("Its column of true classes does not name each class once.")
        numbers = NumberReader(None, table.point_is_usual)
        columns = [block.cells(at, name) for at, name in zip(chosen, names, strict=True)]
        numbers.settle(columns)
        losses = pd.concat([as_numbers(cells, numbers) for cells in columns], axis=1)
        return np.column_stack([as_floats(column) for _, column in losses.items()])[true.argsort()]
    except InputError as error:
        cause = for_command_line(error)
        raise InputError(
            f"--loss needs a first column of true classes, then a column for each of {listing(labels)}; "
            f"{cause[0].lower()}{cause[1:]}"
        ) from None
