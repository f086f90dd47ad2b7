"""What `evsolve predict` is asked besides the classes' beliefs: runs of classes, and intervals."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.checks import checked_range
from evsolve._util.messages import listing, position_of
from evsolve.belief import PredictiveBelief
from evsolve.belief.storage import check_full_frame
from evsolve.errors import InputError
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.summary import LEVELS, POSSIBILITY_95


class Run(NamedTuple):
    side: str  # "at least" or "at most"
    position: int
    name: str


class Answered(NamedTuple):
    """Each is (rows, runs) or (rows, K), under the name that CSV and JSON give it."""

    runs: dict[str, Floats]
    classes: dict[str, Floats]


@dataclass(frozen=True)
class Queries:
    model: FittedModel
    runs: list[Run]
    possibility: float | None  # of the intervals, if they are wanted

    @classmethod
    def of(
        cls,
        model: FittedModel,
        interval: bool,
        possibility: float | None,
        at_least: list[str] | None,
        at_most: list[str] | None,
    ) -> Self:
        asked = [("at least", name) for name in at_least or ()] + [
            ("at most", name) for name in at_most or ()
        ]
        labels = model.classes.tolist()
        runs = [
            Run(side, position_of(name, labels, "class"), f"{side} {name}")
            for side, name in dict.fromkeys(asked)
        ]
        if runs and model.evidence.order is None:
            raise InputError(f"Text has no order of its own; list {listing(labels)} in order with --classes.")
        if runs and not model.predictor.on_runs:
            check_full_frame(len(labels))
        if possibility is not None and not interval:
            raise InputError("--possibility sets the level of the intervals; add --interval.")
        level = checked_range("possibility", POSSIBILITY_95 if possibility is None else possibility, *LEVELS)
        return cls(model, runs, level if interval else None)

    def answer(self, features: pd.DataFrame, belief: PredictiveBelief) -> Answered:
        model, answered = self.model, Answered({}, {})
        if self.runs:
            ask = {"at least": belief.at_least, "at most": belief.at_most}
            found = np.array([ask[run.side](model.classes[run.position]) for run in self.runs])
            answered.runs.update(belief=found[:, 0].T, plausibility=found[:, 1].T)
        if self.possibility is not None:
            answered.classes.update(model.intervals(features, self.possibility)._asdict())
            if self.runs and model.fit.family.ordered:
                ends = {
                    side: model.intervals(features, self.possibility, side)
                    for side in {run.side for run in self.runs}
                }
                found = np.array([[end[:, run.position] for end in ends[run.side]] for run in self.runs])
                answered.runs.update(lower=found[:, 0].T, upper=found[:, 1].T)
        return answered
