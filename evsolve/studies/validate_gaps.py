"""The gap between exact mass functions and others at the same rows, with its standard error."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evsolve.arrays import Floats
from evsolve.belief.subsets import subset_sums
from evsolve.inference.draws import REPLICATES, draws_for
from evsolve.inference.monte_carlo import check_draws, enough_draws
from evsolve.inference.prediction import Predictor
from evsolve.inference.tally import add_draws, new_tallies, summary_size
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
    if exact.n_classes > 2:
        rows = [_paired(exact, approximate, row[None]) for row in features]
        return Gaps(*map(np.array, zip(*rows, strict=True)))
    theirs = approximate.beliefs(features, np.arange(2))
    gaps = against_given(exact, features, theirs.mass)
    return gaps._replace(gap_stderr=gaps.gap_stderr + np.stack([theirs.stderr, theirs.belief_stderr], axis=1))


def _paired(exact: Predictor, normal: Predictor, row: Floats) -> tuple[Floats, Floats, Floats, Floats, int]:
    """Both modes on the same draws, doubled until the scatter of the replicates' differences meets `tol`."""
    fit, n_classes, tol = exact.fit, exact.n_classes, exact.tol
    if not fit.coordinates.identified(row)[0]:
        vacuous = _with_beliefs(np.eye(1, 1 << n_classes, (1 << n_classes) - 1)[0])
        return vacuous, vacuous, 0 * vacuous, 0 * vacuous, 0
    x, draws = fit.coordinates.transform(row), draws_for(n_classes, exact.seed)
    tallies = new_tallies(2, n_classes)
    masses = slice(summary_size(n_classes), summary_size(n_classes) + (1 << n_classes))
    start, stop, resume = 0, enough_draws(tol), False
    while True:
        check_draws(stop, tol)
        for log_u in draws.between(start, stop):
            for at, predictor in enumerate((exact, normal)):
                solutions = predictor.chain().solve(x, log_u[None], _ACCURACY * min(tol, 1e-2), resume)
                add_draws(tallies, np.array([at]), solutions.possibility)
            resume = True
        ours, theirs = _with_beliefs(tallies[:, masses].transpose(0, 2, 1) * (REPLICATES / stop))
        gap_stderr = _stderr(theirs - ours)
        if gap_stderr.max() <= tol:
            return ours.mean(axis=0), theirs.mean(axis=0), _stderr(ours), gap_stderr, stop
        start, stop = stop, 2 * stop


def _stderr(replicates: Floats) -> Floats:
    return replicates.std(axis=0, ddof=1) / np.sqrt(len(replicates))
