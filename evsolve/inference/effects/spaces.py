"""A fit whose coefficients can describe all the rows of an effect at once."""

from dataclasses import replace

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.inference.combination import ProductFit
from evsolve.inference.fitted_model import FittedModel
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import build_likelihood
from evsolve.model.training import TrainingSet


def fit_spanning(model: FittedModel, features: Floats) -> Fit:
    """Return the model's fit, with further coefficients if some rows lie outside the training rows' span.

    The likelihood is level along those coefficients, so such rows can take any probabilities that they allow.
    """
    fit = model.fit
    unknown = features[~fit.coordinates.identified(features)]
    if not len(unknown):
        return fit

    training = _with_weightless_rows(model.evidence.training, unknown).arranged()
    scaling = np.where(training.weights > 0, training.weights, training.weights.sum() / len(training.weights))
    likelihood, coordinates = build_likelihood(training, model.evidence.prior, scaling)
    coef = _change(fit, coordinates.from_user @ fit.coordinates.to_user) @ fit.coef
    loss = -fit.log_likelihood
    if model.mode == "exact":
        return Fit(likelihood, coordinates, coef, loss)

    to_own = _change(fit, fit.coordinates.from_user @ coordinates.to_user)
    precision = to_own.T @ fit.information @ to_own
    return ProductFit(likelihood, coordinates, coef, loss, precision=precision, sample_sizes=())


def _change(fit: Fit, of_columns: Floats) -> Floats:
    """Extend a change of one block's coordinates to all the coefficients."""
    layout = fit.likelihood.layout
    return layout.whole_map(np.eye(layout.blocks), of_columns)


def _with_weightless_rows(training: TrainingSet, features: Floats) -> TrainingSet:
    """Return the training set with more rows, which shape its coordinates but add nothing to its loss."""
    padding = (0, len(features))
    smoothing = training.smoothing
    if smoothing is not None:
        smoothing = np.pad(smoothing, padding)
    return replace(
        training,
        features=np.vstack([training.features, features]),
        codes=np.pad(training.codes, padding),
        weights=np.pad(training.weights, padding),
        smoothing=smoothing,
        accepted=True,
    )
