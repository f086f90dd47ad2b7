"""OSQP's stacks, whose workspaces are used again."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from evsolve.solvers.external import stacked_osqp
from evsolve.solvers.external.backends import normal_multipliers
from evsolve.solvers.external.stacked_osqp import StackedOsqp


def problems(seed, size, n_draws):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(size, size + 1))
    return np.linalg.cholesky(factor @ factor.T), rng.normal(size=(size, n_draws))


@pytest.mark.parametrize("warm", [True, False])
@pytest.mark.parametrize(("size", "n_draws"), [(1, 1), (2, 33), (5, 1), (5, 40)])
def test_answers_are_right_and_do_not_depend_on_earlier_calls(size, n_draws, warm):
    used = StackedOsqp(warm)
    for seed in range(4):
        root, violation = problems(seed, size, n_draws)
        answer = used.propose(root, violation, 1e-9)
        expected = np.hstack([normal_multipliers(root, draw[:, None]) for draw in violation.T])
        assert_allclose(answer.w, -root.T @ expected, atol=1e-6)
        assert_array_equal(answer.w, StackedOsqp(warm).propose(root, violation, 1e-9).w)


def test_a_build_that_hides_its_interrupt_flag_gives_the_same_answers(monkeypatch):
    expected = StackedOsqp().propose(*problems(0, 3, 10), 1e-9)
    monkeypatch.setattr(stacked_osqp, "_interrupt_flag", lambda library: None)
    assert_array_equal(StackedOsqp().propose(*problems(0, 3, 10), 1e-9).w, expected.w)
