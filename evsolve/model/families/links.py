"""The distribution functions F that turn a logit into a probability. Each is symmetric about zero."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from evsolve._util.arrays import Floats

Function = Callable[..., Floats]


class Link(NamedTuple):
    name: str
    cdf: Function
    log_cdf: Function
    log_density: Function
    log_density_slope: Function
    quantile: Function

    def log_between(self, upper: Floats, lower: Floats) -> Floats:
        """ln(F(upper) - F(lower)), taken in the tail where it keeps its digits."""
        with np.errstate(invalid="ignore", divide="ignore"):
            near, far = self.log_cdf(np.minimum(upper, -lower)), self.log_cdf(np.minimum(lower, -upper))
            return np.where(upper > lower, near + np.log1p(-np.exp(np.minimum(far - near, 0.0))), -np.inf)


def _logistic_log_density(z: Floats) -> Floats:
    return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))


def _logistic_log_density_slope(z: Floats) -> Floats:
    return -np.tanh(z / 2)


def _normal_log_density(z: Floats) -> Floats:
    return -(z * z + np.log(2 * np.pi)) / 2


LOGIT = Link(
    "logit",
    special.expit,
    special.log_expit,
    _logistic_log_density,
    _logistic_log_density_slope,
    special.logit,
)
PROBIT = Link("probit", special.ndtr, special.log_ndtr, _normal_log_density, np.negative, special.ndtri)
