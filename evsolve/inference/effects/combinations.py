"""A weighted sum of coefficients, with its profile-likelihood interval and its test of zero."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evsolve._util.messages import quote
from evsolve.belief.labels import finite_floats
from evsolve.errors import InputError
from evsolve.inference.effects.results import ESTIMATES, labelled, zero_cells
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.cut import Cut
from evsolve.inference.profiles.terms import Terms

_ODDS_RATIOS = ("odds_ratio", "odds_ratio_lower", "odds_ratio_upper")


def linear_combination(model: FittedModel, cut: Cut, terms: Terms, weights: Any) -> pd.DataFrame:
    """Return the table that the estimators' `linear_combination` describes."""
    by_position = _checked_weights(terms, weights)
    profile = terms.sum_profile(model.profile_solver(), by_position)
    estimates = [profile.estimate(), *profile.ends(cut.excess)]
    excess = profile.excess(np.zeros((1, 1)), enough=np.inf).item()
    record = dict(zip(ESTIMATES, estimates, strict=True)) | zero_cells(model, cut, excess)

    has_intercept = any(term < terms.n_intercepts for _, term in by_position)
    if model.fit.family.has_odds_ratios and not has_intercept:
        with np.errstate(over="ignore"):
            record.update(zip(_ODDS_RATIOS, np.exp(estimates), strict=True))
    return labelled([record], cut)


def _checked_weights(terms: Terms, weights: Any) -> dict[tuple[int, int], float]:
    """Return the weights that are not zero, by the positions (class, term) of their coefficients."""
    if not isinstance(weights, Mapping | pd.Series):
        raise InputError("Give a weight for each term, as in {'age': 10} or {'vic': 1, 'age:vic': 1}.")
    by_position: dict[tuple[int, int], float] = {}
    for coefficient, weight in weights.items():
        number = finite_floats(weight, f"The weight of {quote(coefficient)}")
        if number.ndim:
            raise InputError(f"The weight of {quote(coefficient)} must be one number.")
        position = terms.find(coefficient)
        by_position[position] = by_position.get(position, 0.0) + float(number)
    by_position = {position: weight for position, weight in by_position.items() if weight}
    if not by_position:
        raise InputError("At least one term needs a weight other than zero.")
    return by_position
