"""The gap between exact mass functions and others at the same rows, with its standard error."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evsolve._util.arrays import Floats
from evsolve.belief.subsets import subset_sums
from evsolve.inference.predictive.estimates import Estimates, summary_size, vacuous
from evsolve.inference.predictive.monte_carlo import MonteCarlo
from evsolve.inference.predictive.predictor import Predictor
from evsolve.solvers.registry import SolverChoice

_ACCURACY = 0.01  # of each possibility, as a share of tol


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


def against_normal(exact: Predictor, normal: SolverChoice, features: Floats) -> Gaps:
    approximate = replace(exact, solver=normal)
    if exact.fit.family.n_outcomes > 2:
        return _paired(exact, approximate, features)
    theirs = approximate.beliefs(features, np.arange(exact.n_classes))
    gaps = against_given(exact, features, theirs.mass)
    return gaps._replace(gap_stderr=gaps.gap_stderr + np.stack([theirs.stderr, theirs.belief_stderr], axis=1))


def _paired(exact: Predictor, normal: Predictor, features: Floats) -> Gaps:
    """The approximation is the control variate, so that both modes see the same draws."""
    fit, n_classes = exact.fit, exact.n_classes
    mean = np.tile(vacuous(n_classes), (len(features), 1))
    ours, gap = (
        Estimates(part, np.zeros_like(mean), np.zeros(len(mean), np.int64)) for part in (mean, 0 * mean)
    )
    if (known := fit.coordinates.identified(features)).any():
        rows, centre = features[known], exact.plug_in.limit(features[known])[0]
        solver, control = (
            each.solver_at(rows, Counter(), _ACCURACY * min(exact.tol, 1e-2)) for each in (exact, normal)
        )
        average = MonteCarlo(solver, control, centre, exact.plug_in.training.totals, exact.tol, exact.seed)
        for whole, found in (ours, average.run()), (gap, average.difference()):
            whole.mean[known], whole.stderr[known], whole.draws[known] = found

    def by_set(quantities: Floats) -> Floats:
        return quantities[:, summary_size(n_classes) :].reshape(len(features), 2, -1)

    other = ours.mean - gap.mean
    return Gaps(by_set(ours.mean), by_set(other), by_set(ours.stderr), by_set(gap.stderr), ours.draws)
