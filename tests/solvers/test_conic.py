"""The conic solvers on separated data, what they are credited with, and the guard on cvxpy's internals."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from evsolve.model.problems import Status
from evsolve.solvers.base import Chain
from evsolve.solvers.external import conic
from evsolve.solvers.external.backends import ExactBackend, Proposal
from evsolve.solvers.external.checked import CheckedExact
from evsolve.solvers.registry import SolverChoice, registered
from tests.known import fitted, table
from tests.samples import fit, sample, simplex

pytestmark = pytest.mark.slow

INTERIOR = [name for name in ("ecos", "clarabel") if name in registered()]


def answers(model, solver, x, log_u, mode="exact", prune=True):
    chain = SolverChoice.of(solver, mode).chain(model)
    chain.solvers[-1].prune = prune
    return chain.solve(x, log_u, 1e-7)


@pytest.mark.parametrize("solver", INTERIOR)
def test_glass(solver):
    frame = table("glass.csv")
    X, y, u = frame.iloc[:, :-1], frame.iloc[:, -1], simplex(0, 2, 6)
    possibility = fit(X, y, solver=solver).class_possibility(X[100:101], u)
    assert_allclose(possibility, fit(X, y).class_possibility(X[100:101], u), atol=1e-6, rtol=0)


@pytest.mark.parametrize("solver", INTERIOR)
@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 3), (2, 4)])
def test_separated_samples_at_rows_inside_and_outside_the_data(seed, classes, solver):
    X, y = sample(seed, rows=5 * classes - 3, features=4, classes=classes, signal=5.0)
    outside, newton, u = fit(X, y, solver=solver), fit(X, y, solver="newton"), simplex(seed, 2, classes)
    assert outside.separated_
    for x in X[5], X[:2].mean(axis=0), 10 * X[6]:
        assert_allclose(outside.class_possibility(x, u), newton.class_possibility(x, u), atol=1e-6, rtol=0)


@pytest.mark.parametrize("solver", INTERIOR)
def test_profiles_on_separated_data(solver):
    outside, newton = fitted("iris", solver=solver), fitted("iris", solver="newton")
    term, values = ("virginica", outside.feature_names_in_[2]), [-5.0, 20.0]
    assert_allclose(
        outside.coefficient_possibility(term, values), newton.coefficient_possibility(term, values), atol=2e-6
    )


@pytest.mark.parametrize(("mode", "solver"), [("exact", "clarabel"), ("normal", "osqp")])
def test_without_pruning_the_solver_answers_even_negligible_problems(mode, solver):
    model = fitted("wine2").model_.fit
    x, log_u = model.likelihood.design[:1], np.log([[[1e-4, 1, 1e-4], [1e-5, 1, 1e-5], [0.9, 0.05, 0.05]]])
    pruned, plain = (answers(model, solver, x, log_u, mode, prune) for prune in (True, False))
    assert (pruned.status == Status.BOUNDED).any()
    assert ((plain.status == Status.SOLVED) == (pruned.status != Status.TRIVIAL)).all()
    assert (plain.iterations[plain.status == Status.SOLVED] > 0).all()
    assert_allclose(plain.possibility, pruned.possibility, atol=1e-6, rtol=0)


@pytest.mark.parametrize("prune", [True, False])
@pytest.mark.parametrize("claim", [Status.NUMERICAL_FAILURE, Status.ITERATION_LIMIT])
def test_a_solver_that_gives_up_on_a_negligible_problem_is_not_credited(claim, prune):
    class Quitter(ExactBackend):
        def propose(self, x, k, log_u, tolerance, state=None):
            return Proposal(None if claim == Status.NUMERICAL_FAILURE else 0 * self.fit.coef, claim, 1)

    model = fitted("wine2").model_.fit
    solver = CheckedExact("quitter", Quitter, model)
    solver.prune = prune
    out = Chain([solver]).attempt(model.likelihood.design[:1], np.log([[[1e-4, 1, 1e-4]]]), 1e-7)
    has_answer = prune or claim == Status.ITERATION_LIMIT
    assert out.status[0, 0, 1] == (Status.BOUNDED if has_answer else Status.NUMERICAL_FAILURE)


def test_clarabel_takes_shorter_steps_after_a_stall(monkeypatch):
    def stalling(problem, solver, options, start, solve=conic.solve):
        return solve(problem, solver, options, start) if "max_step_fraction" in options else cp.SOLVER_ERROR

    monkeypatch.setattr(conic, "solve", stalling)
    model = fit(*sample(0)).model_.fit
    x, log_u = model.likelihood.design[:1], np.log(simplex(0, 1, 3))[None]
    outside, newton = (answers(model, name, x, log_u, prune=False) for name in ("clarabel", "newton"))
    assert_allclose(outside.possibility, newton.possibility, atol=1e-6, rtol=0)


def test_with_an_untested_cvxpy_scs_starts_cold_and_is_still_right(monkeypatch):
    monkeypatch.setattr(cp, "__version__", "9.0.0")
    model = fit(*sample(0, rows=12), l2=1.0).model_.fit
    x, log_u = model.likelihood.design[:1], np.log(simplex(0, 2, 3))[None]
    warm, cold = (
        SolverChoice.of("scs", "exact").chain(model, start).solve(x, log_u, 1e-7) for start in (True, False)
    )
    assert warm.iterations.sum() == cold.iterations.sum() > 0
    assert_allclose(warm.possibility, answers(model, "newton", x, log_u).possibility, atol=1e-6, rtol=0)
