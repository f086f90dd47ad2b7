"""What an outside solver must offer. Its answers are proposals: they are checked before they are used."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from evsolve._util.arrays import Floats
from evsolve.model.fitted import Fit
from evsolve.model.problems import Status


class Proposal(NamedTuple):
    coef: Floats | None  # internal coefficients; None where the solver gave up
    claim: Status
    iterations: int
    state: Any = None  # what the solver wants back as the start of a nearby problem
    evaluations: tuple[float, float] = (
        np.nan,
        np.nan,
    )  # of the loss and of the Hessian, where they are known


class NormalProposal(NamedTuple):
    """For (38) as `programs.normal.NormalProgram` states it; each array is (K - 1, draws)."""

    w: Floats | None
    multipliers: Floats | None
    claim: Status
    iterations: int
    evaluations: tuple[float, float] = (np.nan, np.nan)


class ExactBackend(ABC):
    """A solver of the fit and of (37), one problem at a time."""

    tolerances: tuple[float, ...] = (1e-9, 1e-11, 1e-7)  # tried in turn until the certificate is narrow

    def __init__(self, fit: Fit, warm: bool = True) -> None:
        self.fit, self.warm = fit, warm

    @abstractmethod
    def propose(self, x: Floats, k: int, log_u: Floats, tolerance: float, state: Any = None) -> Proposal:
        """Minimise the loss under `likelihood.constraints(x, k, log_u)`; `state` is a solved neighbour's."""


class NormalBackend(ABC):
    """A solver of (38), a stack of draws at a time."""

    tolerances: tuple[float, ...] = (1e-9, 1e-11, 1e-13)
    stack = 128

    def __init__(self, warm: bool = True) -> None:
        self.warm = warm

    @abstractmethod
    def propose(self, root: Floats, violation: Floats, tolerance: float) -> NormalProposal:
        """Minimise |w|² / 2 under root @ w + violation <= 0, for each column of `violation`."""


def normal_multipliers(root: Floats, violation: Floats) -> Floats:
    """The multipliers (K - 1, 1) of one problem (38): its dual is a non-negative least-squares problem."""
    return nnls(root.T, solve_triangular(root, violation[:, 0], lower=True, check_finite=False))[0][:, None]


def most_plausible_start(fit: Fit, x: Floats, k: int, log_u: Floats) -> Floats:
    """β* of Proposition 1 at the solution of (38); the maximiser itself where (38) does not exist."""
    if not fit.regular:
        return fit.coef
    matrix, bounds = fit.likelihood.constraints(x, k, log_u)
    gain = matrix @ fit.normal.covariance
    root = np.linalg.cholesky(gain @ matrix.T)
    multipliers = normal_multipliers(root.astype(float), (matrix @ fit.coef - bounds)[:, None])
    start, gaps = fit.coef - gain.T @ multipliers[:, 0], fit.likelihood.gaps
    start[gaps] = np.maximum(start[gaps], fit.coef[gaps] / 2)  # well inside the domain
    return start
