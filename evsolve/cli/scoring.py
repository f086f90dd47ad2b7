"""How well `evsolve predict` did, where the rows to predict have their classes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evsolve._util.arrays import Floats, Ints
from evsolve.belief.decisions import TIE
from evsolve.belief.scores import SetScores, area_under, curve_of
from evsolve.cli.deciding import DOMINANCE, Decider
from evsolve.cli.output.formats import Chunk
from evsolve.inference.fitted_model import FittedModel
from evsolve.tables.encoding import as_floats

_TITLES = {"log_loss": "log loss", "brier": "Brier score", "auc": "AUC"}


class Scorecard:
    """Gathers, chunk by chunk, what is needed to score the decisions against the true classes."""

    def __init__(self, model: FittedModel, decider: Decider) -> None:
        self._model = model
        self._decider = decider
        self._outcomes: list[Floats] = []  # (3, rows) a chunk: whether wrong, the confidence, the weight
        self._forecasts: list[Floats] = []  # with two classes, (3, rows): class, probability, weight
        self._probability_sums = np.zeros(3)  # of the weights, and of the weighted log loss and Brier score
        self._set_score_sums = np.zeros(len(SetScores._fields))
        self._unknown = 0  # rows whose true class the model does not have

    def add(self, chunk: Chunk, others: pd.DataFrame | None) -> None:
        """Record the rows that have a class. `others` may hold the target column, and then the weights."""
        target = self._model.evidence.target
        if others is None or target not in others:
            return
        classes = pd.Index(self._model.classes.tolist(), dtype=object)
        codes = classes.get_indexer(others[target])
        weights = np.ones(len(codes))
        if others.shape[1] > 1:
            weights = as_floats(others.iloc[:, 1])
        scored = others[target].notna().to_numpy() & (weights > 0)
        if not scored.any():
            return

        wrong = chunk.decisions.position != codes
        confidence = -chunk.decisions.expected_loss
        self._outcomes.append(np.array([wrong, confidence, weights])[:, scored])

        sets = chunk.sets or chunk.belief.interval_dominance()
        mean_scores = SetScores.of(sets.kept[scored], codes[scored], weights[scored])
        self._set_score_sums += weights[scored].sum() * np.array(mean_scores)
        self._unknown += int((codes[scored] < 0).sum())

        known = scored & (codes >= 0)
        if known.any() and len(classes) > 1:
            self._add_probabilities(chunk.belief.plug_in[known], codes[known], weights[known])

    def _add_probabilities(self, probabilities: Floats, codes: Ints, weights: Floats) -> None:
        """Record the plug-in probabilities of rows whose class the model has."""
        from sklearn.metrics import brier_score_loss, log_loss  # slow to import

        n_classes = probabilities.shape[1]
        loss = log_loss(codes, probabilities, sample_weight=weights, labels=range(n_classes))
        # Before its release 1.7, scikit-learn's Brier score takes one class at a time.
        scored_classes = [1] if n_classes == 2 else range(n_classes)
        brier = 0.0
        for k in scored_classes:
            brier += brier_score_loss(codes == k, probabilities[:, k], sample_weight=weights, pos_label=True)
        self._probability_sums += weights.sum() * np.array([1.0, loss, brier])
        if n_classes == 2:
            self._forecasts.append(np.array([codes, probabilities[:, 1], weights]))

    def _probability_scores(self) -> dict[str, float]:
        """Return those of the log loss, the Brier score and the AUC that the rows define."""
        total_weight, loss, brier = self._probability_sums.tolist()
        if not total_weight:
            return {}
        scores = {"log_loss": loss / total_weight, "brier": brier / total_weight}
        if self._forecasts:
            from sklearn.metrics import roc_auc_score

            codes, probability, weights = np.hstack(self._forecasts)
            has_both_classes = codes.min() < codes.max()
            if has_both_classes:
                scores["auc"] = float(roc_auc_score(codes, probability, sample_weight=weights))
        return scores

    def scores(self) -> dict[str, float]:
        """Return the scores by name, or an empty dictionary if no row had a class."""
        if not self._outcomes:
            return {}
        wrong, confidence, weights = np.hstack(self._outcomes)
        curve = curve_of(wrong, confidence, weights, np.full(len(wrong), TIE))
        scores = {"rows": len(wrong), "error_rate": float(curve[0]), "area": float(area_under(curve))}
        set_scores = self._set_score_sums / weights.sum()
        scores.update(zip(SetScores._fields, set_scores.tolist(), strict=True))
        return scores | self._probability_scores()

    def notes(self) -> Iterator[str]:
        """Yield the scores as sentences."""
        scores = self.scores()
        if scores:
            rule = self._decider.rule if self._decider.gives_sets else DOMINANCE
            yield (
                "On the {rows:,} rows with a class: error rate {error_rate:.4f}, area under the error-reject "
                "curve {area:.4f}. Sets by {rule}: coverage {coverage:.4f}, mean size {size:.3f}, "
                "u65 {u65:.4f}, u80 {u80:.4f}."
            ).format(rule=rule, **scores)
        if "log_loss" in scores:
            shown = [f"{title} {scores[name]:.4f}" for name, title in _TITLES.items() if name in scores]
            yield f"Plug-in probabilities: {', '.join(shown)}."
        if self._unknown:
            yield (
                f"{self._unknown:,} of them have a class that the model does not know, and count as errors. "
                "The scores of the probabilities leave them out."
            )
