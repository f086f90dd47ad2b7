"""The p-values of chi-squared statistics."""

import numpy as np
from scipy.special import chdtrc

LEAST_CHANCE = float(np.finfo(float).tiny)  # stands for every smaller p-value or possibility


def chi_squared_tail(statistic: float, df: int) -> float:
    """Return the chance of a chi-squared value above the statistic, which is never quite zero."""
    return max(float(chdtrc(df, statistic)), LEAST_CHANCE)
