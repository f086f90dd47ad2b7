"""Standard errors, reproducibility and limits of predicted masses."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evsolve import InputError, LimitError, MassFunctions
from evsolve.belief.subsets import members
from evsolve.inference.predictive import predictor as prediction
from evsolve.inference.predictive.draws import Draws
from tests.known import fitted, training
from tests.samples import fit, sample, simplex


@pytest.mark.parametrize(
    ("name", "mode"), [("wine2", "exact"), ("wine2", "normal"), ("iris", "exact"), ("alligators", "exact")]
)
def test_standard_errors_match_the_scatter_over_seeds(name, mode):
    model, x = fitted(name, mode=mode), training(name)[0][70:71]
    truth = model.set_params(tol=1.5e-4, random_state=1000).predict_belief(x).belief_table()[0]
    results = [model.set_params(tol=1e-3, random_state=seed).predict_belief(x) for seed in range(60)]
    errors = np.array([result.belief_table()[0] - truth for result in results])
    reported = np.sqrt(np.mean([result.belief_stderr[0] ** 2 for result in results], axis=0))
    ratio = errors.std(axis=0)[reported > 1e-4] / reported[reported > 1e-4]
    assert ratio.min() > 0.65 and ratio.max() < 1.4
    assert np.abs(errors).max() < 4e-3 and np.abs(errors.mean(axis=0)).max() < 5e-4


@pytest.mark.parametrize("rows", [30, 3000])
def test_plausibility_is_the_mean_of_the_possibilities(rows):
    X, y = sample(1, rows=rows, classes=4)
    model = fit(X, y)
    possibility = model.class_possibility(X[:1], simplex(0, 100_000, 4))
    plain = [possibility[:, held].max(axis=1).mean() for held in members(4)[1:]]
    assert_allclose(model.predict_belief(X[:1]).plausibility_table()[0, 1:], plain, atol=7e-3)


@pytest.mark.parametrize("signal", [1.0, 30.0])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_row_does_not_depend_on_its_batch_on_earlier_calls_or_on_workers(classes, signal):
    X, y = sample(2, rows=25, classes=classes, signal=signal)
    model = fit(X, y)
    together = model.predict_belief(X).mass
    model.class_possibility(X[:1], simplex(0, 50, classes))
    assert_allclose(model.predict_belief(X[::-1]).mass[::-1], together, atol=1e-10, rtol=0)
    assert_allclose(fit(X, y).predict_belief(X[7:8]).mass, together[7:8], atol=1e-10, rtol=0)
    assert_allclose(fit(X, y, n_jobs=2).predict_belief(X).mass, together, atol=1e-10, rtol=0)


@pytest.mark.slow
def test_programs_run_in_worker_processes():
    X, y = sample(2, classes=2)
    serial, parallel = (
        fit(X, y, mode="normal", solver="clarabel", n_jobs=jobs).predict_belief(X[:3]) for jobs in (1, 2)
    )
    assert_allclose(parallel.mass, serial.mass, atol=1e-10, rtol=0)


@pytest.mark.parametrize("mode", ["exact", "normal"])
@pytest.mark.parametrize(("rows", "distance"), [(12, 1), (12, 40), (20_000, 1), (200, 1e4)])
@pytest.mark.slow
def test_quadrature_against_a_fine_midpoint_rule(rows, distance, mode):
    X, y = sample(4, rows=rows, classes=2, signal=0.5)
    model, x = fit(X, y, mode=mode), distance * X[:1]
    z = np.linspace(-20, 20, 200_001)
    u = np.c_[1 / (1 + np.exp(z)), 1 / (1 + np.exp(-z))]
    plausibility = u.prod(axis=1) @ model.class_possibility(x, u) * (z[1] - z[0])
    assert_allclose(model.predict_belief(x).plausibility()[0], plausibility, atol=5e-7, rtol=0)


def test_the_summary_is_that_of_the_masses():
    X, y = sample(0, rows=80, classes=5)
    belief = fit(X, y).predict_belief(X[:3])
    for part, expected in zip(
        belief.summary, MassFunctions(belief.classes, belief.mass).summary, strict=True
    ):
        assert_allclose(part, expected, atol=1e-12)


def test_large_tables_are_built_on_access(monkeypatch):
    X, y = sample(0, rows=80, classes=5)
    model = fit(X, y)
    kept = model.predict_belief(X[:4])
    monkeypatch.setattr(prediction, "_KEPT_ENTRIES", 0)
    assert (model.predict_belief(X[:4])[1:3].mass == kept.mass[1:3]).all()


def test_sixty_four_classes_need_no_table_of_sets():
    y = np.arange(6400) % 64
    belief = fit(np.zeros((6400, 1)), y, mode="normal", tol=2.5e-3).predict_belief([[0], [1]])
    assert_allclose(belief.pignistic(), 1 / 64, atol=1e-2)
    assert (belief.belief() <= belief.pignistic()).all() and (
        belief.pignistic() <= belief.plausibility()
    ).all()
    assert belief.ignorance[1] == 1
    with pytest.raises(LimitError, match="16 classes"):
        _ = belief.mass


def test_memory_does_not_grow_with_the_draws():
    model = fitted("wine2", mode="normal", tol=1e-5)
    model.class_possibility([[13, 2]], simplex(0, 1, 3))
    tracemalloc.start()
    belief = model.predict_belief({"alcohol": 13, "malic_acid": 2})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert belief.draws[0] >= 2**19 and peak < 12e6


def test_draws_continue_the_same_sequence_past_those_kept():
    draws = Draws(3, 0)
    whole = np.hstack(list(draws.between(0, 2**17)))
    assert (np.hstack(list(draws.between(2**16, 2**17))) == whole[:, 2**16 :]).all()
    assert_allclose(whole.mean(axis=1), [1 / 3, 1 / 3, 1 / 3, 1 / 2], atol=1e-5)


@pytest.mark.parametrize("u", [[[0.5, 0.5]], [[0.5, 0.7, 0.2]], [[0, 0.5, 0.5]], [[np.nan, 0.5, 0.5]]])
def test_points_outside_the_simplex_are_refused(u):
    with pytest.raises(InputError, match=r"\bu\b"):
        fitted("wine2").class_possibility([[13, 2]], u)


def test_equal_rows_are_solved_once():
    X, y = sample(0)
    model, positions, finished = fit(X, y), [2, 0, 2, 1, 0, 2], []
    distinct, repeated = model.predict_belief(X[:3]), model.predict_belief(X[positions], finished.append)
    assert (repeated.mass == distinct.mass[positions]).all()
    assert repeated.solver_counts == distinct.solver_counts and sum(finished) == 6
