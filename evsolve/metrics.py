"""Scores of beliefs and of sets of classes, and scorers for scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve._util.checks import checked_choice
from evsolve.belief import RULES, SetDecisions, scores
from evsolve.belief.decisions import TIE
from evsolve.belief.labels import as_labels, finite_floats
from evsolve.belief.scores import SetScores
from evsolve.errors import InputError
from evsolve.estimators.pipelines import predict_belief
from evsolve.tables.inputs import checked_weights

__all__ = [
    "belief_scorer",
    "error_reject_area",
    "error_reject_curve",
    "mean_set_size",
    "set_coverage",
    "set_scores",
    "u65_score",
    "u80_score",
]


def error_reject_curve(
    y_true: Any, y_pred: Any, confidence: Any, sample_weight: Any = None
) -> tuple[Floats, Floats]:
    """The rejection rates 0, 0.01, ..., 1, and the share of errors among the rows accepted at each.

    Parameters
    ----------
    y_true, y_pred : the labels, and the predicted ones.
    confidence : any score; the lowest rows are rejected first. Ties count as broken at random.
    """
    truth, predicted, values = np.ravel(y_true), np.ravel(y_pred), finite_floats(confidence, "confidence")
    if not truth.shape == predicted.shape == values.shape or not len(truth):
        raise InputError("y_true, y_pred and confidence must each hold one value for each row.")
    weights = checked_weights(sample_weight, len(truth))
    wrong = 1.0 * (_codes(truth, predicted) != _codes(predicted, predicted))
    kept = weights > 0
    return scores.REJECTION_RATES.copy(), scores.curve_of(
        wrong[kept], values[kept], weights[kept], 0 * values[kept]
    )


def error_reject_area(y_true: Any, y_pred: Any, confidence: Any, sample_weight: Any = None) -> float:
    """The area under `error_reject_curve`: the error rate averaged over all rejection rates."""
    return float(scores.area_under(error_reject_curve(y_true, y_pred, confidence, sample_weight)[1]))


def set_scores(y_true: Any, sets: Any, sample_weight: Any = None) -> SetScores:
    """The `coverage`, mean `size`, `u65` and `u80` of sets of classes.

    Parameters
    ----------
    y_true : the labels.
    sets : `SetDecisions`, a DataFrame of flags with a column for each class, or a list of labels a row.
    """
    (classes, kept), truth = _flags(sets), np.ravel(y_true)
    if len(truth) != len(kept) or not len(truth):
        raise InputError(f"y_true has {len(truth)} rows, and there are {len(kept)} sets.")
    return SetScores.of(kept, _codes(truth, classes), checked_weights(sample_weight, len(truth)))


def set_coverage(y_true: Any, sets: Any, sample_weight: Any = None) -> float:
    """The share of sets that hold the true class. The parameters are those of `set_scores`."""
    return set_scores(y_true, sets, sample_weight).coverage


def mean_set_size(sets: Any, sample_weight: Any = None) -> float:
    """The mean number of classes in a set. The parameters are those of `set_scores`."""
    sizes = _flags(sets)[1].sum(axis=1)
    return float(np.average(sizes, weights=checked_weights(sample_weight, len(sizes))))


def u65_score(y_true: Any, sets: Any, sample_weight: Any = None) -> float:
    """The mean of 1.6 / s - 0.6 / s² for a right set of s classes, and 0 for a wrong one."""
    return set_scores(y_true, sets, sample_weight).u65


def u80_score(y_true: Any, sets: Any, sample_weight: Any = None) -> float:
    """The mean of 2.2 / s - 1.2 / s² for a right set of s classes, and 0 for a wrong one."""
    return set_scores(y_true, sets, sample_weight).u80


def belief_scorer(metric: str = "u65", rule: str | None = None, imprecision: float = 0.8) -> Any:
    """A `scoring=` for searches and cross-validation of an evsolve estimator or a Pipeline. Higher is better.

    Parameters
    ----------
    metric : "u65", "u80", "coverage", "neg_size", or "neg_area" for the error-reject curve.
    rule : one of `decide`'s. For the area it is by default "pessimistic". Sets are by default those of
        interval dominance, and under a rule those of `partial_classification`.
    imprecision : that of `partial_classification`.
    """
    checked_choice("metric", metric, ("u65", "u80", "coverage", "neg_size", "neg_area"))
    return _BeliefScorer(metric, checked_choice("rule", rule, (*RULES, None)), imprecision)


@dataclass(frozen=True)
class _BeliefScorer:
    metric: str
    rule: str | None
    imprecision: float

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        belief = predict_belief(estimator, X)
        if self.metric == "neg_area":
            decisions = belief.decide(self.rule or "pessimistic")
            return -error_reject_area(
                y, decisions.best, -np.round(decisions.expected_loss / TIE), sample_weight
            )
        sets = (
            belief.interval_dominance()
            if self.rule is None
            else belief.partial_classification(self.imprecision, self.rule)
        )
        found = set_scores(y, sets, sample_weight)
        return -found.size if self.metric == "neg_size" else getattr(found, self.metric)


def _flags(sets: Any) -> tuple[Any, Bools]:
    if isinstance(sets, SetDecisions):
        return sets.classes, np.atleast_2d(sets.kept)
    if isinstance(sets, pd.DataFrame):
        return sets.columns, sets.to_numpy(bool)
    if getattr(sets, "dtype", None) == np.bool_ or any(
        isinstance(each, str) or not np.iterable(each) for each in sets
    ):
        raise InputError(
            "sets must name their classes: give a list of labels a row, or a DataFrame of flags."
        )
    classes = as_labels(dict.fromkeys(label for each in sets for label in each) or [None])
    return classes, np.array([[label in each for label in classes.tolist()] for each in sets])


def _codes(labels: Any, classes: Any) -> Ints:
    """-1 for a label that is not among the classes."""
    known = {label: at for at, label in enumerate(pd.unique(np.asarray(classes)).tolist())}
    codes, distinct = pd.factorize(labels)
    texts = {isinstance(label, str) for label in known if label is not None}
    if codes.min() < 0 or (texts and not texts & {isinstance(label, str) for label in distinct}):
        raise InputError("The true labels must be complete, and text or numbers as the predicted ones are.")
    return np.array([known.get(label, -1) for label in distinct.tolist()])[codes]
