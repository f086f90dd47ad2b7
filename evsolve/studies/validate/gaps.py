"""The gap between exact mass functions and others at the same rows, with its standard error."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.belief.subsets import singletons, subset_sums
from evsolve.inference.predictive.estimates import Estimates, summary_size, vacuous_quantities
from evsolve.inference.predictive.predictor import Predictor
from evsolve.inference.predictive.routes.averages import MonteCarloRoute, Rows
from evsolve.solvers.registry import SolverChoice

_MASS, _BELIEF = range(2)  # along the middle axis of a table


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
    """Return the gaps to another program's masses. They have no error: their noise is part of the gap."""
    ours = exact.beliefs(features, np.arange(exact.n_classes))
    stderr = np.stack([ours.stderr, ours.belief_stderr], axis=1)
    return Gaps(_with_beliefs(ours.mass), _with_beliefs(mass), stderr, stderr, ours.draws)


def against_classes(exact: Predictor, features: Floats, given: Floats, slack: float) -> Gaps:
    """Return the gaps to each class's belief and plausibility, `given` (rows, 2, K) and good to `slack`.

    Nothing is known of the other sets, so they get the exact values.
    """
    gaps = against_given(exact, features, np.zeros((1, 1 << exact.n_classes)))
    other = gaps.exact.copy()
    stderr = np.zeros_like(gaps.exact)
    alone = singletons(exact.n_classes)
    all_but_one = -1 - alone
    # A class's plausibility is 1 less the belief of all the others.
    for sets, beliefs in [(all_but_one, 1 - given[:, 1]), (alone, given[:, 0])]:
        ours = gaps.exact[:, _BELIEF, sets]
        so_far = other[:, _BELIEF, sets]
        nearest = np.clip(ours, beliefs - slack, beliefs + slack)
        # With two classes each set is given twice, and the worse value counts.
        worse = np.abs(nearest - ours) > np.abs(so_far - ours)
        other[:, _BELIEF, sets] = np.where(worse, nearest, so_far)
        stderr[:, _BELIEF, sets] = gaps.gap_stderr[:, _BELIEF, sets]
    other[:, _MASS, alone] = other[:, _BELIEF, alone]
    stderr[:, _MASS, alone] = stderr[:, _BELIEF, alone]
    return gaps._replace(other=other, gap_stderr=stderr)


def against_normal(exact: Predictor, normal: SolverChoice, features: Floats) -> Gaps:
    """Return the gaps to the normal approximation, which the solver `normal` computes."""
    approximate = replace(exact, solver=normal)
    route = replace(exact, draws=None).route
    if isinstance(route, MonteCarloRoute):
        return _paired(route, approximate, features)
    theirs = approximate.beliefs(features, np.arange(exact.n_classes))
    gaps = against_given(exact, features, theirs.mass)
    their_stderr = np.stack([theirs.stderr, theirs.belief_stderr], axis=1)
    return gaps._replace(gap_stderr=gaps.gap_stderr + their_stderr)


def _paired(exact: MonteCarloRoute, normal: Predictor, features: Floats) -> Gaps:
    """Average both modes over the same draws, so that most of the noise cancels from their gap."""
    n_classes = normal.n_classes
    ours = vacuous_quantities(len(features), n_classes)
    gap = Estimates(np.zeros_like(ours.mean), np.zeros_like(ours.stderr), np.zeros_like(ours.draws))
    known = exact.fit.coordinates.identified(features)
    if known.any():
        centre = exact.solver.plug_in.limit(features[known]).probabilities
        estimates = []
        gaps = []
        for average in exact.averages(Rows(features[known], centre, Counter(), rival=normal)):
            estimates.append(average.run())
            gaps.append(average.gap())
        ours.put(known, Estimates.joined(estimates))
        gap.put(known, Estimates.joined(gaps))

    def by_set(quantities: Floats) -> Floats:
        return quantities[:, summary_size(n_classes) :].reshape(len(features), 2, -1)

    other = ours.mean - gap.mean
    return Gaps(by_set(ours.mean), by_set(other), by_set(ours.stderr), by_set(gap.stderr), ours.draws)
