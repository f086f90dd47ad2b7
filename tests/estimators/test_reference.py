"""Every solver against every independent answer."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from evsolve import SeparationError
from evsolve.solvers.registry import registered
from tests.known import MODELS, REGULAR, SEPARATED, fitted, training

pytestmark = pytest.mark.quick

ACCURACY = {"auto": 1e-7, "newton": 1e-7, "ecos": 1e-6, "clarabel": 1e-6, "osqp": 1e-6, "scs": 1e-4}
SETTINGS = [
    pytest.param(
        mode, solver, marks=pytest.mark.skipif(solver == "ecos" and not find_spec("ecos"), reason="no ECOS")
    )
    for mode in ("exact", "normal")
    for solver in ACCURACY
    if (mode, solver) != ("exact", "osqp")
]


def rows_of(name):
    return [(pd.DataFrame([row["x"]]), row) for row in MODELS[name]["rows"]]


def chdage_normal(row):
    """The closed form (26) on statsmodels' fit. The stored value at age 20 is itself 1.5e-7 away from it."""
    X, y = training("chdage")
    result = sm.Logit(y == "Yes", sm.add_constant(X.to_numpy())).fit(disp=False, tol=1e-14)
    x, u = np.array([1, row["x"]["age"]]), np.array(row["u"])
    gap = np.log(u[:, 1] / u[:, 0]) - x @ result.params
    gaps = np.column_stack([np.minimum(gap, 0), np.maximum(gap, 0)])
    expected = np.exp(-(gaps**2) / (2 * x @ result.cov_params() @ x))
    assert_allclose(expected, row["possibility"]["normal"], atol=1.5e-7, rtol=0)
    return expected


@pytest.mark.parametrize(("mode", "solver"), SETTINGS)
@pytest.mark.parametrize("name", REGULAR)
def test_possibilities(name, mode, solver):
    model = fitted(name, mode=mode, solver=solver)
    assert not model.separated_
    assert model.classes_.tolist() == MODELS[name]["classes"]
    assert model.max_log_likelihood_ == pytest.approx(MODELS[name]["max_log_likelihood"], abs=1e-7)
    slow = mode == "exact" and solver not in ("auto", "newton")
    for x, row in rows_of(name)[: 1 if slow else None]:
        expected = chdage_normal(row) if (name, mode) == ("chdage", "normal") else row["possibility"][mode]
        assert_allclose(model.class_possibility(x, row["u"]), expected, atol=ACCURACY[solver], rtol=0)
        assert_allclose(model.predict_proba(x)[0], row["plug_in"], atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", SEPARATED)
def test_possibilities_on_separated_data(name):
    model = fitted(name)
    assert model.separated_
    assert model.max_log_likelihood_ == pytest.approx(MODELS[name]["max_log_likelihood"], abs=1e-7)
    for x, row in rows_of(name):
        assert_allclose(model.class_possibility(x, row["u"]), row["possibility"]["exact"], atol=3e-6, rtol=0)
    with pytest.raises(SeparationError, match="exact mode, soft targets or an l2 penalty"):
        fitted(name, mode="normal")


@pytest.mark.parametrize("solver", [name for name in ("ecos", "clarabel", "scs") if name in registered()])
@pytest.mark.parametrize("name", SEPARATED)
@pytest.mark.slow
def test_conic_solvers_on_separated_data(name, solver):
    x, row = rows_of(name)[0]
    possibility = fitted(name, solver=solver).class_possibility(x, row["u"])
    assert_allclose(possibility, row["possibility"]["exact"], atol=3e-6, rtol=0)


def check_masses(name, mode, solver, rows):
    model = fitted(name, mode=mode, solver=solver)
    two_class_accuracy = 1e-5 if MODELS[name]["separated"] else 2e-6
    for x, row in rows:
        belief = model.predict_belief(x)
        accuracy = two_class_accuracy if len(model.classes_) == 2 else 4 * model.tol
        assert_allclose(belief.mass[0], row["mass"][mode], atol=accuracy, rtol=0)
        assert max(belief.stderr.max(), belief.belief_stderr.max()) <= min(accuracy, model.tol)
    return belief


@pytest.mark.parametrize(
    ("name", "mode"),
    [(name, mode) for name, model in MODELS.items() for mode in model["rows"][0].get("mass", ())],
)
def test_masses(name, mode):
    check_masses(name, mode, "auto", [(x, row) for x, row in rows_of(name) if "mass" in row])


@pytest.mark.parametrize(("mode", "solver"), [each for each in SETTINGS if each.values[1] != "auto"])
def test_each_solver_runs_the_whole_job(mode, solver):
    assert set(check_masses("chdage", mode, solver, rows_of("chdage")[:1]).solver_counts) == {solver}


@pytest.mark.parametrize(("mode", "solver"), [("exact", "clarabel"), ("normal", "osqp"), ("normal", "scs")])
def test_monte_carlo_through_the_programs(mode, solver):
    assert set(check_masses("wine2", mode, solver, rows_of("wine2")[:1]).solver_counts) == {solver}
