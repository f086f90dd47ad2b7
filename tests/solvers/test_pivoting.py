"""Block principal pivoting against an enumeration of the active sets."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evsolve._simd.jit import kernel
from evsolve._simd.lanes import WIDTH
from evsolve.solvers.newton import pivoting
from evsolve.solvers.newton.pivoting import Pivoting, relax, set_covariance, solve_multipliers


@kernel
def _solve(work, logit_covariance, k, sweeps):
    set_covariance(work, logit_covariance, 0, k)
    relax(work, sweeps)
    return solve_multipliers(work)


def pivoted(logit_covariance, k, violation, sweeps=0):
    """Return the multipliers (K - 1, WIDTH) and the number of passes."""
    work = Pivoting.for_classes(len(logit_covariance))
    work.violation[:, :WIDTH] = violation
    passes = _solve(work, logit_covariance, k, sweeps)
    return work.multipliers[:, :WIDTH], passes


def against(logit_covariance, k):
    identity = np.eye(len(logit_covariance))
    contrasts = np.delete(identity, k, axis=0) - identity[k]
    return contrasts @ logit_covariance @ contrasts.T


def enumerated(covariance, violation):
    """Return the multipliers of the active set that meets the optimality conditions."""
    for held in map(np.array, product([False, True], repeat=len(violation))):
        multipliers = np.zeros(len(violation))
        multipliers[held] = np.linalg.solve(covariance[np.ix_(held, held)], violation[held])
        if multipliers.min() >= 0 and (covariance @ multipliers >= violation - 1e-9).all():
            return multipliers
    raise AssertionError("no active set is optimal")


@pytest.mark.parametrize("sweeps", [0, 1, 3])
@pytest.mark.parametrize("n_classes", [2, 3, 4, 7])
def test_every_lane_gets_the_optimal_multipliers(n_classes, sweeps):
    rng = np.random.default_rng(n_classes)
    for k in range(n_classes):
        root = rng.normal(size=(n_classes, n_classes))
        violation = rng.normal(size=(n_classes - 1, WIDTH))
        multipliers, passes = pivoted(root @ root.T, k, violation, sweeps)
        expected = [enumerated(against(root @ root.T, k), lane) for lane in violation.T]
        assert passes > 0
        assert_allclose(multipliers.T, expected, rtol=1e-8, atol=1e-10)


def test_a_feasible_maximum_has_no_multipliers():
    multipliers, passes = pivoted(np.eye(3), 1, np.array([[-1.0], [0.0]]))
    assert passes == 1 and not multipliers.any()


def test_a_constraint_that_just_holds_does_not_cycle():
    covariance = against(0.1 * np.eye(3), 0)
    multipliers, passes = pivoted(0.1 * np.eye(3), 0, covariance @ [[0.7], [0.0]])
    assert passes > 0
    assert_allclose(multipliers[:, 0], [0.7, 0.0], atol=1e-14)


def test_single_exchanges_finish_what_block_exchanges_do_not():
    rng = np.random.default_rng(0)
    most_passes = 0
    for _ in range(50):
        root = rng.normal(size=(12, 12)) * np.logspace(0, -2, 12)
        violation = rng.normal(size=(11, WIDTH))
        multipliers, passes = pivoted(root @ root.T, 0, violation)
        slack = against(root @ root.T, 0) @ multipliers - violation
        assert passes > 0 and multipliers.min() >= 0 and slack.min() > -1e-8
        assert_allclose(slack[multipliers > 0], 0.0, atol=1e-8)
        most_passes = max(most_passes, passes)
    assert most_passes > pivoting._BLOCK_PASSES + 1
