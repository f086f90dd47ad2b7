"""A fit whose coefficients can describe all the rows of an effect at once.

A model's own coefficients describe the directions in which its training rows vary. An effect's rows can leave
those, and then need more coefficients: free ones, or in a span ones that only the penalty holds.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from evsolve._util.arrays import Floats
from evsolve._util.wording import message, option
from evsolve.errors import LimitError
from evsolve.inference.combination import ProductFit
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.fitting import fit_evidence
from evsolve.model.fitted import Fit
from evsolve.model.likelihood import build_likelihood
from evsolve.model.training import TrainingSet
from evsolve.tables.matrices import Matrix
from evsolve.tables.span.coordinates import Span

MAX_JOINT_ROWS = 6000  # of an effect in a span, which compares every pair of them
_ROUNDING = 1e-12  # of the largest inner product: a squared distance from the span below it counts as zero


def in_joint_span(model: FittedModel, features: Matrix) -> tuple[FittedModel, Floats]:
    """Return a model and the rows' features in it, given their features in the design.

    A span has one coordinate for the distance of a single new row. Here each direction in which these rows
    leave it gets its own. A model without a span is returned as it is.
    """
    evidence = model.evidence
    span = evidence.span
    if span is None:
        return model, features
    if features.shape[0] > MAX_JOINT_ROWS:
        template = (
            "An effect of a kernel or wide model can average {} rows at most; give a sample of them as {}."
        )
        raise LimitError(message(template, f"{MAX_JOINT_ROWS // 2:,}", option("over", ...)))

    one_by_one = span.coordinates(features)
    outside = _outside_coordinates(span, features, one_by_one[:, : span.rank])

    def widened(coordinates: Floats, replacement: Floats) -> Floats:
        return np.hstack([coordinates[:, : span.rank], replacement, coordinates[:, span.rank + 1 :]])

    training = evidence.training
    in_training = np.zeros((len(training.weights), outside.shape[1]))
    units = widened(span.units[None], np.ones((1, outside.shape[1])))[0]
    joint = evidence._replace(
        training=replace(training, features=widened(training.features, in_training)),
        prior=replace(evidence.prior, span_units=units),
        span=None,
    )
    fit = fit_evidence(joint, model.predictor.solver)
    return FittedModel.of(joint, fit, model.settings), widened(one_by_one, outside)


def _outside_coordinates(span: Span, features: Matrix, inside: Floats) -> Floats:
    """Return orthonormal coordinates for what the rows have beyond their coordinates `inside` the span."""
    rows = span.scaling.apply(features)
    products = span.kernel.values(span.kernel.compare(span.scaling, rows, rows), span.gamma)
    tolerance = _ROUNDING * products.diagonal().max()
    remainder = products - inside @ inside.T
    if remainder.diagonal().max() <= tolerance:
        return np.zeros((len(inside), 1))
    triangle, order, rank, _ = lapack.dpstrf(remainder, tol=tolerance, lower=True)
    coordinates = np.empty((len(inside), rank))
    coordinates[order - 1] = np.tril(triangle[:, :rank])  # LAPACK counts from 1
    return coordinates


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
