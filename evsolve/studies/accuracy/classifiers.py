"""A user's rival: a scikit-learn classifier, or a predictor of sets such as MAPIE's."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from evsolve._util.arrays import Bools, Floats
from evsolve.belief.labels import positions_of
from evsolve.errors import InputError
from evsolve.estimators.wrappers import fit_arguments
from evsolve.studies.accuracy.conformal import calibrating_weights, fewest_to_calibrate
from evsolve.studies.accuracy.splits import Table, n_rows_of, seeded_clone
from evsolve.tables.matrices import Matrix, dense

# MAPIE's warning about a class without calibrating rows, which small random samples often have.
_FEWER_LABELS = ".*conformalization dataset has less labels"


class Prediction(NamedTuple):
    """What a rival says about the test rows. Both parts have the shape (rows, K)."""

    scores: Floats | None = None  # its probabilities, or else its decision function
    sets: Bools | None = None  # if it chooses its own


def gives_scores(classifier: Any) -> bool:
    return hasattr(classifier, "predict_proba") or hasattr(classifier, "decision_function")


def gives_sets(classifier: Any) -> bool:
    return hasattr(classifier, "predict_set")


def classify(classifier: Any, training: Table, test_rows: Any, seed: int, level: float) -> Prediction:
    """Fit a seeded clone of the classifier, and predict. `level` is the study's conformal level."""
    shape = (n_rows_of(test_rows), len(training.classes))
    probabilistic = hasattr(classifier, "predict_proba")
    score_of_unseen_class = 0.0 if probabilistic else -np.inf
    scores = np.full(shape, score_of_unseen_class)
    sets = np.zeros(shape, dtype=bool)

    seen = np.unique(training.codes)
    if len(seen) == 1:
        scores[:, seen] = 1.0
        sets[:, seen] = True
    else:
        training = training._replace(rows=_readable_by(classifier, training.rows))
        test_rows = _readable_by(classifier, test_rows)
        model = _trained(seeded_clone(classifier, seed), training, seed, level)
        # MAPIE's classifiers do not list their classes, and sort them as scikit-learn does.
        labels = getattr(model, "classes_", np.unique(np.asarray(training.labels)))
        columns = positions_of(np.asarray(training.classes), labels.tolist())
        if gives_scores(classifier):
            scores[:, columns] = _scores(model, test_rows, probabilistic)
        if gives_sets(classifier):
            sets[:, columns] = _sets(model, test_rows, len(columns))
    return Prediction(
        scores=scores if gives_scores(classifier) else None,
        sets=sets if gives_sets(classifier) else None,
    )


def _readable_by(classifier: Any, rows: Matrix) -> Matrix:
    """Return the rows, made dense only for a classifier that says that it cannot take sparse ones."""
    if not sparse.issparse(rows) or not hasattr(classifier, "__sklearn_tags__"):
        return rows
    if get_tags(classifier).input_tags.sparse:
        return rows
    return dense(rows)


def _trained(model: Any, training: Table, seed: int, level: float) -> Any:
    """Fit the model to one row for each observation. It needs weights only if some are fractions."""
    observations = training.repeated()
    is_weighted = (observations.weights < 1).any()
    if not hasattr(model, "conformalize") and not hasattr(model, "fit_conformalize"):
        weights = observations.weights if is_weighted else None
        model.fit(observations.rows, observations.labels, **fit_arguments(model, None, weights))
    elif is_weighted:
        raise InputError("its calibration counts whole observations, and some weights are fractions")
    elif hasattr(model, "fit_conformalize"):
        model.fit_conformalize(observations.rows, np.asarray(observations.labels))
    else:
        _fit_and_conformalize(model, training, seed, level)
    return model


def _fit_and_conformalize(model: Any, training: Table, seed: int, level: float) -> None:
    """Fit a split conformal classifier, calibrating on the observations that the built-in rival takes."""
    fewest = fewest_to_calibrate(level) + 1  # MAPIE asks for one more than it needs
    held = calibrating_weights(training.weights, fewest, seed)
    # MAPIE refuses to calibrate on a class that the fit has not seen, so such rows are fitted instead.
    fitted_classes = training.codes[held < training.weights]
    held[~np.isin(training.codes, fitted_classes)] = 0.0

    fitted = training.with_weights(training.weights - held).repeated()
    calibrating = training.with_weights(held).repeated()
    model.fit(fitted.rows, np.asarray(fitted.labels))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _FEWER_LABELS)
        model.conformalize(calibrating.rows, np.asarray(calibrating.labels))


def _scores(model: Any, rows: Any, probabilistic: bool) -> Floats:
    """Return the model's score of each class that it knows."""
    predict = model.predict_proba if probabilistic else model.decision_function
    found = np.asarray(predict(rows))
    if found.ndim == 1:  # with two classes, only the second has a score
        return np.column_stack([-found, found])
    return found


def _sets(model: Any, rows: Any, n_classes: int) -> Bools:
    """Return the flags (rows, classes) of the model's sets."""
    found = model.predict_set(rows)
    if isinstance(found, tuple):  # MAPIE's come after its single classes
        found = found[-1]
    flags = np.asarray(found)
    if flags.shape[2:] == (1,):  # MAPIE's last axis is for the confidence levels
        flags = flags[:, :, 0]
    if flags.shape != (n_rows_of(rows), n_classes) or not np.isin(flags, (0, 1)).all():
        raise InputError("predict_set must give a flag for each row and class, at one confidence level")
    return flags.astype(bool)
