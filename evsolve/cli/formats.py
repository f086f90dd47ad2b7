"""Predictions as CSV and JSON. Arrow turns whole columns into text that reads back exactly."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evsolve.arrays import Bools, Floats
from evsolve.belief import MAX_FULL_CLASSES, Decisions, PredictiveBelief, SetDecisions
from evsolve.belief.labels import Labels, set_name
from evsolve.belief.subsets import members
from evsolve.errors import SolverError
from evsolve.tables.kinds import plain
from evsolve.text import csv_cell

if TYPE_CHECKING:
    from evsolve.cli.deciding import Decider
    from evsolve.inference.fitted_model import FittedModel

MAX_CSV_MASS_CLASSES = 8  # 255 columns of masses


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows, predicted and decided."""

    rows: pd.Index
    ids: pd.Series | None
    belief: PredictiveBelief
    decisions: Decisions
    sets: SetDecisions | None

    @property
    def by_class(self) -> dict[str, Floats]:
        belief = self.belief
        return {
            "belief": belief.belief(),
            "plausibility": belief.plausibility(),
            "pignistic": belief.pignistic(),
            "plug_in": belief.plug_in,
        }

    @cached_property
    def largest_stderr(self) -> Floats:
        """(rows,) over each mass, and the belief and plausibility of each class."""
        errors = self.belief.summary_stderr
        masses = [self.belief.stderr] if len(self.belief.classes) <= MAX_FULL_CLASSES else []
        return np.column_stack([errors.belief, errors.plausibility, errors.ignorance, *masses]).max(axis=1)


def texts(values: Any) -> pa.Array:
    """Numbers or booleans as JSON spells them; each row of a matrix is joined by commas."""
    array = np.asarray(values)
    if not np.isfinite(array).all():
        raise SolverError("A prediction is not a finite number.")
    cells = pa.array(array.ravel()).cast(pa.string())
    return cells if array.ndim == 1 else _joined_runs(cells, array.shape[1], ",")


def _joined_runs(cells: pa.Array, length: int, separator: str) -> pa.Array:
    offsets = pa.array(np.arange(0, len(cells) + 1, length), pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(offsets, cells), separator)


def lines(pieces: Sequence[Any], separator: str = "") -> pa.Array:
    """Join columns of text, and constants, row by row."""
    return pc.binary_join_element_wise(*pieces, separator)


def whole_text(rows: pa.Array, separator: str = "\n") -> str:
    return _joined_runs(rows, len(rows), separator)[0].as_py()


def set_texts(classes: Labels, kept: Bools, spell: Callable[[Labels], str]) -> pa.Array:
    """Each row's set of classes; a set is spelled once however many rows have it."""
    distinct, which = np.unique(kept, axis=0, return_inverse=True)
    return pa.array([spell(classes[held]) for held in distinct]).take(which.ravel())


def _json_labels(labels: Labels) -> str:
    return json.dumps([plain(label) for label in labels], allow_nan=False)


class JsonFormat:
    """One document, with one prediction on each line."""

    def __init__(self, model: "FittedModel", decider: "Decider") -> None:
        self._model, self._decider, self._separator = model, decider, "\n"
        self._labels = pa.array([json.dumps(plain(label)) for label in model.classes])

    def head(self, chunk: Chunk) -> str:
        return f'{{"classes":{_json_labels(self._model.classes)},"predictions":['

    def rows(self, chunk: Chunk) -> str:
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
        fields["plug_in_unique"] = texts(belief.plug_in_unique)
        errors = belief.summary_stderr
        lists = chunk.by_class | {"belief_stderr": errors.belief, "plausibility_stderr": errors.plausibility}
        if len(belief.classes) <= MAX_FULL_CLASSES:
            lists |= {"mass": belief.mass, "stderr": belief.stderr}

        pieces: list[Any] = []
        for name, column in fields.items():
            pieces += [f'{"," if pieces else "{"}"{name}":', column]
        for name, matrix in lists.items():
            pieces += [f',"{name}":[', texts(matrix), "]"]
        separator, self._separator = self._separator, ",\n"
        return separator + whole_text(lines([*pieces, "}"]), ",\n")

    def tail(self, solver_counts: Mapping[str, int]) -> str:
        model = self._model
        facts = {
            "mode": model.mode,
            "solver": model.settings.solver,
            "solver_counts": {name: int(count) for name, count in solver_counts.items()},
            "rule": self._decider.rule,
            "separated": model.separation is not None,
            "max_log_likelihood": model.max_log_likelihood,
        }
        return "\n]," + json.dumps(facts, allow_nan=False, separators=(",", ":"))[1:] + "\n"


class CsvFormat:
    """One line for each row. The decision of a rejected row is empty."""

    def __init__(self, model: "FittedModel", decider: "Decider") -> None:
        self._classes = model.classes
        self._labels = pa.array([csv_cell(label) for label in model.classes])
        self._with_masses = len(model.classes) <= MAX_CSV_MASS_CLASSES

    def head(self, chunk: Chunk) -> str:
        names = [
            "row",
            *([] if chunk.ids is None else ["id"]),
            "best",
            "decision",
            "expected_loss",
            "ignorance",
        ]
        names += [f"{quantity}_{label}" for quantity in chunk.by_class for label in self._classes]
        names += ["plug_in_unique", "max_stderr"]
        if self._with_masses:
            names += [f"mass_{set_name(self._classes[held])}" for held in members(len(self._classes))[1:]]
        return ",".join(map(csv_cell, names)) + "\n"

    def rows(self, chunk: Chunk) -> str:
        belief, decisions = chunk.belief, chunk.decisions
        best = self._labels.take(decisions.position)
        if chunk.sets is None:
            decision = pc.if_else(decisions.rejected, "", best)
        else:
            decision = set_texts(self._classes, chunk.sets.kept, lambda labels: csv_cell(set_name(labels)))
        numbers = np.column_stack([decisions.expected_loss, belief.ignorance, *chunk.by_class.values()])
        columns = [
            texts(chunk.rows),
            *([] if chunk.ids is None else [pa.array(list(map(csv_cell, chunk.ids.tolist())))]),
            best,
            decision,
            texts(numbers),
            texts(belief.plug_in_unique),
            texts(chunk.largest_stderr),
            *([texts(belief.mass[:, 1:])] if self._with_masses else []),
        ]
        return whole_text(lines(columns, ",")) + "\n"
