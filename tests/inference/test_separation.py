"""The diagnosis, against a plain linear program."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from evsolve.programs import separation
from tests.samples import fit, sample, simplex

pytestmark = pytest.mark.quick


def margin_normals(X, y, n_classes):
    design, classes = np.c_[np.ones(len(X)), X], np.eye(n_classes)[:, 1:]
    return np.array(
        [np.kron(classes[own] - other, row) for row, own in zip(design, y, strict=True) for other in classes]
    )


def vanishing_by_linear_program(X, y, n_classes):
    normals = margin_normals(X, y, n_classes)
    count, size = normals.shape
    bounds = [(None, None)] * size + [(0, 1)] * count
    result = linprog(
        np.r_[np.zeros(size), -np.ones(count)], np.c_[-normals, np.eye(count)], np.zeros(count), bounds=bounds
    )
    return result.x[size:].reshape(len(X), n_classes) > 0.5


@pytest.mark.parametrize("seed", range(60))
def test_the_vanishing_probabilities_are_those_of_the_linear_program(seed):
    n_classes = 2 + seed % 3
    X, y = sample(seed, rows=10 + seed // 2, features=1 + seed % 4, classes=n_classes, signal=3.0)
    X = X.round(seed % 2)
    expected, found = vanishing_by_linear_program(X, y, n_classes), fit(X, y).model_.fit.separation
    assert (np.zeros_like(expected) if found is None else found.vanishing).tolist() == expected.tolist()


def test_an_ordinary_fit_needs_no_linear_program(monkeypatch):
    monkeypatch.delattr(separation, "separating_direction")
    X, y = sample(0, rows=200, classes=2)
    X[0], y[0] = 1e4 * X[0], fit(X, y).predict(1e4 * X[:1])[0]  # fitted with probability 1, yet not separated
    assert not fit(X, y).separated_


def test_the_diagnosis_names_classes_and_columns():
    X, y = sample(0, rows=90)
    frame = pd.DataFrame({"age": X[:, 0], "site": np.where((y == 2) & (np.arange(90) % 2), "north", "south")})
    diagnosis = fit(frame, np.array(["a", "b", "c"])[y]).separation_
    assert (diagnosis.columns, diagnosis.pairs) == (["site"], [("a", "c"), ("b", "c")])


def test_a_rare_level_in_a_long_table():
    X, y = sample(0, rows=100_000, classes=2)
    X[:, 1] = 0
    X[np.flatnonzero(y == 1)[:2], 1] = 1
    model = fit(X, y)
    assert model.separation_.columns == ["x1"] and model.model_.fit.separation.vanishing.sum() == 2
    assert np.isfinite(model.coef_[0, 0]) and model.coef_[0, 1] == np.inf


@pytest.mark.parametrize("separated_class", [0, 2])
def test_a_very_narrow_gap_beside_overlapping_classes(separated_class):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    y = (np.where(X[:, 0] > 0.3, 0, 1 + (rng.random(len(X)) < 0.4)) + separated_class) % 3
    model, others = fit(X, y, solver="newton"), y != separated_class
    assert model.separated_
    assert model.max_log_likelihood_ == pytest.approx(fit(X[others], y[others]).max_log_likelihood_, abs=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_rounding_never_carries_a_row_off_the_edge_of_the_training_rows(seed):
    """Midway between two rows of a saturated model, only those two rows speak."""
    X, y = sample(seed, rows=8, features=7, classes=2)
    u = simplex(0, 3000, 2)
    expected = fit([[-1], [1]], [1, 1], classes=[0, 1]).class_possibility([[0]], u)
    pair = np.flatnonzero(y == 1)[:2]
    X = X @ np.random.default_rng(seed).normal(size=(7, 7)) + 100
    np.testing.assert_allclose(
        fit(X, y).class_possibility(X[pair].mean(axis=0), u), expected, atol=1e-6, rtol=0
    )


@pytest.mark.parametrize("seed", range(160, 200))
def test_a_limit_is_unique_when_one_class_leads_in_every_separating_direction(seed):
    """On a lattice, where margins are degenerate."""
    X, y = np.random.default_rng(seed).normal(size=(10, 2)).round(), np.arange(10) % 4
    normals, classes = margin_normals(X, y, 4), np.eye(4)[:, 1:]
    rows = np.array([[0, 0], [1, 0], [0, 1], [-1, 1], [2, -1]])

    def never_trails(x, k):
        leads = [np.kron(classes[k] - other, np.r_[1, x]) for other in classes]
        return all(linprog(lead, -normals, 0 * normals[:, 0], bounds=(-1, 1)).fun > -1e-7 for lead in leads)

    expected = [any(never_trails(x, k) for k in range(4)) for x in rows]
    assert fit(X, y).model_.predictor.plug_in.limit(rows.astype(float))[1].tolist() == expected
