"""How well `evsolve predict` did, where the rows to predict have their classes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats
from evsolve.belief.decisions import TIE
from evsolve.belief.scores import SetScores, area_under, curve_of
from evsolve.cli.deciding import Decider
from evsolve.cli.output.formats import Chunk
from evsolve.inference.fitted_model import FittedModel
from evsolve.tables.encoding import as_floats


class Scorecard:
    def __init__(self, model: FittedModel, decider: Decider) -> None:
        self._model, self._decider = model, decider
        self._rows: list[Floats] = []  # whether wrong, the confidence and the weight
        self._sets, self._unknown = np.zeros(len(SetScores._fields)), 0

    def add(self, chunk: Chunk, others: pd.DataFrame | None) -> None:
        """`others` may hold the target, and then the weights."""
        if others is None or (target := self._model.evidence.target) not in others:
            return
        codes = pd.Index(self._model.classes.tolist(), dtype=object).get_indexer(others[target])
        weights = as_floats(others.iloc[:, 1]) if others.shape[1] > 1 else np.ones(len(codes))
        if not (scored := others[target].notna().to_numpy() & (weights > 0)).any():
            return
        decisions, sets = chunk.decisions, chunk.sets or chunk.belief.interval_dominance()
        self._rows.append(
            np.array([decisions.position != codes, -decisions.expected_loss, weights])[:, scored]
        )
        self._sets += weights[scored].sum() * np.array(
            SetScores.of(sets.kept[scored], codes[scored], weights[scored])
        )
        self._unknown += int((codes[scored] < 0).sum())

    def scores(self) -> dict[str, float]:
        if not self._rows:
            return {}
        wrong, confidence, weights = np.hstack(self._rows)
        curve = curve_of(wrong, confidence, weights, np.full(len(wrong), TIE))
        of_sets = dict(zip(SetScores._fields, (self._sets / weights.sum()).tolist(), strict=True))
        return {"rows": len(wrong), "error_rate": float(curve[0]), "area": float(area_under(curve))} | of_sets

    def notes(self) -> Iterator[str]:
        if found := self.scores():
            rule = self._decider.rule if self._decider.gives_sets else "interval-dominance"
            yield (
                "On the {rows:,} rows with a class: error rate {error_rate:.4f}, area under the error-reject "
                "curve {area:.4f}. Sets by {rule}: coverage {coverage:.4f}, mean size {size:.3f}, "
                "u65 {u65:.4f}, u80 {u80:.4f}."
            ).format(rule=rule, **found)
        if self._unknown:
            yield f"{self._unknown:,} of them have a class that the model does not know, and count as errors."
