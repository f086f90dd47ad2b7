"""SLSQP, and solvers that users register."""

import pickle

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from evsolve import EvidentialLogisticRegression, InputError, SolverError, register_solver
from evsolve.solvers import registry, slsqp
from evsolve.solvers.registry import register_if_imported
from tests import known

U = np.random.default_rng(0).dirichlet(np.ones(3), 12)


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))


@pytest.fixture(scope="module")
def wine():
    table = known.table("wine.csv")
    return table[["alcohol", "malic_acid"]], table["cultivar"]


@pytest.mark.parametrize(
    "options", [{}, {"mode": "normal"}, {"l2": 2.0}, {"l1": 1.0}, {"soft_targets": True}], ids=str
)
def test_slsqp_gives_the_batched_solvers_possibilities(wine, options):
    ours, theirs = (
        EvidentialLogisticRegression(solver=name, **options).fit(*wine) for name in ("auto", "slsqp")
    )
    expected = ours.class_possibility([12.85, 1.6], U)
    assert ((expected > 0.01) & (expected < 0.99)).any()
    np.testing.assert_allclose(theirs.class_possibility([12.85, 1.6], U), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("y", "at", "expected"),
    [
        ([0, 0, 1, 0, 1, 0, 1, 1], 7, [0.043864, 0.498525, 0.457611]),
        ([0, 0, 0, 1, 1, 1], 6, [0, 0.92231, 0.07769]),
    ],
)
def test_a_registered_solver_runs_the_whole_job_and_travels_with_the_model(y, at, expected):
    register_solver("mine", slsqp.solve)
    model = EvidentialLogisticRegression(solver="mine").fit(np.arange(1.0, len(y) + 1)[:, None], y)
    del registry._REGISTRY["mine"]
    belief = pickle.loads(pickle.dumps(model)).predict_belief([[at]])
    np.testing.assert_allclose(belief.mass[0, 1:], expected, atol=1e-5)
    assert set(belief.solver_counts) == {"mine"}


@pytest.mark.parametrize("options", [{}, {"l1": 1.0}, {"mode": "normal"}], ids=str)
def test_problems_are_smooth_and_carry_their_true_gradient(wine, options):
    seen = {}

    def spy(problem):
        seen[problem.kind] = problem
        return slsqp.solve(problem)[0]

    register_solver("spy", spy)
    EvidentialLogisticRegression(solver="spy", **options).fit(*wine).class_possibility([12.85, 1.6], U)
    assert set(seen) == {"fit", options.get("mode", "exact")}
    for problem in seen.values():
        assert problem.matrix.shape == (len(problem.bounds), len(problem.start))
        numeric = approx_fprime(problem.start, lambda point, p=problem: p.loss_and_gradient(point)[0], 1e-7)
        np.testing.assert_allclose(problem.loss_and_gradient(problem.start)[1], numeric, atol=1e-4)


@pytest.mark.parametrize("mode", ["exact", "normal"])
@pytest.mark.parametrize(
    ("solve", "message"),
    [
        (lambda problem: (problem.start + 0.3, True), "unsolved"),
        (lambda problem: problem.start * np.nan, "could not maximise"),
        (lambda problem: 1 / 0, "ZeroDivisionError"),
        (lambda problem: [1.0], "must return a point"),
    ],
)
def test_a_bad_solver_gives_an_error_and_never_a_number(wine, mode, solve, message):
    register_solver("bad", solve)
    with pytest.raises(SolverError, match=message):
        EvidentialLogisticRegression(mode=mode, solver="bad").fit(*wine).class_possibility([12.85, 1.6], U)


def test_registration_refuses_taken_names_and_what_is_no_function():
    for name, solve in ("newton", print), ("ECOS", print), ("", print), ("mine", 3):
        with pytest.raises(InputError):
            register_solver(name, solve)
    with pytest.raises(InputError, match="Cannot import"):
        register_if_imported("evsolve.solvers.slsqp:absent")
