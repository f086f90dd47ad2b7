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


def save(model: EvidentialClassifier, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, its training data included. The file is replaced whole or not at all."""
    write_model(SavedModel.of(fitted_model(model)), path)


def load(path: str | os.PathLike[str], **settings: Any) -> EvidentialClassifier:
    """Read a saved model.

    Parameters
    ----------
    settings : `mode`, `solver`, `tol`, `random_state`, `draws` or `n_jobs`, in place of the saved ones.

    Warns
    -----
    MendedWarning
        For each fault of the release that saved the file whose mending changes this model's answers.
    """
    saved = read_model(path, **settings)
    for sentence in saved.mended:
        warnings.warn(sentence, MendedWarning, stacklevel=2)
    model = saved.model
    unordered = (
        EvidentialLogisticRegression if model.fit.family.name == "logit" else EvidentialProbitRegression
    )
    return (EvidentialOrdinalRegression if model.fit.family.ordered else unordered).of(model)
