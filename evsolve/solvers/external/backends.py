"""What an outside solver must offer. Its answers are proposals: they are checked before they are used."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.problems import Status

_UNCOUNTED = (np.nan, np.nan)


class Proposal(NamedTuple):
    """An outside solver's answer to the fit or to (37), with the status that it claims."""

    coef: Floats | None  # internal coefficients; None where the solver gave up
    claim: Status
    iterations: int
    state: Any = None  # what the solver wants back as the start of a nearby problem
    evaluations: tuple[float, float] = _UNCOUNTED  # of the loss and of the Hessian


class NormalProposal(NamedTuple):
    """An outside solver's answer to (38) as `NormalProgram` states it. Each array is (K - 1, draws)."""

    w: Floats | None
    multipliers: Floats | None
    claim: Status
    iterations: int
    evaluations: tuple[float, float] = _UNCOUNTED


class ExactBackend(ABC):
    """A solver of the fit and of (37), one problem at a time."""

    tolerances: tuple[float, ...] = (1e-9, 1e-11, 1e-7)  # tried in turn until the certificate is narrow

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        self.fit = fit
        self.warm = warm

    @abstractmethod
    def propose(self, x: Floats, k: int, log_u: Floats, tolerance: float, state: Any = None) -> Proposal:
        """Minimise the loss under `likelihood.constraints(x, k, log_u)`; `state` is a solved neighbour's."""


class NormalBackend(ABC):
    """A solver of (38), a stack of draws at a time."""

    tolerances: tuple[float, ...] = (1e-9, 1e-11, 1e-13)
    stack = 128  # the most draws in one call

    def __init__(self, warm: bool = True) -> None:
        self.warm = warm

    @abstractmethod
    def propose(self, root: Floats, violation: Floats, tolerance: float) -> NormalProposal:
        """Minimise |w|² / 2 under root @ w + violation <= 0, for each column of `violation`."""


def normal_multipliers(root: Floats, violation: Floats) -> Floats:
    """Return the multipliers (K - 1, 1) of one problem (38), whose dual is non-negative least squares."""
    whitened = solve_triangular(root, violation[:, 0], lower=True, check_finite=False)
    multipliers, _ = nnls(root.T, whitened)
    return multipliers[:, None]


def most_plausible_start(fit: Fit, x: Floats, k: int, log_u: Floats) -> Floats:
    """Return β* of Proposition 1 at the solution of (38), or the maximiser where (38) does not exist."""
    if not fit.regular:
        return fit.coef
    matrix, bounds = fit.likelihood.constraints(x, k, log_u)
    cross_covariance = matrix @ fit.normal.covariance  # of the constraints with the coefficients
    root = np.linalg.cholesky(cross_covariance @ matrix.T)
    violation = matrix @ fit.coef - bounds
    multipliers = normal_multipliers(root.astype(float), violation[:, None])
    start = fit.coef - cross_covariance.T @ multipliers[:, 0]
    return fit.likelihood.layout.pulled_inside(start, fit.coef)
