"""Predictions as CSV and JSON. Arrow turns whole columns into text that reads back exactly."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evsolve._util.arrays import Bools, Floats
from evsolve._util.table_writer import csv_text, joined_runs, lines, whole_text
from evsolve.belief import MAX_FULL_CLASSES, Decisions, PredictiveBelief, SetDecisions
from evsolve.belief.labels import Labels, set_name
from evsolve.belief.subsets import members
from evsolve.cli.queries import Answered, Run
from evsolve.errors import SolverError
from evsolve.tables.kinds import plain

if TYPE_CHECKING:
    from evsolve.cli.deciding import Decider
    from evsolve.inference.fitted_model import FittedModel
    from evsolve.inference.profiles.cut import Cut

MAX_CSV_MASS_CLASSES = 8  # 255 columns of masses


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows, predicted and decided."""

    rows: pd.Index
    ids: pd.Series | None
    belief: PredictiveBelief
    decisions: Decisions
    sets: SetDecisions | None
    runs: list[Run]
    answered: Answered

    @property
    def by_class(self) -> dict[str, Floats]:
        belief = self.belief
        return {
            "belief": belief.belief(),
            "plausibility": belief.plausibility(),
            "pignistic": belief.pignistic(),
            "plug_in": belief.plug_in,
        } | self.answered.classes

    @cached_property
    def largest_stderr(self) -> Floats:
        """(rows,) over each mass, and the belief and plausibility of each class."""
        errors = self.belief.summary_stderr
        every_set = len(self.belief.classes) <= MAX_FULL_CLASSES and not self.belief.lists_sets
        masses = [self.belief.stderr] if every_set else []
        return np.column_stack([errors.belief, errors.plausibility, errors.ignorance, *masses]).max(axis=1)


def texts(values: Any) -> pa.Array:
    """Numbers or booleans as JSON spells them; each row of a matrix is joined by commas."""
    array = np.asarray(values)
    if not np.isfinite(array).all():
        raise SolverError("A prediction is not a finite number.")
    cells = pa.array(array.ravel()).cast(pa.string())
    return cells if array.ndim == 1 else joined_runs(cells, array.shape[1], ",")


def set_texts(classes: Labels, kept: Bools, spell: Callable[[Labels], str]) -> pa.Array:
    """Each row's set of classes; a set is spelled once however many rows have it."""
    distinct, which = np.unique(kept, axis=0, return_inverse=True)
    return pa.array([spell(classes[held]) for held in distinct]).take(which.ravel())


def _json_labels(labels: Labels) -> str:
    return json.dumps([plain(label) for label in labels], allow_nan=False)


class JsonFormat:
    """One document, with one prediction on each line."""

    def __init__(self, model: "FittedModel", decider: "Decider", cut: "Cut | None") -> None:
        self._model, self._decider = model, decider
        self._cut = cut
        self._labels = pa.array([json.dumps(plain(label)) for label in model.classes])

    def text(self, chunk: Chunk, first: bool) -> str:
        belief, decisions = chunk.belief, chunk.decisions
        best = self._labels.take(decisions.position)
        fields = {"row": texts(chunk.rows)}
        if chunk.ids is not None:
            fields["id"] = pa.array(list(map(json.dumps, chunk.ids.tolist())))
        fields["best"] = best
        if chunk.sets is None:
            fields["decision"] = pc.if_else(decisions.rejected, "null", best)
        else:
            fields["decision"] = set_texts(belief.classes, chunk.sets.kept, _json_labels)
        fields["expected_loss"], fields["ignorance"] = texts(decisions.expected_loss), texts(belief.ignorance)
        fields["unassigned"] = texts(belief.unassigned)
        fields["plug_in_unique"] = texts(belief.plug_in_unique)
        for at, run in enumerate(chunk.runs):
            parts = [
                each
                for name, table in chunk.answered.runs.items()
                for each in (f',"{name}":', texts(table[:, at]))
            ]
            fields[json.dumps(run.name)[1:-1]] = lines(["{" + parts[0][1:], *parts[1:], "}"])
        errors = belief.summary_stderr
        lists = chunk.by_class | {"belief_stderr": errors.belief, "plausibility_stderr": errors.plausibility}
        if len(belief.classes) <= MAX_FULL_CLASSES:
            lists |= {"mass": belief.mass, "stderr": belief.stderr}

        pieces: list[Any] = []
        for name, column in fields.items():
            pieces += [f'{"," if pieces else "{"}"{name}":', column]
        for name, matrix in lists.items():
            pieces += [f',"{name}":[', texts(matrix), "]"]
        head = f'{{"classes":{_json_labels(self._model.classes)},"predictions":[\n'
        return (head if first else ",\n") + whole_text(lines([*pieces, "}"]), ",\n")

    def tail(self, solver_counts: Mapping[str, int], scores: Mapping[str, float]) -> str:
        model = self._model
        facts: dict[str, Any] = {
            "model": model.fit.family.name,
            "mode": model.mode,
            "solver": model.settings.solver,
            "solver_counts": {name: int(count) for name, count in solver_counts.items()},
            "rule": self._decider.rule,
            "separated": model.separation is not None,
            "max_log_likelihood": model.max_log_likelihood,
        }
        if self._cut is not None:
            facts.update(level=self._cut.level, possibility=self._cut.possibility)
        if scores:
            facts["scores"] = scores
        return "\n]," + json.dumps(facts, allow_nan=False, separators=(",", ":"))[1:] + "\n"


class CsvFormat:
    """One line for each row. The decision of a rejected row is empty."""

    def __init__(self, cut: "Cut | None") -> None:
        self._cut = cut

    def text(self, chunk: Chunk, first: bool) -> str:
        belief, decisions, classes = chunk.belief, chunk.decisions, chunk.belief.classes
        best = classes.astype(object)[decisions.position]
        decision = np.where(decisions.rejected, "", best)
        if chunk.sets is not None:
            decision = set_texts(classes, chunk.sets.kept, set_name).to_numpy(zero_copy_only=False)
        columns: list[tuple[str, Any]] = [("row", chunk.rows)]
        columns += [] if chunk.ids is None else [("id", chunk.ids.array)]
        columns += [("best", best), ("decision", decision), ("expected_loss", decisions.expected_loss)]
        columns.append(("ignorance", belief.ignorance))
        for quantity, table in chunk.by_class.items():
            columns += [(f"{quantity}_{label}", table[:, k]) for k, label in enumerate(classes)]
        columns.append(
            ("plug_in_unique", pd.Categorical.from_codes(1 * belief.plug_in_unique, ["false", "true"]))
        )
        columns.append(("max_stderr", chunk.largest_stderr))
        if len(classes) <= MAX_CSV_MASS_CLASSES:
            names = (f"mass_{set_name(classes[held])}" for held in members(len(classes))[1:])
            columns += zip(names, belief.mass.T[1:], strict=True)
        columns.append(("unassigned", belief.unassigned))
        for at, run in enumerate(chunk.runs):
            name = run.name.replace(" ", "_", 2)
            columns += [
                (f"{quantity}_{name}", table[:, at]) for quantity, table in chunk.answered.runs.items()
            ]
        if self._cut is not None:
            columns += [("level", self._cut.level), ("possibility", self._cut.possibility)]
        frame = pd.DataFrame(dict(enumerate(values for _, values in columns)))  # two sets may read alike
        return csv_text(frame.set_axis([name for name, _ in columns], axis=1), header=first)
