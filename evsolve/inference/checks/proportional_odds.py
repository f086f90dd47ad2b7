"""The score test that an ordinal model's slopes are the same at every threshold.

The alternative lets each slope differ at each threshold after the first. It is never fitted: the test needs
only its gradient and expected information at the ordinal fit.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import orth

from evsolve._util.arrays import Floats, row_blocks
from evsolve.inference.checks.plain_fit import PlainFit

MAX_COEFFICIENTS = 3000  # of the alternative, whose information is a square matrix of that size
_RANK_TOLERANCE = 1e-9


class ScoreTest:
    """The evidence against equal slopes in a regular ordinal fit with three or more classes."""

    def __init__(self, plain: PlainFit) -> None:
        self._coordinates = plain.fit.coordinates
        gradient, information = _derivatives(plain)
        n_thresholds, n_columns = gradient.shape
        self._n_later = n_thresholds - 1

        # The ordinal model's own parameters are each threshold's constant, and the slopes that all share.
        columns = np.eye(n_columns)
        constants = np.kron(np.eye(n_thresholds), columns[:, :1])
        shared_slopes = np.tile(columns[:, 1:], (n_thresholds, 1))
        own = np.hstack([constants, shared_slopes])
        extra = np.arange(gradient.size).reshape(gradient.shape)[1:, 1:].ravel()

        # Fitting the own parameters uses up part of the information on the extra ones.
        with_own = information @ own
        cross = with_own[extra]
        used_up = cross @ np.linalg.solve(own.T @ with_own, cross.T)
        self._information = information[np.ix_(extra, extra)] - used_up
        self._gradient = gradient[1:, 1:]

    def of_all(self) -> tuple[float, int]:
        """Return the statistic and its degrees of freedom for all the slopes at once."""
        return _statistic(self._gradient.ravel(), self._information)

    def of_features(self, positions: Sequence[int]) -> tuple[float, int]:
        """Return the statistic and its degrees of freedom if only these features' slopes may differ."""
        internal = self._from_features(positions)
        n_slopes, count = internal.shape
        if not count:
            return 0.0, 0
        later = self._n_later
        half = self._information.reshape(-1, n_slopes) @ internal
        information = internal.T @ half.reshape(later, n_slopes, later * count)
        gradient = self._gradient @ internal
        return _statistic(gradient.ravel(), information.reshape(later * count, -1))

    def _from_features(self, positions: Sequence[int]) -> Floats:
        """Return an orthonormal basis of the internal columns that the centred features span."""
        coordinates = self._coordinates
        standardised = (coordinates.basis[list(positions)] * coordinates.spread).T
        if not standardised.any():
            return standardised[:, :0]
        return np.asarray(orth(standardised, _RANK_TOLERANCE))


def _derivatives(plain: PlainFit) -> tuple[Floats, Floats]:
    """Return the alternative's gradient (thresholds, columns), and its information as a square matrix."""
    fit = plain.fit
    family = fit.family
    likelihood = fit.likelihood
    design = likelihood.layout.column_part(likelihood.design)
    counts = likelihood.counts
    n_thresholds = family.n_queries
    n_columns = design.shape[1]

    gradient = np.zeros((n_thresholds, n_columns))
    information = np.zeros((n_thresholds, n_columns, n_thresholds, n_columns))
    for rows in row_blocks(len(design), n_thresholds * (n_thresholds + n_columns)):
        block = design[rows]
        logits = (family.queries(block) @ fit.coef).reshape(len(block), n_thresholds)
        slopes, _ = family.row_derivatives(logits, counts[rows])
        expected = likelihood.weights[rows, None] * family.probabilities_of(logits)
        _, curvature = family.row_derivatives(logits, expected)
        gradient += slopes.T @ block
        for one, other in np.argwhere(curvature.any(axis=0)):  # only neighbouring thresholds interact
            information[one, :, other] += (block.T * curvature[:, one, other]) @ block
    return gradient, information.reshape(gradient.size, -1)


def _statistic(gradient: Floats, information: Floats) -> tuple[float, int]:
    """Return the score statistic, and the number of directions that carry information."""
    values, vectors = np.linalg.eigh(information)
    informed = values > _RANK_TOLERANCE * values[-1]
    along = gradient @ vectors[:, informed]
    return float((along**2 / values[informed]).sum()), int(informed.sum())
