"""What `evsolve predict` is asked besides the classes' beliefs: runs of classes, and intervals."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.messages import listing, position_of
from evsolve.belief import PredictiveBelief
from evsolve.belief.storage import check_full_frame
from evsolve.errors import InputError
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.cut import Cut


class Run(NamedTuple):
    side: str  # "at least" or "at most"
    position: int
    name: str

    @property
    def classes(self) -> slice:
        """The positions of the classes in the run."""
        return slice(self.position, None) if self.side == "at least" else slice(self.position + 1)


class Answered(NamedTuple):
    """Each is (rows, runs) or (rows, K), under the name that CSV and JSON give it."""

    runs: dict[str, Floats]
    classes: dict[str, Floats]


@dataclass(frozen=True)
class Queries:
    model: FittedModel
    runs: list[Run]
    cut: Cut | None  # of the intervals, if they are wanted

    @classmethod
    def of(
        cls,
        model: FittedModel,
        interval: bool,
        level: float | None,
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
        if interval:
            return cls(model, runs, Cut.of(level, possibility).given(model.evidence))
        if level is not None or possibility is not None:
            flag = "--possibility" if level is None else "--level"
            raise InputError(f"{flag} sets the level of the intervals; add --interval.")
        return cls(model, runs, None)

    def answer(self, features: pd.DataFrame, belief: PredictiveBelief) -> Answered:
        model, answered = self.model, Answered({}, {})
        if self.runs:
            ask = {"at least": belief.at_least, "at most": belief.at_most}
            found = np.array([ask[run.side](model.classes[run.position]) for run in self.runs])
            answered.runs.update(belief=found[:, 0].T, plausibility=found[:, 1].T)
        if self.cut is not None:
            answered.classes.update(model.intervals(features, self.cut)._asdict())
            if self.runs and model.fit.family.ordered:
                ends = {
                    side: model.intervals(features, self.cut, side)
                    for side in {run.side for run in self.runs}
                }
                found = np.array([[end[:, run.position] for end in ends[run.side]] for run in self.runs])
                answered.runs.update(lower=found[:, 0].T, upper=found[:, 1].T)
                estimates = [belief.plug_in[:, run.classes].sum(axis=1) for run in self.runs]
                answered.runs.update(plug_in=np.column_stack(estimates).clip(max=1.0))
        return answered
