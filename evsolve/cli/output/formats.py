"""Predictions as CSV and JSON. Arrow turns whole columns into text that reads back exactly."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evsolve._util.arrays import Bools, Floats
from evsolve._util.table_writer import csv_text, joined_runs, lines, whole_text
from evsolve.belief import MAX_FULL_CLASSES, Decisions, PredictiveBelief, SetDecisions
from evsolve.belief.labels import Labels, set_name
from evsolve.belief.subsets import members
from evsolve.cli.deciding import Decider
from evsolve.cli.queries import Answers, Run
from evsolve.errors import SolverError
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.cut import Cut
from evsolve.tables.kinds import plain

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
    answers: Answers

    @property
    def by_class(self) -> dict[str, Floats]:
        """The quantities that have a value for each row and class, by name."""
        return {
            "belief": self.belief.belief(),
            "plausibility": self.belief.plausibility(),
            "pignistic": self.belief.pignistic(),
            "plug_in": self.belief.plug_in,
            **self.answers.classes,
        }

    @cached_property
    def largest_stderr(self) -> Floats:
        """Each row's largest standard error, over its masses and each class's belief and plausibility."""
        summary = self.belief.summary_stderr
        errors = [summary.belief, summary.plausibility, summary.ignorance]
        if len(self.belief.classes) <= MAX_FULL_CLASSES and not self.belief.lists_sets:
            errors.append(self.belief.stderr)
        return np.column_stack(errors).max(axis=1)


def texts(values: Any) -> pa.Array:
    """Return numbers or booleans as JSON spells them. Each row of a matrix is joined by commas."""
    array = np.asarray(values)
    if not np.isfinite(array).all():
        raise SolverError("A prediction is not a finite number.")
    cells = pa.array(array.ravel()).cast(pa.string())
    if array.ndim == 1:
        return cells
    return joined_runs(cells, array.shape[1], ",")


def set_texts(classes: Labels, kept: Bools, spell: Callable[[Labels], str]) -> pa.Array:
    """Return the text of each row's set of classes. A set is spelled once, however many rows have it."""
    distinct, set_of_row = np.unique(kept, axis=0, return_inverse=True)
    spelled = pa.array([spell(classes[held]) for held in distinct])
    return spelled.take(set_of_row.ravel())


def _json_labels(labels: Labels) -> str:
    return json.dumps([plain(label) for label in labels], allow_nan=False)


def _json_objects(fields: Mapping[str, pa.Array], lists: Mapping[str, Floats]) -> pa.Array:
    """Return a JSON object for each row, from columns of JSON text and from matrices of numbers."""
    pieces: list[Any] = []
    separator = "{"
    for name, column in fields.items():
        pieces += [f"{separator}{json.dumps(name)}:", column]
        separator = ","
    for name, matrix in lists.items():
        pieces += [f",{json.dumps(name)}:[", texts(matrix), "]"]
    return lines([*pieces, "}"])


class JsonFormat:
    """One document, with one prediction on each line."""

    def __init__(self, model: FittedModel, decider: Decider, cut: Cut | None) -> None:
        self._model = model
        self._decider = decider
        self._cut = cut
        self._labels = pa.array([json.dumps(plain(label)) for label in model.classes])

    def text(self, chunk: Chunk, first: bool) -> str:
        """Return the predictions of a chunk. Those of the first follow the start of the document."""
        belief = chunk.belief
        lists = chunk.by_class
        errors = belief.summary_stderr
        lists.update(belief_stderr=errors.belief, plausibility_stderr=errors.plausibility)
        if len(belief.classes) <= MAX_FULL_CLASSES:
            lists.update(mass=belief.mass, stderr=belief.stderr)
        predictions = whole_text(_json_objects(self._fields(chunk), lists), ",\n")
        if first:
            return f'{{"classes":{_json_labels(self._model.classes)},"predictions":[\n{predictions}'
        return f",\n{predictions}"

    def _fields(self, chunk: Chunk) -> dict[str, pa.Array]:
        """Return, as JSON text, the fields of a prediction that are not lists over the classes or sets."""
        belief = chunk.belief
        best = self._labels.take(chunk.decisions.position)
        fields = {"row": texts(chunk.rows)}
        if chunk.ids is not None:
            fields["id"] = pa.array(list(map(json.dumps, chunk.ids.tolist())))
        fields["best"] = best
        if chunk.sets is None:
            fields["decision"] = pc.if_else(chunk.decisions.rejected, "null", best)
        else:
            fields["decision"] = set_texts(belief.classes, chunk.sets.kept, _json_labels)
        fields["expected_loss"] = texts(chunk.decisions.expected_loss)
        fields["ignorance"] = texts(belief.ignorance)
        fields["unassigned"] = texts(belief.unassigned)
        fields["plug_in_unique"] = texts(belief.plug_in_unique)
        for at, run in enumerate(chunk.runs):
            answers = {name: texts(table[:, at]) for name, table in chunk.answers.runs.items()}
            fields[run.name] = _json_objects(answers, {})
        return fields

    def tail(self, solver_counts: Mapping[str, int], scores: Mapping[str, float]) -> str:
        """Return the end of the document: it closes the predictions, and describes the model and the run."""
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
            facts["dispersion"] = self._cut.dispersion
        if scores:
            facts["scores"] = scores
        last_fields = json.dumps(facts, allow_nan=False, separators=(",", ":")).removeprefix("{")
        return f"\n],{last_fields}\n"


class CsvFormat:
    """One line for each row. The decision of a rejected row is empty."""

    def __init__(self, cut: Cut | None) -> None:
        self._cut = cut

    def text(self, chunk: Chunk, first: bool) -> str:
        """Return the lines of a chunk. Those of the first follow the header."""
        names, values = zip(*self._columns(chunk), strict=True)
        # The columns are numbered at first, since the names of two sets may read alike.
        frame = pd.DataFrame(dict(enumerate(values)))
        return csv_text(frame.set_axis(list(names), axis=1), header=first)

    def _columns(self, chunk: Chunk) -> Iterator[tuple[str, Any]]:
        """Yield the name and the values of each column."""
        belief = chunk.belief
        classes = belief.classes
        yield "row", chunk.rows
        if chunk.ids is not None:
            yield "id", chunk.ids.array

        best = classes.astype(object)[chunk.decisions.position]
        yield "best", best
        if chunk.sets is None:
            yield "decision", np.where(chunk.decisions.rejected, "", best)
        else:
            yield "decision", set_texts(classes, chunk.sets.kept, set_name).to_numpy(zero_copy_only=False)
        yield "expected_loss", chunk.decisions.expected_loss

        yield "ignorance", belief.ignorance
        for quantity, table in chunk.by_class.items():
            for k, label in enumerate(classes):
                yield f"{quantity}_{label}", table[:, k]
        yield (
            "plug_in_unique",
            pd.Categorical.from_codes(belief.plug_in_unique.astype(int), ["false", "true"]),
        )
        yield "max_stderr", chunk.largest_stderr
        if len(classes) <= MAX_CSV_MASS_CLASSES:
            nonempty_sets = members(len(classes))[1:]
            for held, mass in zip(nonempty_sets, belief.mass.T[1:], strict=True):
                yield f"mass_{set_name(classes[held])}", mass
        yield "unassigned", belief.unassigned

        for at, run in enumerate(chunk.runs):
            name = run.name.replace(" ", "_", 2)  # the class's own spaces stay
            for quantity, table in chunk.answers.runs.items():
                yield f"{quantity}_{name}", table[:, at]
        if self._cut is not None:
            yield "level", self._cut.level
            yield "possibility", self._cut.possibility
            yield "dispersion", self._cut.dispersion
