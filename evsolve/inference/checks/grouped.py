"""Observed against expected counts, where many observations share a row or the values of their columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import gammaln, kl_div

from evsolve._util.arrays import Floats, distinct_rows
from evsolve._util.checks import checked_range
from evsolve._util.wording import message, option
from evsolve.errors import InputError
from evsolve.inference.checks.plain_fit import PlainFit, obstacle
from evsolve.inference.evidence import Evidence
from evsolve.model.fitted import Fit

_LEAST_MEAN_GROUP = 5  # observations; with fewer, rows that happen to be equal are not taken for groups
# The statistics are near enough to chi-squared if the expected counts have this mean, and few are under 1.
_LEAST_MEAN_COUNT = 5
_MOST_SMALL_COUNTS = 0.2
_DISPERSIONS = (1e-2, 1e6)


@dataclass(frozen=True)
class GroupedCounts:
    """The counts (groups, K) of each class in each group, as observed and as the model expects them."""

    observed: Floats
    expected: Floats
    df: int  # the counts that are free to vary, less the parameters fitted to them

    @classmethod
    def of(cls, plain: PlainFit) -> Self | None:
        """Return the counts, or None if the data are not grouped.

        With trials each row of the user's table is a group, so that replicates can show their scatter.
        Otherwise rows with equal features form one.
        """
        training = plain.training
        if plain.has_trials:
            _, first_rows, group_of = np.unique(plain.source, return_index=True, return_inverse=True)
        else:
            first_rows, group_of, _ = distinct_rows(training.features + 0.0)  # adding turns -0.0 into 0.0
            if training.weights.sum() < _LEAST_MEAN_GROUP * len(first_rows):
                return None

        observed = np.zeros((len(first_rows), training.n_classes))
        np.add.at(observed, (group_of, training.codes), training.weights)
        expected = observed.sum(axis=1, keepdims=True) * plain.probabilities(first_rows)
        n_possible = expected.size
        if plain.fit.separation is not None:  # a count that separation rules out cannot vary
            n_possible = np.count_nonzero(expected + observed)
        return cls(observed, expected, int(n_possible) - len(first_rows) - plain.n_finite_parameters)

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood that the model loses against one that fits each group exactly."""
        return max(2 * float(kl_div(self.observed, self.expected).sum()), 0.0)

    @property
    def log_orderings(self) -> float:
        """The logarithm of the number of orders in which the groups' observations could have come."""
        sizes = self.observed.sum(axis=1)
        return float(gammaln(sizes + 1).sum() - gammaln(self.observed + 1).sum())

    def pearson(self, least_expected: float = np.finfo(float).tiny) -> float:
        """Return Pearson's statistic, in which no square is divided by less than `least_expected`."""
        squares = np.square(self.observed - self.expected)
        with np.errstate(over="ignore"):
            return float((squares / np.maximum(self.expected, least_expected)).sum())

    @property
    def dispersion(self) -> float:
        """The variance of the counts, as a multiple of what the model allows. `df` must be positive."""
        return self.pearson() / self.df

    @property
    def sparse(self) -> bool:
        """Whether the expected counts are too small for either statistic to be chi-squared."""
        possible = self.expected[self.expected > 0]
        return bool(possible.mean() < _LEAST_MEAN_COUNT or np.mean(possible < 1) > _MOST_SMALL_COUNTS)


def chosen_dispersion(dispersion: Any, fit: Fit, evidence: Evidence) -> float:
    """Return the number that the user's `dispersion` stands for.

    "auto" is Pearson's estimate, but at least 1: counts that happen to fit well must not narrow an interval.
    """
    if not isinstance(dispersion, str):
        return checked_range("dispersion", dispersion, *_DISPERSIONS)
    if dispersion != "auto":
        raise InputError(
            message('{} must be a number or "auto", not {}.', option("dispersion"), repr(dispersion))
        )

    def refusal(reason: str) -> InputError:
        return InputError(
            message("{} cannot estimate the dispersion, since {}.", option("dispersion", "auto"), reason)
        )

    in_the_way = obstacle(fit, evidence)
    if in_the_way:
        raise refusal(f"the model has {in_the_way}")
    counts = GroupedCounts.of(PlainFit.of(fit, evidence))
    if counts is None:
        raise refusal("the data are not grouped: that takes trials, or many rows with the same values")
    if counts.df < 1:
        raise refusal("the model fits every group exactly")
    if counts.dispersion > _DISPERSIONS[1]:
        raise refusal("the model all but rules out some counts that were observed")
    return max(counts.dispersion, 1.0)
