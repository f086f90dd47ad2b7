"""What `evsolve predict` is asked besides the classes' beliefs: runs of classes, and intervals."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve._util.messages import listing, position_of
from evsolve.belief import PredictiveBelief
from evsolve.belief.storage import check_full_frame
from evsolve.cli.dispersion import dispersion_of
from evsolve.errors import InputError
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.cut import Cut


class Run(NamedTuple):
    """One of the ordered classes, together with all those above it or all those below it."""

    side: str  # "at least" or "at most"
    position: int
    name: str

    @property
    def classes(self) -> slice:
        """The positions of the classes in the run."""
        if self.side == "at least":
            return slice(self.position, None)
        return slice(self.position + 1)


class Answers(NamedTuple):
    """The answers to the queries, each under the name that CSV and JSON give it."""

    runs: dict[str, Floats]  # each (rows, runs)
    classes: dict[str, Floats]  # each (rows, classes)


@dataclass(frozen=True)
class Queries:
    """The runs and the intervals that are wanted for every row."""

    model: FittedModel
    runs: list[Run]
    cut: Cut | None  # of the intervals, if they are wanted

    @classmethod
    def of(
        cls,
        model: FittedModel,
        asked: list[tuple[str, str]],
        interval: bool,
        level: float | None,
        possibility: float | None,
        dispersion: str | None,
    ) -> Self:
        """Check the options against the model. `asked` holds the side and the class of each run."""
        labels = model.classes.tolist()
        runs = []
        for side, name in dict.fromkeys(asked):
            runs.append(Run(side, position_of(name, labels, "class"), f"{side} {name}"))
        if runs and model.evidence.order is None:
            raise InputError(f"Text has no order of its own; list {listing(labels)} in order with --classes.")
        if runs and not model.predictor.on_runs:
            check_full_frame(len(labels))

        if interval:
            cut = Cut.of(level, possibility).given(model.evidence)
            return cls(model, runs, cut.dispersed(dispersion_of(dispersion), model.fit, model.evidence))
        for flag, value in ("--level", level), ("--possibility", possibility), ("--dispersion", dispersion):
            if value is not None:
                raise InputError(f"{flag} sets the width of the intervals; add --interval.")
        return cls(model, runs, None)

    def answer(self, features: pd.DataFrame, belief: PredictiveBelief) -> Answers:
        """Answer the queries for the rows `features`, whose prediction is `belief`."""
        answers = Answers({}, {})
        if self.runs:
            answers.runs.update(self._run_beliefs(belief))
        if self.cut is not None:
            answers.classes.update(self.model.intervals(features, self.cut)._asdict())
            if self.runs and self.model.fit.family.has_run_intervals:
                answers.runs.update(self._run_intervals(features, belief, self.cut))
        return answers

    def _run_beliefs(self, belief: PredictiveBelief) -> dict[str, Floats]:
        """Return the belief and the plausibility of each run."""
        ask = {"at least": belief.at_least, "at most": belief.at_most}
        beliefs = []
        plausibilities = []
        for run in self.runs:
            low, high = ask[run.side](self.model.classes[run.position])
            beliefs.append(low)
            plausibilities.append(high)
        return {"belief": np.column_stack(beliefs), "plausibility": np.column_stack(plausibilities)}

    def _run_intervals(self, features: pd.DataFrame, belief: PredictiveBelief, cut: Cut) -> dict[str, Floats]:
        """Return the probability of each run, and the ends of its likelihood interval."""
        sides = {run.side for run in self.runs}
        intervals = {side: self.model.intervals(features, cut, side) for side in sides}
        lower = [intervals[run.side].lower[:, run.position] for run in self.runs]
        upper = [intervals[run.side].upper[:, run.position] for run in self.runs]
        estimates = [belief.plug_in[:, run.classes].sum(axis=1) for run in self.runs]
        return {
            "lower": np.column_stack(lower),
            "upper": np.column_stack(upper),
            "plug_in": np.column_stack(estimates).clip(max=1.0),
        }
