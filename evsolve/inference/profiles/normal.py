"""The normal approximation of the coefficients' possibility, in the user's units."""

import numpy as np

from evsolve.belief import GaussianFuzzyVector
from evsolve.errors import InputError
from evsolve.model.fitted import Fit

_MAX_ROUNDING = 1e-5  # of the information on any internal coefficient


def normal_in_user_units(fit: Fit) -> GaussianFuzzyVector:
    """Return the approximation (19) for the coefficients that users see.

    Its precision is zero along directions that the data do not identify.
    """
    layout = fit.likelihood.layout
    to_user, from_user = fit.family.shown_maps(
        layout.to_user(fit.coordinates), layout.from_user(fit.coordinates)
    )
    precision = from_user.T @ fit.information @ from_user

    # Far from zero, what is known of a slope survives only in the last digits of the matrix.
    rounding = np.finfo(float).eps * np.square(np.sqrt(precision.diagonal()) @ np.abs(to_user))
    if (rounding > _MAX_ROUNDING * fit.information.diagonal()).any():
        raise InputError(
            "In these units the precision matrix would be lost to rounding; "
            "centre the features that lie far from zero, and drop those that nearly repeat others."
        )
    return GaussianFuzzyVector(to_user @ fit.coef, precision)
