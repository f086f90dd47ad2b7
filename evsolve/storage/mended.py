"""The mended faults that change the answers of a model saved by an earlier release.

Faults in formulas are reported by `read_design`. Every other one has a function here, which returns a
sentence if the fault touched the model, and None otherwise.
"""

from collections.abc import Callable

import numpy as np

from evsolve._util.messages import listing
from evsolve.inference.fitted_model import FittedModel
from evsolve.model.coordinates import find_coordinates
from evsolve.storage.far_values import NarrowedDesign

_FAR_FROM_ZERO = 1e10  # standard deviations, from which 0.1.0's allowance for rounding showed in the masses

NO_APPROXIMATION = (
    "This model was saved in normal mode, but its data are separated or nearly so, which the release that "
    "saved it overlooked; they have no normal approximation, so the model opens in exact mode."
)


def _rank_by_fixed_tolerance(model: FittedModel) -> str | None:
    """Release 0.1.0 dropped a combination of columns by its spread alone, whatever their rounding."""
    if model.evidence.span is not None:  # the penalty identifies every direction
        return None
    training = model.evidence.training
    prior = model.evidence.prior
    units = prior.units(training.features, training.weights)
    functionals = prior.functionals(training.family, units)
    lasso = None
    if prior.l1:
        lasso = prior.l1 * units
    earlier = find_coordinates(training.features, training.weights, functionals, lasso, truncate=True)
    if earlier.rank == model.fit.coordinates.rank:
        return None
    if earlier.rank < model.fit.coordinates.rank:
        fault = "could drop a combination of this model's nearly collinear columns that holds information"
    else:
        fault = "took the rounding of this model's collinear columns for information"
    return f"evsolve 0.1.0 {fault}; that is mended, so the masses may differ from those that it gave."


def _far_from_zero(model: FittedModel) -> str | None:
    """Release 0.1.0 lost accuracy on a column whose spread is tiny beside its distance from zero."""
    features = model.evidence.dense().training.features
    deviation = (features - features[0]).std(axis=0)
    far = (deviation > 0) & (np.abs(features[0]) > _FAR_FROM_ZERO * deviation)
    if not far.any():
        return None
    return (
        "This model has a column that varies only in its last digits, where evsolve 0.1.0 lost accuracy; "
        "that is mended, so the masses may differ from those that it gave."
    )


def _far_values(model: FittedModel) -> str | None:
    """Release 0.1.0 could lose the other values of a column in rounding, beside one that lies very far."""
    if not isinstance(model.evidence.design, NarrowedDesign):
        return None
    return (
        "This model has a training value so far from the others that evsolve 0.1.0 could lose them in "
        "rounding; that is mended, so the masses may differ from those that it gave."
    )


def _crossing_thresholds(model: FittedModel) -> str | None:
    """Release 0.2.0 let the thresholds on either side of an empty class cross, in its quasi-Newton steps."""
    fit = model.fit
    if model.mode != "exact" or fit.likelihood.guards_its_domain:
        return None
    partly_separated = fit.separation is not None and fit.separation.free.shape[1] < fit.likelihood.size
    if not (partly_separated or fit.regular or model.evidence.prior.random):
        return None
    return (
        "The release that saved this model could give wrong masses where a middle class has no training "
        "rows, as here; they are now right, and may differ from those it gave."
    )


def _constant_columns(model: FittedModel) -> str | None:
    """Release 0.2.0 penalised constant columns in the user's units, although it standardised the others."""
    evidence = model.evidence.dense()
    training = evidence.training
    constant = evidence.prior.units(training.features, training.weights) == 0
    if not constant.any():
        return None
    names = np.array(model.evidence.design.feature_names)[constant]
    return (
        f"In the training rows {listing(names.tolist())} never varied, so a new row with another value there "
        "now gets total ignorance; the release that saved this model gave masses that depended on the units."
    )


# Each fault, with the last file format of a release that had it.
_FAULTS: list[tuple[int, Callable[[FittedModel], str | None]]] = [
    (1, _rank_by_fixed_tolerance),
    (1, _far_from_zero),
    (1, _far_values),
    (2, _crossing_thresholds),
    (2, _constant_columns),
]


def mended_faults(version: int, model: FittedModel) -> list[str]:
    """Return a sentence for each fault that touched this model, which was read from a file of that format."""
    sentences = [describe(model) for last_version, describe in _FAULTS if version <= last_version]
    return [sentence for sentence in sentences if sentence is not None]
