"""Scores of beliefs and of sets of classes, and scorers for scikit-learn."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.metadata_routing import MetadataRequest

from evsolve._util.arrays import Bools, Floats, Ints
from evsolve._util.checks import checked_choice
from evsolve.belief import RULES, SetDecisions, scores
from evsolve.belief.decisions import TIE
from evsolve.belief.labels import as_labels, finite_floats
from evsolve.belief.scores import SetScores
from evsolve.errors import InputError
from evsolve.estimators.pipelines import predict_belief
from evsolve.estimators.wrappers import routing_enabled
from evsolve.tables.inputs import check_aligned, checked_weights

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
    """Trace the error rate as the least confident rows are rejected.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    y_pred : array-like of shape (n_rows,)
        The predicted labels.
    confidence : array-like of shape (n_rows,)
        Any score; the lowest rows are rejected first. Ties count as broken at random.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts.

    Returns
    -------
    rejection_rates : ndarray of shape (101,)
        0, 0.01, ..., 1.
    error_rates : ndarray of shape (101,)
        The share of errors among the rows accepted at each rate.
    """
    check_aligned(y_true=y_true, y_pred=y_pred, confidence=confidence, sample_weight=sample_weight)
    truth = np.ravel(y_true)
    predicted = np.ravel(y_pred)
    confidence = finite_floats(confidence, "confidence")
    if not truth.shape == predicted.shape == confidence.shape or not len(truth):
        raise InputError("y_true, y_pred and confidence must each hold one value for each row.")
    weights = checked_weights(sample_weight, len(truth))

    wrong = _codes(truth, predicted) != _codes(predicted, predicted)
    counted = weights > 0
    stderr = np.zeros(counted.sum())  # the confidence is taken as exact
    error_rates = scores.curve_of(wrong[counted].astype(float), confidence[counted], weights[counted], stderr)
    return scores.REJECTION_RATES.copy(), error_rates


def error_reject_area(y_true: Any, y_pred: Any, confidence: Any, sample_weight: Any = None) -> float:
    """Compute the area under the error-reject curve.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    y_pred : array-like of shape (n_rows,)
        The predicted labels.
    confidence : array-like of shape (n_rows,)
        Any score; the lowest rows are rejected first. Ties count as broken at random.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts.

    Returns
    -------
    float
        The error rate averaged over all rejection rates. Lower is better.
    """
    _, error_rates = error_reject_curve(y_true, y_pred, confidence, sample_weight)
    return float(scores.area_under(error_rates))


def set_scores(y_true: Any, sets: Any, sample_weight: Any = None) -> SetScores:
    """Score predictions that are sets of classes.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    sets : SetDecisions, DataFrame or list
        A DataFrame has a column of flags for each class. A list has a collection of labels for each row.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts.

    Returns
    -------
    SetScores
        The `coverage`, mean `size`, `u65` and `u80`.

    Examples
    --------
    >>> from evsolve.metrics import set_scores
    >>> scores = set_scores(["a", "b"], [["a"], ["a", "b"]])
    >>> scores.coverage, scores.size, round(scores.u65, 3)
    (1.0, 1.5, 0.825)
    """
    check_aligned(y_true=y_true, sets=sets, sample_weight=sample_weight)
    classes, flags = _flags(sets)
    truth = np.ravel(y_true)
    if len(truth) != len(flags) or not len(truth):
        raise InputError(f"y_true has {len(truth)} rows, and there are {len(flags)} sets.")
    return SetScores.of(flags, _codes(truth, classes), checked_weights(sample_weight, len(truth)))


def set_coverage(y_true: Any, sets: Any, sample_weight: Any = None) -> float:
    """Compute how often the sets are right.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    sets : SetDecisions, DataFrame or list
        The predicted sets: a column of flags for each class, or a collection of labels for each row.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts.

    Returns
    -------
    float
        The share of sets that hold the true class.
    """
    return set_scores(y_true, sets, sample_weight).coverage


def mean_set_size(sets: Any, sample_weight: Any = None) -> float:
    """Compute how large the sets are.

    Parameters
    ----------
    sets : SetDecisions, DataFrame or list
        The predicted sets: a column of flags for each class, or a collection of labels for each row.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts.

    Returns
    -------
    float
        The mean number of classes in a set.
    """
    check_aligned(sets=sets, sample_weight=sample_weight)
    _, flags = _flags(sets)
    sizes = flags.sum(axis=1)
    return float(np.average(sizes, weights=checked_weights(sample_weight, len(sizes))))


def u65_score(y_true: Any, sets: Any, sample_weight: Any = None) -> float:
    """Compute the discounted accuracy in which a right pair of classes is worth 0.65.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    sets : SetDecisions, DataFrame or list
        The predicted sets: a column of flags for each class, or a collection of labels for each row.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts.

    Returns
    -------
    float
        The mean of 1.6 / s - 0.6 / s² for a right set of s classes, and 0 for a wrong one.
    """
    return set_scores(y_true, sets, sample_weight).u65


def u80_score(y_true: Any, sets: Any, sample_weight: Any = None) -> float:
    """Compute the discounted accuracy in which a right pair of classes is worth 0.8.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    sets : SetDecisions, DataFrame or list
        The predicted sets: a column of flags for each class, or a collection of labels for each row.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts.

    Returns
    -------
    float
        The mean of 2.2 / s - 1.2 / s² for a right set of s classes, and 0 for a wrong one.
    """
    return set_scores(y_true, sets, sample_weight).u80


def belief_scorer(metric: str = "u65", rule: str | None = None, imprecision: float = 0.8) -> Any:
    """Make a `scoring=` for searches and cross-validation of an evsolve estimator or a Pipeline.

    Parameters
    ----------
    metric : {"u65", "u80", "coverage", "neg_size", "neg_area"}, default="u65"
        One of the `set_scores`, or the `error_reject_area`. Those of which less is better are negated.
    rule : str, optional
        A decision rule of `MassFunctions.decide`. For the area it is by default "pessimistic". Sets are by
        default those of `interval_dominance`, and under a rule those of `partial_classification`.
    imprecision : float, default=0.8
        For `partial_classification`, what a pair of classes that holds the truth is worth.

    Returns
    -------
    callable
        `scorer(estimator, X, y, sample_weight=None)`, of which higher is better. Under metadata routing,
        ask for weights with its `set_score_request`, as with scikit-learn's scorers.
    """
    checked_choice("metric", metric, ("u65", "u80", "coverage", "neg_size", "neg_area"))
    checked_choice("rule", rule, (*RULES, None))
    return _BeliefScorer(metric, rule, imprecision)


class _BeliefScorer:
    """A scorer like those of `make_scorer`, which cannot call `predict_belief`."""

    def __init__(self, metric: str, rule: str | None, imprecision: float) -> None:
        self.metric = metric
        self.rule = rule
        self.imprecision = imprecision
        self._weight_request: bool | str | None = None

    def __repr__(self) -> str:
        return f"belief_scorer({self.metric!r}, rule={self.rule!r}, imprecision={self.imprecision!r})"

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        belief = predict_belief(estimator, X)
        if self.metric == "neg_area":
            decisions = belief.decide(self.rule or "pessimistic")
            confidence = -np.round(decisions.expected_loss / TIE)  # losses that differ by rounding are tied
            return -error_reject_area(y, decisions.best, confidence, sample_weight)

        if self.rule is None:
            sets = belief.interval_dominance()
        else:
            sets = belief.partial_classification(self.imprecision, self.rule)
        found = set_scores(y, sets, sample_weight)
        if self.metric == "neg_size":
            return -found.size
        return getattr(found, self.metric)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether metadata routing should pass weights to this scorer.

        Parameters
        ----------
        sample_weight : bool, str or None
            True to take the weights, False to do without, or the name under which they are passed.
            With None, the default, scikit-learn refuses a call that has weights.

        Returns
        -------
        callable
            This scorer.
        """
        if not routing_enabled():
            raise RuntimeError("set_score_request needs sklearn.set_config(enable_metadata_routing=True).")
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the request for weights, in scikit-learn's form."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Without metadata routing, scikit-learn asks this of every scorer in a `scoring` dict."""
        return True


def _flags(sets: Any) -> tuple[Any, Bools]:
    """Return the classes that the sets name, and (n_rows, n_classes) flags of those that each set holds."""
    if isinstance(sets, SetDecisions):
        return sets.classes, np.atleast_2d(sets.kept)
    if isinstance(sets, pd.DataFrame):
        return sets.columns, sets.to_numpy(bool)

    bare_flags = getattr(sets, "dtype", None) == np.bool_
    if bare_flags or any(isinstance(each, str) or not np.iterable(each) for each in sets):
        raise InputError(
            "sets must name their classes: give a list of labels a row, or a DataFrame of flags."
        )
    named = dict.fromkeys(label for each in sets for label in each)
    classes = as_labels(named or [None])  # every set may be empty
    flags = [[label in each for label in classes.tolist()] for each in sets]
    return classes, np.array(flags)


def _codes(labels: Any, classes: Any) -> Ints:
    """Return each label's position among the distinct classes, or -1 if it is not one of them."""
    distinct_classes = pd.unique(np.asarray(classes)).tolist()
    codes, distinct_labels = pd.factorize(labels)

    # Text never equals a number, so every row would count as wrong.
    classes_are_text = {isinstance(label, str) for label in distinct_classes if label is not None}
    labels_are_text = {isinstance(label, str) for label in distinct_labels}
    types_differ = bool(classes_are_text) and classes_are_text.isdisjoint(labels_are_text)
    if codes.min() < 0 or types_differ:
        raise InputError("The true labels must be complete, and text or numbers as the predicted ones are.")

    positions = {label: position for position, label in enumerate(distinct_classes)}
    return np.array([positions.get(label, -1) for label in distinct_labels.tolist()])[codes]
