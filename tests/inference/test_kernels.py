"""Kernel models, against independent answers and against linear models of explicit features."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import StandardScaler

import evsolve
from evsolve import EvidentialLogisticRegression, EvidentialOrdinalRegression, GaussianFuzzyVector
from evsolve.errors import InputError, LimitError
from evsolve.inference.evidence import read_evidence
from evsolve.inference.fitted_model import FittedModel
from evsolve.inference.spanning.scores import GramScorer
from evsolve.inference.tuning import leave_one_out_score
from evsolve.model.families import MODELS
from evsolve.model.likelihood import build_likelihood
from evsolve.model.problems import Kinks
from evsolve.solvers.newton.full import find_minimum
from evsolve.tables.span.kernels import KERNELS
from tests.samples import ordered_sample, simplex

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "kernels.json").read_text())
X, Y = make_circles(40, noise=0.15, factor=0.3, random_state=0)
ROWS = np.array([[0.0, 0.0], [1.0, 0.0], [9.0, 9.0]])


def rbf(**options):
    return EvidentialLogisticRegression(kernel="rbf", **options)


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: case["data"])
def test_reference_masses(case):
    path = Path(os.environ.get("EVSOLVE_DATA", ""), f"{case['data']}.csv")
    if not path.exists():
        pytest.skip("EVSOLVE_DATA lacks this table")
    table = pd.read_csv(path)[:: case["step"]]
    model = EvidentialLogisticRegression(kernel=case["kernel"], gamma=case["gamma"], l2=case["l2"], tol=2e-4)
    model.fit(table[case["features"]].to_numpy(), table[case["target"]])
    tolerance = 1e-6 if len(model.classes_) == 2 else 1e-3
    assert_allclose(model.predict_belief(case["at"]).mass, case["mass"], atol=tolerance, rtol=0)


def explicit_features(rows, kernel, gamma):
    """Features whose inner products are scikit-learn's kernel, for the training and new rows together."""
    values, vectors = np.linalg.eigh(pairwise_kernels(rows, metric=kernel, filter_params=True, gamma=gamma))
    return vectors[:, values > 1e-13] * np.sqrt(values[values > 1e-13])


def check_against_explicit_features(
    name, kernel, form=np.asarray, standardize=False, weights=None, **options
):
    rows = np.random.default_rng(0).uniform(0.5, 2, (15, 4))
    rows[np.arange(15)[:, None] % [1, 2, 3, 4] > 0] = 0.0
    rows[1] = rows[12] = rows[0]
    rows[14] *= 4
    y = np.arange(12) % (2 if name == "probit" else 3)
    options |= {"model": name, "l2": 0.2}
    model = FittedModel.train(
        form(rows[:12]), y, weights, kernel=kernel, gamma=0.3, standardize=standardize, **options
    )
    scaled = rows
    if standardize:
        scaled = StandardScaler().fit(rows[:12], sample_weight=weights).transform(rows)
    features = explicit_features(scaled, kernel, 0.3)
    plain = FittedModel.train(features[:12], y, weights, **options)

    assert model.max_log_likelihood == pytest.approx(plain.max_log_likelihood, abs=1e-8)
    assert_allclose(model.probabilities(form(rows[12:])), plain.probabilities(features[12:]), atol=1e-8)
    u = simplex(0, 6, model.fit.family.n_outcomes)
    u = u[:, 0] if model.fit.family.draws_by_one_number else u
    for row, explicit in zip(rows[12:], features[12:], strict=True):
        assert_allclose(model.class_possibility(row, u), plain.class_possibility(explicit, u), atol=3e-7)


@pytest.mark.quick
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel_is_scikit_learns(kernel, form):
    check_against_explicit_features("logit", kernel, form)
    if kernel != "chi2":
        check_against_explicit_features("logit", kernel, form, True, weights=np.linspace(0.5, 3, 12))


@pytest.mark.parametrize("name", MODELS)
def test_each_model_is_linear_in_the_kernels_features(name):
    check_against_explicit_features(name, "rbf", weights=np.arange(12) % 5, soft_targets=True)
    if name != "probit":
        check_against_explicit_features(name, "rbf", classes=[0, 9, 1, 2])


@pytest.mark.parametrize("soft_targets", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_scores_from_the_gram_matrix_are_those_from_the_columns(name, soft_targets):
    rows, y = ordered_sample(0, 30, 5, 2 if name == "probit" else 4)
    evidence = read_evidence(rows, y, np.linspace(0.3, 3, 30), model=name, soft_targets=soft_targets)
    training = evidence.training.arranged()
    likelihood, _ = build_likelihood(training, replace(evidence.prior, l2=0.05))
    minimum = find_minimum(likelihood, Kinks.of(likelihood), training.family.start(likelihood), 1e-12)
    minimum = minimum._replace(hessian=likelihood.hessian(minimum.coef))
    scorer = GramScorer(evidence.training, 1e-12)
    _, elsewhere = scorer.leave_out(rows @ rows.T, scorer.flat)
    left_out, _ = scorer.leave_out(rows @ rows.T / 0.05, elsewhere)
    for moderated in (True, False):
        expected = leave_one_out_score(training, likelihood, minimum, moderated)
        assert left_out.score(moderated) == pytest.approx(expected, abs=1e-4)


def test_a_tuned_kernel_learns_a_ring_and_knows_little_far_away():
    model = rbf().fit(X, Y)
    inside, ring, far = 1 - model.predict_belief(ROWS).belief().sum(axis=1)
    assert model.predict(ROWS[:2]).tolist() == [1, 0]
    assert far > 3 * max(inside, ring)
    assert f"gamma = {model.gamma_:.3g} and l2 = {model.l2_:.3g}" in model.model_.notes[0]
    again = rbf(gamma=model.gamma_, l2=model.l2_, standardize=True).fit(X, Y)
    assert_allclose(again.predict_proba(ROWS), model.predict_proba(ROWS))


@pytest.mark.parametrize("options", [{}, {"l2": 0.3, "standardize": True}, {"gamma": 0.4}])
def test_the_choice_ignores_units_order_and_labels_and_counts_weights_as_rows(options):
    rows, y = ordered_sample(1, 30, 3, 3)
    weights = 1 + np.arange(30) % 2
    repeated = np.arange(30).repeat(weights)[::-1]
    model = rbf(**options).fit(rows, y, weights)
    other = rbf(**options).fit(rows[repeated] * [1, -10, 1e3] + 7, (y[repeated] + 1) % 3)
    assert (other.gamma_, other.l2_) == pytest.approx((model.gamma_, model.l2_))


@pytest.mark.parametrize("kernel", ["rbf", "poly", "cosine", "chi2"])
def test_degenerate_tables_are_fitted(kernel):
    for rows, y in [
        (np.zeros((4, 2)), [0, 1, 1, 1]),
        ([[1.0, 2.0]], [1]),
        ([[1.0, 2.0], [2.0, 1.0]], [0, 1]),
    ]:
        model = EvidentialLogisticRegression(kernel=kernel, classes=[0, 1]).fit(rows, y)
        assert model.predict_belief([[1.0, 1.0]]).mass.sum() == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"gamma": 2.0, "l2": 0.1}, {"standardize": False}])
def test_a_saved_kernel_model_is_the_same_model(options, tmp_path):
    model = EvidentialOrdinalRegression(kernel="laplacian", **options).fit(X, Y)
    model.save(tmp_path / "kernel.evsolve")
    again = evsolve.load(tmp_path / "kernel.evsolve")
    for same in (again, clone(again).fit(X, Y)):
        assert (same.gamma_, same.l2_) == (model.gamma_, model.l2_)
        assert_array_equal(same.predict_belief(ROWS).mass, model.predict_belief(ROWS).mass)


def test_combined_kernel_models_are_one_fit_to_all_rows():
    combined = rbf().fit(X[:20], Y[:20]).combine(rbf().fit(X[20:], Y[20:]))
    assert_allclose(combined.predict_proba(ROWS), rbf().fit(X, Y).predict_proba(ROWS))
    with pytest.raises(InputError, match="different kernels"):
        combined.combine(rbf(gamma=1.0).fit(X, Y))


def test_certificates_intervals_and_a_conic_solver():
    model = rbf(gamma=1.0, l2=0.1).fit(X[:16], Y[:16])
    u = simplex(0, 3, 2)
    possibility = model.class_possibility(ROWS[1], u)
    assert_allclose(model.certify(ROWS[1], u), [possibility] * 2, atol=1e-6)
    _, upper = model.probability_interval(ROWS[1:2], possibility=0.3)
    assert model.probability_possibility(ROWS[1], upper[0, 1]) == pytest.approx(0.3, abs=1e-5)
    assert_allclose(model.set_params(solver="clarabel").class_possibility(ROWS[1], u), possibility, atol=1e-5)


def test_a_study_has_no_latent_belief_function():
    result = evsolve.study(X, Y, kernel="rbf", training_sizes=20, repetitions=2, rivals=["laplace", "ridge"])
    assert set(result.areas["mode"]) == {"exact", "rival"}
    assert result.area_samples(20, "plug-in").mean() < result.area_samples(20, "ridge", mode="rival").mean()


def test_what_needs_coefficients_is_refused():
    model = rbf(gamma=1.0, l2=1.0, mode="normal").fit(X, Y)
    assert not hasattr(model, "coef_")
    for request in (
        lambda: model.coef_,
        model.summary,
        model.normal_approximation,
        lambda: model.coefficient_possibility("x0", 0.0),
        lambda: model.combine(model),
    ):
        with pytest.raises(InputError, match="kernel model does not have"):
            request()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": "sigmoid"}, "not positive definite"),
        ({"kernel": "additive_chi2"}, "not positive definite"),
        ({"kernel": "gaussian"}, "rbf"),
        ({"kernel": np.dot}, "rbf"),
        ({"kernel": "chi2"}, "negative"),
        ({"kernel": "rbf", "l1": 1.0}, "l1 acts on coefficients"),
        ({"kernel": "rbf", "prior": GaussianFuzzyVector(np.zeros(3), np.eye(3))}, "prior acts on"),
        ({"kernel": "rbf", "gamma": 0}, "gamma"),
        ({"kernel": "rbf", "l2": 1e-12}, "rounding"),
        ({"gamma": 1.0}, "belongs to a kernel"),
    ],
)
def test_meaningless_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        EvidentialLogisticRegression(**options).fit(X, Y)


def test_too_many_rows_are_refused():
    with pytest.raises(LimitError, match="not 60,000"):
        rbf().fit(np.tile(X, (1500, 1)), np.tile(Y, 1500))
