"""Rows that a long table's `Expansion` answers without a pass over the training data."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from evsolve._util.arrays import Floats, Ints
from evsolve.inference.predictive.quadrature import Solve, resolution_for
from evsolve.inference.predictive.row_solver import RowSolver
from evsolve.model.fitted import Fit

_ALLOWED_ERROR = 8e-7  # of a mass, with two classes
_FURTHEST = 7.0  # standard errors: the possibility is then 2e-11, and the series no guide


class Series(NamedTuple):
    """The excess loss of each query as a power series in d, its logit's distance in standard errors."""

    terms: Floats  # (rows, count): with two outcomes, the coefficients of d³ and up
    centre: Floats  # (rows,): the logit of the second outcome
    spread: Floats  # and its standard error
    error: Floats  # of any mass, belief or plausibility

    @classmethod
    def of(cls, fit: Fit, queries: Floats) -> "Series":
        assert fit.expansion is not None
        logits = fit.logits(queries)
        covariance = fit.logit_covariance(queries)
        terms, relative_error = fit.expansion.series(queries)
        error = relative_error * _unassigned_mass(logits, covariance)
        return cls(terms, logits[:, 1], np.sqrt(covariance[:, 1, 1]), error)

    def possibility(self, sides: Ints, z: Floats) -> Floats:
        """Return the possibilities that the logits of some sides reach `z` (sides, nodes)."""
        rows, outcome = np.divmod(sides, 2)
        sign = (2 * outcome - 1)[:, None]
        beyond = np.maximum(z - sign * self.centre[rows, None], 0.0) / self.spread[rows, None]
        d = sign * np.minimum(beyond, _FURTHEST)
        higher = np.zeros_like(z)
        for term in self.terms[rows].T[::-1]:  # Horner's rule
            higher = (higher + term[:, None]) * d
        return np.where(beyond < _FURTHEST, np.exp(-d * d * (0.5 + higher)), 0.0)


def with_series(solver: RowSolver, queries: Floats, solve: Solve) -> tuple[Solve, Floats]:
    """Return `solve`, spared the queries that a series answers, and the error in each query's masses."""
    if not solver.expansion:
        return solve, np.zeros(len(queries))
    series = Series.of(solver.fit, queries)
    trusted = series.error <= _ALLOWED_ERROR * resolution_for(solver.plug_in.training.totals)

    def either(sides: Ints, z: Floats) -> Floats:
        possibility = np.empty_like(z)
        spared = trusted[sides // 2]
        if spared.any():
            possibility[spared] = series.possibility(sides[spared], z[spared])
        if not spared.all():
            possibility[~spared] = solve(sides[~spared], z[~spared])
        return possibility

    return either, np.where(trusted, series.error, 0.0)


def _unassigned_mass(logits: Floats, covariance: Floats) -> Floats:
    """Return roughly the mass on no single class.

    It lies along the faces between two classes a and b, where their logit has the density θ_a θ_b.
    """
    a, b = np.triu_indices(logits.shape[1], 1)
    logs = log_softmax(logits, axis=1)
    spread = np.sqrt(covariance[:, a, a] + covariance[:, b, b] - 2 * covariance[:, a, b])
    growth = 2.5 * spread + spread**2 / 2  # of that density, out to where the errors are greatest
    faces = logs[:, a] + logs[:, b] + np.log(np.sqrt(2 * np.pi) * spread) + growth
    return np.exp(np.minimum(logsumexp(faces, axis=1), 0.0))
