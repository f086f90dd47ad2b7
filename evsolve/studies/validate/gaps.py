"""The gap between exact mass functions and others at the same rows, with its standard error."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.belief.subsets import singletons, subset_sums
from evsolve.inference.predictive.averages import Averages
from evsolve.inference.predictive.estimates import Estimates, summary_size, vacuous
from evsolve.inference.predictive.predictor import Predictor
from evsolve.solvers.registry import SolverChoice


class Gaps(NamedTuple):
    """Each table is (rows, 2, 2**K): the masses of all sets, then their beliefs."""

    exact: Floats
    other: Floats
    exact_stderr: Floats
    gap_stderr: Floats
    draws: np.ndarray

    @property
    def gap(self) -> Floats:
        return self.other - self.exact


def _with_beliefs(mass: Floats) -> Floats:
    return np.stack([mass, subset_sums(mass)], axis=-2)


def against_given(exact: Predictor, features: Floats, mass: Floats) -> Gaps:
    """Another program's masses are numbers without an error: its own noise is part of its gap."""
    ours = exact.beliefs(features, np.arange(exact.n_classes))
    stderr = np.stack([ours.stderr, ours.belief_stderr], axis=1)
    return Gaps(_with_beliefs(ours.mass), _with_beliefs(mass), stderr, stderr, ours.draws)


def against_classes(exact: Predictor, features: Floats, given: Floats, slack: float) -> Gaps:
    """`given` (rows, 2, K) holds each class's belief and plausibility, each good to `slack`.

    Nothing is known of the other sets, so they get the exact values.
    """
    gaps = against_given(exact, features, np.zeros((1, 1 << exact.n_classes)))
    alone = singletons(exact.n_classes)
    other, stderr = gaps.exact.copy(), np.zeros_like(gaps.exact)
    for sets, values in (-1 - alone, 1 - given[:, 1]), (alone, given[:, 0]):
        nearest = np.clip(gaps.exact[:, 1, sets], values - slack, values + slack)
        # With two classes each set is given twice, and the worse value counts.
        worse = np.abs(nearest - gaps.exact[:, 1, sets]) > np.abs(other - gaps.exact)[:, 1, sets]
        other[:, 1, sets] = np.where(worse, nearest, other[:, 1, sets])
        stderr[:, 1, sets] = gaps.gap_stderr[:, 1, sets]
    other[:, 0, alone], stderr[:, 0, alone] = other[:, 1, alone], stderr[:, 1, alone]
    return gaps._replace(other=other, gap_stderr=stderr)


def against_normal(exact: Predictor, normal: SolverChoice, features: Floats) -> Gaps:
    approximate = replace(exact, solver=normal)
    if exact.fit.family.n_outcomes > 2 and not exact.plug_in.prior.random:
        return _paired(exact, approximate, features)
    theirs = approximate.beliefs(features, np.arange(exact.n_classes))
    gaps = against_given(exact, features, theirs.mass)
    return gaps._replace(gap_stderr=gaps.gap_stderr + np.stack([theirs.stderr, theirs.belief_stderr], axis=1))


def _paired(exact: Predictor, normal: Predictor, features: Floats) -> Gaps:
    """Both modes see the same draws."""
    fit, n_classes = exact.fit, exact.n_classes
    mean = np.tile(vacuous(n_classes), (len(features), 1))
    ours, gap = (
        Estimates(part, np.zeros_like(mean), np.zeros(len(mean), np.int64)) for part in (mean, 0 * mean)
    )
    if (known := fit.coordinates.identified(features)).any():
        rows, centre = features[known], exact.plug_in.limit(features[known])[0]
        parts = [(each.run(), each.gap()) for each in Averages(exact, rows, centre, Counter(), normal)]
        for whole, found in zip((ours, gap), map(Estimates.joined, zip(*parts, strict=True)), strict=True):
            whole.mean[known], whole.stderr[known], whole.draws[known] = found

    def by_set(quantities: Floats) -> Floats:
        return quantities[:, summary_size(n_classes) :].reshape(len(features), 2, -1)

    other = ours.mean - gap.mean
    return Gaps(by_set(ours.mean), by_set(other), by_set(ours.stderr), by_set(gap.stderr), ours.draws)
