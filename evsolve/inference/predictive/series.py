"""Rows that a long table's `Expansion` answers without a pass over the training data."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from evsolve._util.arrays import Floats, Ints
from evsolve.model.fitted import Fit

_FURTHEST = 7.0  # standard errors: the possibility is then 2e-11, and the series no guide


class Series(NamedTuple):
    terms: Floats  # (rows, count): with two outcomes, those in d³ and up
    centre: Floats  # (rows,): the logit of the second outcome
    spread: Floats  # and its standard error
    error: Floats  # of any mass, belief or plausibility

    @classmethod
    def of(cls, fit: Fit, queries: Floats) -> "Series":
        assert fit.expansion is not None
        logits, covariance = fit.logits(queries), fit.logit_covariance(queries)
        terms, relative_error = fit.expansion.series(queries)
        return cls(
            terms, logits[:, 1], np.sqrt(covariance[:, 1, 1]), relative_error * _doubt(logits, covariance)
        )

    def possibility(self, sides: Ints, z: Floats) -> Floats:
        """As `quadrature.side_possibilities`."""
        rows, sign = sides // 2, (2 * (sides % 2) - 1)[:, None]
        beyond = np.maximum(z - sign * self.centre[rows, None], 0.0) / self.spread[rows, None]
        d, higher = sign * np.minimum(beyond, _FURTHEST), np.zeros_like(z)
        for term in self.terms[rows].T[::-1]:
            higher = (higher + term[:, None]) * d
        return np.exp(-d * d * (0.5 + higher)) * (beyond < _FURTHEST)


def _doubt(logits: Floats, covariance: Floats) -> Floats:
    """About the mass on no single class: two classes' face has the density θ_a θ_b in their logit."""
    (a, b), logs = np.triu_indices(logits.shape[1], 1), log_softmax(logits, axis=1)
    spread = np.sqrt(covariance[:, a, a] + covariance[:, b, b] - 2 * covariance[:, a, b])
    growth = 2.5 * spread + spread**2 / 2  # of that density, out to where the errors are greatest
    faces = logs[:, a] + logs[:, b] + np.log(np.sqrt(2 * np.pi) * spread) + growth
    return np.exp(np.minimum(logsumexp(faces, axis=1), 0.0))
