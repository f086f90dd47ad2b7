"""The normal approximation of the coefficients' possibility, in the user's units."""

import numpy as np
from scipy.linalg import block_diag

from evsolve.belief import GaussianFuzzyVector
from evsolve.errors import InputError
from evsolve.model.fitted import Fit
from evsolve.model.priors import in_user_units


def normal_in_user_units(fit: Fit) -> GaussianFuzzyVector:
    """(19) on the β that users see. Its precision is zero where the data identify nothing."""
    coordinates, blocks = fit.coordinates, np.eye(fit.likelihood.blocks)
    one_class = np.zeros((coordinates.rank, len(coordinates.scale) + 1))
    one_class[0] = 1.0, *coordinates.mean
    one_class[1:, 1:] = (coordinates.basis * coordinates.spread).T * coordinates.scale
    to_user = in_user_units(fit.family, len(blocks), coordinates)
    from_user = block_diag(np.kron(blocks, one_class), np.eye(fit.family.n_gaps))
    if fit.family.ordered:
        layout = fit.family.layout(len(to_user))
        from_user, to_user = from_user @ np.linalg.inv(layout), layout @ to_user
    information = fit.information
    precision = from_user.T @ information @ from_user
    # Far from zero, what is known of a slope survives only in the last digits of the matrix.
    rounding = np.finfo(float).eps * np.square(np.sqrt(precision.diagonal()) @ np.abs(to_user))
    if (rounding > 1e-5 * information.diagonal()).any():
        raise InputError(
            "In these units the precision matrix would be lost to rounding; "
            "centre the features that lie far from zero, and drop those that nearly repeat others."
        )
    return GaussianFuzzyVector(to_user @ fit.coef, precision)
