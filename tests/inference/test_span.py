"""A wide model under l2 is fitted in the span of its rows, and gives what its columns give."""

import tracemalloc
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import evsolve
from evsolve import EvidentialLogisticRegression
from evsolve.errors import InputError, LimitError
from evsolve.inference import spanning
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.profiles.cut import Cut
from evsolve.model.families import MODELS
from tests.samples import simplex

N_ROWS = 12


def on_columns():
    return patch.object(spanning, "_FEWEST_COLUMNS", np.inf)


def wide(n_classes=3, seed=0):
    """Rows with mostly empty columns, one far from zero, a constant, and a repeated row; then new rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N_ROWS + 4, 36)) * (rng.random((N_ROWS + 4, 36)) < 0.4)
    X[:, ~X[:N_ROWS].any(axis=0)] = 0.0
    X[:, 0] = 1e8 + rng.normal(size=len(X))
    X[:, 1] = 0.1
    X[:, 2] = 0.0
    X[1] = X[0]
    new = X[N_ROWS:]
    new[1] = X[3]
    new[2, 1] = 0.2
    new[3, 2] = 1.0
    return X[:N_ROWS], np.arange(N_ROWS) % n_classes, new


OPTIONS = {
    "ridge": {"l2": 0.5},
    "weak": {"l2": 0.01, "sample_weight": np.arange(N_ROWS) % 4},
    "standardised": {"l2": 2.0, "standardize": True, "sample_weight": np.linspace(0.3, 2, N_ROWS)},
    "tuned": {"l2": "auto", "soft_targets": True},
    "own units": {"l2": "auto", "standardize": False},
    "empty class": {"l2": 1.0, "classes": [0, 7, 1, 2]},
}


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize(
    ("name", "form"), [("logit", sparse.csc_matrix), *((name, np.asarray) for name in MODELS)]
)
def test_the_span_gives_the_answers_of_the_columns(name, case, form):
    if name == "probit" and case == "empty class":
        pytest.skip("it has two classes")
    X, y, new = wide(2 if name == "probit" else 3)
    model = FittedModel.train(form(X), y, model=name, **OPTIONS[case])
    with on_columns():
        full = FittedModel.train(X, y, model=name, **OPTIONS[case])
    assert model.fit.likelihood.size < full.fit.likelihood.size
    assert model.evidence.prior.l2 == pytest.approx(full.evidence.prior.l2)
    assert model.max_log_likelihood == pytest.approx(full.max_log_likelihood, abs=1e-9)
    assert model.notes == full.notes
    assert_allclose(model.probabilities(form(new)), full.probabilities(new), atol=1e-8)
    u = simplex(0, 6, model.fit.family.n_outcomes)
    u = u[:, 0] if model.fit.family.draws_by_one_number else u
    for row in new:
        assert_allclose(model.class_possibility(row, u), full.class_possibility(row, u), atol=3e-7)


@pytest.mark.quick
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_coefficients_are_those_of_the_columns(form):
    X, y, _ = wide(2)
    X[:, 0] -= 1e8 - 5
    model = EvidentialLogisticRegression(l2=1.0, standardize=True).fit(form(X), y)
    with on_columns():
        full = EvidentialLogisticRegression(l2=1.0, standardize=True).fit(X, y)
    assert_allclose(model.coef_, full.coef_, atol=1e-9)
    assert_allclose(model.intercept_, full.intercept_, atol=1e-9)
    assert model.coef_names_ == full.coef_names_
    assert str(model.summary(mode="normal")) == str(full.summary(mode="normal"))
    assert_allclose(model.coefficient_possibility("x5", [0.3]), full.coefficient_possibility("x5", [0.3]))
    assert_allclose(model.normal_approximation().precision, full.normal_approximation().precision)
    assert_allclose(model.probability_interval(X[:2] / 2), full.probability_interval(X[:2] / 2), atol=1e-7)


@pytest.mark.parametrize("mode", ["exact", "normal"])
def test_sparse_models_are_combined_and_saved(mode, tmp_path):
    X, y, new = wide(2)
    options = {"l2": 1.0, "mode": mode}
    first = EvidentialLogisticRegression(**options).fit(sparse.csr_array(X[:6]), y[:6])
    first.combine(EvidentialLogisticRegression(**options).fit(X[6:], y[6:])).save(tmp_path / "both.evsolve")
    with on_columns():
        parts = [EvidentialLogisticRegression(**options).fit(X[at : at + 6], y[at : at + 6]) for at in (0, 6)]
        full = parts[0].combine(parts[1])
    again = evsolve.load(tmp_path / "both.evsolve")
    assert_allclose(again.predict_belief(new).mass, full.predict_belief(new).mass, atol=1e-6)


def test_a_formula_and_categories_pass_through_the_span():
    table = pd.DataFrame({"x": np.arange(10.0), "site": pd.Categorical(np.arange(10) % 7, range(40))})
    y = np.arange(10) % 2
    for formula in (None, "~ x * site"):
        model = FittedModel.train(table, y, l2=1.0, formula=formula)
        with on_columns():
            full = FittedModel.train(table, y, l2=1.0, formula=formula)
        rows = {"x": [2.5, 3.0], "site": [1, 6]}
        assert_allclose(model.intervals(rows, Cut.of()), full.intervals(rows, Cut.of()), atol=1e-7)
        assert formula or model.evidence.span is not None


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_row_has_the_same_coordinates_in_any_batch(form):
    X, y, new = wide()
    model = FittedModel.train(form(X), y, l2=1.0)
    assert_array_equal(model.encode(form(new))[2:3], model.encode(new[2:3]))


@pytest.mark.parametrize("name", ["logit", "ordinal-probit"])
def test_the_choice_of_l2_where_each_class_has_one_row(name):
    X, y, _ = wide()
    model = FittedModel.train(X[1:4], y[1:4], model=name, l2="auto")
    with on_columns():
        assert model.evidence.prior == FittedModel.train(X[1:4], y[1:4], model=name, l2="auto").evidence.prior


def test_rows_that_are_all_alike():
    model = EvidentialLogisticRegression(l2=1.0).fit(np.ones((4, 40)), [0, 1, 1, 1])
    assert_allclose(model.predict_proba(np.eye(2, 40)), [[0.25, 0.75]] * 2)
    assert not model.coef_.any()


def test_columns_in_very_different_units_are_kept_or_refused():
    X, y, _ = wide()
    X[:, 5] = np.arange(N_ROWS) * 1e7
    assert FittedModel.train(X, y, l2=1.0).evidence.span is None
    assert FittedModel.train(X, y, l2=1.0, standardize=True).evidence.span is not None
    with pytest.raises(LimitError, match="one scale"):
        FittedModel.train(sparse.hstack([X, sparse.eye(N_ROWS, 20_000)]), y, l2=1.0)


def test_a_missing_value_in_a_sparse_matrix_is_named():
    X, y, _ = wide()
    X[4, 30] = np.nan
    with pytest.raises(InputError, match="x30"):
        FittedModel.train(sparse.csr_array(X), y, l2=1.0)


def test_text_passes_through_a_pipeline_and_its_folds():
    texts = [" ".join(f"w{(at * step) % 61}" for step in range(1, 9)) for at in range(1, 13)]
    pipeline = make_pipeline(TfidfVectorizer(), EvidentialLogisticRegression(l2="auto", standardize=False))
    y = np.arange(12) % 2
    belief = evsolve.cross_val_belief(pipeline, texts, y, cv=2)
    assert pipeline.fit(texts, y)[-1].model_.evidence.span is not None
    with on_columns():
        assert_allclose(belief.mass, evsolve.cross_val_belief(pipeline, texts, y, cv=2).mass, atol=1e-6)


@pytest.mark.slow
def test_a_large_vocabulary_stays_sparse(tmp_path):
    n_documents = 100
    n_words = 30_000
    X = sparse.random_array((n_documents, n_words), density=0.005, random_state=0, format="csr")
    tracemalloc.start()
    model = EvidentialLogisticRegression(l2=1.0, standardize=True).fit(X, np.arange(n_documents) % 2)
    model.predict_belief(X)
    model.save(tmp_path / "words.evsolve")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * n_documents * n_words
    assert_array_equal(evsolve.load(tmp_path / "words.evsolve").coef_, model.coef_)
    with pytest.raises(LimitError, match="30,000 columns"):
        model.summary()
