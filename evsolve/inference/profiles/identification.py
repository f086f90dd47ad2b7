"""Which linear functions of the coefficients the data identify."""

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.model.coordinates import Coordinates


def identified_part(coordinates: Coordinates, functionals: Floats) -> tuple[Floats, Floats]:
    """Return the combinations of some functionals that the data identify.

    Each of the other combinations can take any value at no cost.

    Parameters
    ----------
    coordinates : Coordinates
        Those of the fit.
    functionals : array of shape (count, classes, 1 + encoded columns)
        In the user's units.

    Returns
    -------
    combinations : array of shape (kept, count)
        The weights of the functionals in each identified combination.
    internal : array of shape (kept, classes * rank)
        Those combinations, as functionals of the internal coefficients.
    """
    count = len(functionals)
    constant = functionals[..., :1]
    centred = functionals[..., 1:] - constant * coordinates.origin - constant * coordinates.offset
    standardised = np.concatenate([constant, centred / coordinates.scale], axis=2)
    # A largest entry of 1 lets one tolerance serve every functional.
    largest = np.abs(standardised).max(axis=(1, 2))
    scaling = 1 / np.where(largest > 0, largest, 1.0)  # a difference of thresholds involves no column
    standardised *= scaling[:, None, None]
    combinations = np.diag(scaling)

    by_class = functionals.reshape(-1, functionals.shape[2])
    unscaled = coordinates.functionals(by_class[:, :1], by_class[:, 1:]).reshape(count, -1)
    internal = combinations @ unscaled
    full_rank = coordinates.rank > len(coordinates.scale)
    if full_rank:
        return combinations, internal

    slopes = standardised[..., 1:]
    in_span = (slopes @ coordinates.basis) @ coordinates.basis.T
    outside_span = (slopes - in_span).reshape(count, -1)
    candidates = np.linalg.svd(outside_span, full_matrices=count > outside_span.shape[1])[0].T
    tolerance = max(coordinates.tolerance, 2 * coordinates.training_residual)
    kept = candidates[np.abs(candidates @ outside_span).max(axis=1) <= tolerance]
    return kept @ combinations, kept @ internal
