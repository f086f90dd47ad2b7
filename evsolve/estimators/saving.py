"""Estimators to and from files."""

import os
import warnings
from typing import Any

from evsolve.errors import MendedWarning
from evsolve.estimators.base import EvidentialClassifier
from evsolve.estimators.logistic import EvidentialLogisticRegression
from evsolve.estimators.ordinal import EvidentialOrdinalRegression
from evsolve.estimators.probit import EvidentialProbitRegression
from evsolve.inference.fitted_model import fitted_model
from evsolve.storage.models import SavedModel, read_model, write_model

_ESTIMATOR_OF: dict[str, type[EvidentialClassifier]] = {
    "logit": EvidentialLogisticRegression,
    "probit": EvidentialProbitRegression,
    "ordinal": EvidentialOrdinalRegression,
    "ordinal-probit": EvidentialOrdinalRegression,
}


def save(model: EvidentialClassifier, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file, for `load` and the command line.

    The file holds the training data, so share it only as you would share them.

    Parameters
    ----------
    model : estimator
        A fitted logistic, probit or ordinal estimator.
    path : str or path-like
        Where to write. An existing file is replaced whole or not at all.
    """
    write_model(SavedModel.of(fitted_model(model)), path)


def load(path: str | os.PathLike[str], **settings: Any) -> EvidentialClassifier:
    """Read a model that this release or an earlier one saved.

    The saved training data are fitted again. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path-like
        The file, as written by `save` or by `evsolve fit`.
    **settings : dict
        Any of `mode`, `solver`, `tol`, `random_state`, `draws` and `n_jobs`, in place of the saved values.

    Returns
    -------
    estimator
        A fitted logistic, probit or ordinal estimator, whichever was saved.

    Warns
    -----
    MendedWarning
        For each fault of the release that saved the file whose mending changes this model's answers.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import evsolve
    >>> model = evsolve.EvidentialLogisticRegression().fit([[1], [2], [3], [4]], [0, 1, 0, 1])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.evsolve")
    ...     evsolve.save(model, path)
    ...     again = evsolve.load(path)
    >>> again.predict([[1], [4]]).tolist()
    [0, 1]
    """
    saved = read_model(path, **settings)
    for sentence in saved.mended:
        warnings.warn(sentence, MendedWarning, stacklevel=2)
    estimator_class = _ESTIMATOR_OF[saved.model.fit.family.name]
    return estimator_class.of(saved.model)
