"""The distribution functions F that turn a logit into a probability.

A new link needs the functions of `Link`, and a kernel: a NamedTuple like `ProbitRows`, for which
`cumulative_kernels` registers the loss of one row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from evsolve._util.arrays import Floats
from evsolve.model.families.cumulative_kernels import LogitRows, ProbitRows

Function = Callable[..., Floats]


class Link(NamedTuple):
    """A distribution function, with what the families need to know about it."""

    name: str
    cdf: Function
    log_cdf: Function
    log_density: Function
    log_density_slope: Function
    quantile: Function
    symmetric: bool  # whether F(-z) = 1 - F(z)
    kernel: Callable[[int], Any] | None  # makes `Packed.own` of a cumulative model, from its number of gaps
    unit: str  # what a table calls logits on this scale

    def log_between(self, upper: Floats, lower: Floats) -> Floats:
        """Return ln(F(upper) - F(lower)) for a symmetric F, taken in the tail where it keeps its digits."""
        with np.errstate(invalid="ignore", divide="ignore"):
            near = self.log_cdf(np.minimum(upper, -lower))
            far = self.log_cdf(np.minimum(lower, -upper))
            log_difference = near + np.log1p(-np.exp(np.minimum(far - near, 0.0)))
            return np.where(upper > lower, log_difference, -np.inf)


def _logistic_log_density(z: Floats) -> Floats:
    return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))


def _logistic_log_density_slope(z: Floats) -> Floats:
    return -np.tanh(z / 2)


def _normal_log_density(z: Floats) -> Floats:
    return -(z * z + np.log(2 * np.pi)) / 2


LOGIT = Link(
    name="logit",
    cdf=special.expit,
    log_cdf=special.log_expit,
    log_density=_logistic_log_density,
    log_density_slope=_logistic_log_density_slope,
    quantile=special.logit,
    symmetric=True,
    kernel=LogitRows,
    unit="Log-odds",
)
PROBIT = Link(
    name="probit",
    cdf=special.ndtr,
    log_cdf=special.log_ndtr,
    log_density=_normal_log_density,
    log_density_slope=np.negative,
    quantile=special.ndtri,
    symmetric=True,
    kernel=ProbitRows,
    unit="Probits",
)
