"""Warm starts, fall-backs, and the checks on outside solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evsolve import InputError, SolverError
from evsolve.model.problems import Status
from evsolve.solvers import cache, registry
from evsolve.solvers.external.backends import ExactBackend, Proposal
from evsolve.solvers.newton.batched import FullNewton, QuasiNewton
from evsolve.solvers.registry import Backends, SolverChoice
from tests.known import fitted, table
from tests.samples import fit, sample, simplex


@pytest.mark.parametrize(
    ("name", "mode", "solver", "draws", "accuracy"),
    [
        ("wine2", "exact", "newton", 500, 1e-7),
        ("iris", "exact", "newton", 100, 1e-7),
        ("wine2", "normal", "newton", 500, 1e-7),
        ("wine2", "exact", "scs", 12, 1e-6),
        ("wine2", "normal", "osqp", 500, 1e-6),
    ],
)
def test_warm_starts_save_iterations_and_change_no_answer(name, mode, solver, draws, accuracy):
    model = fitted(name).model_.fit
    x = model.likelihood.design[70:71]
    log_u = np.log(np.random.default_rng(0).dirichlet([1, 6, 1], draws))[None]
    warm, cold = (
        SolverChoice.of(solver, mode).chain(model, start).solve(x, log_u, 1e-8) for start in (True, False)
    )
    assert warm.iterations.sum() < 0.9 * cold.iterations.sum()
    assert_allclose(warm.possibility, cold.possibility, atol=accuracy, rtol=0)


def test_the_cache_is_bounded():
    assert cache.WarmStarts.empty(6, 4000).points.size <= cache.MAX_ENTRIES
    model = fitted("wine2")
    model.class_possibility([[13, 2]], simplex(0, 5000, 3))
    starts = model.model_.predictor.chain().solvers[0]._work.cache
    assert starts.stored.max() > cache.MAX_SLOTS >= starts.points.shape[1]


@pytest.mark.parametrize("options", [{}, {"l2": 2.0}, {"l1": 2.0}, {"l1": 1.0, "l2": 1.0}])
@pytest.mark.parametrize("classes", [2, 4])
def test_newton_agrees_with_the_program(classes, options):
    X, y = sample(3, rows=50, classes=classes)
    weights, u = 1 + np.arange(50) % 2 / 2, simplex(0, 4, classes)
    newton, program = (fit(X, y, weights, solver=name, **options) for name in ("newton", "clarabel"))
    assert_allclose(
        newton.class_possibility(X[:1], u), program.class_possibility(X[:1], u), atol=1e-6, rtol=0
    )


@pytest.mark.parametrize(
    ("broken", "answering"),
    [((QuasiNewton,), "newton (full Hessian)"), ((QuasiNewton, FullNewton), registry.fallback("exact"))],
)
def test_auto_hands_on_what_is_not_solved(monkeypatch, broken, answering):
    X, y = sample(0, classes=2)
    expected = fit(X, y, l2=0.5).predict_belief(X[:1]).mass
    for solver in broken:
        monkeypatch.setattr(solver, "complete", lambda *_: None)
    belief = fit(X, y, l2=0.5).predict_belief(X[:1])
    assert set(belief.solver_counts) == {answering}
    assert_allclose(belief.mass, expected, atol=1e-6)


class Boaster(ExactBackend):
    def propose(self, x, k, log_u, tolerance, state=None):
        return Proposal(self.fit.coef + 0.1, Status.SOLVED, 1)


def test_a_false_claim_of_success_is_an_error(monkeypatch):
    monkeypatch.setitem(registry._REGISTRY, "boaster", Backends(exact=Boaster))
    X, y = sample(0)
    with pytest.raises(SolverError, match=r"boaster left .* unsolved \(inaccurate"):
        fit(X, y, solver="boaster").class_possibility(X[:1], simplex(0, 5, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "gurobi"}, "not installed"),
        ({"solver": "osqp"}, "no exponential cones"),
        ({"mode": "rough"}, "mode must be"),
        ({"mode": "normal", "l1": 1.0}, "no Hessian"),
        ({"l2": -1}, "l2 must be"),
        ({"tol": 1e-9}, "limit"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_the_fit(options, message):
    with pytest.raises(InputError, match=message):
        fit(*sample(0), **options)


@pytest.mark.parametrize("name", ["iris", "wine", "ionosphere", "sonar", "glass"])
@pytest.mark.slow
def test_separated_data_sets_predict_their_rows_with_narrow_certificates(name):
    frame = table(f"{name}.csv")
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    model, rng = fit(X, y), np.random.default_rng(0)
    assert model.separated_
    belief = model.predict_belief(X[:: 1 if y.nunique() == 2 else 10 * (y.nunique() - 2)])
    assert belief.plug_in_unique.all() and belief.stderr.max() <= model.tol
    for row in rng.integers(len(X), size=20):
        x, u = X[row : row + 1], simplex(row, -(-10 // (y.nunique() - 1)), y.nunique())
        possibility, (lower, upper) = model.class_possibility(x, u), model.certify(x, u)
        assert (upper - lower).max() < 1e-5
        assert (lower - 1e-7 <= possibility).all() and (possibility <= upper + 1e-7).all()


@pytest.mark.parametrize("weight", [1.0, 1e3, 1e6])
@pytest.mark.parametrize("seed", range(8))
def test_saturated_models_where_the_first_metric_misleads(seed, weight):
    X, y = sample(seed, rows=8, features=7, classes=4)
    model = fit(X, y, weight * np.arange(1, 9), soft_targets=True)
    x, u = X[:2].mean(axis=0), simplex(seed, 30, 4)
    possibility, (lower, upper) = model.class_possibility(x, u), model.certify(x, u)
    assert (upper - lower).max() < 1e-5
    assert (lower - 1e-7 <= possibility).all() and (possibility <= upper + 1e-7).all()
